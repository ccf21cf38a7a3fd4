"""Prepared filters."""

import ctypes
import gc

import numpy as np
import pytest
import reference
import tvm_ffi
from tensors import TOLERANCES, poisoned, put, random
from trial import last_report

import tvm_cudnn

X, W = random((2, 24, 9, 20), "float16", 1), random((40, 24, 3, 3), "float16", 2)
WANT = reference.conv(X, W, padding=1)
LAYER = "n=2 c=24 k=40 size=9x20 filter=3x3 pad=1 dtype=float16"


def assert_right(device, w, want=WANT, x=X, function=tvm_cudnn.conv):
    out = poisoned(want.shape, "float16", device)
    function(put(x, device), w, padding=1, out=out)
    assert reference.relative_error(out.numpy(), want) < TOLERANCES["float16"]


def test_a_handle_keeps_the_values_that_it_was_given(device):
    w = put(W, device)
    handle = tvm_cudnn.prepare(w)
    assert (handle.shape, handle.dtype) == (W.shape, "float16")
    assert tvm_cudnn.prepare(handle) is handle
    w.copyfrom(-W)
    assert_right(device, handle)
    assert_right(device, w, -WANT)
    dy = random(WANT.shape, "float16", 3)
    dx = reference.conv_backward_data(dy, W, X.shape, padding=1)
    assert_right(device, handle, dx, dy, tvm_cudnn.conv_transpose)


def test_a_new_handle_never_meets_the_values_of_a_freed_one(device):
    for factor in (1, -1, 2):
        assert_right(device, tvm_cudnn.prepare(put(W * factor, device)), WANT * factor)


def test_views_and_packed_calls_work():
    handle = tvm_cudnn.prepare(np.flip(np.moveaxis(np.moveaxis(W, 1, -1).copy(), -1, 1), 0))
    out = poisoned(WANT.shape, "float16", "cpu")
    tvm_ffi.get_global_func("tvm_cudnn.conv.forward")("pad=1", put(X, "cpu"), handle, out)
    assert reference.relative_error(out.numpy(), WANT[:, ::-1]) < TOLERANCES["float16"]


def test_pytorchs_tensors_work_in_either_memory_format(device):
    torch = pytest.importorskip("torch")
    for order in (torch.contiguous_format, torch.channels_last):
        x, w = (torch.from_numpy(each).to(device, memory_format=order) for each in (X, W))
        y = tvm_cudnn.conv(x, tvm_cudnn.prepare(torch.nn.Parameter(w)), padding=1)
        assert reference.relative_error(y.cpu().numpy(), WANT) < TOLERANCES["float16"]
        assert "prepared=true" in str(last_report(device).problem)


def test_a_handle_has_its_own_entry_but_falls_back_on_the_plain_filters(device, tmp_path):
    with tvm_cudnn.settings(plan_dir=tmp_path):
        plain = tvm_cudnn.explain(LAYER, device)
        handle = tvm_cudnn.prepare(put(W, device))
        with tvm_cudnn.settings(plan_store="require"):
            assert_right(device, handle)
        served = last_report(device)
        assert (served.source, served.plan) == ("stored", plain.plan)
        assert_right(device, handle)
        assert last_report(device).source == "tuned"
        assert last_report(device).problem == tvm_cudnn.Problem.parse(f"{LAYER} prepared=true")


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda: tvm_cudnn.prepare(3), TypeError, "w must be an array"),
        (lambda: tvm_cudnn.prepare(W[0, 0]), ValueError, "w has 2 axes"),
        (lambda: tvm_cudnn.prepare(W[:0]), ValueError, "w has shape 0x24x3x3"),
        (lambda: tvm_cudnn.prepare(W.astype("uint16")), TypeError, "w's type"),
        (lambda: tvm_cudnn.conv(X, W, padding=1, out=tvm_cudnn.prepare(WANT)), TypeError, "out"),
    ],
)
def test_bad_input_names_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.gpu
def test_every_plan_is_right_with_more_plans_than_a_handle_keeps_forms_for():
    handle = tvm_cudnn.prepare(put(W, "cuda"))
    with tvm_cudnn.settings(tuning_budget_ms=60000, runtime_fusion=False):
        report = tvm_cudnn.explain(f"{LAYER} prepared=true", "cuda")
    ids = [each.id for each in report.candidates if each.time_us is not None]
    ours = [id for id in ids if id.startswith("kernels:")]
    assert ours
    for plan in ours + [id for id in ids if "channels_last/" in id][:6]:
        with tvm_cudnn.settings(plan=plan, verify=False):
            assert_right("cuda", handle)
            assert_right("cuda", handle)


def owner_of(address):
    """The driver's status: 0 while the address is allocated."""
    base, size = ctypes.c_uint64(), ctypes.c_size_t()
    driver = ctypes.CDLL("libcuda.so.1")
    return driver.cuMemGetAddressRange_v2(
        *map(ctypes.byref, (base, size)), ctypes.c_uint64(address)
    )


@pytest.mark.gpu
def test_the_memory_goes_with_the_handle():
    handle = tvm_cudnn.prepare(put(random((512, 512, 3, 3), "float16", 1), "cuda"))
    address = handle.__tvm_ffi_object__().data_ptr()
    assert owner_of(address) == 0
    del handle
    gc.collect()
    assert owner_of(address) != 0


@pytest.mark.gpu
def test_a_handles_first_use_may_be_in_a_capture():
    torch = pytest.importorskip("torch")
    x, w = (torch.from_numpy(array).cuda() for array in (X, W))
    handle, graph = tvm_cudnn.prepare(w), torch.cuda.CUDAGraph()
    with tvm_cudnn.settings(plan_store="off"), torch.cuda.graph(graph):
        y = tvm_cudnn.conv(x, handle, padding=1)
    y.fill_(np.nan)
    graph.replay()
    assert reference.relative_error(y.cpu().numpy(), WANT) < TOLERANCES["float16"]
