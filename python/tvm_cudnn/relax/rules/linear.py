"""Writes dense layers as 1x1 convolutions, which take an epilogue."""

import math

from tvm import relax
from tvm.relax import op

from tvm_cudnn.relax.ir import compat, convolution
from tvm_cudnn.relax.ir.rewriter import Graph, rule
from tvm_cudnn.relax.rules.views import axes_of, permute, reshape

_CONVOLUTIONS = {
    3: (op.nn.conv1d, "NWC", "OWI"),
    4: (op.nn.conv2d, "NHWC", "OHWI"),
    5: (op.nn.conv3d, "NDHWC", "ODHWI"),
}


def has_dense_types(value: relax.Expr) -> bool:
    if compat.operator_of(value) != "matmul" or not all(
        map(compat.has_shape, (*value.args, value))
    ):
        return False
    x, w = value.args
    types = all(compat.dtype_of(tensor) in compat.FLOAT_TYPES for tensor in (x, w, value))
    types = types or (compat.rank_of(w) == 2 and convolution.sums_bytes(value, 1))
    # Only a convolution's batch may be empty.
    extents = (*compat.extents_of(x)[1:], *compat.extents_of(w))
    return types and compat.rank_of(w) == 2 and all(e for e in extents if isinstance(e, int))


@rule("matmul")
def as_convolution(graph: Graph, call: relax.Call) -> relax.Expr | None:
    x, w = call.args
    if not has_dense_types(call) or not _is_layer_weight(graph, w):
        return None
    w = permute(graph, w, (1, 0))
    x, w = _without_transpose(graph, x, w)
    x = _as_image(graph, x)
    rank = compat.rank_of(x)
    outputs, inputs = compat.extents_of(w)
    w = reshape(graph, w, [outputs, *[1] * (rank - 2), inputs])
    conv, data, kernel = _CONVOLUTIONS[rank]
    y = conv(x, w, data_layout=data, kernel_layout=kernel, out_dtype=compat.dtype_of(call))
    return reshape(graph, graph.emit(y), compat.extents_of(call))


def _is_layer_weight(graph: Graph, w: relax.Expr) -> bool:
    """A weight can be transposed ahead of time, and `linear`'s own transpose cancels."""
    if (inner := graph.producer(w, "astype")) is not None:
        return _is_layer_weight(graph, inner.args[0])
    inner = graph.producer(w, "permute_dims")
    return graph.is_weight(w) or (inner is not None and graph.is_input(inner.args[0]))


def _without_transpose(graph: Graph, x: relax.Expr, w: relax.Expr) -> tuple[relax.Expr, relax.Expr]:
    """Where x is a flattened feature map, reorders the weight's columns and not the map."""
    flattening = graph.producer(x, "reshape")
    inner = None if flattening is None else graph.producer(flattening.args[0], "permute_dims")
    if inner is None or not graph.is_weight(w):
        return x, w
    axes, features = axes_of(inner), compat.extents_of(inner)[1:]
    outputs, inputs = compat.extents_of(w)
    if axes[0] != 0 or not compat.provably_equal(math.prod(features), inputs):
        return x, w
    inverse = [axes.index(axis) for axis in range(len(axes))]
    columns = permute(graph, reshape(graph, w, [outputs, *features]), inverse)
    return reshape(graph, inner.args[0], compat.extents_of(x)), reshape(
        graph, columns, [outputs, inputs]
    )


def _as_image(graph: Graph, x: relax.Expr) -> relax.Expr:
    """x with 3 to 5 axes: as it was before its rows were flattened, if they were."""
    *rows, channels = compat.extents_of(x)
    if (flattening := graph.producer(x, "reshape")) is not None:
        source = flattening.args[0]
        shape = compat.extents_of(source)
        if len(shape) in _CONVOLUTIONS and compat.provably_equal(shape[-1], channels):
            return source
    if compat.rank_of(x) in _CONVOLUTIONS:
        return x
    return reshape(graph, x, [math.prod(rows), 1, 1, channels])
