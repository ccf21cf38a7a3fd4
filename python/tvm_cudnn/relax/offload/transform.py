"""The pass that runs the whole strategy, and writes each fused convolution as one call."""

import contextvars
import warnings

import tvm
from tvm import relax

from tvm_cudnn import _tvm
from tvm_cudnn._text import printable
from tvm_cudnn.relax.ir import compat, convolution
from tvm_cudnn.relax.ir.blocks import functions_of
from tvm_cudnn.relax.ir.rewriter import tidy
from tvm_cudnn.relax.offload.across import fuse_across_layers
from tvm_cudnn.relax.offload.fusion import Fusion, find_fusions
from tvm_cudnn.relax.offload.leftovers import left_to_tvm, lowered
from tvm_cudnn.relax.offload.requantization import Requantization
from tvm_cudnn.relax.rules import lowering, order, quantized

NAME = "tvm_cudnn.OffloadConvolutions"
# How often the pass has run here, which tells whether a pipeline holds it.
runs = contextvars.ContextVar("runs", default=0)


def OffloadConvolutions(require: bool = False) -> tvm.transform.Pass:
    """A pass that hands convolutions and dense layers, with their epilogues, to the plugin.

    It first folds batch norm and makes the network channels-last. Run it before LegalizeOps. With
    `require`, a convolution left to TVM is a ValueError that gives the reason.
    """
    if trouble := _tvm.ffi_trouble(tvm.__version__):
        raise RuntimeError("; run ".join(trouble))

    def offload(mod: tvm.IRModule, _context: tvm.transform.PassContext) -> tvm.IRModule:
        if require and (leftovers := left_to_tvm(mod)):
            lines = "".join(f"\n  {leftover}" for leftover in leftovers)
            raise ValueError(f"require=True, but these convolutions cannot be offloaded:{lines}")
        if missed := lowered(mod):
            count = f"tvm-cudnn cannot run {len(missed)} of the convolutions"
            warnings.warn(f"{count}, such as {missed[0]}", stacklevel=1)
        runs.set(runs.get() + 1)
        result = mod.clone()
        for name, function in functions_of(mod):
            function = order.prepare(mod, function)
            if fusions := list(find_fusions(function)):
                function = _Rewriter(mod, fusions).visit_expr(function)
            if any(isinstance(each.epilogue, Requantization) for each in fusions):
                function = tidy(function)  # Those read what lay behind a pad or `dequantize`.
            elif fusions and (reasons := function.attrs.get(quantized.REASONS)):
                layer, why = min(reasons.items())
                warnings.warn(
                    "the model is quantized, but all its layers run in floating point, such as"
                    f" {printable(layer)}: {why}",
                    stacklevel=1,
                )
            function = fuse_across_layers(mod, function) if fusions else function
            result[name] = lowering.for_any_target(mod, function)
        return result

    return tvm.transform.module_pass(offload, opt_level=0, name=NAME)


@relax.expr_functor.mutator
class _Rewriter(relax.PyExprMutator):  # type: ignore[misc]
    def __init__(self, mod: tvm.IRModule, fusions: list[Fusion]) -> None:
        super().__init__(mod)
        self.fusion_of = {var: fusion for fusion in fusions for var in fusion.variables}

    def visit_var_binding_(self, binding: relax.VarBinding) -> None:
        fusion = self.fusion_of.get(binding.var)
        if fusion is None:
            super().visit_var_binding_(binding)
        elif binding.var.same_as(fusion.variables[-1]):
            var = binding.var
            if isinstance(fusion.epilogue, Requantization) and isinstance(var, relax.DataflowVar):
                # A quantizer's own nodes have names that the user never gave.
                var = relax.DataflowVar(compat.name_of(fusion.variables[0]), var.ty)
                self.set_var_remap(binding.var, var)
            super().visit_var_binding_(relax.VarBinding(var, _call(fusion)))


def _call(fusion: Fusion) -> relax.Call:
    conv = fusion.epilogue.conv
    return compat.call_packed(
        convolution.packed_function(conv),
        convolution.spec(conv, fusion.epilogue.steps, fusion.epilogue.pad_value),
        [*conv.args, *fusion.epilogue.operands],
        fusion.variables[-1],
    )
