"""Compiles many models from PyTorch with the plugin, and compares each with torch.compile.

Needs TVM's compiler, PyTorch, torchvision, timm, transformers and diffusers.
"""

import argparse
import contextlib
import functools
import gc
import importlib
import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "networks"))

import families
import sweep_jobs
import sweep_results

SIDES = "plugin", "compile"


def name(text):
    return text.strip().lower()


def above_zero(kind):
    def positive(text):
        if not kind(text) > 0:
            raise ValueError(text)
        return kind(text)

    return positive


def make_parser():
    parser = argparse.ArgumentParser(description=__doc__)
    add, count, seconds = parser.add_argument, above_zero(int), above_zero(float)
    add(
        "--models",
        nargs="+",
        type=name,
        default=families.SWEEP,
        metavar="NAME",
        help=f"any of timm's, {families.TORCHVISION}NAME, or {', '.join(families.WORKLOADS)}",
    )
    add("--sides", nargs="+", type=name, choices=SIDES + sweep_results.FURTHER, default=SIDES)
    add("--json", type=Path, help="a file for the results. The table goes beside it, as .md")
    add("--merge", nargs="+", type=Path, default=[], metavar="JSON", help="earlier results to keep")
    add("--resume", action="store_true", help="skip what --merge has without a failure")
    add("--profile", action="store_true", help="add the plugin's costliest kernels to the JSON")
    add("--plan-dir", type=Path, help="the plugin's store (default: its usual one)")
    add("--small", action="store_true", help="use each network's small form")
    add("--batch", type=count, default=families.BATCH, help="of the classifiers (default: 32)")
    add("--build-only", action="store_true", help="only compile the plugin's side; needs no GPU")
    add("--arch", default="sm_90", help="for --build-only (default: sm_90)")
    add("--jobs", type=count, default=len(os.sched_getaffinity(0)), help="builds at a time")
    add("--tuners", type=count, default=3, help="the plugin's first calls at a time (default: 3)")
    add("--timeout", type=seconds, default=420, help="seconds for a build (default: 420)")
    add("--turn-timeout", type=seconds, default=300, help="and for a turn (default: 300)")
    add("--deadline", type=seconds, default=math.inf, help="seconds for the whole run")
    return parser


def gpu_name():
    command = "nvidia-smi", "--query-gpu=name", "--format=csv,noheader"
    try:
        return subprocess.check_output(command, text=True).splitlines()[0]
    except (OSError, subprocess.CalledProcessError) as error:
        raise ValueError(f"without --build-only, it needs a GPU and nvidia-smi: {error}") from error


def earlier_rows(paths, conditions):
    rows = {}
    for path in paths:
        theirs, more = sweep_results.read(path)
        if theirs != conditions:
            raise ValueError(f"{path} was measured with {theirs}, and this run has {conditions}")
        for row in more.values():
            sweep_results.add(rows, row)
    return rows


def import_before_forking(options):
    """Every job needs these. None of them may start CUDA, which a forked process cannot use."""
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    # The jobs fill the cores between them.
    for variable in "OMP_NUM_THREADS", "TORCHINDUCTOR_COMPILE_THREADS":
        os.environ.setdefault(variable, "1")
    if options.plan_dir:
        os.environ["TVM_CUDNN_PLAN_DIR"] = str(options.plan_dir)
    if options.build_only:
        os.environ["TVM_COMPILE_FORCE_FALLBACK"] = "1"
    if unknown := [model for model in options.models if not families.exists(model)]:
        raise ValueError(f"there is no model named {', '.join(unknown)}; see --help")
    if set(options.sides) - {*sweep_results.COMPILED}:
        importlib.import_module("torch._inductor.compile_fx")
    sides = importlib.import_module("sweep_sides")
    gc.freeze()
    return sides


def sweep(options, scratch):
    start = time.monotonic()
    conditions = {
        "gpu": None if options.build_only else gpu_name(),
        "small": options.small,
        "batch": options.batch,
    }
    rows = earlier_rows(options.merge, conditions)
    if options.json:
        sweep_results.write(options.json, conditions, rows)
    sides = import_before_forking(options)
    keys = dict.fromkeys((model, side) for model in options.models for side in options.sides)
    done = {key for key, row in rows.items() if options.resume and not row["error"]}
    wanted = [{"model": model, "side": side} for model, side in keys if (model, side) not in done]
    job = functools.partial(sides.measure, options, scratch)
    if options.build_only:
        job = functools.partial(sides.build_only, options)
    left = options.deadline - (time.monotonic() - start)
    limits = options.jobs, options.tuners, options.timeout, options.turn_timeout, left
    with contextlib.closing(sweep_jobs.run(job, wanted, sweep_jobs.Limits(*limits))) as results:
        for row in results:
            sweep_results.add(rows, row)
            if options.json:
                sweep_results.write(options.json, conditions, rows)
            outcome = (
                "FAILED" if row["error"] else f"{row['ms']:.3f} ms" if "ms" in row else "built"
            )
            spent = ", ".join(f"{state} {s:.0f}" for state, s in row.get("seconds", {}).items())
            line = f"[{time.monotonic() - start:3.0f} s] {row['model']} {row['side']}: {outcome}"
            print(f"{line} ({spent})", file=sys.stderr, flush=True)
    return rows


def main():
    parser = make_parser()
    options = parser.parse_args()
    if options.build_only:
        options.sides = [each for each in options.sides if each in sweep_results.COMPILED]
    if options.resume and not options.merge:
        parser.error("--resume needs --merge")
    # The jobs have process groups of their own, so they are ended on the way out.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with tempfile.TemporaryDirectory() as scratch:
            rows = sweep(options, Path(scratch))
    except (OSError, ValueError) as error:
        parser.error(str(error))
    failures = sweep_results.failures(rows)
    print("\n".join(failures) if options.build_only else sweep_results.markdown(rows))
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
