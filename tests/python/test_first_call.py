"""`tvm_cudnn.choose_plans`, with which a compiled model starts."""

import fcntl
import os
import pty
import signal
import subprocess
import sys

import numpy as np
import pytest
import tvm_ffi

import tvm_cudnn

LINES = [f"n=1 c=3 k={k} size=9x7 filter=3x3" for k in (5, 6, 7)]
WORKLOAD = "\n".join([*LINES, LINES[0]])


def choose(workload):
    tvm_ffi.get_global_func("tvm_cudnn.choose_plans")(workload, np.empty(1))


def test_each_problem_is_decided_once_under_the_callers_settings(tmp_path):
    before = len(tvm_cudnn.reports())
    with tvm_cudnn.settings(plan_dir=tmp_path):
        choose(WORKLOAD)
        choose(WORKLOAD)
    decided = sorted(str(report.problem) for report in tvm_cudnn.reports()[before:])
    assert decided == [str(tvm_cudnn.Problem.parse(line)) for line in LINES]
    assert len(list(tmp_path.glob("*.json"))) == len(LINES)


def test_a_missing_plan_is_left_to_the_layers_own_call(tmp_path):
    with tvm_cudnn.settings(plan_dir=tmp_path, plan_store="require"):
        choose(WORKLOAD)
        with pytest.raises(RuntimeError, match="require"):
            tvm_cudnn.conv(np.ones((1, 3, 9, 7), "float32"), np.ones((5, 3, 3, 3), "float32"))


def test_a_malformed_line_is_named():
    with pytest.raises(ValueError, match="workload:2"):
        choose(f"{LINES[0]}\nn=1 c=three")


def test_a_long_wait_shows_progress_on_a_terminal_and_ends_on_ctrl_c(tmp_path):
    with tvm_cudnn.settings(plan_dir=tmp_path):
        choose(LINES[-1])
    [entry] = tmp_path.glob("*.json")
    entry.unlink()
    script = f"""import signal, numpy, tvm_ffi, tvm_cudnn
signal.signal(signal.SIGINT, signal.default_int_handler)
tvm_cudnn.configure(plan_dir={str(tmp_path)!r})
tvm_ffi.get_global_func("tvm_cudnn.choose_plans")({WORKLOAD!r}, numpy.empty(1))"""
    screen, terminal = pty.openpty()
    # As another process would while it tunes the last problem.
    with open(f"{entry}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        child = subprocess.Popen([sys.executable, "-c", script], stderr=terminal)
        os.close(terminal)
        shown = b""
        while b"choosing plans, 2 of 3" not in shown:
            shown += os.read(screen, 1024)
        child.send_signal(signal.SIGINT)
        assert child.wait(timeout=30) == -signal.SIGINT
    os.close(screen)
    assert not entry.exists()
