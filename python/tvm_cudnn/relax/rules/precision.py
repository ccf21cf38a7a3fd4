"""16-bit precision, on request."""

import math

import numpy as np
import tvm
from tvm import relax
from tvm.relax import op

from tvm_cudnn.relax.ir import compat, convolution, operators
from tvm_cudnn.relax.ir.blocks import functions_of, may_write, values_of
from tvm_cudnn.relax.ir.rewriter import Graph, Replace, Rule, sweep, tensors_of
from tvm_cudnn.relax.rules import constants, order, views
from tvm_cudnn.relax.rules.views import before_widening, cast

_PRODUCTS = (*convolution.OPS, "matmul")
# These give the type of the activation that reaches them.
_FOLLOWERS = (
    *operators.BOUNDED,
    *operators.MAX_POOLS,
    *operators.RESIZES,
    *operators.ATTENTION,
    *("reshape", "permute_dims", "concat", "split", "strided_slice", "broadcast_to", "nn.pad"),
    *("take", "flip", "repeat", "tile", "stack", "where", "max", "min", "nn.pixel_shuffle"),
    *("nn.prelu", "nn.softplus", "nn.selu"),
)
# A tiny filter is scaled up to about this, by a factor whose inverse float16 holds exactly.
_USUAL_WEIGHT, _LEAST_FACTOR = 2.0**-5, 2.0**-24


def to_float16(mod: tvm.IRModule) -> tvm.IRModule:
    """Run a float32 module's convolutions, matrix products and what lies between in float16.

    Sums stay float32, and functions keep their parameter and result types. Batch norm is folded
    into constant weights, which are then converted, once.
    """
    return _Narrowing("float16").apply(mod)


def to_bfloat16(mod: tvm.IRModule) -> tvm.IRModule:
    """Like `to_float16`, for models whose activations need float32's range."""
    return _Narrowing("bfloat16").apply(mod)


def _for_float32(ops: tuple[str, ...], replace: Replace) -> Rule:
    """A rule that leaves a result of any other type as it is."""

    def guarded(graph: Graph, call: relax.Expr) -> relax.Expr | None:
        return replace(graph, call) if compat.dtype_of(call) == "float32" else None

    return Rule(ops, guarded)


class _Narrowing:
    def __init__(self, dtype: str) -> None:
        self._dtype = dtype

    def apply(self, mod: tvm.IRModule) -> tvm.IRModule:
        rules = (
            *(constants.fold, views.merge_casts),
            _for_float32(_PRODUCTS, self._product),
            _for_float32(("multiply",), self._scaled_float8_sums),
            _for_float32(("add",), self._tiny_addend),
            Rule(_FOLLOWERS, self._follower),
            _for_float32(("add", "subtract", "multiply", "divide"), self._with_a_statistic),
            _for_float32(("mean", *operators.AVERAGE_POOLS, *operators.NORMS), self._average),
        )
        functions, result = functions_of(mod), mod.clone()
        for name, function in functions:
            if not any(compat.operator_of(each) in _PRODUCTS for each in values_of(function)):
                continue
            if may_write(function):
                raise ValueError(
                    f"{name.name_hint} has an in-place or impure call, which may write to a tensor:"
                    f" apply to_{self._dtype} before the pass that adds it"
                )
            result[name] = sweep(mod, order.simplify(mod, function), rules)
        return result

    def _product(self, graph: Graph, call: relax.Call) -> relax.Expr | None:
        types = {compat.dtype_of(operand) for operand in call.args}
        if not types <= {"float32", self._dtype}:
            return None
        may_overflow = self._dtype == "float16" and compat.operator_of(call) == "matmul"
        if may_overflow and not any(_is_tame(graph, x) for x in call.args):
            return self._product_of_activations(graph, call)
        (x, w), factor = call.args, 1.0
        if not self._fits(w):
            largest = float(np.abs(compat.array_of(w)).max())
            factor = min(max(2.0 ** math.frexp(largest / _USUAL_WEIGHT)[1], _LEAST_FACTOR), 1.0)
            w = compat.constant(compat.array_of(w) / factor, "float32")
        if not self._fits(x) or not self._fits(w):
            return None
        operands = [cast(graph, operand, self._dtype) for operand in (x, w)]
        y = self._rounded(graph, compat.rebuild(call, operands, out_dtype="float32"))
        return y if factor == 1 else _scaled(graph, y, factor)

    def _scaled_float8_sums(self, graph: Graph, call: relax.Call) -> relax.Expr | None:
        """Before their scale, they would overflow float16."""
        product = graph.producer(call.args[0], *_PRODUCTS)
        is_float8 = product is not None and compat.dtype_of(product.args[0]) == compat.FLOAT8
        return self._rounded(graph, call) if is_float8 else None

    def _product_of_activations(self, graph: Graph, call: relax.Call) -> relax.Expr | None:
        """Nothing keeps its sums in range, as in linear attention, so its result stays float32."""
        if not all(self._is_half(graph, x) for x in call.args):
            return None
        operands = [cast(graph, operand, self._dtype) for operand in call.args]
        return graph.emit_as_is(compat.rebuild(call, operands, out_dtype="float32"))

    def _tiny_addend(self, graph: Graph, call: relax.Call) -> relax.Expr | None:
        """Rounding it loses no more than rounding the sum does."""
        for a, b in (call.args, reversed(call.args)):
            if compat.is_constant(b) and self._is_a_product(graph, a) and _is_small(b):
                return self._in_half(graph, call)
            product = graph.producer(a, "multiply")
            if product is None or not self._undoes_scaling(graph, product):
                continue
            y, factor = product.args[0], compat.array_of(product.args[1]).item()
            if compat.is_constant(b):
                bias = compat.constant(compat.array_of(b) / factor, "float32")
                if _is_small(bias):
                    return _scaled(graph, graph.emit(op.add(y, bias)), factor)
            if self._is_half(graph, b) or self._may_round(graph, b):
                return op.add(self._in_half(graph, product), b)
        return None

    def _undoes_scaling(self, graph: Graph, product: relax.Call) -> bool:
        factor = compat.number_of(product.args[1]) or 0
        is_exact = math.frexp(factor)[0] == 0.5 and _LEAST_FACTOR <= factor < 1
        return is_exact and self._is_half(graph, product.args[0])

    def _average(self, graph: Graph, call: relax.Call) -> relax.Expr | None:
        """TOPI sums in its operand's type, and Relax has no norms for bfloat16."""
        if not self._is_half(graph, call.args[0]):
            return None
        x = graph.emit_as_is(op.astype(before_widening(graph, call.args[0]), "float32"))
        return self._rounded(graph, compat.rebuild(call, [x, *call.args[1:]]))

    def _follower(self, graph: Graph, call: relax.Call) -> relax.Expr | None:
        operands = [x for x in tensors_of(call) if compat.dtype_of(x) == "float32"]
        others = [x for x in operands if not self._is_half(graph, x)]
        if len(others) == len(operands):
            return None
        is_attention = compat.operator_of(call) in operators.ATTENTION
        if not all(self._may_round(graph, x) or (is_attention and self._fits(x)) for x in others):
            return None
        if not self._numbers_fit(call) or getattr(call.attrs, "out_dtype", None) is not None:
            return None
        return self._in_half(graph, call)

    def _with_a_statistic(self, graph: Graph, call: relax.Call) -> relax.Expr | None:
        """As in a norm written by hand: the statistic stays float32, and the result is rounded."""
        shape = compat.extents_of(call)
        full = [x for x in call.args if compat.same_shape(compat.extents_of(x), shape)]
        if len(full) != 1 or any(map(graph.is_weight, call.args)):
            return None
        return self._rounded(graph, call) if self._is_half(graph, full[0]) else None

    def _in_half(self, graph: Graph, call: relax.Call) -> relax.Expr:
        args = [self._halved(graph, arg) for arg in call.args]
        result = graph.emit_as_is(compat.rebuild(call, args))
        if isinstance(result.ty, relax.TupleType):
            items = (relax.TupleGetItem(result, index) for index in range(len(result.ty.fields)))
            return relax.Tuple([op.astype(item, "float32") for item in items])
        return cast(graph, result, "float32")

    def _rounded(self, graph: Graph, value: relax.Expr) -> relax.Expr:
        return cast(graph, cast(graph, graph.emit_as_is(value), self._dtype), "float32")

    def _halved(self, graph: Graph, arg: relax.Expr) -> relax.Expr:
        if isinstance(arg, relax.Tuple):
            return relax.Tuple([self._halved(graph, field) for field in arg.fields])
        return cast(graph, arg, self._dtype) if compat.dtype_of(arg) == "float32" else arg

    def _is_half(self, graph: Graph, x: relax.Expr) -> bool:
        return compat.dtype_of(before_widening(graph, x)) == self._dtype

    def _is_a_product(self, graph: Graph, x: relax.Expr) -> bool:
        rounding = graph.producer(before_widening(graph, x), "astype")
        if rounding is None or not self._is_half(graph, x):
            return False
        return graph.producer(rounding.args[0], *_PRODUCTS) is not None

    def _may_round(self, graph: Graph, x: relax.Expr) -> bool:
        """Weights may be rounded, and so may a value that a convolution already reads rounded."""
        return self._fits(x) and (graph.is_weight(x) or graph.converted(x, self._dtype) is not None)

    def _fits(self, x: relax.Expr) -> bool:
        return not compat.is_constant(x) or constants.fits(compat.array_of(x), self._dtype)

    def _numbers_fit(self, call: relax.Call) -> bool:
        """Such as a clip's bounds, or the value that pads a max pool's input."""
        numbers = (*map(compat.number_of, call.args), getattr(call.attrs, "pad_value", None))
        return all(constants.fits(np.array(number or 0.0), self._dtype) for number in numbers)


def _scaled(graph: Graph, y: relax.Expr, factor: float) -> relax.Expr:
    return graph.emit_as_is(op.multiply(y, compat.constant(factor, "float32")))


def _is_small(constant: relax.Expr) -> bool:
    return bool(np.abs(compat.array_of(constant)).max(initial=0) < 1)


def _is_tame(graph: Graph, x: relax.Expr) -> bool:
    """A weight, a parameter that may be one, or a softmax: a product by it does not grow much."""
    while (view := graph.producer(x, "permute_dims", "reshape", "broadcast_to")) is not None:
        x = view.args[0]
    is_softmax = graph.producer(x, "nn.softmax") is not None
    return is_softmax or graph.is_weight(x) or graph.is_input(x)
