"""Wraps a generated CUDA function in a PrimFunc, which TVM compiles and launches like any other."""

import functools
from importlib import resources

import tvm
import tvm_ffi
from tvm import relax, s_tir, tirx
from tvm.backend.cuda.op import cuda_func_call

from tvm_cudnn.relax.ir import compat
from tvm_cudnn.relax.schedules import operations
from tvm_cudnn.relax.schedules.formulas import Buffer
from tvm_cudnn.relax.schedules.kernel import generate
from tvm_cudnn.relax.schedules.sizes import on_host
from tvm_cudnn.relax.schedules.splitting import Launch

_OPAQUE = 8
_LAUNCH = ["blockIdx.x", "threadIdx.x"]
_OVERLAP = "tirx.use_programtic_dependent_launch"


def headers(*names: str) -> str:
    return "".join((resources.files(__package__) / "cuda" / name).read_text() for name in names)


@functools.cache
def _prelude() -> str:
    declarations = "".join(
        f'extern "C" __device__ {c_type} __nv_{name}{suffix}({", ".join([c_type] * count)});\n'
        for name, count in operations.LIBRARY.items()
        for c_type, suffix in (("float", "f"), ("double", ""))
    )
    text = declarations + headers("hardware.cuh", "arithmetic.cuh", "reductions.cuh")
    return f"#ifndef TVM_CUDNN_PRELUDE\n#define TVM_CUDNN_PRELUDE\n{text}#endif\n"


def prim_func(launch: Launch) -> tuple[tirx.PrimFunc, list[Buffer], list[relax.Var], list[Buffer]]:
    """Also gives what it takes: the inputs, the caller's symbols and the outputs, in that order."""
    device = generate(launch)
    outputs = [store.buffer for store in launch.nest.stores]
    inputs = [buffer for buffer in device.buffers if buffer not in outputs]
    shapes = [[*map(on_host, buffer.shape)] for buffer in (*inputs, *outputs)]
    sizes = [on_host(size) for size in (launch.tiling.blocks, *device.sizes)]
    symbols = list(dict.fromkeys(compat.find_all([shapes, sizes], tvm.ir.Var)))
    own = {symbol: tvm.ir.Var(f"size{place}", symbol.ty) for place, symbol in enumerate(symbols)}
    shapes, (blocks, *sizes) = tvm_ffi.structural_map([shapes, sizes], (tvm.ir.Var, own.get))
    tensors = {
        buffer: tirx.decl_buffer(shape, buffer.dtype, f"tensor{place}", layout=None)
        for place, (buffer, shape) in enumerate(zip((*inputs, *outputs), shapes, strict=True))
    }
    pointers = (tensors[buffer].data for buffer in device.buffers)
    call = tirx.Evaluate(cuda_func_call(device.name, *pointers, *sizes, source_code=device.text))
    body = tirx.AttrStmt(0, "pragma_import_c", tvm.ir.StringImm(_prelude()), call)
    body = _launched(blocks, _LAUNCH[0], _launched(launch.tiling.threads, _LAUNCH[1], body))
    if symbols:
        sizes_ = (extent for buffer in outputs for extent in tensors[buffer].shape)
        body = tirx.IfThenElse(tirx.all(blocks > 0, *(extent > 0 for extent in sizes_)), body, None)
    # Later Relax passes insist on a root block.
    root = s_tir.SBlockRealize([], True, s_tir.SBlock([], [], [], "root", body))
    params = [*map(tensors.get, inputs), *own.values(), *map(tensors.get, outputs)]
    attrs: dict[str, object] = {"tirx.is_scheduled": True, "op_pattern": _OPAQUE}
    if compat.current_architecture() >= 90:
        attrs["tirx.kernel_launch_params"] = [*_LAUNCH, _OVERLAP]
    return s_tir.renew_defs(tirx.PrimFunc(params, root).with_attr(attrs)), inputs, symbols, outputs


def _launched(extent: int | relax.Expr, tag: str, body: tirx.Stmt) -> tirx.Stmt:
    axis = tirx.IterVar(None, tvm.ir.Var(tag, "int64"), tirx.IterVar.ThreadIndex, tag)
    zero = tirx.const(0, "int64")
    variable, kind = tvm.ir.Var("position", "int64"), tirx.ForKind.THREAD_BINDING
    return tirx.For(variable, zero, zero + extent, kind, body, axis)
