"""Compiles a model as a user would. Usage: python export_model.py MODEL IMPORTED ARCH FOLDER

Fails if a convolution is left to TVM or outside the CUDA graph, or if the layout changes between
two of them.
"""

import sys
from pathlib import Path

import catalog
import exports
import tvm
from tvm import relax

from tvm_cudnn.relax import OffloadConvolutions, offload_report, to_float16


def inner_layout_changes(mod):
    """The values in `main` that are transposed after one call of the plugin and before another."""
    bindings = [binding for block in mod["main"].body.blocks for binding in block.bindings]
    after_plugin, before_plugin = set(), set()
    for binding in bindings:
        if _calls_plugin(binding.value) or after_plugin & _inputs(binding.value):
            after_plugin.add(binding.var)
    for binding in reversed(bindings):
        if _calls_plugin(binding.value) or binding.var in before_plugin:
            before_plugin |= _inputs(binding.value)
    inner = after_plugin & before_plugin
    return [b.var.name for b in bindings if b.var in inner and _transposes(b.value)]


def _inputs(value):
    return set(relax.analysis.free_vars(value))


def _operator(value):
    return getattr(value.op, "name", None) if isinstance(value, relax.Call) else None


def _calls_plugin(value):
    return _operator(value) == "relax.call_dps_packed"


def _is_one(extent):
    return isinstance(extent, tvm.tirx.IntImm) and int(extent) == 1


def _transposes(value):
    if _operator(value) != "relax.permute_dims":
        return _operator(value) == "relax.layout_transform"
    extents = value.args[0].ty.shape.values
    axes = value.attrs.axes or reversed(range(len(extents)))
    moved = [int(axis) % len(extents) for axis in axes if not _is_one(extents[int(axis)])]
    return moved != sorted(moved)


def with_bounds(mod, shapes):
    """Gives TVM what it needs to capture a model with symbolic extents at any of `shapes`."""
    main, largest = mod["main"], map(max, zip(*shapes, strict=True))
    extents = zip(main.params[0].ty.shape.values, largest, strict=True)
    if bounds := {e.name: size for e, size in extents if isinstance(e, tvm.ir.Var)}:
        main = main.with_attr("tir_var_upper_bound", bounds)
        mod["main"] = main.with_attr("relax.rewrite_cuda_graph.capture_symbolic_vars", [*bounds])
    return mod


def uncaptured_calls(executable):
    """How many kernels of the plugin are outside the functions that TVM captures."""
    count, function = 0, ""
    for first, *rest in filter(None, map(str.split, executable.as_text().splitlines())):
        if first.startswith("@"):
            function = first
        elif first == "call" and rest[0].startswith("tvm_cudnn."):
            count += rest[0] != "tvm_cudnn.choose_plans" and "cuda_graph_capture" not in function
    return count


def main(name, imported, arch, folder):
    shapes = catalog.MODELS[name].shapes
    mod = to_float16(with_bounds(tvm.ir.load_json((imported / "module.json").read_text()), shapes))
    offloaded = OffloadConvolutions(require=True)(mod)
    if changes := inner_layout_changes(offloaded):
        sys.exit(f"{name}: the layout changes inside the graph, at {', '.join(changes)}")
    report, image = offload_report(offloaded), mod["main"].params[0].name
    (folder / "report.txt").write_text(f"{report}\n")
    workloads = [report.workload(**{image: shape}) for shape in shapes]
    (folder / "workload.txt").write_text("".join(workloads))
    target = tvm.target.Target({"kind": "cuda", "arch": arch, "libs": ["cudnn"]})
    with tvm.transform.PassContext(config={"relax.backend.use_cuda_graph": True}):
        executable = tvm.compile(mod, target)
    if count := uncaptured_calls(executable):
        sys.exit(f"{name}: {count} calls of the plugin are outside the CUDA graph")
    exports.pack(executable, folder / exports.WITH_PLUGIN)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3], Path(sys.argv[4]))
