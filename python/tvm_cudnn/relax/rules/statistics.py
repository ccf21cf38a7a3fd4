"""Gives sums, and what is computed from them, a type that is wide enough."""

import math

from tvm import relax
from tvm.relax import op

from tvm_cudnn.relax.ir import compat, operators
from tvm_cudnn.relax.ir.rewriter import Graph, rule, tensors_of

_STATISTICS = ("sum", "mean", "prod", "variance", "std", "square", "power")
_ARITHMETIC = (
    *("add", "subtract", "multiply", "divide", "maximum", "minimum", "clip", "negative", "abs"),
    *("sqrt", "rsqrt", "log", "reshape", "expand_dims", "squeeze", "permute_dims", "broadcast_to"),
)
# TVM computes every step of these in the operand's type, or has no 16-bit form of them.
_COMPOUND = (
    *(*_STATISTICS, *operators.NORMS, *operators.AVERAGE_POOLS, *operators.ATTENTION),
    *("cumsum", "cumprod", "nn.softmax", "nn.log_softmax", "nn.softplus", "log_add_exp"),
    *("nn.batch_norm", "nn.selu", "tan", "asin", "acos", "atan", "atan2"),
    *("sinh", "cosh", "asinh", "acosh", "atanh"),
)
_UNROUNDED = "unrounded"
_LONGEST_SERIAL_SUM = 256


@rule(*_COMPOUND)
def in_float32(graph: Graph, call: relax.Call) -> relax.Expr | None:
    dtype = compat.dtype_of(call.args[0])
    if dtype not in compat.HALF_TYPES or compat.dtype_of(call) not in (dtype, ""):
        return None
    changes = {"dtype": None} if hasattr(call.attrs, "dtype") else {}
    args = [op.astype(x, "float32") if compat.dtype_of(x) == dtype else x for x in call.args]
    y = graph.emit(compat.rebuild(call, args, **changes))
    if compat.is_tensor(y):
        return op.astype(y, dtype)
    fields = (relax.TupleGetItem(y, index) for index in range(len(y.ty.fields)))
    return relax.Tuple([op.astype(field, dtype) for field in fields])


@rule("matmul")
def product_in_float32(graph: Graph, call: relax.Call) -> relax.Expr | None:
    dtype = compat.dtype_of(call)
    if dtype not in compat.HALF_TYPES:
        return None
    return op.astype(graph.emit(compat.rebuild(call, call.args, out_dtype="float32")), dtype)


@rule(*_STATISTICS, *_ARITHMETIC)
def unrounded(graph: Graph, call: relax.Call) -> relax.Expr | None:
    """Arithmetic on a 16-bit square or statistic reads it as it was before it was rounded.

    So a norm that is written by hand neither overflows nor cancels.
    """
    dtype, name, operands = compat.dtype_of(call), compat.operator_of(call), tensors_of(call)
    if dtype not in compat.HALF_TYPES:
        return None
    known = [graph.converted(x, _UNROUNDED) is not None for x in operands]
    starts = name in _STATISTICS or is_square(call)
    if not starts and not any(known):
        return None
    y = graph.emit(compat.rebuild(call, [_widened(graph, x) for x in call.args]))
    result = graph.emit(op.astype(y, dtype))
    activations = (x for x, is_known in zip(operands, known, strict=True) if not is_known)
    if starts or name == "subtract" or all(map(graph.is_weight, activations)):
        graph.convert(result, _UNROUNDED, y)
    return result


@rule("astype")
def as_it_was(graph: Graph, call: relax.Call) -> relax.Expr | None:
    """So does what widens one, as a float32 sum of 16-bit squares does."""
    is_single = compat.dtype_of(call) == "float32"
    return graph.converted(call.args[0], _UNROUNDED) if is_single else None


def is_square(call: relax.Call) -> bool:
    return compat.operator_of(call) == "multiply" and bool(call.args[0].same_as(call.args[1]))


def _widened(graph: Graph, x: relax.Expr) -> relax.Expr:
    if not compat.is_tensor(x):
        return x
    known = graph.converted(x, _UNROUNDED)
    return graph.convert(x, "float32", op.astype(x, "float32")) if known is None else known


@rule("sum", "mean")
def serial_sum(graph: Graph, call: relax.Call) -> relax.Expr | None:
    """A CPU adds the terms one by one, so the error of a float32 sum grows with their number."""
    x, axes = call.args[0], call.attrs.axis
    shape = compat.extents_of(x)
    count = math.prod(shape if axes is None else [shape[int(axis)] for axis in axes])
    if compat.dtype_of(x) != "float32" or (isinstance(count, int) and count <= _LONGEST_SERIAL_SUM):
        return None
    return op.astype(graph.emit(compat.rebuild(call, [op.astype(x, "float64")])), "float32")


@rule("astype")
def parallel_sum(graph: Graph, call: relax.Call) -> relax.Expr | None:
    """Undoes `serial_sum`."""
    total = graph.producer(call.args[0], "sum", "mean")
    terms = None if total is None else graph.producer(total.args[0], "astype")
    if terms is None or compat.dtype_of(terms) != "float64":
        return None
    y = graph.emit(compat.rebuild(total, [op.astype(terms.args[0], "float32")]))
    return op.astype(y, compat.dtype_of(call))
