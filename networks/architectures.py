"""The test networks in PyTorch: timm's, and four of other kinds."""

import torch
from torch import nn


def create(name):
    own = {"unet": UNet, "resnet3d": resnet3d, "yolo": Yolo, "small": small}
    if name in own:
        return own[name]().eval()
    import timm

    return timm.create_model(name).eval()


def unit(c, k, size=3, stride=1, groups=1, activation=nn.ReLU, rank=2):
    conv, norm = (nn.Conv2d, nn.BatchNorm2d) if rank == 2 else (nn.Conv3d, nn.BatchNorm3d)
    return nn.Sequential(
        conv(c, k, size, stride, size // 2, groups=groups, bias=False), norm(k), activation()
    )


class BasicBlock(nn.Module):
    def __init__(self, c, k, stride, rank):
        super().__init__()
        linear = {"activation": nn.Identity, "rank": rank}
        self.branch = nn.Sequential(unit(c, k, 3, stride, rank=rank), unit(k, k, **linear))
        self.shortcut = nn.Identity() if c == k else unit(c, k, 1, stride, **linear)

    def forward(self, x):
        return torch.relu(self.branch(x) + self.shortcut(x))


def small():
    return nn.Sequential(
        unit(3, 16, stride=2),
        BasicBlock(16, 16, 1, rank=2),
        unit(16, 16, groups=16, activation=nn.SiLU),
        unit(16, 32, stride=2),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(32, 10),
    )


def resnet3d():
    """The 18-layer video ResNet, at half its width."""
    layers = [nn.Conv3d(3, 32, (3, 7, 7), (1, 2, 2), (1, 3, 3), bias=False)]
    layers += [nn.BatchNorm3d(32), nn.ReLU()]
    for c, k in (32, 32), (32, 64), (64, 128), (128, 256):
        layers += [BasicBlock(c, k, k // c, rank=3), BasicBlock(k, k, 1, rank=3)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(256, 400))


class UNet(nn.Module):
    def __init__(self):
        super().__init__()

        def pair(c, k):
            return nn.Sequential(unit(c, k), unit(k, k))

        self.down = nn.ModuleList([pair(3, 32), pair(32, 64), pair(64, 128)])
        self.bottom = pair(128, 256)
        overlapping = nn.ConvTranspose2d(128, 64, 4, stride=2, padding=1, bias=False)
        self.up = nn.ModuleList(
            [
                nn.ConvTranspose2d(256, 128, 2, stride=2),
                nn.Sequential(overlapping, nn.BatchNorm2d(64), nn.ReLU()),
                nn.ConvTranspose2d(64, 32, 2, stride=2),
            ]
        )
        self.merge = nn.ModuleList([pair(256, 128), pair(128, 64), pair(64, 32)])
        self.head = nn.Conv2d(32, 2, 1)

    def forward(self, x):
        skips = []
        for down in self.down:
            skips.append(down(x))
            x = nn.functional.max_pool2d(skips[-1], 2)
        x = self.bottom(x)
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([skips.pop(), up(x)], 1))
        return self.head(x)


def silu_unit(c, k, size=1, stride=1):
    return unit(c, k, size, stride, activation=nn.SiLU)


class CrossStage(nn.Module):
    """Half of the channels pass through bottlenecks, whose residuals follow the activation."""

    def __init__(self, c, k, depth):
        super().__init__()
        half = k // 2
        self.enter, self.bypass, self.leave = (
            silu_unit(c, half),
            silu_unit(c, half),
            silu_unit(k, k),
        )
        self.bottlenecks = nn.ModuleList(
            nn.Sequential(silu_unit(half, half), silu_unit(half, half, 3)) for _ in range(depth)
        )

    def forward(self, x):
        y = self.enter(x)
        for bottleneck in self.bottlenecks:
            y = y + bottleneck(y)
        return self.leave(torch.cat([y, self.bypass(x)], 1))


class Yolo(nn.Module):
    """A cross-stage backbone, a pooling pyramid, and detection heads at two scales."""

    def __init__(self):
        super().__init__()
        self.fine = nn.Sequential(
            silu_unit(3, 16, 3, 2),
            silu_unit(16, 32, 3, 2),
            CrossStage(32, 32, 1),
            silu_unit(32, 64, 3, 2),
            CrossStage(64, 64, 2),
        )
        self.coarse = nn.Sequential(silu_unit(64, 128, 3, 2), CrossStage(128, 128, 1))
        self.pyramid = silu_unit(384, 128)
        self.neck = CrossStage(192, 64, 1)
        self.fine_head, self.coarse_head = nn.Conv2d(64, 255, 1), nn.Conv2d(128, 255, 1)

    def forward(self, x):
        fine = self.fine(x)
        levels = [self.coarse(fine)]
        for _ in range(2):
            levels.append(nn.functional.max_pool2d(levels[-1], 5, 1, 2))
        coarse = self.pyramid(torch.cat(levels, 1))
        fine = self.neck(torch.cat([nn.functional.interpolate(coarse, scale_factor=2), fine], 1))
        return self.fine_head(fine), self.coarse_head(coarse)
