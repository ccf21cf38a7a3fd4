"""Places the parts of a concatenation of channels in one buffer, so that joining copies nothing.

A place is written once, so its readers may run at any time after that.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from tvm import relax

from tvm_cudnn.relax.ir import compat, convolution, operators
from tvm_cudnn.relax.schedules import formulas, fusion, loops
from tvm_cudnn.relax.schedules import index as ix
from tvm_cudnn.relax.schedules.formulas import Buffer
from tvm_cudnn.relax.schedules.fusion import Tensor
from tvm_cudnn.relax.schedules.index import Index
from tvm_cudnn.relax.schedules.stages import Program

# Memory moves in sectors, which two slices should not share.
_SECTOR_BYTES = 32
_NARROWEST_GROUP = 16
_MOVES = ("concatenate", "split", "strided_slice")


@dataclass(frozen=True)
class Place:
    """Among the channels of `whole`."""

    whole: relax.Var
    start: int

    def after(self, channels: int) -> "Place":
        return Place(self.whole, self.start + channels)


def width_of(tensor: Tensor) -> int:
    """Its channels, or 0 unless they fill whole sectors."""
    width = (ix.extent_of(tensor.axes[-1]).static or 0) if tensor.axes else 0
    return width if _is_aligned(width, tensor.dtype) else 0


def buffer_of(tensor: Tensor) -> Buffer:
    return formulas.accesses(tensor.value)[0][0]


def place_of(tensor: Tensor) -> Place | None:
    """Where it lies, if it is an aligned run of the channels of a tensor in memory."""
    if tensor.value.op != "load" or not width_of(tensor):
        return None
    buffer, offset = formulas.accesses(tensor.value)[0]
    pitch = buffer.shape[-1].static if buffer.shape else None
    if pitch is None or buffer.dtype != tensor.dtype or not isinstance(buffer.source, relax.Var):
        return None
    start = (offset - loops.offset_in_slice(tensor.axes[:-1], tensor.axes[-1:], pitch)).static
    if start is None or not 0 <= start <= pitch - width_of(tensor):
        return None
    is_aligned = _is_aligned(start, tensor.dtype) and _is_aligned(pitch, tensor.dtype)
    is_plain = tensor.value is formulas.load(buffer, offset)
    return Place(buffer.source, start) if is_aligned and is_plain else None


def view_of(tensor: Tensor) -> tuple[Buffer, list[Index]]:
    """For one that has a place: its buffer, and its offset, extents and strides there."""
    buffer, offset = formulas.accesses(tensor.value)[0]
    extents = [*map(ix.extent_of, tensor.axes)]
    whole = [*extents[:-1], buffer.shape[-1]]
    strides = (ix.product(whole[axis + 1 :]) for axis in range(len(whole)))
    return buffer, [ix.index(offset.constant), *extents, *strides]


def places_from(first: Place, parts: Sequence[Tensor]) -> list[Place]:
    return [*map(first.after, itertools.accumulate(map(width_of, parts[:-1]), initial=0))]


def slices_taken_by(value: relax.Expr) -> list[relax.Expr]:
    """The operands that a convolution's fast kernels take as slices. They write to one as well."""
    if operators.callee_of(value) not in (convolution.FORWARD, convolution.BACKWARD_DATA):
        return []
    spec, x, _, *operands = value.args[1].fields
    fields = convolution.fields_of(spec.value)
    groups, channels = int(fields.get("groups", 1)), compat.extents_of(x)[-1]
    if not fields.get("layout", "").endswith("C") or not isinstance(channels, int):
        return []
    if groups > 1 and channels < _NARROWEST_GROUP * groups:
        return []
    roles = convolution.operand_roles(fields)
    return [x, *(each for each, role in zip(operands, roles, strict=True) if role == "residual")]


class Placement:
    """`parts` has what each concatenation joins, and `places` where a value is to be stored."""

    def __init__(
        self,
        bindings: Sequence[relax.Binding],
        programs: Mapping[relax.Var, Program],
        buffer: Callable[[relax.Expr], Buffer],
    ) -> None:
        self.parts: dict[relax.Var, list[Tensor]] = {}
        self.places: dict[relax.Var, Place] = {}
        self._convolutions = {each.var for each in bindings if slices_taken_by(each.value)}
        self._tensors: dict[relax.Var, Tensor] = {}
        self._buffer = buffer
        results: dict[relax.Var, list[Tensor]] = {}
        for var, value in ((each.var, each.value) for each in bindings):
            if var in programs and value.args[0].name_hint.startswith(_MOVES):
                inputs = [self._tensor(x) for x in value.args[1].fields if compat.is_tensor(x)]
                results[var] = fusion.Fusion([]).call(programs[var], inputs, "", "")
                if _joins(results[var][0], inputs):
                    self.parts[var] = inputs
                elif compat.is_tensor(var):
                    self._note_slice(var, results[var][0])
            elif compat.operator_of(value) == "item" and value.tuple_value in results:
                self._note_slice(var, results[value.tuple_value][value.index])

    def choose(self, is_stored: Callable[[relax.Var], bool], may_move: set[relax.Var]) -> None:
        """The last concatenation goes first, since a dense block's earlier ones are part of it."""
        for var in reversed(self.parts):
            if var in self.places or not is_stored(var):
                continue
            start = Place(relax.Var(compat.name_of(var), var.ty), 0)
            places = dict(self._places_in(var, start, may_move))
            if not self._convolutions.isdisjoint(places):
                self.places |= places | {var: start}

    def _places_in(
        self, joined: relax.Var, first: Place, may_move: set[relax.Var]
    ) -> Iterator[tuple[relax.Var, Place]]:
        """Neighbouring slices that make up a whole tensor stand for it."""
        pending = [(joined, first)]
        taken = set()
        while pending:
            joined, first = pending.pop()
            parts = self.parts[joined]
            origins = [*map(place_of, parts)]
            for i, place in enumerate(places_from(first, parts)):
                origin = origins[i]
                if origin is None or origin.whole in taken or origin.whole in self.places:
                    continue
                var, count = origin.whole, 0
                for each, expected in zip(parts[i:], places_from(origin, parts[i:]), strict=True):
                    if place_of(each) != expected:
                        break
                    count += each.size.guess
                if var in may_move and origin.start == 0 and count == self._buffer(var).size.guess:
                    taken.add(var)
                    yield var, place
                    pending += [(var, place)] if var in self.parts else []

    def _note_slice(self, var: relax.Var, tensor: Tensor) -> None:
        place = place_of(tensor)
        if place is not None and buffer_of(tensor).shape[:-1] == self._buffer(var).shape[:-1]:
            self._tensors[var] = tensor

    def _tensor(self, value: relax.Expr) -> Tensor:
        is_slice = isinstance(value, relax.Var) and value in self._tensors
        return self._tensors[value] if is_slice else fusion.tensor_in(self._buffer(value))


def _is_aligned(elements: int, dtype: str) -> bool:
    return elements * formulas.TYPES[dtype][1] % _SECTOR_BYTES == 0


def _joins(whole: Tensor, parts: Sequence[Tensor]) -> bool:
    widths = [*map(width_of, parts)]
    if len(parts) < 2 or not all(widths) or sum(widths) != width_of(whole):
        return False
    pixels = [*map(ix.extent_of, whole.axes[:-1])]
    for part, start in zip(parts, itertools.accumulate(widths, initial=0), strict=False):
        *outer, channel = map(ix.index, part.axes)
        if [*map(ix.extent_of, part.axes[:-1])] != pixels or part.dtype != whole.dtype:
            return False
        if whole.at([*outer, channel + start]) is not part.at([*outer, channel]):
            return False
    return True
