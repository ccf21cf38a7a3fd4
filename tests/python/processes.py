"""Runs other programs. A keyword sets a variable of their environment, and None removes one."""

import os
import subprocess
import sys
from pathlib import Path

import tvm_ffi

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def run(*words, **variables):
    changed = os.environ | variables
    environment = {name: str(value) for name, value in changed.items() if value is not None}
    return subprocess.run(words, env=environment, capture_output=True, text=True)


def output_of(*words, **variables):
    done = run(*words, **variables)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build_with_cmake(source, folder, *options):
    """Builds a project against the installed package, with no help from LD_LIBRARY_PATH."""
    alone = {"LD_LIBRARY_PATH": None}
    package = output_of(sys.executable, "-m", "tvm_cudnn.config", "--cmakedir", **alone).strip()
    # Needed only where tvm-ffi was installed into another folder than the plugin.
    ffi = f"-Dtvm_ffi_ROOT={Path(tvm_ffi.core.__file__).parent}"
    options = (f"-Dtvm_cudnn_DIR={package}", ffi, *options)
    output_of("cmake", "-S", source, "-B", folder, *options, **alone)
    output_of("cmake", "--build", folder, **alone)
