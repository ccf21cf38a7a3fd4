"""Batch norm, constant scales and zero pads disappear into a convolution."""

import numpy as np
import pytest
import reference

pytest.importorskip("tvm.relax", reason="needs TVM's compiler")

import tvm
from graphs import (
    assert_offloads_to,
    assert_same_results,
    batch_norm,
    emit,
    graph,
    inner_operations,
    offload,
    operations,
    random,
    run,
    weight,
)
from tvm import relax
from tvm.relax import op

from tvm_cudnn.relax import offload_report

(X,) = random((2, 4, 6, 6))
W, BIAS = weight(6, 4, 3, 3), weight(6, seed=1)


def conv(x, w=W):
    return emit(op.nn.conv2d(x, w, out_dtype="float32"))


def biased(x):
    return emit(conv(x) + op.reshape(BIAS, (1, -1, 1, 1)))


def check(body, expected, *arrays):
    assert_offloads_to(body, expected, *(arrays or (X,)))


@pytest.mark.parametrize(
    "body",
    [
        lambda x: batch_norm(conv(x), 6),
        lambda x: batch_norm(biased(x), 6, epsilon=0.5),
        lambda x: batch_norm(biased(x), 6, axis=-3, center=False),
        lambda x: batch_norm(emit(batch_norm(conv(x), 6, scale=False)), 6),
        lambda x: (biased(x) - weight(6, 1, 1)) / weight(6, 1, 1, seed=2) * relax.const(3.0),
    ],
)
def test_constant_scales_and_shifts_become_one_bias(body):
    check(body, ["plugin:bias"])


def test_batch_norm_after_a_filter_that_is_an_input_is_a_scale_and_a_bias():
    check(lambda x, w: batch_norm(conv(x, w), 6), ["plugin:scale+bias"], X, W.value.numpy())


def test_batch_norm_along_another_axis_stays_outside():
    check(lambda x: batch_norm(conv(x), 4, axis=2), ["plugin:", "multiply", "add"])


def test_batch_norm_in_training_is_kept():
    mod = graph(lambda x: batch_norm(conv(x), 6, training=True), X)
    assert "mean" in operations(offload(mod))
    assert_same_results(offload(mod), mod, X)


@pytest.mark.parametrize("first", [conv, biased])
def test_a_convolution_with_a_second_reader_keeps_its_filter(first):
    def body(x):
        y = first(x)
        return batch_norm(y, 6) * y

    check(body, ["plugin:" + "bias" * (first is biased), "multiply", "add", "multiply"])


def test_a_shared_filter_is_scaled_for_each_of_its_uses():
    check(lambda x: batch_norm(conv(x), 6) + conv(x), ["plugin:bias", "plugin:residual"])


def test_a_scale_that_would_overflow_the_filter_is_a_step():
    x = (X / 100).astype(np.float16)
    w = relax.const(W.value.numpy() * 100, "float16")
    mod = offload(graph(lambda x: op.nn.conv2d(x, w) * relax.const(4096, "float16"), x))
    assert inner_operations(mod) == ["plugin:scale(4096.0)"]
    assert reference.relative_error(run(mod, x), reference.conv(x, w.value.numpy()) * 4096) < 1e-3


def test_a_scale_does_not_move_before_a_rounding_that_it_would_overflow():
    def body(x):
        return conv(x).astype("float16").astype("float32") * relax.const(1e6)

    mod = graph(body, X)
    assert_same_results(offload(mod), mod, X, tolerance=1e-3)


@pytest.mark.parametrize(
    ("widths", "attrs", "absorbed"),
    [
        ([0, 0, 0, 0, 0, 1, 2, 3], {}, True),
        ([0, 0, 0, 0, 0, 1, 2, 3], {"pad_value": 1.0}, False),
        ([0, 0, 0, 0, 0, 1, 2, 3], {"pad_mode": "reflect"}, False),
        ([1, 0, 0, 0, 1, 1, 1, 1], {}, False),
    ],
)
def test_only_spatial_zero_pads_are_absorbed(widths, attrs, absorbed):
    def body(x):
        return op.nn.conv2d(op.nn.pad(x, widths, **attrs), W, padding=(1, 0, 0, 2))

    check(body, ["plugin:"] if absorbed else ["pad", "permute_dims", "plugin:"])


def test_weights_that_are_parameters_are_transformed_once_when_lifted():
    def body(x, w, gamma, beta, mean, variance, dense):
        y = op.nn.batch_norm(conv(x, w), gamma, beta, mean, variance, 1, training=False)[0]
        return op.linear(op.mean(op.nn.relu(y), [2, 3]), dense)

    weights = random((6, 4, 3, 3), (6,), (6,), (6,), (6,), (5, 6))
    weights[4] **= 2
    mod = graph(body, X, *weights)
    mod["main"] = mod["main"].with_attr("num_input", 1)
    lifted = relax.transform.LiftTransformParams()(offload(mod))
    assert inner_operations(lifted) == ["plugin:scale+bias+relu", "mean", "reshape", "plugin:"]
    assert operations(lifted).count("permute_dims") == 1

    machine = relax.VirtualMachine(tvm.compile(lifted, "llvm"), tvm.cpu())
    ready = machine["main_transform_params"]([tvm.runtime.tensor(array) for array in weights])
    got = machine["main"](tvm.runtime.tensor(X), *ready).numpy()
    assert reference.relative_error(got, run(mod, X, *weights)) < 1e-5


def test_a_scale_that_would_flush_a_half_precision_filter_to_zero_is_not_folded():
    def body(x):
        return conv(x, weight(6, 4, 3, 3, dtype="float16")) * relax.const(1e-8)

    x = X.astype(np.float16)
    assert inner_operations(offload(graph(body, x))) == ["plugin:scale(1e-08)"]
    assert_same_results(offload(graph(body, x)), graph(body, x), x)


@pytest.mark.parametrize(
    ("size", "attrs", "window"),
    [
        ((2, 5), {"padding": (2, 1, 0, 1)}, "2x3"),
        ((1, 1), {"padding": 1}, "1x1"),
        ((4, 9), {"padding": 6, "dilation": 6}, "1x3"),
        ((2, 3), {"padding": 1, "strides": 2}, "2x3"),
        ((2, 2), {"padding": 1}, "3x3"),
    ],
)
def test_taps_that_meet_only_padding_are_dropped(size, attrs, window):
    (x,) = random((2, 4, *size))
    mod = graph(lambda x: op.nn.conv2d(x, weight(6, 4, 3, 3), **attrs), x)
    assert f"filter={window}" in offload_report(mod).workload()
    assert_same_results(offload(mod), mod, x)


@pytest.mark.parametrize(("gain", "fused"), [(1.7, "gelu"), (0.5, "gelu+scale(0.5)")])
def test_a_gain_above_one_goes_into_the_next_filter(gain, fused):
    def body(x):
        y = op.nn.gelu(op.nn.conv2d(x, weight(8, 4, 3, 3))) * relax.const(gain)
        return op.nn.conv2d(op.nn.pad(y, [0, 0, 0, 0, 0, 1, 0, 1]), weight(4, 4, 3, 3), groups=2)

    (x,) = random((2, 4, 7, 7))
    mod = graph(body, x)
    assert [call.fused for call in offload_report(mod).offloaded] == [fused, ""]
    assert_same_results(offload(mod), mod, x)


def doubled(x, method="nearest_neighbor", coordinates="asymmetric", rounding="floor"):
    return op.image.resize2d(x, (12, 12), None, "NCHW", method, coordinates, rounding)


@pytest.mark.parametrize(
    ("upsampled", "window", "padding", "folded"),
    [
        (doubled, (3, 3), 1, "filter=4x4 stride=2"),
        (lambda x: doubled(x, coordinates="half_pixel", rounding="round"), (1, 5), 0, "filter=2x6"),
        (lambda x: op.repeat(op.repeat(x, 3, -1), 2, 2), (2, 3), (1, 0, 0, 2), "stride=2x3"),
        (lambda x: op.nn.pad(op.repeat(x, 4, 3), [0] * 6 + [1, 2]), (3, 3), 0, "filter=3x6"),
        (lambda x: doubled(emit(x.astype("float16"))).astype("float32"), (3, 3), 1, "filter=4x4"),
        (doubled, (3, 3), 3, None),
        (lambda x: doubled(x, "linear"), (3, 3), 1, None),
        (lambda x: doubled(x, coordinates="align_corners", rounding="round"), (3, 3), 1, None),
        (lambda x: op.repeat(x, 2, 0), (3, 3), 1, None),
    ],
)
def test_nearest_upsampling_goes_into_the_filter(upsampled, window, padding, folded):
    def body(x):
        y = op.nn.conv2d(emit(upsampled(x)), weight(6, 4, *window), padding=padding)
        return op.nn.relu(y + weight(6, 1, 1))

    report = offload_report(mod := graph(body, X))
    assert [call.fused for call in report.offloaded] == ["bias+relu"]
    assert ("pass=backward_data" in report.workload()) == (folded is not None)
    assert (folded or "") in report.workload()
    assert_same_results(offload(mod), mod, X)


@pytest.mark.parametrize("rank", [1, 3])
def test_upsampling_folds_along_a_symbolic_axis(rank):
    def body(x):
        convolve = getattr(op.nn, f"conv{rank}d")
        return convolve(op.repeat(x, 2, -1), weight(6, 4, *[3] * rank), padding=1)

    (x,) = random((2, 4, *[5] * rank))
    mod = graph(body, relax.TensorType((*x.shape[:-1], tvm.tirx.Var("w", "int64")), "float32"))
    assert inner_operations(offload(mod)) == ["plugin:"]
    assert_same_results(offload(mod), mod, x)
