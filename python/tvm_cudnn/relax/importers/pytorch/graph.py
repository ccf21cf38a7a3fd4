"""Walks an exported program. What depends only on weights is computed here, by PyTorch."""

import functools
import math
import operator
from typing import Any

import numpy as np
import torch
import tvm
from torch import fx
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree as pytree
from tvm import relax

from tvm_cudnn.relax.importers import build
from tvm_cudnn.relax.importers.build import require
from tvm_cudnn.relax.importers.pytorch import arithmetic, networks, sizes, tensors  # noqa: F401
from tvm_cudnn.relax.importers.pytorch.table import CONVERTERS, Converter, Result
from tvm_cudnn.relax.ir import compat

# Beyond this many elements, a constant that grows is left for the compiled model to compute.
_LARGE = 2**22


def imported(program: torch.export.ExportedProgram) -> tvm.IRModule:
    assumptions = sizes.assumptions(program)
    table = torch.export.default_decompositions()
    for target in list(table.keys()):
        if _converter(target) is not None:
            del table[target]
    walk = _Walk(program.run_decompositions(table))

    def body(layers: build.Layers) -> list[relax.Expr]:
        for condition, text in walk.sizes.conditions(assumptions):
            layers.conditions[f"the model was traced for sizes with {text}"] = condition
        return walk.run(layers)

    with torch.no_grad():
        return build.module(list(walk.inputs.values()), body)


def _converter(target: Any) -> Converter | None:
    if not isinstance(target, torch._ops.OpOverload) or target.namespace != "aten":
        return None
    name = target.__name__
    return CONVERTERS.get(name, CONVERTERS.get(name.partition(".")[0]))


def _layer_of(node: fx.Node) -> str:
    """Outside any submodule, the node's own name."""
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    return str(paths[-1] if paths and paths[-1] else node.name)


def _dtype_of(tensor: torch.Tensor) -> str:
    name = str(tensor.dtype).removeprefix("torch.")
    require(
        name in (*compat.FLOAT_TYPES, compat.FLOAT8, "bool") or name.lstrip("u").startswith("int"),
        f"{name} is not supported",
    )
    return name


class _Walk:
    def __init__(self, program: torch.export.ExportedProgram) -> None:
        self.program, self.sizes = program, sizes.Sizes()
        self.values: dict[fx.Node, Any] = {}
        self.inputs: dict[fx.Node, relax.Var] = {}
        self._constants: dict[int, tuple[torch.Tensor, relax.Expr]] = {}
        weights = {**program.state_dict, **program.constants}
        nodes = program.graph.find_nodes(op="placeholder")
        for node, spec in zip(nodes, program.graph_signature.input_specs, strict=True):
            example = node.meta.get("val")
            if spec.kind is not InputKind.USER_INPUT:
                self.values[node] = weights[spec.target].detach().cpu()
            elif isinstance(example, torch.Tensor):
                shape = [
                    self.sizes.declare(size, f"{node.name}.shape[{axis}]")
                    for axis, size in enumerate(example.shape)
                ]
                self.inputs[node] = relax.Var(
                    node.name, relax.TensorType(shape, _dtype_of(example))
                )
            else:
                require(
                    not isinstance(example, sizes.SYMBOLIC),
                    f"input {node.name!r} is a symbolic number: pass a tensor",
                )
                self.values[node] = example

    def run(self, layers: build.Layers) -> list[relax.Expr]:
        for node, x in self.inputs.items():
            self.values[node] = build.reshape(x, self._result(node.meta["val"]).shape)
        results = self._results()
        needed = {node for node in results if isinstance(node, fx.Node)}
        for node in reversed(self.program.graph.nodes):
            if node in needed and not self._is_size(node):
                needed.update(node.all_input_nodes)
        for node in self.program.graph.nodes:
            if node in needed and node.op == "call_function":
                source = node.args[0] if node.target is operator.getitem else node
                with layers.converting(str(source.target), _layer_of(source)):
                    self.values[node] = self._evaluate(node)
        values = [self._operand(self.values.get(node, node)) for node in results]
        return [self._as_result(value) for value in values]

    def _as_result(self, value: Any) -> relax.Expr:
        if isinstance(value, relax.Expr):
            return value if compat.is_tensor(value) else build.tensor(value, str(value.ty.dtype))
        return build.tensor(value, np.asarray(value).dtype.name)

    def _results(self) -> list[Any]:
        results = []
        nodes = self.program.graph.output_node().args[0]
        for node, spec in zip(nodes, self.program.graph_signature.output_specs, strict=True):
            if spec.kind is OutputKind.USER_OUTPUT:
                results += [] if node is None else [node]
            elif spec.kind is not OutputKind.USER_INPUT_MUTATION:
                raise build.UnsupportedLayer(
                    f"cannot import a model that updates {spec.target!r} in each call."
                    " If it is in training mode, call eval() on it"
                )
        require(results, "the model returns no tensor")
        return results

    @staticmethod
    def _is_size(node: fx.Node) -> bool:
        """PyTorch has worked out its formula, unless it is read from a tensor."""
        is_read = node.target in (
            torch.ops.aten._local_scalar_dense.default,
            torch.ops.aten.item.default,
        )
        return isinstance(node.meta.get("val"), (*sizes.SYMBOLIC, int, float)) and not is_read

    def _evaluate(self, node: fx.Node) -> Any:
        expected = node.meta.get("val")
        if self._is_size(node):
            return self.sizes.of(expected)
        args, options = fx.node.map_arg((node.args, node.kwargs), self.values.get)
        if node.target is operator.getitem:
            require(args[1] < len(args[0]), f"its result {args[1]} is not supported")
            item = args[0][args[1]]
            return self._checked(item() if isinstance(item, functools.partial) else item, expected)
        convert = _converter(node.target)
        if self._can_fold(node, pytree.tree_leaves((args, options)), convert is not None):
            options = {**options, **({"device": "cpu"} if "device" in options else {})}
            return node.target(*args, **options)
        require(convert is not None, "this operator is not supported")
        assert convert is not None
        schema = node.target._schema.arguments
        args = [
            *args,
            *(options.get(each.name, each.default_value) for each in schema[len(args) :]),
        ]
        is_single = isinstance(expected, torch.Tensor)
        result = convert(
            self._result(expected if is_single else expected[0]), *map(self._operand, args)
        )
        if not is_single:
            return result
        return self._checked(result[0] if isinstance(result, list) else result, expected)

    @staticmethod
    def _can_fold(node: fx.Node, operands: list[Any], has_converter: bool) -> bool:
        if not isinstance(node.target, torch._ops.OpOverload):
            return False
        if has_converter and any(getattr(x, "dtype", 0) == torch.float8_e4m3fn for x in operands):
            return False  # A filter would lose its type.
        is_random = torch.Tag.nondeterministic_seeded in node.target.tags
        if is_random or any(isinstance(operand, relax.Expr) for operand in operands):
            return False
        value = node.meta.get("val")
        if not has_converter or not isinstance(value, torch.Tensor) or node.target.is_view:
            return True
        read = sum(
            x.untyped_storage().nbytes() // x.element_size()
            for x in operands
            if isinstance(x, torch.Tensor)
        )
        count = value.numel()
        return not isinstance(count, int) or count <= max(_LARGE, 4 * read)

    def _result(self, example: torch.Tensor) -> Result:
        return Result([self.sizes.of(size) for size in example.shape], _dtype_of(example))

    def _checked(self, value: Any, example: Any) -> Any:
        """Compares with the type that PyTorch expects, and adopts its spelling of the extents."""
        if not isinstance(value, relax.Expr):
            return value
        value, expected = build.emit(value), self._result(example)
        shape, dtype = compat.shape_of(value), compat.dtype_of(value)
        require(
            shape is not None
            and len(shape) == len(expected.shape)
            and dtype == expected.dtype
            and all(map(self.sizes.agree, shape, expected.shape)),
            f"TVM gives {dtype} {shape}, where PyTorch has {expected.dtype} {expected.shape}",
        )
        return build.reshape(value, expected.shape)

    def _operand(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self._operand(each) for each in value]
        if not isinstance(value, torch.Tensor):
            return value
        if id(value) not in self._constants:
            self._constants[id(value)] = value, _constant(value)
        return self._constants[id(value)][1]


def _constant(tensor: torch.Tensor) -> relax.Expr:
    """A copy. A large expanded tensor stays a broadcast."""
    tensor, dtype = tensor.to_dense(), _dtype_of(tensor)
    shape = list(tensor.shape)
    if math.prod(shape) > _LARGE // 64:
        tensor = tensor[tuple(slice(None if stride else 1) for stride in tensor.stride())]
    # NumPy has no such types of its own.
    array = (tensor.float() if dtype in ("bfloat16", compat.FLOAT8) else tensor).numpy(force=True)
    return build.broadcast(compat.constant(array, dtype), shape)
