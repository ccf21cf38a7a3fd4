"""The operations that a formula may use, under TVM's names, and the CUDA of each."""

from tvm_cudnn.relax.schedules.nodes import Node

_INFIX = {
    **{"Add": "+", "Sub": "-", "Mul": "*", "Mod": "%", "and": "&&", "or": "||"},
    **{"LT": "<", "LE": "<=", "GT": ">", "GE": ">=", "EQ": "==", "NE": "!="},
    **{"BitwiseAnd": "&", "BitwiseOr": "|", "BitwiseXor": "^", "LShift": "<<", "RShift": ">>"},
}
# These come from libdevice by name, since fast math replaces some with forms that are wrong for
# negative bases, large angles, or arguments near 1. Each has its number of operands.
LIBRARY = {
    **dict.fromkeys(("exp", "exp2", "exp10", "log", "log2", "log10", "log1p", "erf", "tanh"), 1),
    **dict.fromkeys(("sin", "cos", "tan", "asin", "acos", "atan"), 1),
    **dict.fromkeys(("sinh", "cosh", "asinh", "acosh", "atanh"), 1),
    **dict.fromkeys(("floor", "ceil", "trunc", "nearbyint", "fabs", "rsqrt"), 1),
    **dict.fromkeys(("pow", "atan2", "hypot", "copysign", "fmod"), 2),
}
OPERATIONS = {
    **{name: f"{{0}} {sign} {{1}}" for name, sign in _INFIX.items()},
    **{name: f"__nv_{name}{{f}}({{0}}{', {1}' * (count - 1)})" for name, count in LIBRARY.items()},
    "round": "__nv_nearbyint{f}({0})",
    "sqrt": "square_root({0})",
    "sigmoid": "sigmoid({0})",
    "isnan": "{0} != {0}",
    "Div": "divide({0}, {1})",
    "nearest_quotient": "nearest_quotient({0}, {1})",
    "FloorDiv": "floor_divide({0}, {1})",
    "FloorMod": "floor_remainder({0}, {1})",
    "Max": "larger({0}, {1})",
    "Min": "smaller({0}, {1})",
    "not": "!{0}",
    "BitwiseNot": "~{0}",
    "select": "{0} ? {1} : {2}",
    "convert": "{0}",
    "integer": "{0}",
    "is_negative": "{0} < 0",
    "to_float8_e4m3fn": "float(Float8({0}))",
    "to_float16": "float(Half({0}))",
    "to_bfloat16": "float(BFloat16({0}))",
}
_BY_TYPE = {
    ("sqrt", "float64"): "sqrt({0})",
    ("sigmoid", "float64"): "1 / (1 + __nv_exp(-{0}))",
    ("BitwiseNot", "bool"): "!{0}",
    ("Mod", "float32"): OPERATIONS["fmod"],
    ("Mod", "float64"): OPERATIONS["fmod"],
}
_STEPS = (
    *("floor", "ceil", "trunc", "nearbyint", "round", "nearest_quotient"),
    *("fmod", "Mod", "EQ", "NE"),
)
_COSTS = {**dict.fromkeys((*LIBRARY, "sqrt"), 6), "sigmoid": 4, "Div": 2, "branch": 1}
_COSTS |= {"nearest_quotient": 8}
_COSTS |= dict.fromkeys(("convert", "to_float16", "to_bfloat16", "fabs"), 0)


def text_of(node: Node, operands: list[str], may_approximate: bool) -> str:
    """An approximate quotient is within two units of float32's last place."""
    template = _BY_TYPE.get((node.op, node.dtype), OPERATIONS[node.op])
    if may_approximate and (node.op, node.dtype) == ("Div", "float32"):
        template = "__fdividef({0}, {1})"
    return template.format(*operands, f="f" * (node.dtype == "float32"))


def is_discontinuous(node: Node) -> bool:
    """Whether a change in the last digit of an operand can make it step."""
    is_step = node.op in _STEPS or (node.op == "convert" and not node.dtype.startswith("float"))
    return is_step and node.args[0].dtype.startswith("float")


def cost_of(node: Node) -> int:
    """In additions, roughly."""
    return _COSTS.get(node.op, int(node.op in OPERATIONS))
