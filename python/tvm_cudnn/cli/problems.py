"""The commands run, explain and tune."""

import argparse
import math
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import tvm_cudnn
from tvm_cudnn import _core
from tvm_cudnn._core import Layer
from tvm_cudnn._folder import PLANS, Folder
from tvm_cudnn.cli import model_inputs, models
from tvm_cudnn.cli.common import (
    Commands,
    Row,
    add_problems_argument,
    for_each_layer,
    read_layers,
    report_row,
)
from tvm_cudnn.cli.table import microseconds


def _run(args: argparse.Namespace) -> bool:
    if not 0 <= args.seed < 2**32:
        raise ValueError(f"--seed must be from 0 to {2**32 - 1}, not {args.seed}")
    if folder := models.folder_in(args, "input", "output", "shape"):
        return models.run(args, folder)

    def check(layer: Layer, device: str) -> tuple[Row, list[str]]:
        result = _core.check(layer.problem, device, args.seed)
        error = result.relative_error
        row = {
            "problem": str(layer.problem),
            "device": result.report.environment.device,
            "plan": result.report.plan,
            "source": result.report.source,
            "compared": result.compared,
            "relative_error": error if math.isfinite(error) else None,
            "error": result.mismatch,
        }
        figures = f"{error:.1e}", str(result.compared)
        plan = f"{row['plan']} on {row['device']}"
        return row, ["WRONG" if result.mismatch else "ok", *figures, plan]

    return for_each_layer(args, check, ["result", "error", "outputs", "plan"])


def _explain(args: argparse.Namespace) -> bool:
    def explain(layer: Layer, device: str) -> tuple[Row, list[str]]:
        report = tvm_cudnn.explain(layer.problem, device)
        return report_row(report), [str(report)]

    return for_each_layer(args, explain)


def _tune(args: argparse.Namespace) -> bool:
    if folder := models.folder_in(args, "shape"):
        return tune_folder(args, folder, models.layers_of(folder, args.shape))
    return _tune_layers(args, read_layers(args.problems))


def tune_folder(
    args: argparse.Namespace, folder: Folder, layers: Sequence[Layer], quietly: bool = False
) -> bool:
    with tvm_cudnn.settings(plan_dir=folder.path / PLANS):
        try:
            return _tune_layers(args, layers, quietly)
        finally:
            folder.share_plans()


def why_nothing_is_stored() -> str | None:
    settings = tvm_cudnn.current_settings()
    needed = {"plan_store": "read_write", "plan": ""}
    if settings["deterministic"] == "false":
        needed["autotune"] = "true"
    return next((f"{n}={settings[n]}" for n, value in needed.items() if settings[n] != value), None)


def _tune_layers(args: argparse.Namespace, layers: Sequence[Layer], quietly: bool = False) -> bool:
    if setting := why_nothing_is_stored():
        raise ValueError(f"tune would store nothing with {setting}")
    if not args.device and (reason := _core.why_no_cuda()):
        print(
            f"tvm-cudnn: warning: tuning for the CPU, since no GPU can be used: {reason}."
            " Pass --device cuda to make this an error, or --device cpu if it is meant.",
            file=sys.stderr,
        )

    def tune(layer: Layer, device: str) -> tuple[Row, list[str]]:
        report = _core.tune(layer.problem, device)
        if report.plan != "empty" and not report.in_store:  # An empty input needs no plan.
            raise RuntimeError(
                "the plan was not stored, for lack of a writable plan_dir, of memory or of "
                f"tuning_budget_ms: {report}"
            )
        result = report.source if report.finished else "unfinished"
        return report_row(report), [result, microseconds(report.time_us), str(report.plan)]

    start = time.perf_counter()
    done = for_each_layer(args, tune, ["result", "time", "plan"], layers, quietly)
    if done and not args.json and not quietly:
        folder = os.path.normpath(tvm_cudnn.current_settings()["plan_dir"])
        print(f"The plans are in {folder}. It took {time.perf_counter() - start:.1f} s.")
    return done


def add_commands(commands: Commands, shared: argparse.ArgumentParser) -> None:
    for name, command, summary in (
        ("run", _run, "run a problem and check it against float64, or run a compiled model"),
        ("explain", _explain, "show each candidate, with its time or why it was rejected"),
        ("tune", _tune, "choose plans and store them"),
    ):
        parser = commands.add_parser(name, parents=[shared], help=summary, description=summary)
        parser.set_defaults(command=command)
        add_problems_argument(parser)
        if command is _run:
            parser.add_argument("--seed", type=int, default=0, help="of the data (default: 0)")
            purpose = "an input of a compiled model (default: seeded values)"
            parser.add_argument(
                "--input", action="append", default=[], metavar="NAME=FILE.npy", help=purpose
            )
            parser.add_argument(
                "--output", type=Path, metavar="FILE.npz", help="save a compiled model's outputs"
            )
            model_inputs.add_shape_flag(parser, "the size of a symbolic model's seeded input")
        if command is _tune:
            model_inputs.add_shape_flag(
                parser, "a size to tune a symbolic model for; repeat it for others"
            )
