"""Makes `tvm.compile` run the plugin's passes for a CUDA target whose libs hold "cudnn".

TVM's default CUDA pipeline is a fixed list with no extension point, so this patches TVM.
"""

import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Any

import tvm
from tvm.relax.backend import cuda

from tvm_cudnn.relax import gathers
from tvm_cudnn.relax.cuda_graphs import KeepGraphResults
from tvm_cudnn.relax.ir import compat, convolution
from tvm_cudnn.relax.ir.blocks import functions_of, values_of
from tvm_cudnn.relax.offload.first_call import ChoosePlansFirst
from tvm_cudnn.relax.offload.leftovers import lowered
from tvm_cudnn.relax.offload.transform import NAME, OffloadConvolutions, runs
from tvm_cudnn.relax.schedules import LowerChannelsLast, ScheduleChannelsLast

_MARK = "selects_tvm_cudnn"
_UNKNOWN = f"TVM {tvm.__version__} builds its CUDA pipeline in a way that tvm-cudnn does not know"

_Passes = list[tvm.transform.Pass]
_Stage = Callable[[tvm.target.Target], _Passes]


def install() -> None:
    """Patch the pipeline, once. Raises if TVM is not laid out as this module expects."""
    edits = {
        "library_dispatch_passes": _with_offload,
        "legalize_passes": _with_lowering,
        "finalize_passes": _with_graph_results,
    }
    if not all(map(_is_patchable, edits)):
        raise RuntimeError(
            f'{_UNKNOWN}, so "cudnn" in libs does nothing: apply'
            " tvm_cudnn.relax.OffloadConvolutions() yourself"
        )
    for name, edit in edits.items():
        original = getattr(cuda.pipeline, name)
        if not getattr(original, _MARK, False):
            patched = _edited(original, edit)
            for module in (cuda.pipeline, cuda):
                setattr(module, name, patched)
    if not getattr(tvm.relax.build, _MARK, False):
        tvm.relax.build = _watched(tvm.relax.build)
    _quicken_stack_inspection()
    gathers.install()


def _quicken_stack_inspection() -> None:
    """dlight's first matrix product imports TVM's intrinsics, which call `inspect.stack` 500 times.

    `inspect` searches all modules for each frozen frame, since its cache never learns those.
    """
    for module in ("importlib._bootstrap", "importlib._bootstrap_external", "runpy"):
        inspect.modulesbyfile.setdefault(f"<frozen {module}>", module)


def _selects_plugin(target: tvm.target.Target) -> bool:
    return target.kind.name == "cuda" and "cudnn" in compat.libs_of(target)


def _has_convolutions(mod: tvm.IRModule) -> bool:
    values = (value for _, function in functions_of(mod) for value in values_of(function))
    return bool(lowered(mod)) or any(map(convolution.is_convolution, values))


def _watched(original: Callable[..., Any]) -> Callable[..., Any]:
    """Any other pipeline than the default would ignore libs without a word."""

    @functools.wraps(original)
    def build(mod: tvm.IRModule, target: Any = None, *arguments: Any, **options: Any) -> Any:
        before = runs.get()
        result = original(mod, target, *arguments, **options)
        chosen = tvm.target.Target(target) if target else tvm.target.Target.current(allow_none=True)
        is_disabled = NAME in tvm.transform.PassContext.current().disabled_pass
        is_missing = runs.get() == before and not is_disabled
        if is_missing and chosen and _selects_plugin(chosen) and _has_convolutions(mod):
            warnings.warn(
                '"cudnn" is in libs, but this pipeline lowered the convolutions without it.'
                " Use the default pipeline, or apply tvm_cudnn.relax.OffloadConvolutions() first",
                stacklevel=2,
            )
        return result

    setattr(build, _MARK, True)
    return build


def _is_patchable(name: str) -> bool:
    stage = getattr(cuda.pipeline, name, None)
    return (
        stage is not None
        and list(inspect.signature(stage).parameters) == ["target"]
        and getattr(cuda, name, None) is stage
    )


def _edited(original: _Stage, edit: Callable[[_Passes], _Passes]) -> _Stage:
    @functools.wraps(original)
    def stage(target: tvm.target.Target) -> _Passes:
        return edit(original(target)) if _selects_plugin(target) else original(target)

    setattr(stage, _MARK, True)
    return stage


def _with_offload(passes: _Passes) -> _Passes:
    return [OffloadConvolutions(), *passes]


def _with_lowering(passes: _Passes) -> _Passes:
    return [ChoosePlansFirst(), *with_schedules(passes)]


def _with_graph_results(passes: _Passes) -> _Passes:
    for position, each in enumerate(passes, 1):
        if each.info.name == "RewriteCUDAGraph":
            return [*passes[:position], KeepGraphResults(), *passes[position:]]
    return passes


def with_schedules(passes: _Passes) -> _Passes:
    """Ours fuse and schedule what they can. TVM's passes then take whatever is left."""
    names = [each.info.name for each in passes]
    if "FuseOps" not in names:
        warnings.warn(f"{_UNKNOWN}, so TVM's own schedules serve the other operators", stacklevel=2)
        return passes
    position = names.index("FuseOps")
    return [LowerChannelsLast(), *passes[:position], ScheduleChannelsLast(), *passes[position:]]
