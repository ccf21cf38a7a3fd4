"""The least time that a problem could take."""

import math

from tvm_cudnn import _core
from tvm_cudnn._core import Problem
from tvm_cudnn.bench.case import Case
from tvm_cudnn.bench.results import Record


def _inputs_read(case: Case, axis: int) -> int:
    problem = case.problem
    positions = {
        output * case.stride[axis] + tap * case.dilation[axis] - case.padding[axis][0]
        for output in range(problem.output_size[axis])
        for tap in range(problem.filter[axis])
    }
    return sum(0 <= position < problem.size[axis] for position in positions)


def floor(problem: Problem, tflops: float, gbps: float) -> Record:
    called = {(member, role) for member, role, *_ in _core.call_operands(problem)}
    moved = flops = 0
    for member, case in enumerate(map(Case, problem.members)):
        p = case.problem
        elements = {name: math.prod(operand.shape) for name, operand in case.operands.items()}
        if "x" in case.inputs:  # A stride beyond the filter skips inputs.
            spatial = math.prod(_inputs_read(case, axis) for axis in range(case.rank))
            elements["x"] = p.n * p.c * spatial
        own = (name for name in elements if (member, name) in called)
        moved += sum(elements[name] * case.operands[name].item_bytes for name in own)
        flops += 2 * p.n * math.prod(p.output_size) * elements["w"]
    times = {"arithmetic": flops / tflops / 1e6, "memory": moved / gbps / 1e3}
    bound = max(times, key=times.__getitem__)
    return {"time_us": times[bound], "bound": bound, "flops": flops, "bytes": moved}
