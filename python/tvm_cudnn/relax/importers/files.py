"""A model file, with the names of its tensors and the framework that can check a result."""

import importlib.util
import logging
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tvm
from tvm import relax

from tvm_cudnn.relax.importers.onnx import from_onnx
from tvm_cudnn.relax.importers.pytorch import from_pytorch
from tvm_cudnn.relax.ir import compat
from tvm_cudnn.relax.ir.blocks import values_of
from tvm_cudnn.relax.ir.compat import Array
from tvm_cudnn.relax.ir.operators import is_requirement

Shapes = Mapping[str, Sequence[int | str]]


@dataclass(frozen=True)
class ModelFile:
    module: tvm.IRModule
    inputs: list[str]
    outputs: list[str]  # Empty if they have no names.
    framework: str
    run: Callable[[Sequence[Array]], list[Array]] | None  # None if it is not installed.
    example: dict[str, tuple[int, ...]]  # Shapes that it was traced on.
    is_quantized: bool = False


def read(path: Path, shapes: Shapes) -> ModelFile:
    if not path.is_file():
        raise ValueError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    if path.stat().st_size == 0:
        raise ValueError(f"{path} is empty")
    suffix = path.suffix.lower()
    if suffix in (".pt", ".pth", ".ckpt", ".safetensors"):
        raise ValueError(f"{path} is neither ONNX nor .pt2: write one with torch.export.save")
    package, reader = ("torch", _read_pt2) if suffix == ".pt2" else ("onnx", _read_onnx)
    if importlib.util.find_spec(package) is None:
        raise RuntimeError(f"reading {path} needs {package}: pip install {package}")
    with warnings.catch_warnings():
        # PyTorch warns of its own loader's doings, which no user can change.
        warnings.filterwarnings("ignore", module=r"torch\.|copyreg")
        return reader(path, shapes)


def _read_onnx(path: Path, shapes: Shapes) -> ModelFile:
    import onnx
    from google.protobuf.message import DecodeError

    from tvm_cudnn.relax.importers.onnx import quantized

    try:
        model = onnx.load(path, format="protobuf")
    except (DecodeError, onnx.checker.ValidationError, ValueError) as error:
        raise ValueError(f"{path} is not a whole ONNX model: {error}") from error
    weights = {each.name for each in model.graph.initializer}
    inputs = [each.name for each in model.graph.input if each.name not in weights]

    def run(arrays: Sequence[Array]) -> list[Array]:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        # Without VNNI, its default int8 kernels saturate, and are far from the model's definition.
        options.add_session_config_entry("session.x64quantprecision", "1")
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        return list(session.run(None, dict(zip(inputs, arrays, strict=True))))

    outputs = [each.name for each in model.graph.output]
    checker = run if importlib.util.find_spec("onnxruntime") else None
    is_quantized = quantized.is_quantized(model.graph)
    module = from_onnx(model, shapes)
    return ModelFile(module, inputs, outputs, "ONNX Runtime", checker, {}, is_quantized)


def _read_pt2(path: Path, shapes: Shapes) -> ModelFile:
    import torch
    from torch.export.passes import move_to_device_pass
    from torch.utils import _pytree as pytree

    # PyTorch logs a traceback before it tries an older format.
    logging.getLogger("torch.export").setLevel(logging.ERROR)
    try:
        with path.open("rb") as file:
            program = move_to_device_pass(torch.export.load(file), "cpu")
    except Exception as error:  # It has no class of its own for a damaged file.
        raise ValueError(
            f"{path} is not a whole exported program that PyTorch {torch.__version__} can load:"
            " write one with torch.export.save"
        ) from error
    module = from_pytorch(program)
    inputs = [compat.name_of(param) for param in module["main"].params]
    leaves, structure = pytree.tree_flatten(program.example_inputs)
    places = [place for place, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]

    def run(arrays: Sequence[Array]) -> list[Array]:
        given: list[Any] = list(leaves)
        for place, array in zip(places, arrays, strict=True):
            wide = array.astype(np.float32) if array.dtype.name == "bfloat16" else array
            given[place] = torch.from_numpy(wide).to(leaves[place].dtype)
        args, options = pytree.tree_unflatten(given, structure)
        with torch.no_grad():
            results = pytree.tree_leaves(program.module()(*args, **options))
        tensors = [torch.as_tensor(each) for each in results if each is not None]
        return [(each.double() if each.is_floating_point() else each).numpy() for each in tensors]

    example = {name: tuple(leaves[at].shape) for name, at in zip(inputs, places, strict=False)}
    return ModelFile(_with_shapes(module, shapes), inputs, [], "PyTorch", run, example)


def _with_shapes(module: tvm.IRModule, shapes: Shapes) -> tvm.IRModule:
    """Fixes the symbolic extents for which `shapes` has numbers."""
    own = {compat.name_of(param): compat.extents_of(param) for param in module["main"].params}
    values: dict[relax.Var, int] = {}
    for name, shape in shapes.items():
        if name not in own:
            raise ValueError(f"a given shape names {name!r}, but the inputs are {list(own)}")
        fits = len(shape) == len(own[name]) and all(
            not isinstance(extent, int)
            if isinstance(size, str)
            else size == (extent if isinstance(extent, int) else values.setdefault(extent, size))
            for extent, size in zip(own[name], shape, strict=True)
        )
        if not fits:
            exported = ", ".join(map(compat.text_of, own[name]))
            raise ValueError(
                f"{name!r} was exported as [{exported}], so it cannot be {list(shape)}"
            )
    fixed = {symbol: compat.literal(size, "int64") for symbol, size in values.items()}
    module = relax.transform.BindSymbolicVars(fixed)(module) if fixed else module
    for condition, message, _ in (c.args for c in values_of(module["main"]) if is_requirement(c)):
        if compat.is_zero(compat.simplified(condition)):
            raise ValueError(f"the given shapes do not fit, since {message.value}")
    return module
