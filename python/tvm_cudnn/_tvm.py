"""Living beside TVM: the names that both register, and the tvm-ffi that it needs."""

import contextlib
import importlib.util
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import tvm_ffi

from tvm_cudnn import _core

_SHARED_PREFIX = "tvm.contrib.cudnn."
# With a later one, this TVM crashes when it saves a module or schedules a float16 convolution.
_FFI_OF_TVM = {"0.27": "0.1.14.post1"}

_ours: set[str] = set()
_replacing = False


def ffi_trouble(tvm_version: str) -> tuple[str, str] | None:
    """What is wrong with the installed tvm-ffi for this TVM, and the command that mends it."""
    needed = _FFI_OF_TVM.get(".".join(tvm_version.split(".")[:2]))
    if needed is None or tvm_ffi.__version__.split(".")[:3] == needed.split(".")[:3]:
        return None
    cause = f"TVM {tvm_version} crashes with tvm-ffi {tvm_ffi.__version__}"
    return cause, f"pip install apache-tvm-ffi=={needed}"


def _shared_names() -> set[str]:
    names = tvm_ffi.registry.list_global_func_names()
    return {name for name in names if name.startswith(_SHARED_PREFIX)}


def register(replace: bool = False) -> None:
    """Register the packed functions, as importing the package does.

    With `replace`, take over the `tvm.contrib.cudnn.*` names that the host registered first.
    """
    global _replacing
    _replacing |= replace
    theirs = _shared_names() - _ours
    _core.init(replace)
    _ours.update(_shared_names() - theirs)


@contextlib.contextmanager
def making_way() -> Iterator[None]:
    """For loading TVM's libraries, which with USE_CUDNN abort if a name of theirs is taken."""
    while _ours:
        tvm_ffi.remove_global_func(_ours.pop())
    try:
        yield
    finally:
        register(_replacing)


class _ImportHook:
    """Makes way during `import tvm`, but not for a mere search for the package."""

    def __init__(self) -> None:
        self._searching = False

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name != "tvm" or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec is not None and spec.loader is not None and not isinstance(spec.loader, type):
            run = spec.loader.exec_module

            def exec_module(module: ModuleType) -> None:
                with making_way() if module.__name__ == name else contextlib.nullcontext():
                    run(module)

            spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


if "tvm" not in sys.modules:
    sys.meta_path.insert(0, _ImportHook())
