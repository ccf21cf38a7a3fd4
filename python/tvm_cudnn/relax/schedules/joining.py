"""Puts a further result into a kernel, which then reads their common operands only once.

Slices of one tensor share a kernel too, which saves a launch.
"""

from collections.abc import Sequence

from tvm_cudnn.relax.schedules import formulas, loops, tiling
from tvm_cudnn.relax.schedules.index import Index
from tvm_cudnn.relax.schedules.loops import Nest
from tvm_cudnn.relax.schedules.nodes import Node, find, walk

_MOST_NODES = 1200


def joined(nest: Nest, other: Nest) -> Nest | None:
    """One nest that does `nest`'s work and then `other`'s, if their loops can be matched.

    `other` may read what `nest` stores, but only the element that the same step has computed.
    """
    written = {store.buffer for store in nest.stores}
    branches = find("branch", *other.values)
    if any(buffer in written for buffer, _ in formulas.accesses(*branches)):
        return None
    if sum(1 for _ in walk([*nest.values, *other.values])) > _MOST_NODES:
        return None
    accesses = nest.accesses
    for buffer, offset in loops.largest_first(*other.values):
        for own in (own for each, own in accesses if each is buffer):
            is_whole = own.axes == set(nest.axes) and offset.axes == set(other.axes)
            is_kept = own.axes == set(nest.kept) and offset.axes == set(other.axes)
            may_match = is_whole or (is_kept and buffer in written and not other.reduced)
            if may_match and (result := _matched(nest, own, other, offset)) is not None:
                return result
    ours, theirs = nest.stores[0], other.stores[0]
    if ours.buffer.is_beside(theirs.buffer) and not (nest.reduced or other.reduced):
        own, offset = (each.offset - each.offset.constant for each in (ours, theirs))
        return _matched(nest, own, other, offset)
    return None


def _matched(nest: Nest, own: Index, other: Nest, offset: Index) -> Nest | None:
    """Joins them so that `own` and `offset` are the same element in each step."""
    order = loops.in_order_of(own, [axis for axis in nest.axes if axis in own.axes])
    found = loops.common_parts(order, loops.in_order_of(offset, other.axes))
    if found is None:
        return None
    ours, theirs = {axis: [axis] for axis in nest.axes} | found[0], found[1]
    reduced = set(_parts_of(list(nest.reduced), ours))
    others_reduced = set(_parts_of(list(other.reduced), theirs))
    if reduced and others_reduced and reduced != others_reduced:
        return None
    axes = _parts_of(other.axes, theirs) if others_reduced else _parts_of(nest.axes, ours)
    reduced |= others_reduced
    positions = [loops.positions_of(parts) for parts in (ours, theirs)]
    if formulas.substitute([own], positions[0]) != formulas.substitute([offset], positions[1]):
        return None
    nest, other = (
        each.changed(axes, reduced, values)
        for each, values in zip((nest, other), positions, strict=True)
    )
    known = {formulas.load(store.buffer, store.offset): store.stored for store in nest.stores}
    other = other.with_values(formulas.rewrite(other.values, known.get))
    written = {store.buffer for store in nest.stores}
    if any(buffer in written for buffer, _ in formulas.accesses(*other.values)):
        return None
    result = Nest(nest.axes, nest.reduced, nest.stores + other.stores)
    return result if _stores_in_order(result) else None


def _parts_of(axes: Sequence[Node], parts: dict[Node, list[Node]]) -> list[Node]:
    return [part for axis in axes for part in parts[axis]]


def _stores_in_order(nest: Nest) -> bool:
    """The threads of a long reduction follow its loads, so a transposed store would scatter."""
    full = (store.offset for store in nest.stores if nest.is_full(store))
    return tiling.is_short(nest) or all(loops.distance(each, nest.axes[-1]) == 1 for each in full)
