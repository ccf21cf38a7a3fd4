"""Checks every element of each problem in some workload files against float64. Needs PyTorch.

Every problem runs with autotune off, and a seeded share of them runs tuned as well.
"""

import argparse
import collections
import multiprocessing
import os
import random
import re
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import NamedTuple

import float64_check
import torch
from float64_check import Verdict

import tvm_cudnn

PASSES = ("forward", "backward_data", "backward_filter")
_LISTED = 5

# A fork of this process could inherit a CUDA context, and a fresh one would import PyTorch again.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(["torch"])


class Job(NamedTuple):
    line: str
    tuned: bool

    def __str__(self) -> str:
        return f'"{self.line}" --autotune {str(self.tuned).lower()}'


class Result(NamedTuple):
    job: Job
    verdict: Verdict
    seconds: float
    log: str


def expand(problem: tvm_cudnn.Problem, passes: bool, formats: bool) -> list[str]:
    keys = dict(word.split("=") for word in str(problem).split())
    if any(key.endswith(("_strides", "_align", "in_place")) for key in keys):
        raise ValueError(f"operands must be dense, aligned and separate, unlike in {problem}")
    variants = [keys]
    if formats:
        axes = "DHW"[-len(problem.size) :]
        untyped = {k: v for k, v in keys.items() if not k.endswith(("dtype", "accumulate"))}
        variants = [
            untyped | {"layout": f"NC{axes}", "dtype": "float32"},
            untyped | {"layout": f"N{axes}C", "dtype": "float16"},
        ]
    if passes:
        bare = ("epilogue", "scale_dtype", "bias_dtype", "residual_dtype", "slope_dtype")
        variants = [
            {k: v for k, v in variant.items() if name != PASSES[2] or k not in bare}
            | {"pass": name}
            for variant in variants
            for name in PASSES
        ]
    return [" ".join(map("=".join, variant.items())) for variant in variants]


def make_jobs(args: argparse.Namespace) -> list[Job]:
    """Shuffled, so that large problems seldom meet. The tuned ones take longest, and come first."""
    layers = [layer for path in args.workloads for layer in tvm_cudnn.read_workload(path)]
    every = (expand(layer.problem, args.all_passes, args.both_formats) for layer in layers)
    lines = list(dict.fromkeys(line for variants in every for line in variants))
    random.Random(args.seed).shuffle(lines)
    tuned = lines[: round(len(lines) * args.tuned_share)]
    return [Job(line, True) for line in tuned] + [Job(line, False) for line in lines]


def _serve(pipe: Connection, log: Path, device: str, seed: int) -> None:
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), 2)
    torch.set_num_threads(1)
    while job := pipe.recv():
        start = time.perf_counter()
        try:
            with tvm_cudnn.settings(autotune=job.tuned, plan_store="off"):
                verdict = float64_check.check(job.line, device, seed)
            if torch.cuda.is_initialized() and torch.cuda.memory_reserved(device) > 2**30:
                torch.cuda.empty_cache()
        except Exception as error:
            verdict = Verdict("", f"{type(error).__name__}: {error}")
        pipe.send((verdict, time.perf_counter() - start))


class Worker:
    def __init__(self, args: argparse.Namespace, folder: str) -> None:
        descriptor, log = tempfile.mkstemp(dir=folder)
        self._log = os.fdopen(descriptor, errors="replace")
        self.pipe, theirs = _PROCESSES.Pipe()
        arguments = (theirs, Path(log), args.device, args.seed)
        self._process = _PROCESSES.Process(target=_serve, args=arguments, daemon=True)
        self._process.start()
        theirs.close()

    def start(self, job: Job) -> None:
        self._job, self.started = job, time.monotonic()
        self.pipe.send(job)

    def finish(self) -> Result:
        """The job's result. Call it when that is ready, or overdue."""
        verdict, seconds = Verdict("", "it ran out of time"), time.monotonic() - self.started
        try:
            if self.pipe.poll():
                verdict, seconds = self.pipe.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            verdict = Verdict("", f"its process ended with status {self._process.exitcode}")
        return Result(self._job, verdict, seconds, self._log.read().strip())

    def close(self) -> None:
        self._process.kill()
        self._log.close()


def run(jobs: Sequence[Job], args: argparse.Namespace) -> Iterator[Result]:
    queue = collections.deque(jobs)
    busy: list[Worker] = []
    with tempfile.TemporaryDirectory() as folder:
        while queue or busy:
            while queue and len(busy) < args.workers:
                busy.append(Worker(args, folder))
                busy[-1].start(queue.popleft())
            ready = wait([worker.pipe for worker in busy], timeout=1)
            overdue = time.monotonic() - args.timeout
            for worker in [w for w in busy if w.pipe in ready or w.started < overdue]:
                result = worker.finish()
                # After an error, which leaves no plan to name, CUDA may be unusable in the process.
                if queue and result.verdict.plan:
                    worker.start(queue.popleft())
                else:
                    worker.close()
                    busy.remove(worker)
                yield result


def summarize(results: Sequence[Result]) -> None:
    right = [result for result in results if not result.verdict.failure]
    kinds = collections.Counter(
        (re.sub(r":[-\d].*|:\w+=.*", "", r.verdict.plan), r.job.tuned) for r in right
    )
    print(f"\n{'untuned':>8}{'tuned':>8}  plan")
    for kind in sorted({kind for kind, _ in kinds}):
        print(f"{kinds[kind, False]:8}{kinds[kind, True]:8}  {kind}")
    print("\nSlowest, in seconds:")
    for r in sorted(results, key=lambda r: -r.seconds)[:_LISTED]:
        print(f"{r.seconds:8.1f}  {r.job}  {r.verdict.plan}")
    print("\nLargest errors that passed, over their tolerance:")
    for r in sorted(right, key=lambda r: -r.verdict.margin)[:_LISTED]:
        print(f"{r.verdict.margin:8.2f}  {r.job}  {r.verdict.plan}")
    rejections = sum(result.log.count("rejected plan") for result in results)
    print(f"\n{len(right)} right, {len(results) - len(right)} failed, {rejections} plans rejected")


def main(words: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="+", metavar="FILE")
    add("--all-passes", action="store_true", help="run each line in all three passes")
    add("--both-formats", action="store_true", help="run each as float32 NCHW and float16 NHWC")
    add("--tuned-share", type=float, default=0.1, help="the share that is also tuned (0.1)")
    add("--workers", type=int, default=min(os.cpu_count() or 1, 12), help="processes (up to 12)")
    add("--timeout", type=float, default=60, help="seconds that one problem may take (60)")
    add("--device", default="cuda", help="cuda, cuda:N or cpu")
    add("--seed", type=int, default=0)
    args = parser.parse_args(words)
    if args.workers < 1 or not args.timeout > 0 or not 0 <= args.tuned_share <= 1:
        parser.error("--workers and --timeout must be positive, and --tuned-share from 0 to 1")
    try:
        jobs = make_jobs(args)
        print(f"{len(jobs)} runs on {tvm_cudnn._core.environment(args.device).device}", flush=True)
    except (ValueError, TypeError, RuntimeError) as error:
        parser.error(str(error))

    start, results = time.monotonic(), []
    for result in run(jobs, args):
        results.append(result)
        job, (plan, failure, _), _, log = result
        if failure:
            print(f"FAILED  tvm-cudnn run {job}\n  {plan or 'error'}: {failure}", flush=True)
        if log:
            print(f"LOG  {job}\n{log}", flush=True)
        if len(results) % 250 == 0:
            print(f"{len(results)} done after {time.monotonic() - start:.0f} s", flush=True)
    summarize(results)
    print(f"It took {time.monotonic() - start:.0f} s.")
    return int(any(result.verdict.failure for result in results))


if __name__ == "__main__":
    sys.exit(main())
