"""The command bench, which measures us beside our peers."""

import argparse
import importlib
import importlib.util
import json
import os
import pathlib
import sys
import time
from collections.abc import Callable

from tvm_cudnn import _core
from tvm_cudnn._core import Layer
from tvm_cudnn.bench import frameworks, results, table
from tvm_cudnn.bench.results import PEERS, Record
from tvm_cudnn.bench.run import describe_run, measure_layer
from tvm_cudnn.cli import figure_flags
from tvm_cudnn.cli.common import Commands, check_writable, read_layers


def _choose_peers(text: str | None) -> list[str]:
    missing = {p for p, name in frameworks.PACKAGES.items() if not importlib.util.find_spec(name)}
    if text is None:
        return [peer for peer in PEERS if peer not in missing]
    chosen = [] if text == "none" else text.split(",")
    for peer in chosen:
        if peer not in PEERS:
            raise ValueError(f"--peers takes none, or some of {','.join(PEERS)}, not {peer!r}")
        if peer in missing:
            raise ValueError(f"--peers: {peer} needs the package {frameworks.PACKAGES[peer]}")
    return [peer for peer in PEERS if peer in chosen]


def _read_workloads(words: list[str]) -> list[tuple[str, list[Layer]]]:
    if not words:
        raise ValueError("give a problem line, a workload file, or --from-json")
    if all(map(os.path.exists, words)):
        return [(os.path.basename(path), read_layers([path])) for path in words]
    return [("problem", read_layers(words))]


def _save(run: Record, path: pathlib.Path | None) -> None:
    if path:
        path.write_text(json.dumps(run, indent=2) + "\n")


def _measure(args: argparse.Namespace, show: Callable[[str], None]) -> Record:
    peers, device = _choose_peers(args.peers), (args.device or "cuda").lower()
    workloads = _read_workloads(args.problems)
    every = [layer for _, layers in workloads for layer in layers]
    for layer in every:
        _core.check_comparable(layer.problem)
    if device == "cpu":
        raise ValueError("bench measures on a CUDA GPU only, not on --device cpu")
    if reason := _core.why_no_cuda():
        raise RuntimeError(f"bench needs a CUDA GPU: {reason}")

    start = time.perf_counter()
    run = describe_run(every, peers, device, args.peak_tflops, args.peak_gbps)
    show(f"{table.machine(run)}\n{table.ceilings(run)}")
    xla = {}
    if "xla" in peers:
        show("Compiling and profiling with XLA first")
        xla = frameworks.measure_xla([layer.problem for layer in every], device)
        show(f"XLA is done after {time.perf_counter() - start:.0f} s")
    for name, layers in workloads:
        workload: Record = {"name": name, "layers": []}
        run["workloads"].append(workload)
        show(table.heading(name, peers))
        for layer in layers:
            workload["layers"].append(measure_layer(layer, run, device, xla.get(layer.problem)))
            workload["summary"] = results.summarize(workload["layers"])
            show(table.row(workload["layers"][-1], peers))
            _save(run, args.output)  # A run that is cut short keeps what it measured.
        show(table.totals(workload, peers))
    show(f"\nIt took {time.perf_counter() - start:.0f} s.")
    return run


def _load(args: argparse.Namespace, show: Callable[[str], None]) -> Record:
    if args.problems or args.peers or args.peak_tflops or args.peak_gbps:
        raise ValueError("--from-json measures nothing, so it takes no problem, peers or ceilings")
    try:
        run: Record = json.loads(args.from_json.read_bytes())
        lines = [table.machine(run), table.ceilings(run)]
        for workload in run["workloads"]:
            lines.append(table.heading(workload["name"], run["peers"]))
            lines += [table.row(layer, run["peers"]) for layer in workload["layers"]]
            lines.append(table.totals(workload, run["peers"]))
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"{args.from_json} is not a run saved by bench: {error!r}") from error
    show("\n".join(lines))
    _save(run, args.output)
    return run


def _bench(args: argparse.Namespace) -> bool:
    def show(text: str) -> None:
        print(text, file=sys.stderr if args.json else sys.stdout, flush=True)

    if args.output:
        check_writable("--output", args.output)
    figure_flags.check(args)
    run = _load(args, show) if args.from_json else _measure(args, show)
    if args.json:
        print(json.dumps(run, indent=2), flush=True)
    if args.chart:
        importlib.import_module("tvm_cudnn.bench.chart").draw(run).savefig(args.chart)
    layers = [layer for workload in run["workloads"] for layer in workload["layers"]]
    return all(results.time_of(layer, "ours") for layer in layers)


def add_command(commands: Commands, shared: argparse.ArgumentParser) -> None:
    summary = "measure on a GPU beside upstream TVM's method, cuDNN, cuBLASLt, PyTorch and XLA"
    parser = commands.add_parser("bench", parents=[shared], help=summary, description=summary)
    parser.set_defaults(command=_bench)
    parser.add_argument(
        "problems", nargs="*", metavar="PROBLEM", help="a problem line, or workload files"
    )
    parser.add_argument(
        "--peers", metavar="LIST", help=f"none, or some of {','.join(PEERS)} (default: all found)"
    )
    for flag, purpose in (
        ("--output", "write the JSON to this file, after every layer"),
        ("--from-json", "show a saved run, which needs no GPU"),
    ):
        parser.add_argument(flag, type=pathlib.Path, metavar="PATH", help=purpose)
    figure_flags.add_to(parser)
