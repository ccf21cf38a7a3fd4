"""Compares every element of one problem's result with float64 matrix products in PyTorch.

The reference is a product for each tap of the filter, so it uses neither cuDNN nor the plugin.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
import tvm_ffi

import tvm_cudnn
from tvm_cudnn.bench.case import Case
from tvm_cudnn.bench.pytorch import STEPS, Tensors

BLOCK_ELEMENTS = 2**25
_GUARD_ELEMENTS = 256
_INTEGER_POISON = 77
# Errors of one element, where sums are near 1. float32 inputs may be rounded to TF32.
_TOLERANCES = {"float64": 1e-11, "float32": 5e-3, "float16": 4e-3, "bfloat16": 3e-2}
_TERMS = {"y": "ngc...,gkc->ngk...", "x": "ngk...,gkc->ngc...", "w": "ngkp,ngcp->gkc"}

Index = tuple[slice, ...]


class Verdict(NamedTuple):
    plan: str
    failure: str | None
    margin: float = 0  # The worst error, over its tolerance.


def _blocks(case: Case) -> Iterator[tuple[slice, range]]:
    """Images, and rows along the first spatial axis of dx in backward_data, else of y."""
    p = case.problem
    image = max(p.c * math.prod(p.size), p.k * math.prod(p.output_size))
    height = (p.size if case.output == "x" else p.output_size)[0]
    images, rows = max(BLOCK_ELEMENTS // image, 1), max(BLOCK_ELEMENTS * height // image, 1)
    for n, row in itertools.product(range(0, p.n, images), range(0, height, rows)):
        yield slice(n, n + images), range(row, min(row + rows, height))


def _taps(case: Case, rows: range) -> Iterator[tuple[tuple[int, ...], Index, Index]]:
    """Each tap that touches these rows, with the parts of x and of y that it joins."""
    p = case.problem
    x_ranges, y_ranges = list(map(range, p.size)), list(map(range, p.output_size))
    (x_ranges if case.output == "x" else y_ranges)[0] = rows
    for tap in itertools.product(*map(range, p.filter)):
        pairs = map(case.overlap, range(case.rank), tap, x_ranges, y_ranges)
        in_x, in_y = zip(*pairs, strict=True)
        if all(part.stop for part in in_y):
            yield tuple(-1 - at if case.flip else at for at in tap), in_x, in_y


def _product(case: Case, first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    groups = case.problem.groups
    first, second = (
        t.to(torch.float64, memory_format=torch.contiguous_format) for t in (first, second)
    )
    if case.output == "w":
        images = (t.flatten(2).unflatten(1, (groups, -1)) for t in (first, second))
        return torch.einsum(_TERMS["w"], *images).flatten(0, 1)
    grouped = first.unflatten(1, (groups, -1)), second.unflatten(0, (groups, -1))
    return torch.einsum(_TERMS[case.output], *grouped).flatten(1, 2)


def reference_blocks(case: Case, tensors: Tensors) -> Iterator[tuple[Index, torch.Tensor]]:
    """Parts that cover the output, and their values. The tensors' shapes are channels first."""
    output, every = tensors[case.output], slice(None)
    first, second = (tensors[name] for name in case.inputs[:2])
    if case.output == "w":
        sums = output.new_zeros(output.shape, dtype=torch.float64)
        for images, rows in _blocks(case):
            for tap, in_x, in_y in _taps(case, rows):
                parts = first[(images, every, *in_y)], second[(images, every, *in_x)]
                sums[(..., *tap)].add_(_product(case, *parts))
        yield (every,), sums
        return
    for images, rows in _blocks(case):
        block = (images, every, slice(rows.start, rows.stop))
        sums = output.new_zeros(output[block].shape, dtype=torch.float64)
        for tap, in_x, in_y in _taps(case, rows):
            source, (top, *target) = (in_x, in_y) if case.output == "y" else (in_y, in_x)
            within = slice(top.start - rows.start, top.stop - rows.start, top.step)
            product = _product(case, first[(images, every, *source)], second[(..., *tap)])
            sums[(every, every, within, *target)].add_(product)
        for name, number in case.steps:
            operand = (
                tensors[name][block] if name == "residual" else tensors.get(case.operand_of[name])
            )
            sums = STEPS[name](sums, operand if number is None else number)
        yield block, sums


def _random_input(case: Case, name: str, device: str) -> torch.Tensor:
    """Values that make floating-point sums near 1, and scaled int8 sums near 64."""
    operand, terms = case.operands[name], max(case.sum_length, 1)
    tensor = torch.empty(operand.shape, dtype=getattr(torch, operand.dtype), device=device)
    if not tensor.is_floating_point():
        saturates = case.problem.out_dtype.endswith("int8") and "scale" not in case.inputs
        lowest, count = (-3, 7) if saturates else (-128, 256)
        lowest = lowest if tensor.is_signed() else 0
        return tensor.random_(lowest, lowest + count)
    if name == "scale":
        unit = 64 / 74**2 / math.sqrt(terms) if "int8" in case.problem.dtype else 1
        return tensor.uniform_(unit / 2, unit)
    return tensor.normal_(std=terms**-0.25 if name in case.inputs[:2] else 1)


def _margins(case: Case, got: torch.Tensor, want: torch.Tensor, transform: bool) -> torch.Tensor:
    """Each element's error over its tolerance."""
    if got.is_floating_point():
        tolerance = max(_TOLERANCES.get(case.problem.dtype, 0), _TOLERANCES[case.problem.out_dtype])
        tolerance *= 10 if transform or "accumulate=float16" in case.spec else 1
        if case.problem.dtype != "float64":
            tolerance += case.sum_length * 2**-27  # Tensor cores truncate each partial sum.
        return ((got - want).abs_() / (want.abs() + 1)).nan_to_num_(math.inf, math.inf) / tolerance
    limits = torch.iinfo(got.dtype)
    may_tie = any(name != "relu" for name, _ in case.steps)
    return (got - want.round().clamp(limits.min, limits.max)).abs_() / (1 if may_tie else 0.5)


def judge(case: Case, tensors: Tensors, transform: bool) -> tuple[str | None, float]:
    """What is wrong with the output, and the worst error over its tolerance."""
    if case.channels_last:
        tensors = {name: tensor.movedim(-1, 1) for name, tensor in tensors.items()}
    worst = 0.0
    for block, want in reference_blocks(case, tensors):
        got = tensors[case.output][block]
        margins = _margins(case, got, want, transform)
        worst = max(worst, margins.max().item())
        if worst > 1:
            at = tuple(int(index) for index in torch.unravel_index(margins.argmax(), got.shape))
            starts = [part.start or 0 for part in block]
            place = [a + b for a, b in itertools.zip_longest(at, starts, fillvalue=0)]
            return (
                f"{(margins > 1).sum().item()} of a block's {got.numel()} elements are wrong: "
                f"{place}, channels first, is {got[at].item():.6g} for {want[at].item():.6g}"
            ), worst
    return None, worst


def check(line: str, device: str, seed: int) -> Verdict:
    """Runs a problem under the settings in force, on random data, over a poisoned output."""
    case = Case(tvm_cudnn.Problem.parse(line))
    if "pad_value" in case.spec or case.problem.dtype.startswith("float8"):
        raise ValueError("this reference has no pad_value and no FP8: use tvm-cudnn run")
    torch.manual_seed(seed)
    tensors = {name: _random_input(case, name, device) for name in case.inputs}
    output = case.operands[case.output]
    count, dtype = math.prod(output.shape), getattr(torch, output.dtype)
    poison = math.nan if dtype.is_floating_point else _INTEGER_POISON
    memory = torch.full([count + 2 * _GUARD_ELEMENTS], poison, dtype=dtype, device=device)
    tensors[case.output] = memory[_GUARD_ELEMENTS:-_GUARD_ELEMENTS].view(output.shape)

    tvm_ffi.get_global_func(f"tvm_cudnn.conv.{case.pass_name}")(case.spec, *tensors.values())

    chosen = tvm_cudnn.explain(case.problem, device).candidates[0]
    guards = torch.cat([memory[:_GUARD_ELEMENTS], memory[-_GUARD_ELEMENTS:]])
    if not (guards.isnan() if dtype.is_floating_point else guards == poison).all():
        return Verdict(chosen.id, "it wrote outside its output")
    return Verdict(chosen.id, *judge(case, tensors, chosen.transform))
