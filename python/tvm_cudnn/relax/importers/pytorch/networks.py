"""Converters of the layers in `torch.nn`: products, norms, pools, pads and upsampling."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from tvm.relax import Expr, op

from tvm_cudnn.relax.importers import build, layers, windows
from tvm_cudnn.relax.importers.build import cast, emit, require, reshape
from tvm_cudnn.relax.importers.pytorch.table import Result, converts
from tvm_cudnn.relax.ir import compat, resampling
from tvm_cudnn.relax.ir.arithmetic import number
from tvm_cudnn.relax.ir.compat import Extent

TRAINING = "the model is in training mode: call eval() on it"


def _per_axis(values: Sequence[int] | int, rank: int) -> list[int]:
    values = build.fixed([values] if isinstance(values, int) else values, "its geometry")
    return values * (rank // len(values))


@converts("convolution")
def convolution(_: Result, x: Expr, w: Expr, bias: Expr | None, *geometry: Any) -> Expr:
    strides, padding, dilation, transposed, extra, groups = geometry
    attrs = {"strides": strides, "padding": padding, "dilation": dilation}
    attrs |= {"output_padding": extra} if transposed else {}
    attrs = {key: _per_axis(values, compat.rank_of(x) - 2) for key, values in attrs.items()}
    return layers.convolution(x, w, bias, transposed, groups=groups, **attrs)


@converts("linear")
def _linear(_: Result, x: Expr, w: Expr, bias: Expr | None) -> Expr:
    return layers.matmul(x, emit(op.permute_dims(w)), bias)


@converts("matmul mm.default bmm.default mv dot")
def matmul(_: Result, a: Expr, b: Expr) -> Expr:
    return layers.matmul(a, b)


@converts("addmm.default baddbmm.default")
def addmm(_: Result, addend: Expr, a: Expr, b: Expr, beta: float = 1, alpha: float = 1) -> Expr:
    return layers.matmul(a, b, addend, beta, alpha)


@converts("scaled_dot_product_attention")
def _attention(_: Result, q: Expr, k: Expr, v: Expr, mask: Expr | None, *options: Any) -> Expr:
    dropout, is_causal, scale, _shares_heads = options
    require(not dropout, f"dropout_p is {dropout}")
    return layers.attention(q, k, v, mask, is_causal, scale)


@converts("native_dropout")
def _dropout(_: Result, x: Expr, probability: float, is_training: bool | None) -> list[Expr]:
    require(is_training is False or not probability, TRAINING)
    return [x]


@converts("_native_batch_norm_legit_no_training")
def _batch_norm(_: Result, x: Expr, *args: Any) -> list[Expr]:
    *weights, _momentum, epsilon = args
    return [layers.batch_norm(x, weights, epsilon)]


@converts("_native_batch_norm_legit.no_stats")
def _batch_statistics(_: Result, x: Expr, gamma: Expr, beta: Expr, *options: Any) -> list[Expr]:
    _is_training, _momentum, epsilon = options
    wide, axes = build.widened(x), [0, *range(2, compat.rank_of(x))]
    moments = [emit(moment(wide, axes)) for moment in (op.mean, op.variance)]
    return [layers.batch_norm(x, [gamma, beta, *moments], epsilon)]


@converts("instance_norm")
def _instance_norm(_: Result, x: Expr, *args: Any) -> Expr:
    *weights, uses_input, _momentum, epsilon, _cudnn = args
    if uses_input:
        return layers.instance_norm(x, weights[:2], epsilon)
    return layers.batch_norm(x, weights, epsilon)


@converts("group_norm")
def _group_norm(_: Result, x: Expr, groups: int, *args: Any) -> Expr:
    *weights, epsilon, _cudnn = args
    return layers.group_norm(x, groups, weights, epsilon)


@converts("native_group_norm")
def _native_group_norm(_: Result, x: Expr, gamma: Expr, beta: Expr, *args: Any) -> list[Expr]:
    *_shape, groups, epsilon = args
    return [layers.group_norm(x, groups, [gamma, beta], epsilon)]


@converts("layer_norm native_layer_norm")
def _layer_norm(_: Result, x: Expr, shape: list[Extent], *args: Any) -> list[Expr]:
    gamma, beta, epsilon, *_cudnn = args
    return [layers.layer_norm(x, len(shape), [gamma, beta], epsilon)]


@converts("rms_norm")
def _rms_norm(out: Result, x: Expr, shape: list[Extent], w: Expr, epsilon: float | None) -> Expr:
    if epsilon is None:
        epsilon = float(compat.limits_of("float64" if out.dtype == "float64" else "float32").eps)
    return layers.layer_norm(x, len(shape), [w], epsilon)


def _pools(names: str) -> Callable[[Callable[..., list[Expr]]], None]:
    """Registers each rank. The converter gets that rank, and a batch where x has none."""

    def batched(convert: Callable[..., Any], rank: int, _: Result, x: Expr, *args: Any) -> Any:
        if compat.rank_of(x) == rank + 2:
            return convert(rank, x, *args)
        results = convert(rank, reshape(x, [1, *compat.extents_of(x)]), *args)
        return [
            functools.partial(unbatched, y) if isinstance(y, functools.partial) else unbatched(y)
            for y in results
        ]

    def unbatched(y: Any) -> Expr:
        y = y() if isinstance(y, functools.partial) else y
        return reshape(y, compat.extents_of(y)[1:])

    def register(convert: Callable[..., list[Expr]]) -> None:
        for rank in (1, 2, 3):
            converts(names.replace("#", str(rank)))(functools.partial(batched, convert, rank))

    return register


def _windows(
    rank: int, size: Any, stride: Any, padding: Any, dilation: Any
) -> list[windows.Window]:
    geometry = size, stride or size, padding, padding, dilation
    return list(map(windows.Window, *(_per_axis(values, rank) for values in geometry)))


@_pools("max_pool#d")
def _max_pool(rank: int, x: Expr, *args: Any) -> list[Expr]:
    *geometry, ceil_mode = args
    return [windows.max_pool(x, windows.in_ceil_mode(x, _windows(rank, *geometry), ceil_mode))]


@_pools("max_pool#d_with_indices")
def _max_pool_with_indices(rank: int, x: Expr, *args: Any) -> list[Expr]:
    *geometry, ceil_mode = args
    return _with_indices(x, windows.in_ceil_mode(x, _windows(rank, *geometry), ceil_mode))


def _with_indices(x: Expr, geometry: list[windows.Window]) -> list[Expr]:
    y = windows.max_pool(x, geometry)
    return [y, functools.partial(windows.max_pool_indices, x, y, geometry)]


@_pools("avg_pool#d")
def _average_pool(
    rank: int, x: Expr, size: Any, stride: Any, padding: Any, *args: Any
) -> list[Expr]:
    ceil_mode, counts_padding, divisor = args[0], args[1], None if rank == 1 else args[2]
    geometry = _windows(rank, size, stride, padding, 1)
    if divisor is None:
        return [windows.average_pool(x, geometry, ceil_mode, counts_padding)]
    return [windows.sum_pool(x, windows.in_ceil_mode(x, geometry, ceil_mode), 1 / divisor)]


@_pools("adaptive_avg_pool#d _adaptive_avg_pool#d")
def _adaptive_average_pool(rank: int, x: Expr, sizes: list[Extent]) -> list[Expr]:
    return [windows.adaptive_pool(x, list(sizes) * (rank // len(sizes)), "mean")]


@_pools("adaptive_max_pool#d")
def _adaptive_max_pool(rank: int, x: Expr, sizes: list[Extent]) -> list[Expr]:
    sizes = list(sizes) * (rank // len(sizes))
    results = [windows.adaptive_pool(x, sizes, "max")]
    geometry = windows.even_windows(compat.extents_of(x)[2:], sizes)
    return results if geometry is None else results + _with_indices(x, geometry)[1:]


@converts("pad")
def _pad(_: Result, x: Expr, widths: list[Extent], mode: str, value: float | None) -> Expr:
    pairs = list(zip(widths[::2], widths[1::2], strict=True))
    pairs += [(0, 0)] * (compat.rank_of(x) - len(pairs))
    is_cropped = any(isinstance(width, int) and width < 0 for width in widths)
    require(mode != "circular" or not is_cropped, "a circular pad has a negative width")
    return windows.pad(x, pairs[::-1], mode, value or 0)


@converts("constant_pad_nd")
def _constant_pad(out: Result, x: Expr, widths: list[Extent], value: float) -> Expr:
    return _pad(out, x, widths, "constant", value)


for _name, _mode in (("reflection", "reflect"), ("replication", "replicate")):
    converts(f"{_name}_pad1d {_name}_pad2d {_name}_pad3d")(
        functools.partial(_pad, mode=_mode, value=None)
    )


def _upsample(method: resampling.Method, out: Result, x: Expr, _size: Any, *args: Any) -> Expr:
    """The scales come as one list, or as one argument each."""
    rank, lengths = compat.rank_of(x) - 2, compat.extents_of(x)
    given: Any = (False, *args) if method.mode == "nearest" else args
    aligns, *scales = given
    if len(scales) == 1 and not isinstance(scales[0], float):
        scales = scales[0] or [None] * rank
    require(not any(isinstance(scale, Expr) for scale in scales), "the scale is symbolic")
    axes = []
    for index, scale in enumerate(scales, start=2):
        length, size = lengths[index], out.shape[index]
        if aligns and method.antialias:
            length, size = build.fixed([length, size], "with align_corners and antialias, a size")
            scale = (size - 1) / (length - 1) if min(length, size) > 1 else math.inf
        elif aligns or _ignores_scale(method, length, size):
            scale = None
        axes.append(resampling.Axis(index, size, scale))
    if aligns and not method.antialias:
        method = resampling.Method(method.mode, "align_corners")
    if method.mode == "nearest" or out.dtype in compat.FLOAT_TYPES:
        return resampling.resize(emit, x, axes, method)
    y = resampling.resize(emit, cast(x, "float32"), axes, method)
    return cast(op.clip(op.floor(y + number(0.5, y)), 0, 255), out.dtype)


@converts("grid_sampler_2d")
def _grid_sample(out: Result, x: Expr, grid: Expr, mode: int, padding: int, aligns: bool) -> Expr:
    wide = "float64" if out.dtype == "float64" else "float32"
    method = ("bilinear", "nearest", "bicubic")[mode]
    border = ("zeros", "border", "reflection")[padding]
    points = build.permute(cast(grid, wide), [0, 3, 1, 2])
    y = op.image.grid_sample(cast(x, wide), points, method, "NCHW", border, aligns)
    return cast(y, out.dtype)


def _ignores_scale(method: resampling.Method, length: Extent, size: Extent) -> bool:
    """PyTorch's shortcuts, which a scale near 1 or 2 takes as well."""
    if method.coordinates == "asymmetric" and compat.provably_equal(2 * length, size):
        return True
    copies = method.coordinates == "asymmetric" or method.mode == "linear" or method.antialias
    return copies and compat.provably_equal(length, size)


for _names, _method in {
    "upsample_nearest#d": resampling.Method("nearest", "asymmetric"),
    "_upsample_nearest_exact#d": resampling.Method("nearest", "tf_half_pixel_for_nn"),
    "upsample_linear1d upsample_bilinear2d upsample_trilinear3d": resampling.Method(
        "linear", "half_pixel"
    ),
    "upsample_bicubic2d": resampling.Method("cubic", "half_pixel"),
    "_upsample_bilinear2d_aa": resampling.Method("linear", "half_pixel", "floor", 0, True, True),
    "_upsample_bicubic2d_aa": resampling.Method("cubic", "half_pixel", "floor", -0.5, True, True),
}.items():
    for _rank in "123":
        converts(_names.replace("#", _rank))(functools.partial(_upsample, _method))
