"""The operator tvm_cudnn::convolution. Its derivatives are calls of itself, to any order."""

from typing import Any

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format
from torch.autograd import forward_ad
from torch.nn.functional import pad

from tvm_cudnn import _call, _conv, _geometry, _settings

_library = torch.library.Library("tvm_cudnn", "DEF")
# `function` is a key of _call.FUNCTIONS, which says what `first`, `second` and `extra` are.
# `padding` has a (before, after) for each axis, and is empty for "same". The settings are an
# argument so that a compiled backward pass gets them too.
_library.define(
    "convolution(Tensor first, Tensor second, Tensor? bias, str function, SymInt[] extra, "
    "int[] stride, int[] padding, int[] dilation, int groups, str settings) -> Tensor",
    tags=(torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides),
)
convolution = torch.ops.tvm_cudnn.convolution.default


def _pairs(padding: list[int]) -> _geometry.Padding:
    return tuple(zip(padding[::2], padding[1::2], strict=True)) or "same"


def _empty(first: Tensor, second: Tensor, shape: Any) -> Tensor:
    """As in PyTorch, the result is channels-last if either input is."""
    order = suggest_memory_format(first)
    if order == torch.contiguous_format:
        order = suggest_memory_format(second)
    return torch.empty(shape, dtype=first.dtype, device=first.device, memory_format=order)


def _fake(first: Tensor, second: Tensor, _bias: Any, function: str, extra: Any, *rest: Any) -> Any:
    stride, padding, dilation, groups, _ = rest
    _call.check_ranks(function, first.ndim, second.ndim)
    shapes = [list(first.shape), list(second.shape), extra]
    more = list(map(int, extra)) if function == "conv_transpose" else None
    sizes = _geometry.sizes(function, shapes, more, groups, stride, _pairs(padding), dilation)
    return _empty(first, second, sizes[-1])


def _compute(first: Tensor, second: Tensor, bias: Any, function: str, *rest: Any) -> Tensor:
    extra, stride, padding, dilation, groups, settings = rest
    extra = 0 if function == "conv" else tuple(extra)  # Its own argument is `pad_value`.
    window = (extra, tuple(stride), _pairs(padding), tuple(dilation), groups)
    _, shape = _call.bind(_call.describe(function, first.ndim, *window), first.shape, second.shape)
    out = _empty(first, second, shape)
    with _settings.restored(settings), torch.no_grad():
        _conv.run(function, first, second, (*window, None, None, None), out, bias=bias)
    return out


def _below_autograd(*arguments: Any) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return convolution(*arguments)


class _Derivatives(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, first: Tensor, second: Tensor, *rest: Any) -> Any:
        # Each input's gradient reads only the other input.
        needs_first, needs_second = ctx.needs_input_grad[:2]
        ctx.save_for_backward(first if needs_second else None, second if needs_first else None)
        ctx.save_for_forward(first, second)
        ctx.shapes, ctx.options = (first.shape, second.shape), rest[1:]
        return _below_autograd(first, second, *rest)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        first, second = ctx.saved_tensors
        function, extra, *window = ctx.options

        def call(function: str, first: Tensor, second: Tensor, shape: Any = ()) -> Any:
            return convolution(first, second, None, function, shape, *window)

        grads: list[Any] = [None] * len(ctx.needs_input_grad)
        needs_first, needs_second, needs_bias = ctx.needs_input_grad[:3]
        # An output_padding of a stride or more makes room for windows that x has no values for.
        spare: list[int] = []
        if function == "conv_transpose":
            for more, stride in zip(extra, window[0], strict=True):
                spare = [0, more // stride, *spare]
        if needs_first and function == "conv":
            grads[0] = call("conv_backward_data", grad, second, ctx.shapes[0])
        elif needs_first and function == "conv_backward_filter":
            grads[0] = call("conv", second, grad)
        elif needs_first:
            whole = call("conv", grad, second)
            grads[0] = pad(whole, [-more for more in spare]) if any(spare) else whole
        if needs_second and function == "conv":
            grads[1] = call("conv_backward_filter", grad, first, ctx.shapes[1])
        elif needs_second and function == "conv_backward_filter":
            grads[1] = call("conv_backward_data", first, grad, ctx.shapes[1])
        elif needs_second:
            whole = pad(first, spare) if any(spare) else first
            grads[1] = call("conv_backward_filter", whole, grad, ctx.shapes[1])
        if needs_bias:
            grads[2] = grad.sum([0, *range(2, grad.ndim)])
        return tuple(grads)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        first, second = ctx.saved_tensors
        d_first, d_second, d_bias = tangents[:3]
        return convolution(d_first, second, d_bias, *ctx.options) + convolution(
            first, d_second, None, *ctx.options
        )


def _differentiable(first: Tensor, second: Tensor, bias: Any, *options: Any) -> Any:
    tracked = torch.is_grad_enabled() and torch._C._any_requires_grad(first, second, bias)
    if tracked or forward_ad._current_level >= 0:
        return _Derivatives.apply(first, second, bias, *options)
    return _below_autograd(first, second, bias, *options)


_library.impl("convolution", _compute, "CompositeExplicitAutograd")
# Not register_autograd, which would drop a forward-mode tangent without a word.
_library.impl("convolution", _differentiable, "Autograd")
torch.library.register_fake(convolution, _fake, lib=_library)
