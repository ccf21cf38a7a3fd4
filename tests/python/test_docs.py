"""Runs the examples of the README and the docs."""

import importlib.util
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
import tvm
from processes import output_of
from tvm_runtime import HAS_COMPILER, gpu

import tvm_cudnn
from tvm_cudnn import _core, cli, deploy

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
IS_SIGNATURE = re.compile(r"[(,]\s*\*,")
# Other lines install the plugin, or start scripts that have tests of their own.
IS_COMMAND = re.compile(r"tvm-cudnn |layer=|export TVM_CUDNN_PLAN")
LAYER = "n=1 c=8 k=8 size=6x6 filter=3x3 layout=NHWC dtype=float16\n"
# What an example needs, by what it mentions.
NEEDS = {
    "PyTorch": (r"\btorch\b|\(model\.", lambda: importlib.util.find_spec("torch")),
    "onnx": (r"model\.onnx|\bModel\(", lambda: importlib.util.find_spec("onnx")),
    "ONNX Runtime": (r"onnxruntime", lambda: importlib.util.find_spec("onnxruntime")),
    "CuPy": (r"\bcupy\b", lambda: importlib.util.find_spec("cupy")),
    "TVM's compiler": (
        r"\bmod\b|backend=.tvm_cudnn|\bModel\(|deploy\.| compile ",
        lambda: HAS_COMPILER,
    ),
    "a GPU": (r"\bcupy\b|tvm-cudnn bench", tvm_cudnn.cuda_available),
    "matplotlib": (r"--chart", lambda: importlib.util.find_spec("matplotlib")),
}


def blocks_in(page, language):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S)
    return [text for tag, text in blocks if tag == language]


def examples():
    for page in PAGES:
        blocks = [block for block in blocks_in(page, "python") if not IS_SIGNATURE.search(block)]
        for count in range(1, len(blocks) + 1):
            yield pytest.param(blocks[:count], id=f"{page.name}-{count}")


def sessions():
    for page in PAGES:
        for count, block in enumerate(blocks_in(page, "sh"), 1):
            if lines := list(filter(IS_COMMAND.match, block.splitlines())):
                yield pytest.param("\n".join(lines), id=f"{page.name}-{count}")


def lacks(block):
    return [name for name, (sign, has) in NEEDS.items() if re.search(sign, block) and not has()]


def small_module(has_weight_parameter=False):
    relax, builder = tvm.relax, tvm.relax.BlockBuilder()
    x = relax.Var("x", relax.TensorType((2, 3, 8, 8), "float32"))
    w = relax.const(np.ones((4, 3, 3, 3), "float32"))
    w = relax.Var("w", w.ty) if has_weight_parameter else w
    with builder.function("main", [x, w][: 1 + has_weight_parameter], {"num_input": 1}):
        with builder.dataflow():
            y = builder.emit_output(relax.op.nn.relu(relax.op.nn.conv2d(x, w)))
        builder.emit_func_output(y)
    return builder.get()


def compiler_names():
    """What the pages take for granted once they have introduced it."""
    target = tvm.target.Target({"kind": "cuda", "arch": "sm_90", "libs": ["cudnn"]})
    return {"relax": tvm.relax, "mod": small_module(), "target": target}


def save_onnx_model():
    import onnx

    text = """<ir_version: 8, opset_import: ["": 17]>
        g (float[1, 3, 8, 8] input) => (float[1, 1, 8, 8] y)
        <float[1, 3, 1, 1] w = {1, 2, 3}> { y = Conv(input, w) }"""
    onnx.save(onnx.parser.parse_model(text), "model.onnx")
    np.save("image.npy", np.ones((1, 3, 8, 8), "float32"))


def readers_model(block):
    """What an example takes the reader to have."""
    names = {}
    if "(model." in block:
        import torch

        names |= {"model": torch.nn.Conv2d(3, 4, 3), "x": torch.randn(32, 3, 8, 8), "torch": torch}
    if re.search(r"model\.onnx|\bModel\(", block):
        save_onnx_model()
        names["images"] = [np.load("image.npy")]
    if "Model(" in block:
        assert cli.main(["compile", "model.onnx", "-o", "model", "--device", "cpu"]) == 0
        names["image"] = np.load("image.npy")
    if "(weights)" in block:
        shapes = (2, 3, 8, 8), (4, 3, 3, 3)
        x, w = (tvm.runtime.tensor(np.ones(each, "float32"), tvm.cuda()) for each in shapes)
        names |= {"mod": small_module(has_weight_parameter=True), "x": x, "weights": [w]}
    if "deploy.load(" in block:
        assert cli.main(["tune", "workload.txt", "--plan-dir", "plans"]) == 0
        names |= {"deploy": deploy, "image": np.ones((2, 3, 8, 8), "float32")}
    return names


def let_modules_run(monkeypatch, is_exported):
    """For examples that run a module on `tvm.cuda()`. Without a GPU, the CPU takes its place."""
    if tvm_cudnn.cuda_available():
        gpu()
        if is_exported:
            monkeypatch.setenv("TVM_COMPILE_FORCE_FALLBACK", "1")
        return
    build = tvm.compile

    def build_for_the_cpu(mod, _target):
        with tvm.transform.PassContext():
            return build(tvm_cudnn.relax.OffloadConvolutions()(mod), "llvm")

    monkeypatch.setattr(tvm, "compile", build_for_the_cpu)
    monkeypatch.setattr(tvm, "cuda", tvm.cpu)


def switch_off():
    if "tvm_cudnn.torch" in sys.modules:
        tvm_cudnn.torch.disable()


@pytest.mark.parametrize("blocks", list(examples()))
def test_an_example_runs_after_those_above_it(blocks, tmp_path, monkeypatch, request):
    if lacking := lacks(blocks[-1]):
        pytest.skip(f"needs {' and '.join(lacking)}")
    monkeypatch.chdir(tmp_path)
    before = tvm_cudnn.current_settings()
    request.addfinalizer(lambda: tvm_cudnn.configure(**before))
    request.addfinalizer(switch_off)
    names = {"tvm": tvm, "tvm_cudnn": tvm_cudnn, "Path": Path}
    names |= compiler_names() if HAS_COMPILER else {}
    if HAS_COMPILER and any("tvm.cuda()" in block for block in blocks):
        let_modules_run(monkeypatch, "deploy.load(" in blocks[-1])
    for block in blocks:
        if not lacks(block):
            names |= readers_model(block)
            exec(block, names)


@pytest.mark.parametrize("commands", list(sessions()))
def test_a_block_of_commands_succeeds(commands, tmp_path, monkeypatch):
    """On one small layer for each workload file."""
    if lacking := lacks(commands):
        pytest.skip(f"needs {' and '.join(lacking)}")
    monkeypatch.chdir(tmp_path)
    if "model.onnx" in commands:
        save_onnx_model()
    workloads = (path.relative_to(ROOT) for path in ROOT.glob("benchmarks/workloads/**/*.txt"))
    for path in (Path("workload.txt"), *workloads):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(LAYER)
    device = "" if tvm_cudnn.cuda_available() else "--device cpu"
    command = f'tvm-cudnn() {{ {shlex.quote(sys.executable)} -m tvm_cudnn.cli "$@" {device}; }}'
    assert output_of("bash", "-ec", f"{command}\n{commands}", TVM_CUDNN_PLAN_DIR=tmp_path / "store")


def test_the_problem_lines_parse():
    blocks = [block for block in blocks_in(ROOT / "docs/problems.md", "") if " k=" in block]
    assert [len(_core.parse_workload(block, "the page")) for block in blocks] == [1, 1]


def test_the_denylist_is_read(tmp_path):
    (text,) = blocks_in(ROOT / "docs/tuning.md", "json")
    (tmp_path / "denylist.json").write_text(text)
    assert cli.main(["run", LAYER, "--denylist", str(tmp_path / "denylist.json")]) == 0
