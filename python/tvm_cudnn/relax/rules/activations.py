"""Finds the runtime's activations, however a graph spells them.

GELU alone has a dozen spellings. So a run of continuous elementwise operators with scalar constants
is evaluated over the whole range of float32, and compared with each activation's own values.
"""

import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np
from tvm import relax
from tvm.relax import op

from tvm_cudnn.relax.ir import compat
from tvm_cudnn.relax.ir.compat import Array
from tvm_cudnn.relax.ir.rewriter import Graph, rule, tensors_of
from tvm_cudnn.relax.rules import constants
from tvm_cudnn.relax.rules.views import before_widening

_erf = np.vectorize(math.erf, otypes=[float])
_FUNCTIONS: dict[str, Callable[..., Array]] = constants.ARITHMETIC | {
    "clip": np.clip,
    "erf": _erf,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "astype": lambda x: x,
    "nn.relu": lambda x: np.maximum(x, 0),
    "nn.silu": lambda x: x * (1 + np.tanh(x / 2)) / 2,
    "nn.gelu": lambda x: x * (1 + _erf(x / math.sqrt(2))) / 2,
    "nn.gelu_tanh": lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
}
# These may jump, so they count only in a run that is the whole of a step.
_WITHIN_STEPS: dict[str, Callable[..., Array]] = {
    "where": np.where,
    "greater": np.greater,
    "greater_equal": np.greater_equal,
    "less": np.less,
    "less_equal": np.less_equal,
    "abs": np.abs,
    "log": np.log,
    "nn.softplus": lambda x, beta, top: np.where(
        x * beta > top, x, np.logaddexp(x * beta, 0) / beta
    ),
}
_MAGNITUDES = np.concatenate([np.arange(1, 129) / 16, np.geomspace(1e-6, 3e38, 90)])
SAMPLES = _X = np.concatenate([[-1, 0], _MAGNITUDES, -_MAGNITUDES])
# What the errors are relative to, besides the value. Far out only the value counts, since a floor
# under a sigmoid is there for the logarithm that follows.
_SCALE = np.where(np.abs(_X) < 1000, np.minimum(np.abs(_X), 4), 0) + 1e-300
_DEEPEST = 10
_T = TypeVar("_T")


def _hardsigmoid(x: relax.Expr) -> relax.Expr:
    """The clip comes first, so that the 3 does not join a bias."""
    three, six = (compat.constant(number, compat.dtype_of(x)) for number in (3, 6))
    return op.divide(op.add(op.clip(x, -3, 3), three), six)


_Builder = Callable[[relax.Expr], relax.Expr]
_KNOWN: dict[str, tuple[Array, _Builder]] = {
    "relu": (np.maximum(_X, 0), op.nn.relu),
    "relu6": (np.clip(_X, 0, 6), op.nn.relu6),
    "sigmoid": ((1 + np.tanh(_X / 2)) / 2, op.sigmoid),
    "silu": (_FUNCTIONS["nn.silu"](_X), op.nn.silu),
    "gelu": (_FUNCTIONS["nn.gelu"](_X), op.nn.gelu),
    "gelu_tanh": (_FUNCTIONS["nn.gelu_tanh"](_X), op.nn.gelu_tanh),
    "hardswish": (_X * np.clip(_X + 3, 0, 6) / 6, lambda x: op.multiply(x, _hardsigmoid(x))),
    "hardsigmoid": (np.clip(_X + 3, 0, 6) / 6, _hardsigmoid),
}


@rule("add", "multiply", "divide", "maximum", "minimum", "clip", "astype")
def recognize(graph: Graph, call: relax.Call) -> relax.Expr | None:
    dtype = compat.dtype_of(call)
    if dtype not in compat.FLOAT_TYPES:
        return None
    for x in _sources(graph, call):
        if compat.dtype_of(x) != dtype:
            continue
        with np.errstate(all="ignore"):
            values = _evaluate(graph, call, {hash(x): _X})
            build = None if values is None else _closest(values, dtype)
        if build is not None and compat.rank_of(x) == compat.rank_of(call):
            return _emit(graph, build(x))
    return None


def _emit(graph: Graph, value: relax.Expr) -> relax.Expr:
    if not isinstance(value, relax.Call):
        return value
    return graph.emit_as_is(compat.rebuild(value, [_emit(graph, arg) for arg in value.args]))


def _producer(graph: Graph, value: relax.Expr) -> relax.Expr | None:
    """PyTorch widens a 16-bit activation's input. A cast that rounds is not looked through."""
    call = graph.producer(value, *_FUNCTIONS)
    rounds = compat.operator_of(call) == "astype" and before_widening(graph, value).same_as(value)
    return None if rounds else call


def _sources(graph: Graph, call: relax.Call) -> list[relax.Var]:
    """The values that `call` could be an activation of, the earliest first."""
    found: dict[relax.Var, None] = {}
    calls = [call]
    for _ in range(_DEEPEST):
        args = (arg for each in calls for arg in tensors_of(each) if isinstance(arg, relax.Var))
        level = dict.fromkeys(arg for arg in args if arg not in found)
        found |= level
        producers = (_producer(graph, x) for x in level)
        calls = [each for each in producers if each is not None]
    return list(found)[::-1] if len(found) <= 2 * _DEEPEST else list(found)[_DEEPEST::-1]


def _evaluate(
    graph: Graph, call: relax.Call, known: dict[int, Array], depth: int = _DEEPEST
) -> Array | None:
    """The call's values, or None if it depends on more than numbers and the `known` values."""
    operands: list[Array | float] = []
    for arg in call.args:
        operand = known.get(hash(arg), compat.number_of(arg))
        if operand is None:
            inner = _producer(graph, arg) if depth else None
            operand = None if inner is None else _evaluate(graph, inner, known, depth - 1)
            if operand is None:
                return None
            known[hash(arg)] = operand
        operands.append(operand)
    return values_of(call, operands)


def values_of(call: relax.Call, operands: list[Array | float]) -> Array | None:
    """None unless it is an elementwise operator that the samples can judge."""
    name = compat.operator_of(call)
    if name == "nn.softplus":
        operands = [*operands, call.attrs.beta, call.attrs.threshold]
    if (function := _FUNCTIONS.get(name, _WITHIN_STEPS.get(name))) is None:
        return None
    values = np.broadcast_to(function(*operands), SAMPLES.shape)
    varying = [operand for operand in operands if isinstance(operand, np.ndarray)]
    # A term that changes no sample may still change the values between two of them.
    is_hidden = len(varying) > 1 and any(np.array_equal(values, operand) for operand in varying)
    return None if is_hidden else values


def step_with(values: Array, dtype: str) -> str | None:
    """The epilogue step, of those that Relax has no operator for, that makes these of SAMPLES."""
    alpha = -float(values[-1])
    candidates = {name: _KNOWN[name][0] for name in ("hardswish", "hardsigmoid")}
    candidates["mish"] = _X * np.tanh(np.logaddexp(_X, 0))
    if 0 < alpha < math.inf:
        number = alpha if dtype == "float64" else np.float32(alpha)
        candidates[f"elu({number!s})"] = np.where(_X < 0, alpha * np.expm1(_X), _X)
    return _best(values, dtype, [(expected, name) for name, expected in candidates.items()])


def _closest(values: Array, dtype: str) -> _Builder | None:
    slope = -float(values[0])
    candidates = list(_KNOWN.values())
    if 0 < slope < 1:
        candidates.append((np.maximum(_X, _X * slope), lambda x: op.nn.leakyrelu(x, slope)))
    return _best(values, dtype, candidates)


def _best(values: Array, dtype: str, candidates: list[tuple[Array, _T]]) -> _T | None:
    def error(expected: Array) -> float:
        errors = np.abs(values - expected) / (np.abs(expected) + _SCALE)
        return float(np.nan_to_num(errors, nan=np.inf).max())

    expected, found = min(candidates, key=lambda candidate: error(candidate[0]))
    # The graph's constants were rounded to its type.
    return found if error(expected) < max(float(compat.limits_of(dtype).eps) / 2, 1e-14) else None
