"""What doctor checks on the host."""

import importlib
import importlib.util
import os
import platform
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import tvm_ffi

import tvm_cudnn
from tvm_cudnn import _core, _tvm
from tvm_cudnn._text import printable

_INSTALL_TVM = "pip install 'tvm-cudnn[tvm]', which brings the TVM that this plugin was tested with"


@dataclass(frozen=True)
class Finding:
    name: str
    status: Literal["ok", "note", "fault"]
    detail: str
    remedy: str | None = None
    version: str | None = None
    path: str | None = None
    values: dict[str, str] | None = None


def guarded(name: str, check: Callable[..., Iterator[Finding]], *args: Any) -> Iterator[Finding]:
    """A check that breaks is a finding, and does not stop the others."""
    try:
        yield from check(*args)
    except Exception as error:
        yield Finding(name, "fault", f"the check failed: {error!r}", "reinstall tvm-cudnn")


def settings_or_none(flags: dict[str, str]) -> dict[str, str] | None:
    try:
        with tvm_cudnn.settings(**flags):
            return tvm_cudnn.current_settings()
    except ValueError:
        return None


def package() -> Iterator[Finding]:
    version = tvm_cudnn.__version__
    detail = f"{version}, on Python {platform.python_version()} and tvm-ffi {tvm_ffi.__version__}"
    yield Finding("tvm-cudnn", "ok", detail, version=version, path=str(Path(_core.__file__).parent))


def tvm(device: str) -> Iterator[Finding]:
    if importlib.util.find_spec("tvm") is None:
        yield Finding("TVM", "note", "not installed; only the compiler pass needs it", _INSTALL_TVM)
        return
    try:
        module = importlib.import_module("tvm")
        version, path = module.__version__, module.__path__[0]
    except Exception as error:
        yield Finding("TVM", "fault", f"it does not import: {error!r}", _INSTALL_TVM)
        return
    yield Finding("TVM", "ok", version, version=version, path=path)
    if not hasattr(module, "relax"):
        yield Finding("TVM hook", "note", "this TVM is a runtime, with no compiler", _INSTALL_TVM)
        return
    if trouble := _tvm.ffi_trouble(version):
        yield Finding("tvm-ffi", "fault", *trouble)
    pipeline = importlib.import_module("tvm.relax.backend.cuda.pipeline")
    if hasattr(getattr(pipeline, "library_dispatch_passes", None), "selects_tvm_cudnn"):
        yield Finding("TVM hook", "ok", '"cudnn" in a target\'s libs selects the plugin')
    else:
        remedy = f"unset TVM_DEVICE_BACKEND_AUTOLOAD, or {_INSTALL_TVM}"
        yield Finding("TVM hook", "fault", '"cudnn" in a target\'s libs does nothing', remedy)
    if device != "cpu" and tvm_cudnn.cuda_available() and not module.cuda().exist:
        remedy = "TVM needs libcudart.so.13: install the CUDA Toolkit, or add it to LD_LIBRARY_PATH"
        yield Finding("TVM on CUDA", "fault", "TVM could not load its own CUDA runtime", remedy)


def settings(flags: dict[str, str]) -> Iterator[Finding]:
    defaults = {setting.name: setting.default for setting in _core.describe_settings()}
    for variable, nearest in _core.misspelt_variables().items():
        detail = f"{printable(os.fsdecode(variable))} is not a setting"
        yield Finding("environment", "note", detail, f"did you mean {nearest}?")
    try:
        with tvm_cudnn.settings(**flags):
            values = tvm_cudnn.current_settings()
    except ValueError as error:
        yield Finding("settings", "fault", str(error), "correct it, or leave it unset")
        return
    changed = [f"{name}={values[name]}" for name in defaults if values[name] != defaults[name]]
    yield Finding("settings", "ok", "\n".join([*changed, "the rest are defaults"]), values=values)


def store(flags: dict[str, str]) -> Iterator[Finding]:
    values = settings_or_none(flags)
    if values is None or values["plan_store"] == "off":
        yield Finding("store", "note", "off" if values else "unknown, since a setting is bad")
        return
    folder, mode = values["plan_dir"], values["plan_store"]

    def finding(status: Any, detail: str, remedy: str | None = None) -> Finding:
        return Finding("store", status, detail, remedy, path=folder)

    elsewhere = "correct its permissions, or set TVM_CUDNN_PLAN_DIR to another folder"
    nearest = next(path for path in (Path(folder), *Path(folder).parents) if os.path.lexists(path))
    writes = mode == "read_write"
    if not nearest.is_dir() or not os.access(nearest, os.R_OK | os.X_OK | writes * os.W_OK):
        kind = "writable" if writes else "readable"
        yield finding("fault", f"{nearest} is not a {kind} folder", elsewhere)
        return
    files = _core.list_store(folder)
    plans = sum(bool(file.report and file.report.plan) for file in files)
    if mode == "require" and not plans:
        yield finding("fault", "plans are required, but there is none", "run `tvm-cudnn tune`")
    else:
        yield finding("ok", f"{mode}; plans: {plans}")
    if broken := [file.error for file in files if not (file.report or file.newer_format)]:
        yield finding("fault", "\n".join(broken), "delete these entries, and tune again")
    if newer := sum(file.newer_format for file in files):
        remedy = "upgrade tvm-cudnn to use them; this release leaves them alone"
        yield finding("note", f"entries in a newer release's format: {newer}", remedy)
    if marks := len(files) - plans - len(broken) - newer:
        remedy = "`tvm-cudnn plans list` names them, and `tvm-cudnn plans clear` forgets them"
        yield finding("note", f"problems with a plan that once faulted: {marks}", remedy)
