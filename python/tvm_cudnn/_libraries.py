"""Tells which library an array belongs to, and calls a packed function on such arrays."""

import functools
from collections.abc import Callable
from typing import Any

import tvm_ffi

from tvm_cudnn._arrays import CuPy, Library, NumPy, Prepared, Tvm, is_on_gpu


@functools.cache
def _library(package: str) -> Library:
    if package == "torch":
        from tvm_cudnn._pytorch import PyTorch

        return PyTorch(package)
    return {"numpy": NumPy, "cupy": CuPy, "tvm": Tvm}.get(package, Library)(package)


@functools.cache
def _library_of(kind: type) -> Library:
    """The library of an array type. A subclass counts as its parent."""
    if issubclass(kind, tvm_ffi.Tensor):
        return _library("tvm")
    packages = [cls.__module__.partition(".")[0] for cls in kind.__mro__]
    return _library(next((p for p in packages if p in ("numpy", "torch", "cupy")), packages[0]))


library_of: Callable[[type], Library] = _library_of


def export_and_call(
    first: Library,
    packed: tvm_ffi.Function,
    names: tuple[str, ...],
    spec: str,
    arrays: tuple[Any, ...],
) -> None:
    """`first` is the library of the first array."""
    tensors = []
    for name, array in zip(names, arrays, strict=True):
        if name.split()[-1] == "w" and isinstance(array, Prepared):
            tensors.append(array)
            continue
        library = library_of(type(array))
        tensors.append(library.export(name, array))
        # Each library orders its work, and the reuse of its memory, on its own stream.
        if library is not first and is_on_gpu(array) and is_on_gpu(arrays[0]):
            raise TypeError(
                f"{name} is a {library.name} array, but {names[0]} is a {first.name} array"
            )
    with first.context(arrays[0]):
        packed(spec, *tensors)
