"""examples/deploy, step by step as docs/deployment.md gives it, with only TVM's runtime."""

import sys
from pathlib import Path

import numpy as np
import pytest
import reference
import tvm
from processes import EXAMPLES, build_with_cmake, output_of, run
from tvm_runtime import HAS_COMPILER, bundled_models

import tvm_cudnn
from tvm_cudnn import deploy

EXAMPLE = EXAMPLES / "deploy"
RUNTIME_ONLY = {"TVM_USE_RUNTIME_LIB": "1"}


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(scope="module")
def export(device, tmp_path_factory):
    if not HAS_COMPILER:
        if device == "cpu":
            pytest.skip("needs TVM's compiler")
        return bundled_models() / "deploy"
    from export_models import export_example

    folder = tmp_path_factory.mktemp("export")
    export_example(folder, device)
    return folder


@pytest.fixture(scope="module")
def plans(export, device, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plans")
    tune = sys.executable, "-m", "tvm_cudnn.cli", "tune", export / "workload.txt"
    output_of(*tune, "--device", device, "--plan-dir", folder, **RUNTIME_ONLY)
    return folder


@pytest.fixture(scope="module")
def cpp_program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cpp")
    build_with_cmake(EXAMPLE, folder, f"-DTVM_LIBRARY_DIR={Path(tvm.__file__).parent / 'lib'}")
    return folder / "run"


@pytest.fixture(params=["python", "cpp"])
def program(request, export):
    if request.param == "python":
        return [sys.executable, EXAMPLE / "run.py"]
    return [request.getfixturevalue("cpp_program")]


def contents(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_the_export_runs_from_the_stored_plans_and_nowhere_else(
    program, export, plans, device, tmp_path
):
    model, image, before = export / "model.so", export / "image.bin", contents(plans)
    printed = output_of(*program, model, plans, image, device, **RUNTIME_ONLY)
    scores = np.array(printed.split(), np.float32)
    assert reference.relative_error(scores, np.load(export / "scores.npy")) < 5e-3
    assert contents(plans) == before

    untuned = run(*program, model, tmp_path, image, device, **RUNTIME_ONLY)
    assert untuned.returncode == 1
    assert "plan_store is require" in untuned.stderr
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_an_image_of_the_wrong_size_is_named(program, export, device, tmp_path):
    model, text = export / "model.so", export / "workload.txt"
    result = run(*program, model, tmp_path, text, device, **RUNTIME_ONLY)
    assert result.returncode == 1
    assert "workload.txt is not an image of 12288 bytes" in result.stderr


def test_a_missing_export_is_named(tmp_path):
    with pytest.raises(ValueError, match=r"absent\.so is not a file"):
        deploy.load(tmp_path / "absent.so", tvm.cpu())


@pytest.mark.parametrize("path", [__file__, tvm_cudnn._core.__file__], ids=["text", "library"])
def test_a_file_that_is_no_export_is_named(path):
    with pytest.raises(RuntimeError, match=f"cannot load .*{Path(path).name} on cpu"):
        deploy.load(path, tvm.cpu())


@pytest.mark.skipif(tvm_cudnn.cuda_available(), reason="needs a host without a GPU")
def test_without_a_gpu_loading_and_compiling_say_why():
    with pytest.raises(RuntimeError, match=r"cannot use a GPU: \w"):
        deploy.load(__file__, tvm.cuda())
    program = (
        "import tvm, tvm_cudnn;"
        "tvm.get_global_func('tvm_cudnn.deploy.register_kernel_compiler')();"
        "tvm.get_global_func('tvm_callback_cuda_compile')('')"
    )
    reason = f"cannot compile TVM's kernels: {tvm_cudnn._core.why_no_cuda()}"
    assert reason in run(sys.executable, "-c", program, **RUNTIME_ONLY).stderr
