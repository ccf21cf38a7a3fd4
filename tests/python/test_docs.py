"""Runs the Python examples of the README and the docs."""

import importlib.util
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import tvm
from tvm_runtime import HAS_COMPILER

import tvm_cudnn
from tvm_cudnn import cli

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
IS_SIGNATURE = re.compile(r"[(,]\s*\*,")
# What an example needs, by what it mentions.
NEEDS = {
    "PyTorch": (r"\btorch\b|\(model\.", lambda: importlib.util.find_spec("torch")),
    "onnx": (r"model\.onnx|\bModel\(", lambda: importlib.util.find_spec("onnx")),
    "ONNX Runtime": (r"onnxruntime", lambda: importlib.util.find_spec("onnxruntime")),
    "CuPy": (r"\bcupy\b", lambda: importlib.util.find_spec("cupy")),
    "TVM's compiler": (r"\bmod\b|backend=.tvm_cudnn|\bModel\(", lambda: HAS_COMPILER),
    "a GPU": (r"\bcupy\b|\.cuda\b|device=.cuda", tvm_cudnn.cuda_available),
    "the reader's weights or export": (r"\(weights\)|\bload\w*\(", lambda: False),
}


def examples():
    for page in PAGES:
        blocks = re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S)
        blocks = [block for block in blocks if not IS_SIGNATURE.search(block)]
        for count in range(1, len(blocks) + 1):
            yield pytest.param(blocks[:count], id=f"{page.name}-{count}")


def lacks(block):
    return [name for name, (sign, has) in NEEDS.items() if re.search(sign, block) and not has()]


def compiler_names():
    """What the pages take for granted once they have introduced it."""
    relax, builder = tvm.relax, tvm.relax.BlockBuilder()
    x = relax.Var("x", relax.TensorType((32, 3, 224, 224), "float32"))
    w = relax.const(np.ones((4, 3, 3, 3), "float32"))
    with builder.function("main", [x]):
        with builder.dataflow():
            y = builder.emit_output(relax.op.nn.relu(relax.op.nn.conv2d(x, w)))
        builder.emit_func_output(y)
    target = tvm.target.Target({"kind": "cuda", "arch": "sm_90", "libs": ["cudnn"]})
    return {"relax": relax, "mod": builder.get(), "target": target}


def readers_model(block):
    """What an example takes the reader to have."""
    names = {}
    if "(model." in block:
        import torch

        names |= {"model": torch.nn.Conv2d(3, 4, 3), "x": torch.randn(32, 3, 8, 8), "torch": torch}
    if re.search(r"model\.onnx|\bModel\(", block):
        import onnx

        text = """<ir_version: 8, opset_import: ["": 17]>
            g (float[1, 3, 8, 8] input) => (float[1, 1, 8, 8] y)
            <float[1, 3, 1, 1] w = {1, 2, 3}> { y = Conv(input, w) }"""
        onnx.save(onnx.parser.parse_model(text), "model.onnx")
        names["images"] = [np.ones((1, 3, 8, 8), "float32")]
    if "Model(" in block:
        assert cli.main(["compile", "model.onnx", "-o", "model", "--device", "cpu"]) == 0
        names["image"] = np.ones((1, 3, 8, 8), "float32")
    return names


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
    for block in blocks:
        if not lacks(block):
            names |= readers_model(block)
            exec(block, names)
