"""benchmarks/check_cases.py tells right from wrong, here on the CPU."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tvm_ffi

from tvm_cudnn import Problem
from tvm_cudnn.bench.case import Case

pytest.importorskip("torch")

import float64_check
import torch

SCRIPT = Path(float64_check.__file__).with_name("check_cases.py")
BARE = [
    "n=3 c=4 k=6 size=9x8 filter=3x2 stride=2x1 pad=0:1x2:1 dilation=1x2 groups=2 flip=true",
    "n=2 c=3 k=3 size=20 filter=5 stride=3 pad=14:9 groups=3 layout=NWC dtype=float16",
    "n=1 c=2 k=4 size=7x5x6 filter=3 pad=1 layout=NDHWC dtype=int8 out_dtype=int32",
]
LINES = [
    *(
        f"{line} pass={name}"
        for line in BARE
        for name in ("forward", "backward_data", "backward_filter")
    ),
    f"{BARE[0]} epilogue=scale+bias+silu+residual",
    f"{BARE[0]} epilogue=bias+prelu",
    "n=2 c=4 k=6 size=9x9 filter=3x3 pad=1:-1 dilation=3 epilogue=bias+relu pass=backward_data",
]


@pytest.mark.parametrize("block", [100, 2**25])
@pytest.mark.parametrize("line", LINES)
def test_one_wrong_element_is_found_in_any_block(line, block, monkeypatch):
    monkeypatch.setattr(float64_check, "BLOCK_ELEMENTS", block)
    case, rng = Case(Problem.parse(line)), np.random.default_rng(0)
    tensors = {
        name: torch.from_numpy(rng.integers(-3, 4, operand.shape).astype(operand.dtype))
        for name, operand in case.operands.items()
    }
    # The CPU's reference backend, which shares no code with the check.
    tvm_ffi.get_global_func(f"tvm_cudnn.conv.{case.pass_name}")(case.spec, *tensors.values())
    assert float64_check.judge(case, tensors, False)[0] is None
    flat = tensors[case.output].view(-1)
    for index in (0, len(flat) // 2, -1):
        right = flat[index].item()
        for wrong in (right + 1, np.nan)[: 1 + flat.is_floating_point()]:
            flat[index] = wrong
            assert float64_check.judge(case, tensors, False)[0].startswith("1 of")
        flat[index] = right


def test_a_problem_that_fails_is_named_and_the_rest_go_on(tmp_path):
    too_large = "n=65536 c=65536 k=65536 size=65536 filter=1"
    workload = tmp_path / "workload.txt"
    workload.write_text("\n".join([too_large, BARE[0], "n=0 c=3 k=3 size=3 filter=3"]))
    flags = ["--device", "cpu", "--workers", "1", "--all-passes", "--tuned-share", "0"]
    result = subprocess.run(
        [sys.executable, SCRIPT, workload, *flags], capture_output=True, text=True
    )
    assert result.returncode == 1, result.stderr
    assert f'FAILED  tvm-cudnn run "{too_large}' in result.stdout
    assert "6 right, 3 failed" in result.stdout
