"""The functions that stay with TVM's schedules, and which of them are known to be slow there."""

import math

import tvm
from tvm import relax, s_tir, tirx

from tvm_cudnn.relax.ir import compat, names

# Less work than this takes about as long as a launch, on any schedule.
_LEAST_STEPS = 1 << 16
_LEAST_STEPS_OF_A_THREAD = 1 << 11


class SlowScheduleWarning(UserWarning):
    """An operator was left to a schedule of TVM's that is far from the GPU's speed."""

    @classmethod
    def of(cls, var: relax.Var, name: tvm.ir.GlobalVar, reason: object) -> "SlowScheduleWarning":
        return cls(
            f"{name.name_hint} in the layer {names.layer_of(var)!r} is left to TVM's own schedule,"
            f" which is slow for it: {reason}"
        )


def is_slow(function: tirx.PrimFunc) -> bool:
    """dlight does well on element-wise work. It gives a sum few threads, and other loops one."""
    if function.attrs.get("tirx.is_scheduled"):
        return False
    loops = compat.find_all(function.body, tirx.For)
    if any(loop.kind == tirx.ForKind.THREAD_BINDING for loop in loops):
        return False
    blocks = compat.find_all(function.body, s_tir.SBlock)
    kinds = {axis.iter_type for block in blocks for axis in block.iter_vars}
    # A block with no axes, such as a scatter's, has its threads already, and each runs its loops.
    least = _LEAST_STEPS if kinds else _LEAST_STEPS_OF_A_THREAD
    return kinds != {tirx.IterVar.DataPar} and max(map(_steps, loops), default=0) >= least


def _steps(loop: tirx.For) -> float:
    inner = _steps(loop.body) if isinstance(loop.body, tirx.For) else 1
    return inner * int(loop.extent) if isinstance(loop.extent, tirx.IntImm) else math.inf
