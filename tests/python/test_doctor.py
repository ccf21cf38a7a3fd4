"""doctor names each fault with a remedy, and finishes whatever is broken."""

import json
import os
import sys

import processes
import pytest
import tvm

import tvm_cudnn
from tvm_cudnn import cli


@pytest.fixture
def doctor(capfd, tmp_path):
    def run(*flags, status=0, device="cpu"):
        words = ["doctor", "--json", "--device", device, "--plan-dir", tmp_path / "plans", *flags]
        got = cli.main(list(map(str, words)))
        return read(capfd.readouterr().out, got, status)

    return run


def read(printed, got, status):
    """The findings by name, of which a later one hides an earlier one."""
    assert got == status, printed
    report = json.loads(printed)
    faults = [check for check in report["checks"] if check["status"] == "fault"]
    assert len(faults) == report["faults"] and bool(faults) == bool(status)
    assert all(fault["remedy"] for fault in faults)
    return {check["name"]: check for check in report["checks"]}


def in_new_process(status, prelude="", **variables):
    script = f"import sys; {prelude}\nfrom tvm_cudnn import cli; sys.exit(cli.main(sys.argv[1:]))"
    done = processes.run(sys.executable, "-c", script, "doctor", "--json", **variables)
    assert "Traceback" not in done.stderr
    return read(done.stdout, done.returncode, status)


def test_a_sound_installation_shows_its_settings_store_and_tvm(doctor, tmp_path):
    with tvm_cudnn.settings(plan_dir=tmp_path / "plans"):
        tvm_cudnn.explain("n=1 c=1 k=1 size=4 filter=3", "cpu")
    found = doctor("--verify", "false")
    assert found["settings"]["values"]["verify"] == "false"
    assert found["store"]["detail"].endswith("plans: 1")
    assert found["TVM"]["version"] == tvm.__version__
    assert found["TVM hook"]["status"] == ("ok" if hasattr(tvm, "relax") else "note")


def test_the_text_puts_a_remedy_under_its_fault(capfd):
    assert cli.main(["doctor", "--device", "cpu", "--log", "loud"]) == 1
    fault, remedy = capfd.readouterr().out.split("FAULT")[1].splitlines()[:2]
    assert "log cannot be 'loud'" in fault and remedy.strip().startswith("-> correct it")


def test_a_store_that_is_empty_unwritable_or_damaged_is_a_fault(doctor, tmp_path):
    store = tmp_path / "plans"
    assert "there is none" in doctor("--plan-store", "require", status=1)["store"]["detail"]
    store.write_text("a file")
    assert "is not a writable folder" in doctor(status=1)["store"]["detail"]
    store.unlink()
    with tvm_cudnn.settings(plan_dir=store):
        tvm_cudnn.explain("n=1 c=1 k=1 size=4 filter=3", "cpu")
    (entry,) = store.iterdir()
    entry.write_text("{")
    assert entry.name in doctor(status=1)["store"]["detail"]


def test_a_misspelt_variable_is_pointed_out(doctor, monkeypatch):
    monkeypatch.setenv("TVM_CUDNN_WORKSPACE_LIMIT", "1")
    assert doctor()["environment"]["detail"] == "TVM_CUDNN_WORKSPACE_LIMIT is not a setting"


def test_it_finishes_with_no_gpu_no_tvm_and_a_bad_variable():
    hide_tvm = "sys.modules['tvm'] = None"
    found = in_new_process(1, hide_tvm, CUDA_VISIBLE_DEVICES="", TVM_CUDNN_VERIFY="maybe")
    assert [found[name]["status"] for name in ("GPU", "TVM", "settings", "store")] == [
        *("fault", "note") * 2
    ]
    assert "TVM_CUDNN_VERIFY" in found["settings"]["detail"]


def test_a_tvm_that_does_not_import_is_a_fault(tmp_path):
    (tmp_path / "tvm.py").write_text("raise OSError('libtvm.so is missing')")
    found = in_new_process(1, f"sys.path.insert(0, {str(tmp_path)!r})")
    assert "libtvm.so is missing" in found["TVM"]["detail"]


@pytest.mark.gpu
def test_on_a_gpu_it_names_each_library_and_tries_each_backend(doctor):
    found = doctor(device="cuda")
    assert found["cuDNN"]["version"] == ".".join(map(str, tvm_cudnn.cudnn_version()))
    for name in ("driver", "cuDNN", "cuBLASLt", "NVRTC"):
        assert os.path.isfile(found[name]["path"])
    for backend in ("graph", "classic", "gemm", "kernels"):
        assert backend in found[f"{backend} backend"]["detail"]


def test_an_entry_of_a_newer_format_is_a_note(doctor, tmp_path):
    (tmp_path / "plans").mkdir()
    (tmp_path / "plans" / "0123456789abcdef.plan.v2.json").write_text('{"format": 2}')
    assert "newer release" in doctor()["store"]["detail"]


def test_a_tvm_ffi_that_crashes_tvm_is_named_with_its_cure(doctor, monkeypatch):
    relax = pytest.importorskip("tvm_cudnn.relax", exc_type=ImportError)
    monkeypatch.setattr("tvm_ffi.__version__", "0.1.16")
    cure = "pip install apache-tvm-ffi==0.1.14.post1"
    assert doctor(status=1)["tvm-ffi"]["remedy"] == cure
    with pytest.raises(RuntimeError, match=cure):
        relax.OffloadConvolutions()
