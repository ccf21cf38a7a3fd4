"""ONNX's element-wise operators and reductions."""

import functools
import math
from collections.abc import Callable
from typing import Any

from tvm.relax import Expr, op

from tvm_cudnn.relax.importers import build, functions, noise
from tvm_cudnn.relax.importers.build import cast, emit
from tvm_cudnn.relax.importers.onnx.table import Node, converts, dtype_named, known, tensor
from tvm_cudnn.relax.ir import compat
from tvm_cudnn.relax.ir.arithmetic import number

_PLAIN: dict[str, Callable[..., Expr]] = {
    **{"Add": op.add, "Sub": op.subtract, "Mul": op.multiply, "Div": op.divide, "Neg": op.negative},
    **{"Abs": op.abs, "Sqrt": op.sqrt, "Tanh": op.tanh, "Sigmoid": op.sigmoid, "Where": op.where},
    **{"Equal": op.equal, "Less": op.less, "LessOrEqual": op.less_equal, "Greater": op.greater},
    **{"GreaterOrEqual": op.greater_equal, "Relu": op.nn.relu, "Softplus": op.nn.softplus},
    **{"HardSwish": functions.hardswish, "Mish": functions.mish, "PRelu": functions.prelu},
    "Reciprocal": lambda x: number(1, x) / x,
    "Softsign": lambda x: x / (op.abs(x) + number(1, x)),
    "Identity": lambda x: x,
}
_FOLDED = {"Sum": op.add, "Mean": op.add, "Max": op.maximum, "Min": op.minimum}
_REDUCTIONS: dict[str, Callable[[Expr, list[int], bool], Expr]] = {
    **{"ReduceMean": op.mean, "ReduceSum": op.sum, "ReduceProd": op.prod},
    "ReduceMax": lambda x, *how: functions.extreme(x, "max", *how),
    "ReduceMin": lambda x, *how: functions.extreme(x, "min", *how),
    "ReduceL1": lambda x, *how: functions.vector_norm(x, 1, *how),
    "ReduceL2": lambda x, *how: functions.vector_norm(x, 2, *how),
    "ReduceSumSquare": lambda x, *how: op.sum(op.square(build.widened(x)), *how),
    "ReduceLogSum": lambda x, *how: op.log(op.sum(build.widened(x), *how)),
    "ReduceLogSumExp": functions.log_sum_exp,
}


def _dtype(code: int) -> str:
    return _supported(dtype_named(code))


def _supported(name: str) -> str:
    is_plain = name in (*compat.FLOAT_TYPES, "bool") or name.endswith(("8", "16", "32", "64"))
    build.require(is_plain and "complex" not in name, f"{name} is not supported")
    return name


@converts(" ".join(_PLAIN))
def _plain(node: Node, *inputs: Any) -> Expr:
    return _PLAIN[node.operator](*map(tensor, inputs))


@converts(" ".join(_FOLDED))
def _folded(node: Node, *inputs: Any) -> Expr:
    y = emit(functools.reduce(_FOLDED[node.operator], map(tensor, inputs)))
    return y / number(len(inputs), y) if node.operator == "Mean" else y


@converts("Pow")
def _power(_: Node, x: Any, exponent: Any) -> Expr:
    x, exponent = tensor(x), tensor(exponent)
    dtype = compat.dtype_of(x)
    common = dtype if dtype in compat.FLOAT_TYPES else "float64"
    return cast(op.power(cast(x, common), cast(exponent, common)), dtype)


@converts("Mod")
def _remainder(_: Node, a: Any, b: Any, *, fmod: int = 0) -> Expr:
    return functions.remainder(tensor(a), tensor(b), "trunc" if fmod else "floor")


@converts("Cast")
def _cast(_: Node, x: Any, *, to: int, saturate: int = 1, round_mode: str = "up") -> Expr:
    """The other attributes are for 8-bit floats."""
    _supported(compat.dtype_of(x := tensor(x)))
    return cast(x, _dtype(to))


@converts("CastLike")
def _cast_like(_: Node, x: Any, like: Any, *, saturate: int = 1) -> Expr:
    _supported(compat.dtype_of(x := tensor(x)))
    return cast(x, _supported(compat.dtype_of(tensor(like))))


@converts("IsInf")
def _is_infinite(_: Node, x: Expr, *, detect_negative: int = 1, detect_positive: int = 1) -> Expr:
    ends = (-math.inf if detect_negative else math.nan, math.inf if detect_positive else math.nan)
    return op.logical_or(*(op.equal(x, number(end, x)) for end in ends))


@converts("Clip")
def _clip(_: Node, x: Any, low: Any = None, high: Any = None, **bounds: float) -> Expr:
    ends = [bounds.get("min", low), bounds.get("max", high)]
    ends = [end if end is None or isinstance(end, Expr) else known(end, "")[0] for end in ends]
    return functions.clip(tensor(x), *ends)


@converts("LeakyRelu")
def _leaky_relu(_: Node, x: Expr, *, alpha: float = 0.01) -> Expr:
    return op.nn.leakyrelu(x, alpha)


@converts("Elu")
def _elu(_: Node, x: Expr, *, alpha: float = 1) -> Expr:
    return functions.elu(x, alpha)


@converts("Celu")
def _celu(_: Node, x: Expr, *, alpha: float = 1) -> Expr:
    return functions.elu(x, alpha, 1, 1 / alpha)


@converts("Selu")
def _selu(_: Node, x: Expr, *, alpha: float = 1.67326324, gamma: float = 1.05070098) -> Expr:
    return functions.elu(x, alpha, gamma)


@converts("HardSigmoid")
def _hard_sigmoid(_: Node, x: Expr, *, alpha: float = 0.2, beta: float = 0.5) -> Expr:
    if math.isclose(alpha, 1 / 6, rel_tol=1e-6) and beta == 0.5:
        return functions.hardsigmoid(x)
    return op.clip(x * number(alpha, x) + number(beta, x), 0, 1)


@converts("Gelu")
def _gelu(_: Node, x: Expr, *, approximate: str = "none") -> Expr:
    return {"none": op.nn.gelu, "tanh": op.nn.gelu_tanh}[approximate](x)


@converts("Swish")
def _swish(_: Node, x: Expr, *, alpha: float = 1) -> Expr:
    return op.nn.silu(x) if alpha == 1 else x * op.sigmoid(x * number(alpha, x))


@converts("Dropout")
def _dropout(_: Node, x: Expr, _ratio: Any = None, training: Any = None, **_how: Any) -> Expr:
    build.require(not any(known(training, "training_mode")), "it is in training mode")
    return x


@converts("Softmax LogSoftmax")
def _softmax(node: Node, x: Expr, *, axis: int | None = None) -> Expr:
    apply = op.nn.softmax if node.operator == "Softmax" else op.nn.log_softmax
    if node.opset >= 13:
        return apply(x, -1 if axis is None else axis)
    shape, first = compat.extents_of(x), 1 if axis is None else axis
    rows = build.reshape(x, [*shape[:first], math.prod(shape[first:])])
    return build.reshape(apply(rows, -1), shape)


@converts(" ".join(_REDUCTIONS))
def _reduce(
    node: Node,
    x: Any,
    given: Any = None,
    *,
    axes: Any = None,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Expr:
    x, axes = tensor(x), known(axes if given is None else given, "axes")
    build.require(all(e != 0 for e in compat.extents_of(x) if isinstance(e, int)), "x is empty")
    if not axes and noop_with_empty_axes:
        x, axes, keepdims = emit(op.expand_dims(x, 0)), [0], 0
    axes = [axis % compat.rank_of(x) for axis in axes or range(compat.rank_of(x))]
    return cast(_REDUCTIONS[node.operator](x, axes, bool(keepdims)), compat.dtype_of(x))


@converts("LpNormalization")
def _normalize(_: Node, x: Expr, *, axis: int = -1, p: int = 2) -> Expr:
    wide = build.widened(x)
    size = emit(functions.vector_norm(wide, p, [axis % compat.rank_of(x)], True))
    zero = number(0, size)
    return cast(op.where(op.equal(size, zero), zero, wide / size), compat.dtype_of(x))


@converts("RandomNormal RandomNormalLike RandomUniform RandomUniformLike")
def _random(node: Node, like: Any = None, *, shape: Any = None, dtype: int = 0, **how: Any) -> Expr:
    build.require("seed" not in how, "a seed cannot be honoured, since each call draws its own")
    like = tensor(like)
    shape = shape if like is None else compat.extents_of(like)
    name = _dtype(dtype) if dtype else "float32" if like is None else compat.dtype_of(like)
    if "Normal" in node.operator:
        y, start, width = noise.normal(shape, name), how.get("mean", 0), how.get("scale", 1)
    else:
        y, start = noise.uniform(shape, name), how.get("low", 0)
        width = how.get("high", 1) - start
    return y * number(width, y) + number(start, y)
