"""Walks an ONNX graph. What depends only on weights and on shapes is computed here."""

import operator
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import onnx
import tvm
from onnx import helper, inliner, numpy_helper
from onnx.reference import ReferenceEvaluator
from tvm import relax
from tvm.relax.frontend.onnx import onnx_frontend

from tvm_cudnn.relax.importers import build
from tvm_cudnn.relax.importers.build import require
from tvm_cudnn.relax.importers.onnx import (  # noqa: F401
    agreement,
    arithmetic,
    networks,
    quantized,
    table,
    tensors,
)
from tvm_cudnn.relax.ir import compat, quantization
from tvm_cudnn.relax.ir.blocks import values_of

_DOMAINS = ("", "ai.onnx")
_OLDEST_OPSET = 7
# TVM's own converters serve these. Each agrees with ONNX's test cases, or raises.
_LEFT_TO_TVM = frozenset(
    """
    Acos Acosh And ArgMax ArgMin Asin Asinh Atan Atanh BitwiseAnd BitwiseNot BitwiseOr
    BitwiseXor Ceil Cos Cosh CumSum Einsum Erf Exp Floor GridSample IsNaN Log
    LRN Not Or Round Sign Sin Sinh Tan Trilu Xor
""".split()
)
# Of these operators, the inputs whose elements they only move.
_MOVED = dict.fromkeys(
    ("Gather", "Slice", "Unsqueeze", "Squeeze", "Reshape", "Transpose"), slice(1)
)
_MOVED |= {"Concat": slice(None), "Identity": slice(None), "Where": slice(1, None)}
_ON_EXTENTS: dict[str, Callable[..., compat.Extent]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Div": tvm.tirx.truncdiv,
    "Mod": operator.mod,
    "Max": compat.larger,
    "Min": compat.smaller,
}


def imported(model: onnx.ModelProto, shapes: Mapping[str, Sequence[int | str]]) -> tvm.IRModule:
    model = inliner.inline_local_functions(model) if model.functions else model
    opset = next((each.version for each in model.opset_import if each.domain in _DOMAINS), 0)
    require(model.graph.output, "the ONNX model has no outputs")
    require(
        opset >= _OLDEST_OPSET, f"opset {opset} is older than {_OLDEST_OPSET}: convert the model"
    )
    inputs = _inputs(model.graph, shapes)
    for each in model.graph.output:
        kind = onnx.TensorProto.DataType.Name(each.type.tensor_type.elem_type).lower()
        require("float8" not in kind, f"the output {each.name!r} is {kind}: dequantize it")

    def body(layers: build.Layers) -> list[relax.Expr]:
        results = _Walk(opset, layers).run(model.graph, dict(inputs))
        return [table.tensor(result) for result in results]

    try:
        module = build.module(list(inputs.values()), body)
    except build.UnsupportedLayer as error:
        raise build.UnsupportedLayer(f"{error}{_overridden(model.graph, shapes)}") from error
    if quantized.is_quantized(model.graph) and not _has_eight_bit_operators(module["main"]):
        warnings.warn(
            "the model is quantized, but not to 8 bits with constant scales, so its layers"
            " run in floating point",
            stacklevel=3,
        )
    return module


def _overridden(graph: onnx.GraphProto, shapes: Mapping[str, Sequence[int | str]]) -> str:
    """An exporter writes a fixed extent into the layers too, so changing one is a likely cause."""
    return "".join(
        f". The file fixes axis {axis} of {each.name!r} at {dim.dim_value}"
        for each in graph.input
        for axis, dim in enumerate(each.type.tensor_type.shape.dim)
        if each.name in shapes and 0 < dim.dim_value != shapes[each.name][axis]
    )


def _has_eight_bit_operators(function: relax.Function) -> bool:
    values = values_of(function)
    return any(compat.operator_of(each) in quantization.OPS for each in values)


def _inputs(graph: onnx.GraphProto, shapes: Mapping[str, Sequence[int | str]]) -> dict[str, Any]:
    weights = {each.name for each in graph.initializer}
    types = {each.name: each.type.tensor_type for each in graph.input if each.name not in weights}
    for name in shapes:
        require(name in types, f"a given shape names {name!r}, but the inputs are {list(types)}")
    # What one input's shape gives a symbol holds in the other inputs too.
    bound = {
        dim.dim_param: size
        for name, shape in shapes.items()
        for dim, size in zip(types[name].shape.dim, shape, strict=False)
        if dim.dim_param
    }
    symbols: dict[str, relax.Var] = {}

    def extent(size: object, name: str) -> compat.Extent:
        if isinstance(size, str):
            return symbols.setdefault(size, compat.symbol(_identifier(size, len(symbols))))
        is_valid = isinstance(size, Integral) and int(size) >= 0
        require(is_valid, f"{name!r} has the extent {size!r}, which is no size and no name")
        return int(size)  # type: ignore[call-overload]

    inputs: dict[str, relax.Var] = {}
    for name, ty in types.items():
        require(ty.elem_type, f"input {name!r} is no tensor")
        require(ty.HasField("shape") or name in shapes, f"{name!r} has no shape: give it one")
        own = [
            dim.dim_value
            if dim.HasField("dim_value") and dim.dim_value >= 0
            else bound.get(dim.dim_param, dim.dim_param or f"{name}_{axis}")
            for axis, dim in enumerate(ty.shape.dim)
        ]
        given = list(shapes.get(name, own))
        has_rank = len(given) == len(own) or not ty.HasField("shape")
        require(has_rank, f"input {name!r} has {len(own)} axes, so it cannot be {tuple(given)}")
        dtype = table.dtype_named(ty.elem_type)
        like = relax.TensorType([extent(size, name) for size in given], dtype)
        inputs[name] = relax.Var(_identifier(name, len(inputs)), like)
    return inputs


def _identifier(name: str, place: int) -> str:
    """TVM copies these names into generated code."""
    return name if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) else f"unnamed_{place}"


class _Walk:
    def __init__(self, opset: int, layers: build.Layers) -> None:
        self._opset, self._layers = opset, layers

    def run(self, graph: onnx.GraphProto, values: dict[str, Any]) -> list[Any]:
        values |= {each.name: numpy_helper.to_array(each) for each in graph.initializer}
        read = {name for node in graph.node for name in node.input if name}
        read |= {each.name for each in graph.output}
        for node in graph.node:
            with self._layers.converting(node.op_type, node.name or next(iter(node.output), "")):
                for name in node.input:
                    require(name in values or not name, f"nothing computes its input {name!r}")
                results = self._results(node, [values.get(name) for name in node.input], values)
                for place, name in enumerate(node.output):
                    require(
                        name not in read or place < len(results), f"output {place} is not supported"
                    )
                values |= {n: each for n, each in zip(node.output, results, strict=False) if n}
        for each in graph.output:
            require(each.name in values, f"nothing computes the output {each.name!r}")
        return [values[each.name] for each in graph.output]

    def _results(self, node: onnx.NodeProto, inputs: list[Any], scope: dict[str, Any]) -> list[Any]:
        name = node.op_type
        is_companion = node.domain == "com.microsoft" and name in quantized.OF_ONNX_RUNTIME
        require(
            node.domain in _DOMAINS or is_companion, f"the domain {node.domain!r} is not supported"
        )
        attrs = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        if name == "If":
            (condition,) = table.known(inputs[0], "its condition")
            return self.run(attrs["then_branch" if condition else "else_branch"], dict(scope))
        is_known = not any(isinstance(each, relax.Expr) for each in inputs)
        may_fold = is_known and not name.startswith(("Random", "Bernoulli", "Multinomial"))
        may_fold &= name not in quantized.OPERATORS  # Their converters check the scales.
        if may_fold and (results := self._computed(node, inputs, attrs)) is not None:
            return results
        inputs = agreement.agreeing(name, inputs, attrs.get("axis", 0), self._layers)
        if name in _LEFT_TO_TVM:
            convert = onnx_frontend._get_convert_map()[name].get_converter(self._opset)
            operands = onnx_frontend.onnx_input(map(table.tensor, inputs))
            result = convert(relax.BlockBuilder.current(), operands, attrs, [{}, {}])
        else:
            require(name in table.CONVERTERS, "this operator is not supported")
            attrs = {k: v.decode() if isinstance(v, bytes) else v for k, v in attrs.items()}
            outputs = max(place for place, each in enumerate(node.output, 1) if each)
            result = table.CONVERTERS[name](
                table.Node(name, self._opset, outputs), *inputs, **attrs
            )
        results = result if isinstance(result, list) else [result]
        results = [each if isinstance(each, np.ndarray) else build.emit(each) for each in results]
        is_shaped = (isinstance(each, np.ndarray) or compat.has_shape(each) for each in results)
        require(all(is_shaped), "its result's shape is not known")
        return results

    def _computed(self, node: onnx.NodeProto, inputs: list[Any], attrs: Any) -> list[Any] | None:
        name = node.op_type
        is_symbolic = [each is not None and each.dtype == object for each in inputs]
        if not any(is_symbolic):
            return self._evaluated(node, inputs)
        arity = 1 if name == "Neg" else 2
        if name in _ON_EXTENTS and len(inputs) == arity and not attrs.get("fmod"):
            operands = (each.astype(object) for each in inputs)
            return [table.extents(np.frompyfunc(_ON_EXTENTS[name], arity, 1)(*operands))]
        if name == "Cast" and attrs["to"] == onnx.TensorProto.INT64:
            return inputs
        if name == "Equal" and not is_symbolic[1] and (inputs[1] < 0).all():
            # Exporters look for a -1 among a shape's extents.
            extents = list(inputs[0].flat)
            if all(isinstance(each, int | tvm.ir.Var) for each in extents):
                fixed = [each if isinstance(each, int) else 0 for each in extents]
                return [np.reshape(fixed, inputs[0].shape) == inputs[1]]
        moved = range(len(inputs))[_MOVED.get(name, slice(0))]
        if any(each for place, each in enumerate(is_symbolic) if place not in moved):
            return None
        # The operator moves the extents' places, which are numbers.
        items: list[Any] = []
        for place in moved:
            start = len(items)
            items += inputs[place].ravel().tolist()
            inputs[place] = np.arange(start, len(items)).reshape(inputs[place].shape)
        (places,) = self._evaluated(node, inputs)
        return [table.extents(np.array(items, object)[places.ravel()].reshape(places.shape))]

    def _evaluated(self, node: onnx.NodeProto, inputs: list[Any]) -> list[Any]:
        plain = helper.make_node(node.op_type, node.input, node.output)
        plain.attribute.extend(node.attribute)
        # One input may stand in two places, each with its own array.
        plain.input[:] = [f"x{place}" if name else "" for place, name in enumerate(node.input)]
        feeds = dict(zip(plain.input, inputs, strict=True))
        sources, ends = (
            [helper.make_empty_tensor_value_info(name) for name in names if name]
            for names in (plain.input, plain.output)
        )
        alone = helper.make_graph([plain], "node", sources, ends)
        evaluator = ReferenceEvaluator(alone, {"": self._opset})
        results: Any = evaluator.run(None, feeds)
        return [np.asarray(each) for each in results]
