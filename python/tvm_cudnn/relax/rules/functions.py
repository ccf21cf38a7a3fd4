"""Rewrites the functions that TVM lowers wrongly for some arguments, or not at all."""

import math
from collections.abc import Callable, Sequence

from tvm import relax
from tvm.relax import op

from tvm_cudnn.relax.ir import compat, quantization
from tvm_cudnn.relax.ir.arithmetic import near_zero, number
from tvm_cudnn.relax.ir.rewriter import Graph, rule
from tvm_cudnn.relax.rules.views import reshape

_LARGEST_EXPONENT = 8
_LOG1P, _EXPM1 = (1, -1 / 2, 1 / 3, -1 / 4), (1, 1 / 2, 1 / 6, 1 / 24)
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


@rule("power")
def power(graph: Graph, call: relax.Call) -> relax.Expr | None:
    """Under fast math `pow` is exp(y log x): slow, and NaN for a negative base."""
    x, exponent = call.args[0], compat.number_of(call.args[1])
    if not exponent or not abs(exponent) <= _LARGEST_EXPONENT or exponent % 0.5:
        return None
    if compat.rank_of(x) != compat.rank_of(call):
        return None
    if exponent < 0 and compat.dtype_of(x) not in compat.FLOAT_TYPES:
        return None
    factors = [(op.sqrt if exponent > 0 else op.rsqrt)(x)] if exponent % 1 else []
    if abs(exponent) >= 1:
        base = graph.emit(op.divide(number(1, x), x)) if exponent < 0 else x
        factors += [base] * int(abs(exponent))
    # A first power is still a copy.
    return math.prod(factors[1:], start=factors[0]) if exponent != 1 else x * number(1, x)


@rule("log")
def log1p(graph: Graph, call: relax.Call) -> relax.Expr | None:
    """Relax has no such operator, and the importers' log(1 + u) drops a small u's digits."""
    total = graph.producer(call.args[0], "add")
    if total is None or (u := _beside(1, total)) is None:
        return None
    return _with_series(graph, u, _LOG1P, lambda u, one: op.log(u - op.negative(one)))


@rule("add", "subtract")
def expm1(graph: Graph, call: relax.Call) -> relax.Expr | None:
    """Likewise exp(u) - 1 and 1 - exp(u), which is how ELU arrives."""
    is_sum = compat.operator_of(call) == "add"
    powers = _beside(-1 if is_sum else 1, call)
    if powers is None or (exp := graph.producer(powers, "exp")) is None:
        return None
    y = _with_series(
        graph, exp.args[0], _EXPM1, lambda u, one: op.negative(op.negative(op.exp(u)) + one)
    )
    return y if is_sum or powers.same_as(call.args[0]) else op.negative(y)


@rule("nn.selu")
def selu(_graph: Graph, call: relax.Call) -> relax.Expr | None:
    x = call.args[0]
    below = op.subtract(op.exp(x), number(1, x)) * number(_SELU_ALPHA * _SELU_SCALE, x)
    return op.where(op.greater(x, number(0, x)), x * number(_SELU_SCALE, x), below)


@rule("log_add_exp")
def log_add_exp(graph: Graph, call: relax.Call) -> relax.Expr | None:
    a, b = call.args
    if compat.dtype_of(call) not in compat.FLOAT_TYPES:
        return None
    # Two equal infinities have no difference.
    gap = op.where(op.equal(a, b), number(0, a), op.subtract(a, b))
    return op.add(op.maximum(a, b), _softplus_tail(graph.emit(gap)))


@rule("nn.softplus")
def softplus(graph: Graph, call: relax.Call) -> relax.Expr | None:
    x, beta = call.args[0], call.attrs.beta
    z = x if beta == 1 else graph.emit(op.multiply(x, number(beta, x)))
    y = op.add(op.nn.relu(z), _softplus_tail(z))
    y = y if beta == 1 else op.divide(y, number(beta, x))
    return op.where(op.greater(z, number(call.attrs.threshold, x)), x, y)


@rule("equal", "not_equal")
def unordered(_graph: Graph, call: relax.Call) -> relax.Expr | None:
    """TVM takes `x == x` for granted, and LLVM finds a NaN unequal to nothing."""
    is_equal = compat.operator_of(call) == "equal"
    dtype, (a, b) = compat.dtype_of(call.args[0]), call.args
    if dtype not in compat.FLOAT_TYPES or (is_equal and not a.same_as(b)):
        return None
    if dtype in compat.HALF_TYPES:
        a, b = op.astype(a, "float32"), op.astype(b, "float32")
    has_nan = op.logical_or(op.isnan(a), op.isnan(b))
    if is_equal:
        return op.logical_not(has_nan)
    return op.logical_or(has_nan, op.logical_or(op.less(a, b), op.greater(a, b)))


@rule("argmax", "argmin")
def position(graph: Graph, call: relax.Call) -> relax.Expr | None:
    """The first position of the extreme, or of a NaN, from two plain reductions."""
    x, axis = call.args[0], call.attrs.axis
    if axis is None:
        x, axis = reshape(graph, x, [math.prod(compat.extents_of(x))]), 0
    axis, dtype = int(axis) % compat.rank_of(x), compat.dtype_of(x)
    length = compat.extents_of(x)[axis]
    if dtype == "bool" or dtype in compat.HALF_TYPES:
        x = graph.emit(op.astype(x, "float32"))
    kind = "int32" if isinstance(length, int) and length < 2**30 else "int64"
    index = graph.emit(op.arange(0, length, 1, kind))
    index = reshape(graph, index, [length, *[1] * (compat.rank_of(x) - 1 - axis)])
    end = graph.emit(op.arange(length, length + 1, 1, kind))
    extreme = (op.max if compat.operator_of(call) == "argmax" else op.min)(x, axis, keepdims=True)
    rank = op.where(op.equal(x, extreme), index, end)
    if dtype in compat.FLOAT_TYPES:
        rank = op.where(op.isnan(x), op.subtract(index, end), rank)
    # TVM's reductions start from the largest finite value, so a row of infinities matches nowhere.
    first = op.floor_mod(op.min(rank, axis, keepdims=True), end)
    first = graph.emit(op.astype(first, compat.dtype_of(call)))
    return reshape(graph, first, compat.extents_of(call))


@rule("dequantize")
def from_float8(_graph: Graph, call: relax.Call) -> relax.Expr | None:
    if compat.dtype_of(call.args[0]) != compat.FLOAT8:
        return None
    q, scale, zero = call.args
    return op.astype(
        quantization.spelled_out(q, scale, zero, call.attrs.axis), compat.dtype_of(call)
    )


def _softplus_tail(x: relax.Expr) -> relax.Expr:
    return op.log(op.add(number(1, x), op.exp(op.negative(op.abs(x)))))


def _with_series(
    graph: Graph,
    u: relax.Expr,
    coefficients: Sequence[float],
    elsewhere: Callable[[relax.Expr, relax.Expr], relax.Expr],
) -> relax.Expr:
    """`near_zero`, in float32 for a 16-bit u, with `elsewhere(u, 1)` for a larger one.

    Callers spell that with extra signs, so that their rule does not match its own result.
    """
    dtype = compat.dtype_of(u)
    if dtype in compat.HALF_TYPES:
        wide = graph.emit(op.astype(u, "float32"))
        return op.astype(_with_series(graph, wide, coefficients, elsewhere), dtype)
    return near_zero(u, coefficients, elsewhere(u, number(1, u)))


def _beside(value: float, call: relax.Call) -> relax.Expr | None:
    """The operand of a floating-point call whose other operand is this number."""
    a, b = call.args
    for x, other in ((a, b), (b, a)):
        if compat.number_of(other) == value and compat.rank_of(x) == compat.rank_of(call):
            return x if compat.dtype_of(x) in compat.FLOAT_TYPES else None
    return None


RULES = (power, log1p, expm1, selu, log_add_exp, softplus, unordered, position, from_float8)
