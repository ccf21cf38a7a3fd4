"""A small ONNX model with two outputs, its NumPy reference, and the command that compiles it."""

import json

import numpy as np
import onnx
import reference
from onnx import numpy_helper, parser

from tvm_cudnn import cli

_RANDOM = np.random.default_rng(0)
WEIGHTS = {
    name: (_RANDOM.standard_normal(shape) / 4).astype(np.float32)
    for name, shape in {"w": (8, 3, 3, 3), "b": (8,), "v": (5, 8, 3, 3)}.items()
}


def save(path, shape="2, 3, 12, 10", last="Softmax<axis=1>", **options):
    model = parser.parse_model(f"""
        <ir_version: 9, opset_import: ["" : 17]>
        g (float[{shape}] x) => (float[?, 8, ?, ?] features, float[?, 5, ?, ?] file) {{
            c = Conv<strides=[2, 2], pads=[1, 1, 1, 1]>(x, w, b)
            features = Relu(c)
            d = Conv(features, v)
            file = {last}(d)
        }}""")
    model.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in WEIGHTS.items())
    model.graph.input[0].name = model.graph.node[0].input[0] = "input.1"
    model.graph.node[2].name = "/head/$x^$ é"
    onnx.save(model, path, **options)
    return path


def expected(x):
    sums = reference.conv(x, WEIGHTS["w"], 2, 1) + WEIGHTS["b"][:, None, None]
    features = np.maximum(sums, 0)
    return features, np.exp(reference.log_softmax(reference.conv(features, WEIGHTS["v"]), 1))


def assert_right(got, x, tolerance=5e-3):
    for ours, theirs in zip(got, expected(x), strict=True):
        assert reference.relative_error(ours, theirs) < tolerance


def image(*shape):
    return np.random.default_rng(1).standard_normal(shape or (2, 3, 12, 10), np.float32)


def runner(capfd, device):
    """Runs the command, checks its status, and gives what it printed. An error is one line."""

    def run(*words, status=0):
        got = cli.main([*map(str, words), "--device", device])
        printed = capfd.readouterr()
        assert got == status, printed
        if status:
            assert printed.err.count("\n") == 1, printed.err
            return printed.err
        return json.loads(printed.out) if "--json" in words else printed.out

    return run
