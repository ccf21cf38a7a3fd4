"""PyTorch's tensors as operands. tvm-ffi itself puts their calls on PyTorch's current stream."""

import contextlib
import functools
from contextlib import AbstractContextManager
from typing import Any

import torch
import tvm_ffi
from torch import Tensor
from torch.autograd import forward_ad

from tvm_cudnn import _arrays, _settings

# The public wrappers of these would add microseconds to each call.
_increment_version = torch._C._increment_version
_cudnn_is_deterministic = torch._C._get_cudnn_deterministic
_all_is_deterministic = torch._C._get_deterministic_algorithms
# It reflects the older allow_tf32 too, whose own getter raises once the two have been mixed.
_fp32_precision = torch._C._get_fp32_precision_getter
_PLAIN = frozenset([Tensor, torch.nn.Parameter])


def _demands(tensor: Tensor) -> dict[str, str]:
    """The settings that PyTorch's flags call for. They only ever make ours stricter."""
    demands = {}
    if _cudnn_is_deterministic() or _all_is_deterministic():
        demands["deterministic"] = "true"
    if tensor.dtype is torch.float32 and _fp32_precision("cuda", "conv") != "tf32":
        demands["allow_tf32"] = "false"
    return demands


@functools.lru_cache(maxsize=4096)
def _strides_like(*layouts: tuple[int, ...]) -> list[int]:
    return _arrays.strides_like(*layouts)


class PyTorch(_arrays.Library):
    def empty_like(self, array: Any, shape: tuple[int, ...], dtype: str | None) -> Any:
        if array.layout is not torch.strided:
            raise TypeError(f"the input is a {array.layout} tensor, not a dense one")
        strides = _strides_like(array.shape, array.stride(), shape)
        return array.new_empty_strided(shape, strides, dtype=dtype and getattr(torch, dtype))

    def export(self, name: str, array: Any) -> Any:
        is_dual = torch._C._is_fwd_grad_enabled() and forward_ad.unpack_dual(array)[1] is not None
        if is_dual or (array.requires_grad and torch.is_grad_enabled()):
            raise ValueError(
                f"{name} requires a gradient, which this function would drop: "
                "use tvm_cudnn.torch, or detach it"
            )
        if name != "out":
            return array.resolve_neg()
        if array.is_neg():
            raise ValueError("out is a negated view, which DLPack cannot describe")
        # Autograd must notice if it has saved the values that are about to be overwritten.
        _increment_version((array,))
        return array

    def dense(self, array: Any) -> Any:
        fits = array.is_contiguous() and array.data_ptr() % _arrays.MODEL_ALIGNMENT == 0
        return array if fits else array.clone(memory_format=torch.contiguous_format)

    def adopt(self, tensor: Any, like: Any) -> Any:
        return torch.from_dlpack(tensor)

    def stream_of(self, array: Any) -> AbstractContextManager[object]:
        stream = torch.cuda.current_stream(array.device).cuda_stream
        return tvm_ffi.use_raw_stream(tvm_ffi.device("cuda", array.device.index), stream)

    def call_directly(self, packed: tvm_ffi.Function, spec: str, arrays: tuple[Any, ...]) -> bool:
        for array in arrays:
            if type(array) not in _PLAIN:
                if type(array) is not _arrays.Prepared or array is arrays[-1]:
                    return False
            elif (array.requires_grad and torch.is_grad_enabled()) or array.is_neg():
                return False
        if forward_ad._current_level >= 0:
            return False
        _increment_version((array,))
        if demands := _demands(arrays[0]):
            with _settings.including(demands):
                packed(spec, *arrays)
        else:
            packed(spec, *arrays)
        return True

    def context(self, array: Any) -> AbstractContextManager[object]:
        demands = _demands(array)
        return _settings.including(demands) if demands else contextlib.nullcontext()
