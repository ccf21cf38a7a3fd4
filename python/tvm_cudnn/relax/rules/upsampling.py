"""Folds nearest upsampling into the constant filter after it, as a transposed convolution.

Taps that meet copies of one pixel add up. After doubling, an output of a 3x3 filter then takes four
products in place of nine, and the large tensor is never stored.
"""

import numpy as np
from tvm import relax
from tvm.relax import op

from tvm_cudnn.relax.ir import compat, convolution
from tvm_cudnn.relax.ir.compat import Array
from tvm_cudnn.relax.ir.operators import RESIZES
from tvm_cudnn.relax.ir.rewriter import Graph, rule
from tvm_cudnn.relax.rules import constants, resize


@rule(*convolution.FORWARD_OPS)
def fold(graph: Graph, conv: relax.Call) -> relax.Expr | None:
    attrs, w = conv.attrs, conv.args[1]
    if not convolution.can_offload(conv) or not compat.is_constant(w):
        return None
    if compat.dtype_of(w) not in compat.FLOAT_TYPES:
        return None
    data, kernel, out = convolution.layouts_of(conv)
    space = [letter for letter in "DHW" if letter in data]
    x, repeats, casts = _before_upsampling(graph, conv.args[0], [data.index(a) for a in space])
    if max(repeats) == 1 or max(attrs.groups, *attrs.strides, *attrs.dilation) > 1:
        return None
    taps = [compat.extents_of(w)[kernel.index(letter)] for letter in space]
    padding = [count - 1 - pad for count, pad in zip(taps * 2, attrs.padding, strict=True)]
    weights = compat.array_of(w).astype(np.float64)
    if min(padding) < 0 or not np.isfinite(weights).all():
        return None
    for letter, count in zip(space, repeats, strict=True):
        weights = _spread(weights, kernel.index(letter), count)
    if not constants.fits(weights, compat.dtype_of(w)):
        return None
    for dtype in casts:
        x = op.astype(x, dtype)
    return getattr(op.nn, f"conv{len(space)}d_transpose")(
        x,
        compat.constant(weights, compat.dtype_of(w)),
        strides=repeats,
        padding=padding,
        data_layout=data,
        kernel_layout=kernel,
        out_layout=out,
        out_dtype=compat.dtype_of(conv),
    )


def _before_upsampling(
    graph: Graph, x: relax.Expr, axes: list[int]
) -> tuple[relax.Expr, list[int], list[str]]:
    """What was upsampled, how often it repeats along these axes, and the types it went through."""
    repeats, casts = dict.fromkeys(axes, 1), list[str]()
    while (call := graph.producer(x, "astype", "repeat", *RESIZES)) is not None:
        if compat.operator_of(call) == "astype":
            casts.insert(0, compat.dtype_of(call))
        elif (more := resize.repeats_of(call)) and more.keys() <= repeats.keys():
            repeats = {axis: count * more.get(axis, 1) for axis, count in repeats.items()}
            casts.insert(0, compat.dtype_of(call))
        else:
            break
        x = call.args[0]
    return x, list(repeats.values()), casts


def _spread(weights: Array, axis: int, repeats: int) -> Array:
    """The reversed filter, convolved with a run of ones."""
    taps = np.moveaxis(np.flip(weights, axis), axis, 0)
    sums = np.zeros((len(taps) + repeats - 1, *taps.shape[1:]))
    for shift in range(repeats):
        sums[shift : shift + len(taps)] += taps
    return np.moveaxis(sums, 0, axis)
