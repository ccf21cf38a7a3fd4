"""Which operations the runtime can apply to a convolution's result before it stores it."""

import math
from dataclasses import dataclass, field

from tvm import relax

from tvm_cudnn.relax.ir import compat, convolution
from tvm_cudnn.relax.offload.steps import number_text, step_of

MOST_STEPS = 16


@dataclass
class Epilogue:
    conv: relax.Call
    steps: list[str] = field(default_factory=list)
    operands: list[relax.Expr] = field(default_factory=list)
    has_rounded: bool = False
    pad_value: int = 0

    def absorb(self, consumer: relax.Expr, y: relax.Var) -> bool:
        """Take `consumer`, which reads the result so far, `y`, once. False changes nothing."""
        if (step := step_of(consumer)) is not None:
            return self.append(step)
        name = compat.operator_of(consumer)
        if name == "astype":
            return self._absorb_cast(compat.dtype_of(y), compat.dtype_of(consumer))
        if name == "nn.prelu":
            x, slope = consumer.args
            axis, extents = convolution.channel_axis(self.conv), compat.extents_of(self.conv)
            fits = compat.has_shape(slope) and compat.same_shape(
                compat.extents_of(slope), [extents[axis]]
            )
            is_on_channels = x.same_as(y) and consumer.attrs.axis % len(extents) == axis
            return is_on_channels and fits and self.append("prelu", slope)
        if name not in ("add", "multiply", "divide"):
            return bool(consumer.same_as(y))
        left, right = consumer.args
        other = right if left.same_as(y) else left
        if not compat.has_shape(other) or compat.rank_of(other) > compat.rank_of(y):
            return False
        if name == "add":
            is_residual = compat.same_shape(compat.extents_of(other), compat.extents_of(y))
            return (self._is_per_channel(other) and self.append("bias", other)) or (
                is_residual and self.append("residual", other)
            )
        number = compat.number_of(other)
        if name == "divide":
            return left.same_as(y) and self._absorb_factor(1 / number if number else None, y)
        if number is None:
            return self._is_per_channel(other) and self.append("scale", other)
        return self._absorb_factor(number, y)

    def absorb_slope(self, slope: relax.Expr) -> bool:
        fits = compat.has_shape(slope) and compat.rank_of(slope) <= compat.rank_of(self.conv)
        return fits and self._is_per_channel(slope) and self.append("prelu", slope)

    def append(self, step: str, *operands: relax.Expr) -> bool:
        if len(self.steps) == MOST_STEPS or (operands and step in self.steps):
            return False
        self.steps.append(step)
        self.operands.extend(operands)
        return True

    def finish(self) -> None:
        """Call it once, when nothing more is to be absorbed."""

    def _absorb_factor(self, number: float | None, y: relax.Var) -> bool:
        if number is None or not math.isfinite(number):
            return False
        return self.append(f"scale({number_text(number, compat.dtype_of(y))})")

    def _absorb_cast(self, source: str, destination: str) -> bool:
        if source == destination:
            return True
        # The runtime rounds once, so a second cast would undo the rounding that the first asks for.
        if self.has_rounded or destination not in compat.FLOAT_TYPES or destination == "float64":
            return False
        self.has_rounded = destination != "float32" or source == "float64"
        return True

    def _is_per_channel(self, operand: relax.Expr) -> bool:
        y, axis = compat.extents_of(self.conv), convolution.channel_axis(self.conv)
        # Broadcasting aligns the last axes, so a vector added to NCHW runs along W.
        first = len(y) - compat.rank_of(operand)
        wanted = [y[each] if each == axis else 1 for each in range(first, len(y))]
        return first <= axis and compat.same_shape(compat.extents_of(operand), wanted)
