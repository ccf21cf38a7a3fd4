import atexit
import os
import shutil
import tempfile

import pytest

# Set before the plugin first reads its settings, so that no test touches the user's own store.
os.environ["TVM_CUDNN_PLAN_DIR"] = tempfile.mkdtemp(prefix="tvm-cudnn-plans-")
atexit.register(shutil.rmtree, os.environ["TVM_CUDNN_PLAN_DIR"], ignore_errors=True)


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a CUDA GPU")


def pytest_runtest_setup(item):
    import tvm_cudnn

    if item.get_closest_marker("gpu") and not tvm_cudnn.cuda_available():
        stop = pytest.fail if os.environ.get("TVM_CUDNN_REQUIRE_GPU") == "1" else pytest.skip
        stop(f"no GPU: {tvm_cudnn._core.why_no_cuda()}")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param
