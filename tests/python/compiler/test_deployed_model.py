"""`deploy.Model`, from Python and from C++."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("tvm.relax", reason="needs TVM's compiler")
pytest.importorskip("onnx")

import tvm
import tvm_ffi
from model_folders import assert_right, expected, image, save
from processes import EXAMPLES, build_with_cmake, output_of, run

import tvm_cudnn
from tvm_cudnn import cli, deploy


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(scope="module")
def folder(device, tmp_path_factory):
    path = tmp_path_factory.mktemp("compiled")
    words = ["compile", save(path / "m.onnx", "n, 3, h, w"), "-o", path / "model"]
    assert cli.main([*map(str, words), "--device", device]) == 0
    return path / "model"


def test_inputs_go_by_position_or_name_in_any_order_of_memory(folder):
    model, x = deploy.Model(folder), image()
    assert model.inputs == [("input.1", "float32", ("n", 3, "h", "w"))]
    assert model.outputs == ["features", "file"]
    first = model(x)
    assert all(type(each) is np.ndarray for each in first)
    assert_right(model(**{"input.1": np.asfortranarray(-x)}), -x)
    assert_right(model(x[:, :, ::-1, 1:]), x[:, :, ::-1, 1:])
    assert_right([each.numpy() for each in model(tvm.runtime.tensor(2 * x, model.device))], 2 * x)
    assert_right(first, x)


def test_threads_take_turns(folder):
    model, images = deploy.Model(folder), [image(1 + i % 2, 3, 9, 9) * i for i in range(1, 9)]
    with ThreadPoolExecutor(4) as pool:
        for x, got in zip(images, pool.map(model, images), strict=True):
            assert_right(got, x)


def test_plans_go_to_the_folder_and_the_callers_settings_stay(folder, tmp_path):
    copy, before = shutil.copytree(folder, tmp_path / "copy"), tvm_cudnn.current_settings()
    count = len(list(copy.glob("plans/*")))
    deploy.Model(copy)(image(1, 3, 21, 23))
    assert len(list(copy.glob("plans/*"))) == count + 2
    assert tvm_cudnn.current_settings() == before


@pytest.mark.parametrize(
    ("arrays", "named", "error", "cause"),
    [
        ([], {}, TypeError, "takes 'input.1'.*got 0"),
        ([image(), image()], {}, TypeError, "got 2"),
        ([image()], {"input.1": image()}, TypeError, "twice"),
        ([], {"x": image()}, ValueError, "no input 'x'"),
        ([[1.0]], {}, TypeError, "input.1 must be an array"),
        ([image().astype("f2")], {}, TypeError, "cannot be float16"),
        ([image(3, 8, 8)], {}, ValueError, r"cannot have the shape \[3, 8, 8\]"),
        ([image(1, 3, 2, 2)], {}, ValueError, "filter"),
    ],
)
def test_a_wrong_call_names_the_cause(folder, arrays, named, error, cause):
    with pytest.raises(error, match=cause):
        deploy.Model(folder)(*arrays, **named)


def test_pytorch_tensors_stay_on_their_device_and_stream(folder, device):
    torch = pytest.importorskip("torch")
    model, x = deploy.Model(folder), torch.from_numpy(image()).to(device)
    model(x)
    backend = torch.cuda if device == "cuda" else torch.cpu
    backend.synchronize()
    with backend.stream(backend.Stream()):
        if device == "cuda":
            torch.cuda._sleep(10**8)  # On another stream, the model would read its input too soon.
        got = model((x * 3).to(memory_format=torch.channels_last))
        assert all(each.device == x.device for each in got)
        assert_right([each.cpu().numpy() for each in got], 3 * image())
    with pytest.raises(ValueError, match="requires a gradient"):
        model(x.requires_grad_())


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_cupy_arrays_stay_on_their_stream(folder):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        got = deploy.Model(folder)(cupy.asarray(image())[:, :, 1:])
        assert_right([each.get() for each in got], image()[:, :, 1:])


def test_cpp_runs_the_same_folder(folder, tmp_path, monkeypatch):
    library = Path(tvm.__file__).parent / "lib"
    if library.parents[1] != Path(tvm_ffi.__file__).parents[1]:  # A bundle installs TVM apart.
        monkeypatch.setenv("LD_LIBRARY_PATH", str(library), prepend=":")
    build_with_cmake(EXAMPLES / "deploy", tmp_path, f"-DTVM_LIBRARY_DIR={library}")
    printed = output_of(tmp_path / "model", folder, *"1 3 9 7".split())
    want = np.concatenate([each.ravel() for each in expected(np.ones((1, 3, 9, 7)))])
    np.testing.assert_allclose(np.array(printed.split(), float), want, atol=5e-3)
    for words, cause in [
        ([folder, *"1 4 9 7".split()], "shape"),
        ([tmp_path, "1"], "not a folder"),
    ]:
        failed = run(tmp_path / "model", *words)
        assert failed.returncode == 1 and cause in failed.stderr
