"""A convolution plugin for Apache TVM. Importing it registers its packed functions."""

import importlib
from types import ModuleType

from tvm_cudnn import _load_ffi  # noqa: F401 - loads the registry's library, which _core links
from tvm_cudnn._arrays import Prepared
from tvm_cudnn._chain import conv_chain
from tvm_cudnn._conv import (
    conv,
    conv_backward_data,
    conv_backward_filter,
    conv_transpose,
    prepare,
)
from tvm_cudnn._core import Candidate, Chain, Environment, Layer, Problem, Report
from tvm_cudnn._runtime import (
    cuda_available,
    cudnn_version,
    explain,
    read_workload,
    release_memory,
    reports,
)
from tvm_cudnn._settings import configure, current_settings, settings
from tvm_cudnn._tvm import register

__version__ = "0.1.0"
__all__ = [
    "Candidate",
    "Chain",
    "Environment",
    "Layer",
    "Prepared",
    "Problem",
    "Report",
    "configure",
    "conv",
    "conv_backward_data",
    "conv_backward_filter",
    "conv_chain",
    "conv_transpose",
    "cuda_available",
    "cudnn_version",
    "current_settings",
    "explain",
    "prepare",
    "read_workload",
    "register",
    "release_memory",
    "reports",
    "settings",
]

register()


def __getattr__(name: str) -> ModuleType:
    # Only these need apache-tvm and PyTorch, so they are imported on first use.
    if name in ("relax", "torch"):
        return importlib.import_module(f"tvm_cudnn.{name}")
    raise AttributeError(f"module 'tvm_cudnn' has no attribute {name!r}")
