"""What TVM's CUDA pipeline makes of an offloaded network."""

import numpy as np
import pytest

pytest.importorskip("tvm.relax", reason="needs TVM's compiler")

import tvm
from graphs import cuda_target, emit, graph, random, run, weight
from tvm import relax
from tvm.relax import op

from tvm_cudnn.relax import to_float16
from tvm_cudnn.relax.importers import build


def network(x):
    y = emit(op.nn.max_pool2d(op.nn.conv2d(x, weight(8, 3, 3, 3), padding=1), 2, strides=2))
    for seed in range(6):
        y = emit(op.nn.relu(op.nn.conv2d(y, weight(8, 8, 3, 3, seed=seed), padding=1) + y))
    return op.linear(op.reshape(emit(op.mean(y, [2, 3], keepdims=True)), (-1, 8)), weight(16, 8))


def calls_by_function(mod):
    options = tvm.transform.PassContext(config={"relax.backend.use_cuda_graph": True})
    with cuda_target("cudnn") as target, options:
        text = tvm.compile(mod, target).as_text()
    calls = {}
    for first, *rest in filter(None, map(str.split, text.splitlines())):
        if first.startswith("@"):
            current = calls.setdefault(first.strip("@:"), [])
        elif first == "call":
            current.append(rest[0])
    return calls


def kernels(calls):
    others = "vm.builtin.", "shape_func", "tvm_cudnn.choose_plans"
    return [name for name in calls if not name.startswith(others)]


@pytest.mark.parametrize("batch", [2, tvm.tirx.Var("n", "int64")])
def test_the_network_is_one_cuda_graph_in_a_few_reused_buffers(batch):
    mod = graph(network, relax.TensorType((batch, 3, 16, 16), "float32"))
    main = mod["main"].with_attr("tir_var_upper_bound", {"n": 8})
    mod["main"] = main.with_attr("relax.rewrite_cuda_graph.capture_symbolic_vars", ["n"])
    calls = calls_by_function(to_float16(mod))
    assert calls["main"].count("vm.builtin.cuda_graph.run_or_capture") == 1
    captured = kernels(calls["main_cuda_graph_capture"])
    assert captured.count("tvm_cudnn.conv.forward") == 8
    # The max pool, and the mean with both of its casts.
    assert len(captured) == 8 + 2
    # The caller's input and output have no fixed address, so their kernels stand outside.
    assert len(kernels(calls["main"])) == 2
    assert calls["cuda_graph_alloc"].count("vm.builtin.alloc_storage") <= 4


@pytest.mark.parametrize("is_bound", [False, True])
def test_a_check_of_the_sizes_stays_outside_the_cuda_graph(is_bound):
    n = tvm.tirx.Var("n", "int64")
    x = relax.Var("x", relax.TensorType((n, 3, 16, 16), "float32"))

    def body(layers):
        layers.conditions["n must be even"] = n % 2 < 1
        return [network(x)]

    mod = build.module([x], body)
    main = mod["main"].with_attr("tir_var_upper_bound", {"n": 8})
    main = main.with_attr("relax.rewrite_cuda_graph.capture_symbolic_vars", ["n"])
    mod["main"] = mod["main"].bind_symbolic_vars({"n": 4}) if is_bound else main
    calls = calls_by_function(to_float16(mod))
    assert calls["main"].count("vm.builtin.cuda_graph.run_or_capture") == 1
    assert "tvm_cudnn.require" in calls["main"]
    assert calls["main_cuda_graph_capture"].count("tvm_cudnn.conv.forward") == 8


def test_a_classifiers_reshapes_copy_nothing():
    calls = calls_by_function(graph(network, relax.TensorType((2, 3, 16, 16), "float32")))
    assert not [name for each in calls.values() for name in kernels(each) if "reshape" in name]


def test_a_long_float16_mean_between_casts_compiles():
    def body(x):
        return op.mean(x.astype("float16"), [1, 2]).astype("float32")

    calls = calls_by_function(graph(body, relax.TensorType((1, 256, 257, 8), "float32")))
    assert [name for each in calls.values() for name in kernels(each) if "mean" in name]


def test_a_slice_of_a_results_first_elements_is_a_copy_and_no_reshape():
    def body(x):
        return op.strided_slice(op.linear(x, weight(8, 8)), [0], [0], [1])

    calls = calls_by_function(graph(body, relax.TensorType((3, 5, 8), "float32")))
    assert "cudnn_strided_slice" in kernels(calls["main"])


@pytest.mark.parametrize(("channels", "axes"), [(8, [3]), (32, [2, 3])])
def test_a_symbolic_mean_that_is_broadcast_back_compiles(channels, axes):
    def body(x):
        y = emit(op.nn.conv2d(x, weight(channels, 4, 1, 1)))
        return y - op.mean(y, axes, keepdims=True)

    n, h, w = (tvm.tirx.Var(name, "int64") for name in "nhw")
    calls = calls_by_function(graph(body, relax.TensorType((n, 4, h, w), "float32")))
    assert "cudnn_mean" in kernels(calls["main"])


@pytest.mark.parametrize(("index", "warns"), [([[3, 0], [1, 1]], False), ([[4, 0], [1, 1]], True)])
def test_only_a_gather_that_may_leave_its_tensor_gets_tvms_warning(index, warns, capfd):
    (x,) = random((2, 4, 3))
    mod = graph(lambda x: op.take(x, relax.const(index, "int64"), -2), x)
    lowered = relax.transform.LegalizeOps()(mod)
    assert ("segfaults" in capfd.readouterr().err) == warns
    if not warns:
        np.testing.assert_array_equal(run(lowered, x), x.take(index, -2))
