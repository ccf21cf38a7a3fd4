"""What differs between array libraries: exporting an array, allocating one, and the stream."""

import contextlib
import ctypes
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import tvm_ffi

MODEL_ALIGNMENT = 64  # Of a compiled model's inputs, in bytes.
_DLPACK_CUDA = 2
_DLPACK_READ_ONLY = 1
_STRIDES_OFFSET = 32  # In a DLTensor.
_IMMUTABLE = ("jax", "jaxlib", "tensorflow")
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def dtype_name(dtype: object) -> str:
    """The name of a string, or of a NumPy, PyTorch, CuPy or TVM type."""
    return str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")


def not_an_array(name: str, value: object) -> TypeError:
    return TypeError(f"{name} must be an array that supports DLPack, not {type(value).__name__}")


def shape_of(name: str, array: Any) -> Any:
    try:
        return tuple(array.shape)
    except AttributeError:
        raise not_an_array(name, array) from None


def strides_like(model: Sequence[int], steps: Sequence[int], shape: Sequence[int]) -> list[int]:
    """Dense strides for `shape`. Channels move to the other end if they have in `model`."""
    axes = list(range(len(shape)))
    for order in (axes, [0, *axes[2:], 1], [0, axes[-1], *axes[1:-1]], axes):
        stored = [abs(steps[axis]) for axis in order if model[axis] > 1]
        if stored == sorted(stored, reverse=True):
            break
    strides, step = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis], step = step, step * max(shape[axis], 1)
    return strides


def _is_read_only(capsule: object) -> bool:
    try:
        address = _capsule_pointer(capsule, b"dltensor_versioned")
    except ValueError:
        return False  # Before DLPack 1 there were no flags.
    # They follow DLManagedTensorVersioned's version and two pointers.
    return bool(ctypes.c_uint64.from_address(address + 24).value & _DLPACK_READ_ONLY)


@dataclass(frozen=True, eq=False, repr=False)
class Prepared:
    """What `prepare` gives. It stands for a filter, in packed calls too."""

    _tensor: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._tensor.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> str:
        return str(self._tensor.dtype)

    def __tvm_ffi_object__(self) -> Any:
        return self._tensor

    def __repr__(self) -> str:
        return f"Prepared(shape={self.shape}, dtype={self.dtype}, device={self._tensor.device})"


class Library:
    """Any producer of DLPack. Calls on its GPU arrays run on tvm-ffi's current stream."""

    def __init__(self, name: str) -> None:
        self.name = name

    def empty_like(self, array: Any, shape: tuple[int, ...], dtype: str | None) -> Any:
        """A new array on `array`'s device, with its order of axes, and by default its type."""
        raise TypeError(f"cannot allocate a result of type {type(array).__name__}: pass out")

    def export(self, name: str, array: Any) -> Any:
        """The array in a form that a packed function takes, without a copy."""
        if not hasattr(array, "__dlpack__"):
            raise not_an_array(name, array)
        try:
            capsule = self._capsule(array)
        except BufferError as error:
            raise TypeError(f"{name} is a {self.name} array of {array.dtype}: {error}") from None
        if name == "out" and (self.name in _IMMUTABLE or _is_read_only(capsule)):
            raise ValueError("out is read-only")
        return tvm_ffi.from_dlpack(capsule)

    def dense(self, array: Any) -> Any:
        """The array, or else a copy, in row-major order and on a GPU with MODEL_ALIGNMENT."""
        return array

    def adopt(self, tensor: Any, like: Any) -> Any:
        """A TVM tensor as an array of this library, if it has a way to take one."""
        if not hasattr(like, "__array_namespace__"):
            return tensor
        tensor.device.sync()
        return like.__array_namespace__().from_dlpack(tensor)

    def stream_of(self, array: Any) -> AbstractContextManager[object]:
        """Puts packed calls on the stream of the library's own work on a GPU array."""
        return self.context(array)

    def call_directly(self, packed: tvm_ffi.Function, spec: str, arrays: tuple[Any, ...]) -> bool:
        """Makes the call if the arrays need no export, which saves host time."""
        return False

    def context(self, array: Any) -> AbstractContextManager[object]:
        return contextlib.nullcontext()

    def _capsule(self, array: Any) -> object:
        stream = None
        if is_on_gpu(array):
            device = tvm_ffi.device("cuda", array.__dlpack_device__()[1])
            stream = tvm_ffi.get_raw_stream(device) or 1  # DLPack's number for the null stream.
        try:
            return array.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:
            return array.__dlpack__(stream=stream)


def is_on_gpu(array: Any) -> bool:
    return bool(array.__dlpack_device__()[0] == _DLPACK_CUDA)


class NumPy(Library):
    def dense(self, array: Any) -> Any:
        return array if array.flags.c_contiguous else array.copy(order="C")

    def adopt(self, tensor: Any, like: Any) -> Any:
        return tensor.numpy()

    def empty_like(self, array: Any, shape: tuple[int, ...], dtype: str | None) -> Any:
        module = sys.modules[self.name]
        try:
            element = module.dtype(dtype or array.dtype)
        except TypeError:
            raise TypeError(f"out_dtype cannot be {dtype} for {self.name} arrays") from None
        strides = strides_like(array.shape, array.strides, shape)
        order = sorted(range(len(shape)), key=lambda axis: -strides[axis])
        stored = module.empty([shape[axis] for axis in order], element)
        return stored.transpose([order.index(axis) for axis in range(len(order))])


class CuPy(NumPy):
    def dense(self, array: Any) -> Any:
        fits = array.flags.c_contiguous and array.data.ptr % MODEL_ALIGNMENT == 0
        return array if fits else array.copy(order="C")

    def adopt(self, tensor: Any, like: Any) -> Any:
        return sys.modules["cupy"].from_dlpack(tensor)

    def empty_like(self, array: Any, shape: tuple[int, ...], dtype: str | None) -> Any:
        with array.device:
            return super().empty_like(array, shape, dtype)

    def context(self, array: Any) -> AbstractContextManager[object]:
        stream = sys.modules["cupy"].cuda.get_current_stream(array.device.id)
        return tvm_ffi.use_raw_stream(tvm_ffi.device("cuda", array.device.id), stream.ptr)

    def _capsule(self, array: Any) -> object:
        # By default CuPy would make the legacy stream wait, but the call runs on CuPy's own.
        capsule = array.__dlpack__(stream=-1)
        if min(array.strides, default=0) < 0:
            # CuPy divides the strides by the element's size as unsigned numbers.
            address = _capsule_pointer(capsule, b"dltensor") + _STRIDES_OFFSET
            strides = ctypes.POINTER(ctypes.c_int64).from_address(address)
            for axis, stride in enumerate(array.strides):
                strides[axis] = stride // array.itemsize
        return capsule


class Tvm(Library):
    def empty_like(self, array: Any, shape: tuple[int, ...], dtype: str | None) -> Any:
        if "tvm" not in sys.modules:
            return super().empty_like(array, shape, dtype)
        return sys.modules["tvm"].runtime.empty(shape, dtype or str(array.dtype), array.device)

    def export(self, name: str, array: Any) -> Any:
        return array
