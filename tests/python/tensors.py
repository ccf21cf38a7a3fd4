"""Random operands as TVM tensors, which exist on both devices and in every type."""

import ml_dtypes  # noqa: F401 - teaches NumPy bfloat16
import numpy as np
import tvm
from tvm_runtime import gpu

# Relative L2 error against float64. float32 may run as TF32.
TOLERANCES = {"float64": 1e-12, "float32": 1e-3, "float16": 2e-3, "bfloat16": 1.5e-2, "int8": 0}


def random(shape, dtype, seed):
    rng = np.random.default_rng(seed)
    values = rng.integers(-6, 7, shape) if dtype == "int8" else rng.normal(size=shape)
    return values.astype(dtype)


def put(array, device):
    return tvm.runtime.tensor(array, gpu() if device == "cuda" else tvm.cpu())


def poisoned(shape, dtype, device):
    return put(np.full(shape, 77 if "int" in dtype else np.nan).astype(dtype), device)


def shape_of(outer, channels, spatial, channels_last):
    return (outer, *spatial, channels) if channels_last else (outer, channels, *spatial)
