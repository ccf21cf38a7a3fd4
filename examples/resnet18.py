"""ResNet-18 as an ONNX model, written from timm's weights without PyTorch.

The pretrained weights are timm/resnet18.a1_in1k, by Ross Wightman (Apache-2.0).
"""

from pathlib import Path
from typing import Any

import huggingface_hub
import onnx
import safetensors
import safetensors.numpy
from onnx import helper, numpy_helper

MODEL = "timm/resnet18.a1_in1k"
INPUT_SHAPE = (1, 224, 224, 3)

_STAGE_WIDTHS = (64, 128, 256, 512)
_CLASSES = 1000


def download_weights() -> Path:
    return Path(huggingface_hub.hf_hub_download(MODEL, "model.safetensors"))


def build(weights: Path) -> onnx.ModelProto:
    """A float32 model that maps a normalized image to ImageNet logits."""
    graph = _Graph(weights)
    image, logits = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
        for name, shape in [("image", INPUT_SHAPE), (_network(graph, "image"), (1, _CLASSES))]
    )
    graph.check_all_used()
    return helper.make_model(
        helper.make_graph(graph.nodes, "resnet18", [image], [logits], graph.weights),
        ir_version=8,
        opset_imports=[helper.make_opsetid("", 17)],
    )


class _Graph:
    """Its methods give the names of the values that they add."""

    def __init__(self, path: Path) -> None:
        self._path = path
        if not path.is_file():
            raise ValueError(f"the weights file {path} does not exist")
        try:
            self._unused = safetensors.numpy.load_file(path)
        except safetensors.SafetensorError as error:
            raise ValueError(f"{path} is not a safetensors file: {error}") from error
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []

    def add(self, operator: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        name = name or f"{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def take(self, name: str, *shape: int) -> str:
        if name not in self._unused:
            raise self._mismatch(f"it has no tensor {name}")
        tensor = self._unused.pop(name)
        if tensor.shape != shape:
            raise self._mismatch(f"{name} has shape {tensor.shape}, not {shape}")
        self.weights.append(numpy_helper.from_array(tensor.astype("float32"), name))
        return name

    def check_all_used(self) -> None:
        # ResNet-34 holds every tensor of ResNet-18, with the same shapes.
        extra = sorted(name for name in self._unused if not name.endswith("num_batches_tracked"))
        if extra:
            raise self._mismatch(f"it has {len(extra)} other tensors, such as {extra[0]}")

    def _mismatch(self, detail: str) -> ValueError:
        return ValueError(f"{self._path} does not hold ResNet-18's weights: {detail}")


def _network(graph: _Graph, image: str) -> str:
    channels = _STAGE_WIDTHS[0]
    x = graph.add("Transpose", image, perm=[0, 3, 1, 2])
    x = graph.add("Relu", _conv_norm(graph, x, "conv1", "bn1", c=3, k=channels, size=7, stride=2))
    x = graph.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, width in enumerate(_STAGE_WIDTHS, start=1):
        x = _basic_block(graph, x, f"layer{stage}.0", c=channels, k=width)
        x = _basic_block(graph, x, f"layer{stage}.1", c=width, k=width)
        channels = width
    x = graph.add("ReduceMean", x, axes=[2, 3], keepdims=0)
    weight, bias = graph.take("fc.weight", _CLASSES, channels), graph.take("fc.bias", _CLASSES)
    return graph.add("Gemm", x, weight, bias, name="logits", transB=1)


def _basic_block(graph: _Graph, x: str, name: str, *, c: int, k: int) -> str:
    shortcut, stride = x, 1
    if c != k:
        conv, norm, stride = f"{name}.downsample.0", f"{name}.downsample.1", 2
        shortcut = _conv_norm(graph, x, conv, norm, c=c, k=k, size=1, stride=stride)
    y = _conv_norm(graph, x, f"{name}.conv1", f"{name}.bn1", c=c, k=k, size=3, stride=stride)
    y = graph.add("Relu", y)
    y = _conv_norm(graph, y, f"{name}.conv2", f"{name}.bn2", c=k, k=k, size=3, stride=1)
    return graph.add("Relu", graph.add("Add", y, shortcut))


def _conv_norm(
    graph: _Graph, x: str, conv: str, norm: str, *, c: int, k: int, size: int, stride: int
) -> str:
    weight = graph.take(f"{conv}.weight", k, c, size, size)
    parts = ("weight", "bias", "running_mean", "running_var")
    y = graph.add("Conv", x, weight, name=conv, strides=[stride] * 2, pads=[size // 2] * 4)
    return graph.add("BatchNormalization", y, *(graph.take(f"{norm}.{p}", k) for p in parts))
