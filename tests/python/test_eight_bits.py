"""int8, uint8 and FP8 through tvm_cudnn.conv, over each type's whole range."""

import ml_dtypes
import numpy as np
import pytest
import reference
from tensors import poisoned, put

import tvm_cudnn

FP8 = "float8_e4m3fn"
# Channels, filters, groups, taps and stride.
LAYERS = {
    "wide": (64, 64, 1, 3, 1),
    "pointwise": (160, 96, 1, 1, 1),
    "narrow": (22, 40, 1, 3, 2),
    "stem": (3, 24, 1, 5, 2),
    "depthwise": (24, 24, 24, 3, 1),
}


def integers(shape, dtype, seed):
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max + 1, shape).astype(dtype)


def floats(shape, seed):
    return (np.random.default_rng(seed).normal(size=shape) * 8).astype(FP8)


def run(device, shape, out_dtype, *arrays, **options):
    out = poisoned(shape, out_dtype, device)
    options = {k: put(v, device) if isinstance(v, np.ndarray) else v for k, v in options.items()}
    tvm_cudnn.conv(*(put(array, device) for array in arrays), **options, layout="NHWC", out=out)
    return out.numpy()


@pytest.fixture(autouse=True)
def no_plan_is_wrong(capfd):
    yield
    assert "rejected plan" not in capfd.readouterr().err


@pytest.fixture(params=LAYERS)
def layer(request):
    """x's shape, w's, and the options."""
    c, k, groups, taps, stride = LAYERS[request.param]
    options = dict(stride=stride, padding=taps // 2, groups=groups)
    return (2, 15, 19, c), (k, taps, taps, c // groups), options


@pytest.fixture(
    params=["cpu", *(pytest.param(n, marks=pytest.mark.gpu) for n in ("cuda", "direct"))]
)
def device(request):
    with tvm_cudnn.settings(plan="kernels:direct" if request.param == "direct" else None):
        yield "cpu" if request.param == "cpu" else "cuda"


@pytest.mark.parametrize(("dtype", "zero"), [("uint8", 0), ("uint8", 201), ("int8", -77)])
def test_sums_are_exact_and_the_padding_is_the_zero_point(device, layer, dtype, zero):
    x, w, options = integers(layer[0], dtype, 1), integers(layer[1], "int8", 2), layer[2]
    want = reference.conv(x.astype(int) - zero, w, **options, channels_last=True)
    want += zero * w.sum((1, 2, 3), int)
    got = run(device, want.shape, "int32", x, w, **options, pad_value=x.dtype.type(zero))
    np.testing.assert_array_equal(got, want)


def test_a_sum_beyond_float32s_integers_is_exact(device):
    x, w = integers((1, 5, 5, 512), "uint8", 1) | 128, integers((32, 3, 3, 512), "int8", 2) & 127
    want = reference.conv(x, w, channels_last=True)
    assert want.min() > 2**25
    np.testing.assert_array_equal(run(device, want.shape, "int32", x, w), want)


@pytest.mark.parametrize("out_dtype", ["int8", "uint8", "float32"])
def test_requantizing_rounds_ties_to_even_and_saturates(device, layer, out_dtype):
    """Every value on the way is a short binary fraction, so float32 is exact."""
    x, w, options = integers(layer[0], "uint8", 1) // 32, integers(layer[1], "int8", 2), layer[2]
    sums = reference.conv(x, w, **options, channels_last=True)
    scale = np.full(len(w), 2.0 ** -np.round(np.log2(sums.std() / 100)), "float32")
    bias, residual = integers(len(w), "int8", 3) / np.float32(2), integers(sums.shape, "int8", 4)
    inner = np.clip(np.rint(sums * scale + bias), -101, 154)
    want = (inner + residual) * 1.5 + 3
    assert (inner == -101).any() and (inner == 154).any() and (want % 1 == 0.5).any()
    if out_dtype != "float32":
        want = np.clip(np.rint(want), np.iinfo(out_dtype).min, np.iinfo(out_dtype).max)
    steps = dict(scale=scale, bias=bias, residual=residual)
    epilogue = "scale+bias+quantize(101)+residual+scale(1.5)+shift(3)"
    got = run(device, want.shape, out_dtype, x, w, **options, **steps, epilogue=epilogue)
    np.testing.assert_array_equal(got, want)


def pooled(y):
    padded = np.pad(y, [(0, 0), (1, 2), (1, 2), (0, 0)], constant_values=-np.inf)
    return np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2)).max((4, 5))[:, ::2, ::2]


def shuffled(y):
    n, h, w, _ = y.shape
    return y.reshape(n, h, w, 2, 3, -1).swapaxes(2, 3).reshape(n, 2 * h, 3 * w, -1)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize(
    ("keys", "mode", "after"),
    [
        ("pad_mode=reflect", "reflect", np.asarray),
        ("pad_mode=replicate shuffle=2x3", "edge", shuffled),
        ("pool=3 pool_stride=2 pool_pad=1:2", "constant", pooled),
    ],
)
def test_a_pass_of_its_own_pads_shuffles_or_pools_bytes(device, dtype, keys, mode, after):
    x, w = integers((2, 15, 19, 32), dtype, 1), integers((96, 3, 3, 32), "int8", 2)
    sums = reference.conv(np.pad(x, [(0, 0), (2, 1), (1, 1), (0, 0)], mode), w, channels_last=True)
    scale, limits = np.full(len(w), 2.0**-10, "float32"), np.iinfo(dtype)
    want = after(np.clip(np.rint(sums * scale), limits.min, limits.max))
    text = f"n=2 c=32 k=96 size=15x19 filter=3 pad=2:1x1 layout=NHWC dtype={dtype} epilogue=scale"
    text, out = f"{text} {keys}", poisoned(want.shape, dtype, device)
    with tvm_cudnn.settings(plan="members:cut"):
        tvm_cudnn.conv_chain(text, *(put(each, device) for each in (x, w, scale)), out=out)
        assert tvm_cudnn.explain(text, device).plan.startswith("members:cut")
    np.testing.assert_array_equal(out.numpy(), want)


def test_fp8_sums_have_about_float16s_precision(device, layer):
    x, w, options = floats(layer[0], 1), floats(layer[1], 2), layer[2]
    want = reference.conv(x, w, **options, channels_last=True)
    got = run(device, want.shape, "float32", x, w, **options)
    assert reference.relative_error(got, want) < 5e-4


def test_a_long_fp8_sum_loses_no_small_terms(device):
    x, w = (np.abs(floats(shape, 1)) for shape in ((1, 9, 9, 2048), (32, 3, 3, 2048)))
    want = reference.conv(x, w, channels_last=True)
    assert reference.relative_error(run(device, want.shape, "float32", x, w), want) < 2e-3


def test_fp8_results_round_to_even_saturate_and_keep_a_nan(device):
    x = np.arange(256, dtype="uint8").view(FP8).reshape(1, 16, 16, 1)
    w, scale = np.ones((16, 1, 1, 1), FP8), np.arange(1, 17, dtype="float32") * 0.1875
    most = float(ml_dtypes.finfo(FP8).max)
    want = np.clip(x.astype("float32") * scale, -most, most).astype(FP8)
    got = run(device, want.shape, FP8, x, w, scale=scale)
    np.testing.assert_array_equal(got.astype("float32"), want.astype("float32"))


@pytest.mark.parametrize(
    ("keys", "error", "cause"),
    [
        ("dtype=int8 pad_value=200", ValueError, "pad_value cannot be 200 when x is int8"),
        ("pad_value=1", ValueError, "pad_value needs a forward pass over integers"),
        ("dtype=uint8 pass=backward_filter", TypeError, "which backward_filter does not take"),
        ("dtype=float16 out_dtype=fp8", TypeError, "y cannot be float8_e4m3fn"),
        ("dtype=int8 epilogue=quantize(0.5)", ValueError, "a whole number from 0 to 255"),
    ],
)
def test_what_is_refused_says_why(keys, error, cause):
    with pytest.raises(error, match=cause):
        tvm_cudnn.Problem.parse(f"n=1 c=8 k=8 size=9 filter=3 pad=1 {keys}")
