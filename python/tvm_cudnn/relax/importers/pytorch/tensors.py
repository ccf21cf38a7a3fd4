"""Converters of the operators that make, move and pick elements."""

import math
from typing import Any

import numpy as np
from tvm.relax import Expr, op

from tvm_cudnn.relax.importers import build, indexing, noise
from tvm_cudnn.relax.importers.build import cast, emit, permute, require, reshape
from tvm_cudnn.relax.importers.pytorch import arithmetic
from tvm_cudnn.relax.importers.pytorch.table import Result, converts
from tvm_cudnn.relax.ir import compat, tables
from tvm_cudnn.relax.ir.arithmetic import number
from tvm_cudnn.relax.ir.compat import Extent


@converts("view.default _unsafe_view reshape squeeze unsqueeze flatten unflatten")
@converts("alias clone contiguous detach lift_fresh_copy _to_copy")
def _same_elements(out: Result, x: Expr, *_described_by_out: Any) -> Expr:
    return reshape(cast(x, out.dtype), out.shape)


@converts("expand")
def _expand(out: Result, x: Expr, *_described_by_out: Any) -> Expr:
    return build.broadcast(arithmetic.operands(out, out.dtype, x)[0], out.shape)


@converts("copy fill full full_like")
def _fill(out: Result, _like: Any, value: Any, *_described_by_out: Any) -> Expr:
    return _expand(out, value)


@converts("scalar_tensor")
def _scalar(out: Result, value: Any, *_described_by_out: Any) -> Expr:
    return build.tensor(value, out.dtype)


@converts("empty empty_like empty_strided empty_permuted")
def _empty(out: Result, *_described_by_out: Any) -> Expr:
    return _expand(out, 0)


@converts("arange.start_step")
def _arange(out: Result, start: Any, _end: Any, step: Any, *_described_by_out: Any) -> Expr:
    dtype = "float32" if out.dtype in compat.HALF_TYPES else out.dtype
    steps = tables.tensor_of(tables.count(emit, out.shape[0], dtype), dtype)
    return cast(steps * build.tensor(step, dtype) + build.tensor(start, dtype), out.dtype)


@converts("randn.default randn_like.default")
def _normal(out: Result, *_described_by_out: Any) -> Expr:
    return noise.normal(out.shape, out.dtype)


@converts("rand.default rand_like.default")
def _uniform(out: Result, *_described_by_out: Any) -> Expr:
    return noise.uniform(out.shape, out.dtype)


@converts("normal_functional")
def _shifted_normal(
    out: Result, _like: Expr, mean: float, deviation: float, generator: Any
) -> Expr:
    require(generator is None, "it has a generator of its own")
    y = noise.normal(out.shape, out.dtype)
    return emit(y * number(deviation, y) + number(mean, y))


@converts("permute")
def _permute(_: Result, x: Expr, axes: list[int]) -> Expr:
    return permute(x, axes)


@converts("transpose.int")
def _transpose(_: Result, x: Expr, first: int, second: int) -> Expr:
    if axes := list(range(compat.rank_of(x))):
        axes[first], axes[second] = axes[second], axes[first]
    return permute(x, axes)


@converts("cat")
def _concat(out: Result, parts: list[Expr], axis: int) -> Expr:
    def fitted(x: Expr) -> Expr:
        shape = list(out.shape)
        shape[axis] = compat.extents_of(x)[axis]
        return reshape(cast(x, out.dtype), shape)

    # An empty vector may stand beside tensors of any rank.
    return indexing.concat([fitted(x) for x in parts if compat.rank_of(x) == len(out.shape)], axis)


@converts("slice.Tensor")
def _slice(out: Result, x: Expr, axis: int, start: Extent | None, _end: Any, step: int) -> Expr:
    start = 0 if start is None else indexing.bounded(start, compat.extents_of(x)[axis])
    return indexing.strided(x, axis, start, out.shape[axis], step)


@converts("select.int")
def _select(_: Result, x: Expr, axis: int, index: Extent) -> Expr:
    return indexing.selected(x, axis, index)


@converts("split_with_sizes")
def _split(_: Result, x: Expr, sizes: list[Extent], axis: int) -> list[Expr]:
    return indexing.split(x, axis, sizes)


@converts("slice_scatter")
def _slice_scatter(out: Result, x: Expr, part: Expr, axis: int, *bounds: Any) -> Expr:
    start, _end, step = bounds
    length, count = out.shape[axis], compat.extents_of(part)[axis]
    start, part = 0 if start is None else indexing.bounded(start, length), cast(part, out.dtype)
    if step == 1:
        before, _, after = indexing.split(x, axis, [start, count, length - start - count])
        return _concat(out, [before, part, after], axis)
    offset = tables.count(emit, length, "int64") - tables.number(emit, start, "int64")
    index = np.minimum(np.maximum(offset // step, 0), tables.number(emit, count, "int64") - 1)
    is_new = (index * step == offset).reshape([length, *[1] * (len(out.shape[axis:]) - 1)])
    spread = op.take(part, tables.tensor_of(index, "int64"), axis)
    return emit(op.where(tables.tensor_of(is_new, "bool"), spread, x))


@converts("select_scatter")
def _select_scatter(out: Result, x: Expr, part: Expr, axis: int, index: Extent) -> Expr:
    return _slice_scatter(out, x, emit(op.expand_dims(part, axis)), axis, index, None, 1)


@converts("flip")
def _flip(_: Result, x: Expr, axes: list[int]) -> Expr:
    for axis in axes:
        x = emit(op.flip(x, axis % compat.rank_of(x)))
    return x


@converts("roll")
def _roll(out: Result, x: Expr, shifts: list[Extent], axes: list[int]) -> Expr:
    x = x if axes else reshape(x, [math.prod(out.shape)])
    for shift, axis in zip(shifts, axes or [0], strict=True):
        length = compat.extents_of(x)[axis]
        rolled = indexing.split(x, axis, [length - shift % length, shift % length])[::-1]
        x = reshape(indexing.concat(rolled, axis), compat.extents_of(x))
    return reshape(x, out.shape)


@converts("repeat")
def _repeat(out: Result, x: Expr, repeats: list[Extent]) -> Expr:
    own = [*[1] * (len(repeats) - compat.rank_of(x)), *compat.extents_of(x)]
    if all(
        compat.provably_equal(a, 1) or compat.provably_equal(b, 1)
        for a, b in zip(own, repeats, strict=True)
    ):
        return build.broadcast(x, out.shape)
    if all(isinstance(count, int) for count in repeats):
        return emit(op.tile(reshape(x, own), repeats))
    x = reshape(x, [extent for length in own for extent in (1, length)])
    tiles = [extent for pair in zip(repeats, own, strict=True) for extent in pair]
    return reshape(build.broadcast(x, tiles), out.shape)


@converts("repeat_interleave.self_int")
def _repeat_interleave(out: Result, x: Expr, repeats: int, axis: int | None, _size: Any) -> Expr:
    return emit(op.repeat(x, *build.fixed([repeats], "repeats"), axis))


@converts("unfold")
def _unfold(out: Result, x: Expr, axis: int, size: int, step: int) -> Expr:
    axis, rank = axis % compat.rank_of(x), len(out.shape)
    starts = tables.count(emit, out.shape[axis], "int64").reshape([out.shape[axis], 1]) * step
    y = op.take(x, tables.tensor_of(starts + tables.count(emit, size, "int64"), "int64"), axis)
    return permute(y, [*range(axis + 1), *range(axis + 2, rank), axis + 1])


@converts("diagonal")
def _diagonal(out: Result, x: Expr, offset: int, first: int, second: int) -> Expr:
    rank, steps = compat.rank_of(x), tables.count(emit, out.shape[-1], "int64")
    others = [axis for axis in range(rank) if axis not in (first % rank, second % rank)]
    pair = (tables.tensor_of(steps + max(shift, 0), "int64") for shift in (-offset, offset))
    indices = [*[None] * len(others), *pair]
    return indexing.Selection(permute(x, [*others, first, second]), indices).read()


@converts("index_select")
def _index_select(out: Result, x: Expr, axis: int, index: Expr) -> Expr:
    return reshape(indexing.take(x, axis, index), out.shape)


@converts("embedding")
def _embedding(_: Result, rows: Expr, index: Expr, *_for_gradients: Any) -> Expr:
    return indexing.take(rows, 0, index)


@converts("index.Tensor _unsafe_index.Tensor")
def _index(_: Result, x: Expr, indices: list[Expr | None]) -> Expr:
    return indexing.Selection(x, indices).read()


@converts("index_put _unsafe_index_put")
def _index_put(out: Result, x: Expr, indices: list[Any], values: Expr, accumulate: bool) -> Expr:
    *skipped, last = indices
    if compat.dtype_of(last) != "bool" or any(index is not None for index in skipped):
        return indexing.Selection(x, indices).written(cast(values, out.dtype), accumulate)
    require(compat.rank_of(values) == 0 and not accumulate, "a mask may only assign one number")
    later = len(out.shape) - len(skipped) - compat.rank_of(last)
    mask = reshape(last, [*compat.extents_of(last), *[1] * later])
    return arithmetic.masked_fill(out, x, mask, values)


@converts("gather")
def _gather(_: Result, x: Expr, axis: int, index: Expr, _sparse_gradient: bool) -> Expr:
    return indexing.gather(x, axis, index)


@converts("scatter.src scatter.value")
def _scatter(
    out: Result, x: Expr, axis: int, index: Expr, values: Any, how: str = "update"
) -> Expr:
    shape, values = compat.extents_of(index), build.tensor(values, out.dtype)
    for each in range(compat.rank_of(values)):
        values = indexing.strided(values, each, 0, shape[each])
    index, axis = indexing.wrapped(index, out.shape[axis]), axis % len(shape)
    return emit(op.scatter_elements(x, index, build.broadcast(values, shape), axis, how))


@converts("scatter_add")
def _scatter_add(out: Result, x: Expr, axis: int, index: Expr, values: Expr) -> Expr:
    return _scatter(out, x, axis, index, values, "add")


@converts("topk")
def _top(_: Result, x: Expr, k: int, axis: int, largest: bool, _sorted: bool) -> list[Expr]:
    pair = emit(op.topk(x, *build.fixed([k], "k"), axis, "both", largest, "int64"))
    return [emit(pair[0]), emit(pair[1])]


@converts("sort.default")
def _sort(_: Result, x: Expr, axis: int, descending: bool) -> list[Expr]:
    index = emit(op.argsort(x, axis, descending, "int64"))
    return [indexing.gather(x, axis, index), index]


@converts("sort.stable")
def _stable_sort(out: Result, x: Expr, _stable: bool, axis: int, descending: bool) -> list[Expr]:
    return _sort(out, x, axis, descending)
