"""TVM's own tvm/contrib/cudnn.py runs on the plugin unmodified, here with CPU tensors."""

import numpy as np
import pytest
import reference

pytest.importorskip("tvm.relax", reason="needs TVM's compiler")

import tvm
from tensors import TOLERANCES, poisoned, put, random, shape_of
from tvm.contrib import cudnn
from upstream_cases import CASES, compile_cases, run_case, tolerance

PAD, STRIDE, DILATION = (1, 0), (2, 3), (1, 2)
CORRELATION = 1
FORMATS = pytest.mark.parametrize(
    ("layout", "dtype", "conv_dtype", "groups"),
    [(0, "float32", "float32", 1), (1, "float16", "float32", 4), (1, "float64", "float64", 1)],
)


def run(build, *arrays):
    inputs = [tvm.te.placeholder(array.shape, str(array.dtype)) for array in arrays]
    output = build(*inputs)
    module = tvm.compile(tvm.te.create_prim_func([*inputs, output]), "llvm")
    result = poisoned([int(extent) for extent in output.shape], str(arrays[0].dtype), "cpu")
    module(*(put(array, "cpu") for array in arrays), result)
    return result.numpy()


@pytest.fixture(scope="module")
def module():
    return compile_cases("llvm")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_conv_forward_matches_the_reference(module, case):
    assert reference.relative_error(*run_case(module, case, tvm.cpu())) <= tolerance(case)


@FORMATS
def test_backward_data_takes_output_padding(layout, dtype, conv_dtype, groups):
    dy = random(shape_of(2, 4, (5, 3), layout), dtype, 1)
    w = random(shape_of(4, 4 // groups, (3, 2), layout), dtype, 2)
    options = (PAD, STRIDE, DILATION, CORRELATION, layout, conv_dtype, groups, (1, 2))
    dx = run(lambda dy, w: cudnn.conv_backward_data(dy, w, *options), dy, w)
    shape = shape_of(2, 4, (10, 11), layout)
    want = reference.conv_backward_data(dy, w, shape, STRIDE, PAD, DILATION, groups, layout)
    assert reference.relative_error(dx, want) < TOLERANCES[dtype]


@FORMATS
def test_backward_filter_matches_the_reference(layout, dtype, conv_dtype, groups):
    dy = random(shape_of(2, 4, (5, 3), layout), dtype, 1)
    x = random(shape_of(2, 4, (10, 11), layout), dtype, 2)
    options = ((3, 2), PAD, STRIDE, DILATION, CORRELATION, layout, conv_dtype, groups)
    dw = run(lambda dy, x: cudnn.conv_backward_filter(dy, x, *options), dy, x)
    shape = shape_of(4, 4 // groups, (3, 2), layout)
    want = reference.conv_backward_filter(dy, x, shape, STRIDE, PAD, DILATION, groups, layout)
    assert reference.relative_error(dw, want) < TOLERANCES[dtype]


def test_softmax_and_log_softmax_match_the_reference():
    x = random((3, 5, 7), "float32", 1)
    last, middle = (reference.log_softmax(x, axis) for axis in (-1, 1))
    assert reference.relative_error(run(cudnn.softmax, x), np.exp(last)) < 1e-6
    assert reference.relative_error(run(lambda x: cudnn.log_softmax(x, 1), x), middle) < 1e-6
