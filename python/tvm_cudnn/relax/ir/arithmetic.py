"""Arithmetic that both the importers and the rules write."""

from collections.abc import Sequence

from tvm import relax
from tvm.relax import op

from tvm_cudnn.relax.ir import compat


def number(value: float, like: relax.Expr) -> relax.Expr:
    return compat.constant(value, compat.dtype_of(like))


def near_zero(x: relax.Expr, coefficients: Sequence[float], elsewhere: relax.Expr) -> relax.Expr:
    """A power series without a constant term takes over where adding 1 would drop x's digits."""
    series = op.multiply(x, number(coefficients[-1], x))
    for coefficient in coefficients[-2::-1]:
        series = op.multiply(x, op.add(series, number(coefficient, x)))
    limit = float(compat.limits_of(compat.dtype_of(x)).eps) ** (1 / (len(coefficients) + 1))
    return op.where(op.less(op.abs(x), number(limit, x)), series, elsewhere)
