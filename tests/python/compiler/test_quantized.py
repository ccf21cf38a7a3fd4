"""Quantized ONNX models, against exact values and against ONNX Runtime."""

import sys

import numpy as np
import pytest

pytest.importorskip("tvm.relax", reason="needs TVM's compiler")
pytest.importorskip("onnx")

import emulator
import ml_dtypes
import onnx
import onnx_cases
import processes
from graphs import random, run_on
from onnx_cases import model_of

from tvm_cudnn.relax import from_onnx, offload_report

pytestmark = pytest.mark.filterwarnings("ignore:.*run in floating point")

NETWORK = """g (float[2, 3, 12, 12] x) => (float[2, 5] y) <int64[2] rows = {2, 16}> {
    c1 = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)
    r1 = Relu(c1)
    pooled = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r1)
    c2 = Conv<pads = [1, 1, 1, 1], group = 8>(pooled, w2, b2)
    leaky = LeakyRelu<alpha = 0.1>(c2)
    sum = Add(leaky, pooled)
    gate = Sigmoid(sum)
    gated = Mul(sum, gate)
    smooth = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(gated)
    both = Concat<axis = 1>(smooth, pooled)
    mean = GlobalAveragePool(both)
    flat = Reshape(mean, rows)
    hidden = MatMul(flat, w3)
    logits = Gemm<transB = 1>(hidden, w4, b4)
    y = Softmax(logits)
}"""
SHAPES = {"w1": (8, 3, 3, 3), "w2": (8, 1, 3, 3), "w3": (16, 6), "w4": (5, 6)}
SHAPES |= {"b1": (8,), "b2": (8,), "b4": (5,)}


@pytest.fixture(params=["cpu", "emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def run(request):
    if request.param == "emulated":
        return lambda model, *arrays: emulator.run(from_onnx(model), *arrays)
    return lambda model, *arrays: run_on(request.param, from_onnx(model), *arrays)


@pytest.mark.parametrize(
    "name",
    """quantizelinear_axis quantizelinear_int16 quantizelinear_blocked_asymmetric qlinearconv
    dequantizelinear_axis dequantizelinear_blocked qlinearmatmul_3D_int8_float32""".split(),
)
def test_a_case_of_onnxs_own(name):
    onnx_cases.check(name)


def test_ties_go_to_even_before_the_zero_point_and_the_ends_saturate(run):
    text = "g (float[8] x) => (int8[8] y) { y = QuantizeLinear(x, scale, zero) }"
    model = model_of(text, scale=np.float32(0.5), zero=np.int8(3))
    x = np.array([0.25, 0.75, -0.25, -1.25, 62.3, 1e9, -65.8, -np.inf], "float32")
    assert run(model, x).tolist() == [3, 5, 3, 1, 127, 127, -128, -128]


def test_padding_is_the_zero_point(run):
    text = """g (uint8[1, 1, 3] x) => (uint8[1, 1, 3] y) {
        y = QLinearConv<pads = [1, 1]>(x, one, x_zero, w, one, w_zero, one, y_zero, bias) }"""
    weights = {"w": np.int8([[[2, 3, 4]]]), "bias": np.int32([5]), "one": np.float32(1)}
    zeros = {"x_zero": np.uint8(200), "w_zero": np.int8(1), "y_zero": np.uint8(10)}
    got = run(model_of(text, **weights, **zeros), np.uint8([[[201, 202, 204]]]))
    assert got.ravel().tolist() == [15 + 2 + 6, 15 + 1 + 4 + 12, 15 + 2 + 8]


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2"])
def test_float8_pairs_round_to_even_and_saturate(run, dtype, request):
    values = np.arange(256, dtype="uint8").view(dtype).astype("float32")
    values = np.unique(values[np.isfinite(values)])
    x = np.concatenate([values, (values[1:] + values[:-1]) / 2, [1e9, -1e9]]).astype("float32")
    x = np.concatenate([x, np.nextafter(x[x != 0], 0), np.nextafter(x[x != 0], 2 * x[x != 0])])
    text = f"""g (float[{x.size}] x) => (float[{x.size}] y) {{
        q = QuantizeLinear(x, scale, zero)
        y = DequantizeLinear(q, scale, zero) }}"""
    model = model_of(text, scale=np.float32(4), zero=np.zeros((), dtype))
    most = float(ml_dtypes.finfo(dtype).max)
    wanted = np.clip(x, -most, most).astype(dtype).astype("float32")
    # TVM's own conversions, which a CPU uses, get e4m3's subnormal numbers wrong.
    is_exact = "cpu-float8_e4m3fn" not in request.node.name
    checked = is_exact | (np.abs(x) >= 2**-6)
    np.testing.assert_array_equal(run(model, 4 * x)[checked], 4 * wanted[checked])


@pytest.mark.parametrize(
    ("scale", "cause"),
    [(each, "must be positive and finite") for each in (0, -1, np.nan, [1, np.inf])]
    + [([1, 1, 1], r"has the shape \[3\], but needs \[2\]")],
)
def test_a_wrong_scale_is_named(scale, cause):
    text = """g (uint8[1, 1, 3] x) => (uint8[1, 2, 3] y) {
        y = QLinearConv(x, one, zero, w, scale, zero, one, zero) }"""
    weights = {"w": np.ones((2, 1, 1), "uint8"), "one": np.float32(1), "zero": np.uint8(0)}
    with pytest.raises(ValueError, match=f"QLinearConv in layer 'y': w_scale {cause}"):
        from_onnx(model_of(text, scale=np.float32(scale), **weights))


def test_a_float8_result_is_refused():
    text = "g (float[2] x) => (float8e4m3fn[2] y) { y = QuantizeLinear(x, scale, zero) }"
    with pytest.raises(ValueError, match="the output 'y' is float8"):
        from_onnx(model_of(text, scale=np.float32(1), zero=np.zeros((), "float8_e4m3fn")))


def quantized(folder, form, activations, per_channel, weight_type="QInt8", **options):
    quantization = pytest.importorskip("onnxruntime.quantization")
    weights = {name: each / 3 for name, each in zip(SHAPES, random(*SHAPES.values()), strict=True)}
    onnx.save(onnx.shape_inference.infer_shapes(model_of(NETWORK, **weights)), folder / "real.onnx")

    class Samples(quantization.CalibrationDataReader):
        batches = ({"x": x} for x in random(*[(2, 3, 12, 12)] * 4))

        def get_next(self):
            return next(self.batches, None)

    quantization.quantize_static(
        folder / "real.onnx",
        folder / "model.onnx",
        Samples(),
        quantization.QuantFormat[form],
        per_channel=per_channel,
        # Without VNNI, ONNX Runtime's own sums of pairs may saturate.
        reduce_range=weight_type == "QInt8",
        weight_type=quantization.QuantType[weight_type],
        extra_options=options,
        activation_type=quantization.QuantType[activations],
    )
    return folder / "model.onnx"


@pytest.mark.parametrize(
    ("form", "activations", "per_channel"),
    [("QDQ", "QInt8", True), ("QOperator", "QUInt8", True), ("QOperator", "QInt8", False)],
)
def test_what_onnx_runtime_quantizes_gives_its_result(
    run, tmp_path, form, activations, per_channel
):
    path = quantized(tmp_path, form, activations, per_channel)
    (x,) = random((2, 3, 12, 12))
    (wanted,) = pytest.importorskip("onnxruntime").InferenceSession(path).run(None, {"x": x})
    np.testing.assert_allclose(run(path, x), wanted, atol=1.01 / 255)


@pytest.mark.parametrize(("form", "activations"), [("QDQ", "QInt8"), ("QOperator", "QUInt8")])
def test_the_layers_of_onnx_runtimes_models_sum_integers(tmp_path, form, activations):
    report = offload_report(from_onnx(quantized(tmp_path, form, activations, True)))
    assert [" dtype=float" in str(call) for call in report.offloaded] == [False] * 4
    assert not report.in_floating_point


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_asymmetric_weights_are_summed_as_integers(run, tmp_path, form, per_channel):
    onnxruntime = pytest.importorskip("onnxruntime")
    # Unasked, it gives no filter a zero point of its own. Its fused kernels refuse such layers.
    own = {name: [{"axis": 0, "symmetric": False}] for name in ("w1", "w2")}
    options = {"TensorQuantOverrides": own} if per_channel and form == "QDQ" else {}
    path = quantized(tmp_path, form, "QUInt8", per_channel, "QUInt8", **options)
    (x,), unfused = random((2, 3, 12, 12)), onnxruntime.SessionOptions()
    unfused.add_session_config_entry("session.disable_quant_qdq", "1")
    (wanted,) = onnxruntime.InferenceSession(path, unfused).run(None, {"x": x})
    np.testing.assert_allclose(run(path, x), wanted, atol=1.01 / 255)
    report = offload_report(from_onnx(path))
    assert [" dtype=float" in str(call) for call in report.offloaded] == [False] * 4
    assert not report.in_floating_point


def test_compile_checks_a_quantized_model(tmp_path):
    path = quantized(tmp_path, "QDQ", "QUInt8", True)
    command = "compile", path, "-o", tmp_path / "out", "--device", "cpu", "--dtype", "float16"
    result = processes.run(sys.executable, "-m", "tvm_cudnn.cli", *command)
    assert result.returncode == 0, result.stderr
    assert "dtype=uint8" in (tmp_path / "out/workload.txt").read_text()
