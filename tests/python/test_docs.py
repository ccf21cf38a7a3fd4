"""Runs the Python examples of the README and the docs."""

import importlib.util
import re
from pathlib import Path

import numpy as np
import pytest
import tvm
from tvm_runtime import HAS_COMPILER

import tvm_cudnn

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
IS_SIGNATURE = re.compile(r"[(,]\s*\*,")
# What an example needs, by what it mentions.
NEEDS = {
    "PyTorch": (r"\btorch\b", lambda: importlib.util.find_spec("torch")),
    "CuPy": (r"\bcupy\b", lambda: importlib.util.find_spec("cupy")),
    "TVM's compiler": (r"\bmod\b|backend=.tvm_cudnn", lambda: HAS_COMPILER),
    "a GPU": (r"\bcupy\b|\.cuda\b|device=.cuda", tvm_cudnn.cuda_available),
    "the reader's model or data": (
        r"\(model\.|\(weights\)|\(image\b|\bModel\(|\bload\w*\(",
        lambda: False,
    ),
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


@pytest.mark.parametrize("blocks", list(examples()))
def test_an_example_runs_after_those_above_it(blocks, tmp_path, monkeypatch, request):
    if lacking := lacks(blocks[-1]):
        pytest.skip(f"needs {' and '.join(lacking)}")
    monkeypatch.chdir(tmp_path)
    before = tvm_cudnn.current_settings()
    request.addfinalizer(lambda: tvm_cudnn.configure(**before))
    names = {"tvm": tvm, "tvm_cudnn": tvm_cudnn, "Path": Path}
    names |= compiler_names() if HAS_COMPILER else {}
    for block in blocks:
        if not lacks(block):
            exec(block, names)
