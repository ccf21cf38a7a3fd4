"""Families of Relax operators that several rules treat alike."""

from tvm import relax

from tvm_cudnn.relax.ir import compat

# Elementwise operators whose result is about as large as their operands.
BOUNDED = (
    *("add", "subtract", "multiply", "divide", "maximum", "minimum", "negative", "abs", "clip"),
    *("sigmoid", "tanh", "erf", "nn.relu", "nn.leakyrelu", "nn.silu", "nn.gelu", "nn.gelu_tanh"),
)
ELEMENTWISE = (
    *BOUNDED,
    *("astype", "where", "power", "square", "sqrt", "rsqrt", "exp", "log", "sin", "cos", "sign"),
    *("floor", "ceil", "round", "trunc", "nn.softplus", "nn.selu", "isnan", "isinf", "isfinite"),
    *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"),
    *("logical_and", "logical_or", "logical_not", "zeros_like", "ones_like"),
)
REDUCTIONS = ("mean", "sum", "max", "min", "prod", "variance", "std")
MAX_POOLS = tuple(f"nn.max_pool{rank}d" for rank in (1, 2, 3))
ADAPTIVE_POOLS = tuple(f"nn.adaptive_avg_pool{rank}d" for rank in (1, 2, 3))
AVERAGE_POOLS = (*(f"nn.avg_pool{rank}d" for rank in (1, 2, 3)), *ADAPTIVE_POOLS)
RESIZES = ("image.resize2d", "image.resize3d")
NORMS = ("nn.layer_norm", "nn.group_norm", "nn.instance_norm", "nn.rms_norm")
ATTENTION = ("nn.attention", "nn.attention_bias")
ATTENTION_CALL, MATMUL_CALL = "tvm_cudnn.attention", "tvm_cudnn.matmul"
REQUIRE_CALL = "tvm_cudnn.require"


def callee_of(value: relax.Expr) -> str | None:
    """The packed function that a destination-passing call names."""
    is_packed = compat.operator_of(value) == "call_dps_packed"
    return getattr(value.args[0], "global_symbol", None) if is_packed else None


def is_requirement(value: relax.Expr) -> bool:
    """A call that fails with its second argument as the message, unless its first is true."""
    is_call = isinstance(value, relax.Call) and isinstance(value.op, relax.ExternFunc)
    return is_call and value.op.global_symbol == REQUIRE_CALL
