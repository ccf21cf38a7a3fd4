"""A problem in the terms that a framework needs."""

import math
import re
from typing import NamedTuple

from tvm_cudnn import _core
from tvm_cudnn._core import Problem

_SPEC_KEYS = "stride pad pad_value dilation groups layout epilogue accumulate flip".split()


class Operand(NamedTuple):
    dtype: str
    item_bytes: int
    shape: list[int]  # In the layout's order.


class Case:
    def __init__(self, problem: Problem) -> None:
        fields = dict(word.split("=") for word in str(problem.members[-1]).split())
        self.problem = problem
        self.pass_name = fields["pass"]
        self.is_composite = _core.is_composite(problem)
        self.flip = fields.get("flip") == "true"
        self.spec = " ".join(f"{key}={fields[key]}" for key in _SPEC_KEYS if key in fields)
        self.rank = len(problem.size)
        self.channels_last = fields["layout"].endswith("C")
        self.stride = [int(axis) for axis in self._axes(fields["stride"])]
        self.dilation = [int(axis) for axis in self._axes(fields["dilation"])]
        sides = [axis.split(":") for axis in self._axes(fields["pad"])]
        self.padding = [(int(side[0]), int(side[-1])) for side in sides]
        self.steps: list[tuple[str, float | None]] = [
            (name, float(number) if number else None)
            for name, number in re.findall(r"(\w+)(?:\((.*?)\))?", fields.get("epilogue", ""))
        ]
        # The tensor that each step without a number reads, or "".
        self.operand_of = {name: "".join(_core.epilogue_operands(name)) for name, _ in self.steps}
        self.operands = {
            name: Operand(*facts) for name, facts in _core.describe_operands(problem).items()
        }
        *self.inputs, self.output = self.operands  # In the order of a call.

    def _axes(self, text: str) -> list[str]:
        axes = text.split("x")
        return axes * (self.rank // len(axes))

    @property
    def sum_length(self) -> int:
        """The most products that one output sums."""
        p = self.problem
        if self.pass_name == "backward_filter":
            return p.n * math.prod(p.output_size)
        return (p.c if self.pass_name == "forward" else p.k) // p.groups * math.prod(p.filter)

    def overlap(self, axis: int, tap: int, x_range: range, y_range: range) -> tuple[slice, slice]:
        """The positions of x and of y, within these ranges, that a tap joins on one axis."""
        step, shift = self.stride[axis], tap * self.dilation[axis] - self.padding[axis][0]
        first = max(y_range.start, -((shift - x_range.start) // step))
        stop = min(y_range.stop, -((shift - x_range.stop) // step))
        if first >= stop:
            return slice(0, 0), slice(0, 0)
        return slice(first * step + shift, (stop - 1) * step + shift + 1, step), slice(first, stop)

    def refusal(self) -> str | None:
        """Why PyTorch and XLA are not given this problem."""
        if self.is_composite:
            return "it is measured on single convolutions only"
        if self.operands[self.inputs[0]].item_bytes == 1:
            return "it is measured on floating-point types only, of 16 bits or more"
        if any(operand.dtype != self.problem.dtype for operand in self.operands.values()):
            return "it is measured with all operands in one type only"
        return None
