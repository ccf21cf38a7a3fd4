"""Reads the plugin's calls back out of a module, as the problems that they pose at run time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import tvm
from tvm import relax

from tvm_cudnn import _core
from tvm_cudnn._text import printable
from tvm_cudnn.relax.ir import compat, convolution, names, operators
from tvm_cudnn.relax.ir.blocks import blocks_of, functions_of

_PASSES = {convolution.FORWARD: "forward", convolution.BACKWARD_DATA: "backward_data"}


@dataclass(frozen=True)
class OffloadedCall:
    function: str
    variable: str
    _call: relax.Call = field(repr=False, compare=False)

    @property
    def fused(self) -> str:
        """The epilogue, such as "bias+relu", or "" if there is none."""
        return self._spec().get("epilogue", "")

    def symbols(self) -> set[str]:
        tensors = (*self._call.args[1].fields[1:], self._call)
        extents = (extent for tensor in tensors for extent in compat.extents_of(tensor))
        return {compat.name_of(var) for extent in extents for var in compat.symbols_in(extent)}

    def problem(self, spell: Callable[[compat.Extent], object]) -> str:
        """The problem's text, with each extent as `spell` gives it."""
        source, w, *operands = self._call.args[1].fields[1:]
        spec, name = self._spec(), _PASSES[self._call.args[0].global_symbol]
        spec.pop("recurs", None)
        # A problem's x and y are the forward convolution's in every pass.
        x, y = (source, self._call) if name == "forward" else (self._call, source)
        axis = spec.get("layout", "NC").index("C")
        (n, c, size), (_, k, _), (_, _, window) = (_parts(t, axis, spell) for t in (x, y, w))
        fields = {"n": n, "c": c, "k": k, "size": size, "filter": window, **spec, "pass": name}
        fields |= {"dtype": compat.dtype_of(source), "out_dtype": compat.dtype_of(self._call)}
        roles = convolution.operand_roles(spec)
        fields |= {
            f"{role}_dtype": compat.dtype_of(t) for role, t in zip(roles, operands, strict=True)
        }
        return " ".join(f"{key}={value}" for key, value in fields.items())

    def __str__(self) -> str:
        text = self.problem(_symbolic) if self.symbols() else _core.Problem.parse(self.problem(int))
        return f"{self.function}: {printable(self.variable)}: {text}"

    def _spec(self) -> dict[str, str]:
        return convolution.fields_of(self._call.args[1].fields[0].value)


def calls_in(mod: tvm.IRModule) -> Iterator[OffloadedCall]:
    for name, function in functions_of(mod):
        for binding in (each for block in blocks_of(function).blocks for each in block.bindings):
            if operators.callee_of(binding.value) in _PASSES:
                yield OffloadedCall(name.name_hint, names.layer_of(binding.var), binding.value)


def _parts(
    tensor: relax.Expr, channel_axis: int, spell: Callable[[compat.Extent], object]
) -> tuple[str, str, str]:
    extents = [str(spell(extent)) for extent in compat.extents_of(tensor)]
    channels = extents.pop(channel_axis)
    return extents[0], channels, convolution.per_axis(extents[1:])


def _symbolic(extent: compat.Extent) -> str:
    if isinstance(extent, int):
        return str(extent)
    return f"({compat.text_of(extent)})"
