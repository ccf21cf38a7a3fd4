"""The tvm.contrib.cudnn.* functions, called the way TVM's own programs call them."""

import ctypes

import numpy as np
import pytest
import reference
import tvm_ffi
from tensors import TOLERANCES, poisoned, put, random, shape_of
from trial import last_report

import tvm_cudnn

NCHW, NHWC = 0, 1
FLIPPED, CORRELATION = 0, 1
RELU, ELU, IDENTITY = 1, 4, 5
FLOAT_TYPES = [("float64",) * 2, ("float32",) * 2, ("float16", "float32"), ("float16",) * 2]
BACKWARD = ("backward_data", "backward_filter")
TYPES = [
    (dtype, accumulator, layout) for dtype, accumulator in FLOAT_TYPES for layout in (NCHW, NHWC)
] + [("int8", "int32", NHWC)]


def function(name):
    return tvm_ffi.get_global_func("tvm.contrib.cudnn." + name)


def convolve(device, layout=NHWC, dtype="float16", accumulator="float32", **changes):
    """The relative error of conv2d.forward, conv3d.forward or a backward function."""
    case = dict(name="forward", rank=2, groups=1, algo=-1, mode=CORRELATION) | changes
    name, rank, groups = case["name"], case["rank"], case["groups"]
    pad, stride, dilation = (1, 0, 2)[:rank], (1, 2, 1)[:rank], (2, 1, 1)[:rank]
    options = (stride, pad, dilation, groups, layout)
    flipped = range(2 - layout, 2 - layout + rank) if case["mode"] == FLIPPED else ()
    x = random(shape_of(2, 16, (9, 12, 5)[:rank], layout), dtype, 1)
    w = random(shape_of(8, 16 // groups, (3, 2, 3)[:rank], layout), dtype, 2)
    inputs, want = (x, w), reference.conv(x, np.flip(w, flipped), *options)
    dy = random(want.shape, dtype, 3)
    if name == "backward_data":
        inputs = (dy, w)
        want = reference.conv_backward_data(dy, np.flip(w, flipped), x.shape, *options)
    elif name == "backward_filter":
        inputs = (dy, x)
        want = np.flip(reference.conv_backward_filter(dy, x, w.shape, *options), flipped)
    output = poisoned(want.shape, dtype, device)
    geometry = (case["mode"], layout, case["algo"], *pad, *stride, *dilation)
    tensors = (put(array, device) for array in inputs)
    function(f"conv{rank}d.{name}")(*geometry, *tensors, output, accumulator, groups)
    return reference.relative_error(
        output.numpy(), np.clip(want, -128, 127) if dtype == "int8" else want
    )


def query(name, y_shape, *rest, x_shape=(2, 9, 12, 16)):
    """Calls a function of shapes on the default problem of `convolve`."""
    x, w, y = x_shape, (8, 3, 2, 16), y_shape
    shapes = (y, w, x) if "data" in name else (y, x, w) if "filter" in name else (x, w, y)
    values = [(1, 0), (1, 2), (2, 1), *shapes]
    arrays = [np.array(value, np.int32) for value in values]
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in arrays]
    return function(name)(NHWC, 2, *pointers, "float16", "float32", 1, *rest), arrays[-1].tolist()


@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize(("dtype", "accumulator", "layout"), TYPES)
def test_forward_matches_float64(device, dtype, accumulator, layout, groups, rank):
    limit = 1e-2 if accumulator == "float16" else TOLERANCES[dtype]
    assert convolve(device, layout, dtype, accumulator, groups=groups, rank=rank) <= limit


@pytest.mark.parametrize("name", BACKWARD)
@pytest.mark.parametrize(("dtype", "accumulator", "layout"), TYPES)
def test_the_backward_functions_match_float64(device, dtype, accumulator, layout, name):
    limit = 1e-2 if accumulator == "float16" else TOLERANCES[dtype]
    assert convolve(device, layout, dtype, accumulator, name=name, groups=1 + layout) <= limit


@pytest.mark.parametrize("algo", [0, 1])
@pytest.mark.parametrize("name", BACKWARD)
def test_the_backward_functions_take_an_algorithm(device, name, algo):
    assert convolve(device, NCHW, "float32", name=name, algo=algo, groups=2) < 1e-3


@pytest.mark.parametrize("name", ["forward", *BACKWARD])
@pytest.mark.parametrize("layout", [NCHW, NHWC])
def test_mode_0_flips_the_filter(device, layout, name):
    assert convolve(device, layout, mode=FLIPPED, name=name) < 2e-3


@pytest.mark.parametrize("algo", [-1, 0, 1])
@pytest.mark.parametrize("act", [RELU, IDENTITY])
def test_the_fused_function_adds_the_bias_and_activates(device, act, algo):
    x, w = random((2, 8, 8, 8), "float16", 1), random((16, 3, 3, 8), "float16", 2)
    bias = random((1, 1, 1, 16), "float16", 3)
    want = reference.conv(x, w, padding=1, channels_last=True) + bias
    y = poisoned(want.shape, "float16", device)
    inputs = (put(array, device) for array in (x, w, bias))
    geometry = (CORRELATION, NHWC, algo, 1, 1, 1, 1, 1, 1)
    function("conv2d+bias+act.forward")(*geometry, act, 0.0, *inputs, y, "float32", 1)
    assert reference.relative_error(y.numpy(), np.maximum(want, 0) if act == RELU else want) < 2e-3


def test_output_shape_is_filled_in():
    assert query("conv.output_shape_from_cudnn", (0, 0, 0, 0))[1] == [2, 7, 6, 8]


def test_exists_says_whether_there_is_a_gpu():
    assert function("exists")() is tvm_cudnn.cuda_available()


def test_without_a_gpu_find_algo_leaves_the_choice_to_run_time():
    if tvm_cudnn.cuda_available():
        pytest.skip("there is a GPU")
    for name in ("forward", *BACKWARD):
        assert query(f"conv.{name}_find_algo", (2, 7, 6, 8), False)[0] == -1
    assert query("conv.find_algo", (2, 7, 6, 8))[0] == -1


def test_mistakes_name_their_argument():
    with pytest.raises(ValueError, match="y_shape must be"):
        query("conv.find_algo", (2, 7, 7, 8))
    with pytest.raises(ValueError, match="w has shape"):
        query("conv.find_algo", (2, 7, 6, 8), x_shape=(2, 9, 12, 4))
    with pytest.raises(ValueError, match="algo must be from -1 to 7"):
        convolve("cpu", algo=8)
    with pytest.raises(ValueError, match="mode must be 0 or 1"):
        convolve("cpu", mode=2)
    with pytest.raises(TypeError, match="accumulate cannot be float64"):
        convolve("cpu", accumulator="float64")
    with pytest.raises(TypeError, match="conv_dtype"):
        convolve("cpu", accumulator="complex64")
    with pytest.raises(TypeError, match="format, is missing"):
        function("conv2d.forward")(1)
    x = random((1, 1, 1, 1), "float32", 1)
    fused = function("conv2d+bias+act.forward")
    for act in ELU, -1:
        with pytest.raises(ValueError, match="act must be"):
            fused(*[1] * 9, act, 1.0, x, x, x, x.copy(), "float32", 1)


@pytest.mark.parametrize(("name", "last"), [("backward_data", 5), ("backward_filter", 6)])
def test_mistakes_in_a_backward_call_name_their_argument(name, last):
    with pytest.raises(ValueError, match="dy_shape must be"):
        query(f"conv.{name}_find_algo", (2, 7, 7, 8), False)
    with pytest.raises(ValueError, match=f"algo must be from -1 to {last}"):
        convolve("cpu", name=name, algo=last + 1)
    call, geometry = function(f"conv2d.{name}"), (CORRELATION, NCHW, -1, 0, 0, 1, 1, 1, 1)
    one, other, output = (random((1, 1, 1, 1), "float32", seed) for seed in range(3))
    with pytest.raises(ValueError, match="dy has shape"):
        call(*geometry, random((1, 1, 2, 1), "float32", 1), other, output, "float32", 1)
    with pytest.raises(TypeError, match="but dy is float16"):
        call(*geometry, one.astype("float16"), other, output, "float32", 1)
    with pytest.raises(ValueError, match="overlaps dy"):
        call(*geometry, one, other, one, "float32", 1)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["forward", *BACKWARD])
def test_find_algo_returns_an_algorithm_that_was_timed_and_that_runs(tmp_path, name):
    with tvm_cudnn.settings(plan_dir=tmp_path):
        algo, _ = query(f"conv.{name}_find_algo", (2, 7, 6, 8), False)
        search = last_report("cuda")
        assert search.plan.startswith(f"classic:{algo}:") and search.source == "tuned"
        assert any(candidate.reason.startswith("cudnnFind:") for candidate in search.candidates)
        assert convolve("cuda", algo=algo, name=name) < 2e-3
        assert last_report("cuda").plan.startswith(f"classic:{algo}:")


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["forward", "backward_data"])
def test_an_algorithm_that_cannot_run_gives_way_to_the_tuned_plan(tmp_path, capfd, name):
    unusable = 3  # cuDNN lacks it for forward. For backward_data it is an FFT, with no dilation.
    with tvm_cudnn.settings(plan_dir=tmp_path):
        assert convolve("cuda", algo=unusable, name=name) < 2e-3
    assert "algo 3 cannot be used" in capfd.readouterr().err
    assert last_report("cuda").source == "tuned"


@pytest.mark.gpu
def test_honor_algo_off_uses_the_tuned_plan(tmp_path):
    with tvm_cudnn.settings(plan_dir=tmp_path, honor_algo=False):
        assert convolve("cuda", algo=0) < 2e-3
    assert last_report("cuda").source == "tuned"
