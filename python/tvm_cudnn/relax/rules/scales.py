"""Folds constant per-channel scales into a convolution's filter, and merges its biases."""

import numpy as np
from tvm import relax
from tvm.relax import op

from tvm_cudnn.relax.ir import compat, convolution
from tvm_cudnn.relax.ir.compat import Array
from tvm_cudnn.relax.ir.rewriter import Graph, rule
from tvm_cudnn.relax.rules import constants
from tvm_cudnn.relax.rules.views import cast


@rule("multiply", "divide")
def fold_scale(graph: Graph, call: relax.Call) -> relax.Expr | None:
    if (split := _split(call)) is None:
        return None
    y, factor = split
    with np.errstate(all="ignore"):
        return _scaled(graph, y, 1 / factor if compat.operator_of(call) == "divide" else factor)


@rule(*convolution.FORWARD_OPS)
def fold_gain(graph: Graph, conv: relax.Call) -> relax.Expr | None:
    """A gain after an activation, which cuDNN cannot fuse, goes into the next filter.

    Only one above 1, so that no stored value grows.
    """
    call = _sole_producer(graph, conv.args[0], "multiply")
    if call is None or (gain := compat.number_of(call.args[1])) is None or not gain > 1:
        return None
    if compat.rank_of(call.args[0]) != compat.rank_of(call):
        return None
    scaled = _scaled_convolution(conv, np.array(gain))
    return None if scaled is None else compat.rebuild(conv, [call.args[0], scaled.args[1]])


@rule("add")
def merge_biases(graph: Graph, call: relax.Call) -> relax.Expr | None:
    if (split := _split(call)) is None:
        return None
    y, shift = split
    dtype = compat.dtype_of(call)
    inner = _sole_producer(graph, y, "astype")
    earlier = _sole_producer(graph, y if inner is None else inner.args[0], "add")
    if earlier is None or (first := _split(earlier)) is None:
        return None
    conv = _convolution_behind(graph, first[0])
    if conv is None or any(_per_channel(conv, bias) is None for bias in (first[1], shift)):
        return None
    return op.add(cast(graph, first[0], dtype), compat.constant(first[1] + shift, dtype))


def _split(call: relax.Call) -> tuple[relax.Expr, Array] | None:
    """A binary call's variable operand and its constant one, unless that broadcasts the result."""
    y, other = call.args
    if compat.is_constant(y) and compat.operator_of(call) != "divide":
        y, other = other, y
    if not compat.is_constant(other) or compat.dtype_of(call) not in compat.FLOAT_TYPES:
        return None
    if not compat.same_shape(compat.extents_of(y), compat.extents_of(call)):
        return None
    return y, compat.array_of(other).astype(np.float64)


def _sole_producer(graph: Graph, y: relax.Expr, *ops: str) -> relax.Expr | None:
    """The producer of a floating-point value that nothing else reads."""
    if not isinstance(y, relax.Var) or compat.dtype_of(y) not in compat.FLOAT_TYPES:
        return None
    return None if graph.is_shared(y) else graph.producer(y, *ops)


def _convolution_behind(graph: Graph, y: relax.Expr) -> relax.Expr | None:
    while (inner := _sole_producer(graph, y, "astype")) is not None:
        y = inner.args[0]
    return _sole_producer(graph, y, *convolution.OPS)


def _scaled(
    graph: Graph, y: relax.Expr, factor: Array, past_cast: bool = False
) -> relax.Expr | None:
    """`y * factor` with no multiplication left to do at run time, if that can be had."""
    call = _sole_producer(graph, y, "astype", "add", *convolution.OPS)
    if call is None:
        return None
    if convolution.is_convolution(call):
        return _scaled_convolution(call, factor)
    dtype = compat.dtype_of(y)
    if compat.operator_of(call) == "astype":
        # A call absorbs one cast. Past two, the scaled value would be stored in a narrower type.
        inner = None if past_cast else _scaled(graph, call.args[0], factor, past_cast=True)
        return None if inner is None else op.astype(inner, dtype)
    if (split := _split(call)) is None or not _fits(split[1] * factor, dtype):
        return None
    inner = _scaled(graph, split[0], factor, past_cast)
    return None if inner is None else op.add(inner, compat.constant(split[1] * factor, dtype))


def _scaled_convolution(conv: relax.Call, factor: Array) -> relax.Expr | None:
    x, w = conv.args
    is_real = compat.dtype_of(w) in compat.FLOAT_TYPES
    if not convolution.can_offload(conv) or not compat.is_constant(w) or not is_real:
        return None
    if (scale := _per_channel(conv, factor)) is None:
        return None
    layout, dtype = str(conv.attrs.kernel_layout), compat.dtype_of(w)
    axes = layout.index("O"), layout.index("I")
    weights = np.moveaxis(compat.array_of(w), axes, (-2, -1))
    if convolution.is_transposed(conv):
        # Such a filter holds every input channel, and one group's outputs for each.
        groups = conv.attrs.groups
        scale = np.repeat(scale.reshape(groups, -1).T, weights.shape[-1] // groups, axis=1)
    scale = scale.reshape(len(scale), -1).astype("float64" if dtype == "float64" else "float32")
    weights = np.moveaxis(weights * scale, (-2, -1), axes)
    if not _fits(weights, dtype):
        return None
    return compat.rebuild(conv, [x, compat.constant(weights, dtype)])


def _per_channel(conv: relax.Call, values: Array) -> Array | None:
    """One value for each output channel, unless `values` varies along another axis."""
    axis = convolution.channel_axis(conv)
    shape = (1,) * (compat.rank_of(conv) - values.ndim) + values.shape
    channels = compat.extents_of(conv)[axis]
    if shape[axis] != values.size or not isinstance(channels, int):
        return None
    return np.broadcast_to(values.ravel(), channels)


def _fits(values: Array, dtype: str) -> bool:
    return bool(np.isfinite(values).all()) and constants.fits(values, dtype)


RULES = (fold_scale, fold_gain, merge_biases)
