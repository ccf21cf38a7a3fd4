"""`tvm-cudnn compile`, and `tune`, `run` and `profile` on its folder."""

import json
import shutil
import sys

import numpy as np
import pytest

pytest.importorskip("tvm.relax", reason="needs TVM's compiler")
pytest.importorskip("onnx")

import model_folders
import onnx
import reference
from model_folders import assert_right, image, save
from onnx_cases import model_of
from processes import output_of, run

import tvm_cudnn
from tvm_cudnn import cli, deploy


@pytest.fixture
def command(capfd, device):
    return model_folders.runner(capfd, device)


@pytest.fixture
def on_cpu(capfd):
    return model_folders.runner(capfd, "cpu")


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    path = tmp_path_factory.mktemp("compiled")
    words = ["compile", save(path / "m.onnx"), "-o", path / "model", "--device", "cpu"]
    assert cli.main(list(map(str, words))) == 0
    return path / "model"


@pytest.fixture
def folder(compiled, tmp_path):
    return shutil.copytree(compiled, tmp_path / "model")


def results_of(command, folder, x, *flags):
    np.save(folder.parent / "x.npy", x)
    files = f"input.1={folder.parent / 'x.npy'}", "--output", folder.parent / "y.npz"
    command("run", folder, "--input", *files, *flags)
    with np.load(folder.parent / "y.npz") as saved:
        return saved["features"], saved["file"]


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(None, 5e-3), ("float16", 5e-3), ("bfloat16", 4e-2)]
)
def test_a_compiled_folder_is_tuned_and_right(command, tmp_path, dtype, tolerance):
    external = {"save_as_external_data": True, "size_threshold": 0}
    flags = ["--dtype", dtype] if dtype else []
    facts = command(
        "compile", save(tmp_path / "m.onnx", **external), "-o", tmp_path / "a b", "--json", *flags
    )
    assert facts["layers"] == 2 and facts["tuned"].startswith("2 problems")
    layers = tvm_cudnn.read_workload(tmp_path / "a b/workload.txt")
    assert {layer.problem.dtype for layer in layers} == {dtype or "float32"}
    moved = (tmp_path / "a b").rename(tmp_path / "moved")
    assert_right(results_of(command, moved, image(), "--plan-store", "require"), image(), tolerance)
    modes = {path.stat().st_mode for path in [moved / "manifest.json", *moved.glob("plans/*")]}
    assert len(modes) == 1


def test_a_symbolic_model_is_tuned_for_each_size_given(command, tmp_path):
    folder = tmp_path / "model"
    assert "symbolic" in command("compile", save(tmp_path / "m.onnx", "n, 3, h, w"), "-o", folder)
    assert "--shape input.1=" in command("tune", folder, status=2)
    assert "cannot have the shape [1, 4, 9, 9]" in command(
        "tune", folder, "--shape", "input.1=1x4x9x9", status=2
    )
    sizes = "--shape", "input.1=1x3x9x14", "--shape", "input.1 = (3, 3, 16, 7)"
    assert len(command("tune", folder, *sizes, "--json")) == 4
    for x in (image(1, 3, 9, 14), image(3, 3, 16, 7)):
        assert_right(results_of(command, folder, x, "--plan-store", "require"), x)
    other = "--shape", "input.1=1x3x20x20"
    assert "plan_store is require" in command(
        "run", folder, *other, "--plan-store", "require", status=1
    )
    assert command("run", folder, *other, "--json")[1]["shape"] == [1, 5, 8, 8]


def test_a_size_that_the_model_computes_is_tuned_or_named(capfd, on_cpu, tmp_path):
    text = """g (float[1, 3, h, 12] x) => (float[1, 6, a, b] y, float[1, 6, c, d] z)
        <int64[1] zero = {0}, int64[1] two = {2}, int64[1] three = {3}> {
        shape = Shape(x)
        h = Gather(shape, two)
        less = Sub(three, h)
        half = Div(less, two)
        pads = Concat<axis = 0>(half, zero)
        cropped = Pad(x, pads, , two)
        y = Conv(cropped, w)
        part = Slice(x, zero, half, two)
        z = Conv(part, w)
    }"""
    onnx.save(model_of(text, w=image(6, 3, 3, 3)), tmp_path / "m.onnx")
    on_cpu("compile", tmp_path / "m.onnx", "-o", tmp_path / "m")
    assert cli.main(["tune", str(tmp_path / "m"), "--shape", "x=1x3x20x12"]) == 0
    printed = capfd.readouterr()
    assert "size=12x12" in printed.out  # -17 / 2 rounds to -8.
    assert "only a run can tell the sizes of 1 layers, such as 'z'" in printed.err


def test_a_shape_fixes_a_symbolic_model(on_cpu, tmp_path):
    model = save(tmp_path / "m.onnx", "n, 3, h, w")
    facts = on_cpu("compile", model, "-o", tmp_path / "m", "--shape", "input.1=4X3X8X8", "--json")
    assert facts["inputs"] == "'input.1' (float32, [4, 3, 8, 8])"


def test_a_host_without_the_compiler_tunes_runs_and_profiles(folder):
    shutil.rmtree(folder / "plans")
    for name, sign in [("tune", "The plans are in"), ("run", "features"), ("profile", "a call")]:
        words = sys.executable, "-m", "tvm_cudnn.cli", name, folder
        assert sign in output_of(*words, TVM_USE_RUNTIME_LIB="1")


@pytest.mark.skipif(tvm_cudnn.cuda_available(), reason="needs a host without a GPU")
def test_compiling_for_a_gpu_needs_none(capfd, tmp_path):
    command = model_folders.runner(capfd, "cuda")
    facts = command("compile", save(tmp_path / "m.onnx"), "-o", tmp_path / "m", "--json")
    assert "no GPU" in facts["tuned"] and "no GPU" in facts["checked"]
    assert len(tvm_cudnn.read_workload(tmp_path / "m/workload.txt")) == 2
    error = command("run", tmp_path / "m", status=1)
    assert tvm_cudnn._core.why_no_cuda() in error and "--device cpu" in error
    on_cpu = model_folders.runner(capfd, "cpu")
    assert "was compiled for cuda" in on_cpu("run", tmp_path / "m", status=2)


def test_a_profile_has_each_layer_and_the_kernels_between(command, tmp_path):
    command("compile", save(tmp_path / "m.onnx"), "-o", tmp_path / "m")
    ceilings = "--peak-tflops", 1, "--peak-gbps", 10
    run = command("profile", tmp_path / "m", "--json", "--chart", tmp_path / "a.svg", *ceilings)
    layers = [row for row in run["layers"] if row["kind"] == "convolution"]
    assert len(layers) == 2 < len(run["layers"]) and layers[1]["name"] == "/head/$x^$ é"
    assert not any(row["name"].startswith("tvm_cudnn.") for row in run["layers"])
    assert all(row["plan"] and "filter=3x3" in row["problem"] for row in layers)
    # 480 inputs, 360 weights and 120 outputs of four bytes each, at 10 GB/s.
    assert layers[1]["floor_us"] == pytest.approx(960 * 4 / 10e3)
    assert sum(row["share"] for row in run["layers"]) == pytest.approx(1)
    assert "/head/$x^$ é" in (tmp_path / "a.svg").read_text()
    assert "samples a second" in command("profile", tmp_path / "m")


def test_only_a_folder_of_its_own_is_replaced(on_cpu, folder, tmp_path):
    other = save(tmp_path / "other.onnx", last="Neg")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/manifest.json").write_text("{}")
    for target in (tmp_path / "mine", other):
        assert "did not make it" in on_cpu("compile", other, "-o", target, status=2)
    (folder / "notes.txt").touch()
    assert "'notes.txt'" in on_cpu("compile", other, "-o", folder, status=2)
    (folder / "notes.txt").unlink()

    on_cpu("compile", other, "-o", folder, "--arch", "sm_9", status=2)
    earlier = deploy.Model(folder)
    assert_right(earlier(image()), image())
    on_cpu("compile", other, "-o", folder)
    features, negated = results_of(on_cpu, folder, image())
    want = -reference.conv(features, model_folders.WEIGHTS["v"])
    assert reference.relative_error(negated, want) < 1e-5
    assert not list(tmp_path.glob(".*"))


def _cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    return path


def _without_weights(path):
    save(path, save_as_external_data=True, size_threshold=0, location="weights.bin")
    return path.with_name("weights.bin")


@pytest.mark.parametrize(
    ("make", "flags", "cause"),
    [
        (lambda path: None, [], "does not exist"),
        (lambda path: path.touch(), [], "m.onnx is empty"),
        (save, ["--dtype", "fp16"], "float16 or bfloat16"),
        (lambda path: _cut(save(path)), [], "not a whole ONNX model"),
        (lambda path: _without_weights(path).unlink(), [], "weights.bin"),
        (lambda path: _cut(_without_weights(path)), [], "not a whole ONNX model"),
        (lambda path: save(path, last="NonZero"), [], "NonZero"),
        (lambda path: save(path, ""), [], "input.1"),
        (save, ["--shape", "image=1x3x8x8"], "'image'"),
        (save, ["--shape", "1x3x8x8"], "NAME="),
        (save, ["--shape", "input.1=0x3x8x8"], "from 1"),
        (save, ["--shape", "input.1=1x4x8x8"], "channel"),
    ],
)
def test_a_bad_model_gets_one_line_and_leaves_nothing(on_cpu, tmp_path, make, flags, cause):
    make(tmp_path / "m.onnx")
    before = set(tmp_path.iterdir())
    assert cause in on_cpu("compile", tmp_path / "m.onnx", "-o", tmp_path / "m", *flags, status=2)
    assert set(tmp_path.iterdir()) == before


def _edit(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda folder: _edit(folder, tvm_cudnn_model=2, inputs=None), "format 2"),
        (lambda folder: _edit(folder, inputs=[{}]), "name"),
        (lambda folder: _cut(folder / "manifest.json"), "manifest.json"),
        (lambda folder: (folder / "manifest.json").unlink(), "not a folder made by"),
        (lambda folder: _cut(*folder.glob("*.so")), "bytes, not"),
        (lambda folder: next(folder.glob("*.so")).unlink(), "cannot read its library"),
    ],
)
def test_a_damaged_folder_gets_one_line(on_cpu, folder, spoil, cause):
    spoil(folder)
    for name in ("run", "tune", "profile"):
        assert cause in on_cpu(name, folder, status=2)


def test_a_wrong_input_gets_one_line(on_cpu, folder, tmp_path):
    for name, x in {"small": image(1, 3, 12, 10), "wide": image().astype("f8")}.items():
        np.save(tmp_path / name, x)
    np.save(tmp_path / "cut", image())
    for flag, cause in [
        (f"input.1={tmp_path}/small.npy", "cannot have the shape [1, 3, 12, 10]"),
        (f"input.1={tmp_path}/wide.npy", "float64"),
        (f"input.1={_cut(tmp_path / 'cut.npy')}", "as a .npy file"),
        (f"input.1={tmp_path}/absent.npy", "absent.npy"),
        (f"x={tmp_path}/small.npy", "no input 'x'"),
    ]:
        assert cause in on_cpu("run", folder, "--input", flag, status=2)
    assert ".npz" in on_cpu("run", folder, "--output", tmp_path / "y.npy", status=2)
    assert "tvm-cudnn compile" in on_cpu("tune", save(tmp_path / "m.onnx"), status=2)


def test_the_result_is_checked_against_onnx_runtime(on_cpu, tmp_path):
    pytest.importorskip("onnxruntime")
    for shape in ("2, 3, 12, 10", "n, 3, h, w"):
        facts = on_cpu("compile", save(tmp_path / "m.onnx", shape), "-o", tmp_path / "m", "--json")
        assert facts["checked"].endswith("of ONNX Runtime")
    noisy = "compile", save(tmp_path / "m.onnx", last="RandomNormalLike"), "-o", tmp_path / "noise"
    assert "'file' differs from ONNX Runtime's" in on_cpu(*noisy, status=1)
    assert not (tmp_path / "noise").exists()
    on_cpu(*noisy, "--no-check")


@pytest.mark.parametrize("flags", [[], ["--shape", "input=3x4x9x9"]])
def test_an_exported_program_compiles(command, tmp_path, flags):
    torch = pytest.importorskip("torch")
    network = torch.nn.Sequential(torch.nn.Conv2d(4, 6, 3), torch.nn.Mish()).eval()
    batch = ({0: torch.export.Dim("n")},)
    program = torch.export.export(network, (torch.zeros(2, 4, 9, 9),), dynamic_shapes=batch)
    torch.export.save(program, tmp_path / "m.pt2")
    facts = command("compile", tmp_path / "m.pt2", "-o", tmp_path / "m", "--json", *flags)
    assert facts["checked"].endswith("of PyTorch") and ("symbolic" in facts["tuned"]) != bool(flags)
    x = torch.randn(3, 4, 9, 9)
    y = deploy.Model(tmp_path / "m")(x.to(memory_format=torch.channels_last))
    torch.testing.assert_close(y, network(x), atol=5e-3, rtol=0)
    error = command("compile", _cut(tmp_path / "m.pt2"), "-o", tmp_path / "m", status=2)
    assert "not a whole exported program" in error


def test_a_folder_checks_a_programs_sizes_without_the_compiler(command, tmp_path):
    torch = pytest.importorskip("torch")
    batch = ({0: torch.export.Dim("n", max=8)},)
    network = torch.nn.Conv2d(4, 6, 3)
    program = torch.export.export(network, (torch.zeros(2, 4, 9, 9),), dynamic_shapes=batch)
    torch.export.save(program, model := tmp_path / "m.pt2")
    fits, too_large, condition = "input=8x4x9x9", "input=9x4x9x9", "input.shape[0] <= 8"
    assert condition in command(
        "compile", model, "-o", tmp_path / "m", "--shape", too_large, status=2
    )
    command("compile", model, "-o", tmp_path / "m")
    assert "require" not in command("profile", tmp_path / "m", "--shape", fits)
    words = sys.executable, "-m", "tvm_cudnn.cli", "run", tmp_path / "m", "--shape"
    assert "[8, 6, 7, 7]" in output_of(*words, fits, TVM_USE_RUNTIME_LIB="1")
    (error,) = run(*words, too_large, TVM_USE_RUNTIME_LIB="1").stderr.splitlines()
    assert condition in error
