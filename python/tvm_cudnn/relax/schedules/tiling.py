"""Shares a loop nest among blocks, threads, and the slots that each thread unrolls.

The threads that reduce into the same results are a cohort. A thread's index is

    (outer member of its cohort, cohort, inner member)

so that neighbouring threads read neighbouring memory wherever the reduced axes lie.
"""

import math
from dataclasses import dataclass, field, replace

from tvm_cudnn.relax.schedules import formulas, loops
from tvm_cudnn.relax.schedules import index as ix
from tvm_cudnn.relax.schedules.formulas import VECTOR_BYTES
from tvm_cudnn.relax.schedules.index import Index
from tvm_cudnn.relax.schedules.loops import Nest
from tvm_cudnn.relax.schedules.nodes import Node

_WARP, _THREADS, _MOST_THREADS = 32, 256, 512
# Enough to keep the memory of a large GPU busy.
_BUSY_THREADS, _BUSY_BLOCKS = 131072, 128
# Elements that a thread loads before it needs one, and that it can hold from one pass to the next.
_IN_FLIGHT, _HELD = 32, 64
_SHORT, _FEW_STEPS, _MOST_REPEATS = 32, 16, 4
# Neighbouring bytes that a block reads: the least that memory serves well, and plenty.
_NARROW, _WIDE = 64, 256
_CACHED_BYTES = 512 * 1024
_UNKNOWN_LENGTH = 1 << 30


@dataclass(frozen=True)
class Tiling:
    """`positions` gives each axis of the nest in terms of these four lists of new axes."""

    positions: dict[Node, Index]
    kept: list[Node]
    reduced: list[Node]
    kept_slots: list[Node]
    reduced_slots: list[Node]
    outer_members: int = 1
    cohorts: int = _THREADS
    inner_members: int = 1
    unroll: int = 1
    # The one of `kept` along which several cohorts share a reduction, each storing its own total.
    part: Node = field(default_factory=lambda: ix.new_axis(1))

    @property
    def members(self) -> int:
        return self.outer_members * self.inner_members

    @property
    def threads(self) -> int:
        return self.members * self.cohorts

    @property
    def blocks(self) -> Index:
        return ix.ceil_divide(loops.size_of(self.kept), self.cohorts)

    @property
    def is_split(self) -> bool:
        return ix.extent_of(self.part).static != 1


def is_short(nest: Nest) -> bool:
    """Whether one thread does a whole reduction, as for the window of a pool."""
    length = loops.size_of(list(nest.reduced)).static
    if length is None or length > _SHORT:
        return False
    return length % 16 != 0 or nest.axes[-1] not in nest.reduced


def choose(nest: Nest, may_split: bool) -> Tiling:
    if is_short(nest):
        nest = replace(nest, axes=tuple(loops.in_order_of(_widest_store(nest), nest.axes)))
        tiling = _divided(nest, _with_repeats(nest, _vectors(nest)))
        return _across_a_transpose(nest, replace(tiling, cohorts=_block_for(tiling)))
    return _with_cohorts(nest, _divided(nest, _vectors(nest)), may_split)


def _widest_store(nest: Nest) -> Index:
    return max(nest.stores, key=lambda store: store.buffer.size.guess).offset


def _power_of_two(at_least: float) -> int:
    return 1 << max(math.ceil(at_least) - 1, 0).bit_length()


def _vectors(nest: Nest) -> dict[Node, int]:
    """Slots for each axis, so that every large operand moves in wide and aligned pieces."""
    large = loops.large([buffer for buffer, _ in nest.accesses])
    whole = {axis: ix.extent_of(axis).guess for axis in nest.reduced if is_short(nest)}
    along = (buffer for buffer, offset in nest.accesses if offset.axes & {*nest.axes[-1:]})
    has_parameters = is_short(nest) and any(buffer not in large for buffer in along)
    # 16 bytes would each need their channel's floats. Fewer leave room for repeats to share those.
    width, least_bytes = VECTOR_BYTES, 2 if has_parameters else 1
    while True:
        slots = dict.fromkeys(nest.axes, 1) | whole
        for buffer, offset in (access for access in nest.accesses if access[0] in large):
            items = max(width // max(buffer.item_bytes, least_bytes), 1)
            for axis, count in _vector(nest, offset, items).items():
                slots[axis] = math.lcm(slots[axis], count)
        free = math.prod(count for axis, count in slots.items() if axis not in whole)
        if free <= min(_HELD, 4 * _HELD // math.prod(whole.values())):
            return slots
        width //= 2


def _vector(nest: Nest, offset: Index, count: int) -> dict[Node, int]:
    """A short innermost axis, such as three channels, is taken whole, with steps of the next."""
    by_stride = {offset.stride(axis).static: axis for axis in nest.axes}
    slots, run = {}, 1
    while run % count and (axis := by_stride.get(run)) is not None:
        extent, needed = ix.extent_of(axis), count // math.gcd(count, run)
        slots[axis] = math.gcd(extent.alignment, needed)
        longer = run * (extent.static or 0)
        is_worthwhile = 2 * slots[axis] < needed or slots[axis] == extent.static
        if not (is_worthwhile and longer and longer in by_stride):
            break
        if math.lcm(longer, count) > _HELD:
            break
        slots[axis], run = extent.guess, longer
    return slots


def _with_repeats(nest: Nest, slots: dict[Node, int]) -> dict[Node, int]:
    """More slots along outer axes, which share the loads that do not depend on them."""
    offsets = [offset for _, offset in nest.accesses]
    outer = [axis for axis in nest.kept[:-1] if slots[axis] == 1]
    shared = {axis: sum(axis not in offset.axes for offset in offsets) for axis in outer}
    work = loops.size_of(nest.axes)
    repeats = 1
    for axis in sorted(reversed(outer), key=lambda axis: -shared[axis]):
        each = math.prod(slots.values())
        room = min(_MOST_REPEATS // repeats, (_IN_FLIGHT if shared[axis] else 8) // each)
        room = min(room, work.static // (each * _BUSY_THREADS)) if work.static else room
        if room > 1:
            extent = ix.extent_of(axis).static or _UNKNOWN_LENGTH
            slots[axis] = math.ceil(extent / math.ceil(extent / room))
            repeats *= slots[axis]
    return slots


def _divided(nest: Nest, slots: dict[Node, int]) -> Tiling:
    tiling = Tiling({}, [], [], [], [])
    for axis in nest.axes:
        extent, is_reduced = ix.extent_of(axis), axis in nest.reduced
        outer, slot = ix.new_axis(ix.ceil_divide(extent, slots[axis])), ix.new_axis(slots[axis])
        position = loops.offset_of([outer, slot])
        # Slots past the end repeat the last element.
        is_exact = extent.exact_quotient(slots[axis]) is not None
        tiling.positions[axis] = position if is_exact else ix.minimum(position, extent - 1)
        if outer in position.axes:
            (tiling.reduced if is_reduced else tiling.kept).append(outer)
        if slot in position.axes:
            (tiling.reduced_slots if is_reduced else tiling.kept_slots).append(slot)
    return tiling


def _block_for(tiling: Tiling) -> int:
    """Little work spreads over more multiprocessors in small blocks."""
    work = loops.size_of(tiling.kept).static or _UNKNOWN_LENGTH
    return min(max(_power_of_two(work / (4 * _BUSY_BLOCKS)), 2 * _WARP), _THREADS)


def _across_a_transpose(nest: Nest, tiling: Tiling) -> Tiling:
    """Makes a warp a rectangle, with one side along the stores and one along the loads."""
    loads = loops.largest_first(*nest.values)
    if len(tiling.kept) < 2 or not loads:
        return tiling
    (offset,) = formulas.substitute([loads[0][1]], tiling.positions)
    stored = tiling.kept[-1]
    loaded = min(tiling.kept, key=lambda axis: loops.distance(offset, axis) or math.inf)
    if loaded is stored or stored not in offset.axes:
        return tiling
    side = math.gcd(ix.extent_of(stored).alignment, 4)
    if side == 1:
        return tiling
    pieces = ix.new_axis(ix.extent_of(stored) // side), ix.new_axis(side)
    moved = formulas.substitute(list(tiling.positions.values()), {stored: loops.offset_of(pieces)})
    others = [axis for axis in tiling.kept[:-1] if axis is not loaded]
    positions = dict(zip(tiling.positions, moved, strict=True))
    return replace(tiling, positions=positions, kept=[*others, pieces[0], loaded, pieces[1]])


def _with_cohorts(nest: Nest, tiling: Tiling, may_split: bool) -> Tiling:
    results, steps = loops.size_of(tiling.kept), loops.size_of(tiling.reduced)
    length = steps.static or _UNKNOWN_LENGTH
    slots = loops.size_of([*tiling.kept_slots, *tiling.reduced_slots]).guess
    loads = loops.largest_first(*nest.values)
    step_bytes = slots * (loads[0][0].item_bytes if loads else 4)
    run = _innermost_run(nest, tiling)
    is_row = run is steps
    inner = min(_power_of_two(run.static or _UNKNOWN_LENGTH), _WARP)
    unroll = max(min(_IN_FLIGHT // slots, 16), 1)

    def cohorts_for(bytes_: int) -> int:
        fitting = 1 if is_row else _power_of_two(bytes_ / (inner * step_bytes))
        return min(fitting, _power_of_two(results.guess), _WARP // inner)

    cohorts = cohorts_for(_NARROW)
    members = max(_power_of_two(length / unroll), min(inner, 4) if is_row else inner)
    while results.guess * members < _BUSY_THREADS // 2 and members < length:
        members *= 2
    members = min(members, _MOST_THREADS // cohorts)
    is_scarce = results.alignment < _BUSY_BLOCKS * cohorts
    is_uncached = length * step_bytes * cohorts > _CACHED_BYTES
    if may_split and length > _FEW_STEPS * members and (is_scarce or is_uncached):
        cohorts = cohorts_for(_WIDE)
        may_be_short = is_row and steps.static is None and results.guess >= _BUSY_BLOCKS
        members = _WARP if may_be_short else _THREADS // cohorts
        wanted = ix.maximum(ix.index(_BUSY_THREADS // members) // results, 1)
        part = ix.new_axis(ix.minimum(wanted, ix.ceil_divide(steps, members * unroll)))
        kept = [*tiling.kept, part] if is_row else [part, *tiling.kept]
        tiling = replace(tiling, part=part, kept=kept)
    elif math.ceil(length / members) * slots <= _HELD:
        unroll = math.ceil(length / members)
    count = loops.size_of(tiling.kept).static or _UNKNOWN_LENGTH
    cohorts = max(cohorts, min(_THREADS // members, _power_of_two(count / _BUSY_BLOCKS / 2)))
    inner = members if is_row else min(inner, members)
    return replace(
        tiling,
        outer_members=members // inner,
        cohorts=max(cohorts, 2 * _WARP // members),
        inner_members=inner,
        unroll=unroll,
    )


def _innermost_run(nest: Nest, tiling: Tiling) -> Index:
    """How many steps of a reduction are neighbours in memory."""
    run: list[Node] = []
    for axis in reversed(nest.axes):
        if not tiling.positions[axis].axes.isdisjoint(tiling.kept):
            break
        run += [each for each in tiling.reduced if each in tiling.positions[axis].axes]
    return loops.size_of(run)
