"""Converters of elementwise operators and reductions, with PyTorch's rules for types."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from tvm.relax import Expr, op

from tvm_cudnn.relax.importers import build, functions, layers
from tvm_cudnn.relax.importers.build import cast, emit, reshape
from tvm_cudnn.relax.importers.pytorch.table import Result, converts
from tvm_cudnn.relax.ir import compat, tables
from tvm_cudnn.relax.ir.arithmetic import number


def _is_tensor(value: Any) -> bool:
    return isinstance(value, Expr) and compat.is_tensor(value)


def operands(out: Result, dtype: str, *values: Any) -> list[Expr]:
    return [build.fitted(build.tensor(value, dtype), out.shape) for value in values]


def _working_type(dtype: str, *values: Any) -> str:
    """PyTorch keeps a scalar beside a 16-bit tensor in float32. Most lose nothing that matters."""
    if dtype not in compat.HALF_TYPES:
        return dtype
    limits = compat.limits_of(dtype)
    for value in values:
        if _is_tensor(value) and compat.dtype_of(value) == dtype:
            continue
        size = compat.number_of(value) if isinstance(value, Expr) else value
        if (
            size is None
            or 0 < abs(size) < float(limits.tiny)
            or float(limits.max) < abs(size) < math.inf
        ):
            return "float32"
    return dtype


def _unary(function: Callable[..., Expr], out: Result, x: Expr, *options: Any) -> Expr:
    return emit(function(cast(x, out.dtype), *options))


def _rounding(function: Callable[..., Expr], out: Result, x: Expr) -> Expr:
    return emit(function(x)) if out.dtype in compat.FLOAT_TYPES else x


def _test(function: Callable[..., Expr], out: Result, x: Expr) -> Expr:
    return emit(function(x if compat.dtype_of(x) == "float64" else cast(x, "float32")))


def _binary(function: Callable[..., Expr], out: Result, a: Any, b: Any, *options: Any) -> Expr:
    dtype = _working_type(out.dtype, a, b)
    # Relax's arithmetic on truth values would wrap around.
    dtype = (
        "int32"
        if dtype == "bool" and function in (_add, op.multiply, op.maximum, op.minimum)
        else dtype
    )
    return cast(function(*operands(out, dtype, a, b), *options), out.dtype)


def _comparison(function: Callable[..., Expr], out: Result, a: Any, b: Any) -> Expr:
    return emit(function(*operands(out, _common_type(a, b), a, b)))


def _common_type(*values: Any) -> str:
    import torch

    def stand_in(value: Any) -> Any:
        if _is_tensor(value):
            dtype = getattr(torch, compat.dtype_of(value))
            return torch.empty([1] * compat.rank_of(value), dtype=dtype)
        return (0.0 if "float" in str(value.ty.dtype) else 0) if isinstance(value, Expr) else value

    dtype = str(torch.result_type(*map(stand_in, values))).removeprefix("torch.")
    return "int32" if dtype == "bool" else dtype


def _add(a: Expr, b: Expr, alpha: float = 1) -> Expr:
    return op.add(a, layers.scaled(b, alpha))


def _subtract(a: Expr, b: Expr, alpha: float = 1) -> Expr:
    return op.subtract(a, layers.scaled(b, alpha))


def _power(a: Expr, b: Expr) -> Expr:
    if compat.dtype_of(a) in compat.FLOAT_TYPES:
        return op.power(a, b)
    exponent = compat.number_of(b)
    build.require(exponent is not None and exponent >= 0, "an integer's exponent must be a number")
    return functools.reduce(op.multiply, [a] * int(exponent or 0), op.ones_like(a))


def _round(x: Expr, decimals: int = 0) -> Expr:
    unit = number(10.0 ** abs(decimals), x)
    return op.round(x * unit) / unit if decimals > 0 else op.round(x / unit) * unit


_SAME_NAMES = (
    "abs acos acosh asin asinh atan atanh cos cosh erf exp log rsqrt sigmoid sign sin sinh"
)
_UNARY: dict[str, Callable[..., Expr]] = {
    **{name: getattr(op, name) for name in f"{_SAME_NAMES} sqrt tan tanh".split()},
    **{name: getattr(op.nn, name) for name in ("relu", "relu6", "silu")},
    **{name: getattr(functions, name) for name in ("hardsigmoid", "hardswish", "mish", "elu")},
    "expm1": functions.expm1,
    "log1p": functions.log1p,
    "neg": op.negative,
    "logical_not": op.logical_not,
    "bitwise_not": lambda x: (op.logical_not if compat.dtype_of(x) == "bool" else op.bitwise_not)(
        x
    ),
    "reciprocal": lambda x: number(1, x) / x,
    "log2": functions.in_float32(lambda x: op.log(x) * number(1 / math.log(2), x)),
    "log10": functions.in_float32(lambda x: op.log(x) * number(1 / math.log(10), x)),
    "exp2": lambda x: op.power(number(2, x), x),
    "round.decimals": functions.in_float32(_round),
    "gelu": lambda x, form: {"none": op.nn.gelu, "tanh": op.nn.gelu_tanh}[form](x),
    "leaky_relu": lambda x, slope: op.nn.leakyrelu(x, float(slope)),
    "softplus": lambda x, beta, threshold: op.nn.softplus(x, float(beta), float(threshold)),
    "clamp hardtanh": functions.clip,
    "clamp_min": lambda x, low: functions.clip(x, low, None),
    "clamp_max": lambda x, high: functions.clip(x, None, high),
    "tril": op.tril,
    "triu": op.triu,
}
_BINARY: dict[str, Callable[..., Expr]] = {
    **{name: getattr(op, name) for name in ("maximum", "minimum", "atan2")},
    **{
        f"{kind}_{name}": getattr(op, f"{kind}_{name}")
        for kind in ("logical", "bitwise")
        for name in ("and", "or", "xor")
    },
    "add": _add,
    "sub": _subtract,
    "rsub": lambda a, b, alpha: _subtract(b, a, alpha),
    "mul": op.multiply,
    "div": lambda a, b, rounding=None: functions.divide(a, b, rounding),
    "floor_divide": lambda a, b: functions.divide(a, b, "floor"),
    "remainder": lambda a, b: functions.remainder(a, b, "floor"),
    "fmod": lambda a, b: functions.remainder(a, b, "trunc"),
    "pow": _power,
    "logaddexp": op.log_add_exp,
}
_COMPARISONS = {"eq": op.equal, "ne": op.not_equal, "lt": op.less, "le": op.less_equal}
_COMPARISONS |= {"gt": op.greater, "ge": op.greater_equal}

for _convert, _functions in (
    (_unary, _UNARY),
    (_binary, _BINARY),
    (_comparison, _COMPARISONS),
    (_rounding, {name: getattr(op, name) for name in ("ceil", "floor", "round", "trunc")}),
    (_test, {name: getattr(op, name) for name in ("isnan", "isinf", "isfinite")}),
):
    for _names, _function in _functions.items():
        converts(_names)(functools.partial(_convert, _function))


@converts("where.self")
def _where(out: Result, condition: Expr, a: Any, b: Any) -> Expr:
    return emit(op.where(*operands(out, "bool", condition), *operands(out, out.dtype, a, b)))


@converts("masked_fill")
def masked_fill(out: Result, x: Expr, mask: Expr, value: Any) -> Expr:
    return _where(out, mask, value, x)


@converts("prelu")
def _prelu(_: Result, x: Expr, slope: Expr) -> Expr:
    is_shared = math.prod(compat.extents_of(slope)) == 1
    return functions.prelu(x, reshape(slope, []) if is_shared else layers.per_channel(slope, x))


def _along(function: Callable[..., Expr], out: Result, x: Expr, axis: int, _dtype: Any) -> Expr:
    x = reshape(cast(x, out.dtype), compat.extents_of(x) or [1])
    return reshape(function(x, axis), out.shape)


for _names, _function in {
    "softmax _softmax": op.nn.softmax,
    "log_softmax _log_softmax": op.nn.log_softmax,
    "cumsum": functions.in_float32(op.cumsum),
    "cumprod": functions.in_float32(op.cumprod),
}.items():
    converts(_names)(functools.partial(_along, _function))


def _axes(x: Expr, axes: int | list[int] | None) -> list[int]:
    """No axes means all of them."""
    rank, axes = compat.rank_of(x), [axes] if isinstance(axes, int) else axes
    return sorted(axis % rank for axis in axes) if axes and rank else list(range(rank))


def _reduce(function: Callable[..., Expr], out: Result, x: Expr, *args: Any) -> Expr:
    """Axes come with `keepdim`. A last argument by itself is the type, which `out` has too."""
    axes, keepdims = args[:2] if len(args) > 1 else (None, False)
    x = cast(x, out.dtype)
    return emit(function(x, _axes(x, axes), keepdims)) if compat.rank_of(x) else x


for _names, _function in {
    "sum": op.sum,
    "mean": op.mean,
    "prod": op.prod,
    "logsumexp": functions.log_sum_exp,
    "amax max.default any": lambda x, *args: functions.extreme(x, "max", *args),
    "amin min.default all": lambda x, *args: functions.extreme(x, "min", *args),
}.items():
    converts(_names)(functools.partial(_reduce, _function))


def _position(kind: str, _: Result, x: Expr, axis: int | None, keepdims: bool) -> Expr:
    return emit(getattr(op, f"arg{kind}")(x, axis, keepdims))


def _extreme(kind: str, out: Result, x: Expr, axis: int, keepdims: bool) -> list[Expr]:
    values = functions.extreme(x, kind, _axes(x, axis), keepdims)
    return [values, functools.partial(_position, kind, out, x, axis, keepdims)]


for _kind in ("max", "min"):
    converts(f"arg{_kind}")(functools.partial(_position, _kind))
    converts(f"{_kind}.dim")(functools.partial(_extreme, _kind))


@converts("linalg_vector_norm")
def _vector_norm(
    out: Result, x: Expr, order: float, axes: Any, keepdims: bool, _dtype: Any
) -> Expr:
    return functions.vector_norm(cast(x, out.dtype), order, _axes(x, axes), keepdims)


def _spread(is_root: bool, out: Result, x: Expr, axes: Any, *options: Any) -> list[Expr]:
    """Also gives the mean."""
    correction, keepdims = options
    x, axes, correction = build.widened(x), _axes(x, axes), 1 if correction is None else correction
    y, count = (
        emit(op.variance(x, axes, keepdims)),
        math.prod(compat.extents_of(x)[i] for i in axes),
    )
    if correction:
        n = tables.number(emit, count, compat.dtype_of(x))
        with np.errstate(all="ignore"):
            y = y * tables.tensor_of(n / np.maximum(n - correction, 0), compat.dtype_of(x))
        y = reshape(y, out.shape)
    return [
        cast(each, out.dtype) for each in (op.sqrt(y) if is_root else y, op.mean(x, axes, keepdims))
    ]


converts("var.correction var_mean.correction")(functools.partial(_spread, False))
converts("std.correction std_mean.correction")(functools.partial(_spread, True))
