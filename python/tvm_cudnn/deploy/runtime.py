"""Loads an export into TVM's virtual machine."""

import ctypes
import functools
import os
from pathlib import Path

import tvm
from tvm.runtime.vm import VirtualMachine

from tvm_cudnn import _core, _tvm


@functools.cache
def prepare_cuda() -> None:
    """Load TVM's CUDA runtime, and have TVM's own kernels compiled for the current GPU.

    Raises RuntimeError, which says what is missing, unless there is a GPU to use.
    """
    if reason := _core.why_no_cuda():
        raise RuntimeError(f"cannot use a GPU: {reason}")
    try:
        # Without its compiler, TVM does not load this library itself.
        with _tvm.making_way():
            ctypes.CDLL(str(Path(tvm.__file__).parent / "lib" / "libtvm_runtime_cuda.so"))
    except OSError as error:
        raise RuntimeError(
            f"cannot load TVM's CUDA runtime: {error}. If that is a CUDA library, put its folder on"
            " LD_LIBRARY_PATH"
        ) from error
    tvm.get_global_func("tvm_cudnn.deploy.register_kernel_compiler")()


def make_current(device: tvm.runtime.Device) -> None:
    if device.type == "cuda":
        tvm.get_global_func("__tvm_set_device")(device.dlpack_device_type(), device.index)


def load(path: str | os.PathLike[str], device: tvm.runtime.Device) -> VirtualMachine:
    """The virtual machine of a library that `export_library` wrote. A GPU becomes current."""
    if not os.path.isfile(path):
        raise ValueError(f"the export {os.fspath(path)} is not a file")
    if device.type == "cuda":
        prepare_cuda()
        make_current(device)
    try:
        return VirtualMachine(tvm.runtime.load_module(os.path.abspath(path)), device)
    except (AttributeError, RuntimeError, ValueError) as error:
        raise RuntimeError(f"cannot load {os.fspath(path)} on {device}: {error}") from error
