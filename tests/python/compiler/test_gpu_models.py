"""Compiled models on the GPU: built on the spot, or from scripts/bundle if there is no compiler."""

import os

import numpy as np
import pytest
import reference
import tvm
from tvm_runtime import HAS_COMPILER, bundled_models, gpu, gpu_arch, run_graph
from upstream_cases import CASES, run_case, tolerance

pytestmark = pytest.mark.gpu

EGYPTIAN_CAT = 285


def load(path):
    gpu()
    return tvm.runtime.load_module(str(path))


@pytest.fixture(scope="module")
def small_models(tmp_path_factory):
    if not HAS_COMPILER:
        return bundled_models()
    from export_models import export_small

    folder = tmp_path_factory.mktemp("models")
    export_small(folder, gpu_arch())
    return folder


@pytest.fixture
def resnet_folder(tmp_path):
    if not HAS_COMPILER:
        if not (bundled_models() / "resnet18.so").exists():
            pytest.skip("the bundle was made without resnet18")
        return bundled_models()
    if os.environ.get("TVM_CUDNN_TEST_DOWNLOADS") != "1":
        pytest.skip("downloads weights: set TVM_CUDNN_TEST_DOWNLOADS=1")
    pytest.importorskip("timm")
    from export_models import export_resnet

    export_resnet(tmp_path, gpu_arch())
    return tmp_path


def test_the_plugin_runs_between_tvms_own_kernels(small_models):
    rng = np.random.default_rng(0)
    shapes = (2, 8, 9, 9), (8, 8, 3, 3), (8, 1, 1)
    x, w, bias = (rng.normal(size=shape).astype(np.float32) for shape in shapes)
    calls = []
    got = run_graph(load(small_models / "tiny.so"), gpu(), x, w, bias, calls=calls)
    y = reference.conv(np.tanh(x), w, padding=[(0, 2), (1, 1)])
    assert len(calls) == 1
    assert reference.relative_error(got, np.maximum(y + bias + x, 0).sum(axis=3)) < 2e-3


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_tvms_conv_forward_matches_the_reference(small_models, case):
    got, want = run_case(load(small_models / "upstream.so"), case, gpu())
    assert reference.relative_error(got, want) <= tolerance(case)


def test_resnet18_in_float16_nhwc_agrees_with_pytorch(resnet_folder):
    image = np.load(resnet_folder / "resnet18_image.npy")
    want = np.load(resnet_folder / "resnet18_pytorch_logits.npy")
    calls = []
    got = run_graph(load(resnet_folder / "resnet18.so"), gpu(), image, calls=calls)
    error = reference.relative_error(got, want)
    print(f"ResNet-18: top label {got.argmax()}, relative L2 error {error:.1e}")
    assert calls == [("NHWC", "float16")] * 21
    assert got.argmax() == want.argmax() == EGYPTIAN_CAT
    assert error < 1e-2
