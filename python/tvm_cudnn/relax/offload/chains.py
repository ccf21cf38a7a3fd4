"""Hands runs of layers over as chains, where a kernel might keep a wide result on the chip.

The tuner decides where to cut each run.
"""

import math

from tvm import relax

from tvm_cudnn.relax.ir import compat, convolution
from tvm_cudnn.relax.offload.layers import Block, Layer

_MOST_MEMBERS = 9  # A profile shows a chain as one row.


def link_chains(block: Block) -> None:
    places = {var: place for place, var in enumerate(block.order)}
    for layer in block.layers.values():
        before = block.layers.get(layer.inputs[0])
        if before is None or not may_fuse(before, layer) or len(before.earlier) + 2 > _MOST_MEMBERS:
            continue
        members = [*before.earlier, before]
        # The call runs where its last member stood, so no other reader may come sooner.
        stored = (each for each in members if block.uses[each.y] > 1)
        own = {each.y for each in members}
        others = (var for each in stored for var in block.readers(each.y) if var not in own)
        if any(places[var] < places[layer.y] for var in others):
            continue
        if any(_is_sliced(block, each) for each in (before, layer)):
            continue
        if any(each in own for each in layer.inputs[1:]):
            continue
        is_read = block.uses[before.y] > 1 or not isinstance(before.y, relax.DataflowVar)
        before.links = " output=true" if is_read else ""
        layer.earlier, before.earlier = members, ()
        block.has_changed = True


def _kind_of(layer: Layer) -> str:
    x, w, *_ = layer.inputs
    is_small = compat.dtype_of(x) in (*compat.HALF_TYPES, "int8", "uint8")
    has_more = any(key in layer.spec for key in ("pad_mode", "pool", "shuffle"))
    has_more = has_more or ("prologue" in layer.spec and "norm" not in layer.spec)
    if layer.callee != convolution.FORWARD or has_more or not is_small:
        return ""
    *outer, channels = compat.extents_of(x)
    *made, filters = compat.extents_of(layer.y)
    groups = int(layer.spec.get("groups", 1))
    if filters % 8 != 0 or math.prod(made[1:]) == 1:
        return ""
    if groups == 1:
        return "pointwise" if math.prod(compat.extents_of(w)[1:-1]) == 1 and outer == made else ""
    return "depthwise" if groups == channels == filters and len(outer) <= 3 else ""


def may_fuse(first: Layer, second: Layer) -> bool:
    kinds = _kind_of(first), _kind_of(second)
    if (
        first.statistics is not None
        or "norm" in second.spec
        or "" in kinds
        or "pointwise" not in kinds
    ):
        return False
    if kinds[0] == "depthwise":
        return bool(first.earlier)  # No kernel gains by starting at one.
    ends = (compat.extents_of(each)[-1] for each in (first.inputs[0], second.y))
    return "depthwise" in kinds or compat.extents_of(first.y)[-1] > max(ends)


def _is_sliced(block: Block, layer: Layer) -> bool:
    """A layer alone reads and writes slices in place, where a chain would need a copy."""
    if _kind_of(layer) == "depthwise":
        return False
    for x in layer.inputs:
        item = block.producer(x, "item")
        if (
            block.producer(x if item is None else item.tuple_value, "split", "strided_slice")
            is not None
        ):
            return True
    return any(block.producer(var, "concat") is not None for var in block.readers(layer.y))
