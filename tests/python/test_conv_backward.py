"""The backward passes and the transposed convolution, on the CPU and on the GPU."""

import itertools

import numpy as np
import pytest
import reference
from tensors import TOLERANCES, poisoned, put, random, shape_of

import tvm_cudnn

GEOMETRIES = {
    "W": ((38,), (5,), dict(stride=2, padding=3, dilation=2)),
    "HW": ((13, 11), (3, 2), dict(stride=(3, 1), padding=((0, 1), 2), dilation=(1, 2), groups=2)),
    "DHW": ((5, 8, 6), (2, 3, 3), dict(stride=(1, 2, 1), padding=1)),
}


def transposed(x, w, stride, before, size, dilation=1, groups=1):
    """By scattering each input value, for channels first and the same options on each axis."""
    rank, per_group = x.ndim - 2, x.shape[1] // groups
    y = np.zeros((len(x), w.shape[1] * groups, *size))
    for place, tap in itertools.product(np.ndindex(x.shape[2:]), np.ndindex(w.shape[2:])):
        to = [place[i] * stride + tap[i] * dilation - before for i in range(rank)]
        if all(0 <= to[i] < size[i] for i in range(rank)):
            inputs = x[(..., *place)].reshape(len(x), groups, per_group).astype(float)
            weights = w[(..., *tap)].reshape(groups, per_group, -1).astype(float)
            y[(..., *to)] += np.einsum("ngi,gio->ngo", inputs, weights).reshape(len(x), -1)
    return y


@pytest.mark.parametrize(("last", "dtype"), [(False, "float64"), (True, "float16")])
@pytest.mark.parametrize("axes", GEOMETRIES)
@pytest.mark.parametrize("name", ["conv_backward_data", "conv_backward_filter"])
def test_both_gradients_are_right_in_every_rank_and_layout(device, name, axes, last, dtype):
    size, taps, options = GEOMETRIES[axes]
    x = random(shape_of(3, 8, size, last), dtype, 1)
    w = random(shape_of(16, 8 // options.get("groups", 1), taps, last), dtype, 2)
    dy = random(reference.conv(x, w, **options, channels_last=last).shape, dtype, 3)
    other, shape = (w, x.shape) if name == "conv_backward_data" else (x, w.shape)
    want = getattr(reference, name)(dy, other, shape, **options, channels_last=last)
    out, layout = poisoned(shape, dtype, device), f"N{axes}C" if last else None
    arrays = put(dy, device), put(other, device)
    assert getattr(tvm_cudnn, name)(*arrays, shape, **options, layout=layout, out=out) is out
    assert reference.relative_error(out.numpy(), want) < TOLERANCES[dtype]


def test_same_padding_is_that_of_the_forward_call():
    x, w = random((2, 3, 10, 9), "float64", 1), random((4, 3, 3, 3), "float64", 2)
    dy, pads = random((2, 4, 5, 5), "float64", 3), [(0, 1), (1, 1)]
    dx = tvm_cudnn.conv_backward_data(dy, w, list(x.shape), stride=2, padding="same")
    dw = tvm_cudnn.conv_backward_filter(dy, x, w.shape, stride=2, padding="same")
    np.testing.assert_allclose(dx, reference.conv_backward_data(dy, w, x.shape, 2, pads))
    np.testing.assert_allclose(dw, reference.conv_backward_filter(dy, x, w.shape, 2, pads))


@pytest.mark.parametrize(
    ("rank", "stride", "padding", "output_padding", "dilation", "groups"),
    [
        (1, 3, 1, 2, 1, 1),
        (1, 1, 0, 2, 3, 2),
        (2, 2, 1, 1, 1, 2),
        (2, 2, 1, 3, 4, 1),
        (2, 4, 0, 0, 1, 4),
        (3, 2, 2, 0, 1, 1),
    ],
)
def test_a_transposed_convolution_scatters_its_input(
    device, rank, stride, padding, output_padding, dilation, groups
):
    x = random((2, 4, *(4, 3, 5)[:rank]), "float32", 1)
    w = random((4, 3, *[3] * rank), "float32", 2)
    size = [(n - 1) * stride + 2 * dilation + 1 - 2 * padding + output_padding for n in x.shape[2:]]
    want = transposed(x, w, stride, padding, size, dilation, groups)
    options = dict(stride=stride, padding=padding, dilation=dilation, groups=groups)
    out = poisoned(want.shape, "float32", device)
    tvm_cudnn.conv_transpose(
        put(x, device), put(w, device), output_padding=output_padding, out=out, **options
    )
    assert reference.relative_error(out.numpy(), want) < 1e-3


@pytest.mark.parametrize(("taps", "stride", "before"), [(4, 2, 1), (3, 2, 0), (2, 3, 0), (5, 1, 2)])
def test_same_padding_multiplies_a_transposed_size_by_the_stride(taps, stride, before):
    x, w = random((2, 3, 5), "float64", 1), random((3, 2, taps), "float64", 2)
    y = tvm_cudnn.conv_transpose(x, w, stride=stride, padding="same")
    assert reference.relative_error(y, transposed(x, w, stride, before, [5 * stride])) < 1e-12


def test_a_transposed_convolution_takes_a_whole_epilogue(device):
    x, w = random((2, 8, 5, 4), "float16", 1), random((8, 4, 2, 2), "float16", 2)
    sums = np.moveaxis(transposed(x, w, 2, 0, (10, 8), groups=2), 1, -1)
    scale, bias = random(8, "float32", 3), random(8, "float32", 4)
    residual = random(sums.shape, "float32", 5)
    y = tvm_cudnn.conv_transpose(
        *(put(np.moveaxis(array, 1, -1).copy(), device) for array in (x, w)),
        put(bias, device),
        stride=2,
        groups=2,
        layout="NHWC",
        scale=put(scale, device),
        residual=put(residual, device),
        epilogue="bias+scale+relu+residual",
        out_dtype="float32",
    )
    want = np.maximum((sums + bias) * scale, 0) + residual
    assert reference.relative_error(y.numpy(), want) < 1e-5


def test_the_filters_gradient_for_an_empty_batch_is_zero():
    out = np.full((4, 3, 2), np.nan, "float32")
    dy, x = np.zeros((0, 4, 4), "float32"), np.zeros((0, 3, 5), "float32")
    assert not tvm_cudnn.conv_backward_filter(dy, x, out.shape, out=out).any()


X, W = np.ones((1, 4, 6), "float32"), np.ones((4, 2, 3), "float32")


@pytest.mark.parametrize(
    ("name", "arguments", "error", "message"),
    [
        ("transpose", dict(stride=2, output_padding=2), ValueError, "output_padding must be less"),
        ("transpose", dict(output_padding=-1), ValueError, "output_padding must be at least"),
        ("transpose", dict(stride=2, output_padding=1, padding="same"), ValueError, "must be 0"),
        ("transpose", dict(padding=4), ValueError, "leave no output"),
        ("transpose", dict(layout="NWC"), ValueError, "x has 6 channels, but w"),
        ("transpose", dict(stride=2, out=np.ones((1, 2, 14))), ValueError, r"be \(1, 2, 13\)"),
        ("backward_data", dict(input_shape=8), TypeError, "input_shape must be a tuple"),
        ("backward_data", dict(input_shape=(2, 8)), ValueError, "input_shape has 2 entries"),
        ("backward_data", dict(input_shape=(1, 2, 9)), ValueError, "dy has shape.*input_shape"),
        ("backward_data", dict(input_shape=(1, 3, 8)), ValueError, "channels"),
        ("backward_filter", dict(filter_shape=(4, 2, 1.5)), TypeError, "filter_shape takes"),
    ],
)
def test_a_mistake_names_its_argument(name, arguments, error, message):
    with pytest.raises(error, match=message):
        getattr(tvm_cudnn, f"conv_{name}")(X, W, **arguments)
