"""The tvm-cudnn command."""

import argparse
import contextlib
import io
import os
import sys
import warnings
from collections.abc import Sequence

import tvm_cudnn
from tvm_cudnn import _core
from tvm_cudnn.cli import bench, compile, doctor, plans, problems, profile, usage
from tvm_cudnn.cli.common import setting_flags


def _shared_flags() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument(
        "--device",
        help="cpu, cuda or cuda:N (default: cuda for compile, a folder's own, or else the first"
        " GPU, if any)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    group = parser.add_argument_group("settings, each also TVM_CUDNN_<NAME> in the environment")
    for setting in _core.describe_settings():
        values = f" Values: {setting.valid_values}. Default: {setting.default}."
        group.add_argument(
            *dict.fromkeys([f"--{setting.name.replace('_', '-')}", f"--{setting.name}"]),
            metavar="VALUE",
            help=setting.help + (values if setting.default else ""),
        )
    return parser


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "tvm-cudnn", description="Compile, tune, run and profile models and convolutions."
    )
    parser.add_argument("--version", action="version", version=tvm_cudnn.__version__)
    parser.set_defaults(judges_settings=False)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    shared = _shared_flags()
    doctor.add_command(commands, shared)
    compile.add_command(commands, shared)
    problems.add_commands(commands, shared)
    profile.add_command(commands, shared)
    plans.add_command(commands, shared)
    bench.add_command(commands, shared)
    usage.add_to(parser)
    return parser


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"tvm-cudnn: warning: {message}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A layer's name may not fit the locale.
    try:
        with contextlib.ExitStack() as stack:
            stack.enter_context(warnings.catch_warnings())
            warnings.showwarning = _show_warning
            if not args.judges_settings:
                stack.enter_context(tvm_cudnn.settings(**setting_flags(args)))
            succeeded = args.command(args)
        sys.stdout.flush()
        return 0 if succeeded else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would flush, and complain, again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (ValueError, TypeError, RuntimeError, MemoryError, OSError) as error:
        print(f"tvm-cudnn: error: {error}", file=sys.stderr)
        return 2 if isinstance(error, ValueError | TypeError) else 1
