"""Training steps with and without `tvm_cudnn.torch.enabled()`, each model in a process of its own.

A step is a forward and a backward pass, channels-last, under bfloat16 autocast. PyTorch runs with
cudnn.benchmark, except where sizes change. The plugin's settings come from the environment.
"""

import argparse
import collections
import contextlib
import functools
import os
import random
import statistics
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "networks"))
os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # A forked process cannot use its parent's CUDA.

import families
import models_sides
import sweep_jobs
import torch
from torch._functorch import config as autograd_config

import tvm_cudnn.torch

SIDES = {"plugin": tvm_cudnn.torch.enabled, "pytorch": contextlib.nullcontext}
MODELS = "convnext_tiny", "mobilenet_v2", "resnet50", "unet3d"
ROUNDS, STEPS = 7, 10
CHANGING_EXTENTS, WARM_UP_STEPS, CHANGING_STEPS = range(160, 289), 20, 200
HELD_SHARE = 0.9


def create(name, batch):
    if name in families.WORKLOADS:
        model, shape = families.create(name)
    else:
        import torchvision

        model, shape = torchvision.models.get_model(name), (batch, 3, 224, 224)
    layout = torch.channels_last if len(shape) == 4 else torch.channels_last_3d
    return model.train().requires_grad_().to("cuda", memory_format=layout), shape


def images_of(shape):
    n, c, *extents = shape
    return torch.randn(n, *extents, c, device="cuda").movedim(-1, 1)


def autocast():
    return torch.autocast("cuda", torch.bfloat16)


def step(model, shape):
    model.zero_grad()
    images = images_of(shape)
    with autocast():
        loss = model(images).square().mean()
    loss.backward()


def mean_ms(calls):
    torch.cuda.synchronize()
    start = time.perf_counter()
    for call in calls:
        call()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1000 / len(calls)


def step_ms(model, shapes):
    """The mean over a step at each shape."""
    return mean_ms([functools.partial(step, model, shape) for shape in shapes])


def warmed(model, shape):
    step_ms(model, [shape] * 2)
    return functools.partial(step, model, shape)


def captured(model, shape):
    """A step as one CUDA graph, which the host cannot hold up."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step(model, shape)
    return graph.replay


def in_turns(turns, prepare, model, shape):
    calls, times = {}, {side: [] for side in SIDES}
    for side, block in SIDES.items():
        with block():
            calls[side] = prepare(model, shape)
    with turns.others_stopped():
        for _ in range(ROUNDS):
            for side, block in SIDES.items():
                with block():
                    times[side].append(mean_ms([calls[side]] * STEPS))
    return {side: statistics.median(each) for side, each in times.items()}


def fixed_sizes(turns, eager, shape):
    torch.backends.cudnn.benchmark = True
    # Inductor calls PyTorch's convolution, so one compilation serves both sides.
    with autograd_config.patch(force_non_lazy_backward_lowering=True):
        compiled = models_sides.compile_without_running(eager, images_of(shape), False, autocast)
    with SIDES["plugin"](), turns.shared():
        step_ms(eager, [shape])
    torch.cuda.empty_cache()
    with turns.alone():
        turns.note(eager=in_turns(turns, warmed, eager, shape))
        turns.note(compiled=in_turns(turns, warmed, compiled, shape))
        turns.note(captured=in_turns(turns, captured, compiled, shape))
        torch.cuda.empty_cache()


def changing_sizes(side, turns, model, shape):
    """Each side needs a process of its own, since PyTorch keeps a plan for every size it meets."""
    rng = random.Random(0)
    steps = WARM_UP_STEPS + CHANGING_STEPS
    shapes = [(*shape[:2], *rng.choices(CHANGING_EXTENTS, k=len(shape) - 2)) for _ in range(steps)]
    with SIDES[side]():
        with turns.shared():
            step_ms(model, shapes[:WARM_UP_STEPS])
        with turns.alone(), turns.others_stopped():
            held = int(torch.cuda.mem_get_info()[0] * HELD_SHARE)
            torch.empty(held, dtype=torch.int8, device="cuda")  # The allocator keeps it once freed.
            turns.note(changing={side: step_ms(model, shapes[WARM_UP_STEPS:])})
            torch.cuda.empty_cache()


def measure(batch, turns, name, method):
    method(turns, *create(name, batch))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help="torchvision's or the sweep's")
    parser.add_argument("--batch", type=int, default=64, help="of torchvision's models")
    parser.add_argument("--changing", nargs="*", default=["resnet18"], metavar="MODEL")
    args = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("it needs a GPU")
    jobs = [{"name": name, "method": fixed_sizes} for name in args.models]
    changing = [functools.partial(changing_sizes, side) for side in SIDES]
    jobs += [{"name": name, "method": method} for name in args.changing for method in changing]
    limits = sweep_jobs.Limits(len(jobs), len(jobs), work=900, turn=900, deadline=float("inf"))
    print("| Model | Step | Plugin (ms) | PyTorch (ms) | Speed-up |\n|---|---|--:|--:|--:|")
    failed, times = False, collections.defaultdict(dict)
    for row in sweep_jobs.run(functools.partial(measure, args.batch), jobs, limits):
        for mode in "eager", "compiled", "captured", "changing":
            known = times[row["name"], mode]
            known |= row.get(mode, {})
            if mode in row and len(known) == len(SIDES):
                ours, theirs = (known[side] for side in SIDES)
                figures = f"{ours:.1f} | {theirs:.1f} | {theirs / ours:.2f}"
                print(f"| `{row['name']}` | {mode} | {figures} |", flush=True)
        if row["error"]:
            failed = True
            print(f"{row['name']} failed: {row['error']}\n{row['log']}", file=sys.stderr)
    sys.exit(failed)


if __name__ == "__main__":
    main()
