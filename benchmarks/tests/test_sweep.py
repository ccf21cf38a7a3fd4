"""The sweep's scheduler and its table."""

import os
import signal
import time
from pathlib import Path

import pytest
import sweep_jobs
import sweep_results

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork")


def run(function, names, **changes):
    limits = {"builders": 6, "sharers": 2, "work": 60, "turn": 60, "deadline": 60} | changes
    limits = sweep_jobs.Limits(**limits, free_host_memory=0)
    rows = sweep_jobs.run(function, [{"name": name} for name in names], limits)
    return {row["name"]: row for row in rows}


def test_a_turn_alone_meets_no_other_and_sharers_keep_to_their_number():
    def job(turns, name):
        with getattr(turns, name.split()[0])():
            start = time.monotonic()
            time.sleep(0.25)
            turns.note(span=(start, time.monotonic()))

    rows = run(job, ["shared 1", "shared 2", "shared 3", "alone 1", "shared 4", "alone 2"])
    spans = {name: row["span"] for name, row in rows.items()}
    assert len(spans) == 6
    for start, _ in spans.values():
        active = [name for name, (first, last) in spans.items() if first <= start < last]
        assert len(active) <= (1 if any("alone" in name for name in active) else 2)


def test_a_failure_is_a_row_and_frees_the_gpu():
    def job(turns, name):
        turns.note(began=True)
        with turns.alone(), turns.others_stopped():
            if name == "raises":
                raise KeyError("the cause")
            if name == "crashes":
                os.write(2, b"last words")
                os.kill(os.getpid(), signal.SIGKILL)
            if name == "hangs":
                time.sleep(600)

    rows = run(job, ["raises", "crashes", "hangs", "works"], turn=2)
    assert {name: row["error"] for name, row in rows.items()} == {
        "raises": "KeyError: 'the cause'",
        "crashes": "the process died: Killed",
        "hangs": "a turn on the GPU took over 2 s",
        "works": None,
    }
    assert rows["crashes"]["log"] == "last words" and rows["crashes"]["began"]


def test_others_are_stopped_for_a_timing_and_go_on_after_it(tmp_path):
    def state():
        return Path(f"/proc/{(tmp_path / 'pid').readlink()}/stat").read_text().split(") ")[1][0]

    def wait_until(condition):
        while not condition():
            time.sleep(0.01)

    def job(turns, name):
        if name == "builder":
            (tmp_path / "pid").symlink_to(str(os.getpid()))
            return wait_until((tmp_path / "timed").exists)
        wait_until((tmp_path / "pid").is_symlink)
        with turns.alone(), turns.others_stopped():
            wait_until(lambda: state() == "T")
        (tmp_path / "timed").touch()

    assert [row["error"] for row in run(job, ["builder", "timer"]).values()] == [None, None]


@pytest.mark.parametrize(
    ("limit", "errors"),
    [
        ("work", ["building took over 0.5 s"] * 2),
        ("deadline", ["the deadline passed", "the deadline passed before it started"]),
    ],
)
def test_a_limit_leaves_a_row_for_every_job(limit, errors):
    rows = run(lambda turns, name: time.sleep(600), "ab", builders=1, **{limit: 0.5})
    assert [rows[name]["error"] for name in "ab"] == errors


def test_results_merge_and_the_summary_counts_only_models_that_both_sides_ran(tmp_path):
    def add(rows, model, side, ms=None, mismatch=1e-3, error=None):
        row = {"model": model, "side": side, "ms": ms, "mismatch": mismatch, "error": error}
        sweep_results.add(rows, row)

    earlier, conditions = {}, {"gpu": "G", "small": False, "batch": 32}
    for model in "abc":
        add(earlier, model, "compile", 4)
        add(earlier, model, "plugin", 8)
    sweep_results.write(tmp_path / "run.json", conditions, earlier)
    found, rows = sweep_results.read(tmp_path / "run.json")
    add(rows, "a", "plugin", 0.5, mismatch=3e-3)
    add(rows, "b", "plugin", error="the deadline passed")
    add(rows, "c", "plugin", 0.1, mismatch=None, error="wrong\n`outputs`")
    lines = sweep_results.markdown(rows).splitlines()
    assert found == conditions and "Geometric mean: 0.50" in (tmp_path / "run.md").read_text()
    assert lines[2] == "| `a` | 0.500 | 4.000 | 8.00 | 3.0e-03 | 1.0e-03 | 3.00 |"
    assert lines[6:] == [
        "- Geometric mean: 2.00, over the 2 of 3 models that both sides ran.",
        "- Worst: `b`, 0.50. Best: `a`, 8.00.",
        "- Slower than torch.compile: `b`.",
        "- Over 2 times its error: `a`.",
        "- `c`, plugin: `wrong outputs`",
    ]


def test_a_file_of_another_kind_is_refused_by_name(tmp_path):
    (tmp_path / "bench.json").write_text("[1]")
    with pytest.raises(ValueError, match=r"bench\.json holds no results of a sweep"):
        sweep_results.read(tmp_path / "bench.json")
