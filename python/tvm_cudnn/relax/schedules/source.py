"""Writes formulas as CUDA statements: each node once, and neighbouring elements as one access."""

import contextlib
import math
from collections.abc import Iterable, Iterator, Sequence

from tvm_cudnn.relax.schedules import formulas, operations
from tvm_cudnn.relax.schedules import index as ix
from tvm_cudnn.relax.schedules.formulas import TRUE, TYPES, VECTOR_BYTES, Buffer
from tvm_cudnn.relax.schedules.index import Index
from tvm_cudnn.relax.schedules.loops import Store
from tvm_cudnn.relax.schedules.nodes import Node, walk

_C_TYPES = {"index": "Index", "pointer": "auto"} | {name: c for name, (c, _) in TYPES.items()}
_INDEX_OPERATIONS = {
    "div": "floor_divide<Index>({0}, {1})",
    "mod": "floor_remainder<Index>({0}, {1})",
    "min": "smaller<Index>({0}, {1})",
    "max": "larger<Index>({0}, {1})",
    "opaque": "{0}",
}
_OF_NATURALS = {"div": "Natural({0}) / Natural({1})", "mod": "Natural({0}) % Natural({1})"}


class Source:
    """`buffers` and `sizes` are the parameters that the statements so far need."""

    def __init__(self, may_approximate: bool) -> None:
        self.lines: list[str] = []
        self.buffers: dict[Buffer, str] = {}
        self.sizes: dict[Node, str] = {}
        self._may_approximate = may_approximate
        self._texts: dict[Node, str] = {}

    def define(self, node: Node, text: str) -> None:
        self._texts[node] = self.declare(_C_TYPES[node.dtype], text)

    def declare(self, c_type: str, text: str) -> str:
        name = f"v{len(self.lines)}"
        self.lines.append(f"{c_type} {name} = {text};")
        return name

    @contextlib.contextmanager
    def loop(self, axis: Node) -> Iterator[None]:
        (extent,), name = self.texts([ix.extent_of(axis)]), f"v{len(self.lines)}"
        outside = dict(self._texts)
        self.lines += [
            "#pragma unroll 1",
            f"for (Index {name} = 0; {name} < {extent}; ++{name}) {{",
        ]
        self._texts[axis] = name
        yield
        self.lines.append("}")
        self._texts = outside

    def texts(self, roots: Sequence[Node]) -> list[str]:
        """Computes the roots, with all their loads as early as can be."""
        groups: dict[tuple[Node, ...], dict[int, Node]] = {}
        for node in self._pending(roots):
            if node.op == "load":
                base, distance = _base_of(node.args[0])
                groups.setdefault((base, *node.args[1:]), {})[distance] = node
        for (base, guard, default), members in groups.items():
            self._load(base, guard, default, members)
        self._compute(roots)
        return [self._texts[root] for root in roots]

    def store(self, stores: Iterable[tuple[Store, Node]]) -> None:
        """Each store comes with its condition."""
        groups: dict[tuple[Node, Node], dict[int, Node]] = {}
        for store, condition in stores:
            base, distance = _base_of(formulas.load(store.buffer, store.offset).args[0])
            is_rounded = store.value.op == f"to_{store.buffer.dtype}"  # The store does that.
            value = store.value.args[0] if is_rounded else store.value
            groups.setdefault((base, condition), {})[distance] = value
        self.texts([value for members in groups.values() for value in members.values()])
        for (base, condition), members in groups.items():
            address, guard = self.texts([base, condition])
            dtype = base.args[0].dtype
            for run in _vectors(base, members):
                values = [members[each] for each in run]
                copies = any(formulas.is_loaded(each, dtype) for each in values)
                rounds = dtype in formulas.NARROW_FLOATS and not copies
                function, given = ("store_rounded", "float32") if rounds else ("store", dtype)
                items = ", ".join(self._converted(each, given) for each in values)
                self.lines.append(
                    f"{function}<{len(run)}>({address} + {run[0]}, {guard}, {{{{{items}}}}});"
                )

    def _converted(self, value: Node, dtype: str) -> str:
        """An element that is only copied keeps its bits."""
        text = self._texts[value]
        if formulas.is_loaded(value, dtype):
            return text.removeprefix(f"({_C_TYPES[value.dtype]})")
        return f"({_C_TYPES[dtype]}){text}"

    def _pending(self, roots: Iterable[Node]) -> Iterator[Node]:
        return walk(roots, self._is_known)

    def _is_known(self, node: Node) -> bool:
        """What depends only on sizes is computed on the host."""
        if node not in self._texts and _is_a_size(node):
            self._texts[node] = self.sizes.setdefault(node, f"size{len(self.sizes)}")
        return node in self._texts

    def _compute(self, roots: Iterable[Node]) -> None:
        for node in self._pending(roots):
            if node.op == "load":
                base, distance = _base_of(node.args[0])
                self._load(base, node.args[1], node.args[2], {distance: node})
            elif node.op == "constant":
                self._texts[node] = literal(node.args[0], node.dtype)
            elif node.op == "total":
                array, field, slot = node.args
                self._texts[node] = f"{array}[{slot.static}].{field}"
            elif isinstance(node, Index):
                self._texts[node] = self._polynomial(node)
            else:
                self.define(node, self._expression(node))

    def _load(
        self, base: Node, guard: Node, default: Node | None, members: dict[int, Node]
    ) -> None:
        self._compute([base, guard, default or TRUE])
        c_type = _C_TYPES[formulas.places(base)[0][0].dtype]
        otherwise = f"({c_type}){self._texts[default] if default else 0}"
        for run in _vectors(base, members):
            arguments = f"{self._texts[base]} + {run[0]}, {self._texts[guard]}, {otherwise}"
            vector = self.declare("auto", f"load<{len(run)}>({arguments})")
            for slot, node in enumerate(members[distance] for distance in run):
                self._texts[node] = f"({_C_TYPES[node.dtype]}){vector}[{slot}]"

    def _polynomial(self, value: Index) -> str:
        terms = (
            " * ".join([*(self._texts[atom] for atom in atoms), str(factor)]).removesuffix(" * 1")
            for atoms, factor in value.args
        )
        return f"({' + '.join(terms) or 0})"

    def _expression(self, node: Node) -> str:
        if node.op == "address":
            buffer, offset = node.args
            name = self.buffers.setdefault(buffer, f"buffer{len(self.buffers)}")
            return f"{name} + {self._texts[offset]}"
        operands = [self._texts[arg] for arg in node.args]
        if node.dtype != "index":
            return operations.text_of(node, operands, self._may_approximate)
        is_natural = node.op in _OF_NATURALS and all(ix.at_least(arg, 0) for arg in node.args)
        return (_OF_NATURALS if is_natural else _INDEX_OPERATIONS)[node.op].format(*operands)


def literal(value: float, dtype: str) -> str:
    if dtype == "bool":
        return str(bool(value)).lower()
    if not dtype.startswith("float"):
        return f"(({_C_TYPES[dtype]}){int(value) % 2**64}ULL)"
    if math.isfinite(value):
        return f"(({_C_TYPES[dtype]}){float(value)!r})"
    bits = "0x7FC00000" if math.isnan(value) else "0x7F800000" if value > 0 else "0xFF800000"
    return f"(({_C_TYPES[dtype]})__uint_as_float({bits}))"


def _is_a_size(node: Node) -> bool:
    if node.dtype != "index" or node.axes or isinstance(node, Index):
        return False
    return all(each.dtype == "index" and each.op != "opaque" for each in walk([node]))


def _base_of(address: Node) -> tuple[Node, int]:
    distance = formulas.places(address)[0][1].constant
    return formulas.moved(address, -distance), distance


def _vectors(base: Node, distances: Iterable[int]) -> Iterator[range]:
    """Covers the distances from `base` with the longest runs that are aligned."""
    left, places = set(distances), formulas.places(base)
    for first in sorted(left):
        count = VECTOR_BYTES // places[0][0].item_bytes
        while first in left:
            run = range(first, first + count)
            if left >= set(run) and all((o + first).alignment % count == 0 for _, o in places):
                left -= set(run)
                yield run
            count //= 2
