"""Turns layers between `dequantize` and `quantize` into sums of 8-bit products."""

import dataclasses
import math

import numpy as np
import tvm
from tvm import relax
from tvm.relax import op

from tvm_cudnn.relax.ir import compat, convolution, names, operators, quantization
from tvm_cudnn.relax.ir.blocks import values_of
from tvm_cudnn.relax.ir.compat import Array
from tvm_cudnn.relax.ir.quantization import Grid, grid_of
from tvm_cudnn.relax.ir.rewriter import Graph, Rule, rule, sweep, tensors_of
from tvm_cudnn.relax.rules import canonical, constants, views

# A function's attribute: for each layer that stays in floating point, why.
REASONS = "tvm_cudnn.floating_point"
# Each gives all of its operand's elements.
_MOVES = ("reshape", "permute_dims", "repeat")
# Each gives some of its operands' elements, so it may run before or after the rounding.
_SELECTIONS = (*_MOVES, *operators.MAX_POOLS, *operators.RESIZES, "concat", "strided_slice")
# Every family of kernels takes such a count of 8-bit channels, also as a slice of a wider tensor.
_CHANNEL_MULTIPLE = 32


def in_eight_bits(mod: tvm.IRModule, function: relax.Function) -> relax.Function:
    """It leaves no `dequantize` of a constant, and notes the REASONS."""
    values = values_of(function)
    if REASONS in function.attrs or not any(map(_reads_eight_bits, values)):
        return function
    reasons: dict[str, str] = {}

    def layer(graph: Graph, call: relax.Call) -> relax.Expr | None:
        if compat.dtype_of(call.args[0]) not in compat.FLOAT_TYPES:
            return None
        if isinstance(result := _layer(graph, call), str):
            reasons[names.layer_in(graph.name) or graph.name] = result
            return None
        return result

    first = constants.fold, canonical.reshapes, _to_float8, _from_float8, _one_scale
    function = sweep(mod, function, (*first, _before_selecting, _after_moving))
    function = sweep(mod, function, (_other_sign, Rule((*convolution.OPS, "matmul"), layer)))
    return sweep(mod, function, (_fold,)).with_attr(REASONS, reasons)


def _reads_eight_bits(call: relax.Expr) -> bool:
    name = compat.operator_of(call)
    is_float = name == "astype" and compat.dtype_of(call.args[0]) == compat.FLOAT8
    return name == "dequantize" or is_float


@rule("astype")
def _to_float8(graph: Graph, call: relax.Call) -> relax.Expr | None:
    """`quantize` as PyTorch spells it: a division, a clamp and a cast."""
    clip = graph.producer(call.args[0], "clip")
    if clip is None or (compat.dtype_of(clip), compat.dtype_of(call)) != ("float32", compat.FLOAT8):
        return None
    largest, quotient = (
        float(compat.limits_of(compat.FLOAT8).max),
        graph.producer(clip.args[0], "divide"),
    )
    if quotient is None or [*map(compat.number_of, clip.args[1:])] != [-largest, largest]:
        return None
    x, scale = quotient.args[0], compat.number_of(quotient.args[1]) or 0
    fits = scale > 0 and compat.rank_of(x) == compat.rank_of(call) > 0
    return Grid(compat.FLOAT8, scale, 0).quantize(x) if fits else None


@rule("multiply")
def _from_float8(graph: Graph, call: relax.Call) -> relax.Expr | None:
    """Undoes `quantization.spelled_out`."""
    cast, scale = graph.producer(call.args[0], "astype"), call.args[1]
    if cast is None or not _reads_eight_bits(cast) or compat.dtype_of(call) != "float32":
        return None
    if not compat.is_constant(scale) or compat.shape_of(cast) != compat.shape_of(call):
        return None
    values = compat.array_of(scale)
    axes = [axis for axis in range(-values.ndim, 0) if values.shape[axis] > 1]
    if len(axes) > 1 or not compat.rank_of(call):
        return None
    scale, zero = compat.constant(values.squeeze(), "float32"), np.zeros_like(values.squeeze())
    axis = axes[0] % compat.rank_of(call) if axes else 0
    return op.dequantize(cast.args[0], scale, compat.constant(zero, "int8"), axis)


@rule(*quantization.OPS)
def _one_scale(graph: Graph, call: relax.Call) -> relax.Expr | None:
    if (grid := grid_of(call)) is None or not quantization.has_an_axis(call):
        return None
    is_forward = compat.operator_of(call) == "quantize"
    return (grid.quantize if is_forward else grid.dequantize)(call.args[0])


def _selection(graph: Graph, x: relax.Expr) -> relax.Expr | None:
    call = graph.producer(x, *_SELECTIONS)
    if call is None or compat.operator_of(call) not in operators.RESIZES:
        return call
    attrs = call.attrs
    is_cropped = attrs.coordinate_transformation_mode == "tf_crop_and_resize"
    is_plain = attrs.method == "nearest_neighbor" and not is_cropped and attrs.out_dtype is None
    return call if is_plain else None


def _on(call: relax.Call, parts: list[relax.Expr]) -> relax.Call:
    """A selection, on other tensors."""
    first = relax.Tuple(parts) if isinstance(call.args[0], relax.Tuple) else parts[0]
    return compat.rebuild(call, [first, *call.args[1:]])


def _parts_of(call: relax.Call) -> list[relax.Expr]:
    return tensors_of(call) if isinstance(call.args[0], relax.Tuple) else [call.args[0]]


@rule("quantize")
def _before_selecting(graph: Graph, call: relax.Call) -> relax.Expr | None:
    """So that it may end the epilogue of the layer before."""
    if (grid := grid_of(call)) is None:
        return None
    source = graph.producer(call.args[0], "dequantize")
    if source is not None and (old := grid_of(source)) is not None:
        if old == grid:
            return source.args[0]
        if (move := graph.producer(source.args[0], *_MOVES)) is not None:
            return _on(move, [grid.quantize(old.dequantize(move.args[0]))])
    if (selection := _selection_of_levels(graph, call.args[0])) is None:
        return None
    parts = _parts_of(selection)
    return _on(selection, [graph.convert(part, grid, grid.quantize(part)) for part in parts])


def _selection_of_levels(graph: Graph, x: relax.Expr) -> relax.Expr | None:
    """One that has a single reader, and whose elements all come from some `dequantize`."""
    if (selection := _selection(graph, x)) is None or graph.is_shared(x):
        return None
    has_levels = all(
        grid_of(graph.producer(part, "dequantize")) or _selection_of_levels(graph, part) is not None
        for part in _parts_of(selection)
    )
    return selection if has_levels else None


@rule("permute_dims", "nn.pad")
def _after_moving(graph: Graph, call: relax.Call) -> relax.Expr | None:
    """So that the layer after it reads a `dequantize`."""
    source = graph.producer(call.args[0], "dequantize")
    if source is None or (grid := grid_of(source)) is None or compat.is_constant(source.args[0]):
        return None
    if compat.operator_of(call) == "permute_dims":
        return grid.dequantize(compat.rebuild(call, source.args[:1]))
    if call.attrs.pad_value != 0:
        return None
    return grid.dequantize(compat.rebuild(call, source.args[:1], pad_value=float(grid.zero)))


@rule("dequantize")
def _other_sign(graph: Graph, call: relax.Call) -> relax.Expr | None:
    """Where that makes the zero point 0, which the fastest kernels pad with."""
    grid = grid_of(call)
    if grid is None or abs(grid.zero) != 128 or (q := _flipped(graph, call.args[0])) is None:
        return None
    return _flipped_grid(grid).dequantize(q)


def _flipped_grid(grid: Grid) -> Grid:
    dtype, shift = ("uint8", 128) if grid.dtype == "int8" else ("int8", -128)
    return dataclasses.replace(grid, dtype=dtype, zero=grid.zero + shift)


def _flipped(graph: Graph, q: relax.Expr) -> relax.Expr | None:
    """The same levels in the other 8-bit type, if that takes no more work than `q` does."""
    if (known := graph.converted(q, "flipped")) is not None:
        return known
    source = graph.producer(q, "quantize")
    if source is not None and (grid := grid_of(source)) is not None:
        return graph.convert(q, "flipped", _flipped_grid(grid).quantize(source.args[0]))
    if (selection := _selection(graph, q)) is None:
        return None
    parts = [_flipped(graph, part) for part in _parts_of(selection)]
    is_whole = all(part is not None for part in parts)
    return graph.convert(q, "flipped", _on(selection, parts)) if is_whole else None


@rule("quantize")
def in_integers(graph: Graph, call: relax.Call) -> relax.Expr | None:
    """A change of grid as a line in fixed point, if that gives all 256 levels the same results.

    It spares a GPU a division and three conversions, which take longer than moving the byte.
    """
    source = graph.producer(call.args[0], "dequantize")
    old, new = grid_of(source), grid_of(call)
    if source is None or old is None or new is None or compat.FLOAT8 in (old.dtype, new.dtype):
        return None
    if not 2**-8 < (ratio := old.scale / new.scale) < 2**8:
        return None
    levels, limits = np.arange(256) + np.iinfo(old.dtype).min, np.iinfo(new.dtype)
    with np.errstate(over="ignore"):
        real = (levels - old.zero).astype(np.float32) * np.float32(old.scale)
    if not np.isfinite(real).all():
        return None
    wanted = np.rint(real / np.float32(new.scale)).astype(np.int64) + new.zero
    bits = 21 - max(math.ceil(math.log2(ratio)), 0)  # No product or sum then leaves int32.
    slope = round(ratio * 2**bits)
    offsets = (wanted << bits) - levels * slope
    if np.ptp(offsets) >= 2**bits:
        return None
    a, b, shift = (compat.constant(each, "int32") for each in (slope, offsets.max(), bits))
    y = op.right_shift(op.add(op.multiply(op.astype(source.args[0], "int32"), a), b), shift)
    if wanted[0] < limits.min:
        y = op.maximum(y, compat.constant(limits.min, "int32"))
    if wanted[-1] > limits.max:
        y = op.minimum(y, compat.constant(limits.max, "int32"))
    return op.astype(y, new.dtype)


def _levels(call: relax.Call) -> tuple[Array, Array] | None:
    """Of a constant's `dequantize`, each element's distance from the zero point, and its scale."""
    if not all(map(compat.is_constant, call.args)):
        return None
    q, scale, zero = (compat.array_of(each).astype(np.float64) for each in call.args)
    shape = [-1 if axis == call.attrs.axis % q.ndim else 1 for axis in range(q.ndim)]
    return q - zero.reshape(shape), np.broadcast_to(scale.reshape(shape), q.shape)


@rule("dequantize")
def _fold(_graph: Graph, call: relax.Call) -> relax.Expr | None:
    parts = _levels(call)
    return None if parts is None else compat.constant(parts[0] * parts[1], compat.dtype_of(call))


def _filter(graph: Graph, w: relax.Expr) -> tuple[Array, Array] | None:
    call = graph.producer(w, "dequantize", "permute_dims")
    if call is None or compat.operator_of(call) == "dequantize":
        return None if call is None else _levels(call)
    parts, axes = _filter(graph, call.args[0]), views.axes_of(call)
    return None if parts is None else (parts[0].transpose(axes), parts[1].transpose(axes))


def _layer(graph: Graph, call: relax.Call) -> relax.Expr | str:
    """The layer as 8-bit sums, a scale and a bias, or else why it cannot be."""
    source, parts = graph.producer(call.args[0], "dequantize"), _filter(graph, call.args[1])
    if parts is None:
        return "its filter is no 8-bit constant with float32 scales"
    if source is None or (grid := grid_of(source)) is None:
        return "its input is not of 8 bits with one constant float32 scale"
    q, (w, scales), is_float = source.args[0], parts, grid.dtype == compat.FLOAT8
    is_dense = not convolution.is_convolution(call)
    if is_dense and w.ndim != 2:
        return "its weights are not a matrix"
    if not is_dense and (obstacle := convolution.obstacle(call)):
        return obstacle
    if not w.size:
        return "its filter is empty"
    filters = "IO" if is_dense else convolution.layouts_of(call)[1]
    axis = filters.index("O")
    rows, scales = (np.moveaxis(each, axis, 0).reshape(w.shape[axis], -1) for each in (w, scales))
    if (scales != scales[:, :1]).any():
        return "its filter's scales do not run along the output channels"
    factors = grid.scale * scales[:, 0]
    bias = -grid.zero * rows.sum(axis=1) * factors
    if not is_float and _overflow(w).any():
        # Two int8 add up to -255, but not to 255.
        signs = np.where(rows.max(axis=1) > -rows.min(axis=1), -1, 1)
        w, factors = np.moveaxis(np.moveaxis(w, axis, -1) * signs, -1, axis), factors * signs
        q, w = _read_twice(call, q, w, filters.index("I"))
    levels = compat.constant(w, grid.dtype if is_float else "int8")
    if (compat.array_of(levels).astype(np.float64) != w).any():
        return f"its filter, less its zero point, does not fit {compat.dtype_of(levels)}"
    if not is_float and w.size > w.shape[axis] * convolution.MOST_INTEGER_TERMS:
        return "its sums could overflow int32"
    changes, channel_axis = {}, compat.rank_of(call) - 1
    if not is_dense:
        channel_axis = convolution.channel_axis(call)
        if convolution.is_transposed(call):
            if grid.zero:
                return "it is transposed, and its input's zero point is not 0"
            factors = np.tile(factors, call.attrs.groups)
        elif grid.zero and any(call.attrs.padding):
            q, changes = _padded(q, call, grid.zero), {"padding": [0] * len(call.attrs.padding)}
    y = compat.rebuild(call, (q, levels), out_dtype="float32" if is_float else "int32", **changes)
    y = y if is_float else op.astype(y, "float32")
    shape = [-1] + [1] * (compat.rank_of(call) - 1 - channel_axis)
    y = op.multiply(y, compat.constant(factors.reshape(shape), "float32"))
    if grid.zero:
        y = op.add(y, compat.constant(bias.reshape(shape), "float32"))
    return views.cast(graph, graph.emit(y), compat.dtype_of(call))


def _overflow(w: Array) -> Array:
    return np.asarray(w - np.clip(w, -128, 127))


def _read_twice(call: relax.Call, q: relax.Expr, w: Array, axis: int) -> tuple[relax.Expr, Array]:
    """An input with some channels repeated, and a filter that has its overflow in those.

    `axis` is that of the filter's inputs.
    """
    rest, channels = _overflow(w), w.shape[axis]
    if not (needed := np.moveaxis(rest, axis, 0).reshape(channels, -1).any(axis=1)).any():
        return q, w
    w, along = w - rest, compat.rank_of(q) - 1
    if convolution.is_convolution(call):
        along = convolution.layouts_of(call)[0].index("C")
        if call.attrs.groups > 1:
            shape = [*w.shape[:axis], -1, *w.shape[axis + 1 :]]
            return op.repeat(q, 2, along), np.stack([w, rest], axis + 1).reshape(shape)
    again, count = q, needed.sum() + -(channels + needed.sum()) % _CHANNEL_MULTIPLE
    if 2 * count <= channels:  # Gathering bytes is slower than copying them.
        chosen = np.sort(np.argsort(~needed, kind="stable")[:count])
        again, rest = op.take(q, compat.constant(chosen, "int32"), along), rest.take(chosen, axis)
    return op.concat([q, again], along), np.concatenate([w, rest], axis)


def _padded(q: relax.Expr, conv: relax.Call, zero: int) -> relax.Call:
    layout, padding = str(conv.attrs.data_layout), list(conv.attrs.padding)
    space = [letter for letter in "DHW" if letter in layout]
    sides = {letter: padding[axis :: len(space)] for axis, letter in enumerate(space)}
    widths = [width for letter in layout for width in sides.get(letter, (0, 0))]
    return op.nn.pad(q, widths, pad_value=float(zero))
