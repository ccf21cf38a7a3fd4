"""The installed CMake package, used from outside the tree."""

import shutil

from processes import EXAMPLES, build_with_cmake, output_of


def test_the_example_calls_the_api_and_a_packed_function(tmp_path):
    build_with_cmake(shutil.copytree(EXAMPLES / "cpp", tmp_path / "source"), tmp_path / "build")
    api, packed, layer = output_of(tmp_path / "build" / "blur", LD_LIBRARY_PATH=None).splitlines()
    assert api == "C++ API: 1 4 1 -6 -4"
    assert packed == "packed function, with ReLU: 1 4 1 0 0"
    assert layer.endswith(": right")
