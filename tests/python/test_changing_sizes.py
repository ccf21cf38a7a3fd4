"""A layer whose size keeps changing."""

import pytest
import reference
import tvm_ffi
from tensors import TOLERANCES, poisoned, put, random
from trial import last_report

import tvm_cudnn


def call(device, width, groups=1, more=""):
    x = random((2, 16, 5, width), "float16", width)
    w = random((16, 16 // groups, 3, 3), "float16", 1)
    want = reference.conv(x, w, padding=1, groups=groups)
    out = poisoned(want.shape, "float16", device)
    forward = tvm_ffi.get_global_func("tvm_cudnn.conv.forward")
    forward(f"pad=1 groups={groups} {more}", put(x, device), put(w, device), out)
    assert reference.relative_error(out.numpy(), want) < TOLERANCES["float16"]
    return last_report(device)


@pytest.mark.parametrize("groups", [1, 16])
def test_a_sixth_size_borrows_a_plan_until_it_keeps_coming_back(device, groups, tmp_path):
    with tvm_cudnn.settings(plan_dir=tmp_path, runtime_fusion=False):
        sources = [call(device, width, groups).source for width in range(20, 28)]
        assert sources == ["tuned"] * 5 + ["borrowed"] * 3
        assert call(device, 28, groups, "recurs=true").source == "tuned"
        assert call(device, 29, groups).plans_timed == 0
        assert tvm_cudnn.explain(last_report(device).problem, device).source == "tuned"
        sources = [call(device, 30, groups).source for _ in range(101)]
        assert sources == ["borrowed"] * 99 + ["tuned"] * 2


@pytest.mark.gpu
def test_without_tuning_further_sizes_share_one_kernel(tmp_path):
    with tvm_cudnn.settings(plan_dir=tmp_path, autotune=False):
        first, *others = (call("cuda", width, groups=16).plan for width in (20, 7, 33, 250))
    assert first.startswith("kernels:grouped:") and "any_size" not in first
    assert len(set(others)) == 1 and "any_size=1" in others[0]
