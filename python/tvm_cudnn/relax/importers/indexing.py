"""Slices, gathers and scatters, for either importer. Negative indices count from the end."""

import functools
import math
from collections.abc import Sequence

from tvm import relax
from tvm.relax import op

from tvm_cudnn.relax.importers import build
from tvm_cudnn.relax.importers.build import cast, emit, permute, reshape
from tvm_cudnn.relax.ir import compat
from tvm_cudnn.relax.ir.compat import Extent

# Exporters write "to the end" as the largest 32-bit or 64-bit integer.
_ENDLESS = 2**31 - 1


def strided(x: relax.Expr, axis: int, start: Extent, count: Extent, step: int = 1) -> relax.Expr:
    """`count` elements, all of which lie inside x."""
    shape = compat.extents_of(x)
    if step == 1 and compat.provably_equal(count, shape[axis]):
        return x
    start, end = map(
        compat.simplified, (start, compat.larger(start, start + (count - 1) * step + 1))
    )
    y = op.strided_slice(x, [axis % len(shape)], [start], [end], [step], assume_inbound=True)
    shape[axis] = compat.simplified(count)
    return reshape(y, shape)


def bounded(index: Extent, length: Extent, lowest: int = 0) -> Extent:
    """A slice's start or end, within `lowest` and `length + lowest`."""
    if isinstance(index, int) and abs(index) >= _ENDLESS and not isinstance(length, int):
        return lowest if index < 0 else length + lowest
    index = compat.select(index < 0, index + length, index)
    return compat.smaller(compat.larger(index, lowest), length + lowest)


def sliced(x: relax.Expr, axis: int, start: Extent, end: Extent, step: int = 1) -> relax.Expr:
    """As Python slices."""
    length = compat.extents_of(x)[axis]
    if step < 0:
        start, end = (length - 1 - bounded(index, length, -1) for index in (start, end))
        x, step = emit(op.flip(x, axis)), -step
    else:
        start, end = bounded(start, length), bounded(end, length)
    return strided(x, axis, start, compat.larger((end - start + step - 1) // step, 0), step)


def selected(x: relax.Expr, axis: int, index: Extent) -> relax.Expr:
    shape = compat.extents_of(x)
    length = shape.pop(axis)
    if isinstance(index, int) and isinstance(length, int):
        build.require(-length <= index < length, f"index {index} is outside an axis of {length}")
    return reshape(strided(x, axis, compat.select(index < 0, index + length, index), 1), shape)


def split(x: relax.Expr, axis: int, sizes: Sequence[Extent]) -> list[relax.Expr]:
    starts = [sum(sizes[:index]) for index in range(len(sizes))]
    return [strided(x, axis, start, size) for start, size in zip(starts, sizes, strict=True)]


def concat(parts: Sequence[relax.Expr], axis: int) -> relax.Expr:
    filled = [x for x in parts if not any(map(compat.is_zero, compat.extents_of(x)))] or parts
    return emit(filled[0] if len(filled) == 1 else op.concat(list(filled), axis))


def wrapped(index: relax.Expr, length: Extent) -> relax.Expr:
    """An index that is only known at run time wraps around, so that no read leaves its tensor."""
    build.require("int" in compat.dtype_of(index), "the result's shape depends on a mask's values")
    if compat.is_constant(index) and isinstance(length, int):
        values = compat.array_of(index)
        is_inside = ((-length <= values) & (values < length)).all()
        build.require(is_inside, f"an index is outside an axis of {length}")
        return compat.constant(values % length, "int64")
    return emit(op.floor_mod(cast(index, "int64"), build.tensor(length, "int64")))


def take(x: relax.Expr, axis: int, index: relax.Expr) -> relax.Expr:
    return emit(op.take(x, wrapped(index, compat.extents_of(x)[axis]), axis % compat.rank_of(x)))


def gather(x: relax.Expr, axis: int, index: relax.Expr) -> relax.Expr:
    index = wrapped(index, compat.extents_of(x)[axis])
    return emit(op.gather_elements(x, index, axis % compat.rank_of(x)))


class Selection:
    """NumPy's indexing by several tensors, as one index into their axes, moved and flattened."""

    def __init__(self, x: relax.Expr, indices: Sequence[relax.Expr | None]) -> None:
        shape = compat.extents_of(x)
        axes = [axis for axis, index in enumerate(indices) if index is not None]
        others = [axis for axis in range(len(shape)) if axis not in axes]
        self.axis = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
        self.order = [*others[: self.axis], *axes, *others[self.axis :]]
        self.moved = permute(x, self.order)
        flat = [shape[axis] for axis in others]
        flat.insert(self.axis, math.prod(shape[axis] for axis in axes))
        self.flat = reshape(self.moved, flat)

        def extended(index: relax.Expr, axis: int) -> relax.Expr:
            rows = op.multiply(index, build.tensor(shape[axis], "int64"))
            return emit(op.add(rows, wrapped(indices[axis], shape[axis])))

        self.index = functools.reduce(extended, axes[1:], wrapped(indices[axes[0]], shape[axes[0]]))

    def read(self) -> relax.Expr:
        return emit(op.take(self.flat, self.index, self.axis))

    def written(self, values: relax.Expr, accumulate: bool) -> relax.Expr:
        """The whole tensor, with `values` in or added to the selection."""
        shape = compat.extents_of(self.flat)
        shape[self.axis] = count = math.prod(compat.extents_of(self.index))
        values = reshape(build.broadcast(values, compat.extents_of(self.read())), shape)
        index = reshape(self.index, [count, *[1] * (len(shape) - 1 - self.axis)])
        index, reduction = build.broadcast(index, shape), "add" if accumulate else "update"
        y = op.scatter_elements(self.flat, index, values, self.axis, reduction)
        y = reshape(y, compat.extents_of(self.moved))
        return permute(y, [self.order.index(axis) for axis in range(len(self.order))])
