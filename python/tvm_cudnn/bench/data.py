"""Random inputs for the frameworks, and a check of what they make of them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tvm_cudnn.bench.case import Case

Array = NDArray[Any]

_PRECISION_BITS = {"float64": 53, "float32": 24, "float16": 11, "bfloat16": 8}
# Large tensors repeat, which is much quicker than drawing them. A prime lines up with no axis.
_PERIOD = 100_003
_POSITIONS = 32

# The second argument is the step's number, or its operand.
_STEPS: dict[str, Callable[[Array, Any], Any]] = {
    "scale": np.multiply,
    "bias": np.add,
    "residual": np.add,
    "relu": lambda v, _: np.maximum(v, 0),
    "relu6": lambda v, _: np.clip(v, 0, 6),
    "leaky_relu": lambda v, slope: np.where(v < 0, v * slope, v),
    "sigmoid": lambda v, _: (1 + np.tanh(v / 2)) / 2,
    "tanh": lambda v, _: np.tanh(v),
    "silu": lambda v, _: v * (1 + np.tanh(v / 2)) / 2,
    "gelu": lambda v, _: v * (1 + np.vectorize(math.erf)(v / math.sqrt(2))) / 2,
    "gelu_tanh": lambda v, _: v * (1 + np.tanh((2 / math.pi) ** 0.5 * (v + 0.044715 * v**3))) / 2,
    "hardswish": lambda v, _: v * np.clip(v / 6 + 0.5, 0, 1),
    "hardsigmoid": lambda v, _: np.clip(v / 6 + 0.5, 0, 1),
    "elu": lambda v, alpha: np.where(v < 0, alpha * np.expm1(np.minimum(v, 0)), v),
    "mish": lambda v, _: v * np.tanh(np.logaddexp(v, 0)),
    "shift": np.add,
    "rounded_silu": lambda v, n: v * np.minimum(np.rint(n / (1 + np.exp(-v))), 255) / n,
    "quantize": lambda v, zero: np.clip(np.rint(v), -zero, 255 - zero),
    "prelu": lambda v, slope: np.where(v < 0, v * slope, v),
}


def make_inputs(case: Case) -> dict[str, Array]:
    """Values from -1 to 1 that are exact in the problem's type. bfloat16 comes as float32.

    The filter is the one to cross-correlate with, so a flip costs a framework nothing.
    """
    random = np.random.default_rng(0)
    levels = 2 ** _PRECISION_BITS[case.problem.dtype]
    dtype = "float32" if case.problem.dtype == "bfloat16" else case.problem.dtype
    return {
        name: np.resize(
            (random.integers(-levels, levels + 1, _PERIOD) / levels).astype(dtype), operand.shape
        )
        for name, operand in case.operands.items()
        if name != case.output
    }


def _window(case: Case, image: Array, position: Array) -> Array:
    """What each tap reads of x for a position of y, or of dy for a position of dx."""
    places, valid = [], []
    for axis, extent in enumerate(case.problem.filter):
        shifts = np.arange(extent) * case.dilation[axis] - case.padding[axis][0]
        if case.pass_name == "forward":
            at, rest = position[axis] * case.stride[axis] + shifts, 0 * shifts
        else:
            at, rest = np.divmod(position[axis] - shifts, case.stride[axis])
        places.append(np.clip(at, 0, image.shape[axis] - 1))
        valid.append((places[-1] == at) & (rest == 0))
    inside = np.all(np.meshgrid(*valid, indexing="ij"), axis=0)
    return np.asarray(image[np.ix_(*places)] * inside[..., None], np.float64)


def _pixels(case: Case, last: dict[str, Array], positions: Array) -> Array:
    """Every channel of y or dx at these positions."""
    groups, image = case.problem.groups, last[case.inputs[0]]
    taps = math.prod(case.problem.filter)
    windows = np.stack([_window(case, image[at[0]], at[1:]) for at in positions])
    windows = windows.reshape(len(positions), taps, groups, -1)
    filters = last["w"].astype(np.float64).reshape(groups, case.problem.k // groups, taps, -1)
    terms = "ptgc,gktc->pgk" if case.pass_name == "forward" else "ptgk,gktc->pgc"
    sums: Array = np.einsum(terms, windows, filters, optimize=True)
    return sums.reshape(len(positions), -1)


def _weight(case: Case, last: dict[str, Array], position: Array) -> float:
    """One element of dw."""
    p, (k, *tap, c) = case.problem, position
    c += k // (p.k // p.groups) * (p.c // p.groups)
    slices = [
        case.overlap(axis, tap[axis], range(p.size[axis]), range(p.output_size[axis]))
        for axis in range(case.rank)
    ]
    in_x, in_y = zip(*slices, strict=True)
    x, dy = last["x"][(..., *in_x, c)], last["y"][(..., *in_y, k)]
    return float(np.vdot(x.astype(np.float64), dy.astype(np.float64)))


def mismatch(case: Case, inputs: dict[str, Array], output: Array) -> str | None:
    """Compares the output's ends, and random positions, with float64."""
    shape = case.operands[case.output].shape
    if list(output.shape) != shape:
        return f"its shape is {list(output.shape)}, but should be {shape}"
    last = {
        name: array if case.channels_last else np.moveaxis(array, 1, -1)
        for name, array in (inputs | {case.output: output}).items()
    }
    got, is_filter = last[case.output], case.output == "w"
    extents = np.array(got.shape if is_filter else got.shape[:-1])
    positions = np.random.default_rng(0).integers(extents, size=(_POSITIONS, len(extents)))
    positions[:2] = [0 * extents, extents - 1]
    chosen = tuple(positions.T)

    if is_filter:
        want = np.array([_weight(case, last, position) for position in positions])
    else:
        want = _pixels(case, last, positions)
    for name, number in case.steps:
        operand: Any = number
        if number is None and case.operand_of[name]:
            operand = np.broadcast_to(last[case.operand_of[name]], got.shape)[chosen]
        want = _STEPS[name](want, operand)

    error = np.linalg.norm(got[chosen].astype(np.float64) - want)
    error /= np.linalg.norm(want) or 1
    # Wide enough for TF32, for Winograd, and for rounding after every step.
    limit = 5e-2 if case.problem.dtype == "bfloat16" else 1e-2
    return None if error <= limit else f"its relative error is {error:.1e}, above {limit:.0e}"
