"""Convolutions for PyTorch, with gradients, autocast and torch.compile."""

from typing import Any

import torch
from torch import Tensor

from tvm_cudnn import _settings
from tvm_cudnn._geometry import Axes, Padding
from tvm_cudnn.torch._operator import convolution
from tvm_cudnn.torch._switch import disable, enable, enabled

__all__ = ["conv", "conv_transpose", "disable", "enable", "enabled"]


def _per_axis(value: Any, rank: int) -> list[Any]:
    values = list(value) if isinstance(value, (list, tuple)) else [value]
    return values * rank if len(values) == 1 else values


def _flat_padding(padding: Padding, rank: int) -> list[int]:
    if isinstance(padding, str):
        if padding.strip().lower() not in ("valid", "same"):
            raise ValueError(f'padding must be "valid", "same" or integers, not {padding!r}')
        return [] if padding.strip().lower() == "same" else [0] * (2 * rank)
    pairs = [_per_axis(entry, 2) for entry in _per_axis(padding, rank)]
    if [len(pair) for pair in pairs] != [2] * rank:
        raise ValueError(f"padding needs an int or a pair for each of {rank} axes: {padding!r}")
    return [pad for pair in pairs for pad in pair]


def _autocast(tensor: Tensor | None) -> Tensor | None:
    if tensor is None or not tensor.is_floating_point() or tensor.dtype == torch.float64:
        return tensor
    device = tensor.device.type
    if device == "meta" or not torch.is_autocast_enabled(device):
        return tensor
    return tensor.to(torch.get_autocast_dtype(device))


def _call(
    function: str,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    extra: Axes,
    stride: Axes,
    padding: Padding,
    dilation: Axes,
    groups: int,
) -> Tensor:
    if bias is not None and bias.ndim != 1:
        raise ValueError(f"bias must have one axis, not the shape {tuple(bias.shape)}")
    batched = x.ndim != w.ndim - 1
    x = x if batched else x.unsqueeze(0)
    rank = x.ndim - 2
    y: Tensor = convolution(
        _autocast(x),
        _autocast(w),
        _autocast(bias),
        function,
        _per_axis(extra, rank),
        _per_axis(stride, rank),
        _flat_padding(padding, rank),
        _per_axis(dilation, rank),
        groups,
        _settings.snapshot(),
    )
    return y if batched else y.squeeze(0)


def conv(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    stride: Axes = 1,
    padding: Padding = 0,
    dilation: Axes = 1,
    groups: int = 1,
) -> Tensor:
    """What torch.nn.functional's conv1d, 2d and 3d do. `padding` is as in `tvm_cudnn.conv`."""
    return _call("conv", x, w, bias, (), stride, padding, dilation, groups)


def conv_transpose(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    stride: Axes = 1,
    padding: Padding = 0,
    output_padding: Axes = 0,
    groups: int = 1,
    dilation: Axes = 1,
) -> Tensor:
    """What torch.nn.functional's conv_transpose1d, 2d and 3d do, with their order of arguments."""
    return _call("conv_transpose", x, w, bias, output_padding, stride, padding, dilation, groups)
