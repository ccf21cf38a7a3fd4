"""What the first release wrote still works. Never rewrite `released/`: a new format gets new files.

It holds one network exported for x86-64 and for CUDA, its workload and store for each, and a
denylist. The GPU's store is from an H100 80GB HBM3 with cuDNN 9.19.0 and cuBLAS 13.1.0.
"""

import functools
import json
import platform
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import reference
from processes import output_of, run

import tvm_cudnn

RELEASED = Path(__file__).with_name("released")
BATCH = {"cpu": 1, "cuda": 16}
WEIGHTS = (64, 3, 3, 3), (64,), (64, 3, 3, 64), (64, 3, 3, 1), (128, 1, 1, 64), (128, 2, 2, 32)
WEIGHTS += ((3, 3, 3, 32),)

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the exports are x86-64")


def network(x, stem, bias, dense, depthwise, expand, up, head):
    def conv(x, w, *geometry, **options):
        return reference.conv(x, w, *geometry, **options, channels_last=True)

    y = np.maximum(conv(x, stem, 1, 1) + bias, 0)
    y = np.maximum(conv(y, dense, 1, 1) + bias + y, 0)
    y = reference.ACTIVATIONS["silu"](conv(y, depthwise, 2, 1, groups=64))
    y = np.abs(conv(y, expand))
    y = reference.conv_backward_data(y, up, (len(x), 56, 56, 32), 2, channels_last=True)
    return conv(y, head, 1, 1)


def run_export(device):
    """Prints the error of the export's result, and where its plans came from."""
    import tvm

    from tvm_cudnn import deploy

    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=(BATCH[device], 56, 56, 3)).astype("float16")]
    arrays += [(rng.normal(size=s) / np.sqrt(np.prod(s[1:]))).astype("float16") for s in WEIGHTS]
    where = tvm.device(device)
    main = deploy.load(RELEASED / f"{device}.so", where)["main"]
    got = main(*(tvm.runtime.tensor(array, where) for array in arrays)).numpy()
    error = reference.relative_error(got, network(*arrays))
    print(json.dumps([error, [report.source for report in tvm_cudnn.reports()]]))


def run_on(device, store, mode):
    variables = {"TVM_CUDNN_PLAN_DIR": store, "TVM_CUDNN_PLAN_STORE": mode}
    return json.loads(output_of(sys.executable, __file__, device, **variables))


def digest(*parts):
    """FNV-1a, of texts and of compact JSON, with a line for each."""
    compact = functools.partial(json.dumps, separators=(",", ":"))
    texts = (each if isinstance(each, str) else compact(each).replace("/", "\\/") for each in parts)
    value = 0xCBF29CE484222325
    for byte in "\n".join(texts).encode():
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return f"{value:016x}"


def rename_gpu(folder, name):
    for path in list(folder.iterdir()):
        file = json.loads(path.read_text())
        entry = file["entry"]
        entry["environment"]["device"] = name
        path.unlink()
        key = digest(entry["problem"], entry["settings"], entry["environment"])
        text = json.dumps(file | {"checksum": digest(entry)})
        (folder / f"{key}.plan.v1.json").write_text(text)


@pytest.fixture
def store(device, tmp_path):
    folder = shutil.copytree(RELEASED / f"{device}-plans", tmp_path / "plans")
    here = tvm_cudnn._core.environment(device)
    name = here.device
    if name == "NVIDIA H200":  # It has the H100's multiprocessors, and so the same plans.
        rename_gpu(folder, name)
        name = "NVIDIA H100 80GB HBM3"
    found = name, here.cuda, here.cudnn, here.cublas
    if device == "cuda" and found != ("NVIDIA H100 80GB HBM3", (13, 0, 0), (9, 19, 0), (13, 1, 0)):
        pytest.skip("the released store is for another GPU, or for other libraries")
    return folder


def test_an_export_runs_with_no_store(device, tmp_path):
    error, sources = run_on(device, tmp_path, "off")
    assert error < 2e-3 and len(sources) == 6


@pytest.mark.parametrize("mode", ["require", "read_only"])
def test_an_export_runs_on_its_store_and_leaves_it_alone(device, store, mode):
    before = {file: file.read_bytes() for file in store.iterdir()}
    error, sources = run_on(device, store, mode)
    assert error < 2e-3 and sources == ["stored"] * 6
    assert {file: file.read_bytes() for file in store.iterdir()} == before


def test_a_workload_and_a_denylist_are_read(device):
    stem, *_, head = tvm_cudnn.read_workload(RELEASED / f"{device}-workload.txt")

    def explained(layer):
        options = (
            "--device",
            device,
            "--plan-store",
            "off",
            "--denylist",
            RELEASED / "denylist.json",
        )
        return run(sys.executable, "-m", "tvm_cudnn.cli", "explain", str(layer.problem), *options)

    assert "chosen" in (allowed := explained(stem).stdout) and "wrong borders" not in allowed
    assert "wrong borders" in explained(head).stdout


if __name__ == "__main__":
    run_export(sys.argv[1])
