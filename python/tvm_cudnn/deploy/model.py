"""Runs a compiled model's folder on the caller's arrays."""

import contextlib
import os
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import tvm
import tvm_ffi

from tvm_cudnn import _arrays, _core, _settings
from tvm_cudnn._folder import Folder, Input
from tvm_cudnn._libraries import library_of
from tvm_cudnn.deploy import runtime

_MOST_SIZES = 4096


class Model:
    """A folder made by `tvm-cudnn compile`. It holds machine code: trust it as you would a library.

    `device` may name a GPU, as "cuda:1". Calls take turns, and share the model's buffers, so use
    one Model for each stream.
    """

    def __init__(self, folder: str | os.PathLike[str], device: str | None = None) -> None:
        self._folder = Folder(folder)
        self._device_name = self._folder.device_for(device)
        _core.environment(self._device_name)  # It says why there is no such device.
        kind, _, index = self._device_name.partition(":")
        self.device = tvm.device(kind.strip(), int(index or 0))
        self._machine = runtime.load(self._folder.library, self.device)
        self._main = self._machine["main"]
        self._settings = self._folder.settings()
        self._sizes: set[tuple[int, ...]] = set()
        self._turn = threading.Lock()

    @property
    def inputs(self) -> list[Input]:
        return self._folder.inputs

    @property
    def outputs(self) -> list[str]:
        return self._folder.outputs

    def __call__(self, /, *arrays: Any, **named: Any) -> Any:
        """One array, or a tuple of several, of the first input's library and on its device."""
        given = self._by_name(arrays, named)
        symbols = self._folder.symbols({n: _arrays.shape_of(n, a) for n, a in given.items()})
        tensors = [self._tensor(each, given[each.name]) for each in self.inputs]
        first = given[self.inputs[0].name] if self.inputs else None
        library, on_gpu = library_of(type(first)), first is not None and _arrays.is_on_gpu(first)
        stream = library.stream_of(first) if on_gpu else contextlib.nullcontext()
        with self._turn, stream, _settings.including(self._settings):
            runtime.make_current(self.device)
            self._choose_plans(symbols)
            result = self._main(*tensors)
            results: list[Any] = [result] if isinstance(result, tvm_ffi.Tensor) else list(result)
            if not on_gpu and self.device.type == "cuda":
                self.device.sync()
                results = [each.copyto(tvm.cpu()) for each in results]
            results = [library.adopt(each, first) for each in results]
        return results[0] if len(results) == 1 else tuple(results)

    def _by_name(self, arrays: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
        given = {each.name: array for each, array in zip(self.inputs, arrays, strict=False)}
        for name, array in named.items():
            if self._folder.input_named(name).name in given:
                raise TypeError(f"input {name!r} was given twice")
            given[name] = array
        if len(arrays) + len(named) != len(self.inputs):
            wanted = ", ".join(map(str, self.inputs))
            raise TypeError(f"the model takes {wanted}, but got {len(arrays) + len(named)} inputs")
        return given

    def _tensor(self, wanted: Input, array: Any) -> Any:
        library = library_of(type(array))
        tensor: Any = tvm_ffi.from_dlpack(
            library.export(f"input {wanted.name!r}", library.dense(array))
        )
        if str(tensor.dtype) != wanted.dtype:
            raise TypeError(f"input {wanted} cannot be {tensor.dtype}")
        if not tensor.is_contiguous():
            raise ValueError(f"input {wanted} must be dense, in row-major order")
        if tensor.device.type == "cpu":
            return tensor.copyto(self.device)
        if tensor.device != self.device or tensor.data_ptr() % _arrays.MODEL_ALIGNMENT:
            raise ValueError(
                f"input {wanted} must be on the CPU, or on {self.device} and aligned to"
                f" {_arrays.MODEL_ALIGNMENT} bytes. It is on {tensor.device}"
            )
        return tensor

    def _choose_plans(self, symbols: Mapping[str, int]) -> None:
        if (size := tuple(value for _, value in sorted(symbols.items()))) in self._sizes:
            return
        problems = [problem for _, problem in self._folder.layers(symbols) if problem is not None]
        _core.choose_plans(problems, self._device_name, bool(symbols))
        if len(self._sizes) == _MOST_SIZES:
            self._sizes.clear()
        self._sizes.add(size)
