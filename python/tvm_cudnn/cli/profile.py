"""The command profile."""

import argparse
import functools
import importlib
import json

from tvm_cudnn._text import printable
from tvm_cudnn.bench.results import Record
from tvm_cudnn.cli import figure_flags, model_inputs, models
from tvm_cudnn.cli.common import Commands
from tvm_cudnn.cli.table import microseconds, table


def _summary(run: Record) -> str:
    return (
        f"{run['model']} on {run['device']}: {run['latency_us'] / 1e3:.3f} ms a call,"
        f" {run['samples_per_second']:.1f} samples a second."
        f" Timed one by one, its {len(run['layers'])} calls sum to {run['sum_us'] / 1e3:.3f} ms."
    )


def _profile(args: argparse.Namespace) -> bool:
    figure_flags.check(args)
    folder = models.open_folder(args, args.folder)
    shapes = folder.shapes(model_inputs.one_set(args.shape))
    inputs = functools.partial(
        model_inputs.on_device, folder, model_inputs.seeded(folder, shapes, 0)
    )
    run = models.import_runtime("tvm_cudnn.deploy.profile").measure(
        folder, args.device, inputs, folder.symbols(shapes), args.peak_tflops, args.peak_gbps
    )
    if args.json:
        print(json.dumps(run, indent=2))
    else:
        cells = [
            [
                row["name"],
                microseconds(row["time_us"]),
                f"{row['share']:6.1%}",
                f"{row['over_floor']:6.1f}" if row["over_floor"] else "",
                row["plan"] or "",
            ]
            for row in run["layers"]
        ]
        print(table(["layer", "time", "share", "/floor", "plan"], cells))
        print(printable(_summary(run)))
    if args.chart:
        chart = importlib.import_module("tvm_cudnn.bench.chart")
        chart.draw_profile(run["layers"], _summary(run)).savefig(args.chart)
    return True


def add_command(commands: Commands, shared: argparse.ArgumentParser) -> None:
    summary = "show where a compiled model's time goes"
    parser = commands.add_parser("profile", parents=[shared], help=summary, description=summary)
    parser.set_defaults(command=_profile)
    parser.add_argument("folder", metavar="FOLDER", help="a folder that compile made")
    model_inputs.add_shape_flag(parser, "the size of a symbolic model's input")
    figure_flags.add_to(parser)
