"""The offload report, and the workload that it exports."""

import pytest

pytest.importorskip("tvm.relax", reason="needs TVM's compiler")

import tvm
from graphs import batch_norm, cuda_target, emit, graph, offload, random, run, weight
from tvm import relax
from tvm.relax import op

import tvm_cudnn
from tvm_cudnn import _core
from tvm_cudnn.relax import OffloadConvolutions, offload_report, to_float16

N, H, W = (tvm.tirx.Var(name, "int64") for name in "nhw")


def network(x):
    y = emit(op.nn.relu(batch_norm(emit(op.nn.conv2d(x, weight(6, 3, 3, 2), 2, (0, 1, 1, 1))), 6)))
    for seed in range(2):
        y = emit(op.nn.conv2d(y, weight(6, 3, 3, 3, seed=seed), padding=1, groups=2) + y)
    y = op.nn.leakyrelu(op.nn.conv2d_transpose(y, weight(6, 5, 3, 3), 2, 1, 1), 0.1)
    return op.linear(op.mean(y, [2, 3]), weight(7, 5), weight(7))


SYMBOLIC = graph(network, relax.TensorType((N, 3, H, W), "float32"))


def layers(text):
    return _core.parse_workload(text, "the report")


@pytest.mark.parametrize("convert", [lambda mod: mod, to_float16])
def test_the_workload_is_exactly_what_the_compiled_model_poses(convert):
    mod, shape = convert(SYMBOLIC), (3, 3, 13, 10)
    before = {str(report.problem) for report in tvm_cudnn.reports()}
    run(offload(mod), *random(shape))
    posed = {str(report.problem) for report in tvm_cudnn.reports()}
    workload = layers(offload_report(mod).workload(input0=shape))
    assert posed - before <= {str(layer.problem) for layer in workload} <= posed
    assert [layer.count for layer in workload] == [1, 2, 1, 1]
    assert len({layer.name for layer in workload}) == 4


def test_the_report_is_the_same_before_and_after_the_pass():
    before, after = offload_report(SYMBOLIC), offload_report(OffloadConvolutions()(SYMBOLIC))
    assert str(before) == str(after)
    assert before.workload(n=2, h=9, w=8) == after.workload(input0=(2, 3, 9, 8))
    fused = [call.fused for call in after.offloaded]
    assert fused == ["bias+relu", "residual", "residual", "leaky_relu(0.1)", "bias"]


def test_the_printed_report_has_each_convolution_and_each_reason():
    def body(x, w):
        return op.nn.conv2d(op.nn.relu(op.nn.conv2d(x, w)).astype("int8"), w.astype("int8"))

    types = (relax.TensorType(shape, "float32") for shape in ((N, 4, 8, 8), (4, 4, 3, 3)))
    count, call, left, reason, *others = str(offload_report(graph(body, *types))).splitlines()
    assert (count, left) == ("Offloaded: 1", "Left to TVM: 1")
    assert "n=(n) c=4 k=4 size=8x8 filter=3x3" in call
    assert "epilogue=relu" in call
    assert "the data type int8" in reason
    assert others[0] == f"Other kernels: {len(others) - 2}"
    assert any("conv2d -> int8[n, 4, 4, 4] (by TVM, SLOW)" in line for line in others)


def test_the_report_has_each_other_kernel_and_each_change_of_layout():
    def body(x):
        y = op.nn.softmax(op.nn.conv2d(x, weight(8, 4, 3, 3)), 1)
        return op.nn.conv2d(y, weight(8, 8, 3, 3))

    report = offload_report(graph(body, relax.TensorType((2, 4, 9, 9), "float32")))
    first, softmax, last = report.kernels
    assert report.layout_changes == [first, last]
    assert {kernel.scheduled_by for kernel in report.kernels} == {"tvm-cudnn"}
    assert "exp" in softmax.operators
    assert softmax.results == ("float32[2, 7, 7, 8]",)


@pytest.mark.parametrize(
    ("sizes", "complaint"),
    [
        ({"n": 2}, "the symbolic extents h, w need values"),
        ({"batch": 2}, r"batch=2 is neither .* \['h', 'n', 'w'\], and the inputs \['input0'\]"),
        ({"n": 2.5}, "must be a positive integer, but n has 2.5"),
        ({"input0": (2, 4, 9, 9)}, r"input0 has the shape \(n, 3, h, w\)"),
        ({"input0": (2, 3, 9)}, r"cannot be \(2, 3, 9\)"),
        ({"input0": (2, 3, 9, 9), "n": 3}, "n cannot be both 2 and 3"),
    ],
)
def test_wrong_sizes_are_named(sizes, complaint):
    with pytest.raises(ValueError, match=complaint):
        offload_report(SYMBOLIC).workload(**sizes)


def test_the_other_kernels_are_those_of_the_target():
    def body(x):
        def layer(x, k, seed):
            w = weight(k, 3, 3, int(x.ty.shape[3]), seed=seed, dtype="float16")
            return emit(op.nn.conv2d(x, w, padding=1, data_layout="NHWC", kernel_layout="OHWI"))

        return layer(emit(op.concat([layer(x, 32, 0), layer(x, 32, 1)], 3)), 16, 2)

    mod, reports = graph(body, relax.TensorType((2, 9, 9, 16), "float16")), {}
    for arch in "sm_80", "sm_90":
        with cuda_target("cudnn", arch=arch):
            reports[arch] = offload_report(mod)
    assert [kernel.results for kernel in reports["sm_80"].kernels] == [("float16[2, 9, 9, 64]",)]
    assert reports["sm_90"].kernels == offload_report(mod).kernels == []
