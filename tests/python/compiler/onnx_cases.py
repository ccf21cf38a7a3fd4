"""The test cases that ship with ONNX, each a model of one node with its inputs and results.

`model_of` makes others from text.
"""

import functools
import warnings

import numpy as np
import onnx
from graphs import run_on
from onnx import numpy_helper, parser
from onnx.backend.test.case import node

from tvm_cudnn.relax import from_onnx


def model_of(text, **weights):
    model = parser.parse_model(f'<ir_version: 9, opset_import: ["": 19]> {text}')
    for name, array in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    return model


@functools.cache
def by_name():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return {case.name.removeprefix("test_"): case for case in node.collect_testcases(None)}


def check(name, device="cpu"):
    """Only the first input stays one. The others become weights, as in an exported model."""
    case = by_name()[name]
    inputs, outputs = ([*map(_array, side)] for side in case.data_sets[0])
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    for info, array in zip(model.graph.input[1:], inputs[1:], strict=True):
        model.graph.initializer.append(numpy_helper.from_array(array, info.name))
    got = run_on(device, from_onnx(model), *inputs[:1])
    for ours, want in zip(got if isinstance(got, list) else [got], outputs, strict=True):
        assert (ours.shape, ours.dtype) == (want.shape, want.dtype)
        tolerance = 2e-2 if want.dtype.itemsize == 2 else 1e-3
        np.testing.assert_allclose(ours.astype("f8"), want.astype("f8"), tolerance, tolerance / 100)


def _array(value):
    is_proto = isinstance(value, onnx.TensorProto)
    return numpy_helper.to_array(value) if is_proto else np.asarray(value)
