"""Takes norms' statistics and global averages from the convolution that makes their input."""

import math

from tvm import relax
from tvm.relax import op

from tvm_cudnn.relax.ir import compat, operators
from tvm_cudnn.relax.offload.layers import Block, Layer, is_fixed

# Below these, a pass over the tensor costs less than the further launch.
_FEWEST_NORMALIZED, _FEWEST_AVERAGED = 2**20, 2**19
NORMS = ("nn.group_norm", "nn.instance_norm")


def take_statistics(block: Block) -> None:
    casts = {
        c.args[0]: var for var in block.order if (c := block.producer(var, "astype")) is not None
    }
    for var in block.order:
        call = block.values.get(var)
        is_norm = groups_of(call) is not None
        if call is None or not (is_norm or _is_global_average(call)):
            continue
        layer = _layer_behind(block, call.args[0])
        if layer is None or layer.statistics is not None:
            continue
        if not is_norm and block.uses[var] == 1 and var in casts:
            var = casts[var] if compat.dtype_of(casts[var]) in compat.HALF_TYPES else var
        n, *space, channels = compat.extents_of(layer.y)
        dtype = "float32" if is_norm else compat.dtype_of(var)
        shape = [n, 2 if is_norm else 1, *[1] * (len(space) - 1), channels]
        layer.statistics = relax.DataflowVar(compat.name_of(var), relax.TensorType(shape, dtype))
        layer.spec["statistics"] = "variance" if is_norm else "mean"
        if is_norm:
            mean, variance = (op.strided_slice(layer.statistics, [1], [i], [i + 1]) for i in (0, 1))
            scale, shift = coefficients(block, call, mean, variance, before=var)
            scaled = op.multiply(op.astype(layer.y, "float32"), scale)
            block.redefine(var, op.astype(op.add(scaled, shift), compat.dtype_of(var)))
        else:
            block.redefine(var, op.reshape(layer.statistics, compat.extents_of(var)))


def groups_of(call: relax.Expr | None) -> int | None:
    """Nothing unless it is a large channels-last norm over all the pixels of each sample."""
    name = compat.operator_of(call)
    if call is None or name not in NORMS or not all(map(is_fixed, call.args)):
        return None
    shape = compat.extents_of(call)
    axes = sorted(int(axis) % len(shape) for axis in call.attrs.axes)
    is_last = call.attrs.channel_axis % len(shape) == len(shape) - 1
    if not is_last or axes != [*range(1, len(shape) - 1)] or math.prod(shape) < _FEWEST_NORMALIZED:
        return None
    return int(call.attrs.num_groups if name == "nn.group_norm" else shape[-1])


def coefficients(
    block: Block, norm: relax.Call, mean: relax.Expr, variance: relax.Expr, before: relax.Var
) -> tuple[relax.Expr, relax.Expr]:
    """The norm as a scale and a shift for each sample and channel, from their moments."""

    def emit(value: relax.Expr) -> relax.Expr:
        return block.emit(value, before)

    n, *space, channels = compat.extents_of(norm)
    groups = groups_of(norm) or channels
    grouped, flat = [n, groups, channels // groups], [n, *[1] * len(space), channels]
    mean, variance = (emit(op.reshape(each, grouped)) for each in (mean, variance))
    if groups < channels:
        own, mean = mean, emit(op.mean(mean, [2], keepdims=True))
        gap = emit(op.subtract(own, mean))
        variance = op.mean(op.add(variance, op.multiply(gap, gap)), [2], keepdims=True)
    gamma, beta = (
        op.reshape(op.astype(weight, "float32"), grouped[1:])
        if is_used
        else op.full(grouped[1:], compat.constant(neutral, "float32"))
        for weight, is_used, neutral in zip(
            norm.args[1:], (norm.attrs.scale, norm.attrs.center), (1, 0), strict=True
        )
    )
    spread = op.rsqrt(op.add(variance, compat.constant(norm.attrs.epsilon, "float32")))
    scale = emit(op.multiply(spread, gamma))
    shift = op.subtract(beta, op.multiply(mean, scale))
    return emit(op.reshape(scale, flat)), emit(op.reshape(shift, flat))


def _is_global_average(call: relax.Expr | None) -> bool:
    name = compat.operator_of(call)
    if (
        call is None
        or name not in ("mean", *operators.ADAPTIVE_POOLS)
        or not is_fixed(call.args[0])
    ):
        return False
    shape = compat.extents_of(call.args[0])
    if math.prod(shape) < _FEWEST_AVERAGED or compat.dtype_of(call) == "float64":
        return False
    if name == "mean":
        axes = sorted(int(axis) % len(shape) for axis in call.attrs.axis or ())
        return axes == [*range(1, len(shape) - 1)]
    is_last = str(call.attrs.layout).endswith("C") and call.attrs.layout == call.attrs.out_layout
    return is_last and math.prod(compat.extents_of(call)[1:-1]) == 1


def _layer_behind(block: Block, x: relax.Expr) -> Layer | None:
    if compat.dtype_of(x) == "float32" and (cast := block.producer(x, "astype")) is not None:
        x = cast.args[0]
    return block.layers.get(x) if compat.dtype_of(x) in compat.HALF_TYPES else None
