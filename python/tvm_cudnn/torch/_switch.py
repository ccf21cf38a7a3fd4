"""Sends PyTorch's own CUDA convolutions to the plugin."""

import contextlib
import functools
import threading
import warnings
from collections.abc import Iterator

import torch

from tvm_cudnn import _core

_lock = threading.Lock()
_is_on = False
_open_blocks = 0


@functools.cache
def _spend_override_warning() -> None:
    """PyTorch warns once of a replaced kernel. From C++ that would go straight to stderr."""
    with warnings.catch_warnings(), torch.library._scoped_library("aten", "IMPL") as library:
        warnings.simplefilter("ignore")
        library.impl("convolution_backward", torch.library.fallthrough_kernel, "CUDA")


def _set(is_on: bool, open_blocks: int) -> None:
    global _is_on, _open_blocks
    # Without CUDA there is no convolution to take, and the same script should still run.
    if torch.version.cuda is not None and torch.cuda.is_available():
        wanted = is_on or open_blocks > 0
        if wanted and (reason := _core.why_no_cuda()) is not None:
            raise RuntimeError(f"tvm_cudnn cannot use the GPU: {reason}")
        if wanted:
            _spend_override_warning()
        _core.route_pytorch("cuda", wanted)
    _is_on, _open_blocks = is_on, open_blocks


def enable() -> None:
    """From now on, PyTorch's CUDA convolutions and their gradients run on the plugin.

    It holds for every thread. Switch while no other is running a convolution.
    """
    with _lock:
        _set(True, _open_blocks)


def disable() -> None:
    """Undoes `enable`. An `enabled` block that is open still holds until it ends."""
    with _lock:
        _set(False, _open_blocks)


@contextlib.contextmanager
def enabled() -> Iterator[None]:
    """`enable` for a block. A backward pass runs on the plugin only if it is in the block too."""
    with _lock:
        _set(_is_on, _open_blocks + 1)
    try:
        yield
    finally:
        with _lock:
            _set(_is_on, _open_blocks - 1)
