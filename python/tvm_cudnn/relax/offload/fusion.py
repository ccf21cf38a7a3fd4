"""Groups each convolution with the operations after it that can run in the same call."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from tvm import relax

from tvm_cudnn.relax.ir import compat, convolution, quantization
from tvm_cudnn.relax.ir.blocks import Blocks, blocks_of, may_write_a_tensor
from tvm_cudnn.relax.offload.epilogue import Epilogue
from tvm_cudnn.relax.offload.requantization import Requantization
from tvm_cudnn.relax.offload.steps import compound_step, prelu_slope, rounded_silu
from tvm_cudnn.relax.rules import operands

_LONGEST_STEP = 24  # ELU, with its series near zero, in bindings.


@dataclass(frozen=True)
class Fusion:
    epilogue: Epilogue
    # The convolution's variable, then each absorbed operation's. Only the last is ever stored.
    variables: list[relax.Var]

    def copy(self) -> "Fusion":
        own = self.epilogue
        epilogue = replace(own, steps=[*own.steps], operands=[*own.operands])
        return Fusion(epilogue, [*self.variables])


def find_fusions(function: relax.Function) -> Iterator[Fusion]:
    found = blocks_of(function)
    # An add of two convolutions can go to only one of them.
    taken: set[relax.Var] = set()
    for block in found.blocks:
        if block.claim:
            continue
        readers = _first_readers(block.bindings)
        may_write = any(may_write_a_tensor(each.value) for each in block.bindings)
        producers = {} if may_write else {each.var: each.value for each in block.bindings}
        for binding in block.bindings:
            if convolution.can_offload(binding.value):
                fusion = Fusion(_start(binding.value, producers), [binding.var])
                for kept in _grow(fusion, readers, found, taken):
                    fusion = kept
                if len(fusion.variables) > 1:
                    fusion.epilogue.finish()
                taken.update(fusion.variables)
                yield fusion


def _start(conv: relax.Call, producers: Mapping[relax.Var, relax.Expr]) -> Epilogue:
    x = conv.args[0]
    if compat.dtype_of(x) not in quantization.TYPES:
        return Epilogue(conv)
    pad = producers.get(x) if isinstance(x, relax.Var) else None
    is_padded = compat.operator_of(pad) == "nn.pad" and compat.dtype_of(x) != compat.FLOAT8
    if pad is not None and is_padded and not any(conv.attrs.padding):
        value, limits = pad.attrs.pad_value, np.iinfo(compat.dtype_of(x))
        fits = value == int(value) and limits.min <= value <= limits.max
        if fits and (wider := operands.with_pad(conv, pad)) is not None:
            conv = compat.typed_like(conv, wider)
            return Requantization(conv, pad_value=int(value), producers=producers)
    return Requantization(conv, producers=producers)


def _grow(
    fusion: Fusion,
    readers: dict[relax.Var, list[relax.Binding]],
    found: Blocks,
    taken: set[relax.Var],
) -> Iterator[Fusion]:
    """Extends it, and gives a copy wherever 8-bit sums are rounded. The last is stored."""
    while True:
        y = fusion.variables[-1]
        later = readers.get(y)
        if not later or later[0].var in taken or not isinstance(later[0], relax.VarBinding):
            return
        if gated := rounded_silu(y, readers, found.uses):
            (step, later), length = gated, len(gated[1])
            absorbed = fusion.epilogue.append(step)
        elif compound := compound_step(y, later, found.uses):
            step, length = compound
            absorbed = fusion.epilogue.append(step)
        elif prelu := prelu_slope(y, later, found.uses):
            slope, length = prelu
            absorbed = fusion.epilogue.absorb_slope(slope)
        else:
            length = 1
            absorbed = found.uses[y] == 1 and fusion.epilogue.absorb(later[0].value, y)
        if not absorbed:
            return
        fusion.variables.extend(binding.var for binding in later[:length])
        is_narrow = compat.dtype_of(fusion.variables[-1]) in (
            *quantization.TYPES,
            *compat.HALF_TYPES,
        )
        if is_narrow and isinstance(fusion.epilogue, Requantization):
            yield fusion.copy()


def _first_readers(bindings: list[relax.Binding]) -> dict[relax.Var, list[relax.Binding]]:
    """For each variable, the few bindings that start with its first reader."""
    readers = {}
    unread: set[relax.Var] = set()
    for index, binding in enumerate(bindings):
        # The call runs where its last operation stood, and its inputs must be unchanged by then.
        if may_write_a_tensor(binding.value):
            unread.clear()
        for var in unread.intersection(relax.analysis.free_vars(binding.value)):
            readers[var] = bindings[index : index + _LONGEST_STEP]
            unread.remove(var)
        unread.add(binding.var)
    return readers
