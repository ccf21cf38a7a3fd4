"""What one process of the sweep does: it builds one side of one model, checks it and times it."""

import copy
import fcntl
import math
import os
import pickle
import subprocess

import catalog
import exports
import families
import models_profile
import models_sides
import quantization
import torch
from sweep_jobs import in_background
from sweep_results import COMPILED
from torch.utils._pytree import tree_leaves

ROUND_SECONDS = 0.02
PROFILED_CALLS = 4
LISTED = 12


def imported(side, network, images):
    from tvm_cudnn import relax

    if side == "int8":
        model = quantization.int8_onnx(network, images[:2])
        return relax.from_onnx(model, shapes={"input": images.shape})
    if side == "fp8":
        network = quantization.with_float8(network, images[..., :16, :16])
    return relax.from_pytorch(network, torch.from_numpy(images))


def compile_with_plugin(side, network, images, dtype, arch):
    """The user's path, with default settings."""
    import tvm

    from tvm_cudnn import relax

    narrow = relax.to_float16 if dtype == "float16" else relax.to_bfloat16
    mod = narrow(imported(side, network, images))
    target = tvm.target.Target({"kind": "cuda", "arch": arch, "libs": ["cudnn"]})
    with target, tvm.transform.PassContext(config={"relax.backend.use_cuda_graph": True}):
        return tvm.compile(mod, target)


def build_only(options, turns, model, side):
    """Needs no GPU. TVM then keeps its kernels as source, so NVRTC is asked here."""
    from tvm.support import nvcc

    network, shape = families.create(model, options.small, options.batch)
    images, dtype = catalog.images(shape, seed=0), families.dtype_of(model)
    modules = [compile_with_plugin(side, network, images, dtype, options.arch).mod]
    for module in modules:
        modules.extend(module.imports)  # With +=, the array would make a new list.
        if module.kind == "cuda":
            nvcc.compile_cuda(module.inspect_source(), arch=options.arch, compiler="nvrtc")


def build(side, network, images, dtype):
    if side == "compile":
        return models_sides.PyTorch(copy.deepcopy(network), images, compiled=True, dtype=dtype)
    if side not in COMPILED:
        return models_sides.Called(copy.deepcopy(network), images, side, dtype)
    import tvm

    device = tvm.cuda()
    arch = "sm_" + device.compute_version.replace(".", "")
    machine = tvm.relax.VirtualMachine(
        compile_with_plugin(side, network, images, dtype, arch), device
    )
    return models_sides.Tvm(exports.giving_lists(machine["main"]), images)


def write_reference(path, network, inputs):
    """PyTorch's outputs in float32, unless the other side has written them."""
    with open(path, "ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if path.stat().st_size:
            return
        network = copy.deepcopy(network).cuda()
        with torch.backends.cudnn.flags(enabled=True, benchmark=False, allow_tf32=False):
            results = [tree_leaves(network(torch.from_numpy(x).cuda())) for x in inputs]
        file.write(pickle.dumps([[y.cpu().numpy() for y in result] for result in results]))
    del network, results
    torch.cuda.empty_cache()


def memory_held():
    """By this process, in MiB. Both sides' pools keep what a call needed at its peak."""
    command = "nvidia-smi", "--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits"
    rows = (line.split(", ") for line in subprocess.check_output(command, text=True).splitlines())
    return next((int(used) for pid, used in rows if pid == str(os.getpid())), None)


def measure(options, scratch, turns, model, side):
    reference = scratch / model.replace("/", "-")

    def prepare():
        network, shape = families.create(model, options.small, options.batch)
        inputs = [catalog.images(shape, seed) for seed in (0, 1)]
        # A classifier's takes milliseconds of the GPU. The others' would disturb a tuner.
        if model not in families.WORKLOADS:
            write_reference(reference, network, inputs)
        return network, inputs, build(side, network, inputs[0], families.dtype_of(model))

    network, inputs, runner = in_background(prepare)
    turns.note_free_gpu_memory(torch.cuda.mem_get_info()[0] / 2**30)
    is_ours = side not in ("compile", "inductor")
    if is_ours:
        with turns.shared():
            runner.start()
    with turns.alone():
        if not is_ours:
            runner.start()
        got = runner.outputs(inputs[1])
        with turns.others_stopped():
            turns.note(ms=models_sides.milliseconds(runner, ROUND_SECONDS))
        if model in families.WORKLOADS:
            turns.note(memory_mib=memory_held())
        write_reference(reference, network, inputs)
    other, want = pickle.loads(reference.read_bytes())
    mismatch = catalog.mismatch(got, want, other)
    turns.note(mismatch=mismatch if math.isfinite(mismatch) else None)
    if options.profile and side in COMPILED:
        turns.note(profile=profile(runner, turns))
    turns.note_free_gpu_memory(torch.cuda.mem_get_info()[0] / 2**30)
    if not mismatch < 1:
        raise ArithmeticError(f"wrong outputs (mismatch {mismatch:.3g})")


def profile(runner, turns):
    import tvm_cudnn

    launches = models_profile.record(runner, PROFILED_CALLS, turns.alone)
    kernels, _ = models_profile.one_call(launches, PROFILED_CALLS)

    def costliest(label_of):
        rows = models_profile.totals(kernels, label_of)[:LISTED]
        return [f"{micros:.1f} us: {count} x {label[:100]}" for label, count, micros in rows]

    reports = sorted(tvm_cudnn.reports(), key=lambda report: -(report.time_us or 0))
    return {
        "launches": len(kernels),
        "kinds": costliest(models_profile.kind_of),
        "kernels": costliest(str),
        "plans": [f"{r.time_us or 0:.1f} us: {r.plan} {r.problem}" for r in reports[:LISTED]],
    }
