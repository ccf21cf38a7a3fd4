"""`tvm.compile` picks the plugin by the target's libs. These fail if TVM's pipeline changes."""

import sys

import pytest

pytest.importorskip("tvm.relax", reason="needs TVM's compiler")

import tvm
from graphs import cuda_target, graph, plugin_calls, random
from processes import run
from tvm import relax

from tvm_cudnn.relax import export, hook


def offloaded_by(target):
    def body(x, w):
        return relax.op.tanh(relax.op.nn.conv2d(x, w))

    with target:
        return plugin_calls(tvm.compile(graph(body, *random((1, 4, 6, 6), (4, 4, 3, 3))), target))


def pass_names(passes):
    return [each.info.name for each in passes]


def python(code, **variables):
    return run(sys.executable, "-W", "error::UserWarning", "-c", code, **variables)


@pytest.mark.parametrize("libs", [["cudnn"], ["cublas", "cudnn"]])
def test_cudnn_in_a_cuda_targets_libs_selects_the_plugin(libs):
    assert offloaded_by(cuda_target(*libs)) == 1


@pytest.mark.parametrize(
    "target",
    [
        {"kind": "cuda", "arch": "sm_90"},
        {"kind": "cuda", "arch": "sm_90", "libs": ["cublas"]},
        {"kind": "llvm", "libs": ["cudnn"]},
    ],
)
def test_any_other_target_keeps_tvms_kernels(target):
    assert offloaded_by(tvm.target.Target(target)) == 0


def test_a_pipeline_assembled_from_tvms_stages_has_the_pass_once():
    hook.install()
    stock = pass_names(relax.pipeline.library_dispatch_passes(cuda_target()))
    ours = pass_names(relax.pipeline.library_dispatch_passes(cuda_target("cudnn")))
    assert ours == ["tvm_cudnn.OffloadConvolutions", *stock]


def test_the_plugins_schedules_run_between_legalization_and_tvms_fusion():
    stock = pass_names(relax.pipeline.legalize_passes(cuda_target()))
    ours = pass_names(relax.pipeline.legalize_passes(cuda_target("cudnn")))
    assert [name for name in ours if name in stock] == stock
    assert ours[-4:] == ["ScheduleChannelsLast", "FuseOps", "FuseTIR", "ApplyDefaultSchedule"]
    assert ours[0] == "tvm_cudnn.ChoosePlansFirst"  # Before slices change the calls' operands.
    assert ours.index("LowerChannelsLast") < ours.index("LegalizeOps")


@pytest.mark.parametrize("stage", ["library_dispatch_passes", "legalize_passes", "finalize_passes"])
@pytest.mark.parametrize("replacement", [None, lambda target, options: []])
def test_an_unfamiliar_pipeline_is_left_alone_and_reported(monkeypatch, stage, replacement):
    for module in (relax.backend.cuda, relax.backend.cuda.pipeline):
        monkeypatch.setattr(module, stage, replacement)
    with pytest.raises(RuntimeError, match=r"apply tvm_cudnn\.relax\.OffloadConvolutions"):
        hook.install()
    assert getattr(relax.backend.cuda.pipeline, stage) is replacement


@pytest.mark.parametrize("first", ["tvm", "tvm_cudnn", "tvm_cudnn.relax", "tvm_cudnn.relax.hook"])
def test_the_plugin_loads_whichever_module_is_imported_first(first):
    result = python(f"""
import {first}, tvm
tvm.get_global_func("tvm_cudnn.conv.forward")
target = tvm.target.Target({{"kind": "cuda", "arch": "sm_90", "libs": ["cudnn"]}})
print(tvm.relax.pipeline.library_dispatch_passes(target)[0].info.name)
""")
    assert result.stdout.strip() == "tvm_cudnn.OffloadConvolutions", result.stderr


def test_runtime_only_tvm_gets_the_packed_functions_and_no_pass():
    code = """
import tvm
tvm.get_global_func("tvm_cudnn.conv.forward")
import tvm_cudnn.relax
"""
    assert "needs TVM's compiler" in python(code, TVM_USE_RUNTIME_LIB="1").stderr.splitlines()[-1]


def one_convolution():
    return graph(lambda x, w: relax.op.nn.conv2d(x, w), *random((1, 4, 6, 6), (4, 4, 3, 3)))


@pytest.mark.parametrize("earlier", [relax.transform.LegalizeOps(), relax.get_pipeline("zero")])
def test_convolutions_that_were_lowered_earlier_are_a_warning_or_an_error(earlier):
    mod, target = earlier(one_convolution()), cuda_target("cudnn")
    with target, pytest.warns(UserWarning, match="lowered before tvm-cudnn saw it"):
        tvm.compile(mod, target)
    with pytest.raises(ValueError, match=r"nn\.conv2d: it was lowered"):
        hook.OffloadConvolutions(require=True)(mod)


def test_a_pipeline_without_the_pass_is_a_warning():
    target, stock = cuda_target("cudnn"), relax.get_default_pipeline(cuda_target())
    with target, pytest.warns(UserWarning, match="this pipeline lowered the convolutions"):
        tvm.compile(one_convolution(), target, relax_pipeline=stock)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_build_and_its_report_share_one_run_of_the_pass(device):
    before = hook.runs.get()
    executable, report = export.compiled(one_convolution(), device, "sm_90")
    assert hook.runs.get() - before == plugin_calls(executable) == len(report.offloaded) == 1
