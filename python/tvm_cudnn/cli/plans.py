"""The command plans, which manages the plan store."""

import argparse
import json

import tvm_cudnn
from tvm_cudnn import _core
from tvm_cudnn._core import Layer, StoredFile
from tvm_cudnn.cli.common import Commands, Row, add_problems_argument, for_each_layer, report_row
from tvm_cudnn.cli.table import microseconds, table, version


def _folder() -> str:
    return tvm_cudnn.current_settings()["plan_dir"]


def _folder_to_change(args: argparse.Namespace) -> str:
    # A blank setting means the default, but here it is most likely an unset shell variable.
    if args.plan_dir is not None and not args.plan_dir.strip():
        raise ValueError("--plan-dir is empty: name a folder, or leave it out for the usual store")
    return _folder()


def _cells(file: StoredFile) -> list[str]:
    if file.report is None:
        return ["newer format" if file.newer_format else "unreadable", "", "", "", "", file.error]
    report, where = file.report, file.report.environment
    plan = report.plan or "faulted: " + " ".join(mark.id for mark in report.candidates)
    facts = where.device, version(where.cudnn), file.settings
    return [plan, microseconds(report.time_us), *facts, str(report.problem)]


def _list(args: argparse.Namespace) -> bool:
    files = _core.list_store(_folder())
    if args.json:
        rows = [
            {"path": file.path, "settings": file.settings, "error": file.error or None}
            | (report_row(file.report) if file.report else {})
            for file in files
        ]
        print(json.dumps(rows, indent=2))
    else:
        heading = ["plan", "time", "device", "cuDNN", "settings", "problem"]
        if files:
            rows_by_problem = sorted(map(_cells, files), key=lambda cells: cells[::-1])
            print(table(heading, rows_by_problem))
        print(f"Entries in {_folder()}: {len(files)}")
    return True


def _done(args: argparse.Namespace, action: str, count: int) -> bool:
    print(json.dumps({action: count}) if args.json else f"Entries {action}: {count}")
    return True


def _merge(args: argparse.Namespace) -> bool:
    return _done(args, "added", _core.merge_stores(args.sources, _folder_to_change(args)))


def _export(args: argparse.Namespace) -> bool:
    return _done(args, "exported", _core.export_store(_folder(), args.target))


def _clear(args: argparse.Namespace) -> bool:
    return _done(args, "removed", _core.clear_store(_folder_to_change(args)))


def _check(args: argparse.Namespace) -> bool:
    def covered(layer: Layer, device: str) -> tuple[Row, list[str]]:
        report = tvm_cudnn.explain(layer.problem, device)
        return report_row(report), ["covered", str(report.plan)]

    with tvm_cudnn.settings(plan_store="require", plan=None):
        return for_each_layer(args, covered, ["result", "plan"])


def add_command(commands: Commands, shared: argparse.ArgumentParser) -> None:
    summary = "list, merge, export, clear or check the plan store"
    parser = commands.add_parser("plans", help=summary, description=summary)
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    parsers = {}
    for name, command, summary in (
        ("list", _list, "show every entry"),
        ("merge", _merge, "add the entries of other stores that this one lacks"),
        ("export", _export, "write a copy that every user can read"),
        ("clear", _clear, "remove every entry, and the marks of faults"),
        ("check", _check, "check that every problem has a stored plan that builds here"),
    ):
        parsers[name] = actions.add_parser(
            name, parents=[shared], help=summary, description=summary
        )
        parsers[name].set_defaults(command=command)
    parsers["merge"].add_argument("sources", nargs="+", metavar="FOLDER")
    parsers["export"].add_argument("target", metavar="FOLDER")
    add_problems_argument(parsers["check"])
