"""The flags of the commands that measure: the chart, and the floor's ceilings."""

import argparse
import importlib.util
import math
from pathlib import Path

from tvm_cudnn.cli.common import check_writable


def add_to(parser: argparse.ArgumentParser) -> None:
    purpose = "draw a chart in this .png, .svg or .pdf file"
    parser.add_argument("--chart", type=Path, metavar="PATH", help=purpose)
    for flag, unit in (("--peak-tflops", "TFLOP/s"), ("--peak-gbps", "GB/s")):
        purpose = f"the floor's ceiling in {unit} (default: measured, on a GPU)"
        parser.add_argument(flag, type=float, metavar="RATE", help=purpose)


def check(args: argparse.Namespace) -> None:
    for flag, rate in (("--peak-tflops", args.peak_tflops), ("--peak-gbps", args.peak_gbps)):
        if rate is not None and not 0 < rate < math.inf:
            raise ValueError(f"{flag} must be a positive number, not {rate}")
    if not args.chart:
        return
    check_writable("--chart", args.chart)
    if args.chart.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"--chart must end in .png, .svg or .pdf, not {args.chart}")
    if not importlib.util.find_spec("matplotlib"):
        raise ValueError("--chart needs matplotlib: pip install 'tvm-cudnn[chart]'")
