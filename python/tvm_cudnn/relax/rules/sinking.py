"""Moves a transpose to channels-first past the operator that reads it.

It travels on until the next convolution's transpose cancels it, or to the function's result.
"""

from collections.abc import Sequence

from tvm import relax

from tvm_cudnn.relax.ir import compat, operators, quantization
from tvm_cudnn.relax.ir.rewriter import Graph, rule, tensors_of
from tvm_cudnn.relax.rules.views import axes_of, permute, reshape

# The attributes that name axes, of operators that keep their first operand's rank.
_AXIS_ATTRIBUTES = {
    **dict.fromkeys(("nn.softmax", "nn.log_softmax", "nn.prelu", "flip", "repeat"), ("axis",)),
    **dict.fromkeys(("nn.group_norm", "nn.instance_norm"), ("channel_axis", "axes")),
    "take": ("axis",),
    "nn.layer_norm": ("axes",),
}


def _to_first(rank: int) -> list[int]:
    """Also where each axis of a channels-first tensor is in the channels-last one."""
    return [0, rank - 1, *range(1, rank - 1)]


def _last_order(per_axis: Sequence[compat.Extent]) -> list[compat.Extent]:
    return [per_axis[0], *per_axis[2:], per_axis[1]]


def _source(graph: Graph, x: relax.Expr) -> relax.Expr | None:
    """The channels-last activation that x is the transpose of."""
    inner = graph.producer(x, "permute_dims")
    if inner is None or not 3 <= compat.rank_of(x) <= 5 or graph.is_weight(x):
        return None
    return inner.args[0] if axes_of(inner) == _to_first(compat.rank_of(x)) else None


def _to_last(graph: Graph, x: relax.Expr, rank: int) -> relax.Expr:
    if not compat.is_tensor(x) or compat.rank_of(x) == 0:
        return x
    x = reshape(graph, x, [*[1] * (rank - compat.rank_of(x)), *compat.extents_of(x)])
    return permute(graph, x, _last_order(range(rank)))


def _restore(graph: Graph, value: relax.Expr) -> relax.Expr:
    y = graph.emit_as_is(value)
    return permute(graph, y, _to_first(compat.rank_of(y)))


def _moved(axes: int | Sequence[int], rank: int) -> int | list[int]:
    moves = _to_first(rank)
    return moves[axes] if isinstance(axes, int) else [moves[int(axis)] for axis in axes]


@rule(*operators.ELEMENTWISE, *quantization.OPS)
def elementwise(graph: Graph, call: relax.Call) -> relax.Expr | None:
    rank = compat.rank_of(call)
    if quantization.has_an_axis(call):
        return None
    if all(compat.rank_of(x) != rank or _source(graph, x) is None for x in tensors_of(call)):
        return None
    return _restore(graph, compat.rebuild(call, [_to_last(graph, x, rank) for x in call.args]))


@rule(*operators.MAX_POOLS, *operators.AVERAGE_POOLS, *operators.RESIZES)
def windows(graph: Graph, call: relax.Call) -> relax.Expr | None:
    names = (
        ("layout",) if compat.operator_of(call) in operators.RESIZES else ("layout", "out_layout")
    )
    x, space = _source(graph, call.args[0]), "DHW"[5 - compat.rank_of(call) :]
    if x is None or any(getattr(call.attrs, name) != f"NC{space}" for name in names):
        return None
    layouts = dict.fromkeys(names, f"N{space}C")
    return _restore(graph, compat.rebuild(call, [x, *call.args[1:]], **layouts))


@rule(*operators.REDUCTIONS)
def reduction(graph: Graph, call: relax.Call) -> relax.Expr | None:
    if (x := _source(graph, call.args[0])) is None or call.attrs.axis is None:
        return None
    moves = _to_first(compat.rank_of(x))
    axes = sorted(moves[axis] for axis in call.attrs.axis)
    y = graph.emit_as_is(compat.rebuild(call, [x], axis=axes))
    kept = [axis for axis in moves if call.attrs.keepdims or axis not in axes]
    return permute(graph, y, [sorted(kept).index(axis) for axis in kept])


@rule(*_AXIS_ATTRIBUTES)
def along_axes(graph: Graph, call: relax.Call) -> relax.Expr | None:
    x, rank, name = _source(graph, call.args[0]), compat.rank_of(call), compat.operator_of(call)
    axes = {key: getattr(call.attrs, key) for key in _AXIS_ATTRIBUTES[name]}
    if x is None or compat.rank_of(x) != rank or any(axis is None for axis in axes.values()):
        return None
    changes = {key: _moved(axis, rank) for key, axis in axes.items()}
    if name == "nn.layer_norm" and changes["axes"] != [rank - 1]:
        return None
    return _restore(graph, compat.rebuild(call, [x, *call.args[1:]], **changes))


@rule("concat")
def concat(graph: Graph, call: relax.Call) -> relax.Expr | None:
    parts, rank = tensors_of(call), compat.rank_of(call)
    if call.attrs.axis is None or all(_source(graph, part) is None for part in parts):
        return None
    moved = relax.Tuple([_to_last(graph, part, rank) for part in parts])
    return _restore(graph, compat.rebuild(call, [moved], axis=_moved(call.attrs.axis, rank)))


@rule("split")
def split(graph: Graph, call: relax.Call) -> relax.Expr | None:
    if (x := _source(graph, call.args[0])) is None or not isinstance(call.ty, relax.TupleType):
        return None
    axis = _moved(call.attrs.axis, compat.rank_of(x))
    parts = graph.emit_as_is(compat.rebuild(call, [x], axis=axis))
    items = (relax.TupleGetItem(parts, index) for index in range(len(call.ty.fields)))
    return relax.Tuple([_restore(graph, item) for item in items])


@rule("strided_slice")
def strided_slice(graph: Graph, call: relax.Call) -> relax.Expr | None:
    x, axes = _source(graph, call.args[0]), call.args[1]
    if x is None or not isinstance(axes, relax.Tuple):
        return None
    moves = _to_first(compat.rank_of(x))
    moved = relax.Tuple([relax.prim_value(moves[int(axis)]) for axis in axes.fields])
    return _restore(graph, compat.rebuild(call, [x, moved, *call.args[2:]]))


@rule("nn.pad")
def pad(graph: Graph, call: relax.Call) -> relax.Expr | None:
    if (x := _source(graph, call.args[0])) is None:
        return None
    widths = list(call.attrs.pad_width)
    moved = [*widths[:2], *widths[4:], *widths[2:4]]
    return _restore(graph, compat.rebuild(call, [x], pad_width=moved))


@rule("broadcast_to", "reshape")
def new_shape(graph: Graph, call: relax.Call) -> relax.Expr | None:
    x, shape = _source(graph, call.args[0]), compat.extents_of(call)
    if x is None or not 3 <= len(shape) <= 5:
        return None
    if compat.operator_of(call) == "reshape":
        if not compat.same_shape(shape[:2], compat.extents_of(call.args[0])[:2]):
            return None
    elif len(shape) != compat.rank_of(x):
        return None
    return _restore(graph, compat.rebuild(call, [x, relax.ShapeExpr(_last_order(shape))]))


@rule(*operators.ELEMENTWISE, *quantization.OPS)
def flattened_rows(graph: Graph, call: relax.Call) -> relax.Expr | None:
    """Likewise the reshape after a dense layer, so that what follows can join its epilogue."""
    shape = compat.extents_of(call)
    full = [x for x in tensors_of(call) if compat.same_shape(compat.extents_of(x), shape)]
    reshapes = (graph.producer(x, "reshape") for x in full if not graph.is_weight(x))
    sources = (compat.extents_of(each.args[0]) for each in reshapes if each is not None)
    image = next((source for source in sources if len(shape) < len(source) <= 5), None)
    if image is None or not shape or not compat.provably_equal(image[-1], shape[-1]):
        return None
    if quantization.has_an_axis(call):
        return None
    args = []
    for x in call.args:
        if any(x.same_as(each) for each in full):
            x = reshape(graph, x, image)
        elif compat.is_tensor(x) and not all(
            compat.provably_equal(extent, 1) for extent in compat.extents_of(x)[:-1]
        ):
            return None
        args.append(x)
    return reshape(graph, graph.emit_as_is(compat.rebuild(call, args)), shape)


RULES = (
    *(elementwise, windows, reduction, along_axes, concat, split, strided_slice, pad, new_shape),
    flattened_rows,
)
