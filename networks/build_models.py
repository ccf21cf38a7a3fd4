"""Imports and compiles whole models into a folder, redoing only what has changed. Needs no GPU."""

import argparse
import hashlib
import importlib.metadata
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from catalog import MODELS

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
IMPORT_SOURCES = "catalog.py", "architectures.py", "weights.py", "import_model.py"


def digest(facts, files):
    content = repr(facts).encode() + b"".join(file.read_bytes() for file in files)
    return hashlib.sha256(content).hexdigest()[:16]


def cached(parent, key, command):
    """The folder that `command` fills, given as its last argument. Only the newest is kept."""
    folder, partial = parent / key, parent / "partial"
    if not folder.is_dir():
        shutil.rmtree(parent, ignore_errors=True)
        partial.mkdir(parents=True)
        start = time.perf_counter()
        # TVM's kernels stay source, even where there is a GPU to compile them for.
        environment = os.environ | {"TVM_COMPILE_FORCE_FALLBACK": "1"}
        subprocess.run([*command, partial], check=True, env=environment)
        partial.rename(folder)
        size = sum(file.stat().st_size for file in folder.iterdir())
        seconds = time.perf_counter() - start
        print(
            f"{parent.parent.name}/{parent.name}: {seconds:.0f} s, {size / 1e6:.1f} MB", flush=True
        )
    return folder


def import_key():
    return digest(importlib.metadata.version("apache-tvm"), [HERE / f for f in IMPORT_SOURCES])


def build(name, options):
    command = [options.pytorch_python, HERE / "import_model.py", name]
    imported = cached(options.cache / "imported" / name, import_key(), command)
    destination = options.folder / name
    destination.mkdir(parents=True, exist_ok=True)
    shutil.copy(imported / "statistics.npz", destination)

    def export(stage, command, sources):
        key = digest((imported.name, options.arch), [HERE / "exports.py", *sources])
        exported = cached(options.cache / stage / name, key, [*command, imported, options.arch])
        shutil.copytree(exported, destination, dirs_exist_ok=True)

    if "plugin" in options.sides:
        passes = sorted((ROOT / "python/tvm_cudnn/relax").rglob("*.py"))
        program = HERE / "export_model.py"
        export("exported", [sys.executable, program, name], [program, *passes])
    if "tvm" in options.sides and MODELS[name].benchmarked:
        program = HERE / "export_baseline.py"
        export("baseline", [options.pytorch_python, program], [program])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--sides", nargs="+", choices=["plugin", "tvm"], default=["plugin", "tvm"])
    parser.add_argument("--arch", default="sm_90")
    parser.add_argument("--pytorch-python", default=sys.executable)
    parser.add_argument("--cache", type=Path, default=ROOT / "build/bundle")
    options = parser.parse_args()
    failed = []
    for name in options.models:
        try:
            build(name, options)
        except subprocess.CalledProcessError:
            failed.append(name)
    if failed:
        sys.exit(f"could not build {', '.join(failed)}")


if __name__ == "__main__":
    main()
