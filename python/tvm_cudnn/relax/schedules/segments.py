"""Replaces the TIR calls in a run of Relax bindings with calls of generated kernels."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

from tvm import relax

from tvm_cudnn.relax.ir import compat, operators
from tvm_cudnn.relax.schedules import formulas, fusion, loops, slices
from tvm_cudnn.relax.schedules import index as ix
from tvm_cudnn.relax.schedules.formulas import Buffer
from tvm_cudnn.relax.schedules.functions import prim_func
from tvm_cudnn.relax.schedules.fusion import Kernel, Tensor
from tvm_cudnn.relax.schedules.index import Index
from tvm_cudnn.relax.schedules.sizes import Sizes, on_host
from tvm_cudnn.relax.schedules.splitting import launches
from tvm_cudnn.relax.schedules.stages import Program

# Attributes of a generated function, for the report.
OPERATORS, CHANGES_LAYOUT = "tvm_cudnn.operators", "tvm_cudnn.changes_layout"
RESULTS = "tvm_cudnn.results"
_ALLOCATING_CALLS = ("call_tir", "call_dps_packed")


@dataclass(frozen=True)
class Context:
    """What the segments of one function share."""

    builder: relax.BlockBuilder
    uses: Counter[relax.Var]
    takes_slices: bool
    sizes: Sizes = field(default_factory=Sizes)


class Segment:
    """No binding in it may write to a tensor, since reads move later."""

    def __init__(
        self, context: Context, bindings: list[relax.Binding], programs: dict[relax.Var, Program]
    ) -> None:
        self._context, self._programs = context, programs
        self._steps: list[Kernel | relax.Binding] = []
        self._fusion = fusion.Fusion(self._steps)
        self._tensors: dict[relax.Expr, Any] = {}
        self._buffers: dict[relax.Var, Buffer] = {}
        self._views: dict[relax.Var, Buffer] = {}
        self._in_formulas: set[relax.Var] = set()
        self._wholes: set[relax.Var] = set()
        self._count_uses(bindings)
        self._placement = self._place(bindings if context.takes_slices else [])
        for binding in bindings:
            self._visit(binding)
        self._fusion.finish_all()
        for var in list(self._views):
            self._need(var)

    @property
    def writes_slices(self) -> bool:
        """It does so by impure calls."""
        return bool(self._wholes)

    def bindings(self, kind: type[relax.Var]) -> list[relax.Binding]:
        """`kind` is that of the variables which it adds."""
        loaded: set[Buffer] = set()
        for step in (step for step in reversed(self._steps) if isinstance(step, Kernel)):
            stores = (
                s for s in step.nest.stores if s.buffer in loaded or s.buffer.source is not None
            )
            step.nest = replace(step.nest, stores=tuple(stores))
            loaded.update(buffer for buffer, _ in formulas.accesses(*step.nest.values))
        result = []
        for step in self._steps:
            result += self._calls(step, kind) if isinstance(step, Kernel) else [step]
        return result

    def _count_uses(self, bindings: list[relax.Binding]) -> None:
        self._own_uses: Counter[relax.Var] = Counter()
        self._reads: Counter[relax.Var] = Counter()
        self._fresh: set[relax.Var] = set()
        for binding in bindings:
            name = compat.operator_of(binding.value)
            if name in _ALLOCATING_CALLS:
                args = [arg for arg in binding.value.args[1].fields if isinstance(arg, relax.Var)]
                self._fresh.add(binding.var)
                self._reads.update(args)
                is_own = binding.var in self._programs or _is_a_product(binding.value)
                self._own_uses.update(args if is_own else ())
            elif name == "item" and binding.value.tuple_value in self._programs:
                self._fresh.add(binding.var)
                self._own_uses[binding.value.tuple_value] += 1

    def _place(self, bindings: list[relax.Binding]) -> slices.Placement:
        self._slice_uses = Counter(x for b in bindings for x in slices.slices_taken_by(b.value))
        placement = slices.Placement(bindings, self._programs, self._buffer)
        may_move = {
            each.var
            for each in bindings
            if self._foreign_uses(each.var) == self._slice_uses[each.var]
            and (each.var in self._programs or slices.slices_taken_by(each.value))
        }
        placement.choose(lambda var: self._foreign_uses(var) > 0, may_move)
        return placement

    def _foreign_uses(self, var: relax.Var) -> int:
        return self._context.uses[var] - self._own_uses[var]

    def _visit(self, binding: relax.Binding) -> None:
        var, value = binding.var, binding.value
        if var in self._programs:
            inputs = [self._tensor(arg) for arg in value.args[1].fields if compat.is_tensor(arg)]
            if var in self._placement.parts and self._join(var, inputs):
                return
            operator = re.sub(r"^tir_|\d+$", "", value.args[0].name_hint)
            tensors = self._fusion.call(self._programs[var], inputs, operator, compat.name_of(var))
            if compat.is_tensor(var):
                self._define(var, tensors[0])
            else:
                self._define_tuple(var, tensors)
        elif compat.operator_of(value) == "item" and value.tuple_value in self._tensors:
            self._define(var, replace(self._tensors[value.tuple_value][value.index]))
        else:
            if _is_a_product(value):
                binding = relax.VarBinding(var, self._with_views(value))
            elif self._context.takes_slices and slices.slices_taken_by(value):
                binding = self._with_slices(var, value)
            for used in relax.analysis.free_vars(binding.value):
                self._need(used)
            self._steps.append(binding)

    def _join(self, var: relax.Var, parts: list[Tensor]) -> bool:
        """Defines a concatenation as its parts where they lie, if they have a place together."""
        found = [*map(slices.place_of, parts)]
        first = self._placement.places.get(var, found[0])
        if first is None:
            return False
        places = slices.places_from(first, parts)
        if var not in self._placement.places and found != places:
            return False
        parts = [replace(part, name=compat.name_of(var)) for part in parts]
        for part, old, place in zip(parts, found, places, strict=True):
            if old != place:
                part.operators = [*part.operators, "concatenate"]
                self._fusion.write(part, self._slice(place))
        for part in parts:
            self._fusion.finish(slices.buffer_of(part))
        whole = replace(self._buffer(first.whole), first_channel=first.start)
        self._define(var, fusion.slice_in(whole, self._buffer(var).shape))
        return True

    def _slice(self, place: slices.Place) -> Buffer:
        """One to write to."""
        if place.whole not in self._wholes:
            self._wholes.add(place.whole)
            self._fresh.add(place.whole)
            self._steps.append(self._binding(place.whole, compat.allocation(place.whole)))
        return replace(self._buffer(place.whole), first_channel=place.start)

    def _with_slices(self, var: relax.Var, call: relax.Call) -> relax.Binding:
        """A convolution reads and writes slices of channels where they lie."""
        if var in self._placement.places:
            buffer = self._slice(self._placement.places[var])
            self._define(var, fusion.slice_in(buffer, self._buffer(var).shape))
        args: list[relax.Expr] = []
        for arg in (*call.args[1].fields, var):
            is_slice = isinstance(arg, relax.Var) and arg in self._in_formulas
            args += self._arguments(*slices.view_of(self._tensors[arg])) if is_slice else [arg]
        if var in self._placement.places:
            return compat.effect(compat.name_of(var), call.args[0], args)
        types = call.ty if compat.is_tensor(var) else [*call.ty.fields]
        return self._binding(var, relax.call_dps_packed(call.args[0], args[:-1], types))

    def _arguments(self, buffer: Buffer, view: list[Index]) -> list[relax.Expr]:
        self._fusion.finish(buffer)
        return [relax.ShapeExpr([*map(on_host, view)]), buffer.source]

    def _with_views(self, call: relax.Call) -> relax.Call:
        """The plugin's products read slices and transposes where they lie."""
        args: list[relax.Expr] = []
        is_attention = operators.callee_of(call) == operators.ATTENTION_CALL
        for arg in call.args[1].fields:
            tensor = self._tensors.get(arg) if isinstance(arg, relax.Var) else None
            has_view = bool(args) and isinstance(args[-1], relax.ShapeExpr)
            view = None if tensor is None or has_view else _strided_view(tensor, not is_attention)
            if view is None:
                self._give_memory_now(arg, tensor)
            args += [arg] if view is None else self._arguments(*view)
        return self._context.builder.normalize(relax.call_dps_packed(call.args[0], args, call.ty))

    def _give_memory_now(self, var: relax.Var, tensor: Tensor | None) -> None:
        if tensor is not None and var in self._in_formulas:
            self._in_formulas.remove(var)
            self._give_memory(var, tensor)

    def _tensor(self, value: relax.Expr) -> Tensor:
        if value not in self._tensors:
            tensor = fusion.tensor_in(self._buffer(value))
            if compat.is_constant(value) and tensor.size.static == 1:
                tensor.value = formulas.constant(compat.array_of(value).item(), tensor.dtype)
            self._tensors[value] = tensor
        result: Tensor = self._tensors[value]
        return result

    def _buffer(self, value: relax.Expr) -> Buffer:
        shape = [*map(self._context.sizes.extent, compat.extents_of(value))]
        return Buffer(compat.dtype_of(value), shape, value)

    def _define(self, var: relax.Var, tensor: Tensor) -> None:
        self._tensors[var] = tensor
        place = self._placement.places.get(var)
        if place is not None and slices.place_of(tensor) != place:
            self._fusion.write(tensor, self._slice(place))
        is_slice = self._slice_uses[var] and slices.place_of(tensor) and not _viewed_by(tensor)
        if self._foreign_uses(var) > (self._slice_uses[var] if is_slice else 0):
            self._give_memory(var, tensor)
            return
        self._in_formulas.add(var)
        if self._own_uses[var] > 1:
            self._fusion.share(tensor)

    def _define_tuple(self, var: relax.Var, tensors: list[Tensor]) -> None:
        self._tensors[var] = tensors
        if self._foreign_uses(var):
            fields = [type(var)(compat.name_of(var), ty) for ty in var.ty.fields]
            for each, tensor in zip(fields, tensors, strict=True):
                self._fusion.write(tensor, buffer := self._buffer(each))
                self._fusion.finish(buffer)
            self._steps.append(self._binding(var, relax.Tuple(fields)))

    def _give_memory(self, var: relax.Var, tensor: Tensor) -> None:
        viewed = _viewed_by(tensor)
        is_private = self._context.uses[var] == self._reads[var]
        if viewed is not None and (is_private or self._can_give_away(viewed.source)):
            self._views[var] = viewed
        else:
            self._buffers[var] = self._buffer(var)
            self._fusion.write(tensor, self._buffers[var])

    def _can_give_away(self, source: relax.Expr) -> bool:
        """A caller must never get an alias of an argument, or of another result."""
        is_free = source in self._fresh and self._context.uses[source] == self._reads[source]
        self._fresh.discard(source)
        return is_free

    def _need(self, var: relax.Var) -> None:
        if var in self._views:
            viewed = self._views.pop(var)
            self._fusion.finish(viewed)
            self._steps.append(self._binding(var, relax.op.reshape(viewed.source, var.ty.shape)))
        elif var in self._buffers:
            self._fusion.finish(self._buffers[var])

    def _binding(self, var: relax.Var, value: relax.Expr) -> relax.Binding:
        return relax.VarBinding(var, self._context.builder.normalize(value))

    def _calls(self, kernel: Kernel, kind: type[relax.Var]) -> list[relax.Binding]:
        bindings = []
        for launch in launches(kernel.nest) if kernel.nest.stores else ():
            function, inputs, symbols, outputs = prim_func(launch)
            is_last = any(buffer.source is not None for buffer in outputs)
            notes = {OPERATORS: kernel.operators, CHANGES_LAYOUT: kernel.changes_layout and is_last}
            name = re.sub(r"[^A-Za-z0-9]+", "_", "_".join(["cudnn", *kernel.operators[-4:]]))
            function = function.with_attr({**notes, RESULTS: len(outputs)})
            callee = self._context.builder.add_func(function, name)
            for buffer in (buffer for buffer in outputs if buffer.source is None):
                shape = [*map(on_host, buffer.shape)]
                buffer.source = kind(kernel.name, relax.TensorType(shape, buffer.dtype))
            args = [*(buffer.source for buffer in inputs), *symbols]
            results = [buffer.source for buffer in outputs]
            if not self._wholes.isdisjoint(results):
                fresh = (each for each in results if each not in self._wholes)
                bindings += [self._binding(each, compat.allocation(each)) for each in fresh]
                bindings.append(compat.effect(kernel.name, callee, [*args, *results]))
                continue
            types = [result.ty for result in results] if len(results) > 1 else results[0].ty
            call = self._context.builder.normalize(relax.call_tir(callee, args, types))
            whole = results[0] if len(results) == 1 else kind(kernel.name, call.ty)
            bindings.append(relax.VarBinding(whole, call))
            for place, result in enumerate(results if len(results) > 1 else ()):
                bindings.append(self._binding(result, relax.TupleGetItem(whole, place)))
        return bindings


def _viewed_by(tensor: Tensor) -> Buffer | None:
    """The Relax tensor that has the same elements in the same order."""
    if tensor.value.op != "load":
        return None
    buffer, offset = formulas.places(tensor.value.args[0])[0]
    is_same = buffer.size is tensor.size and buffer.dtype == tensor.dtype
    is_in_order = offset is loops.offset_of(tensor.axes)
    return buffer if is_same and is_in_order and buffer.source is not None else None


def _is_a_product(value: relax.Expr) -> bool:
    return operators.callee_of(value) in (operators.ATTENTION_CALL, operators.MATMUL_CALL)


def _strided_view(tensor: Tensor, may_transpose: bool) -> tuple[Buffer, list[Index]] | None:
    """A Relax tensor, and the offset, extents and strides of aligned matrices in it."""
    if tensor.value.op != "load" or len(tensor.axes) < 2:
        return None
    buffer, offset = formulas.places(tensor.value.args[0])[0]
    strides = [*map(offset.stride, tensor.axes)]
    start = offset - sum(s * ix.index(a) for s, a in zip(strides, tensor.axes, strict=True))
    numbers = [start, *map(ix.extent_of, tensor.axes), *strides]
    if buffer.source is None or buffer.dtype != tensor.dtype:
        return None
    if any(each.axes or not ix.at_least(each, 0) for each in numbers):
        return None
    for along, across in ((-1, -2), (-2, -1))[: 1 + may_transpose]:
        is_apart = ix.at_least(strides[across], ix.extent_of(tensor.axes[along]))
        if strides[along].static == 1 and is_apart:
            return buffer, numbers
    return None
