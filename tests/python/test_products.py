"""The packed functions for attention and batched products: views, and calls that are refused."""

import numpy as np
import pytest
import tvm_ffi
from tensors import poisoned, put, random

import tvm_cudnn  # noqa: F401


def call(name, *args):
    return tvm_ffi.get_global_func(f"tvm_cudnn.{name}")(*args)


def zeros(*shape, dtype="float32"):
    return np.zeros(shape, dtype)


@pytest.mark.parametrize("features", [32, 60, 64, 128, 512])
def test_attention_needs_no_compiler(features, device):
    q, k, v = (random((2, 3, n, features), "float16", n + i) for i, n in enumerate((70, 45, 45)))
    y = poisoned(q.shape, "float16", device)
    call("attention", "scale=0.125", *(put(each, device) for each in (q, k, v)), y)
    weights = np.exp(q.astype("f8") @ k.astype("f8").swapaxes(-1, -2) / 8)
    np.testing.assert_allclose(y.numpy(), weights / weights.sum(-1, keepdims=True) @ v, atol=1e-2)


def test_a_view_names_part_of_a_tensor():
    whole, b = (np.random.default_rng(0).normal(size=s).astype("f4") for s in ((6, 10), (6, 4)))
    y = np.full((3, 4), np.nan, "f4")
    call("matmul", tvm_ffi.Shape([2, 3, 6, 1, 10]), whole, b, y)
    np.testing.assert_allclose(y, whole[:, 2:5].T.astype("f8") @ b, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "args", "cause"),
    [
        ("matmul", (zeros(2, 3), zeros(4, 5), zeros(2, 5)), r"axis -2 of .* must match"),
        ("matmul", (zeros(2, 3), zeros(3, 5, dtype="f2"), zeros(2, 5)), "is float16, but"),
        ("matmul", (zeros(3), zeros(3, 5), zeros(1, 5)), "needs at least two"),
        ("matmul", (*[zeros(3, 3)] * 3,), "y overlaps"),
        ("matmul", (tvm_ffi.Shape([1, 2, 3, 3, 1]), zeros(6), zeros(3, 5), zeros(2, 5)), "view"),
        ("attention", ("heads=2", *(zeros(2, 4) for _ in range(4))), "keys are scale and causal"),
        ("attention", ("scale=big", *(zeros(2, 4) for _ in range(4))), "not a finite float32"),
        ("attention", ("", *(zeros(2, 4) for _ in range(3)), zeros(3, 2), zeros(2, 4)), "bias"),
    ],
)
def test_a_wrong_call_names_its_cause(name, args, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        call(name, *args)
