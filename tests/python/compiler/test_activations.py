"""Each activation fuses in every spelling, and nothing that only resembles one does."""

import numpy as np
import pytest
import reference

pytest.importorskip("tvm.relax", reason="needs TVM's compiler")

from graphs import (
    assert_same_results,
    emit,
    graph,
    inner_operations,
    offload,
    operations,
    random,
    run,
    weight,
)
from tvm import relax
from tvm.relax import op

X, W = random((1, 4, 6, 6), (4, 4, 3, 3))
Y = reference.conv(X, W)
c = relax.const
INF = float("inf")


def cubic(y):
    return c(0.7978845608) * (y + c(0.044715) * op.power(y, c(3.0)))


SPELLINGS = [
    ("relu", lambda y: op.maximum(c(0.0), y)),
    ("relu", lambda y: op.clip(y, 0, INF)),
    ("relu6", lambda y: op.clip(y, 0.0, 6.0)),
    ("relu6", lambda y: op.minimum(op.nn.relu(y), c(6.0))),
    ("leaky_relu(0.25)", lambda y: op.nn.leakyrelu(y, 0.25)),
    ("leaky_relu(0.25)", lambda y: op.maximum(y, y * c(0.25))),
    ("sigmoid", op.sigmoid),
    ("sigmoid", lambda y: c(1.0) / (c(1.0) + op.exp(-y))),
    ("tanh", op.tanh),
    ("silu", op.nn.silu),
    ("silu", lambda y: op.sigmoid(y) * y),
    ("gelu", op.nn.gelu),
    ("gelu", lambda y: y * (op.erf(y / c(2**0.5)) + c(1.0)) * c(0.5)),
    ("gelu", lambda y: (c(0.5) * y) * (c(1.0) + op.erf(y * c(0.5**0.5)))),
    ("gelu_tanh", op.nn.gelu_tanh),
    ("gelu_tanh", lambda y: c(0.5) * y * (c(1.0) + op.tanh(cubic(y)))),
    ("hardswish", lambda y: y * op.clip(op.clip(y + c(3.0), 0, INF), -INF, 6) / c(6.0)),
    ("hardswish", lambda y: y * (op.clip(y + c(3.0), 0, 6) / c(6.0))),
    ("hardswish", lambda y: op.clip(c(1 / 6) * y + c(0.5), 0, 1) * y),
    ("hardsigmoid", lambda y: op.clip(y + c(3.0), 0, 6) / c(6.0)),
    ("mish", lambda y: y * op.tanh(op.nn.softplus(y))),
    ("mish", lambda y: op.tanh(op.log(op.exp(y) + c(1.0))) * y),
    ("elu(0.5)", lambda y: op.where(y > c(0.0), y, c(0.5) * (op.exp(y) - c(1.0)))),
    ("elu(0.5)", lambda y: c(-0.5) * op.nn.relu(c(1.0) - op.exp(y)) + op.nn.relu(y)),
]


def fused(activation):
    return graph(lambda x, w: activation(emit(op.nn.conv2d(x, w))), X, W)


@pytest.mark.parametrize(("step", "activation"), SPELLINGS)
def test_a_spelling_becomes_its_step(step, activation):
    mod = offload(fused(activation))
    assert operations(mod) == [f"plugin:{step}"]
    assert reference.relative_error(run(mod, X, W), reference.ACTIVATIONS[step](Y)) < 1e-6


@pytest.mark.parametrize(
    "activation",
    [
        lambda y: op.clip(y, 0.0, 5.0),
        lambda y: op.clip(y, 0.0, 1e30),
        lambda y: op.maximum(y, c(1e-4)),
        lambda y: y * op.sigmoid(y * c(1.702)),
        lambda y: y * (op.erf(y / c(1.414)) + c(1.0)) * c(0.5),
        lambda y: y * (op.clip(y + c(3.0), 0, 6) / c(6.01)),
        lambda y: y * op.sigmoid(y + weight(4, 1, 1)),
        lambda y: y * op.tanh(op.nn.softplus(y, 2.0)),
        lambda y: op.where(y > c(0.1), y, op.exp(y) - c(1.0)),
        lambda y: op.where(y > c(0.0), y, op.exp(y * c(2.0)) - c(1.0)),
        lambda y: op.where(y > c(0.0), y, y * weight(4)),
        lambda y: op.where(y > c(0.0), y * weight(4, 1, 1), y),
        lambda y: op.nn.prelu(y, weight(4), 3),
    ],
)
def test_a_near_miss_stays_with_tvm(activation):
    mod = fused(activation)
    assert operations(offload(mod))[0] == "plugin:"
    assert_same_results(offload(mod), mod, X, W)


@pytest.mark.parametrize(
    ("dtype", "guard"),
    [
        ("float32", lambda p: p + c(1e-8)),
        ("float16", lambda p: op.clip(p, 1e-4, 1)),
        ("float16", lambda p: c(1, "float16") - op.clip(p, 0, 0.9995)),
    ],
)
def test_the_guard_between_a_sigmoid_and_its_logarithm_is_kept(dtype, guard):
    x, w = (X * 20).astype(dtype), W.astype(dtype)
    mod = offload(graph(lambda x, w: op.log(guard(op.sigmoid(op.nn.conv2d(x, w)))), x, w))
    assert -19 < run(mod, x, w).min() < -7


def test_a_narrow_bump_on_a_relu_is_kept():
    mod = fused(lambda y: op.nn.relu(y) + op.nn.relu(op.minimum(y - c(11.0), c(30.0) - y)))
    assert_same_results(offload(mod), mod, X * 3, W)


@pytest.mark.parametrize(("step", "activation"), [SPELLINGS[10], SPELLINGS[12], SPELLINGS[16]])
def test_the_float32_detour_of_a_half_precision_model_fuses(step, activation):
    def body(x, w):
        y = op.nn.conv2d(x, w, out_dtype="float32").astype("float16")
        return activation(emit(y.astype("float32"))).astype("float16")

    x, w = X.astype(np.float16), W.astype(np.float16)
    mod = offload(graph(body, x, w))
    assert operations(mod) == [f"plugin:{step}"]
    want = reference.ACTIVATIONS[step](reference.conv(x, w))
    assert reference.relative_error(run(mod, x, w), want) < 1e-3


def test_a_part_of_an_activation_that_is_also_returned_is_still_computed():
    def both(y):
        gate = emit(op.clip(y + c(3.0), 0, 6) / c(6.0))
        return relax.Tuple([y * gate, gate])

    assert_same_results(offload(fused(both)), fused(both), X, W)


def test_hardsigmoid_after_a_bias_needs_no_kernel():
    def body(x):
        y = op.nn.conv2d(x, c(W)) + weight(4, 1, 1)
        return op.clip(c(1 / 6) * y + c(0.5), 0, 1)

    mod = graph(body, X)
    assert inner_operations(offload(mod)) == ["plugin:bias+hardsigmoid"]
    assert_same_results(offload(mod), mod, X)


SLOPE = np.float32([0.5, -2, 0, 3])


@pytest.mark.parametrize(
    "activation",
    [
        lambda y: op.nn.prelu(y, c(SLOPE)),
        lambda y: op.where(y > c(0.0), y, y * c(SLOPE.reshape(4, 1, 1))),
        lambda y: op.where(y < c(0.0), c(SLOPE.reshape(1, 4, 1, 1)) * y, y),
    ],
)
def test_prelu_fuses_with_its_slopes(activation):
    mod = offload(fused(activation))
    assert operations(mod) == ["plugin:prelu"]
    want = np.where(Y < 0, Y * SLOPE[:, None, None], Y)
    assert reference.relative_error(run(mod, X, W), want) < 1e-6


def test_a_step_whose_input_is_read_again_stays_with_tvm():
    mod = fused(lambda y: emit(y * op.tanh(op.nn.softplus(y))) * op.sum(y))
    assert operations(offload(mod))[0] == "plugin:"
    assert_same_results(offload(mod), mod, X, W)
