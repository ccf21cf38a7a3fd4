"""Runs a module as it is compiled for a GPU, on the CPU: g++ builds the generated CUDA.

Outputs start as NaN. An access out of bounds or a misaligned vector is an AssertionError.
"""

import ctypes
import math
import subprocess
import tempfile
from pathlib import Path

import graphs
import tvm
import tvm_ffi
from tvm import relax, tirx
from tvm.relax.backend.cuda import pipeline

from tvm_cudnn.relax.ir import compat
from tvm_cudnn.relax.schedules import functions, operations, segments


def schedule(mod):
    """The module just before TVM's own fusion and schedules take what is left."""
    with graphs.cuda_target("cudnn") as target:
        passes = pipeline.legalize_passes(target)
        end = [each.info.name for each in passes].index("FuseOps")
        result = tvm.transform.Sequential(
            pipeline.library_dispatch_passes(target)[:1] + passes[:end]
        )(mod)
    relax.analysis.well_formed(result)
    return result


def run(mod, *arrays):
    """Like `graphs.run`. Convolutions go to the reference backend."""
    return run_scheduled(schedule(mod), *arrays)


def run_scheduled(mod, *arrays):
    kernels = {n: _Kernel(f) for n, f in mod.functions.items() if segments.OPERATORS in f.attrs}
    library = _build(kernels.values())
    result = mod.clone()
    tvm_ffi.register_global_func("emulated.poison", _poison, override=True)
    for name, kernel in kernels.items():
        tvm_ffi.register_global_func(
            f"emulated.{name.name_hint}",
            lambda *args, kernel=kernel: kernel.launch(library, args),
            override=True,
        )
        del result[name]
    result["main"] = _Redirect(kernels).visit_expr(mod["main"])
    return graphs.run(result, *arrays)


@relax.expr_functor.mutator
class _Redirect(relax.PyExprMutator):
    def __init__(self, kernels):
        super().__init__()
        self.kernels = kernels

    def visit_call_(self, call):
        call = self.visit_expr_post_order(call)
        name = compat.operator_of(call)
        if name == "builtin.alloc_tensor":
            return relax.call_dps_packed("emulated.poison", [], call.ty)
        if name == "call_tir" and call.args[0] in self.kernels:
            target = f"emulated.{call.args[0].name_hint}"
            return relax.Call(
                tvm.ir.Op.get("relax.call_dps_packed"),
                [relax.ExternFunc(target), call.args[1]],
                ty_args=call.ty_args,
            )
        if call.op in self.kernels:
            self.kernels[call.op].writes_slices = True
            return compat.effect(
                "_", relax.ExternFunc(f"emulated.{call.op.name_hint}"), call.args
            ).value
        return call


def _range(tensor):
    start = tensor.data_ptr()
    return [start, start + math.prod(tensor.shape) * tensor.dtype.itemsize]


def _poison(tensor):
    start, end = _range(tensor)
    ctypes.memset(start, 0xFF, end - start)


class _Kernel:
    def __init__(self, function):
        self.params = list(function.params)
        self.writes_slices = False  # Then its outputs are poisoned as they are allocated.
        (statement,) = compat.find_all(function.body, tirx.Evaluate)
        name, *args, text = statement.value.args
        self.name, self.text = name.value, text.value
        count = self.text.partition("{")[0].count("void*")
        places = {param: place for place, param in enumerate(self.params)}
        self.buffers = [places[pointer.args[0]] for pointer in args[:count]]
        self.sizes = args[count:]
        threads, blocks = compat.find_all(function.body, tirx.For)
        if "blockIdx" in threads.thread_binding.thread_tag:
            threads, blocks = blocks, threads
        self.grid = blocks.extent, threads.extent
        self.outputs = [place for i, place in enumerate(self.buffers) if self._stores(i)]

    def _stores(self, buffer):
        return f"const* buffer{buffer} " not in self.text

    @property
    def source(self):
        args = [f"ranges[{i}].begin" for i in range(len(self.buffers))]
        args += [f"sizes[{i}]" for i in range(len(self.sizes))]
        return f'{self.text}extern "C" void run_{self.name}() {{ {self.name}({", ".join(args)}); }}'

    def launch(self, library, args):
        values = {
            p.name: int(a) for p, a in zip(self.params, args, strict=True) if isinstance(a, int)
        }
        blocks, threads, *sizes = (compat.substitute(e, values) for e in (*self.grid, *self.sizes))
        ranges = []
        for place in self.buffers:
            ranges += _range(args[place])
            if place in self.outputs and not self.writes_slices:
                _poison(args[place])
        fault = library.launch(
            getattr(library, f"run_{self.name}"),
            blocks,
            threads,
            "all_reduce" in self.text,
            (ctypes.c_void_p * len(ranges))(*ranges),
            len(self.buffers),
            (ctypes.c_longlong * len(sizes))(*sizes),
        )
        assert fault is None, f"{fault.decode()} in\n{self.text}"


def _build(kernels):
    parts = [f'#include "{Path(__file__).with_suffix(".h")}"']
    parts += [f"#define __nv_{name}{f} {name}{f}" for name in operations.LIBRARY for f in ("", "f")]
    parts += [functions.headers("arithmetic.cuh", "reductions.cuh")]
    parts += dict.fromkeys(kernel.source for kernel in kernels)
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/kernels.so"
        command = ["g++", "-std=c++17", "-w", "-shared", "-fPIC", "-xc++", "-", "-o", path]
        subprocess.run(command, input="\n".join(parts), text=True, check=True)
        library = ctypes.CDLL(path)
    library.launch.restype = ctypes.c_char_p
    return library
