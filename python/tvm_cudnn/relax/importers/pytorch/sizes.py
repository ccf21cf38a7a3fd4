"""PyTorch's symbolic sizes as TVM's expressions."""

import copy
import functools
import operator
import re
from collections.abc import Callable
from typing import Any

import sympy
import torch
from torch.export.graph_signature import InputKind
from torch.utils import _pytree as pytree
from torch.utils._sympy.printers import PythonPrinter
from tvm import relax, tirx

from tvm_cudnn.relax.ir import compat, resampling
from tvm_cudnn.relax.ir.compat import Extent

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def _real(value: Any) -> relax.Expr:
    return (
        value.astype("float64")
        if isinstance(value, relax.Expr)
        else compat.literal(value, "float64")
    )


def _whole(rounding: Callable[..., relax.Expr]) -> Callable[..., relax.Expr]:
    return lambda value: rounding(_real(value)).astype("int64")


def _chain(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: functools.reduce(function, args)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Add": _chain(operator.add),
    "Mul": _chain(operator.mul),
    "Max": _chain(tirx.max),
    "Min": _chain(tirx.min),
    "And": tirx.all,
    "Or": tirx.any,
    "Not": tirx.Not,
    "Abs": tirx.abs,
    "Identity": lambda value: value,
    "ToFloat": _real,
    "TruncToInt": lambda value: _real(value).astype("int64"),
    "RoundToInt": _whole(tirx.nearbyint),
    "CeilDiv": lambda a, b: (a + b - 1) // b,
    "OpaqueUnaryFn_sqrt": lambda value: tirx.sqrt(_real(value)),
    "FloatPow": lambda a, b: tirx.power(_real(a), _real(b)),
    "Equality": lambda a, b: tirx.all(a <= b, a >= b),
    "Unequality": lambda a, b: tirx.any(a < b, a > b),
    "StrictLessThan": operator.lt,
    "LessThan": operator.le,
    "StrictGreaterThan": operator.gt,
    "GreaterThan": operator.ge,
    **dict.fromkeys(("FloorDiv", "CleanDiv"), operator.floordiv),
    **dict.fromkeys(("Mod", "PythonMod"), operator.mod),
    **dict.fromkeys(("IntTrueDiv", "FloatTrueDiv"), lambda a, b: _real(a) / _real(b)),
    **dict.fromkeys(("FloorToInt", "floor"), _whole(tirx.floor)),
    **dict.fromkeys(("CeilToInt", "ceiling"), _whole(tirx.ceil)),
}


class Sizes:
    def __init__(self) -> None:
        self._symbols: dict[sympy.Symbol, Extent] = {}
        self._examples: dict[str, int] = {}
        self._multiples: list[tuple[relax.Expr, str]] = []
        self._texts: dict[str, str] = {}

    def declare(self, size: Any, name: str) -> Extent:
        """An input's extent. TVM binds only plain symbols, so n is solved from a derived 8 * n."""
        formula = size.node.expr if isinstance(size, torch.SymInt) else sympy.Integer(size)
        if not (unknown := formula.free_symbols - self._symbols.keys()):
            return self.of(size)
        root = unknown.pop()
        factor, offset = int(formula.coeff(root)), int(formula.subs(root, 0))
        extent = compat.symbol(str(root))
        self._symbols[root] = compat.simplified((extent - offset) // factor)
        rest = f"({name} - {offset})" if offset else name
        self._texts[str(root)] = rest if factor == 1 else f"({rest} // {factor})"
        self._multiples.append(((extent - offset) % factor < 1, f"{rest} % {factor} == 0"))
        if size.node.hint is not None:
            self._examples[str(root)] = int(size.node.hint)
        return extent

    def of(self, value: Any) -> Any:
        """A number, or an expression of the inputs' extents."""
        return self.formula(value.node.expr) if isinstance(value, SYMBOLIC) else value

    def formula(self, formula: Any) -> Any:
        if formula.is_Symbol:
            if formula not in self._symbols:
                raise ValueError("a size or a number depends on a tensor's values")
            return self._symbols[formula]
        if formula.is_number or formula in (sympy.true, sympy.false):
            return (int if formula.is_Integer else float if formula.is_number else bool)(formula)
        name = type(formula).__name__
        if (
            name in ("TruncToInt", "FloorToInt")
            and (whole := self._rounded_down(*formula.args)) is not None
        ):
            return whole
        args = [self.formula(arg) for arg in formula.args]
        if name in ("Pow", "PowByNatural") and isinstance(args[1], int) and args[1] > 0:
            return functools.reduce(operator.mul, [args[0]] * args[1])
        if name not in _FUNCTIONS:
            raise ValueError(f"the size {formula} cannot be computed")
        if any(
            arg.is_integer is not True and not arg.is_Boolean and not arg.is_Relational
            for arg in formula.args
        ):
            args = list(map(_real, args))
        result = _FUNCTIONS[name](*args)
        return compat.simplified(result) if formula.is_integer else result

    def _rounded_down(self, product: Any) -> Extent | None:
        """An extent times a number, in integers where that is exact."""
        scale, rest = product.as_coeff_Mul()
        if type(rest).__name__ != "ToFloat" or scale <= 0 or not rest.args[0].is_nonnegative:
            return None
        return resampling.scaled(self.formula(rest.args[0]), float(scale))

    def conditions(self, assumptions: list[Any]) -> list[tuple[relax.Expr, str]]:
        """What the inputs' extents must meet for the traced graph to be the model, and its text."""
        known = (
            e for e in assumptions if e.free_symbols and e.free_symbols <= self._symbols.keys()
        )
        found = [
            *((self.formula(e), self._text(e)) for e in dict.fromkeys(known)),
            *self._multiples,
        ]
        return [each for each in found if not isinstance(compat.simplified(each[0]), int)]

    def _text(self, formula: Any) -> str:
        text = PythonPrinter().doprint(formula)
        return re.sub(r"\w+", lambda word: self._texts.get(word[0], word[0]), text)

    def agree(self, a: Extent, b: Extent) -> bool:
        """Whether two spellings have the same value for the example inputs."""
        if compat.provably_equal(a, b):
            return True
        symbols = {compat.name_of(symbol) for symbol in compat.symbols_in(a - b)}
        if not symbols <= self._examples.keys():
            return True
        return compat.substitute(a - b, self._examples) == 0


def assumptions(program: Any) -> list[Any]:
    """What tracing took for granted about the sizes. PyTorch's own lower bound of 2 is not one."""
    found = []
    for formula, bounds in program.range_constraints.items():
        found += [formula >= bounds.lower] if bounds.lower > 2 and formula.is_Symbol else []
        found += [formula <= bounds.upper] if isinstance(bounds.upper, sympy.Integer) else []
    environments = set()
    for node in program.graph.nodes:
        if node.op == "placeholder" and isinstance(value := node.meta.get("val"), torch.Tensor):
            environments |= {
                size.node.shape_env for size in value.shape if isinstance(size, torch.SymInt)
            }
        elif node.target is torch.ops.aten._assert_scalar.default and not isinstance(
            node.args[0], bool
        ):
            found.append(sympy.sympify(node.args[0].meta["val"]))
    if program._guards_code and not any(env.var_to_sources for env in environments):
        _restore_guards(program)
    return found + [env.replace(guard.expr) for env in environments for guard in env.guards]


def _restore_guards(program: Any) -> None:
    """A loaded program has them only as Python code. Running that on its inputs records them."""
    nodes = program.graph.find_nodes(op="placeholder")
    pairs = zip(nodes, program.graph_signature.input_specs, strict=True)
    inputs = [node.meta["val"] for node, spec in pairs if spec.kind is InputKind.USER_INPUT]
    program = copy.copy(program)
    # Without examples, which a file need not hold, PyTorch would leave the checks out.
    program._example_inputs = pytree.tree_unflatten(inputs, program.call_spec.in_spec)
    program.module()._guards_fn(*inputs)
