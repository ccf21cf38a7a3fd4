"""The convolutions as Python functions."""

import numbers
from collections.abc import Sequence
from typing import Any

import tvm_ffi

from tvm_cudnn import _arrays, _call, _libraries
from tvm_cudnn._geometry import Axes, Padding


def run(
    function: str,
    first: Any,
    second: Any,
    options: tuple[Any, ...],
    out: Any,
    activation: str | None = None,
    epilogue: str | None = None,
    scale: Any = None,
    bias: Any = None,
    residual: Any = None,
    slope: Any = None,
) -> Any:
    """`options` are those of `_call.describe`, from `extra` to `out_dtype`."""
    scaled = scale is not None and (not isinstance(scale, numbers.Real) or float(scale))
    options += (
        activation,
        epilogue,
        scaled,
        bias is not None,
        residual is not None,
        slope is not None,
    )
    try:
        call = _call.describe(function, first.ndim, *options)
    except (TypeError, AttributeError):
        call = None
    if call is None:
        ndim = len(_arrays.shape_of(_call.FUNCTIONS[function][1], first))
        call = _call.describe_unhashable(function, ndim, *options)

    library, spec = _libraries.library_of(type(first)), call.spec
    if out is None or spec is None:
        names = call.names
        shapes = _arrays.shape_of(names[0], first), _arrays.shape_of(names[1], second)
        spec, shape = _call.bind(call, *shapes)
        if out is None:
            out = library.empty_like(first, shape, call.dtype)
        elif _arrays.shape_of("out", out) != shape:
            raise ValueError(f"out has shape {tuple(out.shape)}, but must be {shape}")
    if call.dtype and call.dtype != _arrays.dtype_name(getattr(out, "dtype", call.dtype)):
        raise TypeError(f"out is {out.dtype}, but out_dtype is {call.dtype}")
    arrays = call.arrange((first, second, scale, bias, residual, slope, out))
    if not library.call_directly(call.packed, spec, arrays):
        _libraries.export_and_call(library, call.packed, call.names, spec, arrays)
    return out


def conv(
    x: Any,
    w: Any,
    bias: Any = None,
    *,
    stride: Axes = 1,
    padding: Padding = 0,
    dilation: Axes = 1,
    groups: int = 1,
    layout: str | None = None,
    residual: Any = None,
    activation: str | None = None,
    scale: Any = None,
    slope: Any = None,
    epilogue: str | None = None,
    accumulate: object = None,
    out_dtype: object = None,
    out: Any = None,
    pad_value: int = 0,
) -> Any:
    """activation(conv(x, w) * scale + bias + residual), as an array of x's library and device.

    `layout` names the order of the shapes: NCW, NCHW or NCDHW (the default), or NWC, NHWC or NDHWC,
    where the filter's input channels come last too. `padding` is an int, "valid", "same", or an int
    or a (before, after) pair for each axis. `scale` is a number or has one value a channel.
    `epilogue`, such as "bias+silu+residual", gives the steps another order. `slope` has one value a
    channel, for the activation "prelu". `pad_value` is what the padding of an integer x holds.
    """
    options = (pad_value, stride, padding, dilation, groups, layout, accumulate, out_dtype)
    return run("conv", x, w, options, out, activation, epilogue, scale, bias, residual, slope)


def conv_transpose(
    x: Any,
    w: Any,
    bias: Any = None,
    *,
    stride: Axes = 1,
    padding: Padding = 0,
    output_padding: Axes = 0,
    dilation: Axes = 1,
    groups: int = 1,
    layout: str | None = None,
    residual: Any = None,
    activation: str | None = None,
    scale: Any = None,
    slope: Any = None,
    epilogue: str | None = None,
    accumulate: object = None,
    out_dtype: object = None,
    out: Any = None,
) -> Any:
    """A transposed convolution, with the arguments of `conv`. The filter is IOHW, or IHWO.

    `padding` trims the result, and "same" makes its size x's times the stride. `output_padding`
    lengthens it at the end, by less than the stride or the dilation.
    """
    options = (output_padding, stride, padding, dilation, groups, layout, accumulate, out_dtype)
    return run(
        "conv_transpose", x, w, options, out, activation, epilogue, scale, bias, residual, slope
    )


def conv_backward_data(
    dy: Any,
    w: Any,
    input_shape: Sequence[int],
    *,
    stride: Axes = 1,
    padding: Padding = 0,
    dilation: Axes = 1,
    groups: int = 1,
    layout: str | None = None,
    accumulate: object = None,
    out_dtype: object = None,
    out: Any = None,
) -> Any:
    """The gradient of `conv` for an x of `input_shape`. The options are the forward call's."""
    options = (input_shape, stride, padding, dilation, groups, layout, accumulate, out_dtype)
    return run("conv_backward_data", dy, w, options, out)


def conv_backward_filter(
    dy: Any,
    x: Any,
    filter_shape: Sequence[int],
    *,
    stride: Axes = 1,
    padding: Padding = 0,
    dilation: Axes = 1,
    groups: int = 1,
    layout: str | None = None,
    accumulate: object = None,
    out_dtype: object = None,
    out: Any = None,
) -> Any:
    """The gradient of `conv` for a w of `filter_shape`. The options are the forward call's."""
    options = (filter_shape, stride, padding, dilation, groups, layout, accumulate, out_dtype)
    return run("conv_backward_filter", dy, x, options, out)


def prepare(w: Any) -> _arrays.Prepared:
    """A snapshot of a filter, on its device. A plan packs it once, and not on every call.

    Later writes to `w` do not reach it, and it takes no gradient. The handle owns its memory.
    """
    if isinstance(w, _arrays.Prepared):
        return w
    if getattr(w, "requires_grad", False):
        w = w.detach()
    library = _libraries.library_of(type(w))
    with library.context(w):
        snapshot = tvm_ffi.get_global_func("tvm_cudnn.prepare")(library.export("w", w))
    # tvm-ffi answers a PyTorch tensor with another.
    return _arrays.Prepared(tvm_ffi.from_dlpack(snapshot))
