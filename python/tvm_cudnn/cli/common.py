"""What the commands share: reading their problems, and printing."""

import argparse
import json
import os
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from tvm_cudnn import _core, _folder, _runtime, _settings
from tvm_cudnn._core import Layer, Report
from tvm_cudnn._text import printable
from tvm_cudnn.cli.table import table

if TYPE_CHECKING:
    Commands = argparse._SubParsersAction[argparse.ArgumentParser]
else:
    Commands = argparse._SubParsersAction

Row = dict[str, Any]


def add_problems_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "problems",
        nargs="+",
        metavar="PROBLEM",
        help="a problem line, a workload file, or a compiled model's folder",
    )


def setting_flags(args: argparse.Namespace) -> dict[str, str]:
    given = {setting.name: getattr(args, setting.name) for setting in _core.describe_settings()}
    return {name: text for name, text in given.items() if text is not None}


def check_writable(flag: str, path: Path) -> None:
    if path.is_dir():
        raise ValueError(f"{flag}: cannot write {path}, which is a folder")
    if not os.access(path.parent, os.W_OK):
        raise ValueError(
            f"{flag}: cannot write {path}, since {path.parent} is not a writable folder"
        )


def refuse_a_model_file(path: str) -> None:
    if path.lower().endswith((".onnx", ".pt2")) and os.path.isfile(path):
        raise ValueError(f"{path} is a model: make a folder of it with tvm-cudnn compile")


def _read_workload(path: str) -> list[Layer]:
    refuse_a_model_file(path)
    if os.path.isfile(os.path.join(path, _folder.MANIFEST)):
        path = os.path.join(path, _folder.WORKLOAD)
    return _runtime.read_workload(path)


def read_layers(words: Sequence[str]) -> list[Layer]:
    keys = [word for word in words if "=" in word and not os.path.exists(word)]
    if not keys:
        return [layer for path in words for layer in _read_workload(path)]
    lines = [word for word in keys if re.search(r"(^|\s)size=", word, re.IGNORECASE)]
    if len(lines) > 1 or any(map(os.path.isfile, words)):
        raise ValueError("give either one problem line, or workload files with a problem a line")
    return _core.parse_workload(" ".join(words), "problem")


def report_row(report: Report) -> Row:
    row: Row = json.loads(report.to_json())
    return row


def _print_table(heading: Sequence[str], results: list[tuple[Row, list[str]]]) -> None:
    lines = [[row["name"], *cells, row["problem"]] for row, cells in results]
    print(table(["layer", *heading, "problem"], lines))
    for number, (row, _) in enumerate(results, 1):
        if row["error"]:
            print(f"\n{printable(row['name']) or f'row {number}'}: {row['error']}")


def for_each_layer(
    args: argparse.Namespace,
    handle: Callable[[Layer, str], tuple[Row, list[str]]],
    heading: Sequence[str] = (),
    layers: Sequence[Layer] | None = None,
    quietly: bool = False,
) -> bool:
    """Print the row or the cells that `handle` gives for each layer. True if no row has an error.

    With no heading, a layer's one cell is a paragraph. A layer that fails does not stop the others.
    `quietly` prints nothing unless one fails.
    """
    layers = read_layers(args.problems) if layers is None else layers
    device = args.device or _runtime.default_device()
    _core.environment(device)  # A device that cannot be used fails once, not for each layer.

    def attempt(layer: Layer) -> tuple[Row, list[str]]:
        try:
            row, cells = handle(layer, device)
        except (RuntimeError, ValueError) as error:
            row = {"problem": str(layer.problem), "error": str(error)}
            cells = ["FAILED", *[""] * (len(heading) - 1)] if heading else [f"FAILED  {error}"]
        return {"name": layer.name, "count": layer.count, "error": None, **row}, cells

    settings = _settings.snapshot()
    finished: dict[int, tuple[Row, list[str]]] = {}
    results: list[tuple[Row, list[str]]] = []

    def work(index: int) -> None:
        with _settings.restored(settings):
            finished[index] = attempt(layers[index])

    def show(done: int) -> None:
        bar.update(done - bar.n)
        while len(results) in finished:
            row, cells = finished[len(results)]
            results.append((row, cells))
            if not args.json and not heading:
                line = ": ".join(filter(None, [printable(row["name"]), *cells]))
                tqdm.write(line, file=sys.stdout)

    with tqdm(total=len(layers), unit="layer", disable=None, leave=False) as bar:
        _core.side_by_side(len(layers), work, show)
        show(len(layers))
    succeeded = not any(row["error"] for row, _ in results)
    if quietly and succeeded:
        return True
    if args.json:
        print(json.dumps([row for row, _ in results], indent=2))
    elif heading:
        _print_table(heading, results)
    return succeeded
