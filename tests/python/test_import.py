import importlib.metadata
import json
import re
import sys

import pytest
from processes import output_of

import tvm_cudnn

# Other packages may load CUDA themselves, so only what the plugin adds counts.
SCRIPT = """
import json, sys
import numpy as np, tvm_ffi

def libraries():
    with open("/proc/self/maps") as maps:
        return {line.split("/")[-1].strip() for line in maps if ".so" in line}

before = libraries()
import tvm_cudnn
ones = np.ones((1, 1, 3), np.float32)
seen = {"sum": tvm_cudnn.conv(ones, ones).item(), "tvm": "tvm" in sys.modules}
seen["loaded"] = sorted(libraries() - before)
seen["exists"] = tvm_ffi.get_global_func("tvm.contrib.cudnn.exists")()
seen["available"] = tvm_cudnn.cuda_available()
try:
    tvm_cudnn.explain("n=1 c=1 k=1 size=3 filter=3", "cuda")
except RuntimeError as error:
    seen["error"] = str(error)
print(json.dumps(seen))
"""


@pytest.fixture(scope="module")
def seen():
    """What a new process that can see no GPU observes."""
    return json.loads(output_of(sys.executable, "-c", SCRIPT, CUDA_VISIBLE_DEVICES=""))


def test_importing_and_convolving_on_the_cpu_load_neither_cuda_nor_the_compiler(seen):
    assert seen["sum"] == 3
    assert not seen["tvm"]
    assert "libtvm_cudnn.so" in seen["loaded"]
    assert not [
        name for name in seen["loaded"] if re.match(r"lib(cu(da|dnn|blas)|tvm_cudnn_cuda)", name)
    ]


def test_the_version_is_the_distributions():
    assert tvm_cudnn.__version__ == importlib.metadata.version("tvm-cudnn")


def test_without_a_gpu_exists_is_false_and_using_one_says_why(seen):
    assert seen["exists"] is False
    assert seen["available"] is False
    assert re.search("no NVIDIA driver|looking for a GPU|CUDA turned off|with pip", seen["error"])
