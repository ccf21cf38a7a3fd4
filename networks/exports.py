"""Exported models, which are kept compressed."""

import lzma
import tempfile
from pathlib import Path

WITH_PLUGIN = "model.so.xz"
WITHOUT_PLUGIN = "baseline.so.xz"


def pack(executable, path):
    with tempfile.TemporaryDirectory() as scratch:
        library = Path(scratch) / "model.so"
        executable.export_library(str(library))
        path.write_bytes(lzma.compress(library.read_bytes(), preset=3))


def load(path, device):
    """The export's `main`, as a function from a TVM tensor to a list of them."""
    from tvm_cudnn import deploy

    with tempfile.TemporaryDirectory() as scratch:
        library = Path(scratch) / "model.so"
        library.write_bytes(lzma.decompress(path.read_bytes()))
        return giving_lists(deploy.load(library, device)["main"])


def giving_lists(main):
    def call(x):
        result = main(x)
        return [result] if hasattr(result, "numpy") else list(result)

    return call
