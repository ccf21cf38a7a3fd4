"""Pools and pads on channels-first tensors, for either importer."""

import dataclasses
import itertools
import math
from collections.abc import Sequence

import numpy as np
from tvm import relax
from tvm.relax import op

from tvm_cudnn.relax.importers import build, indexing, layers
from tvm_cudnn.relax.importers.build import emit
from tvm_cudnn.relax.ir import compat, resampling, tables
from tvm_cudnn.relax.ir.arithmetic import number
from tvm_cudnn.relax.ir.compat import Extent


@dataclasses.dataclass(frozen=True)
class Window:
    """A pool's geometry along one axis."""

    size: int
    stride: int
    before: int = 0
    after: int = 0
    dilation: int = 1

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def rounding_up(self, length: Extent) -> "Window":
        """Ceil mode as more padding, which never holds a whole window."""
        extra = self.stride - 1
        if isinstance(length, int):
            extra = (self.span - length - self.before - self.after) % self.stride
            extra *= self.after + extra < self.span
        return dataclasses.replace(
            self, after=max(self.after, min(self.after + extra, self.span - 1))
        )


def in_ceil_mode(x: relax.Expr, windows: Sequence[Window], ceil_mode: bool) -> list[Window]:
    lengths = compat.extents_of(x)[2:]
    return list(map(Window.rounding_up, windows, lengths)) if ceil_mode else list(windows)


def max_pool(x: relax.Expr, windows: Sequence[Window]) -> relax.Expr:
    return _pool("max", x, windows, False)


def max_pool_indices(x: relax.Expr, y: relax.Expr, windows: Sequence[Window]) -> relax.Expr:
    """The first position of each maximum `y` in its flattened image."""
    lengths = compat.extents_of(x)[2:]
    positions = tables.count(emit, math.prod(lengths), "int64").reshape([1, 1, *lengths])
    widths = [(0, 0), (0, 0), *((w.before, w.after) for w in windows)]
    padded = pad(x, widths), pad(tables.tensor_of(positions, "int64"), widths, value=-1)
    result = build.tensor(0, "int64")
    for offsets in itertools.product(*(reversed(range(w.size)) for w in windows)):
        value, position = padded
        for axis, (w, offset) in enumerate(zip(windows, offsets, strict=True), start=2):
            view = offset * w.dilation, compat.extents_of(y)[axis], w.stride
            value, position = (indexing.strided(each, axis, *view) for each in (value, position))
        is_inside = op.greater_equal(position, number(0, position))
        result = emit(op.where(op.logical_and(op.equal(value, y), is_inside), position, result))
    return result


def average_pool(
    x: relax.Expr, windows: Sequence[Window], ceil_mode: bool, counts_padding: bool
) -> relax.Expr:
    """What ceil mode adds to the padding never counts."""
    rounded = in_ceil_mode(x, windows, ceil_mode)
    counts_padding &= any(w.before or w.after for w in windows)
    if not counts_padding or rounded == list(windows):
        return _pool("avg", x, rounded, counts_padding)
    x = pad(x, [(0, 0), (0, 0), *((w.before, w.after) for w in windows)])
    pairs = zip(rounded, windows, strict=True)
    rest = [dataclasses.replace(new, before=0, after=new.after - old.after) for new, old in pairs]
    return _pool("avg", x, rest, False)


def sum_pool(x: relax.Expr, windows: Sequence[Window], factor: float = 1) -> relax.Expr:
    return layers.scaled(
        _pool("avg", x, windows, True), math.prod(w.size for w in windows) * factor
    )


def _pool(kind: str, x: relax.Expr, windows: Sequence[Window], counts_padding: bool) -> relax.Expr:
    build.require(1 <= len(windows) <= 3, f"it has {len(windows)} spatial axes, not 1 to 3")
    size, stride, before, after, dilation = zip(*map(dataclasses.astuple, windows), strict=True)
    operator = getattr(op.nn, f"{kind}_pool{len(windows)}d")
    return emit(operator(x, size, stride, before + after, dilation, False, counts_padding))


def adaptive_pool(x: relax.Expr, sizes: Sequence[Extent], kind: str) -> relax.Expr:
    """The "mean" or "max" over the last axes."""
    first = compat.rank_of(x) - len(sizes)
    lengths = compat.extents_of(x)[first:]
    if all(compat.provably_equal(size, 1) for size in sizes):
        return emit(getattr(op, kind)(x, list(range(first, compat.rank_of(x))), keepdims=True))
    if first == 2 and (windows := even_windows(lengths, sizes)):
        is_identity = all(w.size == 1 for w in windows)
        return x if is_identity else _pool("avg" if kind == "mean" else kind, x, windows, False)
    axes = [resampling.Axis(index, size) for index, size in enumerate(sizes, start=first)]
    return resampling.adaptive_pool(emit, x, axes, kind)


def even_windows(lengths: Sequence[Extent], sizes: Sequence[Extent]) -> list[Window] | None:
    pairs = list(zip(lengths, sizes, strict=True))
    if all(isinstance(n, int) and isinstance(size, int) and n % size == 0 for n, size in pairs):
        return [Window(n // size, n // size) for n, size in pairs]
    return None


def pad(
    x: relax.Expr, widths: Sequence[tuple[Extent, Extent]], mode: str = "constant", value: float = 0
) -> relax.Expr:
    """Has a pair of widths for each axis. They may be negative or symbolic."""
    plain: list[Extent] = []
    for axis, (before, after) in enumerate(widths):
        length = compat.extents_of(x)[axis]
        is_fixed = isinstance(before, int) and isinstance(after, int)
        # TOPI reflects only once. Each call checks a symbolic length.
        is_near = mode == "constant" or not isinstance(length, int)
        is_plain = is_fixed and min(before, after) >= 0 and (is_near or max(before, after) < length)
        plain += [before, after] if is_plain else [0, 0]
        if is_fixed and max(before, after) <= 0:
            x = indexing.strided(x, axis, -before, length + before + after)
        elif not is_plain:
            x = _pad_by_index(x, axis, before, after, mode, value)
    return emit(op.nn.pad(x, plain, mode, float(value))) if any(plain) else x


def _pad_by_index(
    x: relax.Expr, axis: int, before: Extent, after: Extent, mode: str, value: float
) -> relax.Expr:
    length = compat.extents_of(x)[axis]
    size, n = compat.simplified(length + before + after), tables.number(emit, length, "int64")
    index = tables.count(emit, size, "int64") - tables.number(emit, before, "int64")
    source = np.minimum(np.maximum(index, 0), n - 1)
    if mode == "reflect":
        source = n - 1 - np.abs(n - 1 - index % np.maximum(2 * n - 2, 1))
    elif mode == "circular":
        source = index % n
    y = emit(op.take(x, tables.tensor_of(source, "int64"), axis))
    if mode != "constant":
        return y
    is_inside = (source == index).reshape([size, *[1] * (compat.rank_of(x) - 1 - axis)])
    return emit(op.where(tables.tensor_of(is_inside, "bool"), y, number(value, y)))
