"""Moves a stem's max pool, or a pixel shuffle, into the convolution before it."""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from tvm import relax

from tvm_cudnn.relax.ir import compat, convolution
from tvm_cudnn.relax.offload.epilogue import MOST_STEPS
from tvm_cudnn.relax.offload.layers import Block, Layer, is_fixed
from tvm_cudnn.relax.offload.steps import step_of
from tvm_cudnn.relax.rules.views import axes_of

_MOST_STEM_CHANNELS, _LARGEST_POOL = 4, 4
_FEWEST_POOLED = 2**21  # Tiles overlap, which pays only once memory is the limit.
_PROBES = 4096


class _Shuffle(NamedTuple):
    path: list[relax.Var]
    epilogue: str  # The layer's, and then the activations on the path.
    factors: list[int]
    order: compat.Array


def take_resampling(block: Block) -> None:
    for layer, path in _candidates(block):
        if not _take_pool(block, layer, path[0]) and (shuffle := _shuffle_in(block, layer, path)):
            _take_shuffle(block, layer, shuffle)


def take_steps_after_shuffles(block: Block) -> None:
    """In place of `take_resampling`, so that its workload holds these layers' plans too."""
    for layer, path in _candidates(block):
        if shuffle := _shuffle_in(block, layer, path):
            for var in (var for var in shuffle.path if _step(block, var)):
                layer.spec["epilogue"] = shuffle.epilogue
                block.redefine(var, block.values[var].args[0])


def _candidates(block: Block) -> Iterator[tuple[Layer, list[relax.Var]]]:
    for layer in [*block.layers.values()]:
        is_narrow = _stays_in(layer, compat.HALF_TYPES) or _stays_in(layer, ("int8", "uint8"))
        is_plain = layer.statistics is None and "residual" not in layer.spec.get("epilogue", "")
        is_dense = layer.callee == convolution.FORWARD and layer.spec.get("groups", "1") == "1"
        if is_plain and is_dense and is_narrow and (path := [*_path_from(block, layer.y)]):
            yield layer, path


def _stays_in(layer: Layer, dtypes: Collection[str]) -> bool:
    return all(compat.dtype_of(each) in dtypes for each in (layer.inputs[0], layer.y))


def _path_from(block: Block, var: relax.Var) -> Iterator[relax.Var]:
    """Each is the only reader of the one before. All but the last move or activate elements."""
    while block.uses[var] == 1 and block.readers(var) and isinstance(var, relax.DataflowVar):
        var = block.readers(var)[0]
        yield var
        if block.producer(var, "reshape", "permute_dims") is None and not _step(block, var):
            return


def _step(block: Block, var: relax.Var) -> str | None:
    return step_of(block.values[var]) if var in block.values else None


def _take_pool(block: Block, layer: Layer, var: relax.Var) -> bool:
    pool = block.producer(var, "nn.max_pool2d", "nn.max_pool3d")
    channels, filters = (compat.extents_of(each)[-1] for each in (layer.inputs[0], layer.y))
    if pool is None or channels > _MOST_STEM_CHANNELS or filters % 8 != 0:
        return False
    if math.prod(compat.extents_of(layer.y)) < _FEWEST_POOLED:
        return False
    attrs, rank = pool.attrs, compat.rank_of(var) - 2
    window, stride, before, after = (
        [int(each) for each in values]
        for values in (attrs.pool_size, attrs.strides, attrs.padding[:rank], attrs.padding[rank:])
    )
    deep = (rank - 2) * [1]
    side, step, pads = window[-1], stride[-1], (before[-1], max(after))
    *outer, rows, columns, _ = compat.extents_of(layer.y)
    shape = [*outer, *((each + sum(pads) - side) // step + 1 for each in (rows, columns)), filters]
    is_square = (window, stride) == ([*deep, side, side], [*deep, step, step])
    is_square = (
        is_square and before == [0] * (rank - 2) + [pads[0]] * 2 and set(attrs.dilation) == {1}
    )
    is_last = attrs.layout == attrs.out_layout == layer.spec["layout"]
    if not (is_square and is_last and shape == compat.extents_of(var)):
        return False
    if not max(*pads, 1) < side <= _LARGEST_POOL:
        return False
    layer.spec |= {"pool": f"{side}", "pool_stride": f"{step}", "pool_pad": f"{pads[0]}:{pads[1]}"}
    block.extend(layer, var)
    return True


def _shuffle_in(block: Block, layer: Layer, path: list[relax.Var]) -> _Shuffle | None:
    """Only where a kernel would do nothing else. Any other reader takes it as index arithmetic."""
    while path and block.producer(path[-1], "reshape", "permute_dims") is None:
        if _step(block, path[-1]):
            break
        path = path[:-1]
    if (
        not path
        or not _stays_in(layer, compat.HALF_TYPES)
        or not all(map(is_fixed, path))
        or not all(map(compat.is_constant, layer.inputs[1:]))
    ):
        return None
    readers = block.readers(path[-1])
    if not any(var in block.layers or block.producer(var, "concat") is not None for var in readers):
        return None
    steps = (layer.spec.get("epilogue"), *(_step(block, var) for var in path))
    epilogue = "+".join(filter(None, steps))
    found = _as_shuffle(compat.extents_of(layer.y), [block.values[var] for var in path])
    return _Shuffle(path, epilogue, *found) if found and epilogue.count("+") < MOST_STEPS else None


def _take_shuffle(block: Block, layer: Layer, shuffle: _Shuffle) -> None:
    path, epilogue, factors, order = shuffle
    x, w, *operands = layer.inputs
    arrays = [compat.array_of(w)[order], *(compat.array_of(each)[..., order] for each in operands)]
    types = map(compat.dtype_of, (w, *operands))
    layer.inputs = [x, *map(compat.constant, arrays, types)]
    layer.spec["shuffle"] = convolution.per_axis(factors)
    if epilogue:
        layer.spec["epilogue"] = epilogue
    block.extend(layer, path[-1])


def _as_shuffle(
    before: list[int], calls: Sequence[relax.Call]
) -> tuple[list[int], compat.Array] | None:
    """Each axis's factor and the order that the filters need, if the calls make a pixel shuffle.

    They permute the digits of an offset, so one that differs from a shuffle does so at most places.
    """
    after = compat.extents_of(calls[-1])
    if len(after) != len(before) or after[-1] % 8 != 0 or after[-1] == before[-1]:
        return None
    factors = [new // old for new, old in zip(after[1:-1], before[1:-1], strict=True)]
    sizes = [old * factor for old, factor in zip(before[1:-1], factors, strict=True)]
    if after != [before[0], *sizes, before[-1] // max(math.prod(factors), 1)]:
        return None

    def origins(index: Sequence[compat.Array]) -> compat.Array:
        places = np.ravel_multi_index(tuple(index), after)
        for call in reversed(calls):
            if compat.operator_of(call) == "permute_dims":
                moved = np.unravel_index(places, compat.extents_of(call))
                own = tuple(moved[axis] for axis in np.argsort(axes_of(call)))
                places = np.ravel_multi_index(own, compat.extents_of(call.args[0]))
        return np.asarray(places)

    order = origins([*np.indices([1, *factors, after[-1]])])
    n, *space, c = np.random.default_rng(0).integers(0, after, (_PROBES, len(after))).T
    pixels, phases = zip(*map(np.divmod, space, factors), strict=True)
    channels = order[(0, *phases, c)]
    if order.max() >= before[-1]:
        return None
    expected = np.ravel_multi_index((n, *pixels, channels), before)
    return (factors, order.ravel()) if (origins([n, *space, c]) == expected).all() else None
