"""Moves what normalizes, scales, activates or pads a stored tensor into the layer that reads it."""

import math
from collections.abc import Iterator

from tvm import relax
from tvm.relax import op

from tvm_cudnn.relax.ir import compat, convolution
from tvm_cudnn.relax.offload import chains, moments
from tvm_cudnn.relax.offload.layers import Block, Layer, is_fixed
from tvm_cudnn.relax.offload.pixel_norms import norm_of
from tvm_cudnn.relax.offload.steps import number_text, step_of

_ARITHMETIC = ("add", "subtract", "multiply", "divide")
_TYPES = (*compat.HALF_TYPES, "float32")
_NARROWEST_GROUP = 16
_FEWEST_ELEMENTS, _FEWEST_NORMALIZED = 2**16, 2**20
_WIDEST_PATCH, _WIDEST_PAIR = 96, 192

# A call, and the argument that it has from the call before.
_Link = tuple[relax.Call, relax.Expr]


def take_prologues(block: Block) -> None:
    for layer in filter(_may_have_one, block.layers.values()):
        pad = _repeating_pad(block, layer)
        x = layer.inputs[0] if pad is None else pad.args[0]
        links = [*_links_behind(block, x)]
        if links and norm_of(block, links[-1][0]) and not _gains_by_a_norm(block, layer, links):
            continue
        while links and not _is_source(block, links[-1][1], x):
            links.pop()
        has_steps = any(compat.operator_of(call) != "astype" for call, _ in links)
        if pad is not None and (has_steps or _is_source(block, x, x)):
            sides = zip(*(pad.attrs.pad_width[side:-2:2] for side in (2, 3)), strict=True)
            layer.spec["pad"] = convolution.per_axis(f"{a}:{b}" for a, b in sides)
            layer.spec["pad_mode"], layer.inputs[0] = str(pad.attrs.pad_mode), x
            block.has_changed = True
        if has_steps:
            _absorb(block, layer, links[::-1])


def _repeating_pad(block: Block, layer: Layer) -> relax.Call | None:
    """One that the runtime can stand for: of the spatial axes, in a layer with no zero padding."""
    pad = block.producer(layer.inputs[0], "nn.pad")
    if pad is None or pad.attrs.pad_mode == "constant" or layer.callee != convolution.FORWARD:
        return None
    widths = [*map(int, pad.attrs.pad_width)]
    if block.uses[layer.inputs[0]] > 1 or set(layer.spec.get("pad", "")) - set("0:x"):
        return None
    sizes = (extent for extent in compat.extents_of(pad.args[0]) for _ in range(2))
    # The runtime checks a symbolic size.
    is_short = pad.attrs.pad_mode == "replicate" or all(
        not isinstance(size, int) or width < size for width, size in zip(widths, sizes, strict=True)
    )
    return pad if is_short and min(widths) >= 0 and not any(widths[:2] + widths[-2:]) else None


def _gains_by_a_norm(block: Block, layer: Layer, links: list[_Link]) -> bool:
    """Every tile finds the norms again, which only a narrow sliding filter or a pair affords."""
    x, w = links[-1][1], layer.inputs[1]
    is_made = block.producer(x, "call_dps_packed", "item", "concat", "reshape") is not None
    if not is_made or math.prod(compat.extents_of(x)) < _FEWEST_NORMALIZED:
        return False
    if math.prod(compat.extents_of(w)[1:-1]) > 1:
        is_sliding = {*layer.spec.get("stride", "1").split("x")} == {
            "1"
        } and layer.callee == convolution.FORWARD
        return is_sliding and compat.extents_of(x)[-1] <= _WIDEST_PATCH
    after = (block.layers[var] for var in block.readers(layer.y) if var in block.layers)
    return compat.extents_of(x)[-1] <= _WIDEST_PAIR and any(
        each.spec.get("groups") == "1" and chains.may_fuse(layer, each) for each in after
    )


def _may_have_one(layer: Layer) -> bool:
    x = layer.inputs[0]
    channels = compat.extents_of(x)[-1] // int(layer.spec.get("groups", 1))
    fits = compat.dtype_of(x) in compat.HALF_TYPES and channels % 8 == 0
    is_large = channels >= _NARROWEST_GROUP and math.prod(compat.extents_of(x)) >= _FEWEST_ELEMENTS
    return fits and is_large


def _links_behind(block: Block, x: relax.Expr) -> Iterator[_Link]:
    """The last first: at most one activation, and before it arithmetic, and a norm."""
    shape, may_activate = compat.extents_of(x), True
    while x in block.values and block.uses[x] == 1 and compat.dtype_of(x) in _TYPES:
        call, name = block.values[x], compat.operator_of(block.values[x])
        if norm := norm_of(block, call):
            yield call, norm.x
            return
        if name in _ARITHMETIC:
            whole = [each for each in call.args if compat.shape_of(each) == shape]
            others = [each for each in call.args if _is_per_channel(each, shape)]
            if len(whole) != 1 or len(others) != 1 or whole[0].same_as(others[0]):
                return
            if name in ("subtract", "divide") and not whole[0].same_as(call.args[0]):
                return
            x = whole[0]
        elif name == "astype" or (may_activate and step_of(call)) or moments.groups_of(call):
            x = call.args[0]
        else:
            return
        yield call, x
        if name in moments.NORMS:
            if (cast := block.producer(x, "astype")) is not None and block.uses[x] == 1:
                yield cast, cast.args[0]
            return
        may_activate = may_activate and name == "astype"


def _is_per_channel(operand: relax.Expr, shape: list[int]) -> bool:
    if not is_fixed(operand) or compat.rank_of(operand) > len(shape):
        return False
    own = [1] * (len(shape) - compat.rank_of(operand)) + compat.extents_of(operand)
    return math.prod(own[1:-1]) == 1 and own[0] in (1, shape[0]) and own[-1] in (1, shape[-1])


def _is_source(block: Block, value: relax.Expr, x: relax.Expr) -> bool:
    """Otherwise the kernel that stores it would apply the steps for nothing."""
    is_stored = value not in block.values or block.uses[value] > 1
    is_stored = is_stored or block.producer(value, "call_dps_packed", "concat", "item") is not None
    return is_stored and compat.dtype_of(value) == compat.dtype_of(x)


def _absorb(block: Block, layer: Layer, links: list[_Link]) -> None:
    def emit(value: relax.Expr) -> relax.Expr:
        return block.emit(value, layer.y)

    source = links[0][1]
    _, *space, channels = compat.extents_of(source)
    scale = shift = None
    activations = []
    for call, x in links:
        name = compat.operator_of(call)
        if norm := norm_of(block, call):
            layer.spec |= {"norm": norm.kind, "epsilon": number_text(norm.epsilon, "float32")}
            scale, shift = norm.scale, norm.shift
        elif name in moments.NORMS:
            wide, axes = emit(op.astype(x, "float32")), [*range(1, len(space) + 1)]
            found = op.mean(wide, axes, keepdims=True), op.variance(wide, axes, keepdims=True)
            scale, shift = moments.coefficients(block, call, *found, before=layer.y)
        elif name in _ARITHMETIC:
            other = call.args[1 if call.args[0].same_as(x) else 0]
            scale, shift = _composed(name, other, scale, shift)
            scale, shift = (each if each is None else emit(each) for each in (scale, shift))
        elif name != "astype":
            activations.append(step_of(call))
    given = {step: each for step, each in (("scale", scale), ("bias", shift)) if each is not None}
    rank = len(space) + 2
    samples = (compat.extents_of(e)[0] for e in given.values() if compat.rank_of(e) == rank)
    shape = [max(samples, default=1), *[1] * len(space), channels]
    operands = [
        each if compat.extents_of(each) == shape else emit(op.broadcast_to(each, shape))
        for each in map(_widened, given.values())
    ]
    layer.inputs = [source, layer.inputs[1], *operands, *layer.inputs[2:]]
    if given or activations:
        layer.spec["prologue"] = "+".join([*given, *map(str, activations)])
    block.has_changed = True


def _widened(operand: relax.Expr) -> relax.Expr:
    """So a model with 16-bit weights poses the problems that it does after `to_float16`."""
    is_narrow = compat.is_constant(operand) and compat.dtype_of(operand) in compat.HALF_TYPES
    return compat.constant(compat.array_of(operand), "float32") if is_narrow else operand


def _composed(
    name: str, other: relax.Expr, scale: relax.Expr | None, shift: relax.Expr | None
) -> tuple[relax.Expr | None, relax.Expr | None]:
    """One more operation on x * scale + shift. A lone operand stays as it is."""
    if scale is None and shift is None and name in ("multiply", "add"):
        return (other, None) if name == "multiply" else (None, other)
    apply, other = getattr(op, name), op.astype(other, "float32")
    if name in ("add", "subtract"):
        zero = compat.constant(0, "float32")
        return scale, apply(zero if shift is None else op.astype(shift, "float32"), other)
    scale = compat.constant(1, "float32") if scale is None else op.astype(scale, "float32")
    return apply(scale, other), None if shift is None else apply(op.astype(shift, "float32"), other)
