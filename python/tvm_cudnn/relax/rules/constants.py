"""Folds operators on constants with NumPy. TVM's FoldConstant builds a kernel for each one."""

from collections.abc import Callable

import numpy as np
from tvm import relax

from tvm_cudnn.relax.ir import compat, quantization
from tvm_cudnn.relax.ir.compat import Array
from tvm_cudnn.relax.ir.rewriter import Graph, rule

ARITHMETIC: dict[str, Callable[..., Array]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "power": np.power,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "negative": np.negative,
    "square": np.square,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "exp": np.exp,
    "tanh": np.tanh,
}
_FUNCTIONS: dict[str, Callable[..., Array]] = {
    **ARITHMETIC,
    "isnan": np.isnan,
    "where": np.where,
    "astype": lambda x: x,
}
_TYPES = (*compat.FLOAT_TYPES, "bool")


def fits(values: Array, dtype: str) -> bool:
    """Whether `dtype` holds every finite value, and the largest one with all of its digits."""
    sizes, limits = np.abs(values[np.isfinite(values)]), compat.limits_of(dtype)
    largest = float(sizes.max(initial=0))
    return largest == 0 or float(limits.tiny) <= largest <= float(limits.max)


@rule("reshape", "permute_dims", *_FUNCTIONS)
def fold(_graph: Graph, call: relax.Call) -> relax.Expr | None:
    name = compat.operator_of(call)
    operands = call.args[:1] if name == "reshape" else call.args
    types = _TYPES if name in _FUNCTIONS else _TYPES + quantization.TYPES
    if not all(compat.is_constant(x) and compat.dtype_of(x) in types for x in operands):
        return None
    shape, dtype = compat.extents_of(call), compat.dtype_of(call)
    if dtype not in types or not all(isinstance(extent, int) for extent in shape):
        return None
    arrays = [compat.array_of(x) for x in operands]
    if name == "reshape":
        return compat.constant(arrays[0].reshape(shape), dtype)
    if name == "permute_dims":
        return compat.constant(arrays[0].transpose(call.attrs.axes), dtype)
    with np.errstate(all="ignore"):
        return compat.constant(_FUNCTIONS[name](*arrays), dtype)
