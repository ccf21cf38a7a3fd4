"""The generated kernels for the operators between convolutions, emulated and on a GPU."""

import re

import numpy as np
import pytest

pytest.importorskip("tvm.relax", reason="needs TVM's compiler")

import emulator
import tvm
from graphs import (
    compile_for_cuda,
    cuda_target,
    emit,
    graph,
    group_norm,
    operations,
    random,
    run,
    run_on,
)
from tvm import relax
from tvm.relax import op
from tvm.relax.backend.cuda import pipeline
from tvm.support import nvcc

from tvm_cudnn.relax import SlowScheduleWarning, offload_report
from tvm_cudnn.relax.averages import FuseAverages
from tvm_cudnn.relax.schedules import LowerChannelsLast, ScheduleChannelsLast

TOLERANCES = {"float16": 2e-3, "bfloat16": 2e-2, "float32": 2e-5}
DEVICES = pytest.mark.parametrize(
    "device", ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)]
)


def check(body, arrays, device="emulated", types=None):
    """Compares with TVM's own CPU kernels in float64."""
    mod = graph(body, *(types or arrays))
    got = emulator.run(mod, *arrays) if device == "emulated" else run_on(device, mod, *arrays)
    exact = [array.astype("float64") for array in arrays]
    want = run(graph(body, *exact), *exact)
    for a, b in zip(*(r if isinstance(r, list) else [r] for r in (got, want)), strict=True):
        atol = TOLERANCES[str(arrays[0].dtype)] * np.abs(b).max()
        np.testing.assert_allclose(a.astype("float64"), b, rtol=0, atol=atol, equal_nan=False)


def to_nhwc(x):
    return op.permute_dims(x, (0, 2, 3, 1))


def to_nchw(x):
    return op.permute_dims(x, (0, 3, 1, 2))


def mean(x):
    return op.mean(x, (1, 2))


def global_pool(x):
    return op.nn.adaptive_avg_pool2d(x, 1, layout="NHWC")


def max_pool(x):
    return op.nn.max_pool2d(x, 3, 2, 1, layout="NHWC")


def normalized(x, axes):
    centred = emit(x - op.mean(x, axes, True))
    epsilon = relax.const(1e-4, str(centred.ty.dtype))
    return centred * op.rsqrt(op.variance(x, axes, True) + epsilon)


def grouped(x, groups=4):
    n, h, w, c = x.ty.shape.values
    y = normalized(emit(op.reshape(x, (n, h, w, groups, c // groups))), (1, 2, 4))
    return op.nn.silu(op.reshape(y, x.ty.shape))


def layer_norm(x, gamma, beta):
    return normalized(x, -1) * gamma + beta


def response_norm(x):
    size = emit(op.sqrt(op.sum(x * x, (1, 2), True)))
    return x * (size / op.mean(size, -1, True)) + x


def concat(*tensors):
    return op.concat(tensors, -1)


def shuffle(a, b):
    n, h, w, c = a.ty.shape.values
    pairs = op.permute_dims(op.reshape(concat(a, b), (n, h, w, 2, c)), (0, 1, 2, 4, 3))
    return op.split(op.reshape(pairs, (n, h, w, 2 * c)), 2, -1)


def pixel_shuffle(x):
    n, h, w, c = x.ty.shape.values
    parts = op.permute_dims(op.reshape(x, (n, h, w, c // 4, 2, 2)), (0, 1, 4, 2, 5, 3))
    return op.reshape(parts, (n, 2 * h, 2 * w, c // 4))


def upsample(x):
    return op.image.resize2d(x, (10, 14), layout="NHWC", method="nearest_neighbor")


ALIGNED = {
    "image": (to_nhwc, (2, 3, 5, 16)),
    "padded image": (lambda x: op.nn.pad(to_nhwc(x), [0] * 7 + [1]), (2, 3, 5, 16)),
    "reflection": (lambda x: op.nn.pad(x, [0, 0, 2, 1, 1, 2, 0, 0], "reflect"), (2, 4, 5, 8)),
    "max pool": (max_pool, (2, 9, 11, 16)),
    "1-D pool": (lambda x: op.nn.avg_pool1d(x, 3, 2, 1, ceil_mode=True, layout="NWC"), (2, 10, 8)),
    "3-D pool": (lambda x: op.nn.max_pool3d(x, 2, 2, layout="NDHWC"), (1, 4, 5, 6, 8)),
    "wide pool": (lambda x: op.nn.max_pool2d(x, 7, 1, 3, layout="NHWC"), (1, 5, 6, 8)),
    "mean": (mean, (3, 7, 7, 40)),
    "mean over many warps": (global_pool, (3, 33, 35, 24)),
    "mean over many blocks": (lambda x: op.sigmoid(op.mean(x, (1, 2), True)), (1, 93, 87, 16)),
    "channels-first mean": (lambda x: op.mean(x, (2, 3)), (2, 8, 8, 8)),
    "sum of all": (op.sum, (3, 50, 2000)),
    "maximum of alternate axes": (lambda x: op.max(x, (0, 2)), (9, 5, 11, 8)),
    "gate": (lambda x, s: x * op.sigmoid(s), (2, 5, 7, 24), (2, 1, 1, 24)),
    "concat": (concat, (2, 3, 5, 8), (2, 3, 5, 24), (2, 3, 5, 16)),
    "split": (lambda x: op.split(x, [8, 16], -1), (2, 3, 5, 40)),
    "channel shuffle": (shuffle, (2, 3, 5, 16), (2, 3, 5, 16)),
    "pixel shuffle": (pixel_shuffle, (2, 3, 5, 32)),
    "upsample": (upsample, (2, 5, 7, 8)),
    "layer norm": (layer_norm, (3, 5, 3, 96), (96,), (96,)),
    "long layer norm": (layer_norm, (7, 5000), (5000,), (5000,)),
    "group norm": (grouped, (2, 9, 7, 32)),
    "large group norm": (grouped, (1, 90, 101, 16)),
    "instance norm": (lambda x: normalized(x, (1, 2, 3)), (1, 20, 21, 22, 16)),
    "response norm": (response_norm, (2, 7, 9, 48)),
    "softmax": (op.nn.softmax, (5, 1000)),
    "softmax of an outer axis": (lambda x: op.nn.softmax(x, 1), (2, 70, 24)),
    "long softmax": (op.nn.softmax, (2, 100000)),
}
RAGGED = {
    "image": (to_nhwc, (2, 3, 5, 7)),
    "transpose": (to_nhwc, (2, 16, 5, 7)),
    "max pool": (max_pool, (1, 4, 5, 3)),
    "mean": (mean, (1, 9, 9, 6)),
    "mean of one pixel": (mean, (2, 1, 1, 8)),
    "concat": (concat, (2, 3, 3), (2, 3, 13)),
    "slice": (lambda x: op.strided_slice(x, [1], [3], [11]), (5, 16)),
    "channel shuffle": (shuffle, (2, 3, 5, 58), (2, 3, 5, 58)),
    "layer norm": (layer_norm, (1, 1, 37), (37,), (37,)),
    "group norm": (grouped, (2, 61, 67, 12)),
    "scalar": (op.exp, ()),
}


@DEVICES
@pytest.mark.parametrize("name", ALIGNED)
def test_a_kernel_matches_tvms_own(name, device):
    body, *shapes = ALIGNED[name]
    check(body, random(*shapes, dtype="float16"), device)


@DEVICES
@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize("name", ["padded image", "max pool", "large group norm", "softmax"])
def test_other_types(name, dtype, device):
    body, *shapes = ALIGNED[name]
    check(body, random(*shapes, dtype=dtype), device)


@DEVICES
@pytest.mark.parametrize("name", RAGGED)
def test_extents_need_not_be_multiples_of_a_vector(name, device):
    body, *shapes = RAGGED[name]
    check(body, random(*shapes, dtype="float16"), device)


def symbolic(arrays):
    extents = [tvm.ir.Var(axis, "int64") for axis in "nhw"]
    like = relax.TensorType([*extents, arrays[0].shape[-1]], str(arrays[0].dtype))
    return [like if array.shape == arrays[0].shape else array for array in arrays]


@DEVICES
@pytest.mark.parametrize(
    "name",
    [
        "max pool",
        "mean",
        "pixel shuffle",
        "layer norm",
        "group norm",
        "large group norm",
        "reflection",
    ],
)
def test_batch_height_and_width_may_be_symbolic(name, device):
    body, *shapes = ALIGNED[name]
    arrays = random(*shapes, dtype="float16")
    check(body, arrays, device, symbolic(arrays))


@DEVICES
@pytest.mark.parametrize("body", [mean, global_pool, grouped])
def test_a_sum_and_a_count_may_be_more_than_float16_holds(body, device):
    (x,) = random((1, 256, 257, 8), dtype="float16")
    check(body, [x + 100], device)


@DEVICES
@pytest.mark.parametrize("shape", [(1, 4, 6, 16), (1, 90, 101, 16)])
def test_a_variance_survives_a_mean_far_above_the_deviation(shape, device):
    (x,) = random(shape)
    check(grouped, [x + 100], device)


@DEVICES
@pytest.mark.parametrize("dtype", ["int8", "int32", "uint32"])
def test_operations_on_bits_share_one_kernel(dtype, device):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    a, b = rng.integers(limits.min, limits.max, (2, 5, 48), dtype)

    def body(a, b):
        three = relax.const(3, dtype)
        mixed = op.bitwise_xor(op.right_shift(a, three), op.left_shift(b, three))
        return op.bitwise_or(mixed, op.bitwise_and(a, op.bitwise_not(b)))

    mod = graph(body, a, b)
    got = emulator.run(mod, a, b) if device == "emulated" else run_on(device, mod, a, b)
    np.testing.assert_array_equal(got, (a >> 3) ^ (b << 3) | a & ~b)
    assert [each.scheduled_by for each in offload_report(mod).kernels] == ["tvm-cudnn"]


def test_a_cast_in_the_middle_of_a_kernel_still_rounds():
    (x,) = random((4, 16))
    got = emulator.run(graph(lambda x: x.astype("float16").astype("float32") - x, x), x)
    np.testing.assert_array_equal(got, x.astype("float16").astype("float32") - x)


def ptx_of(mod):
    (host,) = compile_for_cuda(mod).mod.imports
    source = host.imports[0].inspect_source()
    return bytes(nvcc.compile_cuda(source, "ptx", "compute_90", compiler="nvrtc")).decode()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_nvrtc_compiles_them_to_move_16_bytes_at_a_time(dtype):
    pytest.importorskip("cuda.bindings.nvrtc")
    mod = tvm.IRModule()
    for number, name in enumerate(
        ["image", "max pool", "concat", "layer norm", "large group norm"]
    ):
        body, *shapes = ALIGNED[name]
        function = graph(body, *random(*shapes, dtype=dtype))["main"]
        mod[f"case{number}"] = function.with_attr("global_symbol", f"case{number}")
    for kernel in ptx_of(mod).split(".entry")[1:]:
        assert not re.search(r"(ld|st)\.global\.[bu](8|16)|ld\.global\.nc|\.local", kernel)


def launches(body, *shapes):
    mod = emulator.schedule(graph(body, *(relax.TensorType(shape, "float16") for shape in shapes)))
    calls = (binding.value for binding in mod["main"].body.blocks[0].bindings)
    return [call for call in calls if getattr(call, "op", None) == tvm.ir.Op.get("relax.call_tir")]


@pytest.mark.parametrize(
    ("body", "shape", "count"),
    [
        (mean, (1, 512, 512, 8), 2),
        (mean, (64, 28, 28, 256), 1),
        (grouped, (1, 512, 512, 128), 3),
        (lambda x: normalized(x, -1), (4096, 384), 1),
        (op.nn.softmax, (4096, 1000), 1),
    ],
)
def test_a_reduction_is_split_only_if_it_has_few_results(body, shape, count):
    calls = launches(body, shape)
    assert len(calls) == count
    for ty in (ty for call in calls for ty in getattr(call.ty, "fields", [call.ty])):
        size = np.prod([int(extent) for extent in ty.shape.values])
        assert str(ty.dtype) == "float16" or size < np.prod(shape) / 50


def test_a_permutation_of_unit_axes_launches_nothing():
    assert len(launches(lambda x: op.nn.batch_flatten(to_nchw(global_pool(x))), (2, 7, 7, 8))) == 1


def test_a_result_is_never_a_view_of_an_argument():
    assert len(launches(lambda x: op.nn.batch_flatten(to_nchw(x)), (2, 1, 1, 8))) == 1


def test_a_pipeline_of_the_first_release_still_works():
    def body(x, gamma, beta):
        return mean(max_pool(to_nhwc(group_norm(x, gamma, beta, 2))))

    arrays = random((2, 8, 9, 9), (8,), (8,), dtype="float16")
    with cuda_target() as target:
        fusing = pipeline.legalize_passes(target)[:-1]
        passes = [LowerChannelsLast(), FuseAverages(), *fusing, ScheduleChannelsLast()]
        mod = tvm.transform.Sequential(passes)(graph(body, *arrays))
    exact = [array.astype("float32") for array in arrays]
    want = run(graph(body, *exact), *exact)
    np.testing.assert_allclose(emulator.run_scheduled(mod, *arrays), want, atol=1e-2)


@pytest.mark.parametrize(("length", "is_slow"), [(16, False), (56 * 56, True)])
def test_a_scatter_of_long_rows_is_known_to_be_slow(length, is_slow):
    x, index = (relax.TensorType((4, length), dtype) for dtype in ("float32", "int64"))
    mod = graph(lambda x, index: op.scatter_elements(x, index, x, axis=1), x, index)
    assert [kernel.is_slow for kernel in offload_report(mod).kernels] == [is_slow]


def test_what_stays_with_a_slow_schedule_is_a_warning():
    mod = graph(lambda x: op.nn.conv2d(x, x), relax.TensorType((16, 16, 32, 32), "int32"))
    with pytest.warns(SlowScheduleWarning, match="conv2d in the layer .* matrix product or a conv"):
        assert operations(emulator.schedule(mod)) == ["call_tir"]
