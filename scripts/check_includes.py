"""Fails if a C++ file includes from a folder that is not below its own."""

import re
import sys
from pathlib import Path

SOURCES = Path(__file__).resolve().parents[1] / "src/runtime/contrib/cudnn"

# Each folder, with those right below it. It may include from them, and from all below them.
# A file belongs to the longest of these that its path starts with.
BELOW = {
    "support": [],
    "problem": ["support"],
    "settings": ["support"],
    "plan": ["problem", "settings"],
    "verify": ["plan"],
    "store": ["plan"],
    "tuning": ["verify", "store"],
    "rewrites": ["plan"],
    "kernels/ptx": [],
    "kernels/common": ["kernels/ptx", "problem"],
    "kernels/epilogue": ["kernels/common"],
    "kernels/loaders": ["kernels/common"],
    "kernels/mainloops": ["kernels/common"],
    "kernels/families": ["kernels/loaders", "kernels/mainloops", "kernels/epilogue", "plan"],
    "device": ["plan", "kernels/epilogue"],
    "kernels": ["kernels/families", "device"],
    "backends": ["device"],
    "registry": ["tuning", "rewrites", "kernels", "backends"],
    "bench": ["registry"],
}


def folder_of(path: str) -> str | None:
    return max((each for each in BELOW if path.startswith(each + "/")), key=len, default=None)


def visible_from(folder: str) -> set[str]:
    return {folder}.union(*map(visible_from, BELOW[folder]))


def faults(sources: Path) -> list[str]:
    found = []
    for file in sorted(path for path in sources.rglob("*") if path.is_file()):
        name = file.relative_to(sources).as_posix()
        if (folder := folder_of(name)) is None:
            found.append(f"{name}: its folder is not in {Path(__file__).name}")
            continue
        for included in re.findall(r'^#include "(.+)"', file.read_text(), re.MULTILINE):
            if ".." in included or folder_of(included) not in {None, *visible_from(folder)}:
                found.append(f"{name} includes {included}, which is not below {folder}/")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(faults(SOURCES)) or 0)
