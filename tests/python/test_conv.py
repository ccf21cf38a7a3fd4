"""Results of tvm_cudnn.conv, on the CPU and on the GPU."""

import numpy as np
import pytest
import reference
from tensors import TOLERANCES, poisoned, put, random, shape_of

import tvm_cudnn

GEOMETRIES = {
    "W": ((37,), (5,), dict(stride=2, padding=3, dilation=2)),
    "HW": ((13, 11), (3, 2), dict(stride=(2, 1), padding=(1, 2), dilation=(1, 2), groups=2)),
    "DHW": ((5, 7, 6), (2, 3, 3), dict(stride=(1, 2, 1), padding=1)),
}


def run(device, want, out_dtype, *arrays, **options):
    """The relative error of a convolution into a poisoned output."""
    out = poisoned(want.shape, out_dtype, device)
    options = {k: put(v, device) if isinstance(v, np.ndarray) else v for k, v in options.items()}
    assert tvm_cudnn.conv(*(put(array, device) for array in arrays), **options, out=out) is out
    return reference.relative_error(out.numpy(), want)


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16"])
@pytest.mark.parametrize("last", [False, True], ids=["channels_first", "channels_last"])
@pytest.mark.parametrize("axes", GEOMETRIES)
def test_a_fused_call_is_right_in_every_rank_layout_and_type(device, axes, last, dtype):
    size, taps, options = GEOMETRIES[axes]
    x = random(shape_of(3, 16, size, last), dtype, 1)
    w = random(shape_of(32, 16 // options.get("groups", 1), taps, last), dtype, 2)
    sums = reference.conv(x, w, **options, channels_last=last)
    bias, residual = random(32, dtype, 3), random(sums.shape, dtype, 4)
    wide = bias.astype(float).reshape(shape_of(1, 32, [1] * len(size), last))
    want = np.maximum(sums + wide + residual.astype(float), 0)
    more = dict(layout=f"N{axes}C" if last else f"NC{axes}", residual=residual, activation="relu")
    assert run(device, want, dtype, x, w, bias, **options, **more) < TOLERANCES[dtype]


@pytest.mark.parametrize("activation", reference.ACTIVATIONS)
def test_the_epilogue_runs_in_the_order_written(device, activation):
    x, w = random((2, 7, 7, 8), "float16", 1), random((8, 3, 3, 8), "float16", 2)
    scale, bias = random(8, "float16", 3) / 2, random(8, "float32", 4)
    sums = reference.conv(x, w, padding=1, channels_last=True)
    want = reference.ACTIVATIONS[activation](sums * scale + bias) + x
    options = dict(scale=scale, residual=x, epilogue=f"scale+bias+{activation}+residual")
    assert run(device, want, "float16", x, w, bias, padding=1, layout="NHWC", **options) < 2e-3


def test_prelu_takes_a_slope_for_each_channel(device):
    x, w = random((2, 5, 7, 7), "float16", 1), random((6, 5, 3, 3), "float16", 2)
    bias, slope = random(6, "float16", 3), random(6, "float32", 4)
    sums = reference.conv(x, w) + bias[:, None, None]
    want = np.where(sums < 0, sums * slope[:, None, None], sums)
    assert run(device, want, "float16", x, w, bias, activation="prelu", slope=slope) < 2e-3
    with pytest.raises(ValueError, match=r"needs \['slope'\]"):
        run(device, want, "float16", x, w, activation="prelu")
    with pytest.raises(ValueError, match=r"\['slope'\] were given"):
        run(device, want, "float16", x, w, activation="relu", slope=slope)


@pytest.mark.parametrize(
    ("padding", "pads"),
    [("same", [(0, 1), (1, 1)]), ("valid", 0), ([(2, 0), 1], [(2, 0), (1, 1)])],
)
def test_padding_may_be_a_word_or_differ_by_axis_and_side(device, padding, pads):
    x, w = random((2, 4, 10, 9), "float32", 1), random((6, 4, 3, 3), "float32", 2)
    want = reference.conv(x, w, stride=2, padding=pads) * 0.5
    assert run(device, want, "float32", x, w, stride=2, padding=padding, scale=0.5) < 1e-3


@pytest.mark.parametrize(
    ("dtype", "out_dtype"),
    [("float16", "float32"), ("float32", "float16"), ("bfloat16", "float16")],
)
def test_the_output_has_its_own_type(device, dtype, out_dtype):
    x, w = random((2, 9, 9, 8), dtype, 1), random((16, 3, 3, 8), dtype, 2)
    want = reference.conv(x, w, channels_last=True)
    limit = 1e-5 if out_dtype == "float32" else 1e-3
    assert run(device, want, out_dtype, x, w, layout="NHWC") < limit


@pytest.mark.parametrize("channels", [3, 16])
@pytest.mark.parametrize("out_dtype", ["int8", "int32"])
def test_int8_sums_are_exact_and_saturate(device, channels, out_dtype, capfd):
    x, w = random((2, 9, 9, channels), "int8", 1), random((8, 3, 3, channels), "int8", 2)
    sums = reference.conv(x, w, padding=1, channels_last=True)
    assert sums.max() > 127
    want = np.clip(sums, np.iinfo(out_dtype).min, np.iinfo(out_dtype).max)
    assert run(device, want, out_dtype, x, w, padding=1, layout="NHWC") == 0
    assert "rejected plan" not in capfd.readouterr().err


def test_a_number_as_scale_keeps_double_precision(device):
    x, w = random((2, 3, 9), "float64", 1), random((4, 3, 2), "float64", 2)
    assert run(device, reference.conv(x, w) / 3, "float64", x, w, scale=1 / 3) < 1e-14


def test_the_residual_may_be_the_output(device):
    x, w = random((2, 8, 6, 6), "float32", 1), random((8, 8, 1, 1), "float32", 2)
    before = random(x.shape, "float32", 3)
    y = put(before, device)
    tvm_cudnn.conv(put(x, device), put(w, device), residual=y, out=y)
    assert reference.relative_error(y.numpy(), reference.conv(x, w) + before) < 1e-3


def test_tuning_leaves_the_callers_tensors_alone(device):
    arrays = [random(shape, "float32", 5) for shape in ((2, 8, 12, 5), (8, 8, 3, 3), (8,))]
    tensors = [put(array, device) for array in arrays]
    y = tvm_cudnn.conv(*tensors)
    assert type(y) is type(tensors[0]) and y.device == tensors[0].device
    for tensor, array in zip(tensors, arrays, strict=True):
        np.testing.assert_array_equal(tensor.numpy(), array)


def test_numpy_views_go_in_as_they_are():
    x = random((3, 20, 9, 12), "float32", 1)[::-1, 1:9:2, :, ::3]
    w = np.broadcast_to(random((6, 1, 2, 2), "float32", 2), (6, 4, 2, 2))
    whole = np.full((3, 6, 8, 7), np.nan, "float32")
    tvm_cudnn.conv(x, w, out=whole[..., 1::2])
    assert reference.relative_error(whole[..., 1::2], reference.conv(x, w)) < 1e-6
    assert np.isnan(whole[..., ::2]).all()


def test_channels_last_strides_choose_that_path_and_carry_over_to_the_result():
    x = random((2, 7, 9, 5), "float32", 1).transpose(0, 3, 1, 2)
    w = random((4, 5, 3, 3), "float32", 2)
    y = tvm_cudnn.conv(x, w)
    assert y.transpose(0, 2, 3, 1).flags.c_contiguous
    assert reference.relative_error(y, reference.conv(x, w)) < 1e-6
    problems = [str(report.problem) for report in tvm_cudnn.reports()]
    assert any("c=5 k=4 size=7x9" in text and "layout=NHWC" in text for text in problems)


def test_an_empty_batch_gives_an_empty_result():
    y = tvm_cudnn.conv(np.zeros((0, 3, 5, 5), "float32"), random((4, 3, 3, 3), "float32", 1))
    assert y.shape == (0, 4, 3, 3)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("c", "k", "groups"), [(3, 16, 1), (40, 3, 1), (80, 32, 1), (16, 16, 16), (16, 16, 4)]
)
def test_our_kernels_keep_a_nan_to_the_outputs_that_read_it(c, k, groups):
    x, w = random((2, 12, 14, c), "float16", 1), random((k, 3, 3, c // groups), "float16", 2)
    x[0, 5, 6, 0] = x[0, 11, 13, -1] = np.nan
    options = dict(padding=1, groups=groups)
    with tvm_cudnn.settings(backends="kernels", rewrites=False, autotune=False):
        y = tvm_cudnn.conv(put(x, "cuda"), put(w, "cuda"), layout="NHWC", **options)
    want = reference.conv(x, w, channels_last=True, **options)
    np.testing.assert_allclose(y.numpy(), want, rtol=2e-3, atol=1e-2)


@pytest.mark.parametrize("activation", ["relu", "none", " None "])
def test_an_empty_axis_with_padding_gives_the_epilogue_of_zeros(device, activation):
    x, w = random((3, 8, 6, 0), "float16", 1), random((4, 8, 1, 1), "float16", 2)
    bias, residual = random(4, "float16", 3), random((3, 4, 8, 2), "float16", 4)
    want = bias.astype(float).reshape(4, 1, 1) + residual
    want = np.maximum(want, 0) if activation == "relu" else want
    options = dict(padding=1, residual=residual, activation=activation)
    assert run(device, want, "float16", x, w, bias, **options) < TOLERANCES["float16"]
