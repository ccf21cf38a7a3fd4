"""Elementwise functions and reductions that Relax lacks, for either importer."""

import functools
import math
from collections.abc import Callable
from typing import Any

from tvm import relax
from tvm.relax import op

from tvm_cudnn.relax.importers import build, layers
from tvm_cudnn.relax.importers.build import cast, emit
from tvm_cudnn.relax.ir import compat
from tvm_cudnn.relax.ir.arithmetic import near_zero, number


def in_float32(function: Callable[..., relax.Expr]) -> Callable[..., relax.Expr]:
    """Rounds a function of a 16-bit tensor once, and not after each of its steps."""

    @functools.wraps(function)
    def rounded(x: relax.Expr, *args: Any, **options: Any) -> relax.Expr:
        return cast(function(build.widened(x), *args, **options), compat.dtype_of(x))

    return rounded


def clip(x: relax.Expr, low: Any, high: Any) -> relax.Expr:
    """A bound is a number, a tensor or None."""
    dtype = compat.dtype_of(x)
    is_plain = dtype in compat.FLOAT_TYPES and all(isinstance(e, int | float) for e in (low, high))
    if is_plain and low <= high and max(-low, high) <= float(compat.limits_of(dtype).max):
        return emit(op.clip(x, low, high))
    for operator, bound in ((op.maximum, low), (op.minimum, high)):
        x = x if bound is None else emit(operator(x, build.tensor(bound, dtype)))
    return x


def hardsigmoid(x: relax.Expr) -> relax.Expr:
    return emit(op.clip(x + number(3, x), 0, 6) / number(6, x))


def hardswish(x: relax.Expr) -> relax.Expr:
    return emit(x * hardsigmoid(x))


def mish(x: relax.Expr) -> relax.Expr:
    return emit(x * op.tanh(op.nn.softplus(x)))


def prelu(x: relax.Expr, slope: relax.Expr) -> relax.Expr:
    """`slope` broadcasts to x."""
    if (single := compat.number_of(slope)) is not None:
        return emit(op.nn.leakyrelu(x, single))
    return emit(op.where(op.greater(x, number(0, x)), x, x * slope))


@in_float32
def elu(x: relax.Expr, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> relax.Expr:
    below = layers.scaled(expm1(layers.scaled(x, input_scale)), alpha)
    return layers.scaled(emit(op.where(op.greater(x, number(0, x)), x, below)), scale)


@in_float32
def expm1(x: relax.Expr) -> relax.Expr:
    coefficients = [1 / math.factorial(n) for n in range(1, 6)]
    return emit(near_zero(x, coefficients, op.exp(x) - number(1, x)))


@in_float32
def log1p(x: relax.Expr) -> relax.Expr:
    coefficients = [(-1) ** (n + 1) / n for n in range(1, 6)]
    return emit(near_zero(x, coefficients, op.log(x + number(1, x))))


def divide(a: relax.Expr, b: relax.Expr, rounding: str | None) -> relax.Expr:
    """`rounding` is "floor", "trunc" or None. Integers truncate by themselves."""
    dtype = compat.dtype_of(a)
    if dtype not in compat.FLOAT_TYPES or rounding is None:
        return emit((op.floor_divide if rounding == "floor" else op.divide)(a, b))
    a, b = build.widened(a), build.widened(b)
    if rounding == "trunc":
        return cast(op.trunc(op.divide(a, b)), dtype)
    # The rounded quotient of 1 and 0.1 is 10, though only 9 whole steps fit.
    quotient = op.floor(op.divide(cast(a, "float64"), cast(b, "float64")))
    return cast(op.floor(op.divide(a, b)) if _is_power_of_two(b) else quotient, dtype)


def remainder(a: relax.Expr, b: relax.Expr, rounding: str) -> relax.Expr:
    dtype = compat.dtype_of(a)
    if dtype not in compat.FLOAT_TYPES:
        return emit((op.floor_mod if rounding == "floor" else op.mod)(a, b))
    a, b = (cast(each, "float64") for each in (a, b))
    whole, zero = emit(op.trunc(op.divide(a, b))), number(0, a)
    rest = emit(a - op.where(op.equal(whole, zero), whole, whole * b))
    if rounding == "floor":
        rest = op.where(op.less(op.sign(rest) * b, zero), rest + b, rest)
    return cast(rest, dtype)


def _is_power_of_two(x: relax.Expr) -> bool:
    return abs(math.frexp(compat.number_of(x) or 0)[0]) == 0.5


@in_float32
def vector_norm(x: relax.Expr, order: float, axes: list[int], keepdims: bool) -> relax.Expr:
    if order == 2:
        return emit(op.sqrt(op.sum(x * x, axes, keepdims)))
    if order == 0:
        return emit(op.sum(cast(op.not_equal(x, number(0, x)), "int64"), axes, keepdims))
    if order in (1, math.inf, -math.inf):
        reduce = op.sum if order == 1 else op.max if order > 0 else op.min
        return emit(reduce(op.abs(x), axes, keepdims))
    total = op.sum(op.power(op.abs(x), number(order, x)), axes, keepdims)
    return emit(op.power(total, number(1 / order, x)))


@in_float32
def log_sum_exp(x: relax.Expr, axes: list[int], keepdims: bool) -> relax.Expr:
    top = emit(op.max(x, axes, keepdims=True))
    top = emit(op.where(op.isinf(top), number(0, x), top))
    y = op.log(op.sum(op.exp(x - top), axes, keepdims=True)) + top
    return emit(y if keepdims else op.squeeze(y, axes))


def extreme(x: relax.Expr, kind: str, axes: list[int], keepdims: bool) -> relax.Expr:
    """The "max" or "min", of truth values too."""
    dtype = compat.dtype_of(x)
    return cast(
        getattr(op, kind)(cast(x, "int32") if dtype == "bool" else x, axes, keepdims), dtype
    )
