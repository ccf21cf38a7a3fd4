"""One walk over a Relax function: its binding blocks, and how often each variable is read."""

from collections import Counter
from dataclasses import dataclass, field

import tvm
from tvm import relax

from tvm_cudnn.relax.ir import compat, operators

# The marks of a function that a fusion pass or another backend has already taken.
_CLAIMS = ("Codegen", "Composite", "Primitive")
_IN_PLACE_OPS = ("call_tir_inplace", "call_inplace_packed")
_READ_ONLY_IMPURE_OPS = ("print", "assert_op")


@dataclass(frozen=True)
class Block:
    bindings: list[relax.Binding]
    # Why nothing in this block may be rewritten, if that is so.
    claim: str | None


@dataclass(frozen=True)
class Blocks:
    blocks: list[Block] = field(default_factory=list)
    uses: Counter[relax.Var] = field(default_factory=Counter)


def blocks_of(function: relax.Function) -> Blocks:
    """Covers the branches and local functions inside `function` too."""
    walk = _Walk()
    walk.visit_expr(function)
    result: Blocks = walk.result
    return result


def check_module(mod: object) -> None:
    """TVM's own error for another type says little."""
    if not isinstance(mod, tvm.IRModule):
        raise TypeError(
            f"expected an IRModule, as from_pytorch or from_onnx gives, not {type(mod).__name__}"
        )


def functions_of(mod: tvm.IRModule) -> list[tuple[relax.GlobalVar, relax.Function]]:
    check_module(mod)
    return [(name, f) for name, f in mod.functions_items() if isinstance(f, relax.Function)]


def values_of(function: relax.Function) -> list[relax.Expr]:
    """Those that no other pass has claimed."""
    blocks = (block for block in blocks_of(function).blocks if not block.claim)
    return [binding.value for block in blocks for binding in block.bindings]


def inputs_and_weights(function: relax.Function) -> tuple[list[relax.Var], list[relax.Var]]:
    params = list(function.params)
    first_weight = int(function.attrs.get("num_input", len(params)))
    return params[:first_weight], params[first_weight:]


def claim_on(function: relax.Function) -> str | None:
    for mark in _CLAIMS:
        if mark in function.attrs:
            return f"it is inside a function marked {mark}, which another pass owns"
    return None


def may_write(function: relax.Function) -> bool:
    """If so, no read may move, and no copy may become an alias."""
    return any(map(may_write_a_tensor, values_of(function)))


def may_write_a_tensor(value: relax.Expr) -> bool:
    if isinstance(value, relax.If):
        branches = value.true_branch, value.false_branch
        blocks = (block for branch in branches for block in branch.blocks)
        return any(may_write_a_tensor(b.value) for block in blocks for b in block.bindings)
    name = compat.operator_of(value)
    if name in _READ_ONLY_IMPURE_OPS or operators.is_requirement(value):
        return False
    return name in _IN_PLACE_OPS or bool(relax.analysis.contains_impure_call(value))


@relax.expr_functor.visitor
class _Walk(relax.PyExprVisitor):  # type: ignore[misc]
    def __init__(self) -> None:
        self.result = Blocks()
        self.claim: str | None = None

    def visit_function_(self, function: relax.Function) -> None:
        outer = self.claim
        self.claim = claim_on(function) or outer
        self.visit_expr(function.body)
        self.claim = outer

    def visit_seq_expr_(self, sequence: relax.SeqExpr) -> None:
        for block in sequence.blocks:
            self.result.blocks.append(Block(list(block.bindings), self.claim))
            for binding in block.bindings:
                self.visit_expr(binding.value)
        self.visit_expr(sequence.body)

    def visit_var_(self, var: relax.Var) -> None:
        self.result.uses[var] += 1

    def visit_dataflow_var_(self, var: relax.Var) -> None:
        self.result.uses[var] += 1
