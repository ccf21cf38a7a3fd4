"""A converter sees only a node's arguments and the importer's builder, so PyTorch is not needed."""

from types import SimpleNamespace

import numpy as np
import pytest
import reference

pytest.importorskip("tvm.relax", reason="needs TVM's compiler")

from graphs import emit, graph, offload, random, run
from tvm import relax
from tvm.relax import op

from tvm_cudnn.relax import pytorch_converters


def convert(name, *args, **kwargs):
    importer = SimpleNamespace(
        block_builder=relax.BlockBuilder.current(), retrieve_args=lambda node: node.args
    )
    return pytorch_converters()[name](SimpleNamespace(args=args, kwargs=kwargs), importer)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_model_keeps_its_own_type(dtype):
    x, w, bias, dense = random((2, 4, 5, 5), (4, 2, 3, 3), (4,), (4, 4), dtype=dtype)

    def body(x, w, bias, dense):
        y = convert("convolution.default", x, w, bias, [2], [1, 0], [1, 1], False, [0], 2)
        y = convert("convolution.default", y, w, None, [2, 2], [0], [1], True, [1, 0], 2)
        y = emit(op.astype(op.mean(op.astype(y, "float64"), [2, 3]), dtype))
        y = convert("mm.default", y, dense)
        return convert("addmm.default", bias, y, dense, alpha=2, beta=3)

    y = reference.conv(x, w, 2, [1, 0], groups=2) + bias[:, None, None]
    y = reference.conv_backward_data(y, w, (2, 4, 8, 5), 2, groups=2).mean((2, 3))
    got = run(offload(graph(body, x, w, bias, dense)), x, w, bias, dense)
    assert got.dtype == dtype
    want = 2 * y @ dense @ dense + 3 * bias.astype(np.float64)
    assert reference.relative_error(got, want) < 20 * np.finfo(dtype).eps
