"""Recognizes a norm over each pixel's channels, as one operator or written by hand."""

from dataclasses import dataclass

import numpy as np
from tvm import relax

from tvm_cudnn.relax.ir import compat
from tvm_cudnn.relax.offload.layers import Block, is_fixed

# A floor under a norm counts as an epsilon only if it is too low to matter beside one.
_HIGHEST_FLOOR = 1e-10


@dataclass(frozen=True)
class PixelNorm:
    """The value is the norm of `x`, times `scale`, plus `shift`."""

    x: relax.Expr
    kind: str
    epsilon: float
    scale: relax.Expr | None = None
    shift: relax.Expr | None = None


def norm_of(block: Block, call: relax.Expr) -> PixelNorm | None:
    name = compat.operator_of(call)
    if name in ("nn.layer_norm", "nn.rms_norm"):
        norm = _from_operator(block, call)
    elif name in ("multiply", "divide"):
        orders = [call.args, call.args[::-1]][: 1 + (name == "multiply")]
        norm = next(filter(None, (_by_hand(block, name, *each) for each in orders)), None)
    else:
        return None
    fits = norm is not None and compat.shape_of(norm.x) == compat.extents_of(call)
    return norm if fits and norm and np.finfo("float32").tiny < norm.epsilon <= 1 else None


def _from_operator(block: Block, call: relax.Call) -> PixelNorm | None:
    if not all(map(is_fixed, call.args)) or not _is_last(call.attrs.axes, call):
        return None
    x, epsilon = _bare(block, call.args[0]), call.attrs.epsilon
    if compat.operator_of(call) == "nn.rms_norm":
        return PixelNorm(x, "rms", epsilon, call.args[1])
    weights = zip(call.args[1:], (call.attrs.scale, call.attrs.center), strict=True)
    return PixelNorm(x, "layer", epsilon, *(each if is_used else None for each, is_used in weights))


def _by_hand(block: Block, name: str, top: relax.Expr, spread: relax.Expr) -> PixelNorm | None:
    epsilon = 0.0
    if name == "divide" and (floored := _with_a_number(block, spread, "maximum")):
        spread, epsilon = (
            floored[0],
            floored[1] ** 2 if 0 < floored[1] <= _HIGHEST_FLOOR else np.inf,
        )
    root = _made_by(block, spread, "sqrt" if name == "divide" else "rsqrt")
    if root is None:
        return None
    power, added = _with_a_number(block, root.args[0], "add") or (root.args[0], 0)
    total = _over_channels(block, power, "mean", "sum", "variance")
    if total is None:
        return None
    measured = _less_its_mean(block, total.args[0])[0], "layer"
    if compat.operator_of(total) != "variance":
        base = _squared(block, total.args[0])
        measured = (top, "") if base is None else _less_its_mean(block, base)
    x, kind = _less_its_mean(block, top)
    if not x.same_as(measured[0]) or kind != measured[1]:
        return None
    if compat.operator_of(total) != "sum":
        return PixelNorm(x, kind, epsilon + added)
    count = compat.extents_of(total.args[0])[-1]
    return PixelNorm(x, kind, (epsilon + added) / count, compat.constant(count**-0.5, "float32"))


def _bare(block: Block, value: relax.Expr) -> relax.Expr:
    """Before the casts between floating-point types, and the broadcasts of a statistic."""
    while (call := block.producer(value, "astype", "broadcast_to")) is not None:
        (source, *_), shape = call.args, compat.shape_of(call) or []
        is_statistic = compat.shape_of(source) == [*shape[:-1], 1]
        types = {compat.dtype_of(source), compat.dtype_of(call)}
        if not types <= {*compat.FLOAT_TYPES} or (len(call.args) > 1 and not is_statistic):
            break
        value = source
    return value


def _made_by(block: Block, value: relax.Expr, *ops: str) -> relax.Call | None:
    return block.producer(_bare(block, value), *ops)


def _with_a_number(block: Block, value: relax.Expr, name: str) -> tuple[relax.Expr, float] | None:
    call = _made_by(block, value, name)
    for x, other in () if call is None else (call.args, call.args[::-1]):
        if (number := compat.number_of(other)) is not None:
            return x, number
    return None


def _is_last(axes: list[int] | None, x: relax.Expr) -> bool:
    return [int(axis) % compat.rank_of(x) for axis in axes or ()] == [compat.rank_of(x) - 1]


def _over_channels(block: Block, value: relax.Expr, *ops: str) -> relax.Call | None:
    call = _made_by(block, value, *ops)
    fits = call is not None and is_fixed(call.args[0]) and call.attrs.keepdims
    return call if fits and call is not None and _is_last(call.attrs.axis, call) else None


def _squared(block: Block, value: relax.Expr) -> relax.Expr | None:
    call = _made_by(block, value, "multiply", "power", "square")
    if call is None:
        return None
    if compat.operator_of(call) == "power":
        return call.args[0] if compat.number_of(call.args[1]) == 2 else None
    return call.args[0] if _bare(block, call.args[0]).same_as(_bare(block, call.args[-1])) else None


def _less_its_mean(block: Block, value: relax.Expr) -> tuple[relax.Expr, str]:
    """What the value centres and "layer", or else itself and "rms"."""
    if (call := _made_by(block, value, "subtract")) is not None:
        x, mean = _bare(block, call.args[0]), _over_channels(block, call.args[1], "mean")
        if mean is not None and _bare(block, mean.args[0]).same_as(x):
            return x, "layer"
    return _bare(block, value), "rms"
