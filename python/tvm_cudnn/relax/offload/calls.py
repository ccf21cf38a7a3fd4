"""Reads the plugin's calls back out of a module, as the problems that they pose at run time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import tvm
from tvm import relax

from tvm_cudnn import _core
from tvm_cudnn._text import printable
from tvm_cudnn.relax.ir import compat, convolution, names, operators
from tvm_cudnn.relax.ir.blocks import blocks_of, functions_of

PASSES = {convolution.FORWARD: "forward", convolution.BACKWARD_DATA: "backward_data"}
# It stands between a chain's members, in its text and in its name.
BETWEEN = " | "

Spell = Callable[[compat.Extent], object]


@dataclass(frozen=True)
class OffloadedCall:
    """A convolution, or a chain of them."""

    function: str
    variable: str
    _call: relax.Call = field(repr=False, compare=False)
    _text: str = field(default="", repr=False)  # Of a chain or a member, whose extents are fixed.

    @property
    def fused(self) -> str:
        """The epilogue, such as "bias+relu", or "" if there is none."""
        text = self._text.split(BETWEEN)[-1] or self._call.args[1].fields[0].value
        return convolution.fields_of(text).get("epilogue", "")

    @property
    def members(self) -> list["OffloadedCall"]:
        if BETWEEN not in self._text:
            return [self]
        problems = _core.Chain.parse(self._text).members
        layers = self.variable.split(BETWEEN)
        layers = layers if len(layers) == len(problems) else [self.variable] * len(problems)
        pairs = zip(layers, problems, strict=True)
        return [OffloadedCall(self.function, name, self._call, str(each)) for name, each in pairs]

    def symbols(self) -> set[str]:
        tensors = (*self._call.args[1].fields[1:], *results_of(self._call))
        extents = (extent for tensor in tensors for extent in compat.extents_of(tensor))
        return {compat.name_of(var) for extent in extents for var in compat.symbols_in(extent)}

    def problem(self, spell: Spell) -> str:
        """The problem's text, with each extent as `spell` gives it."""
        if self._text:
            return self._text
        spec, *tensors = self._call.args[1].fields
        callee, fields = self._call.args[0].global_symbol, convolution.fields_of(spec.value)
        return problem_text(callee, fields, [*tensors, *results_of(self._call)], spell)

    def __str__(self) -> str:
        text = self.problem(_symbolic) if self.symbols() else _core.Problem.parse(self.problem(int))
        return f"{self.function}: {printable(self.variable)}: {text}"


def calls_in(mod: tvm.IRModule) -> Iterator[OffloadedCall]:
    for name, function in functions_of(mod):
        for binding in (each for block in blocks_of(function).blocks for each in block.bindings):
            call, callee = binding.value, operators.callee_of(binding.value)
            if callee in PASSES or callee == convolution.CHAIN:
                text = "" if callee in PASSES else call.args[1].fields[0].value
                yield OffloadedCall(name.name_hint, names.layer_of(binding.var), call, text)


def results_of(call: relax.Call) -> list[relax.Var]:
    """A variable of the type of each."""
    return [relax.Var("result", ty) for ty in getattr(call.ty, "fields", [call.ty])]


def problem_text(
    callee: str, spec: Mapping[str, str], tensors: Sequence[relax.Expr], spell: Spell
) -> str:
    """`tensors` are the call's arguments, and then its results."""
    source, w, *operands, result = tensors
    # A problem's x is the forward convolution's in every pass.
    x = source if callee == convolution.FORWARD else result
    axis = spec.get("layout", "NC").index("C")
    (n, c, size), (k, _, window) = (_parts(each, axis, spell) for each in (x, w))
    fields = {"n": n, "c": c, "k": k, "size": size, "filter": window, **spec}
    fields.pop("recurs", None)
    fields |= {"pass": PASSES[callee], "dtype": compat.dtype_of(source)}
    fields["out_dtype"] = compat.dtype_of(result)
    roles = [*convolution.operand_roles(spec), *["statistics"] * ("statistics" in spec)]
    for role, tensor in zip(roles, operands, strict=True):
        fields[f"{role}_dtype"] = compat.dtype_of(tensor)
        if role.startswith("in_") and compat.extents_of(tensor)[0] != 1:
            fields["per_sample"] = "true"
    return " ".join(f"{key}={value}" for key, value in fields.items())


def _parts(tensor: relax.Expr, channel_axis: int, spell: Spell) -> tuple[str, str, str]:
    extents = [str(spell(extent)) for extent in compat.extents_of(tensor)]
    channels = extents.pop(channel_axis)
    return extents[0], channels, convolution.per_axis(extents[1:])


def _symbolic(extent: compat.Extent) -> str:
    if isinstance(extent, int):
        return str(extent)
    return f"({compat.text_of(extent)})"
