"""Gives one spelling to the symbolic extents that an operator needs to be equal.

A U-Net joins h rows with 2 * (h // 2). Only a call can tell whether they agree, so it checks that.
"""

from typing import Any

from tvm import relax, tirx

from tvm_cudnn.relax.importers import build
from tvm_cudnn.relax.ir import compat

_BROADCASTING = frozenset(
    """
    Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mod Mul Or Pow PRelu
    Sub Sum Where Xor
""".split()
)


def agreeing(operator: str, inputs: list[Any], axis: int, layers: build.Layers) -> list[Any]:
    """`axis` is a concatenation's."""
    operator = operator.removeprefix("QLinear")
    if operator not in _BROADCASTING and operator != "Concat":
        return inputs
    shapes = {at: compat.extents_of(x) for at, x in enumerate(inputs) if isinstance(x, relax.Expr)}
    rank = max(map(len, shapes.values()), default=0)
    for back in range(-rank, 0):
        if operator == "Concat" and back % rank == axis % rank:
            continue
        having = [shape for shape in shapes.values() if len(shape) >= -back]
        if operator in _BROADCASTING:
            having = [shape for shape in having if not compat.provably_equal(shape[back], 1)]
        _agree(having, back, layers)
    return [build.reshape(x, shapes[at]) if at in shapes else x for at, x in enumerate(inputs)]


def _agree(shapes: list[list[compat.Extent]], axis: int, layers: build.Layers) -> None:
    plainest = min((shape[axis] for shape in shapes), key=_length, default=0)
    for shape in shapes:
        gap = compat.simplified(shape[axis] - plainest)
        if not isinstance(gap, int):
            need = f"{compat.text_of(shape[axis])} to equal {compat.text_of(plainest)}"
            layers.conditions[f"the model's layers need {need}"] = tirx.all(gap <= 0, gap >= 0)
        if not isinstance(gap, int) or gap == 0:
            shape[axis] = plainest


def _length(extent: compat.Extent) -> int:
    return 0 if isinstance(extent, int) else len(compat.text_of(extent))
