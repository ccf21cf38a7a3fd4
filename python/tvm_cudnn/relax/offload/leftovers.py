"""The convolutions that stay with TVM's own kernels, each with its reason."""

import re
from dataclasses import dataclass

import tvm

from tvm_cudnn._text import printable
from tvm_cudnn.relax.ir import compat, convolution, names
from tvm_cudnn.relax.ir.blocks import blocks_of, functions_of

# LegalizeOps names a kernel for its operator, and FuseOps joins those names.
_CONVOLUTION_KERNEL = re.compile(r"(?:^|_)(conv[123]d(?:_transpose)?)\d*(?:_|$)")


@dataclass(frozen=True)
class Leftover:
    function: str
    variable: str
    op: str
    reason: str

    def __str__(self) -> str:
        return f"{self.function}: {printable(self.variable)} = {self.op}: {self.reason}"


def left_to_tvm(mod: tvm.IRModule) -> list[Leftover]:
    """What OffloadConvolutions leaves in `mod`. Call it before or after the pass."""
    return lowered(mod) + [
        Leftover(name.name_hint, names.layer_of(binding.var), binding.value.op.name, reason)
        for name, function in functions_of(mod)
        for block in blocks_of(function).blocks
        for binding in block.bindings
        if convolution.is_convolution(binding.value)
        and (reason := block.claim or convolution.obstacle(binding.value))
    ]


def lowered(mod: tvm.IRModule) -> list[Leftover]:
    """The convolutions that LegalizeOps has turned into loops already."""
    reason = "it was lowered before tvm-cudnn saw it. Run OffloadConvolutions before LegalizeOps"
    return [
        Leftover(name.name_hint, names.layer_of(binding.var), f"relax.nn.{match[1]}", reason)
        for name, function in functions_of(mod)
        for block in blocks_of(function).blocks
        for binding in block.bindings
        if compat.operator_of(binding.value) == "call_tir"
        and (match := _CONVOLUTION_KERNEL.search(binding.value.args[0].name_hint))
    ]
