"""The folder that `tvm-cudnn compile` makes. docs/deployment.md has its format."""

import contextlib
import json
import operator
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from tvm_cudnn import _core

FORMAT_KEY, FORMAT = "tvm_cudnn_model", 1
MANIFEST, WORKLOAD, REPORT, PLANS = "manifest.json", "workload.txt", "report.txt", "plans"
# An extent's formula is a number, a symbol, or a list of one of these and two formulas.
OPERATORS: dict[str, Callable[[int, int], int]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": lambda a, b: a // b if a * b >= 0 else -(-a // b),
    "FloorDiv": operator.floordiv,
    "FloorMod": operator.mod,
    "Min": min,
    "Max": max,
}
Layer: TypeAlias = tuple[str, _core.Problem | None]


class Input(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int | str, ...]  # A string is a symbolic extent.

    def __str__(self) -> str:
        return f"{self.name!r} ({self.dtype}, {shape_text(self.shape)})"


def shape_text(shape: Sequence[int | str]) -> str:
    return f"[{', '.join(map(str, shape))}]"


class Folder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        """Raises ValueError unless the folder is whole, and of a format that this release reads."""
        manifest = json.loads(_core.read_manifest(os.fsencode(path)))
        self.path = Path(path).absolute()
        self.library = self.path / manifest["library"]
        self.device: str = manifest["device"]
        self.inputs = [Input(i["name"], i["dtype"], tuple(i["shape"])) for i in manifest["inputs"]]
        self.outputs: list[str] = manifest["outputs"]
        self._layers = manifest["layers"]

    def device_for(self, asked: str | None) -> str:
        device = (asked or self.device).strip().lower()
        if device.partition(":")[0].strip() != self.device:
            raise ValueError(
                f"{self.path} was compiled for {self.device}, not {asked!r}:"
                " give compile and this call the same device"
            )
        return device

    def settings(self) -> dict[str, str]:
        return _core.settings_for(os.fsencode(self.path))

    def input_named(self, name: str) -> Input:
        for each in self.inputs:
            if each.name == name:
                return each
        raise ValueError(f"there is no input {name!r}, only {', '.join(map(str, self.inputs))}")

    def symbols(self, shapes: Mapping[str, Sequence[int | str]]) -> dict[str, int]:
        """The values that these inputs' shapes give the symbolic extents."""
        values: dict[str, int] = {}
        for name, shape in shapes.items():
            wanted, earlier = self.input_named(name), dict(values)
            fits = len(shape) == len(wanted.shape) and all(
                isinstance(size, int)
                and size == (own if isinstance(own, int) else values.setdefault(own, size))
                for own, size in zip(wanted.shape, shape, strict=True)
            )
            if not fits:
                known = "".join(
                    f", {own} = {earlier[own]}" for own in earlier if own in wanted.shape
                )
                raise ValueError(f"input {wanted}{known} cannot have the shape {shape_text(shape)}")
        return values

    @property
    def is_symbolic(self) -> bool:
        return any(isinstance(extent, str) for each in self.inputs for extent in each.shape)

    def shapes(self, given: Mapping[str, Sequence[int | str]]) -> dict[str, tuple[int, ...]]:
        """Every input's shape. Raises ValueError if the given ones leave a symbolic extent open."""
        values = self.symbols(given)
        for each in self.inputs:
            if any(isinstance(extent, str) and extent not in values for extent in each.shape):
                raise ValueError(
                    f"input {each} is symbolic: give its size with --shape {each.name}=..."
                )
        return {i.name: tuple(_evaluate(e, values) for e in i.shape) for i in self.inputs}

    def layers(self, symbols: Mapping[str, int]) -> list[Layer]:
        """Each convolution in order, with its problem if that can be told without a run."""
        layers: list[Layer] = []
        for layer in self._layers:
            try:
                extents = [_evaluate(formula, symbols) for formula in layer["extents"]]
                problem = _core.Problem.parse(layer["problem"].format(*extents))
            except (LookupError, ValueError, ZeroDivisionError):
                problem = None  # If the sizes are wrong, the model says so.
            layers.append((layer["name"], problem))
        return layers

    def workload(self, symbols: Mapping[str, int]) -> str:
        return workload_text(self.layers(symbols))

    def share_plans(self) -> None:
        """A store keeps its entries private, but these are for all who may read the model."""
        mode = (self.path / MANIFEST).stat().st_mode & 0o666
        for entry in (self.path / PLANS).glob("*.json"):
            if entry.stat().st_uid == os.geteuid():
                entry.chmod(mode)


def workload_text(layers: Iterable[Layer]) -> str:
    """A workload file with each distinct problem of these layers, under its first name."""
    names: dict[str, list[str]] = {}
    for name, problem in layers:
        if problem is not None:
            names.setdefault(str(problem), []).append(re.sub(r"[^\w.]", "_", name))
    return "".join(f"name={n[0]} count={len(n)} {problem}\n" for problem, n in names.items())


def _evaluate(formula: Any, symbols: Mapping[str, int]) -> int:
    if isinstance(formula, list):
        name, left, right = formula
        return OPERATORS[name](_evaluate(left, symbols), _evaluate(right, symbols))
    return formula if isinstance(formula, int) else symbols[formula]


def check_replaceable(path: Path) -> None:
    above = next((parent for parent in path.resolve().parents if parent.exists()), path)
    if not above.is_dir() or not os.access(above, os.W_OK):
        raise ValueError(f"cannot write {path}, since {above} is not a writable folder")
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    try:
        manifest = json.loads((path / MANIFEST).read_bytes())
        own = [MANIFEST, WORKLOAD, REPORT, PLANS, manifest["library"]]
        is_ours = manifest[FORMAT_KEY] == FORMAT
    except (OSError, ValueError, LookupError, TypeError):
        is_ours = False
    if not is_ours:
        raise ValueError(f"{path} exists, and this release's compile did not make it")
    if others := sorted(entry.name for entry in path.iterdir() if entry.name not in own):
        raise ValueError(f"{path} also holds {others[0]!r}, which replacing it would lose")


@contextlib.contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """A new folder, which takes the place of `path` if the block ends well."""
    path = path.resolve()
    check_replaceable(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft, old = (path.with_name(f".{kind}-{secrets.token_hex(6)}") for kind in ("draft", "old"))
    draft.mkdir()
    try:
        yield draft
        check_replaceable(path)
        if path.exists():
            path.rename(old)
        draft.rename(path)
    finally:
        if old.exists() and not path.exists():
            old.rename(path)
        shutil.rmtree(draft, ignore_errors=True)
        shutil.rmtree(old, ignore_errors=True)
