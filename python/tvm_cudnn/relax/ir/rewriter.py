"""Applies local rules to a function in one sweep, from its inputs to its results.

A rule gives an equal value of the same type, so a change of layout or precision ends in a
conversion back. The next operation's rule looks through that conversion, which then has no reader.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import tvm
import tvm_ffi
from tvm import relax

from tvm_cudnn.relax.ir import compat
from tvm_cudnn.relax.ir.blocks import blocks_of, claim_on, inputs_and_weights

Replace: TypeAlias = Callable[["Graph", relax.Expr], relax.Expr | None]


@dataclass(frozen=True)
class Rule:
    ops: tuple[str, ...]
    replace: Replace


def rule(*ops: str) -> Callable[[Replace], Rule]:
    """Declares a rule for these operators. It sees only tensors whose shapes are known."""
    return lambda replace: Rule(ops, replace)


def sweep(mod: tvm.IRModule, function: relax.Function, rules: Sequence[Rule]) -> relax.Function:
    return tidy(_Sweep(mod, function, rules).visit_expr(function))


def tidy(function: relax.Function) -> relax.Function:
    """Removes aliases and values that nothing reads."""
    if not _equates_extents(function):
        alone = tvm.IRModule({"function": function})
        function = relax.transform.CanonicalizeBindings()(alone)["function"]
    return relax.analysis.remove_all_unused(_without_unread(function))


def _equates_extents(function: relax.Function) -> bool:
    """Whether a match_cast checks a known extent against a symbol that is already in use.

    CanonicalizeBindings drops that check, and operands that it made agree then no longer do.
    """
    bindings = (each for block in function.body.blocks for each in block.bindings)
    used = {extent for x in function.params for extent in _symbolic_axes(x).values()}
    for cast in (each for each in bindings if isinstance(each, relax.MatchCast)):
        for axis, symbol in _symbolic_axes(cast.var).items():
            is_known = symbol in used and compat.has_shape(cast.value)
            if is_known and not compat.provably_equal(compat.extents_of(cast.value)[axis], symbol):
                return True
            used.add(symbol)
    return False


def _symbolic_axes(x: relax.Var) -> dict[int, relax.Var]:
    extents = compat.extents_of(x) if compat.has_shape(x) else []
    return {axis: extent for axis, extent in enumerate(extents) if isinstance(extent, relax.Var)}


def _without_unread(function: relax.Function) -> relax.Function:
    """Drops outer dataflow values in linear time. TVM's own removal is quadratic in them."""
    body, blocks = function.body, []
    read = set(relax.analysis.free_vars(body.body))
    for block in reversed(body.blocks):
        kept = []
        for each in reversed(list(block.bindings)):
            is_plain = isinstance(each, relax.VarBinding) and isinstance(
                each.var, relax.DataflowVar
            )
            if not is_plain or each.var in read:
                kept.append(each)
                read.update(relax.analysis.free_vars(each.value))
        blocks.append(type(block)(kept[::-1]))
    result = compat.typed_like(body, relax.SeqExpr(blocks[::-1], body.body))
    return relax.Function(
        function.params, result, function.ret_ty, function.is_pure, function.attrs
    )


class Graph:
    """What a rule may ask about the current block, and its way to add to it."""

    def __init__(
        self,
        mod: tvm.IRModule,
        function: relax.Function,
        builder: relax.BlockBuilder,
        rules: Sequence[Rule],
    ) -> None:
        self.mod = mod
        self.name = ""
        self.uses = blocks_of(function).uses
        self._builder = builder
        self._rules = rules
        self._inputs = set(function.params)
        self._weights = set(inputs_and_weights(function)[1])
        self.start_block()

    def start_block(self) -> None:
        self._definitions: dict[relax.Var, relax.Expr] = {}
        self._conversions: dict[tuple[int, object], tuple[relax.Expr, relax.Expr]] = {}

    def producer(self, value: relax.Expr, *ops: str) -> relax.Expr | None:
        """The call that computes `value`, if it applies one of `ops`."""
        definition = self._definitions.get(value) if isinstance(value, relax.Var) else None
        return (
            definition if compat.operator_of(definition) in ops and _is_plain(definition) else None
        )

    def is_shared(self, value: relax.Expr) -> bool:
        return self.uses[value] > 1

    def is_input(self, value: relax.Expr) -> bool:
        return isinstance(value, relax.Var) and value in self._inputs

    def is_weight(self, value: relax.Expr) -> bool:
        """Whether it depends only on constants and on the parameters after `num_input`."""
        return value in self._weights if isinstance(value, relax.Var) else compat.is_constant(value)

    def converted(self, value: relax.Expr, form: object) -> relax.Expr | None:
        """The result of an earlier `convert`."""
        return self._conversions.get((hash(value), form), (None, None))[1]

    def convert(self, value: relax.Expr, form: object, conversion: relax.Expr) -> relax.Expr:
        """Emits the conversion once for all of the value's readers."""
        if self.converted(value, form) is None:
            self._conversions[hash(value), form] = value, self.emit(conversion)
        return self.converted(value, form)

    def emit(self, value: relax.Expr) -> relax.Expr:
        """Adds a value, simplified by the rules. Gives a variable or a constant."""
        if not isinstance(value, relax.Call | relax.TupleGetItem):
            return self._resolve(value)
        value = self.normalize(value)
        replacement = self.replacement(value)
        return self._bind(value) if replacement is None else replacement

    def emit_as_is(self, value: relax.Expr) -> relax.Expr:
        return self._bind(self.normalize(value))

    def normalize(self, value: relax.Expr) -> relax.Expr:
        if isinstance(value, relax.Call):
            args = [self.emit(arg) for arg in value.args]
            if not all(new.same_as(old) for new, old in zip(args, value.args, strict=True)):
                value = compat.rebuild(value, args)
        return self._builder.normalize(value)

    def replacement(self, value: relax.Expr) -> relax.Expr | None:
        name = compat.operator_of(value)
        if name == "item":
            fields = self._definitions.get(self._resolve(value.tuple_value))
            if isinstance(fields, relax.Tuple):
                return self._resolve(fields[value.index])
        rules = [each for each in self._rules if name in each.ops]
        for each in rules if rules and _is_plain(value) else ():
            if (result := each.replace(self, value)) is not None:
                result = self.emit(result)
                return self._bind(result) if isinstance(result, relax.Tuple) else result
        return None

    def define(self, var: relax.Var, value: relax.Expr) -> None:
        self._definitions[var] = value
        if isinstance(value, relax.Var):
            self.uses[value] += self.uses[var]
        if isinstance(value, relax.Call) and self._reads_only_weights(value):
            self._weights.add(var)

    def _reads_only_weights(self, call: relax.Call) -> bool:
        tensors = tensors_of(call)
        variables = (arg for arg in call.args if isinstance(arg, relax.Var))
        return bool(tensors) and all(map(self.is_weight, (*tensors, *variables)))

    def _bind(self, value: relax.Expr) -> relax.Var:
        value = self._builder.normalize(value)
        kind = relax.DataflowVar if self._builder.current_block_is_dataflow() else relax.Var
        var = kind(self.name, value.ty)
        self._builder.emit_normalized(relax.VarBinding(var, value))
        self.define(var, value)
        return var

    def _resolve(self, value: relax.Expr) -> relax.Expr:
        if isinstance(value, relax.Tuple):
            fields = [self.emit(field) for field in value.fields]
            same = all(new.same_as(old) for new, old in zip(fields, value.fields, strict=True))
            return value if same else relax.Tuple(fields)
        alias = self._definitions.get(value) if isinstance(value, relax.Var) else None
        if alias is not None and (isinstance(alias, relax.Var) or compat.is_constant(alias)):
            return self._resolve(alias)
        return value


def tensors_of(call: relax.Call) -> list[relax.Expr]:
    """The tensors among a call's arguments, those in a tuple included."""
    groups = (arg.fields if isinstance(arg, relax.Tuple) else [arg] for arg in call.args)
    return [value for group in groups for value in group if compat.is_tensor(value)]


def _is_plain(value: relax.Expr) -> bool:
    tensors = tensors_of(value) if isinstance(value, relax.Call) else []
    return all(map(compat.has_shape, [*tensors, value] if compat.is_tensor(value) else tensors))


@relax.expr_functor.mutator
class _Sweep(relax.PyExprMutator):  # type: ignore[misc]
    def __init__(self, mod: tvm.IRModule, function: relax.Function, rules: Sequence[Rule]) -> None:
        super().__init__(mod)
        self.graph = Graph(mod, function, self.builder_, rules)

    def visit_function_(self, function: relax.Function) -> relax.Function:
        return function if claim_on(function) else super().visit_function_(function)

    def visit_binding_block(self, block: relax.BindingBlock) -> relax.BindingBlock:
        self.graph.start_block()
        visit = relax.PyExprMutator.visit_binding_block_
        if isinstance(block, relax.DataflowBlock):
            visit = relax.PyExprMutator.visit_dataflow_block_
        result = visit(self, block)
        self.graph.start_block()
        return result

    def visit_var_binding_(self, binding: relax.VarBinding) -> None:
        graph, var = self.graph, binding.var
        value = self.visit_expr(binding.value)
        graph.name = compat.name_of(var)
        value = graph.normalize(value)
        replacement = graph.replacement(value)
        value = value if replacement is None else replacement
        # A symbolic extent may now be spelled another way.
        if not tvm_ffi.structural_equal(value.ty, var.ty):
            var = type(var)(graph.name, value.ty)
            self.set_var_remap(binding.var, var)
            graph.uses[var] = graph.uses[binding.var]
        self.builder_.emit_normalized(relax.VarBinding(var, value))
        graph.define(var, value)
