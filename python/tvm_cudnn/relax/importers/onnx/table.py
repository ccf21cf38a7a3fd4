"""The converters of ONNX's operators, by name, and the values that they pass on.

A value is a Relax tensor, or a NumPy array if it is known at compile time. An array of objects
holds extents, some of them symbolic. A converter takes a node's attributes as keyword arguments, so
one that it does not know is an error.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import helper
from tvm import relax

from tvm_cudnn.relax.importers import build, indexing
from tvm_cudnn.relax.ir import compat

CONVERTERS: dict[str, Callable[..., Any]] = {}


@dataclass(frozen=True)
class Node:
    """A converter's first argument."""

    operator: str
    opset: int
    outputs: int


converts = build.registrar(CONVERTERS)


def dtype_named(code: int) -> str:
    """The type that one of ONNX's codes stands for."""
    return str(helper.tensor_dtype_to_np_dtype(code).name)


def tensor(value: Any) -> Any:
    """None stays None."""
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype != object:
        return compat.constant(value, value.dtype.name)
    parts = [build.reshape(build.tensor(each, "int64"), [1]) for each in value.flat]
    return build.reshape(indexing.concat(parts, 0), value.shape)


def known(value: Any, what: str) -> list[Any]:
    """The numbers of an input or an attribute. An absent one has none."""
    build.require(
        not isinstance(value, relax.Expr),
        f"{what} must not depend on a tensor's data, or on a symbolic size in floating point",
    )
    return [] if value is None else np.ravel(value).tolist()


def extents(values: Any) -> compat.Array:
    values = np.frompyfunc(compat.simplified, 1, 1)(np.asarray(values, object))
    array = values if isinstance(values, np.ndarray) else np.array([values], object).reshape(())
    return array.astype("int64") if all(isinstance(each, int) for each in array.flat) else array
