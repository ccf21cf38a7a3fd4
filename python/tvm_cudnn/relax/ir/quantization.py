"""Reads Relax's `quantize` and `dequantize`."""

from dataclasses import dataclass

import numpy as np
from tvm import relax
from tvm.relax import op

from tvm_cudnn.relax.ir import compat

OPS = ("quantize", "dequantize")
TYPES = ("int8", "uint8")


@dataclass(frozen=True)
class Grid:
    """An integer `q` of this type stands for (q - zero) * scale."""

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
        return compat.constant(self.scale, "float32"), compat.constant(self.zero, self.dtype)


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
    is_valid = 0 < scale < np.inf and zero == grid.zero and 0 <= grid.levels_below_zero <= 255
    return grid if is_valid else None


def has_an_axis(call: relax.Call) -> bool:
    """Whether it is one of the two, with a scale or a zero point that runs along an axis."""
    return compat.operator_of(call) in OPS and any(map(compat.rank_of, call.args[1:]))
