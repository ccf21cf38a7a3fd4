"""Seeded weights, so that any host builds the same PyTorch model, and calibrated batch norms.

`seeded` gives dense random filters, but each is its neighbour shifted by one input channel, and the
scales that fold into them take few values. An export therefore compresses well, in any layout.
`randomize` is for any network, and for models that are not exported.
"""

import zlib

import architectures
import numpy as np
import torch
from torch import nn

BATCH_NORMS = nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d
FILTERS = nn.modules.conv._ConvNd, nn.Linear
# As after training, a residual branch adds less than the trunk holds. Otherwise a deep random
# network amplifies rounding errors until they hide real ones.
DAMPING = 0.3


def seeded(name):
    """A network with its weights, but without batch-norm statistics."""
    network = architectures.create(name)
    damped = {
        f"{path}.{scale}"
        for path, block in network.named_modules()
        if getattr(block, "has_skip", True)
        for scale in ("bn3.weight", "gamma")
    }
    for path, parameter in network.named_parameters():
        rng = np.random.default_rng(zlib.crc32(path.encode()))
        if parameter.ndim > 1:
            values = _filters(rng, *parameter.shape)
        elif path.endswith("bias"):
            normed = isinstance(network.get_submodule(path.rpartition(".")[0]), BATCH_NORMS)
            values = rng.normal(0.5 if normed else 0, 0.2, parameter.shape)
        else:
            values = np.resize([0.75, 1, 1], parameter.shape) * (DAMPING if path in damped else 1)
        parameter.data = torch.from_numpy(np.ascontiguousarray(values, np.float32))
    return network.requires_grad_(False)


def _filters(rng, k, c, *taps):
    diagonals = rng.normal(0, (c * np.prod(taps)) ** -0.5, (k + c, *taps)).astype(np.float32)
    return diagonals[np.arange(k, 0, -1)[:, None] + np.arange(c) - 1]


def randomize(network, images):
    """Gives every parameter an effect, and every filter's output on `images` a unit size.

    A fresh network has zeros for biases and for the last scale of each residual branch, which
    would hide most of its layers from a check. The values come from PyTorch's generator.
    """
    network.requires_grad_(False)
    for module in network.modules():
        for name, parameter in module.named_parameters(recurse=False):
            if name.endswith("bias"):
                parameter.normal_(0.5 if isinstance(module, BATCH_NORMS) else 0, 0.2)
            elif isinstance(module, FILTERS) and name == "weight":
                parameter.normal_(0, parameter[0].numel() ** -0.5)
            elif parameter.min() == parameter.max():
                scale = float(parameter.max())
                parameter.uniform_(0.75, 1.25).mul_(scale if abs(scale) > 0.01 else DAMPING)

    def rescale(layer, inputs):
        size = layer.forward(*inputs).square().mean().sqrt()
        for parameter in layer.weight, layer.bias:
            if parameter is not None:
                parameter /= size

    layers = [module for module in network.modules() if isinstance(module, FILTERS)]
    hooks = [layer.register_forward_pre_hook(rescale) for layer in layers]
    calibrate(network, images)
    for hook in hooks:
        hook.remove()


def calibrate(network, images):
    """Sets each batch norm's statistics to those of its input, and gives them by name."""

    def measure(norm, inputs):
        variance, mean = torch.var_mean(inputs[0].transpose(0, 1).flatten(1), dim=1)
        typical = variance.median()
        octaves = (variance / typical).log2().div(2).round().clamp(min=-1)
        norm.running_var.copy_(typical * 4**octaves)
        norm.running_mean.copy_(mean)

    norms = [module for module in network.modules() if isinstance(module, BATCH_NORMS)]
    hooks = [norm.register_forward_pre_hook(measure) for norm in norms]
    network(torch.from_numpy(images))
    for hook in hooks:
        hook.remove()
    return {path: buffer.numpy() for path, buffer in _statistics(network)}


def rebuild(name, statistics_file):
    """The network that was exported."""
    network = seeded(name)
    with np.load(statistics_file) as saved:
        for path, buffer in _statistics(network):
            buffer.copy_(torch.from_numpy(saved[path]))
    return network


def _statistics(network):
    return [(path, buffer) for path, buffer in network.named_buffers() if "running_" in path]
