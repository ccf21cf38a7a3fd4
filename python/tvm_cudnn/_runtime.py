"""The GPU's libraries, and reports on plans."""

import importlib.util
import os

from tvm_cudnn import _core
from tvm_cudnn._core import Layer, Problem, Report


def _add_pip_library_folders() -> None:
    nvidia = importlib.util.find_spec("nvidia")
    for root in (nvidia and nvidia.submodule_search_locations) or ():
        for package in ("cudnn", "cu13"):
            _core.add_library_folder(os.path.join(root, package, "lib"))


_add_pip_library_folders()


def cuda_available() -> bool:
    """Whether there is a GPU, with the libraries to run convolutions on it."""
    return _core.why_no_cuda() is None


def default_device() -> str:
    return "cuda" if cuda_available() else "cpu"


def cudnn_version() -> tuple[int, int, int]:
    """The loaded cuDNN's (major, minor, patch). Raises RuntimeError without a GPU."""
    return _core.environment("cuda").cudnn


def explain(problem: Problem | str, device: str | None = None) -> Report:
    """The plan in force for a problem, and what became of every other candidate.

    The plan is chosen now if need be. `device` is "cpu", "cuda" or "cuda:N"; by default, the first
    GPU if there is one.
    """
    if isinstance(problem, str):
        problem = Problem.parse(problem)
    return _core.explain(problem, device or default_device())


def reports() -> list[Report]:
    """A report for each plan that this process has chosen, up to a device's latest 4096."""
    return _core.reports()


def release_memory() -> None:
    """Drop the cached plans and give scratch memory back, except what captured graphs hold.

    It waits for each GPU in use, so no thread may be capturing a CUDA graph.
    """
    _core.release_memory()


def read_workload(path: str | os.PathLike[str]) -> list[Layer]:
    """The layers of a workload file."""
    return _core.read_workload(os.fspath(path))
