"""Between two convolutions a network stays channels-last."""

import pytest

pytest.importorskip("tvm.relax", reason="needs TVM's compiler")

from graphs import (
    assert_same_results,
    compile_for_cuda,
    emit,
    graph,
    offload,
    operations,
    plugin_calls,
    random,
    weight,
)
from tvm import relax
from tvm.relax import op

from tvm_cudnn.relax import to_float16

(X,) = random((2, 3, 6, 8))
GAMMA, BETA = weight(4), weight(4, seed=1)


def pytorch_max_pool(y):
    pooled = emit(op.nn.max_pool2d(y, (3, 2), strides=(2, 1), padding=(1, 0)))
    return emit(relax.Tuple([pooled, op.zeros_like(pooled)]))[0]


def squeeze_excite(y):
    pooled = op.reshape(op.nn.adaptive_avg_pool2d(y, 1), (2, 4))
    gate = op.reshape(op.sigmoid(op.linear(pooled, weight(4, 4), BETA)), (2, 4, 1, 1))
    return op.broadcast_to(gate, (2, 4, 6, 8)) * y


def swapped_halves(y):
    first, second = (emit(op.split(y, [1], axis=1))[index] for index in range(2))
    return op.concat([second, first], axis=1)


def channel_norm(y):
    normed = op.nn.layer_norm(op.permute_dims(y, (0, 2, 3, 1)), GAMMA, BETA, [-1])
    return op.permute_dims(normed, (0, 3, 1, 2))


BETWEEN = {
    "max_pool": pytorch_max_pool,
    "avg_pool": lambda y: op.nn.avg_pool2d(y, (2, 3), padding=(0, 1), count_include_pad=False),
    "adaptive_pool": lambda y: op.nn.adaptive_avg_pool2d(y, (3, 2)),
    "resize": lambda y: op.image.resize2d(y, (9, 10), method="linear"),
    "squeeze_excite": squeeze_excite,
    "spatial_gate": lambda y: y * op.max(y, [1], keepdims=True) + op.sum(y, [-1], keepdims=True),
    "broadcasts": lambda y: y * y * weight(8) + weight(6, 1) + weight(2, 1, 1, 1),
    "split": swapped_halves,
    "concat_on_width": lambda y: op.concat([y, weight(2, 4, 6, 1)], axis=-1),
    "slice": lambda y: op.strided_slice(y, [1, -1], [1, 0], [4, 7], [1, 2]),
    "pad": lambda y: op.nn.pad(y, [0, 0, 1, 0, 0, 2, 3, 1], pad_value=1.0),
    "reflect": lambda y: op.nn.pad(y, [0, 0, 0, 0, 1, 2, 3, 1], "reflect"),
    "layer_norm": channel_norm,
    "group_norm": lambda y: op.nn.group_norm(y, GAMMA, BETA, 2, 1, [2, 3]),
    "instance_norm": lambda y: op.nn.instance_norm(y, GAMMA, BETA, 1, [2, 3]),
    "prelu": lambda y: op.nn.prelu(y, GAMMA),
    "softmax": lambda y: op.nn.softmax(op.flip(op.repeat(y, 2, axis=2), 3), axis=1),
    "take": lambda y: op.take(y, relax.const([2, 0], "int64"), axis=1),
    "where": lambda y: op.where(y > weight(4, 1, 1), y, op.exp(y)),
    "reshape": lambda y: op.reshape(op.tanh(op.reshape(y, (2, 4, 48))), (2, 4, 4, 12)),
}


def sandwich(between):
    def body(x):
        y = emit(between(emit(op.nn.conv2d(x, weight(4, 3, 3, 3), padding=1))))
        return op.nn.conv2d(y, weight(5, int(y.ty.shape[1]), 2, 2))

    return graph(body, X)


@pytest.mark.parametrize("name", BETWEEN)
def test_transposes_stand_only_at_the_edges(name):
    mod = sandwich(BETWEEN[name])
    rewritten = offload(mod)
    assert "permute_dims" not in operations(rewritten)[1:-1]
    assert_same_results(rewritten, mod, X)


def test_all_of_it_compiles_for_cuda_in_float16():
    def everything(y):
        parts = [op.mean(between(y), [1, 2, 3], keepdims=True) for between in BETWEEN.values()]
        return sum(parts, y)

    assert plugin_calls(compile_for_cuda(to_float16(sandwich(everything)))) == 3


@pytest.mark.parametrize(
    "between",
    [
        lambda y: op.nn.layer_norm(y, weight(8), weight(8), [-1]),
        lambda y: op.reshape(y, (2, 8, 4, 6)),
        lambda y: op.permute_dims(y, (0, 2, 1, 3)),
        lambda y: op.expand_dims(op.sum(y, [2]), -1) + op.expand_dims(op.mean(y, [3]), 2),
        lambda y: y + op.mean(y, [0]) + op.mean(y),
    ],
)
def test_other_operators_still_see_the_layout_that_they_were_written_for(between):
    mod = sandwich(between)
    assert_same_results(offload(mod), mod, X)


@pytest.mark.parametrize("rank", [1, 3])
def test_other_ranks_stay_channels_last(rank):
    conv, pool = {1: (op.nn.conv1d, op.nn.max_pool1d), 3: (op.nn.conv3d, op.nn.max_pool3d)}[rank]
    (x,) = random((2, 4, *(7, 6, 5)[:rank]))
    w = weight(4, 4, *[3] * rank)
    mod = graph(lambda x: conv(pool(conv(x, w, padding=1) * x, 2), w), x)
    rewritten = offload(mod)
    assert operations(rewritten).count("permute_dims") == 2
    assert_same_results(rewritten, mod, x)


def test_a_lone_convolution_of_two_inputs_leaves_the_layout_to_the_runtime():
    assert operations(offload(graph(op.nn.conv2d, X, *random((4, 3, 3, 3))))) == ["plugin:"]
