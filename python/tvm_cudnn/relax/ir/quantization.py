"""Reads Relax's `quantize` and `dequantize`."""

from dataclasses import dataclass

import numpy as np
from tvm import relax
from tvm.relax import op

from tvm_cudnn.relax.ir import compat

OPS = ("quantize", "dequantize")
TYPES = ("int8", "uint8", compat.FLOAT8)


@dataclass(frozen=True)
class Grid:
    """A `q` of this type stands for (q - zero) * scale. FP8 has no zero point."""

    dtype: str
    scale: float
    zero: int

    @property
    def levels_below_zero(self) -> int:
        return self.zero - int(np.iinfo(self.dtype).min)

    def quantize(self, x: relax.Expr) -> relax.Call:
        return op.quantize(x, *self._constants(), axis=0, out_dtype=self.dtype)

    def dequantize(self, q: relax.Expr) -> relax.Call:
        return op.dequantize(q, *self._constants(), axis=0, out_dtype="float32")

    def _constants(self) -> tuple[relax.Expr, relax.Expr]:
        return compat.constant(self.scale, "float32"), compat.constant(
            self.zero, zero_type(self.dtype)
        )


def grid_of(call: relax.Expr | None) -> Grid | None:
    """Of either operator, if it is between float32 and 8 bits, with one known scale for all."""
    if call is None or (name := compat.operator_of(call)) not in OPS:
        return None
    types = compat.dtype_of(call.args[0]), compat.dtype_of(call)
    real, dtype = types if name == "quantize" else types[::-1]
    scale, zero = map(compat.number_of, call.args[1:])
    if real != "float32" or dtype not in TYPES or scale is None or zero is None:
        return None
    grid = Grid(dtype, scale, int(zero))
    fits = zero == 0 if dtype == compat.FLOAT8 else 0 <= grid.levels_below_zero <= 255
    return grid if fits and 0 < scale < np.inf and zero == grid.zero else None


def zero_type(dtype: str) -> str:
    """Relax takes no zero point in FP8."""
    return "int8" if dtype == compat.FLOAT8 else dtype


def spelled_out(q: relax.Expr, scale: relax.Expr, zero: relax.Expr, axis: int) -> relax.Call:
    """`dequantize` of FP8 into float32, which TVM's own lowering would cut to integers."""

    def along(values: relax.Expr) -> relax.Expr:
        shape = [-1] + [1] * (compat.rank_of(q) - 1 - axis % compat.rank_of(q))
        return op.astype(op.reshape(values, shape) if compat.rank_of(values) else values, "float32")

    y = op.astype(q, "float32")
    is_centred = compat.is_constant(zero) and not compat.array_of(zero).any()
    return op.multiply(y if is_centred else op.subtract(y, along(zero)), along(scale))


def has_an_axis(call: relax.Call) -> bool:
    """Whether it is one of the two, with a scale or a zero point that runs along an axis."""
    return compat.operator_of(call) in OPS and any(map(compat.rank_of, call.args[1:]))
