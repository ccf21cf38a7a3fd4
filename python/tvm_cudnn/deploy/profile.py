"""Where a compiled model's time goes."""

import functools
import math
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import tvm
import tvm_ffi

from tvm_cudnn import _core, _settings
from tvm_cudnn._folder import Folder, Layer
from tvm_cudnn.bench.floor import floor
from tvm_cudnn.bench.results import Record
from tvm_cudnn.deploy import runtime
from tvm_cudnn.deploy.model import Model

_CAPTURE = "vm.builtin.cuda_graph.run_or_capture"
_NO_KERNELS = ("vm.", "relax.", "shape_func", "tvm_cudnn.choose_plans", "tvm_cudnn.require")
_REPEATS = {"cpu": 1, "cuda": 15}
_RUNS = {"cpu": 2, "cuda": 50}


class _Call(NamedTuple):
    name: str
    function: Callable[..., Any]
    arguments: Sequence[Any]


def _record(folder: Folder, device: tvm.runtime.Device, inputs: Sequence[Any]) -> list[_Call]:
    """The kernels and packed calls of a first run, in order. Later runs replay a CUDA graph."""
    calls: list[_Call] = []
    starts: list[int] = []

    def watch(function: Any, name: str, before: bool, _result: Any, *arguments: Any) -> None:
        if name == _CAPTURE and before:
            starts.append(len(calls))
        elif name == _CAPTURE:
            # TVM runs a part once to warm it up, and once more to capture it.
            start = starts.pop()
            names = [call.name for call in calls[start:]]
            if names == names[: len(names) // 2] * 2:
                del calls[start + len(names) // 2 :]
        elif before and not name.startswith(_NO_KERNELS):
            calls.append(_Call(str(name), function, arguments))

    machine = runtime.load(folder.library, device)
    machine.set_instrument(watch)
    machine["main"](*inputs)
    return [c for c in calls if any(isinstance(each, tvm_ffi.Tensor) for each in c.arguments)]


def _shapes(arguments: Sequence[Any]) -> Iterator[list[int]]:
    """Of the tensors, or of the view that stands before one."""
    rest = iter(arguments)
    for each in rest:
        is_view = not isinstance(each, tvm_ffi.Tensor)
        yield list(each)[1 : 1 + next(rest).ndim] if is_view else list(each.shape)


def _take_layer(layers: list[Layer], call: _Call) -> Layer:
    """The first one left that has the call's x, w and y."""
    x, w, *_, y = _shapes(call.arguments[1:])
    for place, (_name, problem) in enumerate(layers):
        shapes = [list(shape) for *_, shape in _core.call_operands(problem)] if problem else []
        if not shapes or [*shapes[:2], shapes[-1]] == [x, w, y]:
            return layers.pop(place)
    return call.name, None


def _time_us(call: _Call, device: tvm.runtime.Device, name: str) -> float:
    def on(stream: int) -> None:
        with tvm_ffi.use_raw_stream(device, stream):
            call.function(*call.arguments)

    call.function(*call.arguments)  # Timing holds the device, so a plan must be at hand by then.
    device.sync()
    return statistics.median(_core.time_call(name, on, _REPEATS[device.type]))


def _whole_model_us(model: Model, inputs: Sequence[Any]) -> tuple[float, float]:
    """The time of a call that is waited for, and of one among many."""

    def timed(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            model(*inputs)
        model.device.sync()
        return (time.perf_counter() - start) * 1e6 / calls

    runs = _RUNS[model.device.type]
    timed(1)
    return statistics.median(timed(1) for _ in range(runs)), timed(runs)


def measure(
    folder: Folder,
    device: str,
    inputs: Callable[[tvm.runtime.Device], Sequence[Any]],
    symbols: Mapping[str, int],
    tflops: float | None,
    gbps: float | None,
) -> Record:
    """Ceilings that are not given are measured on a GPU. Without them there is no floor."""
    model = Model(folder.path, device)
    tensors, on_gpu = inputs(model.device), model.device.type == "cuda"
    latency_us, interval_us = _whole_model_us(model, tensors)
    gbps = gbps or (_core.peak_gbps(device) if on_gpu else None)
    peak = functools.cache(
        lambda dtype: tflops or (_core.peak_tflops(dtype, device) if on_gpu else None)
    )
    rows, layers = [], folder.layers(symbols)
    with _settings.including(folder.settings()):
        # In the model's order, so that each call finds the values that the one before has left.
        for call in _record(folder, model.device, tensors):
            is_layer = call.name.startswith(("tvm_cudnn.conv.", "tvm_cudnn.chain."))
            name, problem = _take_layer(layers, call) if is_layer else (call.name, None)
            row: Record = {
                "name": name,
                "kind": "convolution" if is_layer else "kernel",
                "problem": None,
            }
            row |= {"plan": None, "floor_us": None, "time_us": _time_us(call, model.device, device)}
            if problem is not None:
                row |= {"problem": str(problem), "plan": _core.explain(problem, device).plan}
                if gbps and (rate := peak(problem.dtype)):
                    row["floor_us"] = floor(problem, rate, gbps)["time_us"]
            elif gbps:
                operands = [each for each in call.arguments if isinstance(each, tvm_ffi.Tensor)]
                bits = sum(
                    math.prod(each.shape) * tvm_ffi.dtype(each.dtype).bits for each in operands
                )
                row["floor_us"] = bits / 8 / gbps / 1e3
            rows.append(row)
    total = sum(row["time_us"] for row in rows)
    for row in rows:
        row["share"] = row["time_us"] / total
        row["over_floor"] = row["time_us"] / row["floor_us"] if row["floor_us"] else None
    batch = tensors[0].shape[0] if tensors and tensors[0].shape else 1
    return {
        "model": folder.path.name,
        "device": _core.environment(device).device,
        "shapes": {i.name: list(t.shape) for i, t in zip(folder.inputs, tensors, strict=True)},
        "latency_us": latency_us,
        "samples_per_second": batch * 1e6 / interval_us,
        "sum_us": total,
        "layers": rows,
    }
