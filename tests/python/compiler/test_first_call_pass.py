"""A compiled function asks for all its plans before its first layer runs."""

import pytest

pytest.importorskip("tvm.relax", reason="needs TVM's compiler")

import numpy as np
import tvm
from graphs import compile_for_cuda, graph, offload, random, run, weight
from tvm import relax

import tvm_cudnn
from tvm_cudnn.relax.offload.first_call import ChoosePlansFirst


def network(x):
    for channels in ((6, 4), (5, 6), (5, 5), (5, 5)):
        x = relax.op.nn.conv2d(x, weight(*channels, 3, 3), padding=1)
    return x


def calls(executable):
    words = (line.split() for line in executable.as_text().splitlines())
    return [each[1] for each in words if each[:1] == ["call"] and "tvm_cudnn" in each[1]]


def test_the_default_pipeline_asks_once_and_first():
    executable = compile_for_cuda(graph(network, *random((2, 4, 6, 6))))
    assert calls(executable) == ["tvm_cudnn.choose_plans", *["tvm_cudnn.conv.forward"] * 4]


def test_symbolic_layers_wait_for_their_sizes():
    x = relax.TensorType((tvm.tirx.Var("n", "int64"), 4, 6, 6), "float32")
    assert "tvm_cudnn.choose_plans" not in calls(compile_for_cuda(graph(network, x)))


@pytest.mark.parametrize(("batch", "problems"), [(2, 3), (0, 0)])
def test_the_layers_find_the_plans_that_were_asked_for(batch, problems, tmp_path):
    [x] = random((batch, 4, 6, 6))
    original = graph(network, x)
    mod = ChoosePlansFirst()(offload(original))
    relax.analysis.well_formed(mod)
    before = len(tvm_cudnn.reports())
    with tvm_cudnn.settings(plan_dir=tmp_path):
        got = run(mod, x)
    np.testing.assert_allclose(got, run(original, x), rtol=1e-4, atol=1e-3)
    assert len(tvm_cudnn.reports()) - before == problems
