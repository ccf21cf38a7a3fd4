"""Lowers resizes and uneven adaptive pools to index tables.

TOPI's resize divides by zero when it aligns the corners of one pixel, ignores the rounding of
whole factors, and interpolates in its operand's type.
"""

from tvm import relax
from tvm.relax import op

from tvm_cudnn.relax.ir import compat, resampling
from tvm_cudnn.relax.ir.operators import ADAPTIVE_POOLS, RESIZES
from tvm_cudnn.relax.ir.resampling import Axis, Method
from tvm_cudnn.relax.ir.rewriter import Graph, rule


@rule(*RESIZES)
def resize(graph: Graph, call: relax.Call) -> relax.Expr | None:
    if (how := _resampling(call)) is None:
        return None
    x = call.args[0]
    y = resampling.resize(graph.emit, x, *how)
    # The result is a tensor of its own even where nothing changes.
    is_done = compat.dtype_of(y) == compat.dtype_of(call) and not y.same_as(x)
    return y if is_done else graph.emit_as_is(op.astype(y, compat.dtype_of(call)))


@rule(*ADAPTIVE_POOLS)
def uneven_pool(graph: Graph, call: relax.Call) -> relax.Expr | None:
    """TOPI's has loops whose lengths vary from one output to the next."""
    x, indices = call.args[0], _spatial_axes(call)
    if indices is None or call.attrs.layout != call.attrs.out_layout:
        return None
    before, after = compat.extents_of(x), compat.extents_of(call)
    if all(compat.provably_equal(before[i] % after[i], 0) for i in indices):
        return None
    return resampling.adaptive_pool(graph.emit, x, [Axis(i, after[i]) for i in indices], "mean")


def repeats_of(call: relax.Call) -> dict[int, int] | None:
    """How often a repeat or a resize copies each element, by axis, if that is all that it does."""
    if compat.operator_of(call) == "repeat":
        axis = call.attrs.axis
        return None if axis is None else {axis % compat.rank_of(call): call.attrs.repeats}
    if (how := _resampling(call)) is None:
        return None
    (axes, method), shape = how, compat.extents_of(call.args[0])
    counts = {axis.index: resampling.repeats(shape[axis.index], axis, method) or 0 for axis in axes}
    return counts if all(counts.values()) else None


def _resampling(call: relax.Call) -> tuple[list[Axis], Method] | None:
    if (indices := _spatial_axes(call)) is None:
        return None
    attrs, shape = call.attrs, compat.extents_of(call)
    coordinates = str(attrs.coordinate_transformation_mode)
    method = Method(
        str(attrs.method).removesuffix("_neighbor"),
        coordinates,
        str(attrs.rounding_method) or ("round" if coordinates == "align_corners" else "floor"),
        attrs.cubic_alpha,
        bool(attrs.cubic_exclude) and attrs.method == "cubic",
        extrapolation=attrs.extrapolation_value,
    )
    crops = [(0.0, 1.0)] * len(indices)
    if coordinates == "tf_crop_and_resize":
        roi = [float(bound) for bound in attrs.roi]
        crops = list(zip(roi[: len(indices)], roi[len(indices) :], strict=True))
    return [Axis(i, shape[i], crop=crop) for i, crop in zip(indices, crops, strict=True)], method


def _spatial_axes(call: relax.Call) -> list[int] | None:
    """From depth to width. None for a blocked layout."""
    layout = str(call.attrs.layout)
    return [layout.index(name) for name in "DHW" if name in layout] if layout.isupper() else None


RULES = (resize, uneven_pool)
