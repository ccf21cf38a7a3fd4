"""Compiles with TVM alone, untuned. Usage: python export_baseline.py IMPORTED ARCH FOLDER"""

import importlib
import sys
from pathlib import Path
from unittest import mock

import exports
import numpy as np
import tvm
from tvm import relax
from tvm.relax import transform
from tvm.s_tir import dlight


@relax.expr_functor.mutator
class SpellOutClips(relax.PyExprMutator):
    """ToMixedPrecision fails on the scalar arguments of a clip."""

    def visit_call_(self, call):
        call = self.visit_expr_post_order(call)
        if call.op.name != "relax.clip":
            return call
        low, high = (relax.const(bound.value, "float32") for bound in call.args[1:])
        return relax.op.minimum(relax.op.maximum(call.args[0], low), high)


@relax.expr_functor.mutator
class FoldWithNumPy(relax.PyExprMutator):
    """FoldConstant compiles a kernel for each operator and shape, which takes minutes."""

    def visit_call_(self, call):
        call = self.visit_expr_post_order(call)
        values = [self.lookup_binding(a) if isinstance(a, relax.Var) else a for a in call.args]
        arrays = [v.value.numpy() for v in values if isinstance(v, tvm.ir.GenericConst)]
        match call.op.name.removeprefix("relax."), arrays:
            case "astype", [array]:
                return relax.const(array, str(call.attrs.dtype))
            case "reshape" | "expand_dims", [array]:
                result = array.reshape([int(extent) for extent in call.ty.shape.values])
            case "permute_dims", [array]:
                result = array.transpose(call.attrs.axes and [int(a) for a in call.attrs.axes])
            case "add", [left, right]:
                result = left + right
            case "sqrt", [array]:
                result = np.sqrt(array)
            case _:
                return call
        return relax.const(result.copy(), str(result.dtype))


class Matmul(dlight.gpu.Matmul):
    """TVM's rule fails an assertion on some of EfficientNet's kernels. Its next rule takes them."""

    def apply(self, *arguments):
        try:
            return super().apply(*arguments)
        except AssertionError:
            return None


def main(imported, arch, folder):
    # Otherwise TVM spends over a minute on this import, looking for its own stack frames' modules.
    with mock.patch("inspect.getmodule", lambda *_: None):
        importlib.import_module("tvm.s_tir.tensor_intrin")
    mod = tvm.ir.load_json((imported / "module.json").read_text())
    mod = transform.DecomposeOpsForInference()(mod)
    mod["main"] = SpellOutClips().visit_expr(mod["main"])
    mod = transform.ToMixedPrecision(out_dtype="float32")(mod)
    mod["main"] = FoldWithNumPy().visit_expr(mod["main"])
    mod = transform.DeadCodeElimination()(transform.CanonicalizeBindings()(mod))
    target = tvm.target.Target({"kind": "cuda", "arch": arch})
    context = tvm.transform.PassContext(config={"relax.backend.use_cuda_graph": True})
    with context, mock.patch.object(dlight.gpu, "Matmul", Matmul):
        exports.pack(tvm.compile(mod, target), folder / exports.WITHOUT_PLUGIN)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
