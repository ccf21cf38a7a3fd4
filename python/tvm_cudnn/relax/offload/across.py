"""Runs the fusions that reach across layers, on a function whose convolutions are calls already."""

import tvm
from tvm import relax

from tvm_cudnn.relax.ir import compat
from tvm_cudnn.relax.ir.blocks import blocks_of, claim_on, may_write
from tvm_cudnn.relax.ir.rewriter import sweep, tidy
from tvm_cudnn.relax.offload import chains, moments, prologues, resampling
from tvm_cudnn.relax.offload.layers import Block
from tvm_cudnn.relax.rules import constants, views


def fuse_across_layers(mod: tvm.IRModule, function: relax.Function) -> relax.Function:
    if claim_on(function) or may_write(function):
        return function
    # Only Hopper's kernels apply a prologue as they load. Elsewhere a generated kernel is as good.
    edits = [moments.take_statistics, resampling.take_resampling, prologues.take_prologues]
    if compat.current_architecture() not in (0, 90):
        edits = [resampling.take_steps_after_shuffles]
    uses, blocks, has_changed = blocks_of(function).uses, [], False
    for each in function.body.blocks:
        if isinstance(each, relax.DataflowBlock):
            block = Block(each.bindings, uses)
            for edit in (*edits, chains.link_chains):
                block.refresh()
                edit(block)
            has_changed = has_changed or block.has_changed
            each = relax.DataflowBlock([*block.bindings()]) if block.has_changed else each
        blocks.append(each)
    if not has_changed:
        return function
    body = compat.typed_like(function.body, relax.SeqExpr(blocks, function.body.body))
    function = relax.Function(
        function.params, body, function.ret_ty, function.is_pure, function.attrs
    )
    return sweep(mod, tidy(function), (constants.fold, *views.RULES))
