"""An exported program, compiled by TVM and run on PyTorch's tensors."""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import torch
import tvm
import tvm_ffi
from torch import Tensor
from torch.export.graph_signature import OutputKind

from tvm_cudnn import _core
from tvm_cudnn._libraries import library_of
from tvm_cudnn.deploy import runtime
from tvm_cudnn.relax import export, from_pytorch
from tvm_cudnn.relax.ir import compat

_LIBRARY = library_of(Tensor)
_turn = threading.Lock()
_last_streams: dict[torch.device, Any] = {}


@contextlib.contextmanager
def _taking_turn(x: Tensor) -> Iterator[None]:
    """All programs on a GPU share TVM's pool of memory, which knows nothing of streams."""
    with _turn, contextlib.ExitStack() as stack:
        stack.enter_context(_LIBRARY.context(x))
        if x.is_cuda:
            stack.enter_context(torch.cuda.device(x.device))
            stack.enter_context(_LIBRARY.stream_of(x))
            stream = torch.cuda.current_stream()
            if (last := _last_streams.get(x.device, stream)) != stream:
                stream.wait_stream(last)
            _last_streams[x.device] = stream
        yield


def _is_random(node: torch.fx.Node) -> bool:
    """Attention has the tag for its dropout, which the importer refuses."""
    is_tagged = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
    return is_tagged and "attention" not in str(node.target)


class Program:
    """Raises ValueError for what TVM cannot import."""

    def __init__(self, exported: torch.export.ExportedProgram, device: torch.device) -> None:
        pure = exported.run_decompositions({})
        if {spec.kind for spec in pure.graph_signature.output_specs} != {OutputKind.USER_OUTPUT}:
            raise ValueError("it writes to an input or a buffer")
        if any(map(_is_random, pure.graph.nodes)):
            raise ValueError("it draws random numbers, which must follow PyTorch's seed")
        module = from_pytorch(exported)
        self._names = list(map(compat.name_of, module["main"].params))
        # Of float32, so that PyTorch's flag for TF32 applies whatever the inputs' types are.
        self._token = torch.empty(0, dtype=torch.float32, device=device)
        arch = ""
        if device.type == "cuda":
            runtime.prepare_cuda()
            arch = "sm_{}{}".format(*torch.cuda.get_device_capability(device))
        with torch.cuda.device(device if arch else -1):
            executable, self._report = export.compiled(module, device.type, arch)
            self._machine = tvm.relax.VirtualMachine(
                executable, tvm.device(device.type, device.index or 0)
            )
        self._main = self._machine["main"]
        self._shared: list[bool] | None = None

    def prepare(self, tensors: Sequence[Tensor]) -> None:
        """Chooses the plans for these sizes. Raises if the program was not traced for them."""
        shapes = {name: tuple(x.shape) for name, x in zip(self._names, tensors, strict=True)}
        workload = self._report.workload(**shapes)
        layers = _core.parse_workload(workload, "the graph") if workload else []
        problems = [layer.problem for layer in layers]
        sizes_change = any(call.symbols() for call in self._report.offloaded)
        with _taking_turn(self._token):
            _core.choose_plans(problems, str(self._token.device), sizes_change)

    def __call__(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        tensors = [_LIBRARY.dense(x.resolve_neg()) for x in tensors]
        with _taking_turn(self._token):
            results = self._run(tensors)
            if self._shared is None:
                # TVM may return an input, a constant, or one tensor twice. A second call shows it.
                others = [*tensors, *self._run(tensors), *results]
                addresses = [x.data_ptr() for x in others]
                self._shared = [addresses.count(y.data_ptr()) > 1 for y in results]
            return [y.clone() if s else y for y, s in zip(results, self._shared, strict=True)]

    def _run(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        result = self._main(*tensors)
        results = [result] if isinstance(result, tvm_ffi.Tensor | Tensor) else result
        return [y if isinstance(y, Tensor) else torch.from_dlpack(y) for y in results]
