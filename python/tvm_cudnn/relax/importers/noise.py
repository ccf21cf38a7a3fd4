"""Random tensors that differ in each call: a hash of the element's position and of a fresh seed."""

import math
from collections.abc import Sequence

from tvm import relax
from tvm.relax import op

from tvm_cudnn.relax.importers.build import cast, emit, reshape, tensor
from tvm_cudnn.relax.importers.indexing import selected
from tvm_cudnn.relax.ir import compat, tables
from tvm_cudnn.relax.ir.arithmetic import number

# Of the generators in TVM's runtime, only this one fills a GPU's tensor. It draws from [1, 10).
_SEED = "tvm.contrib.random.random_fill"
# The steps of MurmurHash3's finalizer.
_ROUNDS = ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1))


def uniform(shape: Sequence[compat.Extent], dtype: str) -> relax.Expr:
    """In [0, 1), on a grid that the type holds exactly."""
    digits = min(int(compat.limits_of(dtype).nmant) + 1, 24)
    seeds = emit(relax.call_dps_packed(_SEED, (), relax.TensorType([2], "float32")))
    seeds = cast(seeds * number(2**23, seeds), "uint32")
    bits = tables.tensor_of(tables.count(emit, math.prod(shape), "uint32"), "uint32")
    for index in range(2):
        bits = emit(op.bitwise_xor(bits, selected(seeds, 0, index)))
        for shift, factor in _ROUNDS:
            mixed = op.bitwise_xor(bits, op.right_shift(bits, number(shift, bits)))
            bits = emit(mixed * number(factor, bits))
    whole = cast(op.right_shift(bits, number(32 - digits, bits)), "float32")
    return reshape(cast(whole * number(2.0**-digits, whole), dtype), shape)


def normal(shape: Sequence[compat.Extent], dtype: str) -> relax.Expr:
    """The Box-Muller transform."""
    radius, angle = uniform(shape, "float32"), uniform(shape, "float32")
    squared = op.abs(op.log(tensor(1, "float32") - radius)) * tensor(2, "float32")
    return cast(op.sqrt(squared) * op.cos(angle * tensor(2 * math.pi, "float32")), dtype)
