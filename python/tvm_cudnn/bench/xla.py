"""XLA as a peer, through JAX. `frameworks` runs this module as a process of its own."""

import json
import os
import pathlib
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax import numpy as jnp

from tvm_cudnn import _core
from tvm_cudnn.bench import data, results
from tvm_cudnn.bench.case import Case
from tvm_cudnn.bench.results import Record

_STEPS: dict[str, Callable[[Any, Any], Any]] = {
    "scale": jnp.multiply,
    "bias": jnp.add,
    "residual": jnp.add,
    "relu": lambda y, _: jnp.maximum(y, 0),
    "relu6": lambda y, _: jnp.clip(y, 0, 6),
    "leaky_relu": jax.nn.leaky_relu,
    "sigmoid": lambda y, _: jax.nn.sigmoid(y),
    "tanh": lambda y, _: jnp.tanh(y),
    "silu": lambda y, _: jax.nn.silu(y),
    "gelu": lambda y, _: jax.nn.gelu(y, approximate=False),
    "gelu_tanh": lambda y, _: jax.nn.gelu(y, approximate=True),
    "hardswish": lambda y, _: jax.nn.hard_swish(y),
    "hardsigmoid": lambda y, _: jax.nn.hard_sigmoid(y),
    "elu": jax.nn.elu,
    "mish": lambda y, _: jax.nn.mish(y),
    "shift": lambda y, term: y + term,
    "rounded_silu": lambda y, n: y * (jax.nn.sigmoid(y) * n).round().clip(max=255) / n,
    "quantize": lambda y, zero: y.round().clip(-zero, 255 - zero),
    "prelu": jax.nn.leaky_relu,
}


def compile_case(case: Case, device: Any) -> Any:
    axes = "DHW"[-case.rank :]
    image, weights = (
        (f"N{axes}C", f"O{axes}I") if case.channels_last else (f"NC{axes}", f"OI{axes}")
    )

    def forward(x: Any, w: Any) -> Any:
        return jax.lax.conv_general_dilated(
            x,
            w,
            case.stride,
            case.padding,
            rhs_dilation=case.dilation,
            dimension_numbers=(image, weights, image),
            feature_group_count=case.problem.groups,
        )

    def convolve(arrays: dict[str, Any]) -> Any:
        wanted = case.operands[case.output]
        output = jax.ShapeDtypeStruct(wanted.shape, jnp.dtype(wanted.dtype))
        if case.pass_name == "backward_data":
            (y,) = jax.linear_transpose(lambda x: forward(x, arrays["w"]), output)(arrays["y"])
        elif case.pass_name == "backward_filter":
            (y,) = jax.linear_transpose(lambda w: forward(arrays["x"], w), output)(arrays["y"])
        else:
            y = forward(arrays["x"], arrays["w"])
        for name, number in case.steps:
            y = _STEPS[name](y, arrays.get(case.operand_of[name]) if number is None else number)
        return y

    placement = jax.sharding.SingleDeviceSharding(device)
    shapes = {
        name: jax.ShapeDtypeStruct(operand.shape, jnp.dtype(operand.dtype), sharding=placement)
        for name, operand in case.operands.items()
        if name != case.output
    }
    return jax.jit(convolve).lower(shapes).compile()


def call_us(profile: Any) -> float:
    """The kernels' time for one call, in the median round of calls."""
    # A GPU's other lines repeat what its streams show.
    events = sorted(
        (event.start_ns, event.duration_ns)
        for plane in profile.planes
        if plane.name.startswith("/device:GPU:")
        for line in plane.lines
        if line.name.startswith("Stream")
        for event in line.events
    )
    calls = _core.REPLAYS * _core.CALLS_IN_GRAPH
    if len(events) < calls:
        lines = {plane.name: [line.name for line in plane.lines][:4] for plane in profile.planes}
        raise RuntimeError(f"the profile of {calls} calls has {len(events)} kernels, in {lines}")
    rounds = np.array_split([duration for _, duration in events], _core.REPLAYS)
    return statistics.median(float(part.sum()) for part in rounds) / _core.CALLS_IN_GRAPH / 1000


def _measure(case: Case, program: Any, sets: int, device: Any) -> Record:
    inputs = data.make_inputs(case)
    dtype = jnp.dtype(case.problem.dtype)
    typed = {name: array.astype(dtype, copy=False) for name, array in inputs.items()}
    rotation = [jax.device_put(typed, device) for _ in range(sets)]
    # Holding the outputs makes the allocator rotate them too.
    outputs = jax.block_until_ready([program(arrays) for arrays in rotation])
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder, profiler_options=options):
            for call in range(_core.REPLAYS * _core.CALLS_IN_GRAPH):
                outputs[call % sets] = program(rotation[call % sets])
            jax.block_until_ready(outputs)
        (path,) = pathlib.Path(folder).rglob("*.xplane.pb")
        time_us = call_us(jax.profiler.ProfileData.from_file(str(path)))
    return results.checked(time_us, data.mismatch(case, inputs, np.asarray(outputs[0])))


def measure_all(jobs: Sequence[tuple[Case, int]], device: Any) -> Iterator[Record]:
    # One at a time: XLA's autotuner times plans as it compiles, and others would disturb it.
    for case, sets in jobs:
        try:
            yield _measure(case, compile_case(case, device), sets, device)
        except Exception as error:
            yield results.failed(error)


def _main() -> None:
    # Libraries may print, and the standard output is for the answers alone.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    request = json.load(sys.stdin)
    jobs = [(Case(_core.Problem.parse(text)), sets) for text, sets in request["jobs"]]
    try:
        timings = measure_all(jobs, jax.devices("gpu")[request["ordinal"]])
    except RuntimeError as error:
        timings = iter(
            [results.timing("unsupported", f"JAX cannot use the GPU: {error}")] * len(jobs)
        )
    for timing in timings:
        print(json.dumps(timing), file=answers, flush=True)


if __name__ == "__main__":
    _main()
