"""The command compile."""

import argparse
import contextlib
import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import tvm_cudnn
from tvm_cudnn import _core, _folder
from tvm_cudnn._folder import Folder
from tvm_cudnn._text import printable
from tvm_cudnn.cli import model_inputs, models, problems
from tvm_cudnn.cli.common import Commands

if TYPE_CHECKING:
    from tvm_cudnn.relax.importers.files import ModelFile

# Of an output's relative error, by the coarsest type in the model. float32 allows for TF32.
_TOLERANCES = {"quantized": 0.2, "bfloat16": 0.2, "float16": 0.05, "": 0.02}
_GUESSED_BATCH, _GUESSED_EXTENT = 1, 64


def _compile(args: argparse.Namespace) -> bool:
    shapes = model_inputs.one_set(args.shape)
    args.device = (args.device or "cuda").strip().lower()
    kind = args.device.partition(":")[0]
    if kind not in ("cpu", "cuda"):
        raise ValueError(f"device must be cpu, cuda or cuda:N, not {args.device!r}")
    if args.dtype not in (None, "float16", "bfloat16"):
        raise ValueError(f"--dtype must be float16 or bfloat16, not {args.dtype!r}")
    _folder.check_replaceable(args.output)
    try:
        from tvm_cudnn.relax import export
        from tvm_cudnn.relax.importers import files
    except ImportError as error:
        raise RuntimeError(f"compile needs TVM's compiler, tvm-cudnn[tvm]: {error}") from error

    obstacle = _core.why_no_cuda() if kind == "cuda" else None
    if args.arch is None and kind == "cuda" and not obstacle:
        args.arch = "sm_{}{}".format(*_core.environment(args.device).compute_capability)
    model = files.read(args.model, shapes)
    with _folder.drafting(args.output) as draft:
        export.write(model, draft, kind, args.dtype, args.arch or "sm_80")
        folder = Folder(draft)
        (draft / _folder.WORKLOAD).write_text(folder.workload({}), encoding="utf-8")
        absent = obstacle and f"no, since no GPU can be used: {obstacle}"
        tuned = absent or _tune(args, folder)
        checked = absent or _check(args, folder, model)
    facts = {
        "folder": str(args.output),
        "inputs": ", ".join(map(str, folder.inputs)),
        "layers": len(folder.layers({})),
        "tuned": tuned,
        "checked": checked,
    }
    lines = (f"{key.capitalize()}: {printable(str(value))}" for key, value in facts.items())
    print(json.dumps(facts, indent=2) if args.json else "\n".join(lines))
    return True


def _tune(args: argparse.Namespace, folder: Folder) -> str:
    if folder.is_symbolic:
        return "no, since the model is symbolic: use tune with --shape"
    if obstacle := problems.why_nothing_is_stored():
        return f"no, because of {obstacle}"
    layers = models.layers_of(folder, [])
    with contextlib.redirect_stdout(sys.stderr):
        if not problems.tune_folder(args, folder, layers, quietly=True):
            raise RuntimeError("a layer could not be tuned, so nothing was written")
    return f"{len(layers)} problems, on {_core.environment(args.device).device}"


def _check(args: argparse.Namespace, folder: Folder, model: "ModelFile") -> str:
    if args.no_check or model.run is None:
        return "no, as asked" if args.no_check else f"no, since {model.framework} is not installed"
    arrays = model_inputs.seeded(folder, _sample_shapes(folder, model.example), 0)
    try:
        wanted = model.run([arrays[each.name] for each in folder.inputs])
    except Exception as error:  # The frameworks' exceptions share no other class.
        return f"no, since {model.framework} could not run it: {error}"
    # A size that is only a sample deserves no search.
    with tvm_cudnn.settings(**({"autotune": False} if folder.is_symbolic else {})):
        results = model_inputs.call(models.load_model(folder, args.device), folder, arrays)
    folder.share_plans()
    types = {args.dtype or "", "", *(each.dtype for each in folder.inputs)}
    types |= {"quantized"} if model.is_quantized else set()
    tolerance = next(limit for dtype, limit in _TOLERANCES.items() if dtype in types)
    errors = {
        name: _error(got, want) for (name, got), want in zip(results.items(), wanted, strict=True)
    }
    worst = max(errors, key=errors.__getitem__)
    if errors[worst] > tolerance:
        raise RuntimeError(
            f"on seeded inputs, output {worst!r} differs from {model.framework}'s by"
            f" {errors[worst]:.2g}, over the limit of {tolerance}, so nothing was written."
            " If the model is random or that sensitive, pass --no-check"
        )
    return f"within {errors[worst]:.1e} of {model.framework}"


def _sample_shapes(
    folder: Folder, example: Mapping[str, Sequence[int]]
) -> dict[str, tuple[int, ...]]:
    values: dict[int | str, int] = {}
    for each in folder.inputs:
        guess = [_GUESSED_BATCH, *[_GUESSED_EXTENT] * len(each.shape)]
        for extent, size in zip(each.shape, example.get(each.name, guess), strict=False):
            values.setdefault(extent, extent if isinstance(extent, int) else size)
    return {each.name: tuple(values[e] for e in each.shape) for each in folder.inputs}


def _error(got: model_inputs.Array, want: model_inputs.Array) -> float:
    """Relative, in the 2-norm. For integers, the share that differ."""
    if got.shape != np.shape(want):
        return float("inf")
    if got.dtype.kind != "f":
        return float(np.count_nonzero(got != want) / max(got.size, 1))
    finite = np.isfinite(want)
    ours, theirs = got[finite].astype(np.float64), np.asarray(want[finite], np.float64)
    error = np.linalg.norm(ours - theirs) / (np.linalg.norm(theirs) or 1)
    return float(error) if np.array_equal(np.isfinite(got), finite) else float("inf")


def add_command(commands: Commands, shared: argparse.ArgumentParser) -> None:
    summary = "make a folder to deploy from an ONNX or .pt2 file, and tune it if there is a GPU"
    parser = commands.add_parser("compile", parents=[shared], help=summary, description=summary)
    parser.set_defaults(command=_compile)
    parser.add_argument("model", type=Path, metavar="MODEL", help="an .onnx or .pt2 file")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FOLDER")
    parser.add_argument(
        "--dtype",
        type=lambda text: text.strip().lower(),
        help="compute a float32 model in float16 or bfloat16",
    )
    model_inputs.add_shape_flag(
        parser, "an input's shape; with commas, n,3,224,224, a name is symbolic"
    )
    parser.add_argument(
        "--arch", type=str.lower, help="the oldest GPU to run on (default: this one, or sm_80)"
    )
    parser.add_argument(
        "--no-check", action="store_true", help="do not compare with the model's framework"
    )
