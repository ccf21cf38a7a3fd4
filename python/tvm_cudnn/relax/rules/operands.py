"""Takes the zero pads and the casts before a convolution into it."""

import numpy as np
from tvm import relax

from tvm_cudnn.relax.ir import compat, convolution, quantization
from tvm_cudnn.relax.ir.rewriter import Graph, rule
from tvm_cudnn.relax.rules.views import before_widening, cast, widens


@rule(*convolution.FORWARD_OPS)
def absorb_pad(graph: Graph, conv: relax.Call) -> relax.Expr | None:
    pad = graph.producer(conv.args[0], "nn.pad")
    return None if pad is None or pad.attrs.pad_value != 0 else with_pad(conv, pad)


def with_pad(conv: relax.Call, pad: relax.Call) -> relax.Expr | None:
    """The convolution on what `pad` pads, whatever its value, with those widths as padding."""
    if pad.attrs.pad_mode != "constant" or convolution.is_transposed(conv):
        return None
    widths, layout = list(pad.attrs.pad_width), str(conv.attrs.data_layout)
    if not convolution.can_offload(conv) or min(widths) < 0:
        return None
    before, after = (dict(zip(layout, widths[side::2], strict=True)) for side in (0, 1))
    if any(side[letter] for side in (before, after) for letter in "NC"):
        return None
    extra = [side[letter] for side in (before, after) for letter in "DHW" if letter in layout]
    padding = [own + more for own, more in zip(conv.attrs.padding, extra, strict=True)]
    return compat.rebuild(conv, [pad.args[0], conv.args[1]], padding=padding)


@rule(*convolution.FORWARD_OPS)
def drop_idle_taps(_graph: Graph, conv: relax.Call) -> relax.Expr | None:
    """Some taps meet only padding, as when a causal filter is longer than the clip."""
    x, w = conv.args
    if not convolution.can_offload(conv) or not compat.is_constant(w):
        return None
    data, kernel, out = convolution.layouts_of(conv)
    padding, kept = list(conv.attrs.padding), [slice(None)] * len(kernel)
    space = [letter for letter in "DHW" if letter in data]
    for axis, letter in enumerate(space):
        length = compat.extents_of(x)[data.index(letter)]
        if not isinstance(length, int):
            continue
        steps = np.arange(compat.extents_of(conv)[out.index(letter)]) * conv.attrs.strides[axis]
        taps = np.arange(compat.extents_of(w)[kernel.index(letter)]) * conv.attrs.dilation[axis]
        places = taps[:, None] + steps - padding[axis]
        (used,) = np.nonzero(((places >= 0) & (places < length)).any(axis=1))
        if not used.size:
            continue
        before = padding[axis] - int(taps[used[0]])
        after = padding[axis + len(space)] - int(taps[-1] - taps[used[-1]])
        if min(before, after) >= 0:
            padding[axis], padding[axis + len(space)] = before, after
            kept[kernel.index(letter)] = slice(used[0], used[-1] + 1)
    if padding == list(conv.attrs.padding) or not np.isfinite(compat.array_of(w)).all():
        return None
    w = compat.constant(compat.array_of(w)[tuple(kept)], compat.dtype_of(w))
    return compat.rebuild(conv, [x, w], padding=padding)


@rule(*convolution.OPS)
def absorb_casts(graph: Graph, conv: relax.Call) -> relax.Expr | None:
    """The runtime sums 16-bit products in float32, so widening both operands first adds nothing."""
    x, w = (before_widening(graph, operand) for operand in conv.args)
    dtype = compat.dtype_of(x)
    is_single = compat.dtype_of(conv.args[0]) == "float32" == compat.dtype_of(conv)
    if dtype not in compat.HALF_TYPES or not is_single:
        return None
    if compat.is_constant(w):
        narrow = compat.constant(compat.array_of(w), dtype)
        w = narrow if np.array_equal(compat.array_of(narrow), compat.array_of(w)) else w
    return (
        compat.rebuild(conv, [x, w], out_dtype="float32") if compat.dtype_of(w) == dtype else None
    )


@rule(*convolution.OPS)
def match_types(graph: Graph, conv: relax.Call) -> relax.Expr | None:
    """Widens operands, exactly, to one type that the runtime can make the output from."""
    if not convolution.can_offload(conv) or compat.dtype_of(conv.args[0]) in quantization.TYPES:
        return None
    x, w, y = map(compat.dtype_of, (*conv.args, conv))
    if y == "float64" or widens(x, w):
        common = "float64" if y == "float64" else w
    else:
        common = x if x == w or widens(w, x) else "float32"
    if x == w == common:
        return None
    operands = [cast(graph, operand, common) for operand in conv.args]
    return graph.emit_as_is(compat.rebuild(conv, operands, out_dtype=y))
