"""Turns the options and shapes of a Python call into a packed call, once. It sees no array."""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import tvm_ffi

from tvm_cudnn import _arrays, _core
from tvm_cudnn._geometry import Axes, Axis, Padding, integer, integers, read_axes, sizes

# For each Python function: its pass, its two inputs, and the one argument that only it has.
FUNCTIONS = {
    "conv": ("forward", "x", "w", "pad_value"),
    "conv_transpose": ("backward_data", "x", "w", "output_padding"),
    "conv_backward_data": ("backward_data", "dy", "w", "input_shape"),
    "conv_backward_filter": ("backward_filter", "dy", "x", "filter_shape"),
}
_EPILOGUE_OPERANDS = ("scale", "bias", "residual", "slope")
_ARGUMENTS = ("first", "second", *_EPILOGUE_OPERANDS, "out")


@dataclass(frozen=True, slots=True, eq=False)
class Call:
    """A Python function with its options."""

    function: str
    packed: tvm_ffi.Function
    names: tuple[str, ...]  # Of the arrays, in the packed function's order.
    arrange: Callable[[tuple[Any, ...]], tuple[Any, ...]]  # Picks those arrays from _ARGUMENTS.
    dtype: str | None
    spec: str | None  # None if it takes the shapes to write it, or to check the result's.
    keys: str  # The part of the spec that no shape changes.
    channels_last: bool
    extra: Any
    groups: int
    window: tuple[Axes, Padding, Axes]


def _word(name: str, value: object) -> str:
    """A value for the spec, where an equals sign would start another key."""
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a string, not {value!r}")
    if "=" in value:
        raise ValueError(f"{name} cannot be {value!r}")
    return "".join(value.split())


def _layout(layout: str | None, rank: int) -> str:
    first, last = "NC" + "DHW"[-rank:], "N" + "DHW"[-rank:] + "C"
    layout = first if layout is None else _word("layout", layout).upper()
    if layout not in (first, last):
        raise ValueError(f"layout must be {first} or {last} for {rank + 2} axes, not {layout!r}")
    return layout


def _epilogue(
    epilogue: str | None, activation: str | None, given: list[str], factor: float | None
) -> tuple[str, list[str]]:
    """The epilogue's text, and the names of its arrays in order."""
    if epilogue is not None and activation is not None:
        raise ValueError("give either epilogue or activation, not both")
    if epilogue is None:
        word = "none" if activation is None else _word("activation", activation)
        last = [] if word.lower() in ("none", "") else [word]
        try:
            _core.epilogue_operands("".join(last))
        except ValueError as error:
            raise ValueError(str(error).replace("epilogue", "activation", 1)) from None
        epilogue = "+".join([*(name for name in given if name != "slope"), *last])
    text = _word("epilogue", epilogue).lower() or "none"
    names = _core.epilogue_operands(text)
    if set(names) != set(given):
        raise ValueError(f"epilogue {text!r} needs {names}, but {given} were given")
    if factor is not None:
        text = "+".join(f"scale({factor!r})" if s == "scale" else s for s in text.split("+"))
        names.remove("scale")
    return text, names


def _spec(axes: list[Axis], size: Sequence[int], keys: str) -> str:
    pads = [f"{before}:{after}" for before, after in map(Axis.pads, axes, size)]
    return (
        f"stride={'x'.join(str(axis.stride) for axis in axes)} pad={'x'.join(pads)} "
        f"dilation={'x'.join(str(axis.dilation) for axis in axes)} {keys}"
    )


def check_ranks(function: str, first: int, second: int) -> None:
    _, first_name, second_name, _ = FUNCTIONS[function]
    if not 3 <= first <= 5:
        raise ValueError(f"{first_name} has {first} axes, not 3, 4 or 5")
    if second != first:
        raise ValueError(f"{second_name} has {second} axes, but {first_name} has {first}")


@functools.lru_cache(maxsize=1024, typed=True)
def describe(
    function: str,
    ndim: int,
    extra: Any,
    stride: Axes,
    padding: Padding,
    dilation: Axes,
    groups: int,
    layout: str | None = None,
    accumulate: object = None,
    out_dtype: object = None,
    activation: str | None = None,
    epilogue: str | None = None,
    scale: bool | float = False,
    bias: bool = False,
    residual: bool = False,
    slope: bool = False,
) -> Call:
    """The last four say whether that array is given, except that `scale` may be a number."""
    check_ranks(function, ndim, ndim)
    pass_name, *inputs, extra_name = FUNCTIONS[function]
    if extra_name.endswith("shape"):
        if not isinstance(extra, list | tuple):
            raise TypeError(f"{extra_name} must be a tuple of integers, not {extra!r}")
        extra = integers(extra_name, extra, ndim, lowest=0)
    axes = read_axes([1] * (ndim - 2), stride, padding, dilation)
    groups, layout = integer("groups", groups, lowest=1), _layout(layout, ndim - 2)
    flags = zip(_EPILOGUE_OPERANDS, (scale, bias, residual, slope), strict=True)
    given = [name for name, flag in flags if flag is not False]
    factor = None if isinstance(scale, bool) else scale
    steps, operands = _epilogue(epilogue, activation, given, factor)
    keys = f"groups={groups} layout={layout} epilogue={steps}"
    if function == "conv" and integer("pad_value", extra, lowest=-128):
        keys += f" pad_value={int(extra)}"
    if accumulate is not None:
        keys += f" accumulate={_word('accumulate', _arrays.dtype_name(accumulate))}"
    is_fixed = function == "conv" and axes[0].pad is not None
    return Call(
        function=function,
        packed=tvm_ffi.get_global_func(f"tvm_cudnn.conv.{pass_name}"),
        names=(*inputs, *operands, "out"),
        arrange=operator.itemgetter(*map(_ARGUMENTS.index, ["first", "second", *operands, "out"])),
        dtype=None if out_dtype is None else _core.parse_dtype(_arrays.dtype_name(out_dtype)),
        spec=_spec(axes, [1] * len(axes), keys) if is_fixed else None,
        keys=keys,
        channels_last=layout.endswith("C"),
        extra=extra,
        groups=groups,
        window=(stride, padding, dilation),
    )


@functools.lru_cache(maxsize=4096)
def bind(call: Call, first: Sequence[int], second: Sequence[int]) -> tuple[str, tuple[int, ...]]:
    """The spec, and the result's shape, for inputs of these shapes."""
    check_ranks(call.function, len(first), len(second))
    shapes = [first, second, *([call.extra] if "backward" in call.function else [])]
    ordered = [[s[0], s[-1], *s[1:-1]] if call.channels_last else list(s) for s in shapes]
    axes, size, result = sizes(call.function, ordered, call.extra, call.groups, *call.window)
    shape = [result[0], *result[2:], result[1]] if call.channels_last else result
    return _spec(axes, size, call.keys), tuple(shape)


def _frozen(value: Sequence[Any]) -> tuple[Any, ...]:
    return tuple([_frozen(v) if type(v) in (list, tuple) else v for v in value])


def describe_unhashable(*arguments: Any) -> Call:
    """`describe` for lists, and for other values that cannot be keys of its cache."""
    frozen = _frozen(arguments)
    try:
        hash(frozen)
    except TypeError:
        return describe.__wrapped__(*frozen)
    return describe(*frozen)
