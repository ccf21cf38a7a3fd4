"""Builds small Relax graphs, and runs them on the CPU backend."""

import numpy as np
import reference
import tvm
from tvm import relax
from tvm_runtime import gpu, gpu_arch, run_graph

from tvm_cudnn.relax import OffloadConvolutions


def cuda_target(*libs, arch="sm_90"):
    return tvm.target.Target({"kind": "cuda", "arch": arch, "libs": list(libs)})


def compile_for_cuda(mod, arch="sm_90"):
    with cuda_target("cudnn", arch=arch) as target:
        return tvm.compile(mod, target)


def random(*shapes, dtype="float32"):
    rng = np.random.default_rng(0)
    return [np.asarray(rng.normal(size=shape)).astype(dtype) for shape in shapes]


def graph(body, *inputs):
    """A module whose `main` is `body` in a dataflow block. An input is an array or a type."""
    types = [
        relax.TensorType(i.shape, str(i.dtype)) if isinstance(i, np.ndarray) else i for i in inputs
    ]
    params = [relax.Var(f"input{index}", ty) for index, ty in enumerate(types)]
    builder = relax.BlockBuilder()
    with builder.function("main", params):
        with builder.dataflow():
            result = builder.emit_output(body(*params))
        builder.emit_func_output(result)
    return builder.get()


def offload(mod):
    result = OffloadConvolutions()(mod)
    relax.analysis.well_formed(result)
    return result


def run(mod, *arrays):
    return run_graph(tvm.compile(mod, "llvm"), tvm.cpu(), *arrays)


def run_on(device, mod, *arrays):
    """Compiles with the plugin for "cpu" or "cuda"."""
    if device == "cpu":
        return run(offload(mod), *arrays)
    return run_graph(compile_for_cuda(mod, gpu_arch()), gpu(), *arrays)


def weight(*shape, seed=0, dtype="float32"):
    """A constant that keeps a convolution's or a dense layer's output near 1 in size."""
    values = np.random.default_rng(seed).normal(size=shape) / np.sqrt(np.prod(shape[1:]))
    return relax.const(values, dtype)


def batch_norm(x, channels, **attrs):
    """As PyTorch's importer writes it."""
    rng = np.random.default_rng(channels)
    gamma, variance = rng.uniform(0.5, 2, (2, channels))
    beta, mean = rng.normal(size=(2, channels))
    parts = (relax.const(part, str(x.ty.dtype)) for part in (gamma, beta, mean, variance))
    return relax.op.nn.batch_norm(x, *parts, **{"axis": 1, "training": False, **attrs})[0]


def group_norm(x, gamma, beta, groups):
    """Relax has none for bfloat16."""
    dtype, axes = str(x.ty.dtype), list(range(2, x.ty.ndim))
    if dtype == "bfloat16":
        wide = (emit(each.astype("float32")) for each in (x, gamma, beta))
        return group_norm(*wide, groups).astype(dtype)
    return relax.op.nn.group_norm(x, gamma, beta, groups, 1, axes)


def emit(value):
    return relax.BlockBuilder.current().emit(value)


def assert_same_results(rewritten, original, *arrays, tolerance=1e-5):
    """Compares with TVM's own build of the original."""
    got, want = (run(mod, *arrays) for mod in (rewritten, original))
    for ours, theirs in zip(
        *([r] if isinstance(r, np.ndarray) else r for r in (got, want)), strict=True
    ):
        assert ours.dtype == theirs.dtype
        assert np.ptp(theirs) > 0
        assert reference.relative_error(ours, theirs) < tolerance


def assert_offloads_to(body, expected, *arrays):
    mod = graph(body, *arrays)
    rewritten = offload(mod)
    assert inner_operations(rewritten) == expected
    assert_same_results(rewritten, mod, *arrays)


def inner_operations(mod):
    """`operations` without the transposes and reshapes at either end."""
    names = operations(mod)
    inner = [i for i, name in enumerate(names) if name not in ("permute_dims", "reshape")]
    return names[inner[0] : inner[-1] + 1]


def operations(mod):
    """Each call in `main`: an operator's short name, or "plugin:" and the call's epilogue."""
    names = []

    def note(node):
        if not isinstance(node, relax.Call) or not isinstance(node.op, tvm.ir.Op):
            return
        if node.op.name == "relax.call_dps_packed":
            for member in node.args[1].fields[0].value.split("|"):
                spec = dict(field.split("=") for field in member.split())
                names.append("plugin:" + spec.get("epilogue", ""))
        else:
            names.append(node.op.name.rpartition(".")[2])

    relax.analysis.post_order_visit(mod["main"], note)
    return names


def plugin_calls(executable):
    lines = executable.as_text().splitlines()
    return sum(" ".join(line.split()).startswith("call tvm_cudnn.conv.") for line in lines)
