"""The value of one element of a tensor, as an expression of its position.

8- and 16-bit floats are computed in float32. Only a cast or a store rounds them.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from tvm_cudnn.relax.ir import compat
from tvm_cudnn.relax.schedules import index as ix
from tvm_cudnn.relax.schedules.index import Index
from tvm_cudnn.relax.schedules.nodes import Node, find, walk

_Kind = TypeVar("_Kind", bound=Node)

# Each type that kernels can hold: its name in CUDA, and its size.
TYPES = {
    compat.FLOAT8: ("Float8", 1),
    "float16": ("Half", 2),
    "bfloat16": ("BFloat16", 2),
    "float32": ("float", 4),
    "float64": ("double", 8),
    "bool": ("bool", 1),
    "int8": ("signed char", 1),
    "uint8": ("unsigned char", 1),
    "int16": ("short", 2),
    "uint16": ("unsigned short", 2),
    "int32": ("int", 4),
    "uint32": ("unsigned", 4),
    "int64": ("long long", 8),
    "uint64": ("unsigned long long", 8),
}
NARROW_FLOATS = (*compat.HALF_TYPES, compat.FLOAT8)
VECTOR_BYTES = 16
MOMENTS = ("count", "mean", "squares")


@dataclass(eq=False)
class Buffer:
    """Dense memory. `source` is the Relax value that holds it, once there is one.

    With `first_channel`, it stands for one slice of that value's channels, and others for the rest.
    """

    dtype: str
    shape: list[Index]
    source: Any = None
    first_channel: int | None = None

    @property
    def size(self) -> Index:
        return ix.product(self.shape)

    @property
    def item_bytes(self) -> int:
        return TYPES[self.dtype][1]

    def is_beside(self, other: "Buffer") -> bool:
        """Whether both are slices of one value."""
        return None not in (self.first_channel, other.first_channel) and self.source is other.source


def wide(dtype: str) -> str:
    return "float32" if dtype in NARROW_FLOATS else dtype


def constant(value: float, dtype: str) -> Node:
    value = bool(value) if dtype == "bool" else value
    # The text tells -0.0 from 0.0.
    return Node.of("constant", wide(dtype), value, repr(value))


TRUE, FALSE = constant(True, "bool"), constant(False, "bool")


def load(buffer: Buffer, offset: Index) -> Node:
    """Its other arguments are a guard, and the value where that fails."""
    address = Node.of("address", "pointer", buffer, offset)
    return Node.of("load", wide(buffer.dtype), address, TRUE, None)


def accesses(*roots: Node) -> list[tuple[Buffer, Index]]:
    return [(node.args[0], node.args[1]) for node in find("address", *roots)]


def integer(value: Index, dtype: str) -> Node:
    return Node.of("integer", dtype, value)


def as_index(value: Node) -> Index:
    if value.op in ("integer", "constant"):
        return ix.index(value.args[0])
    return ix.atom("opaque", value)


def is_negative(value: Index) -> Node:
    if ix.at_least(value, 0):
        return FALSE
    if ix.at_least(-1, value):
        return TRUE
    # The elements of one vector then share a condition, unless a boundary lies among them.
    return Node.of("is_negative", "bool", value // (value - value.constant).alignment)


def apply(op: str, dtype: str, *args: Any) -> Node:
    if op == "not" and args[0] in (TRUE, FALSE):
        return constant(args[0] is FALSE, "bool")
    if op in ("and", "or"):
        neutral, decisive = (TRUE, FALSE) if op == "and" else (FALSE, TRUE)
        if decisive in args or neutral in args:
            return decisive if decisive in args else cast(Node, args[args[0] is neutral])
    if op in ("select", "branch") and (args[0] in (TRUE, FALSE) or args[1] is args[2]):
        return cast(Node, args[2 if args[0] is FALSE else 1])
    if op == "select" and dtype == "bool" and FALSE in args[1:]:
        holds = args[0] if args[2] is FALSE else apply("not", "bool", args[0])
        return apply("and", "bool", holds, args[1 if args[2] is FALSE else 2])
    if op == "load" and args[1] is FALSE:
        return cast(Node, args[2] or constant(0, dtype))
    if op.startswith("to_"):
        return rounded(args[0], op.removeprefix("to_"))
    return Node.of(op, dtype, *args)


def rounded(value: Node, dtype: str) -> Node:
    """The nearest number of that type."""
    if dtype == compat.FLOAT8:
        inner, low, high = _unclamped(value)
        # The conversion saturates.
        value = inner if min(-low, high) >= float(compat.limits_of(dtype).max) else value
    is_exact = dtype not in NARROW_FLOATS or is_loaded(value, dtype) or value.op == f"to_{dtype}"
    return value if is_exact else Node.of(f"to_{dtype}", "float32", value)


def is_loaded(value: Node, dtype: str) -> bool:
    return value.op == "load" and places(value.args[0])[0][0].dtype == dtype


def converted(value: Node, dtype: str) -> Node:
    """A cast. That which ends a quantization takes in its division, its rounding and its clamp."""
    level, low, high = _unclamped(value)
    level, zero = _with_a_constant("Add", level) or (level, 0)
    quotient = _with_a_constant("Div", level.args[0]) if level.op == "round" else None
    if quotient is None or value.dtype != "float32" or "int" not in dtype:
        return apply("convert", dtype, value)
    x, scale = quotient
    is_small = all(abs(each) <= 2**16 and each % 1 == 0 for each in (low, high, zero))
    if not is_small or not 2**-60 < scale < 2**60:
        return apply("convert", dtype, value)
    for op, end in (("Min", high), ("Max", low)):
        x = apply(op, "float32", x, constant((end - zero) * scale, "float32"))
    steps = apply("nearest_quotient", "int32", x, constant(scale, "float32"))
    return apply("convert", dtype, apply("Add", "int32", steps, constant(int(zero), "int32")))


def _with_a_constant(op: str, value: Node) -> tuple[Node, float] | None:
    """Its two operands, if it is that operation and the second is a number."""
    fits = value.op == op and value.args[1].op == "constant"
    return (value.args[0], value.args[1].args[0]) if fits else None


def _unclamped(value: Node) -> tuple[Node, float, float]:
    """x and the bounds of max(min(x, high), low), where either may be missing."""
    value, low = _with_a_constant("Max", value) or (value, -math.inf)
    value, high = _with_a_constant("Min", value) or (value, math.inf)
    return value, low, high


def reduction(combine: str, field: str, *terms: Node) -> Node:
    """A field of the total that cuda/reductions.cuh makes of the terms."""
    return Node.of("reduction", terms[0].dtype, combine, field, *terms)


def innermost_reductions(roots: Sequence[Node]) -> list[Node]:
    """Those that need no other."""
    return [node for node in find("reduction", *roots) if not find("reduction", *node.children)]


def rewrite(
    roots: Sequence[_Kind],
    replace: Callable[[Node], Node | None],
    skip: Callable[[Node], bool] = lambda _: False,
    known: Mapping[Node, Node] | None = None,
) -> list[_Kind]:
    """Rebuilds and simplifies from the leaves up. `replace` sees each node after that."""
    done: dict[Any, Any] = dict(known or {})
    for node in walk(roots, lambda node: node in done or skip(node)):
        rebuilt = _rebuilt(node, lambda arg: done.get(arg, arg))
        done[node] = replace(rebuilt) or rebuilt
    return [done.get(root, root) for root in roots]


def replaced(roots: Sequence[_Kind], nodes: Mapping[Node, Node]) -> list[_Kind]:
    """Each replacement is taken as it is."""
    return rewrite(roots, lambda _: None, known=nodes)


def substitute(roots: Sequence[_Kind], values: Mapping[Node, Index]) -> list[_Kind]:
    axes = frozenset(values)
    return rewrite(roots, lambda _: None, lambda node: axes.isdisjoint(node.axes), values)


def _rebuilt(node: Node, visit: Callable[[Any], Any]) -> Node:
    if all(visit(child) is child for child in node.children):
        return node
    if isinstance(node, Index):
        terms: list[ix.Term] = []
        for atoms, factor in node.args:
            expanded: list[ix.Term] = [((), factor)]
            for each in atoms:
                parts = ix.index(visit(each)).args
                expanded = [(a + b, j * k) for a, j in expanded for b, k in parts]
            terms += expanded
        return ix.rejoined(ix.polynomial(terms))
    args = [visit(arg) for arg in node.args]
    if node.dtype == "index" or node.op == "is_negative":
        return _INDEX_OPS[node.op](*args)
    return apply(node.op, node.dtype, *args)


_INDEX_OPS: dict[str, Callable[..., Node]] = {
    "div": Index.__floordiv__,
    "mod": Index.__mod__,
    "min": ix.minimum,
    "max": ix.maximum,
    "opaque": as_index,
    "is_negative": is_negative,
}


def predicated(roots: Sequence[Node]) -> list[Node]:
    """Moves each branch's condition into the loads under it, so that no jump is left.

    A choice between loads, as in a concatenation, becomes one load from a chosen address. A choice
    between a load and a constant, as in a pad, becomes a load with a default.
    """

    def convert(node: Node) -> Node | None:
        if node.op != "branch":
            return None
        condition, yes, no = node.args
        opposite = apply("not", "bool", condition)
        either = _one_load(condition, yes, no)
        return either or apply(
            "select", node.dtype, condition, _if(condition, yes), _if(opposite, no)
        )

    return rewrite(roots, convert)


def _if(condition: Node, value: Node) -> Node:
    def guarded(node: Node) -> Node | None:
        if node.op != "load":
            return None
        address, guard, default = node.args
        return apply("load", node.dtype, address, apply("and", "bool", guard, condition), default)

    return rewrite([value], guarded)[0]


def _one_load(condition: Node, yes: Node, no: Node) -> Node | None:
    loads = [side for side in (yes, no) if side.op == "load"]
    defaults = {side.args[2] if side.op == "load" else side for side in (yes, no)} - {None}
    types = {buffer.dtype for side in loads for buffer, _ in places(side.args[0])}
    if len(types) != 1 or len(defaults) > 1 or any(each.op != "constant" for each in defaults):
        return None
    default = defaults.pop() if defaults else None
    if default is not None and not _holds_exactly(types.pop(), default.args[0]):
        return None
    if any(find("load", *side.children) for side in loads):
        return None
    address = apply("select", "pointer", condition, loads[0].args[0], loads[-1].args[0])
    guards = (side.args[1] if side in loads else FALSE for side in (yes, no))
    return apply("load", yes.dtype, address, apply("select", "bool", condition, *guards), default)


def _holds_exactly(dtype: str, number: float) -> bool:
    return dtype not in NARROW_FLOATS or compat.number_of(compat.constant(number, dtype)) == number


def places(address: Node) -> list[tuple[Buffer, Index]]:
    """Each buffer and offset that an address may stand for."""
    if address.op == "select":
        return [*places(address.args[1]), *places(address.args[2])]
    return [(address.args[0], address.args[1])]


def moved(address: Node, distance: int) -> Node:
    if address.op == "select":
        condition, *sides = address.args
        return Node.of("select", "pointer", condition, *(moved(side, distance) for side in sides))
    return Node.of("address", "pointer", address.args[0], address.args[1] + distance)
