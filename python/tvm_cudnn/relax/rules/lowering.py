"""Rewrites the operators that TVM's own lowering refuses, gets wrong or makes slow.

It comes after layout and fusion are decided, since those read the operators whole.
"""

from collections.abc import Sequence

import tvm
from tvm import relax

from tvm_cudnn.relax.ir import compat
from tvm_cudnn.relax.ir.blocks import functions_of, may_write, values_of
from tvm_cudnn.relax.ir.rewriter import Rule, sweep
from tvm_cudnn.relax.rules import constants, functions, norms, quantized, resize, statistics, views

# Each reads only its own operands, and leaves nothing that a second run would change.
RULES: tuple[Rule, ...] = (
    statistics.in_float32,
    statistics.product_in_float32,
    *norms.RULES,
    *functions.RULES,
    *resize.RULES,
)
# LLVM's tanh is a quotient of exponentials, which cancels in 16 bits.
_FOR_A_CPU = (statistics.serial_sum, Rule(("tanh",), statistics.in_float32.replace))
# Marks a function whose float64 values are all `serial_sum`'s.
_SERIAL = "tvm_cudnn.serial_sums"


@tvm.transform.module_pass(opt_level=0, name="LowerChannelsLast")
class LowerChannelsLast:
    """Writes norms, powers and 16-bit sums as plain float32 operators, for a GPU.

    It belongs before LegalizeOps.
    """

    def transform_module(self, mod: tvm.IRModule, _: tvm.transform.PassContext) -> tvm.IRModule:
        result = mod.clone()
        for name, function in functions_of(mod):
            undo = [statistics.parallel_sum] if _SERIAL in function.attrs else []
            result[name] = _lower(mod, function, undo)
        return result


def for_any_target(mod: tvm.IRModule, function: relax.Function) -> relax.Function:
    """Unless the target is known to be CUDA, long sums also become fit for a CPU."""
    target = tvm.target.Target.current(allow_none=True)
    if (target is not None and target.kind.name == "cuda") or _has_float64(function):
        return _lower(mod, function, [])
    function = _lower(mod, function, _FOR_A_CPU)
    return function.with_attr(_SERIAL, True) if _has_float64(function) else function


def _has_float64(function: relax.Function) -> bool:
    return any(compat.dtype_of(value) == "float64" for value in values_of(function))


def _lower(mod: tvm.IRModule, function: relax.Function, more: Sequence[Rule]) -> relax.Function:
    rules, values = [*RULES, *more], values_of(function)
    # `expm1` is the only rule for additions, and it needs an `exp`.
    names = {name for each in rules for name in each.ops} - {"add", "subtract"} | {"exp"}
    if not any(compat.operator_of(each) in names or statistics.is_square(each) for each in values):
        return function
    if not may_write(function):
        rules = [
            constants.fold,
            quantized.in_integers,
            statistics.unrounded,
            statistics.as_it_was,
            *rules,
            views.merge_casts,
        ]
    return sweep(mod, function, rules)
