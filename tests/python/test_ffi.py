"""What depends on tvm-ffi's release. scripts/test-ffi runs it with the oldest and the newest."""

import sys
from pathlib import Path

import numpy as np
import pytest
import reference
from processes import output_of

import tvm_cudnn
from tvm_cudnn import _core

# It registers a name as TVM's own library does with USE_CUDNN, which fails if the name is taken.
TVM_WITH_CUDNN = """
import tvm_ffi
tvm_ffi.register_global_func("tvm.contrib.cudnn.conv2d.forward", lambda: "TVM's")
"""
OWNERS = """
import tvm_ffi
print(tvm_ffi.get_global_func("tvm.contrib.cudnn.conv3d.forward") is not None)
try:
    print(tvm_ffi.get_global_func("tvm.contrib.cudnn.conv2d.forward")())
except TypeError:
    print("ours")
"""


@pytest.mark.parametrize("device_name", ["cpu", "cuda"])
def test_the_checksums_of_released_entries_hold_and_survive_a_copy(device_name, tmp_path):
    released = str(Path(__file__).with_name("released") / f"{device_name}-plans")
    assert _core.export_store(released, str(tmp_path)) == 6
    for folder in released, str(tmp_path):
        assert [file.error for file in _core.list_store(folder)] == [""] * 6


def test_a_call_gives_its_result_or_its_error():
    x, w = np.random.default_rng(0).normal(size=(2, 4, 4, 5, 5))
    assert reference.relative_error(tvm_cudnn.conv(x, w), reference.conv(x, w)) < 1e-12
    with pytest.raises(TypeError, match="w is float32"):
        tvm_cudnn.conv(x, w.astype("float32"))


@pytest.mark.parametrize(
    ("script", "owner"),
    [
        ("import tvm, tvm_cudnn", "TVM's"),
        ("import tvm_cudnn, tvm", "TVM's"),
        ("import tvm_cudnn; tvm_cudnn.register(replace=True); import tvm", "ours"),
        ("import tvm_cudnn, importlib.util; importlib.util.find_spec('tvm')", "ours"),
    ],
)
def test_a_tvm_built_with_cudnn_loads_in_either_order(script, owner, tmp_path):
    (tmp_path / "tvm.py").write_text(TVM_WITH_CUDNN)
    script = f"import sys; sys.path.insert(0, {str(tmp_path)!r})\n{script}{OWNERS}"
    assert output_of(sys.executable, "-c", script).split() == ["True", owner]
