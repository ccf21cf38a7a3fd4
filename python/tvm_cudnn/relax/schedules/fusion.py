"""Decides which tensors reach memory, and which kernel stores each.

Every tensor is a formula over loads, and its readers compute it again until that costs more than
storing it. A kernel stays open for more results until something outside it needs one.
"""

import functools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tvm_cudnn.relax.schedules import formulas, loops, operations
from tvm_cudnn.relax.schedules import index as ix
from tvm_cudnn.relax.schedules.formulas import Buffer
from tvm_cudnn.relax.schedules.index import Index
from tvm_cudnn.relax.schedules.joining import joined
from tvm_cudnn.relax.schedules.loops import Nest, Store
from tvm_cudnn.relax.schedules.nodes import Node, find, walk
from tvm_cudnn.relax.schedules.stages import Program, Stage

# What may be computed again for each reader of an element, and for each side of a branch.
_CHEAP, _FEW_LOADS, _CHEAP_IN_A_BRANCH = 12, 8, 24
_LARGEST_COST = 256
_SLACK = 1.25
_MOST_OPERATORS = 12
_FEW_TERMS = 4


@dataclass(eq=False)
class Tensor:
    dtype: str
    axes: list[Node]
    value: Node
    # The operators that `value` computes, and the name of the last.
    operators: list[str] = field(default_factory=list)
    name: str = ""

    @property
    def size(self) -> Index:
        return loops.size_of(self.axes)

    def at(self, indices: Sequence[Index]) -> Node:
        moves = {a: i for a, i in zip(self.axes, indices, strict=True) if i is not ix.index(a)}
        return formulas.substitute([self.value], moves)[0]


@dataclass(eq=False)
class Kernel:
    nest: Nest
    operators: list[str]
    name: str
    changes_layout: bool


def tensor_in(buffer: Buffer) -> Tensor:
    axes = _new_axes(buffer.shape)
    return Tensor(buffer.dtype, axes, formulas.load(buffer, loops.offset_of(axes)))


def slice_in(buffer: Buffer, shape: list[Index]) -> Tensor:
    axes = _new_axes(shape)
    offset = loops.offset_in_slice(axes[:-1], axes[-1:], buffer.shape[-1])
    return Tensor(buffer.dtype, axes, formulas.load(buffer, offset + (buffer.first_channel or 0)))


def _new_axes(shape: list[Index]) -> list[Node]:
    return [ix.new_axis(extent, place) for place, extent in enumerate(shape)]


class Fusion:
    """Appends each kernel to `steps` when it is complete, after those that it depends on."""

    def __init__(self, steps: list[Any]) -> None:
        self._steps = steps
        self._open: list[Kernel] = []
        self._writers: dict[Buffer, Kernel] = {}
        self._readers: dict[Buffer, Kernel] = {}

    def call(
        self, program: Program, inputs: list[Tensor], operator: str, name: str
    ) -> list[Tensor]:
        tensors = list(inputs)
        for stage in program.stages:
            elements = find("element", stage.value)
            self._store_what_is_costly(stage, elements, tensors)
            (value,) = formulas.rewrite(
                [stage.value],
                lambda e: tensors[e.args[0]].at(e.args[1:]) if e.op == "element" else None,
            )
            if terms := _few_terms(stage, value):
                value = functools.reduce(lambda a, b: formulas.apply("Add", a.dtype, a, b), terms)
            operators = [each for e in elements for each in tensors[e.args[0]].operators]
            tensor = Tensor(stage.dtype, stage.axes, value, _distinct([*operators, operator]), name)
            tensors.append(tensor)
            if stage.combine and not terms:
                self._store(tensor, combine=stage.combine, reduced=stage.reduced)
            elif _cost(value) > _LARGEST_COST:
                self._store(tensor)
            elif self._follows_a_reduction(tensor):
                self._store(tensor, only_if_joined=True)
        return [tensors[place] for place in program.outputs]

    def share(self, tensor: Tensor) -> None:
        """Notes that it has several readers. A residual stream must not grow without end."""
        if _bytes_read(tensor) > 2 * _bytes(tensor):
            self._store(tensor)

    def write(self, tensor: Tensor, buffer: Buffer) -> None:
        self._store(tensor, buffer)

    def finish(self, buffer: Buffer) -> None:
        if buffer in self._writers:
            self._close(self._writers[buffer])

    def finish_all(self) -> None:
        for kernel in list(self._open):
            self._close(kernel)

    def _store_what_is_costly(self, stage: Stage, elements: list[Node], of: list[Tensor]) -> None:
        in_a_branch = find("element", *find("branch", stage.value))
        reads: Counter[Tensor] = Counter()
        for element in elements:
            tensor = of[element.args[0]]
            steps = loops.size_of([*stage.axes, *stage.reduced]).guess
            if element in in_a_branch:
                moving = loops.size_of(list(element.axes)).guess
                steps = steps // moving * min(moving, tensor.size.guess)
            reads[tensor] += steps
        for tensor, count in reads.items():
            is_repeated = count > _SLACK * tensor.size.guess and not _is_cheap(tensor)
            is_a_side = len(in_a_branch) > 1 and not _fits_a_branch(tensor.value)
            if is_repeated or is_a_side:
                self._store(tensor)

    def _follows_a_reduction(self, tensor: Tensor) -> bool:
        """What is computed from totals alone is best computed once, beside them."""
        writers = (self._writers.get(buffer) for buffer, _ in formulas.accesses(tensor.value))
        return tensor.value.op != "load" and any(
            each and each.nest.reduced and loops.size_of(each.nest.kept) is tensor.size
            for each in writers
        )

    def _store(
        self,
        tensor: Tensor,
        buffer: Buffer | None = None,
        combine: str | None = None,
        reduced: Sequence[Node] = (),
        only_if_joined: bool = False,
    ) -> None:
        """Without a buffer, it gets one that is laid out like what it loads."""
        parts, value = loops.refine([*tensor.axes, *reduced], tensor.value)
        axes = loops.in_memory_order([part for each in parts.values() for part in each], value)
        inner = frozenset(part for axis in reduced for part in parts[axis])
        if combine and inner:
            value = formulas.reduction(combine, "value", value)
        layout = [part for axis in tensor.axes for part in parts[axis]]
        changes_layout = buffer is not None and _changes_layout(tensor)
        if buffer is None:
            dtype = formulas.wide(tensor.dtype) if combine in ("Sum", "Product") else tensor.dtype
            buffer, layout = Buffer(dtype, [tensor.size]), [a for a in axes if a not in inner]
        offset = loops.offset_of(layout)
        if buffer.first_channel is not None:
            channel = parts[tensor.axes[-1]]
            pixel = layout[: -len(channel)]
            offset = loops.offset_in_slice(pixel, channel, buffer.shape[-1]) + buffer.first_channel
        nest = Nest(tuple(axes), inner, (Store(buffer, offset, value),))
        if self._place(Kernel(nest, tensor.operators, tensor.name, changes_layout), only_if_joined):
            back: dict[Node, Index] = {}
            for axis in tensor.axes:
                back |= loops.coordinates(ix.index(axis), parts[axis])
            (tensor.value,) = formulas.substitute([formulas.load(buffer, offset)], back)
            tensor.operators = []

    def _place(self, new: Kernel, only_if_joined: bool) -> bool:
        loaded = [buffer for buffer, _ in loops.largest_first(*new.nest.values)]
        before = [self._writers[each] for each in loaded if each in self._writers]
        beside = [self._readers[each] for each in loops.large(loaded) if each in self._readers]
        target = new.nest.stores[0].buffer
        beside += [kernel for each, kernel in self._writers.items() if each.is_beside(target)]
        for home in dict.fromkeys(each for each in (*before, *beside) if each in self._open):
            if (nest := joined(home.nest, new.nest)) is not None:
                home.nest, home.name = nest, new.name
                home.operators = _distinct([*home.operators, *new.operators])
                home.changes_layout |= new.changes_layout
                break
        else:
            if only_if_joined:
                return False
            home = new
            self._open.append(new)
        for other in before:
            if other is not home:
                self._close(other)
        self._writers[target] = home
        self._readers |= dict.fromkeys(loaded, home)
        return True

    def _close(self, kernel: Kernel) -> None:
        if kernel in self._open:
            self._open.remove(kernel)
            self._steps.append(kernel)
            for store in kernel.nest.stores:
                del self._writers[store.buffer]


def _few_terms(stage: Stage, term: Node) -> list[Node]:
    """A short sum along one axis, as in split attention, is a formula like any other."""
    axes = [axis for axis in stage.reduced if ix.extent_of(axis).static != 1]
    count = loops.size_of(axes).static
    if stage.combine != "Sum" or len(axes) != 1 or count is None or count > _FEW_TERMS:
        return []
    return [formulas.substitute([term], {axes[0]: ix.index(step)})[0] for step in range(count)]


def _distinct(operators: list[str]) -> list[str]:
    return list(dict.fromkeys(operators))[:_MOST_OPERATORS]


def _cost(value: Node) -> int:
    return sum(map(operations.cost_of, walk([value])))


def _bytes(tensor: Tensor) -> int:
    return tensor.size.guess * formulas.TYPES[tensor.dtype][1]


def _bytes_read(tensor: Tensor) -> int:
    buffers = {buffer for buffer, _ in formulas.accesses(tensor.value)}
    return sum(min(each.size.guess, tensor.size.guess) * each.item_bytes for each in buffers)


def _is_cheap(tensor: Tensor) -> bool:
    is_small = _cost(tensor.value) <= _CHEAP and len(find("load", tensor.value)) <= _FEW_LOADS
    is_light = _bytes_read(tensor) <= _SLACK * _bytes(tensor)
    return tensor.value.op == "load" or (is_small and is_light)


def _fits_a_branch(value: Node) -> bool:
    """Every side of a branch is computed. Shuffles of concatenations of shuffles would multiply."""
    kinds = Counter(node.op for node in walk([value]))
    is_shuffle = kinds["branch"] and (kinds["div"] or kinds["mod"])
    return _cost(value) - 2 * kinds["branch"] <= _CHEAP_IN_A_BRANCH and not is_shuffle


def _changes_layout(tensor: Tensor) -> bool:
    """Whether an operand's innermost axis is another one than the result's."""
    if not (axes := [axis for axis in tensor.axes if ix.extent_of(axis).static != 1]):
        return False
    *outer, last = axes
    return any(
        last in offset.axes and any(offset.stride(axis).static == 1 for axis in outer)
        for buffer, offset in formulas.accesses(tensor.value)
        if buffer.size.guess >= math.sqrt(tensor.size.guess) and offset.stride(last).static != 1
    )
