"""A caller's mistake is a ValueError or TypeError that names the argument."""

import numpy as np
import pytest
import tvm_ffi
from tensors import put, random

import tvm_cudnn


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


X, W = ones(1, 4, 6, 6), ones(4, 4, 1, 1)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (dict(x=[[1.0]]), TypeError, "x must be an array"),
        (dict(x=ones(4, 6)), ValueError, "x has 2 axes"),
        (dict(w=ones(4, 4, 1)), ValueError, "w has 3 axes"),
        (dict(w=ones(4, 3, 1, 1)), ValueError, r"w has shape \(4, 3, 1, 1\)"),
        (dict(w=ones(4, 4, 7, 1)), ValueError, "filter w spans 7"),
        (dict(w=ones(3, 2, 1, 1), groups=2), ValueError, "groups=2 must divide"),
        (dict(x=X.astype("int16")), TypeError, "type: 'int16'"),
        (dict(w=W.astype("float16")), TypeError, "w is float16, but x is float32"),
        (dict(bias=ones(5)), ValueError, "bias has shape"),
        (dict(bias=ones(1, 1, 1, 4)), ValueError, "bias has shape"),
        (dict(bias=ones(4, dtype="int32")), TypeError, "bias cannot be int32"),
        (dict(residual=ones(1, 4, 6, 5)), ValueError, "residual has shape"),
        (dict(out=ones(1, 4, 5, 6)), ValueError, r"y has shape .* must be \(1, 4, 6, 6\)"),
        (dict(out=ones(1, 4, 6, 6, dtype="int8")), TypeError, "y cannot be int8"),
        (dict(out=np.broadcast_to(ones(1), X.shape)), ValueError, "out is read-only"),
        (dict(out=ones(*X.shape), out_dtype="float16"), TypeError, "out_dtype is float16"),
        (dict(out_dtype="complex64"), TypeError, "out_dtype"),
        (dict(accumulate="float16"), TypeError, "accumulate cannot be float16"),
        (dict(stride=0), ValueError, "stride must be at least 1"),
        (dict(stride=1.5), TypeError, "stride takes integers"),
        (dict(dilation=(1, 1, 1)), ValueError, "dilation has 3 entries"),
        (dict(padding=-1), ValueError, "padding must be at least 0"),
        (dict(padding="full"), ValueError, "padding must be"),
        (dict(groups=0), ValueError, "groups must be at least 1"),
        (dict(layout="NDHWC"), ValueError, "layout must be NCHW or NHWC"),
        (dict(activation="swish"), ValueError, "activation: 'swish' is not one of"),
        (dict(epilogue="bias+relu"), ValueError, r"needs \['bias'\]"),
        (dict(epilogue="relu", activation="relu"), ValueError, "epilogue or activation"),
    ],
)
def test_a_mistake_names_its_argument(arguments, error, message):
    with pytest.raises(error, match=message):
        tvm_cudnn.conv(**{"x": X, "w": W, **arguments})


class Foreign:
    """An array of a library that the plugin has never heard of."""

    def __init__(self, array):
        self.shape, self.dtype = array.shape, array.dtype
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_any_dlpack_array_may_be_read_but_only_a_writable_one_written():
    x, y = np.broadcast_to(ones(1), X.shape), np.zeros_like(X)
    with pytest.raises(TypeError, match="type Foreign: pass out"):
        tvm_cudnn.conv(Foreign(x), W)
    tvm_cudnn.conv(Foreign(x), W, out=Foreign(y))
    y.flags.writeable = False
    with pytest.raises(ValueError, match="out is read-only"):
        tvm_cudnn.conv(X, 2 * W, out=Foreign(y))
    assert (y == 4).all()


def test_options_that_a_warm_call_has_seen_do_not_excuse_others():
    stride = [1, 1]
    assert tvm_cudnn.conv(X, W, stride=stride).shape == tvm_cudnn.conv(X, W, stride=1).shape
    stride[1] = 2
    assert tvm_cudnn.conv(X, W, stride=stride).shape == (1, 4, 6, 3)
    for bad in (1.0, {1: 1}, np.array([1, 1])):
        with pytest.raises(TypeError, match="stride takes integers"):
            tvm_cudnn.conv(X, W, stride=bad)


@pytest.mark.parametrize("name", ["x", "w"])
def test_an_output_that_overlaps_an_input_is_refused_on_a_warm_call_too(name):
    memory = random(400, "float32", 1)
    shape = {"x": X, "w": W}[name].shape
    inputs = {"x": X, "w": W, name: memory[16 : 16 + np.prod(shape)].reshape(shape)}
    tvm_cudnn.conv(**inputs, out=memory[256:].reshape(X.shape))
    before = memory.copy()
    with pytest.raises(ValueError, match=f"y overlaps {name}"):
        tvm_cudnn.conv(**inputs, out=memory[: X.size].reshape(X.shape))
    np.testing.assert_array_equal(memory, before)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((), TypeError, "spec, is missing"),
        ((3, X, W, X), TypeError, "spec, must be a string"),
        (("", X, "w", X), TypeError, "w, must be a tensor"),
        (("", X, W), TypeError, "y, is missing"),
        (("epilogue=bias", X, W, X.copy()), TypeError, "expected the tensors x, w, bias, y"),
        (("speed=high", X, W, X.copy()), ValueError, "unknown key 'speed'"),
        (("n=1", X, W, X.copy()), ValueError, "the tensors give the rest"),
    ],
)
def test_the_packed_function_checks_its_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        tvm_ffi.get_global_func("tvm_cudnn.conv.forward")(*arguments)


@pytest.mark.gpu
def test_operands_on_different_devices_are_refused():
    with pytest.raises(ValueError, match="w is on cpu, but x is on cuda:0"):
        tvm_cudnn.conv(put(X, "cuda"), put(W, "cpu"))
