"""Groups each convolution with the operations after it that can run in the same call."""

from collections.abc import Iterator
from dataclasses import dataclass

from tvm import relax

from tvm_cudnn.relax.ir import convolution
from tvm_cudnn.relax.ir.blocks import Blocks, blocks_of, may_write_a_tensor
from tvm_cudnn.relax.offload.epilogue import Epilogue
from tvm_cudnn.relax.offload.steps import compound_step, prelu_slope

_LONGEST_STEP = 24  # ELU, with its series near zero, in bindings.


@dataclass(frozen=True)
class Fusion:
    epilogue: Epilogue
    # The convolution's variable, then each absorbed operation's. Only the last is ever stored.
    variables: list[relax.Var]


def find_fusions(function: relax.Function) -> Iterator[Fusion]:
    found = blocks_of(function)
    # An add of two convolutions can go to only one of them.
    taken: set[relax.Var] = set()
    for block in found.blocks:
        if block.claim:
            continue
        readers = _first_readers(block.bindings)
        for binding in block.bindings:
            if convolution.can_offload(binding.value):
                fusion = _grow(binding, readers, found, taken)
                taken.update(fusion.variables)
                yield fusion


def _grow(
    start: relax.Binding,
    readers: dict[relax.Var, list[relax.Binding]],
    found: Blocks,
    taken: set[relax.Var],
) -> Fusion:
    fusion = Fusion(Epilogue(start.value), [start.var])
    while True:
        y = fusion.variables[-1]
        later = readers.get(y)
        if not later or later[0].var in taken or not isinstance(later[0], relax.VarBinding):
            return fusion
        if compound := compound_step(y, later, found.uses):
            step, length = compound
            absorbed = fusion.epilogue.append(step)
        elif prelu := prelu_slope(y, later, found.uses):
            slope, length = prelu
            absorbed = fusion.epilogue.absorb_slope(slope)
        else:
            length = 1
            absorbed = found.uses[y] == 1 and fusion.epilogue.absorb(later[0].value, y)
        if not absorbed:
            return fusion
        fusion.variables.extend(binding.var for binding in later[:length])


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
