"""The whole models that the tests and the benchmark run, their inputs, and what counts as a match.

Needs only NumPy, since PyTorch and TVM's compiler may live in different environments.
"""

import dataclasses

import numpy as np

# The error allowed, as a share of the distance between two inputs' outputs.
TOLERANCE = 0.03


@dataclasses.dataclass(frozen=True)
class Model:
    network: str
    frontend: str
    # With several shapes, the batch, height and width are symbolic.
    shapes: tuple[tuple[int, ...], ...]
    benchmarked: bool = False


def _imagenet(network, frontend, batch, benchmarked=False):
    return Model(network, frontend, ((batch, 3, 224, 224),), benchmarked)


MODELS = {
    "resnet50-32": _imagenet("resnet50", "torch", 32, benchmarked=True),
    "resnet50-1": _imagenet("resnet50", "torch", 1, benchmarked=True),
    "mobilenetv2-32": _imagenet("mobilenetv2_100", "torch", 32, benchmarked=True),
    "efficientnet-32": _imagenet("efficientnet_b0", "torch", 32, benchmarked=True),
    "convnext-32": _imagenet("convnext_tiny", "torch", 32, benchmarked=True),
    "resnext50": _imagenet("resnext50_32x4d", "torch", 2),
    "unet": Model("unet", "torch", ((2, 3, 96, 128),)),
    "resnet3d": Model("resnet3d", "torch", ((2, 3, 8, 56, 56),)),
    "resnet50-onnx": _imagenet("resnet50", "onnx", 2),
    "mobilenetv2-onnx": _imagenet("mobilenetv2_100", "onnx", 2),
    "yolo-onnx": Model("yolo", "onnx", ((2, 3, 128, 160),)),
    "symbolic": Model("small", "torch", ((2, 3, 32, 48), (1, 3, 57, 41), (5, 3, 64, 64))),
}


def images(shape, seed):
    """Noise of several grains, in a mix of each image's own: white noise would average away."""
    rng = np.random.default_rng(seed)
    batch, channels, *size = shape
    result = np.zeros(shape, np.float32)
    for grain in (1, 4, 16, max(size)):
        coarse = [-(-extent // grain) for extent in size]
        noise = rng.standard_normal((batch, channels, *coarse), np.float32)
        noise *= rng.uniform(0.2, 0.8, (batch, channels, *[1] * len(size))).astype(np.float32)
        for axis, extent in enumerate(size, start=2):
            noise = noise.take(np.arange(extent) // grain, axis)
        result += noise
    return result


def mismatch(got, want, other):
    """The worst output's error, over its distance from `other`, which is another input's.

    Each argument lists a model's outputs. The result is not finite if one overflowed, or if the
    model ignores its input.
    """
    shares = []
    for ours, right, wrong in zip(got, want, other, strict=True):
        if ours.shape != right.shape:
            raise ValueError(f"an output has shape {ours.shape}, not {right.shape}")
        shares.append(np.linalg.norm(ours - right) / np.linalg.norm(wrong - right))
    return float(np.max(shares))
