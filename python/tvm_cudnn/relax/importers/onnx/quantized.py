"""ONNX's and ONNX Runtime's quantized operators, as real ones between `dequantize` and `quantize`.

An activation in another 8-bit float than e4m3 is held in float16, which has all its values.
"""

from typing import Any

import ml_dtypes
import numpy as np
from onnx import GraphProto
from tvm.relax import Expr, op

from tvm_cudnn.relax.importers import build
from tvm_cudnn.relax.importers.build import cast, emit, require
from tvm_cudnn.relax.importers.onnx.table import CONVERTERS, Node, converts, dtype_named, tensor
from tvm_cudnn.relax.ir import compat, quantization
from tvm_cudnn.relax.ir.arithmetic import number

_UNARY = ("AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid", "Softmax")
_BINARY = ("Add", "Mul")
_STANDARD = {"QuantizeLinear", "DequantizeLinear", "QLinearConv", "QLinearMatMul"}
OF_ONNX_RUNTIME = {
    *("QuantizeLinear", "DequantizeLinear", "QGemm"),
    *(f"QLinear{name}" for name in (*_UNARY, *_BINARY, "Concat", "Where")),
}
OPERATORS = _STANDARD | OF_ONNX_RUNTIME


def is_quantized(graph: GraphProto) -> bool:
    return any(node.op_type in OPERATORS for node in graph.node)


def _dtype(x: Any) -> str:
    return compat.dtype_of(x) if isinstance(x, Expr) else str(x.dtype.name)


def _shape(x: Any) -> list[compat.Extent]:
    return compat.extents_of(x) if isinstance(x, Expr) else list(x.shape)


def _cast(x: Any, dtype: str) -> Any:
    return cast(x, dtype) if isinstance(x, Expr) else x.astype(dtype)


def _spread(x: Any, values: Any, name: str, axis: int, block: int) -> Any:
    """A scale or a zero point as float32, in a shape that broadcasts to x's."""
    own, shape = _shape(values), _shape(x)
    values = _cast(values, "float32")
    fitting: list[compat.Extent] = []
    if own not in ([], [1]):
        require(-len(shape) <= axis < len(shape), f"{name} is for axis {axis}, which is not there")
        axis %= len(shape)
        (length,) = build.fixed([shape[axis]], f"the axis of {name}")
        wanted = [*shape[:axis], -(-length // block), *shape[axis + 1 :]] if block else [length]
        require(own == wanted, f"{name} has the shape {own}, but needs {wanted} or one value")
        if block:
            require(not isinstance(values, Expr), f"{name} is for blocks, so it must be a weight")
            return np.take(values, np.arange(length) // block, axis)
        fitting = [length] + [1] * (len(shape) - axis - 1)
    return build.reshape(values, fitting) if isinstance(values, Expr) else values.reshape(fitting)


def _grid(x: Any, scale: Any, zero: Any, name: str, axis: int, block: int = 0) -> list[Any]:
    """x, its scale and its zero point in float32: all as arrays, or else all as tensors."""
    require(scale is not None, f"{name}_scale is missing")
    if isinstance(scale, np.ndarray):
        wrong = [each for each in scale.astype("float64").flat if not 0 < each < np.inf]
        require(not wrong, f"{name}_scale must be positive and finite, but has {wrong[:1]}")
    zero = np.zeros((), "float32") if zero is None else zero
    parts = [
        _cast(x, "float32"),
        _spread(x, scale, f"{name}_scale", axis, block),
        _spread(x, zero, f"{name}_zero_point", axis, block),
    ]
    return list(map(tensor, parts)) if any(isinstance(e, Expr) for e in parts) else parts


def _as_operator(x: Any, scale: Any, zero: Any, dtype: str, axis: int) -> list[Any] | None:
    """The operands and the axis for Relax's own operator, if the pass can make use of that."""
    zero = np.zeros_like(scale, dtype) if zero is None else zero
    is_known = isinstance(scale, np.ndarray) and isinstance(zero, np.ndarray)
    if dtype not in quantization.TYPES or not is_known or scale.ndim > 1:
        return None
    if not (_shape(x) if isinstance(x, Expr) else x.ndim > 1 and x.size > 1):
        return None
    if dtype == compat.FLOAT8 and zero.astype("float32").any():
        return None
    scale, zero = np.broadcast_arrays(scale.astype("float32").squeeze(), zero.squeeze())
    return [
        *map(tensor, (x, scale.copy(), zero.astype(quantization.zero_type(dtype)))),
        axis if scale.ndim else 0,
    ]


def _real(x: Any, scale: Any, zero: Any, name: str, axis: int = 1, block: int = 0) -> Any:
    require(
        not isinstance(x, Expr)
        or _dtype(x).endswith(("int8", "int16", "int32", "float16", compat.FLOAT8)),
        f"{name} is {_dtype(x)}, which is supported only for weights",
    )
    parts = _grid(x, scale, zero, name, axis, block)
    if not block and (operands := _as_operator(x, scale, zero, _dtype(x), axis)):
        is_float = _dtype(x) == compat.FLOAT8
        return emit((quantization.spelled_out if is_float else op.dequantize)(*operands))
    x, scale, zero = parts
    y = (x - zero) * scale
    return emit(y) if isinstance(y, Expr) else np.asarray(y)


def _rounded_to_float8(x: Expr, limits: Any) -> Expr:
    """To the nearest, and ties to even. Near a power of two, either exponent gives the same."""
    exponent = op.floor(op.log(op.abs(x)) * number(1 / np.log(2), x)) - number(limits.minexp, x)
    steps = cast(op.clip(exponent, 0, limits.maxexp - limits.minexp - 1), "int32")
    powers = 2.0 ** (np.arange(limits.minexp, limits.maxexp) - limits.nmant)
    unit, inverse = (
        op.take(compat.constant(table, "float32"), steps, 0, mode="clip")
        for table in (powers, 1 / powers)
    )
    return op.round(x * inverse) * unit


def _quantized(x: Any, scale: Any, zero: Any, dtype: str, axis: int = 1, block: int = 0) -> Any:
    parts = _grid(x, scale, zero, "y", axis, block)
    is_plain = isinstance(x, Expr) and not block
    if is_plain and (operands := _as_operator(_cast(x, "float32"), scale, zero, dtype, axis)):
        return emit(op.quantize(*operands, out_dtype=dtype))
    x, scale, zero = parts
    is_float = dtype.startswith("float8")
    limits = (ml_dtypes.finfo if is_float else ml_dtypes.iinfo)(dtype)
    ends = float(limits.min), float(limits.max)
    if not isinstance(x, Expr):
        y = x / scale if is_float else np.rint(x / scale)
        return np.asarray(np.clip(y + zero, *ends)).astype(dtype)
    if is_float:
        return cast(_rounded_to_float8(emit(op.clip(x / scale + zero, *ends)), limits), "float16")
    require(dtype.endswith(("int8", "int16")), f"{dtype} is supported only for weights")
    return cast(op.clip(op.round(x / scale) + zero, *ends), dtype)


@converts("QuantizeLinear")
def _quantize(
    _: Node,
    x: Any,
    scale: Any,
    zero: Any = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    saturate: int = 1,
) -> Any:
    dtype = dtype_named(output_dtype) if output_dtype else "uint8" if zero is None else _dtype(zero)
    require(saturate or "int" in dtype, "saturate=0 is not supported")
    return _quantized(x, scale, zero, dtype, axis, block_size)


@converts("DequantizeLinear")
def _dequantize(
    _: Node,
    x: Any,
    scale: Any,
    zero: Any = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Any:
    y = _real(x, scale, zero, "x", axis, block_size)
    return _cast(y, dtype_named(output_dtype) if output_dtype else _dtype(scale))


def _through(name: str, operands: list[Any], scale: Any, zero: Any, like: Any, **how: Any) -> Any:
    """An operator on real values, quantized as `like` is unless the zero point has another type."""
    node = Node(name, how.pop("opset", 13), 1)
    y = emit(CONVERTERS[name](node, *map(tensor, operands), **how))
    return _quantized(y, scale, zero, _dtype(like if zero is None else zero))


def _bias(bias: Any, first: Any, second: Any, factor: float = 1) -> Any:
    """Its scale is the product of the operands' scales."""
    if bias is None:
        return None
    if not any(isinstance(each, Expr) for each in (bias, first, second)):
        return np.asarray(bias * first.astype("float64") * second * factor, "float32")
    a, b = (cast(tensor(each), "float32") for each in (first, second))
    return emit(cast(tensor(bias), "float32") * a * b * number(factor, a))


@converts("QLinearConv")
def _convolution(_: Node, *inputs: Any, **how: Any) -> Any:
    x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, bias = (*inputs, None)[:9]
    operands = [_real(x, x_scale, x_zero, "x"), _real(w, w_scale, w_zero, "w", 0)]
    return _through("Conv", [*operands, _bias(bias, x_scale, w_scale)], scale, zero, x, **how)


@converts("QLinearMatMul")
def _matmul(_: Node, *inputs: Any) -> Any:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = inputs
    operands = [_real(a, a_scale, a_zero, "a", -2), _real(b, b_scale, b_zero, "b", -1)]
    return _through("MatMul", operands, scale, zero, a)


@converts("QGemm")
def _gemm(node: Node, *inputs: Any, **how: Any) -> Any:
    a, a_scale, a_zero, b, b_scale, b_zero, bias, scale, zero = (*inputs, *[None] * 3)[:9]
    operands = [
        _real(a, a_scale, a_zero, "a"),
        _real(b, b_scale, b_zero, "b", 0 if how.get("transB") else 1),
        _bias(bias, a_scale, b_scale, how.get("alpha", 1)),
    ]
    if scale is None:
        return CONVERTERS["Gemm"](node, *operands, **how)
    return _through("Gemm", operands, scale, zero, a, **how)


@converts(" ".join(f"QLinear{name}" for name in (*_UNARY, *_BINARY, "Where")))
def _companion(node: Node, *inputs: Any, channels_last: int = 0, **how: Any) -> Any:
    """Each operand comes with its scale and zero point, and the result's follow."""
    require(not channels_last, "channels_last=1 is not supported: give the unoptimized model")
    name = node.operator.removeprefix("QLinear")
    condition, rest = (list(inputs[:1]), inputs[1:]) if name == "Where" else ([], inputs)
    names = "x" if name in _UNARY else "ab"
    operands = [
        _real(rest[3 * i], rest[3 * i + 1], rest[3 * i + 2], n) for i, n in enumerate(names)
    ]
    scale, zero = (*rest[3 * len(names) :], None)[:2]
    return _through(name, condition + operands, scale, zero, rest[0], **how)


@converts("QLinearConcat")
def _concat(_: Node, scale: Any, zero: Any, *inputs: Any, axis: int) -> Any:
    parts = zip(inputs[::3], inputs[1::3], inputs[2::3], strict=True)
    operands = [_real(x, its_scale, its_zero, "x") for x, its_scale, its_zero in parts]
    return _through("Concat", operands, scale, zero, zero, axis=axis)
