"""Offloaded graphs compute what Relax says they do."""

import ml_dtypes
import numpy as np
import pytest
import reference

pytest.importorskip("tvm.relax", reason="needs TVM's compiler")

import tvm
from graphs import (
    assert_same_results,
    batch_norm,
    compile_for_cuda,
    emit,
    graph,
    inner_operations,
    offload,
    operations,
    plugin_calls,
    random,
    run,
    weight,
)
from trial import last_report
from tvm import relax
from tvm.relax import op
from tvm_runtime import run_graph

FILTER_LAYOUTS = {
    "NCW": "OIW",
    "NCHW": "OIHW",
    "NCDHW": "OIDHW",
    "NWC": "OWI",
    "NHWC": "OHWI",
    "NDHWC": "ODHWI",
}


@pytest.mark.parametrize("layout", FILTER_LAYOUTS)
def test_every_attribute_reaches_its_own_axis(layout):
    rank, last = len(layout) - 2, layout.endswith("C")
    stride, dilation = (2, 1, 3)[:rank], (1, 2, 1)[:rank]
    before, after = (0, 2, 1)[:rank], (3, 1, 2)[:rank]
    x, w, bias = random((2, 4, *(7, 8, 9)[:rank]), (6, 2, *(3, 2, 1)[:rank]), (6, *[1] * rank))
    if last:
        x, w, bias = np.moveaxis(x, 1, -1).copy(), np.moveaxis(w, 1, -1).copy(), bias.ravel()
    conv = (op.nn.conv1d, op.nn.conv2d, op.nn.conv3d)[rank - 1]

    def body(x, w, bias):
        y = conv(x, w, stride, before + after, dilation, 2, layout, FILTER_LAYOUTS[layout])
        return op.nn.relu(y + bias)

    mod = offload(graph(body, x, w, bias))
    padding = list(zip(before, after, strict=True))
    want = reference.conv(x, w, stride, padding, dilation, groups=2, channels_last=last)
    assert operations(mod) == ["plugin:bias+relu"]
    assert reference.relative_error(run(mod, x, w, bias), np.maximum(want + bias, 0)) < 1e-6


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(np.float16, 1e-3), (ml_dtypes.bfloat16, 8e-3), (np.float64, 1e-14)]
)
def test_other_types_are_offloaded_and_kept(dtype, tolerance):
    x, w = random((1, 4, 6, 6), (4, 4, 3, 3), dtype=dtype)
    mod = offload(graph(lambda x, w: op.nn.conv2d(x, w, padding=1) + x, x, w))
    got = run(mod, x, w)
    want = reference.conv(x, w, padding=1) + x.astype(np.float64)
    assert operations(mod) == ["plugin:residual"]
    assert got.dtype == dtype
    assert reference.relative_error(got, want) < tolerance


def test_a_constant_filter_is_prepared_and_only_a_fixed_shape_recurs():
    x, w = random((2, 3, 9, 11), (5, 3, 3, 3))
    constant = offload(graph(lambda x: op.nn.conv2d(x, relax.const(w)), x))
    assert "prepared=true recurs=true" in constant.script()
    assert "prepared" not in offload(graph(op.nn.conv2d, x, w)).script()
    assert reference.relative_error(run(constant, x), reference.conv(x, w)) < 1e-5
    assert "prepared=true" in str(last_report("cpu").problem)


def test_one_executable_serves_any_batch_height_and_width():
    n, height, width = (tvm.tirx.Var(name, "int64") for name in "nhw")
    (w,) = random((4, 4, 3, 3))

    def body(x):
        return op.nn.relu(op.nn.conv2d(x, relax.const(w), padding=1) + x)

    mod = offload(graph(body, relax.TensorType((n, 4, height, width), "float32")))
    assert inner_operations(mod) == ["plugin:residual+relu"]
    executable = tvm.compile(mod, "llvm")
    for x in random((1, 4, 5, 6), (3, 4, 7, 4)):
        want = np.maximum(reference.conv(x, w, padding=1) + x, 0)
        assert reference.relative_error(run_graph(executable, tvm.cpu(), x), want) < 1e-6


@pytest.mark.parametrize("in_place", [False, True])
def test_reused_memory_never_puts_an_output_over_a_live_input(in_place):
    x, w = random((1, 4, 6, 6), (4, 4, 3, 3))
    w /= 6

    def body(x, w):
        for _ in range(4):
            view = op.reshape(op.reshape(op.tanh(x), (4, 36)), (1, 4, 6, 6))
            x = op.nn.conv2d(op.nn.conv2d(view, w, padding=1), w, padding=1) + view
        return x

    mod = offload(graph(body, x, w))
    if in_place:
        mod = relax.transform.DataflowUseInplaceCalls()(mod)
    want = x
    for _ in range(4):
        view = np.tanh(want)
        want = reference.conv(reference.conv(view, w, padding=1), w, padding=1) + view
    assert reference.relative_error(run(mod, x, w), want) < 1e-5


def test_convolutions_in_branches_outside_dataflow_blocks_are_offloaded():
    x, w = random((1, 4, 6, 6), (4, 4, 3, 3))
    flag = relax.Var("flag", relax.TensorType((), "bool"))
    data = relax.Var("x", relax.TensorType(x.shape, "float32"))
    builder = relax.BlockBuilder()
    with builder.function("main", [flag, data]):
        first = builder.emit(op.nn.conv2d(data, relax.const(w), padding=1))
        rectified = builder.emit(op.nn.relu(first))
        second = op.nn.relu(op.nn.conv2d(first, relax.const(w), padding=1))
        builder.emit_func_output(relax.If(flag, second, rectified))
    mod = offload(builder.get())
    y = reference.conv(x, w, padding=1)
    assert [name for name in operations(mod) if name != "permute_dims"] == [
        "plugin:",
        "relu",
        "plugin:relu",
    ]
    for taken, want in ((True, reference.conv(y, w, padding=1)), (False, y)):
        assert reference.relative_error(run(mod, np.array(taken), x), np.maximum(want, 0)) < 1e-6


def test_a_function_with_an_assertion_gets_the_whole_strategy():
    (x,) = random((1, 4, 6, 6))
    data = relax.Var("x", relax.TensorType(x.shape, "float32"))
    builder = relax.BlockBuilder()
    with builder.function("main", [data], pure=False):
        y = builder.emit(op.nn.conv2d(data, weight(4, 4, 3, 3)))
        builder.emit(op.assert_op(relax.const(True)))
        builder.emit_func_output(op.nn.conv2d(op.nn.relu(batch_norm(y, 4)), weight(4, 4, 3, 3)))
    mod = offload(builder.get())
    assert operations(mod) == [
        "assert_op",
        "permute_dims",
        "plugin:bias+relu",
        "plugin:",
        "permute_dims",
    ]
    assert_same_results(mod, builder.get(), x)


def test_symbolic_extents_pass_through_pads_pools_and_dense_layers():
    n, height, width = (tvm.tirx.Var(name, "int64") for name in "nhw")

    def body(x):
        y = op.nn.conv2d(op.nn.pad(x, [0, 0, 0, 0, 0, 1, 0, 1]), weight(4, 3, 3, 3), 2)
        y = emit(op.nn.max_pool2d(y, 3, strides=2, padding=1))
        z = emit(op.permute_dims(op.nn.conv2d(y, weight(4, 4, 3, 3), padding=1), (0, 2, 3, 1)))
        rows = emit(op.linear(op.reshape(z, (-1, 4)), weight(4, 4), weight(4)))
        return op.permute_dims(op.reshape(rows, z.ty.shape), (0, 3, 1, 2)) + y

    mod = graph(body, relax.TensorType((n, 3, height, width), "float32"))
    rewritten = offload(mod)
    assert inner_operations(rewritten) == [
        "plugin:",
        "max_pool2d",
        "plugin:",
        "plugin:bias+residual",
    ]
    assert_same_results(rewritten, mod, *random((2, 3, 13, 10)))


def test_the_pass_keeps_its_input_and_is_idempotent():
    mod = graph(lambda x, w: op.nn.relu(op.nn.conv2d(x, w)), *random((1, 4, 6, 6), (4, 4, 3, 3)))
    once = offload(mod)
    assert operations(mod) == ["conv2d", "relu"]
    tvm.ir.assert_structural_equal(offload(once), once)


@pytest.mark.parametrize(
    ("x_type", "w_type", "y_type"),
    [
        ("float32", "float16", "float32"),
        ("float16", "bfloat16", "float32"),
        ("float32", "float32", "float64"),
    ],
)
def test_mixed_types_are_widened_and_never_rounded(x_type, w_type, y_type):
    (x,), (w,) = random((1, 4, 6, 6), dtype=x_type), random((4, 4, 3, 3), dtype=w_type)
    got = run(offload(graph(lambda x, w: op.nn.conv2d(x, w, out_dtype=y_type), x, w)), x, w)
    assert got.dtype == y_type
    assert reference.relative_error(got, reference.conv(x, w)) < 8 * np.finfo(y_type).eps


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize(
    ("data", "kernel", "out"),
    [
        ("NHWC", "HWIO", "NHWC"),
        ("NHWC", "OIHW", "NCHW"),
        ("NCHW", "OHWI", "NCHW"),
        ("NWCH", "WOHI", "CHWN"),
    ],
)
def test_any_order_of_axes_is_offloaded(data, kernel, out, constant):
    x, w = random((2, 4, 6, 7), (6, 2, 3, 2))
    want = reference.conv(x, w, (1, 2), [(0, 2), (1, 0)], groups=2)
    x, w = np.einsum(f"NCHW->{data}", x).copy(), np.einsum(f"OIHW->{kernel}", w).copy()

    def body(x, filters=None):
        filters = relax.const(w) if constant else filters
        return op.nn.conv2d(x, filters, (1, 2), (0, 1, 2, 0), 1, 2, data, kernel, out)

    arrays = [x] if constant else [x, w]
    mod = offload(graph(body, *arrays))
    assert inner_operations(mod) == ["plugin:"]
    assert reference.relative_error(run(mod, *arrays), np.einsum(f"NCHW->{out}", want)) < 1e-6


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize("layout", FILTER_LAYOUTS)
def test_a_transposed_convolution_takes_every_attribute_and_an_epilogue(layout, constant):
    rank, last = len(layout) - 2, layout.endswith("C")
    stride, dilation, extra = (3, 1, 2)[:rank], (1, 2, 1)[:rank], (2, 0, 1)[:rank]
    before, after = (0, 2, 1)[:rank], (1, 1, 0)[:rank]
    x, w, scale = random((2, 4, *(4, 5, 3)[:rank]), (4, 3, *(3, 2, 2)[:rank]), (6, *[1] * rank))
    shape, padding = (2, 6, *(13, 4, 6)[:rank]), list(zip(before, after, strict=True))
    want = reference.conv_backward_data(x, w, shape, stride, padding, dilation, groups=2)
    want = np.maximum(want * scale + scale, 0)
    if last:
        x, w, want = (np.moveaxis(array, 1, -1).copy() for array in (x, w, want))
    scale = relax.const(scale.ravel() if last else scale)
    conv = (op.nn.conv1d_transpose, op.nn.conv2d_transpose, op.nn.conv3d_transpose)[rank - 1]
    kernel = FILTER_LAYOUTS[layout].translate(str.maketrans("OI", "IO"))

    def body(x, filters=None):
        filters = relax.const(w) if constant else filters
        y = conv(x, filters, stride, before + after, extra, dilation, 2, layout, kernel)
        return op.nn.relu(y * scale + scale)

    arrays = [x] if constant else [x, w]
    mod = offload(graph(body, *arrays))
    assert inner_operations(mod) == ["plugin:bias+relu" if constant else "plugin:scale+bias+relu"]
    assert reference.relative_error(run(mod, *arrays), want) < 1e-6


@pytest.mark.parametrize("batch", [2, tvm.tirx.Var("m", "int64")])
def test_a_cast_that_makes_two_batches_agree_is_kept(batch):
    symbolic = relax.TensorType((tvm.tirx.Var("n", "int64"), 4, 5, 5), "float32")

    def body(x, other):
        y = emit(op.nn.relu(op.nn.conv2d(x, weight(4, 4, 3, 3), padding=1)))
        y = relax.BlockBuilder.current().match_cast(y, symbolic)
        return y + op.nn.conv2d(other, weight(4, 4, 1, 1))

    mod = graph(body, relax.TensorType((batch, 4, 5, 5), "float32"), symbolic)
    assert_same_results(offload(mod), mod, *random((2, 4, 5, 5), (2, 4, 5, 5)))
    assert plugin_calls(compile_for_cuda(mod)) == 2
