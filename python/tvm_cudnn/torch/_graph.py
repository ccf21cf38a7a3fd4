"""One of Dynamo's graphs, as a module of dense tensors that `torch.export` can trace."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

# Axes from the outermost in memory to the innermost. None stands for row-major order.
Order = tuple[int, ...] | None


def _example(node: Any) -> Any:
    return node.meta.get("example_value") if isinstance(node, fx.Node) else node


def _outputs(module: fx.GraphModule) -> list[Any]:
    return list(map(_example, module.graph.output_node().args[0]))


def _is_float(node: fx.Node) -> bool:
    """Dynamo wraps a float that has changed between calls in a tensor."""
    x = _example(node)
    is_scalar = isinstance(x, Tensor) and x.ndim == 0 and x.dtype == torch.float64
    return is_scalar and all(user.target == "item" for user in node.users)


def _is_weight(node: fx.Node) -> bool:
    is_static = "_dynamo_static_input_type" in node.meta.get("tensor_dict", {})
    return is_static and ("_parameters_" in node.name or "_buffers_" in node.name)


def _order(x: Tensor) -> Order:
    if x.ndim == 0:
        return None
    # Comparing a symbolic stride would add a guard.
    sizes, strides = (
        [each if isinstance(each, int) else each.node.hint for each in numbers]
        for numbers in (x.shape, x.stride())
    )
    moving = [axis for axis in range(x.ndim) if sizes[axis] > 1 and strides[axis] > 0]
    if moving == sorted(moving, key=lambda axis: -strides[axis]):
        return None
    return tuple(sorted(range(x.ndim), key=lambda axis: (-strides[axis], -sizes[axis])))


def stored(x: Tensor, order: Order) -> Tensor:
    return x if order is None else x.permute(order)


def restored(x: Tensor, order: Order) -> Tensor:
    return x if order is None else x.permute([order.index(axis) for axis in range(len(order))])


def obstacle(module: fx.GraphModule) -> str | None:
    """Why a pure function of dense tensors cannot stand for the graph."""
    nodes = module.graph.find_nodes(op="placeholder")
    inputs = [_example(n) for n in nodes if isinstance(_example(n), Tensor) and not _is_float(n)]
    outputs = _outputs(module)
    if not outputs or not all(isinstance(y, Tensor) for y in outputs):
        return "its results are not all tensors"
    if any(y.requires_grad for y in outputs):
        return "it needs gradients. For inference, call it under torch.no_grad()"
    modes = module.graph.find_nodes(op="call_function", target=torch._C._set_grad_enabled)
    if modes and modes[-1].args[0] != torch.is_grad_enabled():
        return "it leaves gradients switched on or off"
    tensors = inputs + outputs
    if any(x.layout != torch.strided or is_traceable_wrapper_subclass(x) for x in tensors):
        return "it has a sparse tensor, or one of a subclass"
    if any(map(has_free_unbacked_symbols, tensors)):
        return "a size depends on a tensor's values"
    devices = {x.device for x in tensors}
    if len(devices) > 1 or outputs[0].device.type not in ("cpu", "cuda"):
        return f"its tensors are on {' and '.join(sorted(map(str, devices)))}"
    read, written = ({StorageWeakRef(x.untyped_storage()) for x in xs} for xs in (inputs, outputs))
    if len(written) < len(outputs) or read & written:
        return "a result is a view of an input or of another result"
    return None


class Graph:
    """Sorts a graph's arguments by their places. A size that a tensor has is read from that."""

    def __init__(self, module: fx.GraphModule, freezing: bool) -> None:
        self.module = module
        self.inputs: dict[int, Order] = {}
        self.frozen: list[int] = []
        self.numbers: list[int] = []
        self.sizes: dict[int, tuple[int, int]] = {}  # Each is an input's place, and an axis.
        self.symbolic: list[tuple[int, int]] = []
        holders = {}
        nodes = module.graph.find_nodes(op="placeholder")
        for place, node in enumerate(nodes):
            if not isinstance(x := _example(node), Tensor) or _is_float(node):
                continue
            if freezing and _is_weight(node):
                self.frozen.append(place)
                continue
            self.inputs[place] = _order(x)
            for axis, size in enumerate(x.shape):
                if isinstance(size, torch.SymInt):
                    holders[size.node.expr] = place, axis
                    self.symbolic.append((place, axis))
        for place, node in enumerate(nodes):
            x = _example(node)
            if isinstance(x, torch.SymInt) and x.node.expr in holders:
                self.sizes[place] = holders[x.node.expr]
            elif node.users and place not in self.inputs and place not in self.frozen:
                self.numbers.append(place)
        outputs = _outputs(module)
        self.outputs, self.device = list(map(_order, outputs)), outputs[0].device

    def exported(self, arguments: Sequence[Any]) -> torch.export.ExportedProgram:
        """It takes `inputs` and gives `outputs` as they are stored. All else is constant."""
        examples, axes = [], []
        for place, order in self.inputs.items():
            # Export would take one tensor that is given twice for one input.
            x = stored(arguments[place].detach(), order)
            examples.append(x.contiguous())
            axes.append(
                {
                    position: torch.export.Dim.AUTO
                    for position, axis in enumerate(order or range(x.ndim))
                    if (place, axis) in self.symbolic
                }
            )
        with torch.no_grad():
            return torch.export.export(
                _OfTensors(self, arguments), (examples,), dynamic_shapes=(axes,), strict=False
            )


class _OfTensors(torch.nn.Module):
    def __init__(self, graph: Graph, arguments: Sequence[Any]) -> None:
        super().__init__()
        self.graph, self.module, self.count = graph, graph.module, len(arguments)
        self.numbers = {
            place: np.float64(x.item()) if isinstance(x := arguments[place], Tensor) else x
            for place in graph.numbers
        }
        for place in graph.frozen:
            self.register_buffer(f"weight_{place}", arguments[place].detach())

    def forward(self, tensors: list[Tensor]) -> list[Tensor]:
        graph = self.graph
        values = self.numbers | {place: getattr(self, f"weight_{place}") for place in graph.frozen}
        for (place, order), x in zip(graph.inputs.items(), tensors, strict=True):
            values[place] = restored(x, order)
        values |= {place: values[held].shape[axis] for place, (held, axis) in graph.sizes.items()}
        results = self.module(*map(values.get, range(self.count)))
        return list(map(stored, results, graph.outputs))
