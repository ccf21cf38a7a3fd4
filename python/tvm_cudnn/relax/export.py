"""Compiles an imported model into the files of its folder."""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tvm
from tvm import relax

from tvm_cudnn import _folder
from tvm_cudnn.relax.importers.files import ModelFile
from tvm_cudnn.relax.ir import compat
from tvm_cudnn.relax.offload.calls import OffloadedCall
from tvm_cudnn.relax.offload.first_call import ChoosePlansFirst
from tvm_cudnn.relax.offload.report import OffloadReport, report_on
from tvm_cudnn.relax.offload.transform import NAME, OffloadConvolutions
from tvm_cudnn.relax.rules.precision import to_bfloat16, to_float16

_CONVERSIONS = {"float16": to_float16, "bfloat16": to_bfloat16}


def write(model: ModelFile, folder: Path, device: str, dtype: str | None, arch: str) -> None:
    """`device` is "cpu" or "cuda". It needs no GPU, and writes no plan."""
    if not re.fullmatch(r"sm_(75|[89]\d|1\d\d)", arch):
        raise ValueError(
            f"the architecture must be sm_75 or later, with no suffix, as in sm_90, not {arch!r}"
        )
    module = _CONVERSIONS[dtype](model.module) if dtype else model.module
    with _kernels_as_source():
        executable, report = compiled(module, device, arch)
    main, library = module["main"], _export(executable, folder)
    count = len(main.ret_ty.fields) if isinstance(main.ret_ty, relax.TupleType) else 1
    unnamed = [f"output_{place}" for place in range(count)] if count > 1 else ["output"]
    manifest = {
        _folder.FORMAT_KEY: _folder.FORMAT,
        "device": device,
        "arch": arch if device == "cuda" else None,
        "tvm": tvm.__version__,
        "library": library.name,
        "library_bytes": library.stat().st_size,
        "inputs": [
            {
                "name": name,
                "dtype": compat.dtype_of(param),
                "shape": list(map(_formula, compat.extents_of(param))),
            }
            for name, param in zip(model.inputs, main.params, strict=True)
        ],
        "outputs": model.outputs or unnamed,
        "layers": [_layer(call) for call in report.calls],
    }
    (folder / _folder.MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n")
    (folder / _folder.REPORT).write_text(f"{report}\n", encoding="utf-8")
    (folder / _folder.PLANS).mkdir()


@contextlib.contextmanager
def _kernels_as_source() -> Iterator[None]:
    """Otherwise a machine with a GPU would compile them, for one architecture alone."""
    name = "TVM_COMPILE_FORCE_FALLBACK"
    before, os.environ[name] = os.environ.get(name), "1"
    try:
        yield
    finally:
        del os.environ[name]
        os.environ.update({} if before is None else {name: before})


def compiled(module: tvm.IRModule, device: str, arch: str) -> tuple[Any, OffloadReport]:
    """The executable, with its convolutions in the plugin on either device, and its report."""
    cuda = {"kind": "cuda", "arch": arch, "libs": ["cudnn"]}
    with tvm.target.Target("llvm" if device == "cpu" else cuda) as target:
        offloaded = OffloadConvolutions()(module)
        report = report_on(module, offloaded)
    if device == "cpu":
        return tvm.compile(ChoosePlansFirst()(offloaded), target), report
    config = {"relax.backend.use_cuda_graph": True}
    with target, tvm.transform.PassContext(config=config, disabled_pass=[NAME]):
        return tvm.compile(offloaded, target), report


def _export(executable: Any, folder: Path) -> Path:
    library = folder / "model.so"
    executable.export_library(str(library))
    # Under one name, a process that has loaded the folder's earlier model would get that one again.
    return library.rename(
        folder / f"model-{hashlib.sha256(library.read_bytes()).hexdigest()[:12]}.so"
    )


def _layer(call: OffloadedCall) -> dict[str, Any]:
    extents: list[Any] = []

    def spell(extent: compat.Extent) -> object:
        if isinstance(extent, int):
            return extent
        extents.append(_formula(extent))
        return f"{{{len(extents) - 1}}}"

    return {"name": call.variable, "problem": call.problem(spell), "extents": extents}


def _formula(extent: compat.Extent) -> Any:
    """None stands for what the manifest cannot say."""
    if isinstance(extent, int | tvm.tirx.IntImm):
        return int(extent)
    if isinstance(extent, relax.Var):
        return compat.name_of(extent)
    name = type(extent).__name__
    return [name, _formula(extent.a), _formula(extent.b)] if name in _folder.OPERATORS else None
