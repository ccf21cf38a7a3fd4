"""Building an imported function. All of it adds to the current `BlockBuilder`."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import tvm
from tvm import relax
from tvm.relax import op

from tvm_cudnn.relax.ir import compat, names, operators, tables
from tvm_cudnn.relax.ir.blocks import values_of
from tvm_cudnn.relax.ir.compat import Extent

_F = TypeVar("_F", bound=Callable[..., Any])


class UnsupportedLayer(ValueError):
    """An operator or attribute that an importer cannot honour. The text names it and its layer."""


class Layers:
    """Remembers the layer that each variable is from, and what the layers need of the sizes."""

    def __init__(self) -> None:
        self.ends: dict[relax.Var, str] = {}
        # A call fails with the key as its message, unless its symbolic extents meet the condition.
        self.conditions: dict[str, relax.Expr] = {}

    @contextlib.contextmanager
    def converting(self, operator: str, layer: str) -> Iterator[None]:
        try:
            yield
        except UnsupportedLayer:
            raise
        except Exception as error:
            cause = str(error).strip() or type(error).__name__
            raise UnsupportedLayer(
                f"cannot import {operator} in layer {layer!r}: {cause}"
            ) from error
        self.ends[relax.BlockBuilder.current().emit(relax.Tuple([]))] = layer


def module(params: Sequence[relax.Var], body: Callable[[Layers], list[Any]]) -> tvm.IRModule:
    """A module whose `main` gives the one result of `body`, or a tuple of several."""
    builder, layers = relax.BlockBuilder(), Layers()
    failure = None
    with builder.function("main", list(params)):
        with builder.dataflow():
            # A builder that is left unfinished prints a warning.
            try:
                results = body(layers)
            except ValueError as error:
                results, failure = [], error
            name = names.variable_name(next(reversed(layers.ends.values()), "result"))
            whole = results[0] if len(results) == 1 else relax.Tuple(results)
            result = builder.emit_output(whole, name)
        builder.emit_func_output(result)
    if failure is not None:
        raise failure
    mod = builder.get()
    main = relax.analysis.remove_all_unused(_Namer(mod, layers).visit_expr(mod["main"]))
    for message, condition in reversed((layers.conditions | _reflections(main)).items()):
        # The error gives this input's shape. Reading one also keeps the call out of CUDA graphs.
        symbols = set(compat.symbols_in(condition))
        x = next(x for x in main.params if symbols & set(compat.symbols_in(x.ty.shape)))
        arguments = condition, tvm.ir.StringImm(message), x
        main = compat.calling_first(main, operators.REQUIRE_CALL, *arguments)
    mod["main"] = main
    return relax.transform.CanonicalizeBindings()(mod)


def _reflections(function: relax.Function) -> dict[str, relax.Expr]:
    """The conditions of its reflecting pads, which would read outside an axis that is too short."""
    conditions = {}
    for pad in values_of(function):
        if compat.operator_of(pad) != "nn.pad" or pad.attrs.pad_mode != "reflect":
            continue
        widths = list(map(int, pad.attrs.pad_width))
        widest = map(max, widths[::2], widths[1::2])
        for length, width in zip(compat.extents_of(pad.args[0]), widest, strict=True):
            if width and not isinstance(length, int):
                need = f"{compat.text_of(length)} to be over {width}"
                conditions[f"a reflecting pad needs {need}"] = length > width
    return conditions


@relax.expr_functor.mutator
class _Namer(relax.PyExprMutator):  # type: ignore[misc]
    """TVM names the variables of nested calls itself, so names are given afterwards."""

    def __init__(self, mod: tvm.IRModule, layers: Layers) -> None:
        super().__init__(mod)
        self.names: dict[relax.Var, str] = {}
        name = None
        for block in reversed(mod["main"].body.blocks):
            for binding in reversed(block.bindings):
                if binding.var in layers.ends:
                    name = names.variable_name(layers.ends[binding.var])
                elif name is not None:
                    self.names[binding.var] = name

    def visit_dataflow_var_def_(self, var: relax.DataflowVar) -> relax.Var:
        return relax.DataflowVar(self.names[var], var.ty) if var in self.names else var


def registrar(table: dict[str, Callable[..., Any]]) -> Callable[[str], Callable[[_F], _F]]:
    """A decorator that enters a converter in `table`, under names with spaces between them."""

    def converts(operators: str) -> Callable[[_F], _F]:
        def register(converter: _F) -> _F:
            table.update(dict.fromkeys(operators.split(), converter))
            return converter

        return register

    return converts


def require(condition: object, cause: str) -> None:
    if not condition:
        raise ValueError(cause)


def emit(value: relax.Expr) -> relax.Expr:
    is_bound = isinstance(value, relax.Var | tvm.ir.GenericConst)
    return value if is_bound else relax.BlockBuilder.current().emit(value)


def fixed(values: Sequence[Extent], what: str) -> list[int]:
    require(all(isinstance(value, int) for value in values), f"{what} must not be symbolic")
    return list(values)


def tensor(value: Any, dtype: str) -> relax.Expr:
    """A tensor, a number or an expression of symbolic extents, as a tensor of this type."""
    if isinstance(value, int | float):
        return compat.constant(value, dtype)
    if compat.is_tensor(value):
        return cast(value, dtype)
    if str(value.ty.dtype) == "int64":
        return reshape(tables.tensor_of(tables.number(emit, value, dtype), dtype), [])
    return relax.BlockBuilder.current().emit_te(tvm.topi.full, (), dtype, value.astype(dtype))


def full(shape: Sequence[Extent], value: Any, dtype: str) -> relax.Expr:
    return broadcast(tensor(value, dtype), shape)


def cast(x: relax.Expr, dtype: str) -> relax.Expr:
    if compat.dtype_of(x := emit(x)) == dtype:
        return x
    if compat.is_constant(x) and compat.dtype_of(x) != compat.FLOAT8:
        return compat.constant(compat.array_of(x), dtype)
    return emit(op.astype(x, dtype))


def widened(x: relax.Expr) -> relax.Expr:
    return cast(x, "float32") if compat.dtype_of(x) in compat.HALF_TYPES else x


def reshape(x: relax.Expr, shape: Sequence[Extent]) -> relax.Expr:
    if compat.same_shape(compat.extents_of(x := emit(x)), shape):
        return x
    if compat.is_constant(x) and all(isinstance(extent, int) for extent in shape):
        return compat.constant(compat.array_of(x).reshape(shape), compat.dtype_of(x))
    if any(map(compat.is_zero, shape)):
        # Relax's reshape reads a 0 as "keep this axis".
        return emit(op.zeros(relax.ShapeExpr(list(shape)), compat.dtype_of(x)))
    return emit(op.reshape(x, relax.ShapeExpr(list(shape))))


def permute(x: relax.Expr, axes: Sequence[int]) -> relax.Expr:
    axes = [axis % len(axes) for axis in axes]
    return emit(x if axes == sorted(axes) else op.permute_dims(x, axes))


def fitted(x: relax.Expr, shape: Sequence[Extent]) -> relax.Expr:
    """x, which broadcasts to `shape`, with its symbolic extents spelled as they are there."""
    own = compat.extents_of(x)
    pairs = zip(own, shape[len(shape) - len(own) :], strict=True)
    return reshape(x, [a if isinstance(a, int) else b for a, b in pairs])


def broadcast(x: relax.Expr, shape: Sequence[Extent]) -> relax.Expr:
    if compat.same_shape(compat.extents_of(x := emit(x)), shape):
        return x
    return emit(op.broadcast_to(x, relax.ShapeExpr(list(shape))))
