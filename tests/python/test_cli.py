import json
import os
import shlex
import shutil
import signal
import stat
import subprocess
import sys

import pytest
from processes import output_of, run

from tvm_cudnn import cli
from tvm_cudnn.cli import usage

LINE = "n=1 c=4 k=6 size=7x7 filter=3x3"
PROGRAM = sys.executable, "-m", "tvm_cudnn.cli"


@pytest.fixture
def store(tmp_path):
    return tmp_path / "plans"


@pytest.fixture
def workload(tmp_path):
    path = tmp_path / "model.txt"
    path.write_text(f"# two layers\nname=stem count=2 {LINE}\n\n{LINE} epilogue=bias+relu\n")
    return path


@pytest.fixture
def command(capfd, store):
    """Run the command on the CPU, check its status, and return what it printed."""

    def run(*words, status=0, plan_dir=store):
        got = cli.main([*map(str, words), "--device", "cpu", "--plan-dir", str(plan_dir)])
        printed = capfd.readouterr()
        assert got == status, printed
        return json.loads(printed.out) if "--json" in words else printed.out + printed.err

    return run


def test_run_takes_a_line_with_or_without_quotes(command):
    heading, row = command("run", LINE).splitlines()
    assert row.startswith("ok ") and row.index(LINE) == heading.index("problem")
    assert command("run", *LINE.split()) == command("run", LINE)


def test_a_line_of_the_log_runs_as_it_stands(command, tmp_path):
    printed = command("tune", f"{LINE} stride=2 epilogue=bias+relu", "--log", "info")
    (line,) = (line for line in printed.splitlines() if line.startswith("tvm-cudnn:"))
    (tmp_path / "log.txt").write_text(line)
    for source in (line, tmp_path / "log.txt"):
        (row,) = command("run", source, "--json")
        assert row["source"] == "stored" and row["problem"] in line


@pytest.mark.parametrize("name", usage._USAGE)
def test_each_help_has_exit_codes_and_examples_that_parse(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        cli.main([*name.split(), "--help"])
    examples, statuses = capsys.readouterr().out.split("examples:\n")[1].split("\nexit status:")
    assert "  2  " in statuses
    for example in examples.splitlines():
        assert cli._parser().parse_args(shlex.split(example)[1:]).command


def test_a_name_outside_the_locale_is_escaped(tmp_path):
    (tmp_path / "model.txt").write_text(f"name=tête {LINE}", encoding="utf-8")
    words = "run", tmp_path / "model.txt", "--device=cpu"
    assert r"t\xeate" in output_of(*PROGRAM, *words, PYTHONIOENCODING="ascii")


def test_several_problems_belong_in_files(command, workload):
    for words in ([LINE, f"{LINE} pad=1"], [workload, LINE]):
        assert "either one problem line, or workload files" in command("run", *words, status=2)
    assert " pad=1 " in command("run", LINE, "pad=1")


def test_a_reader_that_leaves_early_causes_no_message():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        words = [*PROGRAM, "plans", "list"]
        result = subprocess.run(words, stdout=pipe, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr) == (1, "")


def test_run_compares_every_output_of_a_small_problem(command, workload):
    rows = command("run", workload, "--json")
    assert [(row["name"], row["count"], row["compared"]) for row in rows] == [
        ("stem", 2, 150),
        ("", 1, 150),
    ]
    assert all(0 < row["relative_error"] < 1e-7 for row in rows)


def test_the_seed_changes_the_data(command):
    first, second = (command("run", LINE, "--json", "--seed", seed)[0] for seed in (1, 2))
    assert first["relative_error"] != second["relative_error"]


def test_a_layer_that_fails_does_not_stop_the_others(command, workload, tmp_path):
    rules = tmp_path / "rules.json"
    rules.write_text('[{"reason": "it hangs", "problem": "epilogue=none"}]')
    failed, passed = command("run", workload, "--denylist", rules, "--json", status=1)
    assert "it hangs" in failed["error"]
    assert passed["error"] is None


def test_explain_shows_the_candidates_or_why_there_is_no_plan(command):
    (row,) = command("explain", LINE, "--json")
    assert [(c["id"], c["outcome"]) for c in row["candidates"]] == [(row["plan"], "chosen")]
    assert "backends leaves it out" in command("explain", LINE, "--backends", "graph", status=1)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "n=1 c=4"], "k is missing"),
        (["run", f"{LINE} dtype=int16"], "'int16' is not one of"),
        (["run", "absent.txt"], "absent.txt: No such file"),
        (["run", LINE, "--seed", "-1"], "--seed"),
        (["run", LINE, "--verify", "maybe"], "valid values are true, false"),
        (["run", LINE, "--denylist", "absent.json"], "absent.json"),
        (["tune", LINE, "--plan-store", "off"], "would store nothing"),
        (["tune", LINE, "--autotune", "false"], "would store nothing"),
        (["plans", "merge", "absent"], "holds no plans"),
    ],
)
def test_a_mistake_in_the_input_is_named_and_has_status_2(command, words, message):
    assert message in command(*words, status=2)


def test_an_unknown_device_is_a_mistake(capfd):
    assert cli.main(["run", LINE, "--device", "tpu"]) == 2
    assert "cpu, cuda or cuda:N" in capfd.readouterr().err


def test_tune_covers_a_workload_for_its_own_settings_only(command, workload):
    assert "has no plan" in command("plans", "check", workload, status=1)
    command("tune", workload)
    rows = command("plans", "check", workload, "--json")
    assert [row["source"] for row in rows] == ["stored"] * 2
    assert "has no plan" in command("plans", "check", workload, "--deterministic", "1", status=1)


def test_an_empty_batch_is_tuned_and_covered_without_a_plan(command):
    command("tune", LINE.replace("n=1", "n=0"))
    command("plans", "check", LINE.replace("n=1", "n=0"))
    assert command("plans", "list", "--json") == []


def test_tune_fails_if_it_cannot_store(command, store):
    store.write_text("not a folder")
    assert "was not stored" in command("tune", LINE, status=1)


def test_list_shows_plans_and_unreadable_entries(command, workload, store):
    assert command("plans", "list", "--json") == []
    command("tune", workload)
    min(store.iterdir()).write_text("{")
    listing = command("plans", "list")
    assert listing.count("reference:float64") == listing.count("unreadable") == 1


def test_an_export_is_readable_by_all_whatever_the_umask(command, workload, tmp_path):
    command("tune", workload)
    target = tmp_path / "deploy" / "plans"
    umask = os.umask(0o077)
    try:
        assert command("plans", "export", target, "--json") == {"exported": 2}
    finally:
        os.umask(umask)
    assert {stat.S_IMODE(path.stat().st_mode) for path in (target, target.parent)} == {0o755}
    assert {stat.S_IMODE(path.stat().st_mode) for path in target.iterdir()} == {0o644}
    command("plans", "check", workload, plan_dir=target)


def test_merge_adds_only_what_is_missing(command, workload, tmp_path):
    command("tune", LINE)
    command("tune", workload, plan_dir=tmp_path / "other")
    assert command("plans", "merge", tmp_path / "other", "--json") == {"added": 1}
    command("plans", "check", workload)


def test_clear_removes_no_file_but_the_stores_own(command, workload, store):
    command("tune", workload)
    (store / "notes.json").write_text("{}")
    assert command("plans", "clear", "--json") == {"removed": 2}
    assert os.listdir(store) == ["notes.json"]


def test_a_second_process_finds_the_plans_through_the_environment(command, workload, store):
    command("tune", workload)
    variables = {"TVM_CUDNN_PLAN_DIR": store, "TVM_CUDNN_PLAN_STORE": "require"}
    printed = output_of(*PROGRAM, "run", workload, "--device", "cpu", "--json", **variables)
    assert [row["source"] for row in json.loads(printed)] == ["stored"] * 2


@pytest.mark.parametrize("blank", ["", " "])
def test_a_blank_folder_is_refused_before_anything_changes(blank, command, store, monkeypatch):
    command("tune", LINE)
    monkeypatch.setenv("XDG_CACHE_HOME", str(store.parent))
    monkeypatch.chdir(store.parent)
    usual = shutil.copytree(store, store.parent / "tvm-cudnn")
    assert "--plan-dir is empty" in command("plans", "clear", plan_dir=blank, status=2)
    assert "is empty" in command("plans", "export", blank, status=2)
    assert sorted(store.parent.iterdir()) == [store, usual] and len(list(usual.iterdir())) == 1


def test_an_export_leaves_the_permissions_of_a_folder_that_existed(command, tmp_path):
    command("tune", LINE)
    (private := tmp_path / "private").mkdir(0o700)
    command("plans", "export", private)
    assert stat.S_IMODE(private.stat().st_mode) == 0o700 and list(private.iterdir())


def test_a_merge_checks_every_source_before_it_writes(command, store, tmp_path):
    command("tune", LINE, plan_dir=tmp_path / "good")
    assert "typo" in command("plans", "merge", tmp_path / "good", tmp_path / "typo", status=2)
    assert not store.exists()


@pytest.mark.parametrize("flags", [[], ["--device", "cpu"]])
def test_tune_says_so_when_it_finds_no_gpu(flags, store):
    done = run(*PROGRAM, "tune", LINE, *flags, "--plan-dir", store, CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 0 and list(store.iterdir())
    assert ("tuning for the CPU" in done.stderr) == (not flags)


def test_a_misspelt_variable_is_a_warning_with_the_nearest_name():
    done = run(*PROGRAM, "run", LINE, "--device=cpu", TVM_CUDNN_DETERMINSTIC="1")
    assert done.returncode == 0 and "Did you mean TVM_CUDNN_DETERMINISTIC?" in done.stderr


def test_names_stay_text_and_columns_stay_aligned(command, workload):
    names = "卷积层", "a\x1b[2Jb", "$x^2$", "encoder/" * 8
    workload.write_text("".join(f"name={name} {LINE}\n" for name in names), encoding="utf-8")
    heading, wide, *rows = command("run", workload).splitlines()
    assert [row.split()[0] for row in rows] == ["a\\x1b[2Jb", *names[2:]]
    assert {row.index(" ok ") + 1 for row in rows} == {heading.index("result")}
    assert wide.index(" ok ") + 1 == heading.index("result") - 3


# Each would take the reference backend many minutes.
ENDLESS_LINE = "n=4 c=1024 k=1024 size=256x256 filter=7x7"
ENDLESS = {
    "command": f"sys.exit(cli.main(['run', '{ENDLESS_LINE}', '--device=cpu']))",
    "call": "tvm_cudnn.configure(verify=False)\n"
    "tvm_cudnn.conv(np.ones((1, 256, 256, 256)), np.ones((256, 256, 15, 15)))",
}


@pytest.mark.parametrize("kind", ENDLESS)
def test_ctrl_c_stops_the_reference_backend(kind):
    script = f"""import os, signal, sys, threading, numpy as np, tvm_cudnn
from tvm_cudnn import cli
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
{ENDLESS[kind]}"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert done.returncode in (130, -signal.SIGINT), done.stderr
