"""Resizes and adaptive pools, as `take`s and weighted sums along each axis in any layout."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from tvm import relax
from tvm.relax import op

from tvm_cudnn.relax.ir import compat, tables
from tvm_cudnn.relax.ir.compat import Extent
from tvm_cudnn.relax.ir.tables import Emit, Table

_RADII = {"linear": 1, "cubic": 2}
_ROUNDINGS: dict[str, Callable[[Any], Any]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round": np.rint,
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
}
_HALF_PIXEL = ("half_pixel", "pytorch_half_pixel", "half_pixel_symmetric")
_FROM_CORNER = ("asymmetric", "tf_half_pixel_for_nn")
_COORDINATES = (*_HALF_PIXEL, *_FROM_CORNER, "align_corners", "tf_crop_and_resize")
_MOST_UNROLLED = 16


@dataclass(frozen=True)
class Method:
    """The names are those of ONNX's Resize."""

    mode: str
    coordinates: str
    rounding: str = "floor"
    cubic_a: float = -0.75
    exclude_outside: bool = False
    antialias: bool = False
    extrapolation: float = 0
    # ONNX Runtime divides by the scale, and PyTorch multiplies by its inverse. They round apart.
    divides: bool = False

    def __post_init__(self) -> None:
        for what, value, known in (
            ("mode", self.mode, ("nearest", *_RADII)),
            ("coordinate rule", self.coordinates, _COORDINATES),
            ("rounding", self.rounding, _ROUNDINGS),
        ):
            if value not in known:
                raise ValueError(f"unknown {what} {value!r}")


@dataclass(frozen=True)
class Axis:
    """Without a `scale`, coordinates follow the ratio of the sizes."""

    index: int
    size: Extent
    scale: float | None = None
    crop: tuple[float, float] = (0, 1)


@dataclass(frozen=True)
class _Taps:
    """Both tables have a row for each output, and `count` columns."""

    axis: Axis
    count: Extent
    indices: Table
    weights: Table


def scaled(extent: Extent, scale: float) -> Extent:
    """The product, rounded down."""
    if isinstance(extent, int):
        return math.floor(extent * scale)
    ratio = Fraction(scale)
    if ratio.denominator <= 2**30:
        return compat.simplified(extent * ratio.numerator // ratio.denominator)
    return (extent.astype("float64") * compat.literal(scale, "float64")).astype("int64")


def resize(emit: Emit, x: relax.Expr, axes: Sequence[Axis], method: Method) -> relax.Expr:
    shape, dtype = compat.extents_of(x), compat.dtype_of(x)
    axes = [axis for axis in axes if repeats(shape[axis.index], axis, method) != 1]
    if method.mode != "nearest":
        taps = [_filter(emit, shape[axis.index], axis, method, dtype) for axis in axes]
        x = _weighted_sum(emit, x, taps)
    else:
        x = functools.reduce(lambda y, axis: _nearest(emit, y, axis, method), axes, x)
    for axis in axes if method.coordinates == "tf_crop_and_resize" else ():
        length = shape[axis.index]
        position, _ = _positions(emit, length, axis, method, "float32")
        inside = (position >= 0) * (position <= tables.number(emit, length, "float32") - 1)
        mask = _along(inside, x, axis, "bool")
        x = emit(op.where(mask, x, compat.constant(method.extrapolation, dtype)))
    return x


def adaptive_pool(emit: Emit, x: relax.Expr, axes: Sequence[Axis], kind: str) -> relax.Expr:
    """The "mean" or "max" of windows that may overlap and differ in length."""
    shape = compat.extents_of(x)
    taps = [_windows(emit, shape[axis.index], axis, _wide(compat.dtype_of(x))) for axis in axes]
    if kind == "mean":
        return _weighted_sum(emit, x, taps)
    for each in taps:
        x = emit(op.max(_gathered(emit, x, each), each.axis.index + 1))
    return x


def repeats(length: Extent, axis: Axis, method: Method) -> int | None:
    """How often each element appears, if that is all that the resize does along this axis."""
    factor = compat.simplified(axis.size // length) if axis.scale is None else axis.scale
    if not isinstance(factor, int | float) or factor % 1 or axis.crop != (0, 1):
        return None
    if not compat.provably_equal(axis.size, length * int(factor)):
        return None
    if factor == 1 and method.coordinates != "tf_half_pixel_for_nn":
        return 1
    rules = _HALF_PIXEL if method.rounding.startswith("round") else _FROM_CORNER
    is_copy = method.mode == "nearest" and method.rounding != "ceil"
    return int(factor) if is_copy and method.coordinates in rules else None


def _nearest(emit: Emit, x: relax.Expr, axis: Axis, method: Method) -> relax.Expr:
    length = compat.extents_of(x)[axis.index]
    if count := repeats(length, axis, method):
        return emit(op.repeat(x, count, axis.index))
    position, _ = _positions(emit, length, axis, method, "float32")
    last = tables.number(emit, length, "float32") - 1
    index = np.minimum(np.maximum(_ROUNDINGS[method.rounding](position), 0), last)
    return emit(op.take(x, tables.tensor_of(index, "int32"), axis.index))


def _positions(
    emit: Emit, length: Extent, axis: Axis, method: Method, dtype: str
) -> tuple[Table, Table]:
    """Where each output lies in the input, and the inverse of the scale."""
    output = tables.count(emit, axis.size, dtype)
    n, size = (tables.number(emit, extent, dtype) for extent in (length, axis.size))
    step = n / size if axis.scale is None else np.dtype(dtype).type(1 / axis.scale)
    rule = method.coordinates
    if rule in ("align_corners", "tf_crop_and_resize"):
        start, end = axis.crop
        spread = output * ((end - start) * (n - 1)) / np.maximum(size - 1, 1)
        middle = (size <= 1) * (n - 1) * ((end - start) / 2 * (rule == "tf_crop_and_resize"))
        return start * (n - 1) + spread + middle, step
    centre = output if rule == "asymmetric" else output + 0.5
    position = centre / (axis.scale or size / n) if method.divides else centre * step
    if rule == "half_pixel_symmetric":
        position = position + (n - size * step) / 2
    if rule in _HALF_PIXEL:
        position = position - 0.5
    return position * (size > 1) if rule == "pytorch_half_pixel" else position, step


def _filter(emit: Emit, length: Extent, axis: Axis, method: Method, element: str) -> _Taps:
    is_fixed = isinstance(length, int) and isinstance(axis.size, int)
    dtype, radius = "float64" if is_fixed else _wide(element), _RADII[method.mode]
    position, step = _positions(emit, length, axis, method, dtype)
    position = position.reshape([axis.size, 1])
    count: Extent = 2 * radius
    if method.antialias and axis.scale is not None:
        count = max(count, math.ceil(count / axis.scale))
    elif method.antialias:
        count = compat.larger(count, (count * length + axis.size - 1) // axis.size)
    stretch = np.maximum(step, 1) if method.antialias else 1
    indices = np.floor(position - radius * stretch) + 1 + tables.count(emit, count, dtype)
    d, a = np.abs(indices - position) / stretch, method.cubic_a
    if method.mode == "linear":
        weights = np.maximum(1 - d, 0)
    else:
        near, far = ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4)
        weights = near * (d < 1) + far * (d >= 1) * (d < 2)
    inside = np.minimum(np.maximum(indices, 0), tables.number(emit, length, dtype) - 1)
    if method.exclude_outside:
        weights = weights * (inside == indices)
    if method.exclude_outside or method.antialias:
        total = weights.sum(1, keepdims=True)
        weights = weights / (total + (total == 0))
    return _Taps(axis, count, inside, weights)


def _windows(emit: Emit, length: Extent, axis: Axis, dtype: str) -> _Taps:
    output = tables.count(emit, axis.size, "int64").reshape([axis.size, 1])
    n, size = (tables.number(emit, extent, "int64") for extent in (length, axis.size))
    first = output * n // size
    width = ((output + 1) * n + size - 1) // size - first
    is_fixed = isinstance(width, np.ndarray)
    count = int(width.max()) if is_fixed else compat.simplified(length // axis.size + 2)
    offset = tables.count(emit, count, "int64")
    weights = (offset < width).astype(dtype) / width.astype(dtype)
    return _Taps(axis, count, first + np.minimum(offset, width - 1), weights)


def _wide(dtype: str) -> str:
    return "float64" if dtype == "float64" else "float32"


def _weighted_sum(emit: Emit, x: relax.Expr, taps: Sequence[_Taps]) -> relax.Expr:
    dtype, products = compat.dtype_of(x), math.prod(each.count for each in taps)
    if not taps:
        return x
    if isinstance(products, int) and products <= _MOST_UNROLLED:
        return _cast(emit, _unrolled(emit, x, taps), dtype)
    for each in taps:
        windows, index = _cast(emit, _gathered(emit, x, each), _wide(dtype)), each.axis.index
        shape = [each.axis.size, each.count, *[1] * (compat.rank_of(x) - 1 - index)]
        weights = tables.tensor_of(each.weights.reshape(shape), _wide(dtype))
        x = emit(op.sum(op.multiply(windows, weights), index + 1))
    return _cast(emit, x, dtype)


def _unrolled(emit: Emit, x: relax.Expr, taps: Sequence[_Taps]) -> relax.Expr:
    """Every `take` reads the input or another `take`, so no partial sum need be stored."""
    if not taps:
        return _cast(emit, x, _wide(compat.dtype_of(x)))
    first, *rest = taps
    terms = []
    for column in range(first.count):
        index = tables.tensor_of(first.indices.take(column, 1), "int32")
        term = _unrolled(emit, emit(op.take(x, index, first.axis.index)), rest)
        weight = _along(first.weights.take(column, 1), x, first.axis, compat.dtype_of(term))
        terms.append(op.multiply(term, weight))
    return emit(functools.reduce(op.add, terms))


def _gathered(emit: Emit, x: relax.Expr, taps: _Taps) -> relax.Expr:
    return emit(op.take(x, tables.tensor_of(taps.indices, "int32"), taps.axis.index))


def _along(table: Table, x: relax.Expr, axis: Axis, dtype: str) -> relax.Expr:
    shape = [axis.size, *[1] * (compat.rank_of(x) - 1 - axis.index)]
    return tables.tensor_of(table.reshape(shape), dtype)


def _cast(emit: Emit, x: relax.Expr, dtype: str) -> relax.Expr:
    return x if compat.dtype_of(x) == dtype else emit(op.astype(x, dtype))
