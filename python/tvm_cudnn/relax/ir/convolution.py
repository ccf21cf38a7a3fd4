"""Which Relax convolutions the runtime can take, and how their attributes read as a spec."""

import math
from collections.abc import Iterable, Mapping

from tvm import relax

from tvm_cudnn import _core
from tvm_cudnn.relax.ir import compat, quantization

FORWARD_OPS = ("nn.conv1d", "nn.conv2d", "nn.conv3d")
OPS = (*FORWARD_OPS, *(f"{op}_transpose" for op in FORWARD_OPS))
FORWARD, BACKWARD_DATA = "tvm_cudnn.conv.forward", "tvm_cudnn.conv.backward_data"
CHAIN = "tvm_cudnn.chain.forward"
# Longer sums may overflow int32, where Relax wraps and the runtime saturates.
MOST_INTEGER_TERMS = 2**31 // (255 * 128)


def is_convolution(value: relax.Expr) -> bool:
    return compat.operator_of(value) in OPS


def is_transposed(conv: relax.Call) -> bool:
    return compat.operator_of(conv) not in FORWARD_OPS


def can_offload(value: relax.Expr) -> bool:
    return is_convolution(value) and obstacle(value) is None


def obstacle(conv: relax.Call) -> str | None:
    """Why the runtime cannot take this convolution in any layout, or None when it can."""
    if not all(map(compat.has_shape, (*conv.args, conv))):
        return "a shape is unknown at compile time; give it symbolic extents with match_cast"
    if min(conv.attrs.padding) < 0:
        return f"the padding {tuple(conv.attrs.padding)} is negative"
    for tensor, layout in zip((*conv.args, conv), layouts_of(conv), strict=True):
        if len(layout) != len(conv.attrs.strides) + 2:
            return f"the layout {layout} splits an axis"
        for letter, extent in zip(layout, compat.extents_of(tensor), strict=True):
            if letter != "N" and compat.is_zero(extent):
                return f"the {letter} axis of a {layout} tensor is empty"
    if sums_bytes(conv, layouts_of(conv)[1].index("O")):
        return None
    x, w, y = map(compat.dtype_of, (*conv.args, conv))
    for role, dtype in (("data", x), ("filter", w), ("output", y)):
        if dtype not in compat.FLOAT_TYPES:
            names = ", ".join(compat.FLOAT_TYPES)
            return f"the {role} type {dtype or '(unknown)'} is none of {names}"
    return None


def sums_bytes(product: relax.Call, output_axis: int) -> bool:
    """Whether it sums FP8 into float32, or 8-bit integers into an int32 that cannot overflow."""
    x, w, y = map(compat.dtype_of, (*product.args, product))
    shape = compat.extents_of(product.args[1])
    if compat.FLOAT8 in (x, w):
        return (x, y) == (w, "float32")
    if x not in quantization.TYPES or (w, y) != ("int8", "int32"):
        return False
    is_fixed = all(isinstance(extent, int) for extent in shape)
    return is_fixed and math.prod(shape) <= shape[output_axis] * MOST_INTEGER_TERMS


def layouts_of(conv: relax.Call) -> tuple[str, str, str]:
    return str(conv.attrs.data_layout), str(conv.attrs.kernel_layout), str(conv.attrs.out_layout)


def runtime_layouts(conv: relax.Call, channels_last: bool) -> tuple[str, str, str]:
    """The layouts of the data, filter and output in one of the runtime's two forms."""
    space = "DHW"[-len(conv.attrs.strides) :]
    outer, inner = "IO" if is_transposed(conv) else "OI"
    if channels_last:
        return f"N{space}C", f"{outer}{space}{inner}", f"N{space}C"
    return f"NC{space}", f"{outer}{inner}{space}", f"NC{space}"


def channel_axis(conv: relax.Call) -> int:
    return str(conv.attrs.out_layout).index("C")


def packed_function(conv: relax.Call) -> str:
    return BACKWARD_DATA if is_transposed(conv) else FORWARD


def spec(conv: relax.Call, epilogue: Iterable[str], pad_value: int = 0) -> str:
    """The packed function's first argument.

    The output's shape implies a transposed convolution's output_padding, which Relax keeps below
    the stride.
    """
    attrs = conv.attrs
    rank = len(attrs.strides)
    # Relax lists every leading pad, then every trailing one.
    pads = (f"{attrs.padding[axis]}:{attrs.padding[rank + axis]}" for axis in range(rank))
    fields = {
        "stride": per_axis(attrs.strides),
        "pad": per_axis(pads),
        "pad_value": str(pad_value or ""),
        "dilation": per_axis(attrs.dilation),
        "groups": str(attrs.groups),
        "layout": str(attrs.data_layout),
        "epilogue": "+".join(epilogue),
        "prepared": "true" if compat.is_constant(conv.args[1]) else "",
        "recurs": "true" if all(isinstance(each, int) for each in compat.extents_of(conv)) else "",
    }
    return " ".join(f"{key}={value}" for key, value in fields.items() if value)


def fields_of(spec: str) -> dict[str, str]:
    return dict(pair.split("=") for pair in spec.split())


def operand_roles(fields: Mapping[str, str]) -> list[str]:
    """What each tensor after a call's filter is to its prologue or its epilogue."""
    before = (f"in_{role}" for role in _core.epilogue_operands(fields.get("prologue", "")))
    return [*before, *_core.epilogue_operands(fields.get("epilogue", ""))]


def per_axis(values: Iterable[object]) -> str:
    return "x".join(map(str, values))
