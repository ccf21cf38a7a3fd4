"""The epilogue of a convolution in 8 bits, which goes on through `quantize` and `dequantize`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from tvm import relax

from tvm_cudnn.relax.ir import compat, convolution
from tvm_cudnn.relax.ir.quantization import Grid, grid_of
from tvm_cudnn.relax.offload.epilogue import MOST_STEPS, Epilogue
from tvm_cudnn.relax.offload.steps import number_text

# What one more operation may take: two steps before its own, and four to finish after it.
_ROOM = 7


@dataclass
class Requantization(Epilogue):
    """Arithmetic by constants is put off, so that a run of it makes at most two steps.

    The value so far is that of the steps, times `factor`, plus `shift`, and then put on `grid`.
    """

    producers: Mapping[relax.Var, relax.Expr] = field(default_factory=dict)
    factor: Any = 1.0  # These two have a value for each channel only until the first step.
    shift: Any = 0.0
    grid: Grid | None = None

    def absorb(self, consumer: relax.Expr, y: relax.Var) -> bool:
        name, dtype, grid = compat.operator_of(consumer), compat.dtype_of(y), grid_of(consumer)
        if dtype == "int32":
            return name == "astype" and compat.dtype_of(consumer) == "float32"
        if self.grid is not None:
            return name == "dequantize" and grid == self.grid and self._dequantize(grid)
        if name == "astype" and self.has_rounded and compat.dtype_of(consumer) == "float32":
            self.has_rounded = False  # The call ends before this, unless it rounds again.
            return True
        if name == "quantize":
            self.grid = None if self.has_rounded or not self._takes(grid) else grid
            return self.grid is not None
        if name in ("add", "multiply"):
            other = consumer.args[1 if consumer.args[0].same_as(y) else 0]
            if self._absorb_constant(name, other) or (name == "add" and self._join(other)):
                return True
        return super().absorb(consumer, y)

    def append(self, step: str, *operands: relax.Expr) -> bool:
        if self._is_full():
            return False
        self._flush()
        return super().append(step, *operands)

    def finish(self) -> None:
        if self.grid is not None:
            self._multiply(1 / self.grid.scale)
            if self.grid.zero % 2:  # Added before the rounding, it would send ties the other way.
                self._round(self.grid)
            self.shift = self.shift + self.grid.zero
        self._flush()

    def _is_full(self) -> bool:
        return len(self.steps) + _ROOM > MOST_STEPS

    def _takes(self, grid: Grid | None) -> bool:
        """The runtime mixes no integers with FP8."""
        is_float = compat.dtype_of(self.conv.args[0]) == compat.FLOAT8
        return grid is not None and (grid.dtype == compat.FLOAT8) == is_float

    def _multiply(self, factor: Any) -> None:
        self.factor, self.shift = self.factor * factor, self.shift * factor

    def _round(self, grid: Grid) -> None:
        self._flush()
        self.steps.append(f"quantize({grid.levels_below_zero})")

    def _dequantize(self, grid: Grid) -> bool:
        if self._is_full() or grid.dtype == compat.FLOAT8:
            return False
        self._multiply(1 / grid.scale)
        self._round(grid)
        self.factor, self.grid = grid.scale, None
        return True

    def _absorb_constant(self, name: str, other: relax.Expr) -> bool:
        if not compat.is_constant(other) or compat.rank_of(other) > compat.rank_of(self.conv):
            return False
        values = compat.array_of(other).astype(np.float64).ravel()
        fits = values.size == 1 or (not self.steps and self._is_per_channel(other))
        if not fits or not np.isfinite(values).all():
            return False
        if name == "add":
            self.shift = self.shift + values
        else:
            self._multiply(values)
        return True

    def _join(self, other: relax.Expr) -> bool:
        """Adds a residual's integers, and leaves its scale and zero point for later."""
        source = self.producers.get(other) if isinstance(other, relax.Var) else None
        if source is None or compat.operator_of(source) != "dequantize":
            return False
        fits = compat.has_shape(other) and "residual" not in self.steps
        fits = fits and compat.same_shape(compat.extents_of(other), compat.extents_of(self.conv))
        if (
            not fits
            or (grid := grid_of(source)) is None
            or not self._takes(grid)
            or self._is_full()
        ):
            return False
        self._multiply(1 / grid.scale)
        self.append("residual", source.args[0])
        self.factor, self.shift = grid.scale, -grid.zero * grid.scale
        return True

    def _flush(self) -> None:
        """The first two steps take tensors, so that layers of one shape share a plan."""
        channels = compat.extents_of(self.conv)[convolution.channel_axis(self.conv)]
        if not self.steps:
            self.steps += ["scale", "bias"]
            self.operands += [
                compat.constant(np.broadcast_to(each, channels), "float32")
                for each in (self.factor, self.shift)
            ]
        else:
            for step, value, neutral in ("scale", self.factor, 1), ("shift", self.shift, 0):
                if (number := np.float32(np.ravel(value)[0])) != neutral:
                    self.steps.append(f"{step}({number_text(float(number), 'float32')})")
        self.factor, self.shift = 1.0, 0.0
