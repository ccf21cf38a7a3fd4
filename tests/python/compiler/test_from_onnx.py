"""`from_onnx`, against ONNX's own test cases and its reference evaluator."""

import numpy as np
import pytest

pytest.importorskip("tvm.relax", reason="needs TVM's compiler")
pytest.importorskip("onnx")

import emulator
import onnx
import onnx_cases
from graphs import random, run_on
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnx_cases import model_of

from tvm_cudnn.relax import from_onnx, offload_report

CASES = """
    averagepool_2d_ceil averagepool_2d_same_lower averagepool_2d_pads_count_include_pad
    batchnorm_epsilon celu clip constant_pad_negative_pads conv_with_autopad_same
    convtranspose_3d convtranspose_autopad_same convtranspose_output_shape convtranspose_pad
    depthtospace_crd_mode_example edge_pad expand_dim_changed gather_negative_indices
    gemm_all_attributes globalmaxpool gridsample group_normalization_epsilon hardsigmoid
    instancenorm_epsilon isinf_positive lrn maxpool_2d_dilations mean_example
    mod_mixed_sign_float32 pow_types_float32_int64 prelu_broadcast reduce_l2_keep_dims_random
    reduce_log_sum_exp_negative_axes_keepdims_random reshape_zero_and_negative_dim selu
    slice_neg_steps softmax_axis_1 spacetodepth split_2d_uneven_split_opset18 tile wrap_pad
""".split()


@pytest.mark.parametrize("name", CASES)
def test_a_case_of_onnxs_own(name):
    onnx_cases.check(name)


def test_every_resize_mode_and_coordinate_rule():
    names = [name for name in onnx_cases.by_name() if name.startswith(("resize_", "upsample_"))]
    assert len(names) > 30
    for name in names:
        onnx_cases.check(name)


@pytest.mark.parametrize("size", [(21, 18), (6, 11)])
def test_shapes_are_computed_from_symbolic_extents(size):
    text = """g (float[n, 4, h, w] x) => (float[a, b, c] y)
        <float[0] none = {}, int64[1] zero = {0}, int64[1] two = {2}, int64[1] rest = {-1},
         int64[4] factors = {1, 1, 2, 3}, float[4] scales = {1, 1, 1.5, 0.75}> {
        c = Conv<pads = [1, 1, 1, 1]>(x, filter)
        shape = Shape(c)
        sizes = Mul(shape, factors)
        large = Resize<mode = "linear">(c, none, none, sizes)
        odd = Resize<mode = "linear">(large, none, scales)
        first = Slice(shape, zero, two)
        rows = Concat<axis = 0>(first, rest)
        y = Reshape(odd, rows)
    }"""
    x, w = random((2, 4, *size), (3, 4, 3, 3))
    model = model_of(text, filter=w)
    (want,) = ReferenceEvaluator(model).run(None, {"x": x})
    for shapes in (None, {"x": x.shape}, {"x": (2, 4, "rows", size[1])}):
        np.testing.assert_allclose(emulator.run(from_onnx(model, shapes), x), want, atol=1e-3)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_noise_is_normal_and_new_in_each_call(device):
    text = "g (float[300, 400] x) => (float[300, 400] y) { y = RandomNormalLike<scale = 2.0>(x) }"
    mod, x = from_onnx(model_of(text)), np.zeros((300, 400), "float32")
    first, second = (run_on(device, mod, x).ravel() for _ in range(2))
    assert abs(first.mean()) < 0.05 and abs(first.std() - 2) < 0.05
    assert abs(np.mean(np.abs(first) < 2) - 0.6827) < 0.01
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.03


def test_a_causal_pad_may_repeat_its_frame_no_times():
    text = """g (float[2, 3, 4] x) => (float[2, 3, 4] y) <int64[3] none = {1, 1, 0}> {
        pad = Tile(x, none)
        y = Concat<axis = 2>(pad, x)
    }"""
    [x] = random((2, 3, 4))
    np.testing.assert_array_equal(emulator.run(from_onnx(model_of(text)), x), x)


def test_a_layer_keeps_its_nodes_name(tmp_path):
    text = "g (float[1, 4, 9] x) => (float[1, 3, 7] y) { c = Conv(x, w)\n y = Softmax(c) }"
    model = model_of(text, w=random((3, 4, 3))[0])
    model.graph.node[0].name, model.graph.node[1].name = '/dec/conv "é".0', "*/ two\nlines"
    onnx.save(model, tmp_path / "a model.onnx")
    report = offload_report(from_onnx(tmp_path / "a model.onnx"))
    assert report.offloaded[0].variable == '/dec/conv "é".0'
    assert report.kernels[-1].layer == "*/ two\nlines"
    assert "main: */ two\\nlines: " in str(report)


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        (
            helper.make_node("NonZero", ["x"], ["y"]),
            "NonZero in layer 'here': this operator is not",
        ),
        (helper.make_node("Relu", ["x"], ["y"], domain="mine"), "'here': the domain 'mine'"),
        (helper.make_node("Elu", ["x"], ["y"], slope=2.0), "Elu in layer 'here': .*'slope'"),
        (helper.make_node("Reshape", ["x", "x"], ["y"]), "'here': the shape must not depend on"),
        (helper.make_node("Relu", ["z"], ["y"]), "'here': nothing computes its input 'z'"),
    ],
)
def test_what_cannot_be_honoured_is_named(node, cause):
    model = model_of("g (float[2] x) => (float[2] y) {}")
    node.name = "here"
    model.graph.node.append(node)
    with pytest.raises(ValueError, match=cause):
        from_onnx(model)


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [({"X": (2,)}, r"names 'X', but the inputs are \['x'\]"), ({"x": (2, 2)}, "has 1 axes")],
)
def test_wrong_shapes_are_refused(shapes, cause):
    with pytest.raises(ValueError, match=cause):
        from_onnx(model_of("g (float[n] x) => (float[n] y) { y = Relu(x) }"), shapes)


def test_a_file_that_is_no_model_is_named(tmp_path):
    (path := tmp_path / "notes.onnx").write_text("some notes")
    with pytest.raises(ValueError, match=r"notes\.onnx is no ONNX model"):
        from_onnx(path)


@pytest.mark.parametrize("join", ["Concat<axis = 1>", "Add"])
def test_extents_that_only_some_sizes_make_equal_are_checked_in_each_call(join):
    text = f"""g (float[n, 4, h, w] x) => (float[n, c, h, w] y)
        <float[0] none = {{}}, float[4] twice = {{1, 1, 2, 2}}> {{
        small = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(x, filter)
        large = Resize(small, none, twice)
        y = {join}(large, x)
    }}"""
    w, even, odd = random((4, 4, 3, 3), (2, 4, 6, 10), (2, 4, 6, 9))
    model = model_of(text, filter=w)
    (want,) = ReferenceEvaluator(model).run(None, {"x": even})
    np.testing.assert_allclose(emulator.run(from_onnx(model), even), want, atol=1e-4)
    with pytest.raises(ValueError, match=r"need .*w.* to equal w"):
        run_on("cpu", from_onnx(model), odd)


@pytest.mark.parametrize("size", [(8, 13), (11, 6)])
def test_a_pad_is_computed_from_symbolic_extents(size):
    """Up to a multiple of 4, with the widths in PyTorch's order first."""
    text = """g (float[1, 2, h, w] x) => (float[1, 2, a, b] y)
        <int64[4] multiples = {1, 1, 4, 4}, int64[4] least = {0, 0, 1, 0},
         int64[1] last = {1}, int64[1] flat = {-1}, int64[4, 1] before = {0, 0, 0, 0}> {
        shape = Shape(x)
        negated = Neg(shape)
        missing = Mod(negated, multiples)
        after = Max(missing, least)
        column = Unsqueeze(after, last)
        pairs = Concat<axis = 1>(before, column)
        rows = Transpose<perm = [1, 0]>(pairs)
        pads = Reshape(rows, flat)
        y = Pad<mode = "reflect">(x, pads)
    }"""
    (x,) = random((1, 2, *size))
    widths = [(0, 0), (0, 0), (0, max(-size[0] % 4, 1)), (0, -size[1] % 4)]
    got = emulator.run(from_onnx(model_of(text)), x)
    np.testing.assert_array_equal(got, np.pad(x, widths, "reflect"))


@pytest.mark.parametrize("mode", ["reflect", "wrap", "edge"])
def test_a_pad_that_is_wider_than_a_symbolic_axis_is_right_or_refused(mode):
    text = f"""g (float[1, 2, w] x) => (float[1, 2, a] y) <int64[6] pads = {{0, 0, 3, 0, 0, 1}}> {{
        y = Pad<mode = "{mode}">(x, pads)
    }}"""
    module = from_onnx(model_of(text))
    for x in random((1, 2, 1), (1, 2, 3), (1, 2, 4)):
        if mode == "reflect" and x.shape[2] < 4:
            with pytest.raises(ValueError, match="a reflecting pad needs w to be over 3"):
                emulator.run(module, x)
        else:
            want = np.pad(x, [(0, 0), (0, 0), (3, 1)], mode)
            np.testing.assert_array_equal(emulator.run(module, x), want)


def test_a_given_extent_holds_in_every_input_that_shares_its_symbol():
    text = "g (float[n, 3] a, float[n, m] b) => (float[n, k] y) { y = Concat<axis = 1>(a, b) }"
    a, b = from_onnx(model_of(text), {"a": (4, 3)})["main"].params
    assert [int(a.ty.shape[0]), int(b.ty.shape[0]), b.ty.shape[1].name] == [4, 4, "m"]


def test_a_failure_names_the_fixed_extent_that_was_changed():
    text = "g (float[2, 6] x) => (float[12] y) <int64[1] all = {12}> { y = Reshape(x, all) }"
    with pytest.raises(ValueError, match=r"Reshape.* fixes axis 0 of 'x' at 2$"):
        from_onnx(model_of(text), {"x": (8, 6)})
