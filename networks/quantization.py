"""Networks in eight bits, calibrated on a sample of their input."""

import copy
import tempfile
from pathlib import Path

import torch
from torch import nn

FLOAT8 = torch.float8_e4m3fn
LARGEST = torch.finfo(FLOAT8).max
NARROWEST = 64


def int8_onnx(network, sample):
    """As ONNX Runtime's quantizer writes it, with a scale for each filter, for any batch."""
    import onnx
    from onnxruntime import quantization

    class Samples(quantization.CalibrationDataReader):
        inputs = iter([{"input": sample}])

        def get_next(self):
            return next(self.inputs, None)

    with tempfile.TemporaryDirectory() as folder:
        real, narrow = Path(folder, "real.onnx"), Path(folder, "int8.onnx")
        options = {"input_names": ["input"], "dynamic_axes": {"input": {0: "n"}}, "dynamo": False}
        torch.onnx.export(network, (torch.from_numpy(sample),), real, **options)
        quantization.quantize_static(real, narrow, Samples(), per_channel=True)
        return onnx.load(narrow)


class Float8Conv(nn.Module):
    def __init__(self, conv, largest_input):
        super().__init__()
        self.bias, self.padding, self.scale = conv.bias, conv.padding, largest_input / LARGEST
        scales = conv.weight.abs().amax((1, 2, 3), keepdim=True) / LARGEST
        self.register_buffer("scales", scales)
        self.register_buffer("levels", (conv.weight / scales).to(FLOAT8))

    def forward(self, x):
        x = (x / self.scale).clamp(-LARGEST, LARGEST).to(FLOAT8).float() * self.scale
        weight = self.levels.float() * self.scales
        return nn.functional.conv2d(x, weight, self.bias, padding=self.padding)


def with_float8(network, sample):
    """A copy with FP8 in its wide 3x3 layers, but for those that fold an upsampling."""
    network, largest = copy.deepcopy(network), {}

    def note(layer, inputs):
        largest[layer] = float(inputs[0].abs().max())

    layers = {
        path: layer
        for path, layer in network.named_modules()
        if isinstance(layer, nn.Conv2d)
        and (layer.kernel_size, layer.stride, layer.dilation) == ((3, 3), (1, 1), (1, 1))
        and layer.groups == 1
        and min(layer.weight.shape[:2]) >= NARROWEST
        and "upsampler" not in path
    }
    for layer in layers.values():
        layer.register_forward_pre_hook(note)
    network(torch.from_numpy(sample))
    for path, layer in (each for each in layers.items() if each[1] in largest):
        # FP8's steps are relative, so room for larger inputs costs nothing.
        network.set_submodule(path, Float8Conv(layer, 4 * largest[layer]))
    return network
