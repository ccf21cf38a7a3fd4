"""The order in which the rules prepare a function for the plugin."""

import tvm
from tvm import relax

from tvm_cudnn.relax.ir import compat, convolution
from tvm_cudnn.relax.ir.blocks import may_write, values_of
from tvm_cudnn.relax.ir.rewriter import sweep, tidy
from tvm_cudnn.relax.rules import (
    activations,
    canonical,
    constants,
    layout,
    legalized,
    linear,
    operands,
    products,
    quantized,
    scales,
    sinking,
    upsampling,
    views,
)

_BASE = (constants.fold, *views.RULES)


def simplify(mod: tvm.IRModule, function: relax.Function) -> relax.Function:
    """Folds batch norm, pads and constants. The result is as easy for TVM to build as the input."""
    rules = (legalized.recognize, *canonical.RULES, activations.recognize, operands.absorb_pad)
    function = quantized.in_eight_bits(mod, tidy(function))
    function = sweep(mod, function, (*_BASE, *rules, products.unbroadcast))
    return sweep(mod, function, scales.RULES)


def prepare(mod: tvm.IRModule, function: relax.Function) -> relax.Function:
    """Gives each convolution that can be offloaded a form that the runtime takes."""
    values = values_of(function)
    count = sum(convolution.can_offload(value) or linear.has_dense_types(value) for value in values)
    if count == 0 and not any(compat.operator_of(value) in products.OPS for value in values):
        return function
    if may_write(function):
        return sweep(mod, function, (operands.match_types, layout.either_runtime_layout))
    first = (
        upsampling.fold,
        operands.absorb_casts,
        products.attention_operator,
        products.attention_by_hand,
    )
    function = sweep(mod, simplify(mod, function), (*_BASE, *first))
    rules = (
        linear.as_convolution,
        products.matmul,
        operands.absorb_pad,
        operands.drop_idle_taps,
        operands.match_types,
        layout.lone_convolution if count == 1 else layout.channels_last,
    )
    function = sweep(mod, function, (*_BASE, *rules, *sinking.RULES))
    return sweep(
        mod, function, (*_BASE, views.free_permutes, products.rounded_product, *scales.RULES)
    )
