"""The commands tune and run, on a compiled model's folder."""

import argparse
import importlib
import json
import os
import warnings
import zipfile
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tvm_cudnn import _core, _folder
from tvm_cudnn._folder import Folder
from tvm_cudnn.cli import model_inputs
from tvm_cudnn.cli.common import Row, check_writable, refuse_a_model_file
from tvm_cudnn.cli.table import table


def folder_in(args: argparse.Namespace, *flags: str) -> Folder | None:
    """The folder that the command was given, if any. `flags` are those that need one."""
    words = args.problems
    if len(words) == 1 and (os.path.isdir(words[0]) or any(getattr(args, f) for f in flags)):
        return open_folder(args, words[0])
    refuse_a_model_file(words[0])
    if any(map(os.path.isdir, words)) or any(getattr(args, flag) for flag in flags):
        raise ValueError(f"give one compiled model's folder alone. Only that takes --{flags[0]}")
    return None


def open_folder(args: argparse.Namespace, path: str) -> Folder:
    refuse_a_model_file(path)
    folder = Folder(path)
    args.device = folder.device_for(args.device)
    if folder.device == "cuda" and (reason := _core.why_no_cuda()):
        raise RuntimeError(
            f"{path} needs a GPU, but none can be used: {reason}. For the CPU, compile it with"
            " --device cpu"
        )
    return folder


def layers_of(folder: Folder, shape_flags: Sequence[str]) -> list[_core.Layer]:
    """Each distinct problem, at each of the sizes."""
    sets = [folder.shapes(each) for each in model_inputs.read_shapes(shape_flags)]
    named = [folder.layers(folder.symbols(shapes)) for shapes in sets]
    if untold := [name for each in named for name, problem in each if problem is None]:
        warnings.warn(
            f"only a run can tell the sizes of {len(untold)} layers, such as {untold[0]!r}, so they"
            " are not tuned: use run with --shape",
            stacklevel=1,
        )
    text = "".join(map(_folder.workload_text, named))
    layers = _core.parse_workload(text, str(folder.path)) if text else []
    return list({layer.problem: layer for layer in layers}.values())


def run(args: argparse.Namespace, folder: Folder) -> bool:
    if args.output:
        check_writable("--output", args.output)
        if args.output.suffix.lower() == ".npy":
            raise ValueError(f"--output writes an archive: name it .npz, not {args.output}")
    given = model_inputs.read_files(folder, args.input)
    if given and (missing := [each for each in folder.inputs if each.name not in given]):
        raise ValueError(f"--input gives nothing for {missing[0]}")
    if given and args.shape:
        raise ValueError("give either --input or --shape")
    shapes = {name: array.shape for name, array in given.items()} or model_inputs.one_set(
        args.shape
    )
    shapes = folder.shapes(shapes)
    arrays = given or model_inputs.seeded(folder, shapes, args.seed)
    results = model_inputs.call(load_model(folder, args.device), folder, arrays)
    if args.output:
        _save(args.output, results)
    rows = [_summary(name, array) for name, array in results.items()]
    if args.json:
        print(json.dumps(rows, indent=2))
    else:
        print(f"The inputs were {'read from files' if given else 'seeded'}.")
        cells = [
            [
                r["name"],
                r["dtype"],
                _folder.shape_text(r["shape"]),
                *("" if r[k] is None else f"{r[k]:.6g}" for k in ("min", "max")),
                str(r["not_finite"] or ""),
            ]
            for r in rows
        ]
        print(table(["output", "type", "shape", "least", "greatest", "not finite"], cells))
    return True


def import_runtime(module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise RuntimeError(
            f"running a model needs TVM's runtime, tvm-cudnn[tvm]: {error}"
        ) from error


def load_model(folder: Folder, device: str) -> Any:
    return import_runtime("tvm_cudnn.deploy").Model(folder.path, device)


def _summary(name: str, array: NDArray[Any]) -> Row:
    finite = array[np.isfinite(array)]
    return {
        "name": name,
        "dtype": array.dtype.name,
        "shape": list(array.shape),
        "min": float(finite.min()) if finite.size else None,
        "max": float(finite.max()) if finite.size else None,
        "not_finite": array.size - finite.size,
    }


def _save(path: Path, arrays: model_inputs.Arrays) -> None:
    """`np.savez` would take an output named "file" for its own argument."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, array)
