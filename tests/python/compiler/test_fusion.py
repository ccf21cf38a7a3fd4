"""What joins a convolution's call, and what must stay outside it."""

import functools

import numpy as np
import pytest
import reference

pytest.importorskip("tvm.relax", reason="needs TVM's compiler")

import tvm
from graphs import emit, graph, offload, operations, random, run
from tvm import relax
from tvm.relax import op

# Every extent is 4, so that only the broadcasting rule tells a bias from any other addend.
SHAPE = (4, 4, 4, 4)
X, W, BIAS, RESIDUAL = random(SHAPE, (4, 4, 3, 3), (4, 1, 1), SHAPE)
Y = reference.conv(X, W, padding=1)


def conv(x, w, **attrs):
    return op.nn.conv2d(x, w, padding=1, **attrs)


def relu(a):
    return np.maximum(a, 0) if isinstance(a, np.ndarray) else op.nn.relu(a)


def check(body, arrays, expected_operations, want, tolerance=1e-6):
    mod = offload(graph(body, *arrays))
    assert operations(mod) == expected_operations
    got = run(mod, *arrays)
    assert reference.relative_error(np.asarray(got), np.asarray(want)) < tolerance
    return got


@pytest.mark.parametrize(
    ("tail", "expected"),
    [
        (lambda y, b, r: relu(y + b + r), ["plugin:bias+residual+relu"]),
        (lambda y, b, r: relu(b + (r + y)), ["plugin:residual+bias+relu"]),
        (lambda y, b, r: relu(y + b) + r, ["plugin:bias+relu+residual"]),
        (lambda y, b, r: relu(y) + b, ["plugin:relu+bias"]),
        (lambda y, b, r: y + b + b, ["plugin:bias", "add"]),
        (lambda y, b, r: y + r + r, ["plugin:residual", "add"]),
        (lambda y, b, r: relu(relu(y) + b), ["plugin:relu+bias+relu"]),
        (lambda y, b, r: relu(b * y + b), ["plugin:scale+bias+relu"]),
        (lambda y, b, r: y * b * b, ["plugin:scale", "multiply"]),
        (lambda y, b, r: relu(y * r), ["plugin:", "multiply", "relu"]),
        (lambda y, b, r: relu(r - y), ["plugin:", "subtract", "relu"]),
    ],
)
def test_steps_fuse_in_the_graphs_order_and_read_each_operand_once(tail, expected):
    arrays = X, W, BIAS, RESIDUAL
    check(lambda x, w, b, r: tail(conv(x, w), b, r), arrays, expected, tail(Y, BIAS, RESIDUAL))


@pytest.mark.parametrize(
    ("layout", "shape", "is_bias"),
    [
        ("NCHW", (4, 1, 1), True),
        ("NCHW", (1, 4, 1, 1), True),
        ("NCHW", (4,), False),
        ("NCHW", (4, 1), False),
        ("NCHW", (4, 1, 1, 1), False),
        ("NCHW", (4, 4, 1, 1), False),
        ("NCHW", (1, 4, 4, 4), False),
        ("NCHW", (1, 1, 1), False),
        ("NCHW", (), False),
        ("NCHW", (1, 1, 4, 1, 1), False),
        ("NHWC", (4,), True),
        ("NHWC", (1, 1, 1, 4), True),
        ("NHWC", (4, 1, 1), False),
    ],
)
def test_an_addend_is_a_bias_only_if_it_runs_along_the_channels(layout, shape, is_bias):
    last = layout == "NHWC"
    w = np.moveaxis(W, 1, -1).copy() if last else W
    attrs = {"data_layout": layout, "kernel_layout": "OHWI" if last else "OIHW"}
    (addend,) = random(shape)
    want = reference.conv(X, w, padding=1, channels_last=last) + addend
    expected = ["plugin:bias"] if is_bias else ["plugin:", "add"]
    check(lambda x, w, a: conv(x, w, **attrs) + a, (X, w, addend), expected, want)


def test_an_add_that_broadcasts_the_convolution_stays_an_add():
    arrays = X[:1], W, RESIDUAL
    check(lambda x, w, r: conv(x, w) + r, arrays, ["plugin:", "add"], Y[:1] + RESIDUAL)


@pytest.mark.parametrize(
    ("tail", "expected"),
    [
        (lambda y: y + y, ["add"]),
        (lambda y: relu(y) + y, ["relu", "add"]),
        (lambda y: y * relu(y), ["relu", "multiply"]),
    ],
)
def test_a_value_with_two_readers_is_stored(tail, expected):
    arrays, want = (X, W, BIAS), tail(Y + BIAS)
    check(lambda x, w, b: tail(conv(x, w) + b), arrays, ["plugin:bias", *expected], want)


def test_a_value_that_the_function_returns_is_stored():
    def body(x, w):
        y = conv(x, w)
        return relax.Tuple([y, relu(y)])

    check(body, (X, W), ["plugin:", "relu"], [Y, relu(Y)])


def test_the_sum_of_two_convolutions_joins_one_of_them():
    def body(x, w, b, r):
        return relu((conv(x, w) + b) + (conv(r, w) + b))

    want = relu(Y + reference.conv(RESIDUAL, W, padding=1) + 2 * BIAS)
    mod = offload(graph(body, X, W, BIAS, RESIDUAL))
    calls = [name for name in operations(mod) if name not in ("permute_dims", "reshape")]
    assert calls == ["plugin:bias", "plugin:bias+residual+relu"]
    assert reference.relative_error(run(mod, X, W, BIAS, RESIDUAL), want) < 1e-6


@pytest.mark.parametrize(
    ("tail", "expected", "want"),
    [
        (lambda y, two: relu(y) * two, ["plugin:relu+scale(2.0)"], relu(Y) * 2),
        (lambda y, two: relu(y) / two, ["plugin:relu+scale(0.5)"], relu(Y) / 2),
        (lambda y, two: two / op.sigmoid(y), ["plugin:sigmoid", "divide"], 2 + 2 * np.exp(-Y)),
        (lambda y, two: y + two, ["plugin:", "add"], Y + 2),
    ],
)
def test_a_number_fuses_only_as_a_factor(tail, expected, want):
    check(lambda x, w: tail(conv(x, w), relax.const(2.0)), (X, W), expected, want, 1e-5)


def test_an_epilogue_stops_at_the_runtimes_sixteen_steps():
    def body(x, w):
        return functools.reduce(lambda y, _: op.tanh(y), range(17), conv(x, w))

    want = functools.reduce(lambda y, _: np.tanh(y), range(17), Y)
    check(body, (X, W), ["plugin:" + "+".join(["tanh"] * 16), "tanh"], want)


def test_the_pytorch_importers_bias_and_output_type_are_understood():
    def body(x, w, b):
        return relu(conv(x, w, out_dtype="float32") + op.reshape(b, (1, -1, 1, 1)))

    check(body, (X, W, BIAS.ravel()), ["reshape", "plugin:bias+relu"], relu(Y + BIAS))


def test_steps_fuse_across_the_cast_that_mixed_precision_leaves():
    def body(x, w, b):
        return relu(op.astype(conv(x, w, out_dtype="float32"), "float16") + b)

    x, w, b = (a.astype(np.float16) for a in (X, W, BIAS))
    want = relu(reference.conv(x, w, padding=1) + b)
    assert check(body, (x, w, b), ["plugin:bias+relu"], want, 1e-3).dtype == np.float16


def test_a_cast_after_the_epilogue_sets_the_output_type():
    def body(x, w, b, r):
        return op.astype(relu(conv(x, w) + b + r), "float16")

    arrays, want = (X, W, BIAS, RESIDUAL), relu(Y + BIAS + RESIDUAL)
    assert check(body, arrays, ["plugin:bias+residual+relu"], want, 1e-3).dtype == np.float16


def test_a_round_trip_through_float16_still_rounds():
    def body(x, w):
        return op.astype(op.astype(conv(x, w), "float16"), "float32")

    got = check(body, (X, W), ["plugin:", "astype"], Y, 1e-3)
    np.testing.assert_array_equal(got, got.astype(np.float16))


def test_a_cast_to_an_integer_stays_with_tvm():
    x, w = X.round(), W.round()
    want = reference.conv(x, w, padding=1)
    check(lambda x, w: op.astype(conv(x, w), "int32"), (x, w), ["plugin:", "astype"], want)


def test_a_convolution_does_not_move_past_a_write_to_its_input():
    x, w = (relax.Var(n, relax.TensorType(a.shape, "float32")) for n, a in (("x", X), ("w", W)))
    builder = relax.BlockBuilder()
    with builder.function("main", [x, w], pure=False):
        y = builder.emit(conv(x, w))
        builder.emit(relax.Call(relax.extern("test.zero_fill"), [x], ty_args=[relax.AnyType()]))
        builder.emit_func_output(relu(y))
    tvm.register_global_func("test.zero_fill", lambda t: t.copyfrom(X * 0), override=True)
    assert reference.relative_error(run(offload(builder.get()), X, W), relu(Y)) < 1e-6


def test_a_convolution_does_not_move_past_an_in_place_operation():
    def body(x, w):
        doubled = x + x
        y = emit(conv(doubled, w))
        return relax.Tuple([doubled * x, op.astype(y, "float16")])

    mod = relax.transform.DataflowUseInplaceCalls()(graph(body, X, W))
    assert "call_tir_inplace" in operations(mod)
    _, got = run(offload(mod), X, W)
    assert reference.relative_error(got, 2 * Y) < 1e-3


def test_an_item_of_a_tuple_may_follow_an_activation():
    def body(x, w, pair):
        halves = emit(op.split(pair, 2))
        return emit(relu(conv(x, w))) + halves[1]

    pair = np.concatenate([X, RESIDUAL])
    expected = ["split", "plugin:relu+residual"]
    mod = offload(graph(body, X, W, pair))
    assert sorted(operations(mod)) == sorted(expected)
    assert reference.relative_error(run(mod, X, W, pair), relu(Y) + RESIDUAL) < 1e-6
