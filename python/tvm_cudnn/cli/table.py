"""Columns of text."""

from collections.abc import Sequence

from tvm_cudnn._text import padded, printable, width


def table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Aligned columns, without those that are empty in every row."""
    every = zip(heading, *rows, strict=True)
    columns = [list(map(printable, column)) for column in every if any(column[1:])]
    widths = [max(map(width, column)) for column in columns]
    lines = zip(*columns, strict=True)
    return "\n".join("  ".join(map(padded, line, widths)).rstrip() for line in lines)


def microseconds(time_us: float | None) -> str:
    return "" if time_us is None else f"{time_us:8.1f} us"


def version(parts: Sequence[int]) -> str:
    return ".".join(map(str, parts)) if any(parts) else ""
