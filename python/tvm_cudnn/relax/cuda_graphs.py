"""Gives each of TVM's CUDA graphs a result, since its VM fails on one that has none.

That is a graph whose calls only write to buffers from before it, as those that fill slices do.
"""

import tvm
from tvm import relax

from tvm_cudnn.relax.ir import compat
from tvm_cudnn.relax.ir.blocks import functions_of, values_of

_RUN_OR_CAPTURE = "vm.builtin.cuda_graph.run_or_capture"


def KeepGraphResults() -> tvm.transform.Pass:
    """Run it after RewriteCUDAGraph."""

    def keep(mod: tvm.IRModule, _context: tvm.transform.PassContext) -> tvm.IRModule:
        result = mod.clone()
        for name, function in functions_of(mod):
            if any(map(_has_no_result, values_of(function))):
                result[name] = _Retyper(mod).visit_expr(function)
        return result

    return tvm.transform.module_pass(keep, opt_level=0, name="tvm_cudnn.KeepGraphResults")


def _has_no_result(value: relax.Expr) -> bool:
    return (
        compat.operator_of(value) == "call_builtin_with_ctx"
        and value.args[0].global_symbol == _RUN_OR_CAPTURE
        and not value.ty.fields
    )


@relax.expr_functor.mutator
class _Retyper(relax.PyExprMutator):  # type: ignore[misc]
    def visit_call_(self, call: relax.Call) -> relax.Call:
        if not _has_no_result(call):
            return call
        return relax.Call(call.op, call.args, call.attrs, [relax.AnyType()])
