"""The wall time of the first call of a shape, for layers whose width keeps changing.

Settings come from the environment, or from words such as verify=false. Only such a word turns
`autotune` or `plan_store` on.
"""

import argparse
import collections
import math
import random
import re
import statistics
import time
from collections.abc import Sequence

import torch
import tvm_ffi

import tvm_cudnn
from tvm_cudnn.bench.case import Case

# The OCR layers are those of a text-line recognizer, and the speech layers of an encoder.
LAYERS = {
    "ocr.stem": "n=1 c=1 k=64 size=32x{} filter=3x3 pad=1",
    "ocr.3x3": "n=1 c=128 k=256 size=8x{} filter=3x3 pad=1",
    "speech.front": "n=1 c=80 k=512 size={} filter=3 stride=2 pad=1",
    "speech.depthwise": "n=1 c=256 k=256 size={} filter=15 pad=7 groups=256",
    "speech.1x1": "n=1 c=256 k=512 size={} filter=1",
}
WIDTHS = range(64, 1500)
WARM_UP_WIDTHS = 2


def first_call_ms(line: str, device: str) -> tuple[float, str]:
    """The time until the result is ready, and the kind of plan."""
    case = Case(tvm_cudnn.Problem.parse(line))
    tensors = [
        torch.zeros(operand.shape, dtype=getattr(torch, operand.dtype), device=device)
        for operand in case.operands.values()
    ]
    forward = tvm_ffi.get_global_func("tvm_cudnn.conv.forward")
    synchronize = torch.get_device_module(device).synchronize
    synchronize(device)
    start = time.perf_counter()
    forward(case.spec, *tensors)
    synchronize(device)
    elapsed = (time.perf_counter() - start) * 1000
    plan = tvm_cudnn.explain(case.problem, device).candidates[0].id
    return elapsed, re.sub(r":[-\d].*|:\w+=.*", "", plan)


def row(label: str, calls: Sequence[tuple[float, str]]) -> str:
    times = sorted(elapsed for elapsed, _ in calls)
    tails = (times[math.ceil(share * len(times)) - 1] for share in (0.9, 0.99, 1))
    figures = (statistics.median(times), *tails)
    plans = collections.Counter(plan for _, plan in calls).most_common(3)
    return f"{label:<36}{len(times):7}{''.join(f'{ms:9.2f}' for ms in figures)}  " + ", ".join(
        f"{plan} ({count})" for plan, count in plans
    )


def measure(count: int, device: str) -> None:
    columns = "".join(f"{name:>9}" for name in ("median", "90%", "99%", "most"))
    print(f"{'first call, in ms':<36}{'widths':>7}{columns}  plans")
    rng, every = random.Random(0), []
    for name, layer in LAYERS.items():
        axes = "HW" if "x{}" in layer else "W"
        for dtype, layout in (("float16", f"N{axes}C"), ("float32", f"NC{axes}")):
            for epilogue in ("none", "bias+relu"):
                line = f"{layer} layout={layout} dtype={dtype} epilogue={epilogue}"
                widths = rng.sample(WIDTHS, WARM_UP_WIDTHS + count)
                calls = [first_call_ms(line.format(w), device) for w in widths][WARM_UP_WIDTHS:]
                every += calls
                print(row(f"{name} {dtype} {epilogue}", calls), flush=True)
    print(row("all", every))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="*", metavar="SETTING=VALUE")
    parser.add_argument("--widths", type=int, default=24, help="widths timed for each layer (24)")
    parser.add_argument("--budget-ms", help="has no effect: every shape is measured")
    parser.add_argument("--device", default="cuda", help="cuda, cuda:N or cpu")
    args = parser.parse_args()
    if not 1 <= args.widths <= 1000:
        parser.error("--widths must be from 1 to 1000")
    changes = {name: value for name, _, value in (word.partition("=") for word in args.settings)}
    try:
        tvm_cudnn.configure(**{"plan_store": "off", "autotune": False} | changes)
        print(tvm_cudnn._core.environment(args.device).device, *args.settings)
    except (ValueError, RuntimeError) as error:
        parser.error(str(error))
    measure(args.widths, args.device)


if __name__ == "__main__":
    main()
