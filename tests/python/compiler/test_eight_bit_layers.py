"""Layers between `dequantize` and `quantize`, against NumPy.

Scales are powers of two, so every value is exact and so is the result, ties included.
"""

import functools
from random import Random

import numpy as np
import pytest

pytest.importorskip("tvm.relax", reason="needs TVM's compiler")

import emulator
import reference
from graphs import graph, offload, operations, run_on
from tvm import relax
from tvm.relax import op

from tvm_cudnn.relax import offload_report, to_float16

SHAPE = 2, 32, 10, 12
FLOAT8 = "float8_e4m3fn"
DEVICES = pytest.mark.parametrize(
    "device", ["cpu", "emulated", pytest.param("cuda", marks=pytest.mark.gpu)]
)


class Network:
    """Each value is a pair: its Relax expression, and what NumPy makes of it."""

    def __init__(self, seed, is_float=False, shape=SHAPE):
        self.is_float = is_float
        self.random, self.rng = Random(seed), np.random.default_rng(seed)
        self.input = relax.Var("x", relax.TensorType(shape, "float32"))
        self.array = self.rng.integers(-900, 900, shape).astype("float32") / 64
        self.builder = relax.BlockBuilder()

    def build(self, body):
        with self.builder.function("main", [self.input]):
            with self.builder.dataflow():
                y, want = body(self, self.rounded((self.input, self.array)))
                y = self.builder.emit_output(y)
            self.builder.emit_func_output(y)
        return self.builder.get(), want

    def rounded(self, value, levels_below_zero=None):
        y, want = value
        if self.is_float:
            scale = 2.0 ** np.ceil(np.log2(np.abs(want).max() / 1000 + 1e-9))
            grid = relax.const(scale, "float32"), relax.const(0, "int8")
            y = self.builder.emit(op.dequantize(op.quantize(y, *grid, out_dtype=FLOAT8), *grid))
            return y, np.clip(want / scale, -448, 448).astype(FLOAT8).astype(float) * scale
        dtype = self.random.choice(["int8", "uint8"])
        if levels_below_zero is None:
            levels_below_zero = self.random.choice([0, 128, self.random.randrange(256)])
        scale = 2.0 ** np.ceil(np.log2(np.abs(want).max() / 400 + 1e-9))
        zero = levels_below_zero + np.iinfo(dtype).min
        grid = relax.const(scale, "float32"), relax.const(zero, dtype)
        y = self.builder.emit(op.dequantize(op.quantize(y, *grid, out_dtype=dtype), *grid))
        levels = np.clip(np.rint(want / scale), -levels_below_zero, 255 - levels_below_zero)
        return y, levels * scale

    def weights(self, shape, axis=0, zero=0, most=8, outliers=0):
        """As a constant's `dequantize`, with a scale along an axis."""
        levels = self.rng.integers(-most, most + 1, shape)
        if outliers:
            levels.flat[self.rng.choice(levels.size, outliers, replace=False)] = 255 - zero
        scales = 2.0 ** self.rng.integers(-6, -4, shape[axis])
        zero *= not self.is_float
        dtype = "uint8" if zero else "int8"
        q = (levels + zero).astype(FLOAT8 if self.is_float else dtype)
        parts = (q, q.dtype.name), (scales, "float32"), (np.full(shape[axis], zero), dtype)
        w = op.dequantize(*(relax.const(*part) for part in parts), axis=axis)
        return w, np.moveaxis(np.moveaxis(levels, axis, -1) * scales, -1, axis)

    def conv(self, value, taps=3, groups=1, **how):
        x, real = value
        w, weights = self.weights((32, real.shape[1] // groups, taps, taps), **how)
        bias = self.rng.integers(-9, 9, (32, 1, 1)) / 2
        y = op.nn.conv2d(x, w, padding=taps // 2, groups=groups)
        want = reference.conv(real, weights, padding=taps // 2, groups=groups)
        return self.builder.emit(y + relax.const(bias, "float32")), want + bias

    def layer(self, value, **how):
        return self.rounded(self.conv(value, **how))


def relu(value):
    return op.nn.relu(value[0]), np.maximum(value[1], 0)


def add(a, b):
    return a[0] + b[0], a[1] + b[1]


def residual_block(net, x):
    return net.rounded(relu(add(net.layer(net.rounded(relu(net.conv(x)))), x)))


def two_branches(net, x):
    return net.rounded(add(net.layer(x, taps=1), net.layer(x, zero=120)))


def max_pool(value):
    windows = np.lib.stride_tricks.sliding_window_view(value[1], (3, 3), (2, 3))
    return op.nn.max_pool2d(value[0], 3), windows.max((-1, -2))


def depthwise_and_pool(net, x):
    return net.layer(net.rounded(max_pool(net.layer(x, groups=32))), taps=1)


def joined(net, parts, axis=1):
    ys, wants = zip(*parts, strict=True)
    return net.rounded((op.concat(ys, axis), np.concatenate(wants, axis)))


def concatenation(net, x):
    return net.layer(joined(net, [net.layer(x), x, net.layer(x, taps=1)]))


def parts_with_other_readers(net, x):
    parts = [net.layer(x)]
    for _ in range(3):
        parts.append(net.layer(parts[-1]))
    return net.layer(joined(net, parts), taps=1)


def flattened_heads(net, x):
    heads = net.layer(x), net.layer(x, taps=1)
    flat = [(op.reshape(y, (2, 32, -1)), want.reshape(2, 32, -1)) for y, want in heads]
    return joined(net, [net.rounded(each) for each in flat], 2)


def upsampled(net, x):
    y, want = net.layer(x)
    larger = op.repeat(op.repeat(y, 2, 2), 2, 3), want.repeat(2, 2).repeat(2, 3)
    return net.layer(net.rounded(larger))


def transposed(net, x, **how):
    (y, real), (w, weights) = net.rounded(x, 0), net.weights((32, 8, 2, 2), axis=1, **how)
    shape = (len(real), 16, *(2 * extent for extent in real.shape[2:]))
    want = reference.conv_backward_data(real, weights, shape, stride=2, groups=2)
    return net.rounded((op.nn.conv2d_transpose(y, w, strides=2, groups=2), want))


def gated(net, x):
    y, real = net.layer(x)
    grid = relax.const(1 / 256, "float32"), relax.const(0, "uint8")
    gate = op.dequantize(op.quantize(op.sigmoid(y), *grid, out_dtype="uint8"), *grid)
    with np.errstate(over="ignore"):
        levels = np.minimum(np.rint(256 / (1 + np.exp(-real))), 255)
    return net.rounded(add(net.rounded((y * gate, real * levels / 256)), x))


def moved(net, x):
    y = op.nn.pad(op.permute_dims(x[0], [0, 1, 3, 2]), [0, 0, 0, 0, 2, 0, 0, 1])
    return net.layer((y, np.pad(x[1].swapaxes(2, 3), [(0, 0), (0, 0), (2, 0), (0, 1)])))


def dense_head(net, x, **how):
    (y, real), (w, weights) = net.layer(x), net.weights((10, x[1][0].size), most=2, **how)
    y, real = net.rounded((op.reshape(y, (len(real), -1)), real.reshape(len(real), -1)))
    return op.linear(y, w), real @ weights.T


BLOCKS = [residual_block, two_branches, depthwise_and_pool, concatenation]


def check(device, seed, body, shape=SHAPE):
    net = Network(seed, shape=shape)
    mod, want = net.build(body)
    run = emulator.run if device == "emulated" else lambda *given: run_on(device, *given)
    np.testing.assert_array_equal(run(mod, net.array), want)
    return offload_report(mod)


@DEVICES
@pytest.mark.parametrize("body", [*BLOCKS, transposed, gated, moved, dense_head])
def test_a_block_sums_integers_and_gives_exact_values(device, body):
    report = check(device, 1, body)
    assert all("int8" in str(call) for call in report.offloaded)
    assert not report.in_floating_point


@DEVICES
@pytest.mark.parametrize(
    ("last", "channels", "outliers", "read"),
    [
        (Network.layer, 3, 40, 6),
        (Network.layer, 32, 200, 64),
        (Network.layer, 80, 5, 96),
        (functools.partial(Network.layer, groups=32), 32, 9, 64),
        (functools.partial(Network.layer, groups=2), 32, 9, 64),
        (transposed, 32, 9, 64),
        (dense_head, 32, 9, 3872),
    ],
)
def test_weights_beyond_int8_read_their_channels_twice(device, last, channels, outliers, read):
    def body(net, x):
        return last(net, x, zero=40, outliers=outliers)

    report = check(device, 1, body, (2, channels, 10, 12))
    assert f" {'k' if last is transposed else 'c'}={read} " in str(report.offloaded[-1])
    assert not report.in_floating_point


@DEVICES
@pytest.mark.parametrize(("pair", "read"), [([0, 255], 64), ([0, 128], 32)])
def test_a_filter_is_negated_where_that_makes_it_fit(device, pair, read):
    report = check(device, 0, lambda net, x: with_filter(net.layer(x), pair, "uint8"))
    assert f" c={read} " in str(report.offloaded[-1])
    assert not report.in_floating_point


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_large_stem_takes_its_max_pool(device):
    def body(net, x):
        return net.layer(net.rounded(max_pool(net.layer(x))), taps=1)

    stem, _ = check(device, 1, body, (1, 3, 256, 257)).offloaded
    assert "pool=3" in str(stem)


@DEVICES
@pytest.mark.parametrize("convert", [lambda mod: mod, to_float16])
@pytest.mark.parametrize("body", [*BLOCKS, transposed, moved, dense_head])
def test_a_block_in_float8_stays_in_it(device, convert, body):
    net = Network(1, is_float=True)
    mod, want = net.build(body)
    mod = convert(mod)
    got = emulator.run(mod, net.array) if device == "emulated" else run_on(device, mod, net.array)
    # Tensor cores cut FP8's sums short, which moves a few results by a step.
    assert reference.relative_error(got, want) < (3e-2 if device == "cuda" else 1e-3)
    *inner, last = map(str, offload_report(mod).offloaded)
    assert all(f" dtype={FLOAT8}" in call for call in (*inner, last))
    assert not any("out_dtype" in call for call in inner)


@DEVICES
@pytest.mark.parametrize("seed", range(2, 8))
def test_random_blocks_in_a_row(device, seed):
    def body(net, x):
        for block in net.random.choices(BLOCKS, k=3):
            x = block(net, x)
        return x

    check(device, seed, body)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_arithmetic_on_int32_sums_stays_that_of_integers(device):
    x, w = (np.random.default_rng(0).integers(-128, 128, s, "int8") for s in (SHAPE, (8, 32, 3, 3)))

    def body(x):
        sums = op.nn.conv2d(x, relax.const(w), out_dtype="int32")
        return op.floor_divide(sums * relax.const(3, "int32"), relax.const(7, "int32"))

    mod = graph(body, x)
    assert len(offload_report(mod).offloaded) == 1
    np.testing.assert_array_equal(run_on(device, mod, x), reference.conv(x, w) * 3 // 7)


@pytest.mark.parametrize("convert", [lambda mod: mod, to_float16])
def test_nothing_runs_between_the_layers_of_residual_blocks(convert):
    mod, _ = Network(0).build(lambda net, x: gated(net, two_branches(net, residual_block(net, x))))
    report = offload_report(convert(mod))
    assert sum("residual" in call.fused for call in report.offloaded) == 3
    assert len(report.kernels) <= 3  # The input's rounding and layout, and the result's.


@DEVICES
@pytest.mark.parametrize(
    ("body", "rounds"),
    [
        (parts_with_other_readers, [True, False]),
        (flattened_heads, [False]),
        (upsampled, [False, False]),
    ],
)
def test_changes_of_grid_join_an_epilogue_or_share_a_kernel(device, body, rounds):
    _, *later = check(device, 1, body).kernels
    assert [bool({"quantize", "right_shift"} & {*each.operators}) for each in later] == rounds


@DEVICES
@pytest.mark.parametrize("types", [("int8", "int8"), ("int8", "uint8"), ("uint8", "int8")])
def test_a_change_of_grid_is_exact_at_every_level(device, types):
    rng, (old, new) = np.random.default_rng(0), map(np.iinfo, types)
    q = np.arange(old.min, old.max + 1).astype(old.dtype)
    # Halving has ties, which no line sends to even.
    scales = np.float32([(1, 2), (1e3, 1e-3), *np.exp(rng.uniform(-4, 1, (10, 2)))])
    zeros = np.stack([rng.integers(each.min, each.max + 1, len(scales)) for each in (old, new)], 1)

    def body(q):
        results = []
        for scale, zero in zip(scales, zeros, strict=True):
            real = op.dequantize(q, relax.const(scale[0]), relax.const(zero[0], types[0]))
            grid = relax.const(scale[1]), relax.const(zero[1], types[1])
            results.append(op.quantize(real, *grid, out_dtype=types[1]))
        return relax.Tuple(results)

    mod = graph(body, q)
    got = emulator.run(mod, q) if device == "emulated" else run_on(device, mod, q)
    real = (q - zeros[:, :1]).astype("float32") * scales[:, :1]
    want = np.clip(np.rint(real / scales[:, 1:]) + zeros[:, 1:], new.min, new.max)
    np.testing.assert_array_equal(got, want)
    assert operations(offload(mod)).count("quantize") == 2


@pytest.mark.parametrize("device", ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_quantizing_is_exact_around_every_tie(device, dtype):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    scales = np.float32([1, 3, np.nextafter(np.float32(2), 0), 1e-30, *np.exp(rng.normal(0, 5, 8))])
    zeros = rng.integers(limits.min, limits.max + 1, (len(scales), 1))
    ties = np.linspace(limits.min - 2, limits.max + 1, 260).round() - zeros + 0.5
    bits = (ties * scales[:, None]).astype("float32").view("int32")
    x = np.hstack([bits + step for step in range(-3, 4)]).view("float32")
    x[:, :6] = 0, 1e-40, 3e38, -3e38, np.inf, -np.inf

    def body(*rows):
        grids = (
            (relax.const(s), relax.const(z[0], dtype)) for s, z in zip(scales, zeros, strict=True)
        )
        pairs = zip(rows, grids, strict=True)
        return relax.Tuple([op.quantize(row, *grid, out_dtype=dtype) for row, grid in pairs])

    mod = graph(body, *x)
    got = emulator.run(mod, *x) if device == "emulated" else run_on(device, mod, *x)
    with np.errstate(over="ignore"):
        want = np.clip(np.rint(x / scales[:, None]) + zeros, limits.min, limits.max)
    np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("device", ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("channels", [64, 6, 3])
@pytest.mark.parametrize("bound", [448, 20])
def test_vectors_of_float8_keep_their_order_and_their_bounds(device, channels, bound):
    rng = np.random.default_rng(0)
    x = rng.normal(0, 100, (1, 5, 7, channels)).astype("float16")
    gain = (2.0 ** rng.integers(-12, 4, channels)).astype("float32")
    x[0, 0, 0, :3] = np.nan, np.inf, -np.inf

    def body(x, gain):
        return op.astype(op.clip(op.astype(x, "float32") * gain, -bound, bound), FLOAT8)

    mod = graph(body, x, gain)
    got = emulator.run(mod, x, gain) if device == "emulated" else run_on(device, mod, x, gain)
    want = np.clip(x * gain, -bound, bound).astype(FLOAT8)
    np.testing.assert_array_equal(got.astype("float32"), want.astype("float32"))


def with_filter(x, pair, dtype):
    weights = np.tile(pair, 16).reshape(1, 32, 1, 1)
    parts = (weights.astype(dtype), dtype), (1, "float32"), (0, "int8")
    w = op.dequantize(*(relax.const(*part) for part in parts))
    return op.nn.conv2d(x[0], w), reference.conv(x[1], weights)


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        (lambda net, x: net.conv(relu(x)), "its input is not of 8 bits"),
        (lambda net, x: net.conv(x, axis=1), "do not run along the output channels"),
        (lambda net, x: with_filter(x, [0, 257], "int16"), "does not fit int8"),
        (lambda net, x: with_filter(x, [0.5, 3], "float8_e4m3fn"), "does not fit int8"),
    ],
)
def test_the_report_says_why_a_layer_stays_in_floating_point(last, cause):
    report = check("cpu", 0, lambda net, x: last(net, net.layer(x)))
    (reason,) = report.in_floating_point.values()
    assert cause in reason
    assert reason in str(report)


@pytest.mark.filterwarnings("error")
def test_a_model_with_some_integer_layers_gets_no_warning_from_a_second_run():
    mod, _ = Network(0).build(lambda net, x: net.conv(relu(net.layer(x))))
    assert len(offload_report(offload(mod)).in_floating_point) == 1


def test_a_model_with_no_integer_layer_gets_a_warning():
    with pytest.warns(UserWarning, match="all its layers run in floating point, such as"):
        check("cpu", 0, lambda net, x: net.conv(relu(x)))
