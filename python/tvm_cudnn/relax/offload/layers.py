"""A dataflow block with its convolutions' calls taken apart, for the fusions across layers."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import tvm
from tvm import relax

from tvm_cudnn.relax.ir import compat, convolution, names, operators
from tvm_cudnn.relax.offload.calls import BETWEEN, PASSES, problem_text


@dataclass(eq=False)
class Layer:
    """A channels-last call whose extents are all fixed, and that had no more than an epilogue."""

    callee: str
    spec: dict[str, str]
    inputs: list[relax.Expr]  # x, w, and the operands of its steps.
    y: relax.Var
    statistics: relax.Var | None = None
    # In a chain: the keys that link it to the others, and the members before it if it is the last.
    links: str = ""
    earlier: Sequence["Layer"] = ()

    @property
    def results(self) -> list[relax.Var]:
        return [self.y] if self.statistics is None else [self.statistics, self.y]

    def text(self) -> str:
        return problem_text(self.callee, self.spec, [*self.inputs, *self.results], int)


def is_fixed(value: relax.Expr) -> bool:
    """Whether it is a tensor whose extents are numbers, and not 0."""
    return compat.has_shape(value) and all(
        isinstance(e, int) and e for e in compat.extents_of(value)
    )


class Block:
    """Every variable keeps its type, so a new definition changes none of its readers."""

    def __init__(self, bindings: Sequence[relax.Binding], uses: Counter[relax.Var]) -> None:
        self.uses = uses
        self.values = {b.var: b.value for b in bindings if isinstance(b, relax.VarBinding)}
        self.layers = {
            var: each for var, value in self.values.items() if (each := _layer(var, value))
        }
        self.order = [each.var for each in bindings]
        self.has_changed = False
        self._bindings = {each.var: each for each in bindings}
        self._before: dict[relax.Var, list[relax.Binding]] = {}
        self._builder = relax.BlockBuilder()
        self._readers: dict[relax.Expr, list[relax.Var]] | None = None

    def producer(self, value: relax.Expr, *ops: str) -> relax.Call | None:
        call = self.values.get(value) if isinstance(value, relax.Var) else None
        return call if compat.operator_of(call) in ops else None

    def readers(self, value: relax.Expr) -> list[relax.Var]:
        """Those in this block, as of the first call since `refresh`."""
        if self._readers is None:
            self._readers = {}
            for var in self.order:
                layer, own = self.layers.get(var), self._bindings[var].value
                for each in relax.analysis.free_vars(own) if layer is None else layer.inputs:
                    self._readers.setdefault(each, []).append(var)
        return self._readers.get(value, [])

    def refresh(self) -> None:
        self._readers = None

    def extend(self, layer: Layer, var: relax.Var) -> None:
        """Makes `var` the layer's result. Nothing reads what lay between them any more."""
        self.values[var], old, layer.y = self.values[layer.y], layer.y, var
        self.layers = {var if key.same_as(old) else key: each for key, each in self.layers.items()}
        self.has_changed = True

    def emit(self, value: relax.Expr, before: relax.Var) -> relax.Expr:
        """Adds a value, with the calls that are nested in it, just ahead of a variable."""
        if not isinstance(value, relax.Call):
            return value
        value = self._normalized(value, before)
        var = relax.DataflowVar(compat.name_of(before), value.ty)
        self._before.setdefault(before, []).append(relax.VarBinding(var, value))
        self.values[var] = value
        self.uses[var] = 1
        return var

    def redefine(self, var: relax.Var, value: relax.Expr) -> None:
        self.values[var] = self._normalized(value, var)
        self._bindings[var] = relax.VarBinding(var, self.values[var])
        self.has_changed = True

    def bindings(self) -> Iterator[relax.Binding]:
        members = {each.y for layer in self.layers.values() for each in layer.earlier}
        for var in self.order:
            yield from self._before.get(var, ())
            if var not in self.layers:
                yield self._bindings[var]
            elif var not in members:
                yield from self._call(self.layers[var])

    def _normalized(self, value: relax.Expr, before: relax.Var) -> relax.Expr:
        if isinstance(value, relax.Call):
            value = compat.rebuild(value, [self.emit(arg, before) for arg in value.args])
        return self._builder.normalize(value)

    def _call(self, last: Layer) -> Iterator[relax.Binding]:
        members = [*last.earlier, last]
        made = {each.y for each in members}
        inputs = [x for each in members for x in each.inputs if x not in made]
        stored = (each for each in members if each is last or "output=true" in each.links)
        results = [var for each in stored for var in each.results]
        callee, name = last.callee, compat.name_of(last.y)
        text = " ".join(f"{key}={value}" for key, value in last.spec.items())
        if last.earlier:
            callee, text = convolution.CHAIN, BETWEEN.join(m.text() + m.links for m in members)
            name = names.variable_name(BETWEEN.join(names.layer_of(each.y) for each in members))
        types = [var.ty for var in results] if len(results) > 1 else last.y.ty
        call = relax.call_dps_packed(callee, (tvm.ir.StringImm(text), *inputs), types)
        call = self._builder.normalize(call)
        if len(results) == 1 and not last.earlier:
            yield relax.VarBinding(last.y, call)
            return
        whole = relax.DataflowVar(name, call.ty)
        yield relax.VarBinding(whole, call)
        for place, var in enumerate(results):
            item = relax.TupleGetItem(whole, place) if len(results) > 1 else whole
            yield relax.VarBinding(var, self._builder.normalize(item))


def _layer(var: relax.Var, call: relax.Expr) -> Layer | None:
    callee = operators.callee_of(call)
    if callee is None or callee not in PASSES:
        return None
    spec, *inputs = call.args[1].fields
    if not isinstance(spec, tvm.ir.StringImm) or not all(map(is_fixed, (*inputs, var))):
        return None
    fields = convolution.fields_of(spec.value)
    is_plain = not {"prologue", "norm", "pad_mode", "statistics", "pool", "shuffle"} & {*fields}
    is_last = fields.get("layout", "").endswith("C")
    return Layer(callee, fields, inputs, var) if is_plain and is_last else None
