"""Networks that generate, segment, detect or listen. `small` gives a narrow and shallow form."""

import itertools

import torch
from architectures import silu_unit
from torch import nn
from torch.nn import functional


def image_decoder(small):
    """The decoder of Stable Diffusion's AutoencoderKL, with its attention."""
    from diffusers.models.autoencoders.vae import Decoder

    widths = (16, 32) if small else (128, 256, 512, 512)
    return Decoder(
        in_channels=4,
        up_block_types=("UpDecoderBlock2D",) * len(widths),
        block_out_channels=widths,
        layers_per_block=1 if small else 2,
        norm_num_groups=4 if small else 32,
    )


def vocoder(small):
    from transformers import SpeechT5HifiGan, SpeechT5HifiGanConfig

    narrow = {
        "upsample_initial_channel": 32,
        "upsample_rates": [4, 4],
        "upsample_kernel_sizes": [8, 8],
        "resblock_kernel_sizes": [3, 7],
        "resblock_dilation_sizes": [[1, 3], [1, 3]],
    }
    return SpeechT5HifiGan(SpeechT5HifiGanConfig(**narrow if small else {}))


def speech_encoder(small):
    """The layers of wav2vec2's feature encoder."""
    from transformers.models.wav2vec2.modeling_wav2vec2 import (
        Wav2Vec2Config,
        Wav2Vec2FeatureEncoder,
    )

    config = Wav2Vec2Config(conv_dim=[16 if small else 512] * 7)
    return nn.Sequential(*Wav2Vec2FeatureEncoder(config).conv_layers)


class RmsNorm(nn.Module):
    def __init__(self, c):
        super().__init__()
        self.gamma = nn.Parameter(torch.ones(c, 1, 1, 1))

    def forward(self, x):
        return x * torch.rsqrt(x.pow(2).mean(1, keepdim=True) + 1e-6) * self.gamma


class CausalConv(nn.Module):
    def __init__(self, c, k):
        super().__init__()
        self.conv = nn.Conv3d(c, k, 3, padding=(0, 1, 1))

    def forward(self, x):
        return self.conv(functional.pad(x, (0, 0, 0, 0, 2, 0)))


def causal_unit(c, k):
    return nn.Sequential(RmsNorm(c), nn.SiLU(), CausalConv(c, k))


class CausalBlock(nn.Module):
    def __init__(self, c, k):
        super().__init__()
        self.branch = nn.Sequential(causal_unit(c, k), causal_unit(k, k))
        self.shortcut = nn.Identity() if c == k else nn.Conv3d(c, k, 1)

    def forward(self, x):
        return self.branch(x) + self.shortcut(x)


class UpsampleFrames(nn.Module):
    def __init__(self, c):
        super().__init__()
        self.conv = nn.Conv2d(c, c // 2, 3, padding=1)

    def forward(self, x):
        frames = x.permute(0, 2, 1, 3, 4).flatten(0, 1)
        y = self.conv(functional.interpolate(frames, scale_factor=2))
        return y.reshape(x.shape[0], -1, *y.shape[1:]).permute(0, 2, 1, 3, 4)


def video_decoder(small):
    """Wan 2.1's widths and blocks, with no attention and no cache of frames."""
    widths, depth = ((32, 16), 1) if small else ((384, 384, 192, 96), 3)
    c = widths[0]
    layers = [CausalConv(16, c)]
    for stage, k in enumerate(widths):
        if stage:
            layers.append(UpsampleFrames(c))
            c //= 2
        for _ in range(depth):
            layers.append(CausalBlock(c, k))
            c = k
    return nn.Sequential(*layers, causal_unit(c, 3))


def volume_stage(c, k, stride=1):
    def unit(c, stride):
        return nn.Conv3d(c, k, 3, stride, 1), nn.InstanceNorm3d(k, affine=True), nn.LeakyReLU()

    return nn.Sequential(*unit(c, stride), *unit(k, 1))


class UNet3d(nn.Module):
    def __init__(self, small):
        super().__init__()
        widths = (8, 16) if small else (32, 64, 128, 256)
        steps = list(itertools.pairwise(widths))
        self.stem = volume_stage(1, widths[0])
        self.down = nn.ModuleList(volume_stage(c, k, 2) for c, k in steps)
        self.up = nn.ModuleList(nn.ConvTranspose3d(k, c, 2, 2) for c, k in reversed(steps))
        self.merge = nn.ModuleList(volume_stage(2 * c, c) for c, _ in reversed(steps))
        self.head = nn.Conv3d(widths[0], 14, 1)

    def forward(self, x):
        x, skips = self.stem(x), []
        for down in self.down:
            skips.append(x)
            x = down(x)
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([up(x), skips.pop()], 1))
        return self.head(x)


class SplitStage(nn.Module):
    """Half of the channels pass through bottlenecks, and every result on the way is kept."""

    def __init__(self, c, k, depth=1, residual=False):
        super().__init__()
        half, self.residual = k // 2, residual
        self.enter, self.leave = silu_unit(c, k), silu_unit((2 + depth) * half, k)
        self.bottlenecks = nn.ModuleList(
            nn.Sequential(silu_unit(half, half, 3), silu_unit(half, half, 3)) for _ in range(depth)
        )

    def forward(self, x):
        parts = list(self.enter(x).chunk(2, 1))
        for bottleneck in self.bottlenecks:
            y = bottleneck(parts[-1])
            parts.append(parts[-1] + y if self.residual else y)
        return self.leave(torch.cat(parts, 1))


class PoolingPyramid(nn.Module):
    def __init__(self, c):
        super().__init__()
        self.enter, self.leave = silu_unit(c, c // 2), silu_unit(2 * c, c)

    def forward(self, x):
        levels = [self.enter(x)]
        for _ in range(3):
            levels.append(functional.max_pool2d(levels[-1], 5, 1, 2))
        return self.leave(torch.cat(levels, 1))


class Detector(nn.Module):
    """YOLOv8s's widths. Gives each cell's distances to its box's sides, and its class scores."""

    BINS, CLASSES = 16, 80

    def __init__(self, small):
        super().__init__()
        w = 4 if small else 32

        def stage(c, depth):
            return silu_unit(c, 2 * c, 3, 2), SplitStage(2 * c, 2 * c, depth, residual=True)

        def heads(width, k):
            return nn.ModuleList(
                nn.Sequential(
                    silu_unit(c, width, 3), silu_unit(width, width, 3), nn.Conv2d(width, k, 1)
                )
                for c in (4 * w, 8 * w, 16 * w)
            )

        self.fine = nn.Sequential(silu_unit(3, w, 3, 2), *stage(w, 1), *stage(2 * w, 2))
        self.middle = nn.Sequential(*stage(4 * w, 2))
        self.coarse = nn.Sequential(*stage(8 * w, 1), PoolingPyramid(16 * w))
        self.upward = nn.ModuleList(SplitStage(3 * c, c) for c in (8 * w, 4 * w))
        self.shrink = nn.ModuleList(silu_unit(c, c, 3, 2) for c in (4 * w, 8 * w))
        self.downward = nn.ModuleList(SplitStage(3 * c, 2 * c) for c in (4 * w, 8 * w))
        self.boxes, self.classes = heads(2 * w, 4 * self.BINS), heads(4 * w, self.CLASSES)
        self.register_buffer("distances", torch.arange(float(self.BINS)).reshape(-1, 1))

    def forward(self, x):
        fine = self.fine(x)
        middle = self.middle(fine)
        levels = [self.coarse(middle)]
        for merge, skip in zip(self.upward, (middle, fine), strict=True):
            larger = functional.interpolate(levels[0], scale_factor=2)
            levels.insert(0, merge(torch.cat([larger, skip], 1)))
        for i, (shrink, merge) in enumerate(zip(self.shrink, self.downward, strict=True)):
            levels[i + 1] = merge(torch.cat([shrink(levels[i]), levels[i + 1]], 1))
        boxes, classes = (
            torch.cat([head(y).flatten(2) for head, y in zip(heads, levels, strict=True)], 2)
            for heads in (self.boxes, self.classes)
        )
        odds = boxes.reshape(x.shape[0], 4, self.BINS, -1).softmax(2)
        return (odds * self.distances).sum(2), classes.sigmoid()


class DenseBlock(nn.Module):
    def __init__(self, c):
        super().__init__()
        self.grow = nn.ModuleList(nn.Conv2d(c + i * c // 2, c // 2, 3, padding=1) for i in range(4))
        self.leave = nn.Conv2d(3 * c, c, 3, padding=1)

    def forward(self, x):
        parts = [x, functional.leaky_relu(self.grow[0](x), 0.2)]
        for conv in self.grow[1:]:
            parts.append(functional.leaky_relu(conv(torch.cat(parts, 1)), 0.2))
        return self.leave(torch.cat(parts, 1)) * 0.2 + x


class Upscaler(nn.Module):
    """ESRGAN's generator: residual-in-residual dense blocks (RRDB), then four times the size."""

    def __init__(self, small):
        super().__init__()
        c, depth = (16, 1) if small else (64, 23)
        self.stem, self.head = nn.Conv2d(3, c, 3, padding=1), nn.Conv2d(c, 3, 3, padding=1)
        self.blocks = nn.ModuleList(
            nn.Sequential(*(DenseBlock(c) for _ in range(3))) for _ in range(depth)
        )
        self.trunk, self.refine = (nn.Conv2d(c, c, 3, padding=1) for _ in range(2))
        self.up = nn.ModuleList(nn.Conv2d(c, c, 3, padding=1) for _ in range(2))

    def forward(self, x):
        x = y = self.stem(x)
        for block in self.blocks:
            y = block(y) * 0.2 + y
        x = x + self.trunk(y)
        for conv in self.up:
            x = functional.leaky_relu(conv(functional.interpolate(x, scale_factor=2)), 0.2)
        return self.head(functional.leaky_relu(self.refine(x), 0.2))
