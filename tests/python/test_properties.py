"""Seeded calls keep every property of properties.py, under every plan that applies."""

import collections
import os
import re

import pytest
from aimed_cases import AIMED
from drawn_cases import PASSES, draw
from tensors import poisoned
from trial import Trial, last_report
from views import FORMS

import tvm_cudnn

DRAWN = [draw(seed) for seed in range(300)]
DRAWN_FOR_GPU = DRAWN[:75]
CONFIGURATIONS_TRIED = 3
ENGINES_AFTER_A_CHAIN = 2


def list_candidates(trial, device):
    """A search with no time to build lists every candidate, and builds only one."""
    with tvm_cudnn.settings(tuning_budget_ms=0):
        trial.run()
    return last_report(device).candidates


def by_engine(candidates):
    """The candidates that may run, in one list for each route and engine."""
    routes = collections.defaultdict(lambda: collections.defaultdict(list))
    for candidate in candidates:
        if candidate.outcome not in ("filtered", "denied", "failed"):
            route, engine = candidate.id.split(":")[:2]
            routes[route][engine].append(candidate)
    for route, engines in routes.items():
        # Chains of rewrites are many, and end in the same engines as the shorter routes.
        yield from list(engines.values())[: ENGINES_AFTER_A_CHAIN if route.count("/") > 1 else None]


def force(trial, plan, transform):
    """The plan's violations, or None if it is a library's, and is listed but then declined.

    The plugin declines the library plans that mishandle NaN or overflow when it verifies them.
    """
    try:
        with tvm_cudnn.settings(plan=plan, verify="kernels:" not in plan):
            return trial.violations(transform)
    except RuntimeError as error:
        declined = re.search(r"\n  (failed|filtered) |NOT_SUPPORTED", str(error))
        return None if declined and "kernels:" not in plan else [str(error)[:600]]


def judge_every_plan(trial, device):
    """The violations of each plan that ran."""
    candidates = list_candidates(trial, device)
    verdicts = {f"{c.id} (verifier)": [c.reason] for c in candidates if c.outcome == "wrong"}
    for configurations in by_engine(candidates):
        trial.rng.shuffle(configurations)
        for candidate in configurations[:CONFIGURATIONS_TRIED]:
            if (found := force(trial, candidate.id, candidate.transform)) is not None:
                verdicts[candidate.id] = found
                break
    if device == "cuda":
        verdicts["kernels:direct"] = force(trial, "kernels:direct", False)
    return verdicts


def leave_a_faulted_worker():
    """After a kernel fault every call would fail. xdist replaces a worker that exits."""
    try:
        poisoned((1,), "float32", "cuda").numpy()
    except RuntimeError:
        if "PYTEST_XDIST_WORKER" in os.environ:
            os._exit(1)
        raise


def check(call, device, folder):
    trial = Trial(call, device)
    # A folder of its own makes the settings new, so this call's search is the latest report.
    with tvm_cudnn.settings(plan_dir=folder, runtime_fusion=call.runtime_fusion):
        empty = trial.case.problem.n == 0
        verdicts = {"empty": trial.violations()} if empty else judge_every_plan(trial, device)
    failures = [f"{plan}: {text}" for plan, found in verdicts.items() for text in found]
    if device == "cuda":
        hopper = tvm_cudnn._core.environment(device).compute_capability[:2] == (9, 0)
        wanted = [part for part in call.reaches.split() if hopper or part != "kernels:dense"]
        missed = [part for part in wanted if not any(part in plan for plan in verdicts)]
        failures += [f"no plan with {part} ran, only {list(verdicts)}" for part in missed]
    if failures or not verdicts:
        pytest.fail("\n".join([f"{call}, of {len(verdicts)} plans:", *failures]), pytrace=False)


@pytest.mark.parametrize("call", AIMED + DRAWN, ids=str)
def test_the_cpu_keeps_every_property(call, tmp_path):
    check(call, "cpu", tmp_path)


@pytest.mark.gpu
@pytest.mark.parametrize("call", AIMED + DRAWN_FOR_GPU, ids=str)
def test_every_gpu_plan_keeps_every_property(call, tmp_path):
    leave_a_faulted_worker()
    check(call, "cuda", tmp_path)


def test_the_draws_for_the_gpu_hold_every_form_and_every_type_in_every_pass():
    text = "\n".join(map(str, DRAWN_FOR_GPU))
    types = ("float64", "float32", "float16", "bfloat16", "int8")
    patterns = [
        *(f":{form}" for form in FORMS[1:]),
        *(f" dtype={dtype} .*pass={name}" for dtype in types for name in PASSES),
        *("in_place", "residual_is_input", "interleaved", "flip=true", ":-", "NCW", "NDHWC"),
    ]
    assert [pattern for pattern in patterns if not re.search(pattern, text)] == []
