"""Which copies of NVIDIA's libraries a new process loads, with no help from LD_LIBRARY_PATH."""

import importlib.util
import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from processes import output_of

import tvm_cudnn

MAPS = """
import json, re
with open("/proc/self/maps") as maps:
    paths = {line.split()[-1] for line in maps if re.search("/lib(cudnn|cublasLt|nvrtc)", line)}
print(json.dumps(sorted(paths)))
"""
# tvm-ffi imports PyTorch whenever it can.
OURS_ALONE = "import sys; sys.modules['torch'] = None; import tvm_cudnn; del sys.modules['torch']\n"
WITHOUT_PIPS = "import sys; sys.modules['nvidia'] = None\n" + OURS_ALONE
OUR_CONVOLUTIONS = """
import tvm_cudnn
from tvm_cudnn.cli.gpu_checks import PROBES
for backend, line in PROBES.items():
    with tvm_cudnn.settings(backends=backend, autotune=False, rewrites=False, plan_store="off"):
        result = tvm_cudnn._core.check(tvm_cudnn.Problem.parse(line), "cuda", 0)
    assert result.mismatch is None and "direct" not in result.report.plan, str(result.report)
"""
PYTORCHS_CONVOLUTION = """
import torch
ones = torch.ones(1, 8, 3, 3, device="cuda")
assert torch.backends.cudnn.is_acceptable(ones) and torch.conv2d(ones, ones).item() == 72
"""


def run(script, **variables):
    """The paths of the libraries that are loaded after the script."""
    # A container may name the driver's folder there and nowhere else.
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    driver = [folder for folder in folders if Path(folder, "libcuda.so.1").exists()]
    variables.setdefault("LD_LIBRARY_PATH", ":".join(driver))
    printed = output_of(sys.executable, "-c", script + MAPS, **variables)
    return [Path(path) for path in json.loads(printed.splitlines()[-1])]


def assert_one_copy_of_each(paths):
    names = [path.name.split(".so")[0] for path in paths]
    assert len(names) == len(set(names)), paths
    assert {"libcudnn", "libcudnn_graph", "libcublasLt", "libnvrtc-builtins"} <= set(names)
    assert len({path.parent for path in paths if "cudnn" in path.name}) == 1, paths


@pytest.mark.gpu
def test_alone_it_prefers_pips_libraries_and_all_their_parts():
    nvidia = importlib.util.find_spec("nvidia")
    roots = [Path(root).resolve() for root in (nvidia and nvidia.submodule_search_locations) or ()]
    paths = run(OURS_ALONE + OUR_CONVOLUTIONS)
    assert_one_copy_of_each(paths)
    for path in paths:
        in_pip = [copy.resolve() for root in roots for copy in root.glob(f"*/lib/{path.name}")]
        assert not in_pip or path in in_pip


@pytest.mark.gpu
@pytest.mark.parametrize("first", ["ours", "pytorch"])
def test_pytorch_and_the_plugin_share_one_copy(first):
    pytest.importorskip("torch")
    ours_first = OURS_ALONE + OUR_CONVOLUTIONS + PYTORCHS_CONVOLUTION
    script = ours_first if first == "ours" else PYTORCHS_CONVOLUTION + OUR_CONVOLUTIONS
    assert_one_copy_of_each(run(script))


@pytest.fixture
def toolkit(tmp_path):
    """The Toolkit's libraries. Its stub of the driver, in tmp_path, lets loading go on to them."""
    folder = Path(shutil.which("nvcc") or "/").resolve().parent.parent / "lib64"
    if "turned off" in str(tvm_cudnn._core.why_no_cuda()) or not (folder / "stubs").exists():
        pytest.skip("needs a build with CUDA, and the Toolkit")
    (tmp_path / "libcuda.so.1").symlink_to(folder / "stubs" / "libcuda.so")
    return folder


def test_without_cudnn_the_import_succeeds_and_the_error_says_what_to_install(toolkit, tmp_path):
    (tmp_path / "libcudnn.so.9").touch()
    script = f"""{WITHOUT_PIPS}
try:
    tvm_cudnn.cudnn_version()
except RuntimeError as error:
    open({str(tmp_path / "error")!r}, "w").write(str(error))
"""
    run(script, LD_LIBRARY_PATH=str(tmp_path))
    error = (tmp_path / "error").read_text()
    assert re.search(r"libcudnn.so.9.*pip install 'tvm-cudnn\[cuda\]'", error)


def test_nvrtc_gets_the_builtins_that_lie_beside_it(toolkit, tmp_path):
    folder = tmp_path / "nvrtc"
    folder.mkdir()
    for library in [toolkit / "libnvrtc.so.13", *toolkit.glob("libnvrtc-builtins.so.13.?")]:
        shutil.copy(library, folder)
    script = f"{WITHOUT_PIPS}tvm_cudnn._core.add_library_folder({str(folder)!r})\n"
    paths = run(script + "tvm_cudnn.cuda_available()", LD_LIBRARY_PATH=str(tmp_path))
    shutil.rmtree(folder)
    assert [path.parent for path in paths if "nvrtc" in path.name] == [folder, folder]


def test_a_cudnn_for_cuda_12_is_named_with_what_to_do(toolkit, tmp_path):
    (tmp_path / "old.cc").write_text('extern "C" long cudnnGetCudartVersion() { return 12080; }')
    output_of("c++", "-shared", "-o", tmp_path / "libcudnn.so.9", tmp_path / "old.cc")
    script = f"{WITHOUT_PIPS}print(tvm_cudnn._core.why_no_cuda())"
    reason = output_of(sys.executable, "-c", script, LD_LIBRARY_PATH=tmp_path)
    assert "is built for CUDA 12" in reason and "install a PyTorch built for CUDA 13" in reason
