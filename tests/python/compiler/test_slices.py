"""Layers that write to and read from slices of one buffer, with no copy to join or split."""

from random import Random

import numpy as np
import pytest

pytest.importorskip("tvm.relax", reason="needs TVM's compiler")

import emulator
import tvm
from graphs import compile_for_cuda, cuda_target, emit, graph, random, run, run_on, weight
from tvm import relax
from tvm.relax import op
from tvm_runtime import gpu, gpu_arch

from tvm_cudnn.relax import offload_report, to_float16

DEVICES = pytest.mark.parametrize(
    "device", ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)]
)


def conv(x, filters, taps=3, groups=1):
    x = emit(x)
    shape = filters, int(x.ty.shape[1]) // groups, taps, taps
    seed = int("0" + "".join(filter(str.isdigit, x.name)))  # The builder numbers its variables.
    w = weight(*shape, seed=seed, dtype=x.ty.dtype)
    return emit(op.nn.leakyrelu(op.nn.conv2d(x, w, padding=taps // 2, groups=groups)))


def join(*parts):
    return emit(op.concat(parts, 1))


def pool(x):
    return emit(op.nn.max_pool2d(x, 3, 1, 1))


def branches(x):
    return join(conv(x, 32, 1), conv(conv(x, 16, 1), 48), conv(x, 16, 5))


def dense_block(x):
    parts = [x]
    for _ in range(3):
        parts.append(conv(join(*parts), 16))
    return conv(join(*parts), 64) + x


def growing(x):
    for _ in range(3):
        x = join(x, conv(x, 32))
    return x


def split_and_joined(x):
    halves = emit(op.split(x, 2, 1))
    parts = [emit(halves[0]), emit(halves[1])]
    for _ in range(2):
        parts.append(emit(parts[-1] + conv(conv(parts[-1], 32), 32)))
    return join(*parts)


def pyramid(x):
    return join(x, pool(x), pool(pool(x)))


def skip(x):
    w = weight(16, 32, 2, 2, dtype=x.ty.dtype)
    small = conv(op.nn.max_pool2d(x, 2, 2), 16)
    return join(op.nn.conv2d_transpose(small, w, 2) + weight(32, 1, 1, dtype=x.ty.dtype), x)


def network(block):
    return lambda x: conv(block(conv(x, 64)), 16, 1)


def check(make_body, x, device, types=None):
    mod = to_float16(graph(make_body(), *(types or [x])))
    got = emulator.run(mod, x) if device == "emulated" else run_on(device, mod, x)
    exact = x.astype("float64")
    want = run(graph(make_body(), exact), exact)
    for a, b in zip(*(r if isinstance(r, list) else [r] for r in (got, want)), strict=True):
        np.testing.assert_allclose(a, b, rtol=0, atol=1e-2 * np.abs(b).max(), equal_nan=False)
    return mod


def operators_between(mod):
    return [operator for k in offload_report(mod).kernels[1:-1] for operator in k.operators]


@DEVICES
@pytest.mark.parametrize("block", [branches, dense_block, growing, split_and_joined, pyramid, skip])
def test_a_block_copies_nothing(block, device):
    mod = check(lambda: network(block), *random((2, 8, 6, 10)), device)
    assert set(operators_between(mod)) <= {"max_pool2d"}


@DEVICES
def test_slices_follow_symbolic_extents(device):
    n, height = (tvm.ir.Var(name, "int64") for name in ("n", "height"))
    types = [relax.TensorType((n, 8, height, 1), "float32")]
    for shape in (3, 8, 5, 1), (1, 8, 1, 1):
        mod = check(
            lambda: network(lambda x: pyramid(dense_block(x))), *random(shape), device, types
        )
    assert "concatenate" not in operators_between(mod)


@pytest.mark.parametrize(
    "block",
    [
        lambda x: join(conv(x, 24), conv(x, 8)),
        lambda x: join(x, conv(x, 64, groups=64)),
        lambda x: emit(op.concat([x, conv(x, 64)], 2)),
    ],
    ids=["unaligned", "depthwise", "rows"],
)
def test_other_concatenations_stay_one_kernel(block):
    mod = check(lambda: network(block), *random((2, 8, 3, 5)), "emulated")
    assert operators_between(mod).count("concatenate") == 1


def test_other_gpus_get_no_slices():
    mod = graph(network(branches), *random((2, 8, 3, 5)))
    assert "concatenate" in compile_for_cuda(mod, "sm_80").as_text()
    assert "concatenate" not in compile_for_cuda(mod).as_text()


@pytest.mark.gpu
def test_a_cuda_graph_replays_slices():
    body = network(lambda x: split_and_joined(dense_block(conv(pyramid(x), 64))))
    first, second = random((2, 8, 20, 24), (2, 8, 20, 24))
    config = {"relax.backend.use_cuda_graph": True}
    with cuda_target("cudnn", arch=gpu_arch()) as target, tvm.transform.PassContext(config=config):
        machine = relax.VirtualMachine(tvm.compile(to_float16(graph(body, first)), target), gpu())
    for x in first, second, first:
        want = run(graph(body, x), x)
        got = machine["main"](tvm.runtime.tensor(x, gpu())).numpy()
        np.testing.assert_allclose(got, want, rtol=0, atol=1e-2 * np.abs(want).max())


def test_a_cuda_graph_may_do_nothing_but_fill_a_slice(device):
    def layer(x, w):
        return emit(op.nn.conv2d(x, w, padding=1, data_layout="NHWC", kernel_layout="OHWI"))

    def body(x, first, last):
        # A caller's filter has no fixed address, so its layer stays outside the graphs.
        y = layer(x, weight(32, 3, 3, 8))
        parts = [layer(y, first), layer(y, weight(32, 3, 3, 32)), layer(y, last)]
        return layer(emit(op.concat(parts, 3)), weight(8, 3, 3, 80))

    *inputs, first, last = random((2, 20, 24, 8), (2, 20, 24, 8), (32, 3, 3, 32), (16, 3, 3, 32))
    mod = graph(body, inputs[0], first, last)
    config = {"relax.backend.use_cuda_graph": True}
    arch = gpu_arch() if device == "cuda" else "sm_90"
    with cuda_target("cudnn", arch=arch) as target, tvm.transform.PassContext(config=config):
        executable = tvm.compile(mod, target)
    graphs = [line for line in executable.as_text().splitlines() if "run_or_capture in:" in line]
    assert graphs
    assert not any("%void" in line for line in graphs)
    if device == "cuda":
        main = relax.VirtualMachine(executable, gpu())["main"]
        for x in inputs * 2:
            want = run(mod, x, first, last)
            got = main(*(tvm.runtime.tensor(each, gpu()) for each in (x, first, last))).numpy()
            np.testing.assert_allclose(got, want, rtol=0, atol=1e-2 * np.abs(want).max())


def tangle(seed):
    """Values that are in several concatenations, twice in one, or results as well."""

    def body(x):
        rng = Random(seed)
        values = [conv(x, 32)]

        def some():
            return rng.choice(values[-rng.choice([1, 3, 20]) :])

        def part(y):
            start = rng.randrange(0, int(y.ty.shape[1]), rng.choice([8, 16, 16, 16]))
            return op.strided_slice(y, [1], [start], [start + rng.choice([16, 32])])

        def narrow(y):
            return y if int(y.ty.shape[1]) <= 96 else conv(y, 16, 1)

        steps = [
            *[lambda y: conv(y, rng.choice([16, 32]), rng.choice([1, 3]))] * 4,
            *[lambda y: narrow(join(*rng.sample([y, some(), some()], rng.choice([2, 3]))))] * 3,
            lambda y: y + conv(y, int(y.ty.shape[1]), 1),
            lambda y: y * op.sigmoid(op.mean(y, [2, 3], True)),
            lambda y: conv(y, int(y.ty.shape[1]), groups=int(y.ty.shape[1])),
            *[part, part, pool, op.tanh],
        ]
        for _ in range(20):
            values.append(emit(rng.choice(steps)(some())))
        return relax.Tuple([conv(join(*values[-3:]), 8, 1), some(), some()])

    return body


@pytest.mark.parametrize(
    ("device", "seed"),
    [
        *(("emulated", seed) for seed in range(6)),
        *(pytest.param("cuda", seed, marks=pytest.mark.gpu) for seed in range(6, 14)),
    ],
)
def test_a_random_tangle_keeps_its_values(device, seed):
    check(lambda: tangle(seed), *random((2, 8, 3, 5)), device)
