"""The CUDA function that a thread of one launch runs: a pass for each depth of reduction, then one
that stores.
"""

import contextlib
import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tvm_cudnn.relax.ir import compat
from tvm_cudnn.relax.schedules import formulas, loops, operations
from tvm_cudnn.relax.schedules import index as ix
from tvm_cudnn.relax.schedules.formulas import TYPES, Buffer, apply, is_negative
from tvm_cudnn.relax.schedules.index import Index
from tvm_cudnn.relax.schedules.loops import Store
from tvm_cudnn.relax.schedules.nodes import Node, walk
from tvm_cudnn.relax.schedules.source import Source, literal
from tvm_cudnn.relax.schedules.splitting import Launch

_LARGEST_32_BIT_INDEX = 2**31 - 2**24


@dataclass(frozen=True)
class DeviceFunction:
    """It takes a pointer for each buffer, then a 64-bit integer for each size."""

    name: str
    text: str
    buffers: list[Buffer]
    sizes: list[Node]


def generate(launch: Launch) -> DeviceFunction:
    source = _Thread(launch).source
    parameters = [f"void* {name}_" for name in source.buffers.values()]
    parameters += [f"long long {name}" for name in source.sizes.values()]
    index = "long long" if _needs_64_bits(launch) else "int"
    lines = [f"using namespace tvm_cudnn;\nusing Index = {index};"]
    lines += [f"using Natural = unsigned {index};"]
    written = {store.buffer for store in launch.nest.stores}
    for buffer, name in source.buffers.items():
        pointer = TYPES[buffer.dtype][0] + ("*" if buffer in written else " const*")
        lines.append(f"{pointer} {name} = ({pointer})opaque({name}_);")
    body = f"({', '.join(parameters)}) {{\n" + "\n".join([*lines, *source.lines]) + "\n}\n"
    name = f"tvm_cudnn_{hashlib.sha256(body.encode()).hexdigest()[:16]}"
    text = f"\n__device__ __forceinline__ void {name}{body}"
    return DeviceFunction(name, text, list(source.buffers), list(source.sizes))


def _needs_64_bits(launch: Launch) -> bool:
    nest = launch.nest
    values = [loops.size_of(nest.axes), *(buffer.size for buffer, _ in nest.accesses)]
    values += [node for node in walk(nest.values) if isinstance(node, Index)]
    ends = [ix.index(end).static for value in values for end in value.bounds if end is not None]
    has_sizes = any(node.op == "size" for node in walk(values))
    return has_sizes or any(end is None or abs(end) > _LARGEST_32_BIT_INDEX for end in ends)


class _Thread:
    def __init__(self, launch: Launch) -> None:
        nest, self._tiling = launch.nest, launch.tiling
        is_half = any(buffer.dtype in compat.HALF_TYPES for buffer, _ in nest.accesses)
        is_smooth = not any(map(operations.is_discontinuous, walk(nest.values)))
        self.source = Source(may_approximate=is_half and is_smooth)
        self._is_backward = launch.is_backward
        self._step = ix.new_axis(loops.size_of(self._tiling.reduced))
        self._held: list[tuple[Node, Node]] | None = None
        places = self._locate()
        self.source.lines.append("wait_for_the_kernel_before();")
        positions = self._tiling.positions
        places |= dict(
            zip(positions, formulas.substitute([*positions.values()], places), strict=True)
        )
        placed = nest.changed(nest.axes, set(nest.reduced), places)
        while reductions := formulas.innermost_reductions(placed.values):
            placed = placed.with_values(formulas.replaced(placed.values, self._reduce(reductions)))
        stores = list(zip(placed.stores, map(nest.is_full, nest.stores), strict=True))
        self._store_once([store for store, is_full in stores if not is_full])
        self._store_each_step([store for store, is_full in stores if is_full])

    def _locate(self) -> dict[Node, Index]:
        """Threads past the end repeat the last one's loads, and store nothing."""
        tiling = self._tiling
        block, thread = ix.new_axis(tiling.blocks), ix.new_axis(tiling.threads)
        self.source.define(
            block, "gridDim.x - 1 - blockIdx.x" if self._is_backward else "blockIdx.x"
        )
        self.source.define(thread, "threadIdx.x")
        fields = [tiling.outer_members, tiling.cohorts, tiling.inner_members]
        outer, cohort, inner = ix.unravel(ix.index(thread), [*map(ix.index, fields)])
        self._member = outer * tiling.inner_members + inner
        result = ix.new_axis(loops.size_of(tiling.kept))
        self._is_active = self._bind(result, ix.index(block) * tiling.cohorts + cohort)
        places = loops.coordinates(ix.index(result), tiling.kept)
        self._part = places.get(tiling.part, ix.index(0))
        return places | loops.coordinates(ix.index(self._step), tiling.reduced)

    def _bind(self, axis: Node, position: Index) -> Node:
        """Gives whether `position` is inside the axis."""
        (text,) = self.source.texts([ix.minimum(position, ix.extent_of(axis) - 1)])
        self.source.define(axis, text)
        return is_negative(position - ix.extent_of(axis))

    @contextlib.contextmanager
    def _pass(self, roots: Sequence[Node]) -> Iterator[list[tuple[Node, Node]]]:
        """Gives the steps of one round, each with whether it exists. Passes turn back and forth."""
        tiling = self._tiling
        parts = ix.extent_of(tiling.part)
        each_round = parts * tiling.unroll * tiling.members
        rounds = ix.new_axis(ix.ceil_divide(ix.extent_of(self._step), each_round))

        def steps(number: Index) -> list[tuple[Node, Node]]:
            first = (number * parts + self._part) * tiling.unroll
            axes = [ix.new_axis(ix.extent_of(self._step)) for _ in range(tiling.unroll)]
            return [
                (axis, self._bind(axis, (first + place) * tiling.members + self._member))
                for place, axis in enumerate(axes)
            ]

        if ix.extent_of(rounds).static == 1:
            self._held = self._held or steps(ix.index(0))
            yield self._held
            return
        varying = (node for node in walk(roots) if self._step in node.axes)
        fixed = [
            child for node in varying for child in node.children if self._step not in child.axes
        ]
        self.source.texts(fixed)
        with self.source.loop(rounds):
            last = ix.extent_of(rounds) - 1
            yield steps(last - ix.index(rounds) if self._is_backward else ix.index(rounds))
        self._is_backward = not self._is_backward

    def _reduce(self, reductions: list[Node]) -> dict[Node, Node]:
        """Gives what stands for each from here on."""
        tiling, source = self._tiling, self.source
        count = loops.size_of(tiling.kept_slots).guess
        arrays: dict[tuple[Node, ...], str] = {}
        totals = {}
        for node in reductions:
            combine, field, *terms = node.args
            if (key := (combine, *terms)) not in arrays:
                start = _empty_total(combine, node.dtype)
                arrays[key] = source.declare("auto", f"repeated<{count}>({start})")
            slot = loops.offset_of(tiling.kept_slots)
            totals[node] = Node.of("total", node.dtype, arrays[key], field, slot)
        terms = formulas.predicated([term for key in arrays for term in key[1:]])
        unrolled = _unrolled(terms, [*tiling.reduced_slots, *tiling.kept_slots])
        with self._pass(unrolled) as steps:
            nodes = [node for axis, _ in steps for node in self._at(axis, unrolled)]
            texts = np.reshape(source.texts(nodes), (-1, count, len(terms)))
            exists = np.repeat(source.texts([each for _, each in steps]), len(texts) // len(steps))
            for place in range(count):
                columns = iter(texts[:, place].T)
                for key, name in arrays.items():
                    lists = [exists, *(next(columns) for _ in key[1:])]
                    arguments = ", ".join(f"{{{', '.join(each)}}}" for each in lists)
                    source.lines.append(f"{name}[{place}].add({arguments});")
        cohort = tiling.threads - 1 - (tiling.cohorts - 1) * tiling.inner_members
        for name in arrays.values() if cohort else ():
            source.lines.append(f"all_reduce<{tiling.threads}, {cohort}>({name});")
        return totals

    def _at(self, step: Node, nodes: list[Node]) -> list[Node]:
        return formulas.substitute(nodes, {self._step: ix.index(step)})

    def _store_once(self, stores: list[Store]) -> None:
        condition = apply("and", "bool", self._is_active, is_negative(self._member - 1))
        nodes = _unrolled(_parts(stores), self._tiling.kept_slots)
        self.source.store((store, condition) for store in _stores(stores, nodes))

    def _store_each_step(self, stores: list[Store]) -> None:
        nodes = _unrolled(_parts(stores), [*self._tiling.reduced_slots, *self._tiling.kept_slots])
        if nodes:
            with self._pass(nodes) as steps:
                self.source.store(
                    (store, apply("and", "bool", self._is_active, exists))
                    for axis, exists in steps
                    for store in _stores(stores, self._at(axis, nodes))
                )


def _parts(stores: list[Store]) -> list[Node]:
    return formulas.predicated([part for store in stores for part in (store.offset, store.value)])


def _stores(like: list[Store], parts: list[Node]) -> Iterator[Store]:
    for place, (offset, value) in enumerate(zip(parts[::2], parts[1::2], strict=True)):
        yield Store(like[place % len(like)].buffer, ix.index(offset), value)


def _unrolled(roots: list[Node], slots: Sequence[Node]) -> list[Node]:
    """The roots for each value of the slots, of which the first is the outermost."""
    for slot in reversed(slots):
        values = ({slot: ix.index(value)} for value in range(ix.extent_of(slot).guess))
        roots = [node for each in values for node in formulas.substitute(roots, each)]
    return roots


def _empty_total(combine: str, dtype: str) -> str:
    if combine == "Moments":
        return "Moments{}"
    lowest, highest = (-math.inf, math.inf) if dtype.startswith("float") else (0, 1)
    if "int" in dtype:
        lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
    identity = {"Sum": 0, "Product": 1, "Max": lowest, "Min": highest}[combine]
    return f"Total<{combine}, {TYPES[dtype][0]}>{{{literal(identity, dtype)}}}"
