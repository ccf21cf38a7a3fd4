"""Reads operators, in the form that `activations.recognize` leaves them, as epilogue steps."""

import math
from collections.abc import Mapping

import numpy as np
from tvm import relax

from tvm_cudnn.relax.ir import compat
from tvm_cudnn.relax.ir.quantization import grid_of
from tvm_cudnn.relax.rules import activations
from tvm_cudnn.relax.rules.views import widens

_OPERATORS = {"nn.silu": "silu", "nn.gelu": "gelu", "nn.gelu_tanh": "gelu_tanh"}
_OPERATORS |= {"nn.relu": "relu", "sigmoid": "sigmoid", "tanh": "tanh"}


def step_of(call: relax.Expr) -> str | None:
    """The epilogue step that one operator applies to its first argument."""
    name = compat.operator_of(call)
    if name == "nn.leakyrelu" and math.isfinite(call.attrs.alpha):
        return f"leaky_relu({number_text(call.attrs.alpha, compat.dtype_of(call))})"
    if name == "clip" and [compat.number_of(bound) for bound in call.args[1:]] == [0, 6]:
        return "relu6"
    return _OPERATORS.get(name)


def number_text(number: float, dtype: str) -> str:
    return repr(float(number)) if dtype == "float64" else f"{np.float32(number)!s}"


def compound_step(
    x: relax.Var, bindings: list[relax.Binding], uses: Mapping[relax.Var, int]
) -> tuple[str, int] | None:
    """The step that the leading bindings make of `x` between them, and how many they are.

    Nothing else may read `x`, or any of their results but the last.
    """
    dtype, found = compat.dtype_of(x), None
    known, unread = {hash(x): activations.SAMPLES}, uses[x]
    for length, binding in enumerate(bindings, 1):
        call = binding.value
        if not isinstance(call, relax.Call) or not compat.operator_of(call) or not _keeps(call, x):
            break
        operands = [known.get(hash(arg), compat.number_of(arg)) for arg in call.args]
        given = [operand for operand in operands if operand is not None]
        with np.errstate(all="ignore"):
            values = activations.values_of(call, given) if len(given) == len(operands) else None
            if values is None:
                break
            unread -= sum(hash(arg) in known for arg in call.args)
            is_whole = length > 1 and unread == 0 and compat.dtype_of(call) == dtype
            if is_whole and (step := activations.step_with(values, dtype)):
                found = step, length
        known[hash(binding.var)] = values
        unread += uses[binding.var]
    return found


def rounded_silu(
    x: relax.Var, readers: Mapping[relax.Var, list[relax.Binding]], uses: Mapping[relax.Var, int]
) -> tuple[str, list[relax.Binding]] | None:
    """The step and its bindings, if only x * sigmoid(x) reads `x`, with the sigmoid in 8 bits."""
    path, var = [], x
    for name in "sigmoid", "quantize", "dequantize", "multiply":
        if var not in readers or uses[var] != (2 if var is x else 1):
            return None
        path.append(readers[var][0])
        if compat.operator_of(path[-1].value) != name:
            return None
        var = path[-1].var
    _, rounding, gate, product = path
    if {*product.value.args} != {x, gate.var}:
        return None
    grid = grid_of(rounding.value)
    if grid is None or grid != grid_of(gate.value) or grid.dtype == compat.FLOAT8:
        return None
    fits = grid.levels_below_zero == 0 and 2**-20 < grid.scale <= 1
    return (f"rounded_silu({number_text(1 / grid.scale, 'float32')})", path) if fits else None


def prelu_slope(
    x: relax.Var, bindings: list[relax.Binding], uses: Mapping[relax.Var, int]
) -> tuple[relax.Expr, int] | None:
    """The slope, if the leading bindings are where(x > 0, x, x * slope), and how many they are."""
    names = [compat.operator_of(each.value) for each in bindings[:4]]
    if uses[x] != 3 or "where" not in names:
        return None
    *before, choice = bindings[: names.index("where") + 1]
    if not all(uses[each.var] == 1 and _keeps(each.value, x) for each in before):
        return None
    inner = {each.var: each.value for each in before}
    condition, *branches = choice.value.args
    test = inner.pop(condition, condition)
    name = compat.operator_of(test).removesuffix("_equal")
    above, below = branches if name == "greater" else branches[::-1]
    product = inner.pop(below, below)
    if name not in ("greater", "less") or compat.operator_of(product) != "multiply":
        return None
    # `to_float16` compares in float32.
    tested = inner.pop(test.args[0], test.args[0])
    tested = tested.args[0] if compat.operator_of(tested) == "astype" else tested
    slopes = [arg for arg in product.args if not arg.same_as(x)]
    is_sign = tested.same_as(x) and compat.number_of(test.args[1]) == 0
    is_prelu = is_sign and above.same_as(x) and len(slopes) == 1 and not inner
    return (slopes[0], len(before) + 1) if is_prelu else None


def _keeps(call: relax.Call, x: relax.Var) -> bool:
    """Whether the result has the rank of `x`, and is a condition or at least as precise."""
    if not compat.has_shape(call) or compat.rank_of(call) != compat.rank_of(x):
        return False
    source, result = compat.dtype_of(x), compat.dtype_of(call)
    return source in compat.FLOAT_TYPES and (result in (source, "bool") or widens(source, result))
