"""Finds a PReLU that a graph spells as a choice."""

from tvm import relax
from tvm.relax import op

from tvm_cudnn.relax.ir import compat
from tvm_cudnn.relax.ir.rewriter import Graph, rule
from tvm_cudnn.relax.rules.views import reshape


@rule("where")
def recognize(graph: Graph, call: relax.Call) -> relax.Expr | None:
    """where(x > 0, x, x * slope), with one slope for each position along one axis."""
    test = graph.producer(call.args[0], "greater", "greater_equal", "less", "less_equal")
    if test is None or compat.number_of(test.args[1]) != 0:
        return None
    x = test.args[0]
    above, below = call.args[1:] if "greater" in compat.operator_of(test) else call.args[:0:-1]
    product = graph.producer(below, "multiply")
    if not above.same_as(x) or product is None or not any(a.same_as(x) for a in product.args):
        return None
    slope = product.args[int(product.args[0].same_as(x))]
    if not compat.has_shape(slope) or not compat.has_shape(x):
        return None
    extents, whole = compat.extents_of(slope), compat.extents_of(x)
    axes = [
        axis - len(extents) for axis, n in enumerate(extents) if not compat.same_shape([n], [1])
    ]
    if len(axes) != 1 or len(extents) > len(whole) or compat.dtype_of(x) not in compat.FLOAT_TYPES:
        return None
    if not compat.same_shape([extents[axes[0]]], [whole[axes[0]]]):
        return None
    return op.nn.prelu(x, reshape(graph, slope, [whole[axes[0]]]), len(whole) + axes[0])
