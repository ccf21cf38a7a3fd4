"""Reads an unscheduled PrimFunc as one formula for each tensor that it writes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import tvm
import tvm_ffi
from tvm import relax, s_tir, tirx

from tvm_cudnn.relax.ir import compat
from tvm_cudnn.relax.schedules import formulas
from tvm_cudnn.relax.schedules import index as ix
from tvm_cudnn.relax.schedules.formulas import apply, wide
from tvm_cudnn.relax.schedules.index import Index
from tvm_cudnn.relax.schedules.nodes import Node, find
from tvm_cudnn.relax.schedules.operations import OPERATIONS
from tvm_cudnn.relax.schedules.sizes import ARITHMETIC, Sizes

_REDUCTIONS = {tirx.Add: "Sum", tirx.Mul: "Product", tirx.Max: "Max", tirx.Min: "Min"}
_REDUCTIONS |= {tirx.Or: "Max", tirx.And: "Min"}
# Sums of more terms, of two tensors that each lack some axes, belong on tensor cores or in tiles.
_LONGEST_PRODUCT = 32


class UnsupportedError(Exception):
    """The function is not of a form that these kernels cover, so it stays with TVM."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise UnsupportedError(reason)


@dataclass(eq=False)
class Stage:
    """`tensor[axes] = value`, or `value` combined over the `reduced` axes.

    `value` reads tensors through "element" nodes, which name them by their places in the program.
    """

    dtype: str
    axes: list[Node]
    value: Node
    combine: str | None = None
    reduced: list[Node] = field(default_factory=list)


@dataclass(frozen=True)
class Program:
    """Its tensors are the inputs, then one for each stage."""

    stages: list[Stage]
    outputs: list[int]
    is_symbolic: bool


def read(function: tirx.PrimFunc, call: relax.Call, sizes: Sizes) -> Program:
    return _Reader(function, call, sizes).program


class _Reader:
    def __init__(self, function: tirx.PrimFunc, call: relax.Call, sizes: Sizes) -> None:
        args = call.args[1].fields
        require(not function.attrs.get("tirx.is_scheduled"), "it has a schedule")
        require("target" not in function.attrs, "it has a target")
        require(isinstance(function.body, s_tir.SBlockRealize), "it is no list of formulas")
        self._sizes = sizes
        self._symbols: dict[relax.Var, relax.Expr] = {}
        self._axes: dict[relax.Var, Index] = {}
        self._places: dict[relax.Var, int] = {}
        for param, arg in zip(function.params, args, strict=False):
            self._bind(param, arg)
        outputs = list(function.params)[len(args) :]
        require(outputs and all(map(tirx.is_buffer_var, outputs)), "it has no output")
        for output, ty in zip(outputs, getattr(call.ty, "fields", [call.ty]), strict=True):
            self._bind_extents(output, ty)
        if len(self._places) == len(outputs) == 1 and (
            stage := self._reshape(function, outputs[0])
        ):
            self.program = Program([stage], [1], bool(self._symbols))
            return
        root = function.body.block
        require(not root.match_buffers, "it aliases buffers")
        nests = root.body.seq if isinstance(root.body, tirx.SeqStmt) else [root.body]
        stages = [self._stage(nest) for nest in ([function.body] if root.iter_vars else nests)]
        require(all(output in self._places for output in outputs), "an output is not written")
        places = [self._places[output] for output in outputs]
        self.program = Program(stages, places, bool(self._symbols))

    def _bind(self, param: relax.Var, arg: relax.Expr) -> None:
        if not tirx.is_buffer_var(param):
            require(tvm.ir.is_prim_expr(arg), "an argument is no tensor and no number")
            self._symbols[param] = arg
            return
        require(compat.has_shape(arg), "a shape is unknown")
        require(not param.strides, "a tensor has strides")
        self._places[param] = len(self._places)
        self._bind_extents(param, arg.ty)

    def _bind_extents(self, param: relax.Var, ty: relax.TensorType) -> None:
        for own, given in zip(param.shape, ty.shape.values, strict=True):
            if isinstance(own, tvm.ir.Var):
                self._symbols.setdefault(own, given)
        _dtype(param)
        self._shape(ty.shape.values, bound=True)

    def _outside(self, value: relax.Expr) -> relax.Expr:
        """`value` in the caller's symbols."""
        symbols = compat.find_all(value, tvm.ir.Var)
        require(all(each in self._symbols for each in symbols), "an extent depends on a position")
        outside = {each: self._symbols[each].astype(_dtype(each)) for each in symbols}
        return tvm_ffi.structural_map(value, (tvm.ir.Var, outside.get))

    def _shape(self, extents: Sequence[relax.Expr], bound: bool = False) -> list[Index]:
        known = [e if bound or isinstance(e, tirx.IntImm) else self._outside(e) for e in extents]
        shape = [self._sizes.extent(extent) for extent in known]
        require(all(extent.static != 0 for extent in shape), "a tensor is empty")
        return shape

    def _reshape(self, function: tirx.PrimFunc, output: relax.Var) -> Stage | None:
        """TVM's own formula divides in ways that do not cancel for symbolic extents."""
        (source,) = self._places
        # TVM's test also passes a slice of a tensor's first elements, which this formula covers.
        if _dtype(source) != _dtype(output) or not relax.analysis.has_reshape_pattern(function):
            return None
        before, after = self._shape(source.shape), self._shape(output.shape)
        axes = [ix.new_axis(extent, place) for place, extent in enumerate(after)]
        indices = ix.unravel(ix.ravel([*map(ix.index, axes)], after), before)
        return Stage(_dtype(output), axes, Node.of("element", wide(_dtype(output)), 0, *indices))

    def _stage(self, nest: tirx.Stmt) -> Stage:
        loops: dict[relax.Var, Node] = {}
        while isinstance(nest, tirx.For):
            require(nest.kind == tirx.ForKind.SERIAL, "it has a schedule")
            require(isinstance(nest.min, tirx.IntImm) and int(nest.min) == 0, "a loop is offset")
            loops[nest.loop_var] = ix.new_axis(self._shape([nest.extent])[0], len(loops))
            nest = nest.body
        require(isinstance(nest, s_tir.SBlockRealize), "it is no list of formulas")
        block, store = nest.block, nest.block.body
        require(isinstance(store, tirx.BufferStore), "it is no list of formulas")
        require(tvm_ffi.structural_equal(nest.predicate, tirx.const(True)), "a store is skipped")
        require(store.buffer not in self._places, "a tensor is written twice")
        axes, reduced = {}, []
        for variable, value in zip(block.iter_vars, nest.iter_values, strict=True):
            is_unit = isinstance(value, tirx.IntImm) and int(value) == 0
            require(
                is_unit or (isinstance(value, tvm.ir.Var) and value in loops), "it has a schedule"
            )
            axis = ix.new_axis(1) if is_unit else loops.pop(value)
            self._axes[variable.var] = ix.index(axis)
            if variable.iter_type == tirx.IterVar.CommReduce:
                reduced.append(axis)
            else:
                axes[variable.var] = axis
        own = list(axes) if store.indices else []
        require(tvm_ffi.structural_equal(list(store.indices), own), "it scatters its results")
        kept = [axes[variable] for variable in own]
        require(self._shape(store.buffer.shape) == [*map(ix.extent_of, kept)], "a store is partial")
        if reduced:
            stage = self._reduction(block, kept, reduced)
        else:
            stage = Stage(_dtype(store.buffer), kept, self._value(store.value))
        self._places[store.buffer] = len(self._places)
        return stage

    def _reduction(self, block: s_tir.SBlock, kept: list[Node], reduced: list[Node]) -> Stage:
        store, update = block.body, block.body.value
        require(type(update) in _REDUCTIONS, "it has an unknown reduction")
        is_own = isinstance(update.a, tvm.ir.TensorLoad) and update.a.source.same_as(store.buffer)
        require(is_own and isinstance(block.init, tirx.BufferStore), "it has an unknown reduction")
        combine, dtype = _REDUCTIONS[type(update)], _dtype(store.buffer)
        require(_is_identity(combine, block.init.value), "a reduction has a starting value")
        term = self._value(update.b)
        partial = [each for each in find("element", term) if not each.axes >= term.axes]
        is_short = ix.product(map(ix.extent_of, reduced)).guess <= _LONGEST_PRODUCT
        is_product = term.op == "Mul" and len(partial) == 2 and combine == "Sum"
        require(is_short or not is_product, "it is a matrix product or a convolution")
        return Stage(dtype, kept, term, combine, reduced)

    def _index(self, node: relax.Expr) -> Index:
        if isinstance(node, tirx.IntImm):
            return ix.index(int(node))
        if isinstance(node, tvm.ir.Var) and node in self._axes:
            return self._axes[node]
        symbols = compat.find_all(node, tvm.ir.Var) if self._symbols and _is_position(node) else []
        if symbols and not any(each in self._axes for each in symbols):
            return self._sizes.number(self._outside(node))
        if type(node) in ARITHMETIC:
            return ARITHMETIC[type(node)](self._index(node.a), self._index(node.b))
        if isinstance(node, tirx.Div | tirx.Mod):
            a, b = self._index(node.a), self._index(node.b)
            if ix.at_least(a, 0) and ix.at_least(b, 0):
                return a // b if isinstance(node, tirx.Div) else a % b
        if isinstance(node, tirx.Cast) and _is_position(node):
            return self._index(node.value)
        return formulas.as_index(self._value(node))

    def _value(self, node: Any) -> Node:
        dtype, kind = _dtype(node), type(node).__name__
        if isinstance(node, tirx.IntImm | tirx.FloatImm):
            return formulas.constant(node.value, dtype)
        if isinstance(node, tvm.ir.TensorLoad):
            require(node.source in self._places, "a tensor is updated in place")
            indices = map(self._index, node.indices)
            return Node.of("element", wide(dtype), self._places[node.source], *indices)
        if isinstance(node, tvm.ir.Var) or (type(node) in ARITHMETIC and _is_position(node)):
            require(_is_position(node), "an argument is a fraction")
            require(
                not isinstance(node, tvm.ir.Var) or node in self._axes or node in self._symbols,
                "a variable is unknown",
            )
            return formulas.integer(self._index(node), dtype)
        if isinstance(node, tirx.Cast):
            return self._cast(node.value, dtype)
        if kind in ("LT", "LE", "GT", "GE") and _is_position(node.a) and _is_position(node.b):
            difference = (self._index(node.a) - self._index(node.b)) * (1 if "L" in kind else -1)
            return formulas.is_negative(difference - int("E" in kind))
        if isinstance(node, tirx.Select):
            args = [node.condition, node.true_value, node.false_value]
            kind = "select" if compat.find_all(node.condition, tvm.ir.TensorLoad) else "branch"
        elif isinstance(node, tvm.ir.Call):
            require(isinstance(node.op, tvm.ir.Op), "it calls a function")
            args, kind = list(node.args), node.op.name.rpartition(".")[2]
            kind = "branch" if kind == "if_then_else" else kind
        else:
            args = [getattr(node, name) for name in "ab" if hasattr(node, name)]
            kind = kind.lower() if kind in ("And", "Or", "Not") else kind
        require(kind in OPERATIONS or kind == "branch", f"it uses {kind}")
        return apply(kind, wide(dtype), *map(self._value, args))

    def _cast(self, source: relax.Expr, dtype: str) -> Node:
        value = self._value(source)
        if value.op == "integer" and dtype in ("int32", "int64"):
            return formulas.integer(value.args[0], dtype)
        if value.dtype != wide(dtype):
            value = formulas.converted(value, wide(dtype))
        # A mean's count of elements need not fit in 16 bits.
        rounds = (
            dtype in formulas.NARROW_FLOATS and _dtype(source) != dtype and not _is_position(source)
        )
        return formulas.rounded(value, dtype) if rounds else value


def _dtype(value: relax.Expr) -> str:
    dtype = str(getattr(value.ty, "dtype", value.ty))
    require(dtype in formulas.TYPES, f"it has the type {dtype}")
    return dtype


def _is_position(node: relax.Expr) -> bool:
    """Whether it is an integer that depends on no data."""
    is_integer = _dtype(node) in ("int32", "int64")
    if not is_integer or isinstance(node, tvm.ir.Var | tirx.IntImm):
        return is_integer
    if isinstance(node, tirx.Cast):
        return _is_position(node.value)
    return not compat.find_all(node, tvm.ir.TensorLoad)


def _is_identity(combine: str, value: relax.Expr) -> bool:
    if not isinstance(value, tirx.IntImm | tirx.FloatImm):
        return False
    if combine in ("Sum", "Product") or _dtype(value) == "bool":
        return bool(value.value == (combine in ("Product", "Min")))
    if combine == "Max":
        return bool(value.value <= tirx.min_value(_dtype(value)).value)
    return bool(value.value >= tirx.max_value(_dtype(value)).value)
