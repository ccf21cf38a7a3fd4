"""PyTorch as a peer: cudnn.benchmark, and the epilogue as separate operations, in place."""

import statistics
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from tvm_cudnn import _core
from tvm_cudnn.bench import data, results
from tvm_cudnn.bench.case import Case
from tvm_cudnn.bench.results import Record

Tensors = dict[str, torch.Tensor]

STEPS: dict[str, Callable[[torch.Tensor, Any], torch.Tensor]] = {
    "scale": lambda y, scale: y.mul_(scale),
    "bias": lambda y, bias: y.add_(bias),
    "residual": lambda y, residual: y.add_(residual),
    "relu": lambda y, _: y.relu_(),
    "relu6": lambda y, _: functional.relu6(y, inplace=True),
    "leaky_relu": lambda y, slope: functional.leaky_relu_(y, slope),
    "sigmoid": lambda y, _: y.sigmoid_(),
    "tanh": lambda y, _: y.tanh_(),
    "silu": lambda y, _: functional.silu(y, inplace=True),
    "gelu": lambda y, _: functional.gelu(y),
    "gelu_tanh": lambda y, _: functional.gelu(y, approximate="tanh"),
    "hardswish": lambda y, _: functional.hardswish(y, inplace=True),
    "hardsigmoid": lambda y, _: functional.hardsigmoid(y, inplace=True),
    "elu": lambda y, alpha: functional.elu_(y, alpha),
    "mish": lambda y, _: functional.mish(y, inplace=True),
    "shift": lambda y, term: y + term,
    "rounded_silu": lambda y, n: y * (y.sigmoid() * n).round().clamp(max=255) / n,
    "quantize": lambda y, zero: y.round().clamp(-zero, 255 - zero),
    "prelu": lambda y, slope: functional.prelu(y, slope.flatten().to(y.dtype)),
}


def upload(case: Case, inputs: dict[str, data.Array], device: str) -> Tensors:
    """1-D tensors get a height of 1, because conv1d would copy them to channels first."""
    tensors = {}
    for name, array in inputs.items():
        tensor = torch.from_numpy(array).to(device, getattr(torch, case.problem.dtype))
        if case.rank == 1:
            tensor = tensor.unsqueeze(1 if case.channels_last else 2)
        tensors[name] = tensor.movedim(-1, 1) if case.channels_last else tensor
    return tensors


def download(case: Case, y: torch.Tensor) -> data.Array:
    y = y.squeeze(2) if case.rank == 1 else y
    y = y.movedim(1, -1) if case.channels_last else y
    array: data.Array = (y.float() if y.dtype == torch.bfloat16 else y).cpu().numpy()
    return array


def _placeholder(case: Case, like: torch.Tensor, shape: list[int]) -> torch.Tensor:
    """PyTorch takes a gradient's shape and layout from a tensor that it does not read."""
    if case.channels_last:
        return like.new_empty([shape[0], *shape[2:], shape[1]]).movedim(-1, 1)
    return like.new_empty(shape)


def convolve(case: Case, tensors: Tensors) -> torch.Tensor:
    p, added, steps = case.problem, int(case.rank == 1), case.steps
    sides = [(0, 0)] * added + case.padding
    padding = [max(min(pair), 0) for pair in sides]
    uneven = [(a - both, b - both) for (a, b), both in zip(sides, padding, strict=True)]
    rest = [side for pair in reversed(uneven) for side in pair]
    geometry = ([1] * added + case.stride, padding, [1] * added + case.dilation)

    def gradient(x: torch.Tensor, w: torch.Tensor, wanted: int) -> Any:
        mask = [index == wanted for index in range(3)]
        return torch.ops.aten.convolution_backward(
            tensors["y"], x, w, None, *geometry, False, [0] * len(sides), p.groups, mask
        )[wanted]

    result: torch.Tensor
    if case.pass_name == "backward_data":
        size = [n + sum(pair) for n, pair in zip((1,) * added + p.size, uneven, strict=True)]
        result = gradient(_placeholder(case, tensors["y"], [p.n, p.c, *size]), tensors["w"], 0)
        result = functional.pad(result, [-side for side in rest]) if any(rest) else result
    else:
        x = functional.pad(tensors["x"], rest) if any(rest) else tensors["x"]
        if case.pass_name == "backward_filter":
            shape = [p.k, p.c // p.groups, *[1] * added, *p.filter]
            result = gradient(x, _placeholder(case, x, shape), 1)
        else:
            # Some of PyTorch's own kernels add a bias for free.
            takes_bias = steps[:1] == [("bias", None)]
            bias, steps = tensors["bias"].flatten() if takes_bias else None, steps[takes_bias:]
            forward = functional.conv3d if case.rank == 3 else functional.conv2d
            result = forward(x, tensors["w"], bias, *geometry, p.groups)
    for name, number in steps:
        result = STEPS[name](
            result, tensors.get(case.operand_of[name]) if number is None else number
        )
    return result


def _replay_us(graph: Any) -> float:
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(_core.REPLAYS + 1)]
    for mark in marks:
        graph.replay()
        mark.record()
    marks[-1].synchronize()
    spans = [marks[i].elapsed_time(marks[i + 1]) for i in range(_core.REPLAYS)]
    return float(statistics.median(spans)) * 1000 / _core.CALLS_IN_GRAPH


def _measure(case: Case, sets: int, device: str) -> Record:
    inputs = data.make_inputs(case)
    first = upload(case, inputs, device)
    rotation = [{name: tensor.clone() for name, tensor in first.items()} for _ in range(sets)]
    convolve(case, first)  # cudnn.benchmark searches here.
    graph = torch.cuda.CUDAGraph()
    outputs = {}  # Holding them makes the allocator rotate them too.
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        for call in range(_core.CALLS_IN_GRAPH):
            outputs[call % sets] = convolve(case, rotation[call % sets])
    time_us = _replay_us(graph)
    return results.checked(time_us, data.mismatch(case, inputs, download(case, outputs[0])))


def measure(case: Case, sets: int, device: str) -> Record:
    if not torch.cuda.is_available():
        return results.timing("unsupported", "this PyTorch cannot use the GPU")
    cudnn = torch.backends.cudnn
    outer, cudnn.benchmark = cudnn.benchmark, True
    try:
        with torch.no_grad(), torch.cuda.stream(torch.cuda.Stream(device)):
            return _measure(case, sets, device)
    finally:
        cudnn.benchmark = outer
