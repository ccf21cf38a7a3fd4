import numpy as np
import pytest
import reference

pytest.importorskip("tvm.relax", reason="needs TVM's compiler")

from graphs import (
    assert_same_results,
    batch_norm,
    emit,
    graph,
    offload,
    operations,
    random,
    run,
    weight,
)
from tvm import relax
from tvm.relax import op

from tvm_cudnn.relax import offload_report, to_bfloat16, to_float16


def bindings(mod):
    return [binding for block in mod["main"].body.blocks for binding in block.bindings]


def convolution_input_types(mod):
    return [
        [str(argument.ty.dtype) for argument in binding.value.args]
        for binding in bindings(mod)
        if isinstance(binding.value, relax.Call) and "conv" in binding.value.op.name
    ]


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("dataflow", [True, False])
def test_a_block_runs_in_float16_with_casts_only_at_its_edges(rank, dataflow):
    x, w, bias = random((2, 4, *[5] * rank), (4, 4, *[3] * rank), (4, *[1] * rank))
    conv = (op.nn.conv1d, op.nn.conv2d, op.nn.conv3d)[rank - 1]

    def body(x):
        y = op.nn.relu(conv(x, relax.const(w), padding=1) + relax.const(bias))
        return op.nn.relu(conv(y, relax.const(w), padding=1) + relax.const(bias) + y)

    mod = graph(body, x)
    half = to_float16(mod if dataflow else relax.transform.ToNonDataflow()(mod))
    assert convolution_input_types(half) == [["float16", "float16"]] * 2
    mod = offload(half)
    edge = ["astype", "permute_dims"]
    assert operations(mod) == [*edge, "plugin:bias+relu", "plugin:bias+residual+relu", *edge]

    got = run(mod, x)
    y = np.maximum(reference.conv(x, w, padding=1) + bias, 0)
    want = np.maximum(reference.conv(y, w, padding=1) + bias + y, 0)
    assert got.dtype == np.float32
    assert reference.relative_error(got, want) < 2e-3


def test_types_do_not_change_unasked():
    x, w = random((1, 4, 5, 5), (4, 4, 3, 3))
    got = run(offload(graph(op.nn.conv2d, x, w)), x, w)
    assert reference.relative_error(got, reference.conv(x, w)) < 1e-6


def test_activations_stay_float16_through_pools_gates_and_residuals():
    def body(x):
        y = emit(op.nn.max_pool2d(op.nn.conv2d(x, weight(8, 4, 3, 3)), 2, strides=2))
        y = emit(op.nn.silu(batch_norm(y, 8)))
        gate = op.sigmoid(op.nn.conv2d(op.mean(y, [2, 3], keepdims=True), weight(8, 8, 1, 1)))
        y = op.concat([y * gate + y, op.nn.avg_pool2d(y, 3, padding=1)], axis=1)
        return op.nn.conv2d(op.image.resize2d(y, (8, 8)), weight(4, 16, 3, 3))

    (x,) = random((2, 4, 10, 10))
    mod = graph(body, x)
    half = offload(to_float16(mod))
    *stored, result = (each for kernel in offload_report(half).kernels for each in kernel.results)
    assert {each.partition("[")[0] for each in stored} == {"float16"}
    assert result == "float32[2, 4, 6, 6]"
    assert_same_results(half, mod, x, tolerance=3e-3)


def test_a_mean_whose_sum_overflows_float16_is_right():
    x, w = np.full((1, 1, 40, 40), 100, np.float32), relax.const(np.ones((2, 1, 1, 1), np.float32))
    mod = to_float16(graph(lambda x: op.mean(op.nn.conv2d(x, w), [2, 3]), x))
    np.testing.assert_array_equal(run(offload(mod), x), [[100, 100]])


def test_batch_norm_is_folded_before_the_weights_are_rounded():
    x, w = random((1, 4, 5, 5), (4, 4, 3, 3))
    tiny = relax.const(w * 1e-9)
    ones, zeros, variance = (relax.const(np.full(4, v, np.float32)) for v in (1, 0, 1e-18))

    def body(x):
        y = op.nn.conv2d(x, tiny)
        return op.nn.batch_norm(y, ones, zeros, zeros, variance, 1, 0.0, training=False)[0]

    got = run(offload(to_float16(graph(body, x))), x)
    assert reference.relative_error(got, reference.conv(x, w)) < 2e-3


@pytest.mark.parametrize(
    "tail",
    [
        lambda y: y * y + y * relax.const(1e6),
        lambda y: op.exp(op.abs(y) + relax.const(12.0)),
        lambda y: (
            relax.const(1.0) / (y * relax.const(0.0) + relax.const(1e-9)) + y * relax.const(1e9)
        ),
    ],
)
def test_what_float16_cannot_hold_stays_float32(tail):
    (x,) = random((1, 4, 5, 5))
    mod = graph(lambda x: tail(emit(op.tanh(op.nn.conv2d(x, weight(4, 4, 3, 3))))), x)
    assert_same_results(offload(to_float16(mod)), mod, x, tolerance=1e-2)


def test_the_half_module_also_builds_without_the_plugin():
    (x,) = random((1, 4, 5, 5))
    mod = graph(lambda x: batch_norm(emit(op.nn.conv2d(x, weight(4, 2, 3, 3), groups=2)), 4), x)
    assert_same_results(to_float16(mod), mod, x, tolerance=2e-3)


def test_casts_that_widen_both_operands_are_absorbed():
    x, w = random((1, 4, 5, 5), (4, 4, 3, 3), dtype="float16")
    mod = graph(lambda x, w: op.nn.conv2d(x.astype("float32"), w.astype("float32")), x, w)
    assert operations(offload(mod)) == ["plugin:"]
    assert "dtype=float16 out_dtype=float32" in offload_report(mod).workload()
    assert_same_results(offload(mod), mod, x, w)


def test_a_function_that_writes_in_place_is_refused():
    mod = graph(lambda x, w: op.nn.conv2d((x + x) * x, w), *random((1, 4, 5, 5), (4, 4, 3, 3)))
    with pytest.raises(ValueError, match="main has an in-place or impure call"):
        to_float16(relax.transform.DataflowUseInplaceCalls()(mod))


def test_instance_norm_is_right_on_more_pixels_than_float16_can_count():
    def body(x):
        y = op.nn.conv2d(x, weight(2, 1, 1, 1))
        return op.nn.instance_norm(y, weight(2), weight(2, seed=1), 1, [2, 3])

    (x,) = random((1, 1, 256, 257))
    assert_same_results(offload(to_float16(graph(body, x))), graph(body, x), x, tolerance=2e-3)


@pytest.mark.parametrize(
    "after",
    [
        lambda y: y * relax.const(1e-7),
        lambda y: y / relax.const(np.full((8, 1, 1), 1e7, "float32")) + weight(8, 1, 1),
        lambda y: op.nn.max_pool2d(op.nn.pad(y, [0] * 4 + [1] * 4, "constant", -1e30), 2),
    ],
    ids=["scale", "divisor", "pad"],
)
def test_a_constant_outside_the_range_of_float16_keeps_its_value(after):
    (x,) = random((1, 4, 6, 6))
    mod = graph(lambda x: after(op.nn.conv2d(x, weight(8, 4, 3, 3))), x)
    assert_same_results(offload(to_float16(mod)), mod, x * 1e4, tolerance=2e-3)


@pytest.mark.parametrize("narrow", [to_float16, to_bfloat16])
@pytest.mark.parametrize(("bias", "scale"), [(1e-6, 1.0), (0.1, 1e-6), (1e-6, 1e-6)])
def test_a_tiny_constant_leaves_a_layer_fused_and_in_16_bits(bias, scale, narrow):
    def body(x):
        x = emit(op.nn.conv2d(x, weight(4, 4, 1, 1)))
        y = op.nn.conv2d(x, weight(4, 4, 1, 1, seed=1)) + relax.const(
            np.full((4, 1, 1), bias, "f4")
        )
        y = y * relax.const(np.linspace(scale, 2 * scale, 4, dtype="f4").reshape(4, 1, 1))
        return op.nn.conv2d(x + y, weight(4, 4, 1, 1))

    (x,) = random((2, 4, 5, 5))
    mod = graph(body, x)
    report = offload_report(narrow(mod))
    assert report.kernels == report.layout_changes
    assert "residual" in report.offloaded[1].fused
    assert "float32" not in str(report.offloaded[1])
    assert_same_results(offload(narrow(mod)), mod, x, tolerance=2e-2)


def test_a_tiny_filter_keeps_its_digits():
    x, w = random((1, 4, 5, 5), (4, 4, 3, 3))
    mod = graph(lambda x: op.nn.conv2d(x, relax.const(w * 1e-8)), x)
    assert "dtype=float16" in str(offload_report(to_float16(mod)).offloaded[0])
    assert_same_results(offload(to_float16(mod)), mod, x, tolerance=3e-3)


def test_linear_attention_may_pass_the_range_of_float16():
    def body(x):
        q, k, v = (
            emit(op.reshape(op.nn.relu(op.nn.conv2d(x, weight(4, 4, 1, 1, seed=seed))), (4, 256)))
            for seed in range(3)
        )
        y = emit(op.matmul(op.matmul(v, op.permute_dims(k)), q))
        return y / (op.sum(y, 0, True) + relax.const(1e-5))

    x = random((1, 4, 16, 16))[0] * 100
    mod = graph(body, x)
    assert_same_results(offload(to_float16(mod)), mod, x, tolerance=1e-2)


@pytest.mark.parametrize(
    "tail",
    [
        lambda y, x: op.nn.relu(y) * relax.const(0.5, "float16") + x,
        lambda y, x: y.astype("float16") + relax.const(np.full((4, 1, 1), 0.25), "float16"),
    ],
)
@pytest.mark.parametrize("sums", ["float16", "float32"])
def test_a_model_in_float16_keeps_its_types(tail, sums):
    def body(x):
        y = op.nn.conv2d(x, weight(4, 4, 3, 3, dtype="float16"), padding=1, out_dtype=sums)
        return tail(emit(y.astype("float16")), x)

    (x,) = random((2, 4, 5, 5), dtype="float16")
    mod = graph(body, x)
    assert_same_results(offload(to_float16(mod)), mod, x, tolerance=5e-3)


def test_converting_twice_is_converting_once():
    def body(x):
        y = op.nn.conv2d(x, weight(4, 4, 3, 3), padding=1) + weight(4, 1, 1) * relax.const(0.1)
        return op.nn.conv2d(op.nn.relu(y) * relax.const(0.5) + x, weight(4, 4, 1, 1))

    (x,) = random((2, 4, 5, 5))
    mod = graph(body, x)
    once, twice = offload(to_float16(mod)), offload(to_float16(to_float16(mod)))
    assert operations(twice) == operations(once)
    assert_same_results(twice, mod, x, tolerance=5e-3)


@pytest.mark.parametrize("function", [to_float16, offload_report])
def test_a_model_that_was_not_imported_is_named(function):
    with pytest.raises(TypeError, match=r"expected an IRModule.*not str"):
        function("model.onnx")
