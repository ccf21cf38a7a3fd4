"""Convolutions that stay with TVM."""

import numpy as np
import pytest
import reference

pytest.importorskip("tvm.relax", reason="needs TVM's compiler")

import tvm
from graphs import compile_for_cuda, graph, offload, operations, plugin_calls, random, run, weight
from tvm import relax
from tvm.relax import op

from tvm_cudnn.relax import OffloadConvolutions, left_to_tvm


def single(dtype="float32", w_dtype=None, height=4, **attrs):
    x = relax.TensorType((1, 4, height, 4), dtype)
    w = relax.TensorType((4, 4, 4, 4), w_dtype or dtype)
    return graph(lambda x, w: op.nn.relu(op.nn.conv2d(x, w, **{"padding": 2, **attrs})), x, w)


LEFTOVERS = {
    "the data type int8": single(dtype="int8", out_dtype="int16"),
    "the filter type int8": single(w_dtype="int8", out_dtype="float32"),
    "the output type int32": single(out_dtype="int32"),
    "is negative": single("float16", padding=(-1, 0, 2, 0)),
}
# TVM's own lowering refuses some of these too, so only the report is checked.
ODDITIES = {
    "the layout NCHW2c splits an axis": single(out_layout="NCHW2c"),
    "the H axis of a NCHW tensor is empty": single(height=0),
    "a shape is unknown": graph(op.nn.conv2d, *[relax.TensorType(ndim=4)] * 2),
}


@pytest.mark.parametrize("reason", [*LEFTOVERS, *ODDITIES])
def test_a_leftover_is_untouched_and_has_its_reason(reason):
    mod = (LEFTOVERS | ODDITIES)[reason]
    (leftover,) = left_to_tvm(mod)
    assert reason in leftover.reason
    tvm.ir.assert_structural_equal(offload(mod), mod)


@pytest.mark.parametrize("reason", LEFTOVERS)
def test_a_leftover_still_compiles_for_cuda(reason):
    assert plugin_calls(compile_for_cuda(LEFTOVERS[reason])) == 0


def test_a_float16_product_of_two_activations_still_compiles_for_cuda():
    mod = graph(op.matmul, *[relax.TensorType((2, 16, 16), "float16")] * 2)
    assert plugin_calls(compile_for_cuda(mod)) == 0


def test_a_dense_layer_on_an_empty_sequence_gives_an_empty_result():
    x = np.zeros((2, 0, 4), np.float32)
    assert run(offload(graph(lambda x: op.linear(x, weight(3, 4)), x)), x).shape == (2, 0, 3)


def mixed(x, w):
    y = op.nn.conv2d(x, w, padding=1)
    return op.nn.conv2d(y.astype("int32"), w.astype("int32"))


def test_offloaded_and_leftover_convolutions_share_a_graph():
    x, w = (array.round() for array in random((1, 4, 6, 6), (4, 4, 3, 3)))
    mod = offload(graph(mixed, x, w))
    want = reference.conv(reference.conv(x, w, padding=1), w)
    assert operations(mod) == ["plugin:", "astype", "astype", "conv2d"]
    assert reference.relative_error(run(mod, x, w), want) < 1e-6


def test_require_names_the_leftover_and_its_reason():
    mod = graph(mixed, *random((1, 4, 6, 6), (4, 4, 3, 3)))
    with pytest.raises(ValueError, match=r"main: gv = relax\.nn\.conv2d: the data type int32"):
        OffloadConvolutions(require=True)(mod)


def test_require_passes_when_nothing_is_left():
    assert left_to_tvm(single()) == []
    assert operations(OffloadConvolutions(require=True)(single())) == ["plugin:relu"]


def test_an_int8_convolution_keeps_relaxs_wrapping():
    x, w = np.full((1, 1, 1, 4), 10, np.int8), np.full((1, 1, 1, 4), 5, np.int8)
    mod = graph(lambda x, w: op.nn.conv2d(x, w, data_layout="NHWC", kernel_layout="OHWI"), x, w)
    assert run(offload(mod), x, w).item() == 200 - 256


def test_a_convolution_that_another_backend_took_is_left_to_it():
    wildcard = relax.dpl.wildcard
    pattern = "other.conv2d", relax.dpl.is_op("relax.nn.conv2d")(wildcard(), wildcard())
    mod = relax.transform.FuseOpsByPattern([pattern], annotate_codegen=True)(single())
    (leftover,) = left_to_tvm(mod)
    assert "another pass owns" in leftover.reason
    tvm.ir.assert_structural_equal(offload(mod), mod)
