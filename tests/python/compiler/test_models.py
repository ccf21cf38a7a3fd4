"""Whole models on the GPU against PyTorch. networks/build_models.py exports them."""

import os
from pathlib import Path

import catalog
import exports
import pytest
import tvm

pytestmark = pytest.mark.gpu


@pytest.fixture
def folder(name):
    folder = os.environ.get("TVM_CUDNN_TEST_MODELS")
    if not folder or not Path(folder, name).is_dir():
        pytest.skip(f"TVM_CUDNN_TEST_MODELS names no folder with an export of {name}")
    return Path(folder)


@pytest.mark.parametrize("name", catalog.MODELS)
def test_a_model_matches_pytorch_when_captured_and_when_replayed_on_new_inputs(name, folder):
    import expected

    model = exports.load(folder / name / exports.WITH_PLUGIN, tvm.cuda())
    shapes = catalog.MODELS[name].shapes
    wanted = {shape: expected.outputs(name, folder, shape) for shape in shapes}
    # TVM captures in the first call at each shape, and the second round returns to each.
    # A replay follows a call with another input, whose results a stale buffer would repeat.
    calls = [(shape, seed) for _ in range(2) for shape in shapes for seed in expected.SEEDS]
    inputs = [tvm.runtime.tensor(catalog.images(*call), tvm.cuda()) for call in calls]
    for (shape, seed), x in zip(calls, inputs, strict=True):
        got = [y.numpy() for y in model(x)]
        mismatch = catalog.mismatch(got, wanted[shape][seed], wanted[shape][1 - seed])
        print(f"{name} {shape}, input {seed}: mismatch {mismatch:.1e}")
        assert mismatch <= catalog.TOLERANCE
