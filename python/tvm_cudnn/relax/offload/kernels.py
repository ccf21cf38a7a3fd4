"""Lists what a module launches on a GPU beside its convolutions."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import tvm
from tvm import relax
from tvm.relax.backend.cuda import pipeline

from tvm_cudnn._text import printable
from tvm_cudnn.relax import hook
from tvm_cudnn.relax.ir import compat, names, operators
from tvm_cudnn.relax.ir.blocks import blocks_of, functions_of
from tvm_cudnn.relax.schedules import SlowScheduleWarning, remaining, segments

_PLUGIN = "tvm-cudnn"


@dataclass(frozen=True)
class Kernel:
    """`scheduled_by` is "tvm-cudnn", "TVM", or "the module" if it came with a schedule."""

    function: str
    layer: str
    operators: tuple[str, ...]
    results: tuple[str, ...]
    scheduled_by: str
    changes_layout: bool = False
    is_slow: bool = False

    def __str__(self) -> str:
        notes = [f"by {self.scheduled_by}"]
        notes += ["changes the layout"] * self.changes_layout + ["SLOW"] * self.is_slow
        work = f"{'+'.join(self.operators)} -> {', '.join(self.results)}"
        return f"{self.function}: {printable(self.layer)}: {work} ({', '.join(notes)})"


def kernels_in(offloaded: tvm.IRModule, architecture: int) -> Iterator[Kernel]:
    target = tvm.target.Target({"kind": "cuda", "arch": f"sm_{architecture}"})
    passes = hook.with_schedules(pipeline.legalize_passes(target))
    with target, warnings.catch_warnings():
        warnings.simplefilter("ignore", SlowScheduleWarning)
        mod = tvm.transform.Sequential(passes[:-1])(offloaded)
    for name, function in functions_of(mod):
        for binding in (each for block in blocks_of(function).blocks for each in block.bindings):
            call = binding.value
            place = name.name_hint, names.layer_of(binding.var)
            callee = operators.callee_of(call) or ""
            if callee in (operators.ATTENTION_CALL, operators.MATMUL_CALL):
                yield Kernel(*place, (callee.partition(".")[2],), _results(call), _PLUGIN)
            elif compat.operator_of(call) in ("call_tir", "call_tir_inplace"):
                yield from _kernel(place, call.args[0], mod, _results(call))
            elif isinstance(call, relax.Call) and isinstance(call.op, relax.GlobalVar):
                count = int(mod[call.op].attrs.get(segments.RESULTS, 0))
                if count:
                    results = _results(*dict.fromkeys(list(call.args)[-count:]))
                    yield from _kernel(place, call.op, mod, results)


def _kernel(
    place: tuple[str, str], callee: relax.GlobalVar, mod: tvm.IRModule, results: tuple[str, ...]
) -> Iterator[Kernel]:
    code = mod[callee]
    if segments.OPERATORS in code.attrs:
        done, moves = code.attrs[segments.OPERATORS], code.attrs[segments.CHANGES_LAYOUT]
        yield Kernel(*place, tuple(map(str, done)), results, _PLUGIN, bool(moves))
    elif not relax.analysis.has_reshape_pattern(code):
        name = re.sub(r"^fused_|\d+$", "", callee.name_hint)
        owner = "the module" if code.attrs.get("tirx.is_scheduled") else "TVM"
        is_slow = remaining.is_slow(code)
        yield Kernel(*place, (name,), results, owner, "transpose" in name, is_slow)


def _results(*values: relax.Expr) -> tuple[str, ...]:
    types = (ty for value in values for ty in getattr(value.ty, "fields", [value.ty]))
    return tuple(f"{ty.dtype}[{', '.join(map(compat.text_of, ty.shape.values))}]" for ty in types)
