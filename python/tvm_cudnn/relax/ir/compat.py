"""The TVM names that move between releases."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
import tvm
import tvm_ffi
from numpy.typing import NDArray
from tvm import relax

# An int when it is known at compile time, else a symbolic expression.
Extent: TypeAlias = int | relax.Expr
Array: TypeAlias = NDArray[Any]

FLOAT_TYPES = ("float64", "float32", "float16", "bfloat16")
HALF_TYPES = ("float16", "bfloat16")
FLOAT8 = "float8_e4m3fn"


def is_tensor(value: relax.Expr) -> bool:
    return isinstance(value.ty, relax.TensorType)


def dtype_of(tensor: relax.Expr) -> str:
    """The element type, or "" when it is unknown or the value is no tensor."""
    return str(tensor.ty.dtype) if is_tensor(tensor) and tensor.ty.dtype is not None else ""


def has_shape(value: relax.Expr) -> bool:
    return is_tensor(value) and isinstance(value.ty.shape, relax.ShapeExpr)


def extents_of(tensor: relax.Expr) -> list[Extent]:
    return [int(e) if isinstance(e, tvm.tirx.IntImm) else e for e in tensor.ty.shape.values]


def shape_of(tensor: relax.Expr) -> list[Extent] | None:
    """The extents, or None when only the rank is known or the value is no tensor."""
    return extents_of(tensor) if has_shape(tensor) else None


def rank_of(tensor: relax.Expr) -> int:
    return int(tensor.ty.ndim)


def provably_equal(a: Extent, b: Extent) -> bool:
    if isinstance(a, int) and isinstance(b, int):
        return a == b
    return bool(tvm.sym.Analyzer().can_prove_equal(a, b))


def same_shape(a: Sequence[Extent], b: Sequence[Extent]) -> bool:
    return len(a) == len(b) and all(map(provably_equal, a, b))


def literal(number: float, dtype: str) -> relax.Expr:
    return tvm.tirx.const(number, dtype)


def symbol(name: str) -> relax.Var:
    return tvm.ir.Var(name, "int64")


def simplified(extent: Extent) -> Extent:
    """Takes every symbol for an extent of at least 1."""
    if isinstance(extent, int):
        return extent
    analyzer = tvm.sym.Analyzer()
    for each in set(symbols_in(extent)):
        analyzer.update(each, tvm.sym.ConstIntBound(1, tvm.sym.ConstIntBound.POS_INF))
    result = analyzer.simplify(extent)
    return int(result) if isinstance(result, tvm.tirx.IntImm) else result


def larger(a: Extent, b: Extent) -> Extent:
    fixed = isinstance(a, int) and isinstance(b, int)
    return max(a, b) if fixed else simplified(tvm.tirx.max(a, b))


def smaller(a: Extent, b: Extent) -> Extent:
    fixed = isinstance(a, int) and isinstance(b, int)
    return min(a, b) if fixed else simplified(tvm.tirx.min(a, b))


def select(condition: Extent, a: Extent, b: Extent) -> Extent:
    if isinstance(condition := simplified(condition), int):
        return a if condition else b
    a, b = (literal(each, "int64") if isinstance(each, int) else each for each in (a, b))
    return tvm.tirx.Select(condition, a, b)


def symbols_in(extent: Extent) -> list[relax.Var]:
    return find_all(extent, tvm.ir.Var)


def substitute(extent: Extent, values: Mapping[str, int]) -> int:
    """The extent's value, given that of each symbol in it."""
    analyzer = tvm.sym.Analyzer()
    for symbol in set(symbols_in(extent)):
        analyzer.bind(symbol, tvm.tirx.const(values[name_of(symbol)], symbol.ty.dtype))
    return extent if isinstance(extent, int) else int(analyzer.simplify(extent))


def text_of(extent: Extent) -> str:
    """One line, without the declarations and integer types that TVM prints."""
    return re.sub(r"T\.int64\((-?\d+)\)", r"\1", str(extent).splitlines()[-1])


def find_all(root: object, kind: type) -> list[Any]:
    found: list[Any] = []
    tvm_ffi.structural_walk(root, (kind, found.append))
    return found


def is_constant(value: relax.Expr) -> bool:
    return isinstance(value, tvm.ir.GenericConst) and is_tensor(value)


def array_of(constant: relax.Expr) -> Array:
    return np.asarray(constant.value.numpy())


def constant(array: Array | float, dtype: str) -> relax.Expr:
    with np.errstate(over="ignore"):
        return relax.const(np.asarray(array), dtype)


def limits_of(dtype: str) -> Any:
    """NumPy's `finfo`, for bfloat16 too."""
    return ml_dtypes.finfo(np.dtype(dtype))  # type: ignore[no-untyped-call]


def number_of(value: relax.Expr) -> float | None:
    """The value of a literal, or of a constant tensor with one element."""
    if isinstance(value, tvm.tirx.IntImm | tvm.tirx.FloatImm):
        return float(value.value)
    if is_constant(value) and all(extent == 1 for extent in extents_of(value)):
        return float(array_of(value).item())
    return None


def operator_of(value: relax.Expr | None) -> str:
    """The name that rules use: "nn.relu", "item" for a tuple's field, or "" for no operator."""
    if isinstance(value, relax.TupleGetItem):
        return "item"
    if isinstance(value, relax.Call) and isinstance(value.op, tvm.ir.Op):
        return str(value.op.name).removeprefix("relax.")
    return ""


def rebuild(call: relax.Call, args: Iterable[relax.Expr], **changes: object) -> relax.Call:
    """The same operator on other arguments, with some attributes changed."""
    attrs = call.attrs
    if changes:
        info = type(attrs).__tvm_ffi_type_info__
        fields = {field.name: getattr(attrs, field.name) for field in info.fields}
        attrs = tvm.ir.make_node(info.type_key, **(fields | changes))
    return relax.Call(call.op, list(args), attrs, call.ty_args, call.span)


def name_of(var: relax.Var) -> str:
    return str(var.name)


def call_packed(
    function: str, spec: str, operands: Sequence[relax.Expr], result: relax.Expr
) -> relax.Call:
    """A destination-passing call whose output has the type of `result`."""
    return relax.call_dps_packed(function, (tvm.ir.StringImm(spec), *operands), result.ty)


def effect(name: str, callee: relax.Expr, arguments: Sequence[relax.Expr]) -> relax.Binding:
    """An impure call with no result."""
    nothing = relax.TupleType([])
    types = [nothing] if isinstance(callee, relax.ExternFunc) else []
    call = relax.Call(callee, arguments, ty_args=types)
    relax.expr._update_type(call, nothing)
    return relax.VarBinding(relax.Var(name, nothing), call)


def allocation(like: relax.Expr) -> relax.Call:
    return relax.op.builtin.alloc_tensor(like.ty.shape, dtype_of(like), 0)


def calling_first(function: relax.Function, packed: str, *arguments: relax.Expr) -> relax.Function:
    """The call has no result, and the function stays as pure as it was."""
    first = relax.BindingBlock([effect("_", relax.ExternFunc(packed), arguments)])
    body = typed_like(
        function.body, relax.SeqExpr([first, *function.body.blocks], function.body.body)
    )
    return allowing_effects(
        relax.Function(function.params, body, function.ret_ty, function.is_pure, function.attrs)
    )


def allowing_effects(function: relax.Function) -> relax.Function:
    return function.with_attr("relax.force_pure", True) if function.is_pure else function


def is_zero(extent: Extent) -> bool:
    return isinstance(extent, int) and extent == 0


def current_architecture() -> int:
    """90 for sm_90, and 0 outside a CUDA target's block."""
    target = tvm.target.Target.current(allow_none=True)
    arch = "" if target is None else str(target.attrs.get("arch", ""))
    return int("".join(filter(str.isdigit, arch)) or 0)


def libs_of(target: tvm.target.Target) -> list[str]:
    return [str(lib) for lib in target.attrs.get("libs", ())]


def typed_like(old: relax.Expr, new: relax.Expr) -> relax.Expr:
    """Gives a rebuilt expression its type without normalizing it again."""
    relax.expr._update_type(new, old.ty)
    return new
