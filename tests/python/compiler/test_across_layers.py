"""Prologues, statistics and chains in compiled models, against TVM's own build in float32."""

import numpy as np
import pytest

pytest.importorskip("tvm.relax", reason="needs TVM's compiler")

import emulator
from graphs import batch_norm, cuda_target, emit, graph, random, run, run_on, weight
from tvm import relax
from tvm.relax import op

import tvm_cudnn
from tvm_cudnn import cli
from tvm_cudnn.relax import OffloadConvolutions, offload_report, to_float16

DEVICES = pytest.mark.parametrize(
    "device", ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)]
)


def conv(x, filters, taps=1, groups=1):
    x = emit(x)
    seed = int("0" + "".join(filter(str.isdigit, x.name)))  # The builder numbers its variables.
    w = weight(filters, int(x.ty.shape[1]) // groups, taps, taps, seed=seed, dtype=x.ty.dtype)
    bias = weight(filters, 1, 1, seed=seed, dtype=x.ty.dtype)
    return emit(op.nn.conv2d(x, w, padding=taps // 2, groups=groups) + bias)


def norm(x, groups):
    x = emit(x)
    gamma, beta = (weight(int(x.ty.shape[1]), seed=seed, dtype=x.ty.dtype) for seed in (1, 2))
    return emit(op.nn.group_norm(x, gamma, beta, groups, 1, [2, 3]))


def inverted_residual(x):
    wide = op.clip(conv(op.clip(conv(x, 48), 0, 6), 48, 3, groups=48), 0, 6)
    return conv(wide, 16) + x


def bottlenecks(x):
    x = emit(op.nn.relu(conv(conv(x, 8, 3), 32)))
    return op.nn.relu(conv(conv(op.nn.relu(conv(x, 8)), 8, 3), 32) + x)


def read_in_between(x):
    wide = conv(x, 32)
    pooled = emit(op.nn.max_pool2d(wide, 3, 1, 1))
    return conv(conv(wide, 8), 32, 3) * pooled


def excited(x):
    x = emit(op.nn.silu(conv(op.nn.silu(conv(x, 32)), 32, 3, groups=32)))
    gate = op.sigmoid(conv(op.nn.relu(conv(op.mean(x, [2, 3], keepdims=True), 8)), 32))
    return conv(x * gate, 16)


def normalized(x):
    x = conv(x, 32, 3)
    return conv(op.nn.silu(norm(conv(op.nn.silu(norm(x, 4)), 32), 32)), 32) + x


def norm_of_a_concatenation(x):
    return conv(op.nn.relu(norm(op.concat([x, conv(x, 16, 3)], 1), 8)), 16)


def dense_block(x):
    parts = [x]
    for count in (1, 2, 3):
        joined = emit(op.concat(parts, 1))
        parts.append(conv(op.nn.relu(batch_norm(joined, 16 * count)), 16, 3))
    return op.concat(parts, 1)


def sum_before_an_activation(x):
    return conv(op.nn.relu(op.nn.max_pool2d(x, 3, 1, 1) + x), 16, 3)


def unpadded(x, filters):
    x = emit(x)
    return emit(op.nn.conv2d(x, weight(filters, int(x.ty.shape[1]), 3, 3, dtype=x.ty.dtype)))


def repeating_pads(x):
    x = unpadded(op.nn.pad(x, [0, 0, 0, 0, 1, 1, 2, 0], "reflect"), 16)
    return unpadded(op.nn.pad(op.nn.relu(x), [0, 0, 0, 0, 2, 0, 1, 1], "replicate"), 16) + x


def shuffle(order):
    def block(x):
        n, _, h, w = x.ty.shape
        blocks = op.reshape(conv(x, 48, 3), (n, 8, 2, 3, h, w))
        return op.nn.relu(op.reshape(op.permute_dims(blocks, order), (n, 8, h * 2, w * 3)))

    return block


def power_of(x):
    return op.mean(op.power(x, relax.const(2.0)), [1], keepdims=True)


def rms_by_hand(x):
    gamma = weight(16, 1, 1)
    return conv(op.nn.silu(x * op.rsqrt(power_of(x) + relax.const(0.5)) * gamma), 16, 3) + x


def unit_length(x):
    x = conv(x * relax.const(300.0), 16)  # Its squares overflow float16.
    length = op.sqrt(op.sum(x * x, [1], keepdims=True))
    return conv(x / op.maximum(length, relax.const(1e-12)), 16, 3)


def centred_by_hand(centres_both):
    def block(x):
        centred = emit(x - op.mean(x, [1], keepdims=True))
        spread = op.sqrt(power_of(centred if centres_both else x) + relax.const(1e-6))
        return conv(centred / spread, 16, 3)

    return block


def two_dense_layers(x):
    last = op.permute_dims(conv(x, 32, 3, groups=16), [0, 2, 3, 1])
    normed = op.nn.layer_norm(last, weight(32, seed=1), weight(32, seed=2), [3])
    return conv(op.nn.gelu(conv(op.permute_dims(normed, [0, 3, 1, 2]), 64)), 32)


def fusions_in(mod, words=(" | ", "prologue=", "statistics=")):
    texts = [call.problem(int) for call in offload_report(mod).calls]
    return [sum(text.count(word) for text in texts) for word in words]


def model(block, x):
    return graph(lambda x: conv(block(conv(x, 16, 3)), 4, 3), x)


@DEVICES
@pytest.mark.parametrize(
    ("block", "size", "fusions"),
    [
        (inverted_residual, 12, [2, 0, 0]),
        (bottlenecks, 12, [1, 0, 0]),
        (read_in_between, 12, [0, 0, 0]),
        (excited, 96, [1, 1, 1]),
        (normalized, 128, [0, 2, 2]),
        (norm_of_a_concatenation, 128, [0, 1, 0]),
        (dense_block, 48, [0, 3, 0]),
        (sum_before_an_activation, 48, [0, 0, 0]),
    ],
)
def test_a_block_fuses_and_keeps_its_result(device, block, size, fusions):
    assert fusions_in(checked(device, block, size)) == fusions


@DEVICES
@pytest.mark.parametrize(
    ("block", "size", "word", "count"),
    [
        (repeating_pads, 48, "pad_mode=", 2),
        (lambda x: op.nn.max_pool2d(op.nn.relu(x), 3, 2, 1), 257, "pool=", 1),
        (lambda x: op.nn.max_pool2d(x, (3, 2), 2), 257, "pool=", 0),
        (shuffle([0, 1, 4, 2, 5, 3]), 10, "shuffle=2x3", 1),
        (shuffle([0, 1, 2, 4, 5, 3]), 10, "shuffle=", 0),
        (rms_by_hand, 184, "norm=rms", 1),
        (unit_length, 184, "norm=rms", 1),
        (unit_length, 12, "norm=", 0),
        (centred_by_hand(True), 184, "norm=layer", 1),
        (centred_by_hand(False), 184, "norm=", 0),
        (two_dense_layers, 130, "norm=layer", 1),
    ],
)
def test_a_pass_joins_a_layer_and_keeps_its_result(device, block, size, word, count):
    assert fusions_in(checked(device, block, size), [word]) == [count]


def checked(device, block, size):
    (x,) = random((2, 3, size, size))
    x[1] += 2  # So that the samples' statistics differ.
    mod = to_float16(model(block, x))
    got = emulator.run(mod, x) if device == "emulated" else run_on(device, mod, x)
    want = run(model(block, x), x)
    np.testing.assert_allclose(got, want, rtol=0, atol=5e-3 * np.abs(want).max(), equal_nan=False)
    return mod


def test_the_report_lists_each_member_and_the_workload_the_chain():
    report = offload_report(to_float16(model(inverted_residual, *random((2, 3, 12, 12)))))
    assert [call.fused for call in report.offloaded[1:4]] == [
        "bias+relu6",
        "bias+relu6",
        "bias+residual",
    ]
    assert "Chains among them: 1" in str(report)
    assert [line.count("|") for line in report.workload().splitlines()] == [0, 2, 0]


def test_a_chain_does_not_pass_a_cast_that_reads_a_member():
    def pointwise(x, filters):
        w = weight(filters, 1, 1, int(x.ty.shape[3]), dtype="float16")
        return emit(op.nn.conv2d(x, w, data_layout="NHWC", kernel_layout="OHWI"))

    def body(x):
        wide = pointwise(x, 32)
        loose = relax.TensorType(ndim=4, dtype="float16")
        cast = relax.BlockBuilder.current().match_cast(wide, loose)
        return relax.Tuple([pointwise(wide, 8), cast])

    (x,) = random((2, 12, 12, 8), dtype="float16")
    mod = graph(body, x)
    for got, want in zip(run(OffloadConvolutions()(mod), x), run(mod, x), strict=True):
        np.testing.assert_allclose(got, want, rtol=0, atol=1e-2 * np.abs(want).max())


def test_other_gpus_keep_their_generated_kernels():
    mod = to_float16(model(excited, *random((2, 3, 96, 96))))
    with cuda_target("cudnn", arch="sm_80"):
        assert fusions_in(mod) == [1, 0, 0]


@pytest.mark.parametrize(
    ("block", "size"),
    [
        (shuffle([0, 1, 4, 2, 5, 3]), 10),
        (repeating_pads, 48),
        (dense_block, 48),
        (excited, 96),
    ],
)
def test_a_workload_made_outside_a_target_serves_other_gpus(block, size, tmp_path):
    (x,) = random((2, 3, size, size))
    mod = to_float16(model(block, x))
    (tmp_path / "workload.txt").write_text(offload_report(mod).workload())
    with cuda_target("cudnn", arch="sm_80"):
        older = OffloadConvolutions()(mod)
    with tvm_cudnn.settings(plan_dir=tmp_path / "plans"):
        assert cli.main(["tune", str(tmp_path / "workload.txt"), "--device", "cpu"]) == 0
        with tvm_cudnn.settings(plan_store="require"):
            got = run(older, x)
    want = run(model(block, x), x)
    np.testing.assert_allclose(got, want, rtol=0, atol=5e-3 * np.abs(want).max(), equal_nan=False)


@DEVICES
def test_a_prologue_reads_16_bit_constants_as_float32(device):
    def body(x):
        x = conv(x, 32)
        scaled = x * weight(32, 1, 1, seed=1, dtype=x.ty.dtype)
        return conv(op.nn.silu(scaled), 32, 3) + x

    (x,) = random((2, 16, 32, 32), dtype="float16")
    native, wide = graph(body, x), graph(body, x.astype("float32"))
    with cuda_target("cudnn"):
        posed = offload_report(native).workload()
    assert "in_scale_dtype=float32" in posed
    got = emulator.run(native, x) if device == "emulated" else run_on(device, native, x)
    want = run(wide, x.astype("float32"))
    np.testing.assert_allclose(got, want, rtol=0, atol=5e-3 * np.abs(want).max())
