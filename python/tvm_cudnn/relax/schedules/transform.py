"""The module pass: generates kernels for all the TIR calls that it can read."""

import itertools
import warnings

import tvm
from tvm import relax, tirx

from tvm_cudnn.relax.ir import compat
from tvm_cudnn.relax.ir.blocks import blocks_of, claim_on, functions_of, may_write_a_tensor
from tvm_cudnn.relax.ir.rewriter import tidy
from tvm_cudnn.relax.schedules import stages
from tvm_cudnn.relax.schedules.remaining import SlowScheduleWarning, is_slow
from tvm_cudnn.relax.schedules.segments import Context, Segment


@tvm.transform.module_pass(opt_level=0, name="ScheduleChannelsLast")
class ScheduleChannelsLast:
    """Fuses the memory-bound functions and writes their CUDA kernels. dlight gets every other.

    It belongs between LegalizeOps and ApplyDefaultSchedule, and does best before FuseOps.
    """

    def transform_module(self, mod: tvm.IRModule, _: tvm.transform.PassContext) -> tvm.IRModule:
        builder = relax.BlockBuilder(mod)
        for name, function in functions_of(mod):
            function = function if claim_on(function) else tidy(function)
            # Elsewhere cuDNN may well win a layer, and it would have to copy each slice.
            takes_slices = compat.current_architecture() == 90
            rewriter = _Rewriter(mod, Context(builder, blocks_of(function).uses, takes_slices))
            function = rewriter.expression(function)
            builder.update_func(name, _without_dataflow(function) if rewriter.writers else function)
        result = builder.get()
        bodies = [function for _, function in functions_of(result)]
        for name in set(mod.functions) - set(compat.find_all(bodies, tvm.ir.GlobalVar)):
            if isinstance(mod[name], tirx.PrimFunc) and "global_symbol" not in mod[name].attrs:
                del result[name]
        return result


def _without_dataflow(function: relax.Function) -> relax.Function:
    return relax.transform.ToNonDataflow()(tvm.IRModule({"function": function}))["function"]


class _Rewriter:
    def __init__(self, mod: tvm.IRModule, context: Context) -> None:
        self._mod, self._context = mod, context
        self._fixed: dict[tvm.ir.GlobalVar, stages.Program] = {}
        self.writers = 0  # The segments so far that write to slices.

    def expression(self, value: relax.Expr) -> relax.Expr:
        if isinstance(value, relax.Function) and not claim_on(value):
            before = self.writers
            body = self.expression(value.body)
            result = relax.Function(value.params, body, value.ret_ty, value.is_pure, value.attrs)
            return result if self.writers == before else compat.allowing_effects(result)
        if isinstance(value, relax.SeqExpr):
            return compat.typed_like(
                value, relax.SeqExpr([*map(self._block, value.blocks)], value.body)
            )
        if isinstance(value, relax.If):
            branches = map(self.expression, (value.true_branch, value.false_branch))
            return compat.typed_like(value, relax.If(value.cond, *branches))
        return value

    def _block(self, block: relax.BindingBlock) -> relax.BindingBlock:
        kind = relax.DataflowVar if isinstance(block, relax.DataflowBlock) else relax.Var
        bindings = [
            relax.VarBinding(each.var, self.expression(each.value))
            if isinstance(each.value, relax.If | relax.Function)
            else each
            for each in block.bindings
        ]
        result = []
        for may_write, run in itertools.groupby(bindings, lambda b: may_write_a_tensor(b.value)):
            segment = list(run)
            programs = {each.var: read for each in segment if (read := self._program(each))}
            if programs and not may_write:
                scheduled = Segment(self._context, segment, programs)
                segment = scheduled.bindings(kind)
                self.writers += scheduled.writes_slices
            result += segment
        return type(block)(result)

    def _program(self, binding: relax.Binding) -> stages.Program | None:
        call = binding.value
        if not isinstance(binding, relax.VarBinding) or compat.operator_of(call) != "call_tir":
            return None
        name, function = call.args[0], self._mod[call.args[0]]
        if name in self._fixed:
            return self._fixed[name]
        try:
            program = stages.read(function, call, self._context.sizes)
        except stages.UnsupportedError as reason:
            if is_slow(function):
                warnings.warn(SlowScheduleWarning.of(binding.var, name, reason), stacklevel=1)
            return None
        if not program.is_symbolic:
            self._fixed[name] = program
        return program
