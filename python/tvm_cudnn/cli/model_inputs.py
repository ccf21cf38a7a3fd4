"""A compiled model's inputs, from --shape and --input or from a seed."""

import argparse
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tvm_cudnn._folder import Folder

Shape = tuple[int | str, ...]
Array = NDArray[Any]
Arrays = dict[str, Array]


def add_shape_flag(parser: argparse.ArgumentParser, purpose: str) -> None:
    parser.add_argument(
        "--shape", action="append", default=[], metavar="NAME=1x3x224x224", help=purpose
    )


def read_shapes(flags: Sequence[str]) -> list[dict[str, Shape]]:
    """Sets of shapes. An input that is named again starts the next one."""
    sets: list[dict[str, Shape]] = [{}]
    for flag in flags:
        name, _, text = flag.rpartition("=")
        text = text.strip().strip("[]()")
        words = [word.strip() for word in re.split("," if "," in text else "[xX\u00d7]", text)]
        if not name.strip() or not all(
            re.fullmatch(r"0*[1-9]\d{0,9}|[A-Za-z_]\w*", w, re.ASCII) for w in words
        ):
            raise ValueError(f"--shape takes NAME=1x3x224x224, with sizes from 1 on, not {flag!r}")
        if name.strip() in sets[-1]:
            sets.append({})
        sets[-1][name.strip()] = tuple(int(word) if word.isdigit() else word for word in words)
    return sets


def one_set(flags: Sequence[str]) -> dict[str, Shape]:
    first, *others = read_shapes(flags)
    if others:
        raise ValueError(f"--shape names {next(iter(others[0]))!r} twice, which only tune takes")
    return first


def seeded(folder: Folder, shapes: Mapping[str, Sequence[int]], seed: int) -> Arrays:
    """Normal values. Integers, which may be indices, are zeros."""
    import ml_dtypes  # noqa: F401  It teaches NumPy bfloat16.

    random, arrays = np.random.default_rng(seed), {}
    for name, shape in shapes.items():
        dtype = folder.input_named(name).dtype
        values = random.standard_normal(shape, np.float32) if "float" in dtype else np.zeros(shape)
        arrays[name] = np.asarray(values).astype(dtype)
    return arrays


def read_files(folder: Folder, flags: Sequence[str]) -> Arrays:
    arrays = {}
    for flag in flags:
        name, has_name, path = flag.partition("=")
        if not has_name:
            if len(folder.inputs) != 1:
                raise ValueError(f"--input takes NAME=FILE.npy, not {flag!r}")
            name, path = folder.inputs[0].name, flag
        wanted = folder.input_named(name.strip())
        if wanted.name in arrays:
            raise ValueError(f"--input names {wanted.name!r} twice")
        try:
            with open(path, "rb") as file:
                array = np.lib.format.read_array(file)
        except (OSError, ValueError, EOFError) as error:
            raise ValueError(f"cannot read {path} as a .npy file: {error}") from error
        # A .npy file cannot hold bfloat16.
        if array.dtype.name != ("float32" if wanted.dtype == "bfloat16" else wanted.dtype):
            raise TypeError(f"input {wanted} cannot take {path}, which is {array.dtype.name}")
        arrays[wanted.name] = array
    return arrays


def on_device(folder: Folder, arrays: Arrays, device: Any = None) -> list[Any]:
    """TVM's tensors, in the model's order. They can be bfloat16, unlike NumPy's DLPack."""
    import tvm

    ordered = (np.asarray(arrays[i.name], i.dtype, order="C") for i in folder.inputs)
    return [tvm.runtime.tensor(array, device or tvm.cpu()) for array in ordered]


def call(model: Any, folder: Folder, arrays: Arrays) -> Arrays:
    result = model(*on_device(folder, arrays))
    results = [each.numpy() for each in (result if isinstance(result, tuple) else [result])]
    wide = [each.astype(np.float32) if each.dtype.name == "bfloat16" else each for each in results]
    return dict(zip(folder.outputs, wide, strict=True))
