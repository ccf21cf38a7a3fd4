"""What the plugin takes from a module, what it leaves, and the workload that results."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral

import tvm
from tvm import relax

from tvm_cudnn import _core
from tvm_cudnn._folder import workload_text
from tvm_cudnn._text import printable
from tvm_cudnn.relax.ir import compat
from tvm_cudnn.relax.ir.blocks import check_module, functions_of, inputs_and_weights
from tvm_cudnn.relax.offload.calls import OffloadedCall, calls_in
from tvm_cudnn.relax.offload.kernels import Kernel, kernels_in
from tvm_cudnn.relax.offload.leftovers import Leftover, left_to_tvm
from tvm_cudnn.relax.offload.transform import OffloadConvolutions
from tvm_cudnn.relax.rules import quantized


@dataclass(frozen=True)
class OffloadReport:
    offloaded: list[OffloadedCall]
    left_to_tvm: list[Leftover]
    _inputs: list[relax.Var] = field(repr=False, compare=False)
    _module: tvm.IRModule = field(default_factory=tvm.IRModule, repr=False, compare=False)
    _architecture: int = field(default=90, repr=False, compare=False)

    @functools.cached_property
    def calls(self) -> list[OffloadedCall]:
        """As `offloaded`, but with each chain in place of its members."""
        return list(calls_in(self._module)) or self.offloaded

    @functools.cached_property
    def kernels(self) -> list[Kernel]:
        """All that a GPU runs beside the convolutions, in order."""
        return list(kernels_in(self._module, self._architecture))

    @property
    def layout_changes(self) -> list[Kernel]:
        return [kernel for kernel in self.kernels if kernel.changes_layout]

    @property
    def in_floating_point(self) -> dict[str, str]:
        """For each layer of a quantized model that does not run in 8 bits, why."""
        notes = (each.attrs.get(quantized.REASONS, {}) for _, each in functions_of(self._module))
        return {str(layer): str(why) for each in notes for layer, why in each.items()}

    def workload(self, **sizes: int | Sequence[int]) -> str:
        """A workload file with each distinct problem that the compiled module poses.

        Symbolic extents need values: by their own names (`n=32`), or through the shapes of the
        inputs that hold them (`x=(32, 3, 224, 224)`).
        """
        values = self._values(sizes)
        layers = []
        for call in self.calls:
            if missing := sorted(call.symbols() - set(values)):
                raise ValueError(
                    f"the symbolic extents {', '.join(missing)} need values, or give the shape of"
                    " each input that holds them"
                )
            text = call.problem(lambda extent: compat.substitute(extent, values))
            name = f"{call.function}.{call.members[0].variable}"
            layers.append((name, _core.Problem.parse(text)))
        return workload_text(layers)

    def __str__(self) -> str:
        lines = [f"Offloaded: {len(self.offloaded)}", *(f"  {call}" for call in self.offloaded)]
        if chains := [call for call in self.calls if len(call.members) > 1]:
            lines += [f"Chains among them: {len(chains)}"]
            lines += [f"  {call.function}: {printable(call.variable)}" for call in chains]
        lines += [f"Left to TVM: {len(self.left_to_tvm)}", *(f"  {x}" for x in self.left_to_tvm)]
        if reasons := self.in_floating_point:
            lines += [f"In floating point: {len(reasons)}"]
            lines += [f"  {printable(layer)}: {why}" for layer, why in reasons.items()]
        lines += [f"Other kernels: {len(self.kernels)}", *(f"  {x}" for x in self.kernels)]
        return "\n".join([*lines, f"Layout changes among them: {len(self.layout_changes)}"])

    def _values(self, sizes: Mapping[str, int | Sequence[int]]) -> dict[str, int]:
        shapes = {compat.name_of(var): compat.extents_of(var) for var in self._inputs}
        extents = [extent for shape in shapes.values() for extent in shape]
        symbols = {compat.name_of(var) for extent in extents for var in compat.symbols_in(extent)}
        symbols = symbols.union(*(call.symbols() for call in self.offloaded))
        values: dict[str, int] = {}
        for name, size in sizes.items():
            if isinstance(size, Sequence) and name in shapes:
                pairs = _match(name, shapes[name], size)
            elif name in symbols:
                pairs = [(name, _checked(name, size))]
            else:
                raise ValueError(
                    f"{name}={size} is neither a symbolic extent's value nor an input's shape. The"
                    f" extents are {sorted(symbols)}, and the inputs {list(shapes)}"
                )
            for symbol, value in pairs:
                if values.setdefault(symbol, value) != value:
                    raise ValueError(f"{symbol} cannot be both {values[symbol]} and {value}")
        return values


def offload_report(mod: tvm.IRModule) -> OffloadReport:
    """Describes `mod` as OffloadConvolutions leaves it. Call it before or after that pass.

    It is for the architecture of the enclosing `with target:` block, or else for sm_90.
    """
    check_module(mod)
    return report_on(mod, OffloadConvolutions()(mod))


def report_on(mod: tvm.IRModule, offloaded: tvm.IRModule) -> OffloadReport:
    """`offloaded` is what OffloadConvolutions made of `mod`."""
    inputs = [
        var
        for _, function in functions_of(mod)
        for var in inputs_and_weights(function)[0]
        if compat.has_shape(var)
    ]
    members = [member for call in calls_in(offloaded) for member in call.members]
    architecture = compat.current_architecture() or 90
    return OffloadReport(members, left_to_tvm(mod), inputs, offloaded, architecture)


def _match(name: str, shape: list[compat.Extent], sizes: Sequence[int]) -> list[tuple[str, int]]:
    pairs = [(extent, _checked(name, size)) for extent, size in zip(shape, sizes, strict=False)]
    if len(shape) != len(sizes) or any(isinstance(e, int) and e != size for e, size in pairs):
        expected = ", ".join(map(compat.text_of, shape))
        raise ValueError(f"{name} has the shape ({expected}), so it cannot be {tuple(sizes)}")
    return [(compat.name_of(e), size) for e, size in pairs if isinstance(e, relax.Var)]


def _checked(name: str, size: object) -> int:
    if not isinstance(size, Integral) or int(size) < 1:
        raise ValueError(f"an extent must be a positive integer, but {name} has {size!r}")
    return int(size)
