"""Lowers a `take` of constant, valid indices as TVM does, less its warning that it may crash.

Resizes and pads are such gathers, and TVM would print that warning for each.
"""

import functools

import tvm
from tvm import relax, te

from tvm_cudnn.relax.ir import compat

_TVMS_LEVEL = 10
_TVMS_OWN = tvm.ir.Op.get("relax.take").get_attr("FLegalize")


@functools.cache
def install() -> None:
    tvm.ir.register_op_attr("relax.take", "FLegalize", _lowered, level=_TVMS_LEVEL + 1)


def _lowered(builder: relax.BlockBuilder, call: relax.Call) -> relax.Expr:
    (x, index), axis = call.args, call.attrs.axis
    if call.attrs.mode != "fast" or axis is None or not compat.is_constant(index):
        return _TVMS_OWN(builder, call)
    axis, places = int(axis) % compat.rank_of(x), compat.array_of(index)
    length = compat.extents_of(x)[axis]
    if not isinstance(length, int) or not ((places >= 0) & (places < length)).all():
        return _TVMS_OWN(builder, call)

    def take(data: te.Tensor, indices: te.Tensor) -> te.Tensor:
        shape, end = list(data.shape), axis + indices.ndim
        return te.compute(
            [*shape[:axis], *indices.shape, *shape[axis + 1 :]],
            lambda *at: data(*at[:axis], indices(*at[axis:end]), *at[end:]),
            name="T_take",
            tag="injective",
        )

    return builder.call_te(take, x, index)
