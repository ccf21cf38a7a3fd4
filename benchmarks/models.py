"""Times whole models on the GPU in float16, from images to logits, each side as a CUDA graph.

Sides: plugin (TVM with tvm-cudnn), compile (torch.compile with freezing), tvm (TVM alone, untuned)
and eager (PyTorch, for ResNet-50 only, whose GPU memory is measured too).
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "networks"))

import catalog
import models_profile
import models_sides

SIDES = "plugin", "compile", "tvm", "eager"
MODELS = [name for name, model in catalog.MODELS.items() if model.benchmarked]


class Worker:
    """A process that keeps its state between calls. After a failure it does nothing more."""

    def __init__(self, label, function, *arguments):
        self.label, self.error = label, None
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self._pending = self._pool.submit(function, *arguments)

    def result(self):
        try:
            return self._pending.result()
        except Exception as error:
            if self.error is None:
                print(f"{self.label} FAILED: {error.__cause__ or error}", file=sys.stderr)
            self.error = f"{type(error).__name__}: {error}"
            return None

    def call(self, function, *arguments):
        if self.error is None:
            self._pending = self._pool.submit(function, *arguments)
        return self.result()

    def stop(self, wait=False):
        self._pool.shutdown(wait)


def nvidia_smi(field):
    command = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader,nounits"]
    return subprocess.check_output(command, text=True).splitlines()


def memory_freed_by_stopping(worker):
    """All that a process holds on the device, in MiB: context, code, weights and pools."""
    before = sum(map(int, nvidia_smi("memory.used")))
    worker.stop(wait=True)
    return before - sum(map(int, nvidia_smi("memory.used")))


def expected_logits(name, folder):
    import expected

    return expected.outputs(name, folder, catalog.MODELS[name].shapes[0])


def tune(workloads):
    command = [sys.executable, "-m", "tvm_cudnn.cli", "tune", "--device", "cuda", *workloads]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        failures = [line[:300] for line in result.stdout.splitlines() if "FAILED" in line]
        print("Tuning failed:", *failures, result.stderr, sep="\n", file=sys.stderr)


def has_memory_figure(name):
    return catalog.MODELS[name].network == "resnet50"


def run(options, lock_file):
    start, folder = time.perf_counter(), options.folder

    def note(text):
        print(f"[{time.perf_counter() - start:3.0f} s] {text}", file=sys.stderr, flush=True)

    with models_sides.turn_on_gpu(lock_file):
        workers, profilers, references = {}, {}, {}
        for name in options.models:
            references[name] = Worker(f"{name} reference", expected_logits, name, folder)
            arguments = name, folder, lock_file
            for side in options.sides:
                if side != "eager" or has_memory_figure(name):
                    label = f"{name} {side}"
                    workers[name, side] = Worker(label, models_sides.prepare, side, *arguments)
            if options.profile:
                profilers[name] = Worker(f"{name} profile", models_profile.prepare, *arguments)
        if "plugin" in options.sides or options.profile:
            tune([folder / name / "workload.txt" for name in options.models])
            note("tuned")
    for worker in (*references.values(), *workers.values(), *profilers.values()):
        worker.result()
    note("prepared")

    rows = []
    for (name, side), worker in workers.items():
        row = {"model": name, "side": side, "ms": None, "mismatch": None, "memory_mib": None}
        if measured := worker.call(models_sides.measure, name):
            row["ms"], logits = measured
            note(f"{worker.label}: {row['ms']:.3f} ms")
            worker.error = check(row, logits, references[name].result())
        rows.append(row | {"error": worker.error})
    for row, worker in zip(rows, workers.values(), strict=True):
        if row["ms"] and row["side"] != "tvm" and has_memory_figure(row["model"]):
            row["memory_mib"] = memory_freed_by_stopping(worker)
    for name, worker in profilers.items():
        print(f"== {name}\n{worker.call(models_profile.profile) or worker.error}\n")
    for worker in (*references.values(), *workers.values(), *profilers.values()):
        worker.stop()
    note("done")
    return rows


def check(row, logits, reference):
    if reference is None:
        return "there is no reference to check against"
    other, want = reference
    mismatch = catalog.mismatch(logits, want, other)
    row["mismatch"] = mismatch if mismatch < float("inf") else None
    return None if mismatch <= catalog.TOLERANCE else f"wrong logits (mismatch {mismatch:.3g})"


def table(rows, key, unit, digits):
    """Markdown: a line for each model, and the ratio of torch.compile to the plugin."""
    rows = [row for row in rows if row[key] is not None]
    sides = list(dict.fromkeys(row["side"] for row in rows))
    lines = [["Model", *(f"{side} ({unit})" for side in sides), "compile / plugin"]]
    lines.append(["---"] * len(lines[0]))
    for name in dict.fromkeys(row["model"] for row in rows):
        found = {row["side"]: row for row in rows if row["model"] == name}
        cells = {
            side: f"{row[key]:.{digits}f}" + (" WRONG" if row["error"] else "")
            for side, row in found.items()
        }
        ours, theirs = (found.get(side, {}).get(key) for side in ("plugin", "compile"))
        ratio = f"{theirs / ours:.2f}" if ours and theirs else ""
        lines.append([name, *(cells.get(side, "") for side in sides), ratio])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) if rows else ""


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--folder",
        type=Path,
        default=os.environ.get("TVM_CUDNN_TEST_MODELS"),
        help="what networks/build_models.py filled (default: TVM_CUDNN_TEST_MODELS)",
    )
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=SIDES)
    parser.add_argument("--profile", action="store_true", help="list the plugin side's kernels")
    parser.add_argument("--json", type=Path, help="a file for the results")
    options = parser.parse_args()
    options.models, options.sides = map(dict.fromkeys, (options.models, options.sides))
    if options.folder is None:
        parser.error("give --folder, or set TVM_CUDNN_TEST_MODELS")
    if absent := [name for name in options.models if not (options.folder / name).is_dir()]:
        parser.error(f"{options.folder} has no export of {', '.join(absent)}")
    return options


def main():
    options = parse_options()
    try:
        gpu = nvidia_smi("name")[0]
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: the benchmark needs a GPU and nvidia-smi: {error}")
    # Many processes work at once.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "4")
    os.environ.setdefault("OMP_NUM_THREADS", "2")
    with tempfile.NamedTemporaryFile() as lock:
        rows = run(options, lock.name)
    print(gpu, table(rows, "ms", "ms", 3), table(rows, "memory_mib", "MiB", 0), sep="\n")
    if options.json:
        options.json.write_text(json.dumps({"gpu": gpu, "results": rows}, indent=2) + "\n")
    if failures := [
        f"{row['model']} {row['side']}: {row['error']}" for row in rows if row["error"]
    ]:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
