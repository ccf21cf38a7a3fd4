"""Products, norms and attention on channels-first tensors, for either importer."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from tvm import relax
from tvm.relax import op

from tvm_cudnn.relax.importers import build
from tvm_cudnn.relax.importers.build import cast, emit, permute, reshape
from tvm_cudnn.relax.ir import compat, tables
from tvm_cudnn.relax.ir.arithmetic import number

_FORWARD = (op.nn.conv1d, op.nn.conv2d, op.nn.conv3d)
_TRANSPOSED = (op.nn.conv1d_transpose, op.nn.conv2d_transpose, op.nn.conv3d_transpose)


def convolution(
    x: relax.Expr, w: relax.Expr, bias: relax.Expr | None, transposed: bool, **attrs: Any
) -> relax.Expr:
    rank = compat.rank_of(x) - 2
    build.require(1 <= rank <= 3, f"it has {rank} spatial axes, not 1 to 3")
    y = _product((_TRANSPOSED if transposed else _FORWARD)[rank - 1], x, w, **attrs)
    return y if bias is None else emit(op.add(y, per_channel(bias, y)))


def per_channel(values: relax.Expr, x: relax.Expr) -> relax.Expr:
    return reshape(values, [*compat.extents_of(values), *[1] * (compat.rank_of(x) - 2)])


def matmul(
    a: relax.Expr,
    b: relax.Expr,
    addend: relax.Expr | None = None,
    beta: float = 1,
    alpha: float = 1,
) -> relax.Expr:
    y = scaled(_product(op.matmul, a, b), alpha)
    # With a beta of 0, even a NaN in the addend is ignored.
    return y if addend is None or not beta else emit(op.add(y, scaled(addend, beta)))


def scaled(x: relax.Expr, factor: float) -> relax.Expr:
    return x if factor == 1 else emit(op.multiply(x, number(factor, x)))


def _product(
    operator: Callable[..., relax.Expr], x: relax.Expr, w: relax.Expr, **attrs: Any
) -> relax.Expr:
    """Sums 16-bit products in float32, as PyTorch does."""
    dtype = compat.dtype_of(x)
    if dtype in compat.HALF_TYPES:
        return cast(operator(x, w, out_dtype="float32", **attrs), dtype)
    return emit(operator(x, w, **attrs))


def batch_norm(x: relax.Expr, weights: Sequence[relax.Expr | None], epsilon: float) -> relax.Expr:
    """`weights` are gamma, beta, the mean and the variance."""

    def apply(*operands: relax.Expr) -> relax.Expr:
        return op.nn.batch_norm(*operands, axis=1, epsilon=epsilon, training=False)[0]

    return _norm(apply, x, weights, compat.extents_of(x)[1:2])


def group_norm(
    x: relax.Expr, groups: int, weights: Sequence[relax.Expr | None], epsilon: float
) -> relax.Expr:
    shape = compat.extents_of(x)
    if len(shape) == 2:
        return reshape(group_norm(reshape(x, [*shape, 1]), groups, weights, epsilon), shape)
    axes = list(range(2, len(shape)))
    return _norm(
        lambda *args: op.nn.group_norm(*args, groups, 1, axes, epsilon), x, weights, shape[1:2]
    )


def instance_norm(
    x: relax.Expr, weights: Sequence[relax.Expr | None], epsilon: float
) -> relax.Expr:
    axes, channels = list(range(2, compat.rank_of(x))), compat.extents_of(x)[1:2]
    return _norm(lambda *args: op.nn.instance_norm(*args, 1, axes, epsilon), x, weights, channels)


def layer_norm(
    x: relax.Expr, rank: int, weights: Sequence[relax.Expr | None], epsilon: float
) -> relax.Expr:
    """Over the last `rank` axes. With gamma as its only weight, it is an RMS norm."""
    operator = op.nn.layer_norm if len(weights) == 2 else op.nn.rms_norm
    axes, shape = list(range(-rank, 0)), compat.extents_of(x)[-rank:]
    return _norm(lambda *args: operator(*args, axes, epsilon), x, weights, shape)


def _norm(
    apply: Callable[..., relax.Expr],
    x: relax.Expr,
    weights: Sequence[relax.Expr | None],
    shape: Sequence[compat.Extent],
) -> relax.Expr:
    """A 16-bit model may keep a norm's weights in float32, and Relax has no bfloat16 norms."""
    dtype = compat.dtype_of(x)
    is_mixed = any(w is not None and compat.dtype_of(w) != dtype for w in weights)
    x = build.widened(x) if is_mixed or dtype == "bfloat16" else x

    def operand(w: relax.Expr | None, neutral: int) -> relax.Expr:
        if w is None and all(isinstance(extent, int) for extent in shape):
            w = compat.constant(np.full(shape, neutral), dtype)
        return build.full(shape, neutral if w is None else w, compat.dtype_of(x))

    return cast(apply(x, *map(operand, weights, (1, 0, 0, 1))), dtype)


def attention(
    q: relax.Expr,
    k: relax.Expr,
    v: relax.Expr,
    mask: relax.Expr | None,
    is_causal: bool,
    scale: float | None,
) -> relax.Expr:
    """Each operand ends in (heads, positions, features). A query that sees no key gives zeros."""
    dtype, rank = compat.dtype_of(q), max(compat.rank_of(x) for x in (q, k, v))
    q, k, v = (_with_rank(x, max(rank, 4)) for x in (q, k, v))
    leading = zip(*(compat.extents_of(x)[:-2] for x in (q, k, v)), strict=True)
    *batch, heads = (next((e for e in each if not _is_one(e)), 1) for each in leading)
    queries, keys = (compat.extents_of(x)[-2] for x in (q, k))

    def folded(x: relax.Expr) -> relax.Expr:
        *_, own, rows, columns = compat.extents_of(x)
        if not _is_one(own) and not compat.provably_equal(own, heads):
            x = emit(op.repeat(x, heads // own, compat.rank_of(x) - 3))
        x = build.broadcast(x, [*batch, heads, rows, columns])
        return reshape(x, [math.prod(batch), heads, rows, columns])

    if is_causal:
        rows = tables.count(emit, queries, "int64").reshape([queries, 1])
        mask = tables.tensor_of(rows >= tables.count(emit, keys, "int64"), "bool")
    bias = None
    if mask is not None:
        mask = bias = _with_rank(_additive(mask, dtype), compat.rank_of(q))
        bias = bias if len(batch) == 1 else folded(bias)
    operands = (permute(folded(x), (0, 2, 1, 3)) for x in (q, k, v))
    factor = None if scale is None else compat.literal(scale, "float32")
    y = permute(emit(op.nn.attention(*operands, bias, factor)), (0, 2, 1, 3))
    y = reshape(y, [*batch, *compat.extents_of(y)[1:]])
    if mask is not None and not is_causal and _may_hide_a_row(mask):
        is_seen = op.max(cast(op.greater(mask, number(-math.inf, mask)), "int32"), -1, True)
        y = emit(op.where(cast(is_seen, "bool"), y, number(0, y)))
    return reshape(y, compat.extents_of(y)[-rank:])


def _is_one(extent: compat.Extent) -> bool:
    return compat.provably_equal(extent, 1)


def _with_rank(x: relax.Expr, rank: int) -> relax.Expr:
    return reshape(x, [*[1] * (rank - compat.rank_of(x)), *compat.extents_of(x)])


def _additive(mask: relax.Expr, dtype: str) -> relax.Expr:
    if compat.dtype_of(mask) != "bool":
        return cast(mask, dtype)
    if compat.is_constant(mask):
        return compat.constant(np.where(compat.array_of(mask), 0, -np.inf), dtype)
    return emit(op.where(mask, *(compat.constant(value, dtype) for value in (0, -math.inf))))


def _may_hide_a_row(mask: relax.Expr) -> bool:
    return not compat.is_constant(mask) or bool((compat.array_of(mask) == -np.inf).all(-1).any())
