"""Turns a loop nest into launches: one, unless a long reduction has too few results to fill a GPU.

Then one launch stores partial totals, a second combines them, and a third does what is left.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from tvm_cudnn.relax.schedules import formulas, loops, tiling
from tvm_cudnn.relax.schedules.formulas import Buffer, apply
from tvm_cudnn.relax.schedules.loops import Nest, Store
from tvm_cudnn.relax.schedules.nodes import Node, find, walk
from tvm_cudnn.relax.schedules.tiling import Tiling

# Up to here a row stays in registers, so that a second pass over it is free.
_LONGEST_TWO_PASS_VARIANCE = 2048


@dataclass(frozen=True)
class Launch:
    nest: Nest
    tiling: Tiling
    # Starting at the end finds in the L2 cache what the kernel before has touched last.
    is_backward: bool


def launches(nest: Nest, is_backward: bool = True) -> Iterator[Launch]:
    if not find("reduction", *nest.values):
        has_full = any(map(nest.is_full, nest.stores))
        nest = Nest(nest.axes if has_full else tuple(nest.kept), frozenset(), nest.stores)
    nest = loops.merged(_with_moments(nest))
    chosen = tiling.choose(nest, may_split=True)
    if not chosen.is_split:
        yield Launch(nest, chosen, is_backward)
        return
    partial, combining, rest = _split(nest, chosen.part)
    yield Launch(partial, chosen, is_backward)
    combining = loops.merged(combining)
    yield Launch(combining, tiling.choose(combining, may_split=False), False)
    if rest.stores:
        yield from launches(rest, not is_backward)


def _varying(nest: Nest, settled: list[Node]) -> set[Node]:
    """The nodes that are not yet known for a whole cohort, once these reductions are."""
    found: set[Node] = set()
    for node in walk(nest.values, lambda node: node in settled):
        if node in nest.reduced or node.op == "reduction" or not found.isdisjoint(node.children):
            found.add(node)
    return found


def _with_moments(nest: Nest) -> Nest:
    """The sum of (a - m) ** 2 is `squares + count * (mean - m) ** 2`, which needs no m to start."""
    length = loops.size_of(list(nest.reduced)).static
    if length is not None and length <= _LONGEST_TWO_PASS_VARIANCE:
        return nest
    reductions = find("reduction", *nest.values)
    varying = _varying(nest, reductions)
    forms: dict[Node, Node] = {}
    for node in reductions:
        combine, _, term, *_ = node.args
        is_square = combine == "Sum" and term.op == "Mul" and term.args[0] is term.args[1]
        if not is_square or node.dtype != "float32" or term.args[0].op != "Sub":
            continue
        a, m = term.args[0].args
        total = formulas.reduction("Sum", "value", a)
        if m not in varying and total in find("reduction", m):
            count, mean, squares = (formulas.reduction("Moments", f, a) for f in formulas.MOMENTS)
            forms[total] = apply("Mul", "float32", mean, count)
            (distance,) = formulas.rewrite([apply("Sub", "float32", mean, m)], forms.get)
            square = apply("Mul", "float32", distance, distance)
            forms[node] = apply("Add", "float32", squares, apply("Mul", "float32", count, square))
    return nest.with_values(formulas.replaced(nest.values, forms))


def _split(nest: Nest, part: Node) -> tuple[Nest, Nest, Nest]:
    first = formulas.innermost_reductions(nest.values)
    early = [store for store in nest.stores if not find("reduction", store.value)]
    offset = loops.offset_of([*nest.kept, part])
    partials: dict[Node, Store] = {}
    totals: dict[Node, Node] = {}
    for node in first:
        combine, field, *terms = node.args
        names = formulas.MOMENTS if combine == "Moments" else [field]
        fields = [formulas.reduction(combine, name, *terms) for name in names]
        for each in fields:
            buffer = Buffer(each.dtype, [loops.size_of([*nest.kept, part])])
            partials.setdefault(each, Store(buffer, offset, each))
        loads = (formulas.load(partials[each].buffer, offset) for each in fields)
        totals[node] = formulas.reduction(combine, field, *loads)

    varying = _varying(nest, first)
    later = [store for store in nest.stores if store not in early]
    settled = [s for s in later if s.value not in varying and not nest.is_full(s)]
    rest = Nest(nest.axes, nest.reduced, tuple(store for store in later if store not in settled))
    handed_over = [
        Store(Buffer(node.dtype, [loops.size_of(nest.kept)]), loops.offset_of(nest.kept), node)
        for node in _frontier(rest.values, varying)
    ]
    stored = {s.stored: formulas.load(s.buffer, s.offset) for s in (*early, *handed_over)}
    combining = Nest((*nest.kept, part), frozenset([part]), (*settled, *handed_over))
    return (
        replace(nest, stores=(*early, *partials.values())),
        combining.with_values(formulas.replaced(combining.values, totals)),
        rest.with_values(formulas.replaced(rest.values, stored)),
    )


def _frontier(roots: list[Node], varying: set[Node]) -> list[Node]:
    """The largest expressions of totals that do not vary."""

    def is_settled(node: Node) -> bool:
        return node not in varying and node.dtype in formulas.TYPES

    above = [*roots, *(child for node in walk(roots, is_settled) for child in node.children)]
    return [node for node in dict.fromkeys(above) if is_settled(node) and find("reduction", node)]
