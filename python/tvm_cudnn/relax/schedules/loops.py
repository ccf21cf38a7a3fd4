"""Loop nests in the order of memory, whatever reshapes and transposes a formula went through."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from tvm_cudnn.relax.schedules import formulas
from tvm_cudnn.relax.schedules import index as ix
from tvm_cudnn.relax.schedules.formulas import Buffer
from tvm_cudnn.relax.schedules.index import Index
from tvm_cudnn.relax.schedules.nodes import Node, walk


@dataclass(frozen=True)
class Store:
    buffer: Buffer
    offset: Index
    value: Node

    @property
    def stored(self) -> Node:
        """What a load then gives."""
        return formulas.rounded(self.value, self.buffer.dtype)


@dataclass(frozen=True)
class Nest:
    """What one kernel computes. Each "reduction" node in it runs over all the reduced axes."""

    axes: tuple[Node, ...]  # The outermost first.
    reduced: frozenset[Node]
    stores: tuple[Store, ...]

    @property
    def kept(self) -> list[Node]:
        return [axis for axis in self.axes if axis not in self.reduced]

    @property
    def values(self) -> list[Node]:
        return [store.value for store in self.stores]

    @property
    def accesses(self) -> list[tuple[Buffer, Index]]:
        return [*((s.buffer, s.offset) for s in self.stores), *formulas.accesses(*self.values)]

    def with_values(self, values: Sequence[Node]) -> "Nest":
        pairs = zip(self.stores, values, strict=True)
        return replace(self, stores=tuple(replace(store, value=value) for store, value in pairs))

    def is_full(self, store: Store) -> bool:
        """Whether the store has an element for each step of the reduced axes too."""
        return not store.offset.axes.isdisjoint(self.reduced)

    def changed(
        self, axes: Sequence[Node], reduced: set[Node], values: Mapping[Node, Index]
    ) -> "Nest":
        """The same work over other axes."""
        parts = [part for store in self.stores for part in (store.offset, store.value)]
        new = iter(formulas.substitute(parts, values))
        stores = (replace(s, offset=ix.index(next(new)), value=next(new)) for s in self.stores)
        return Nest(tuple(axes), frozenset(reduced), tuple(stores))


def size_of(axes: Sequence[Node]) -> Index:
    return ix.product(map(ix.extent_of, axes))


def offset_of(axes: Sequence[Node]) -> Index:
    return ix.ravel([*map(ix.index, axes)], [*map(ix.extent_of, axes)])


def offset_in_slice(pixel: Sequence[Node], channel: Sequence[Node], pitch: int | Index) -> Index:
    return offset_of(pixel) * pitch + offset_of(channel)


def positions_of(parts: Mapping[Node, Sequence[Node]]) -> dict[Node, Index]:
    return {axis: offset_of(each) for axis, each in parts.items() if each != [axis]}


def coordinates(position: Index, axes: Sequence[Node]) -> dict[Node, Index]:
    return dict(zip(axes, ix.unravel(position, [*map(ix.extent_of, axes)]), strict=True))


def refine(axes: Sequence[Node], value: Node) -> tuple[dict[Node, list[Node]], Node]:
    """Splits each axis where `value` divides it. Gives the parts of each, and `value` in those."""
    parts = {axis: [axis] if ix.extent_of(axis).static != 1 else [] for axis in axes}
    while (found := _division(value)) is not None:
        axis, pieces = found
        (value,) = formulas.substitute([value], {axis: offset_of(pieces)})
        for each in parts.values():
            if axis in each:
                each[each.index(axis) : each.index(axis) + 1] = pieces
    return parts, value


def _division(value: Node) -> tuple[Node, list[Node]] | None:
    for node in walk([value]):
        if node.op in ("div", "mod"):
            dividend, divisor = node.args
            for axis in (each for each in dividend.children if each.op == "axis"):
                inner = divisor.exact_quotient(dividend.stride(axis))
                if inner is None or inner.axes or inner.guess < 2:
                    continue
                outer = ix.extent_of(axis).exact_quotient(inner)
                if outer is not None and outer.guess > 1:
                    return axis, [ix.new_axis(outer), ix.new_axis(inner)]
    return None


def largest_first(*values: Node) -> list[tuple[Buffer, Index]]:
    """What the values load, by how much of it there is."""
    return sorted(formulas.accesses(*values), key=lambda access: -access[0].size.guess)


def large(buffers: Sequence[Buffer]) -> list[Buffer]:
    """Those whose traffic matters beside the largest one's."""
    largest = max((buffer.size.guess for buffer in buffers), default=0)
    return [buffer for buffer in buffers if 8 * buffer.size.guess >= largest]


def distance(offset: Index, axis: Node) -> int | None:
    """About how far a step along `axis` moves `offset`. None if it does not."""
    steps = [
        ix.polynomial([(tuple(each for each in atoms if axis not in each.axes), abs(factor))]).guess
        for atoms, factor in offset.args
        if any(axis in each.axes for each in atoms)
    ]
    return min(steps, default=None)


def in_order_of(offset: Index | None, axes: Sequence[Node]) -> list[Node]:
    """The axes, outermost in memory first. One that `offset` lacks stays behind its neighbour."""
    distances: dict[Node, float] = {}
    last: float = math.inf
    for axis in axes:
        distances[axis] = last = (offset and distance(offset, axis)) or last
    return sorted(axes, key=lambda axis: -distances[axis])


def in_memory_order(axes: Sequence[Node], value: Node) -> list[Node]:
    loads = largest_first(value)
    return in_order_of(loads[0][1] if loads else None, axes)


def common_parts(
    first: Sequence[Node], second: Sequence[Node]
) -> tuple[dict[Node, list[Node]], dict[Node, list[Node]]] | None:
    """Splits both lists of axes into one list of parts, if they allow it."""
    sides = list(first), list(second)
    parts: tuple[dict[Node, list[Node]], ...] = tuple({a: [] for a in side} for side in sides)
    left = [[ix.extent_of(axis) for axis in side] for side in sides]
    while left[0] and left[1]:
        a, b = left[0][-1], left[1][-1]
        step = a if b.exact_quotient(a) is not None else b
        is_whole = step is ix.extent_of(sides[0][-1])
        part = sides[0][-1] if is_whole else ix.new_axis(step)
        for side, extents, found in zip(sides, left, parts, strict=True):
            if (rest := extents[-1].exact_quotient(step)) is None:
                return None
            found[side[-1]].insert(0, part)
            extents[-1] = rest
            if rest.static == 1:
                del side[-1], extents[-1]
    return None if left[0] or left[1] else (parts[0], parts[1])


def merged(nest: Nest) -> Nest:
    """Joins neighbouring axes that every index treats as one."""
    roots = [part for store in nest.stores for part in (store.offset, store.value)]
    indices = [node for node in walk(roots) if isinstance(node, Index)]
    runs: list[list[Node]] = []
    for axis in nest.axes:
        outer = runs[-1][-1] if runs else None
        joins = outer is not None and (outer in nest.reduced) == (axis in nest.reduced)
        if (
            outer
            and joins
            and all(
                each.stride(outer) is each.stride(axis) * ix.extent_of(axis) for each in indices
            )
        ):
            runs[-1].append(axis)
        else:
            runs.append([axis])
    axes = [run[0] if len(run) == 1 else ix.new_axis(size_of(run)) for run in runs]
    values: dict[Node, Index] = {}
    for run, axis in zip(runs, axes, strict=True):
        if len(run) > 1:
            values |= dict.fromkeys(run[:-1], ix.index(0)) | {run[-1]: ix.index(axis)}
    reduced = {axis for run, axis in zip(runs, axes, strict=True) if run[0] in nest.reduced}
    return nest.changed(axes, reduced, values)
