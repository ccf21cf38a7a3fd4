"""A run as text."""

import statistics
from collections.abc import Sequence

from tvm_cudnn._text import padded, printable, width
from tvm_cudnn.bench.results import Record

_MARKS = {"wrong": "WRONG", "failed": "FAILED", "unsupported": "-"}
_LONGEST_NOTE = 300
_LABEL_COLUMNS = 14


def _number(value: float | None, digits: int = 1) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def _line(label: str, cells: Sequence[str], tail: str = "") -> str:
    figures = "".join(f" {cell:>8}" for cell in cells)
    return f"{padded(label, _LABEL_COLUMNS)}{figures}  {tail}".rstrip()


def ceilings(run: Record) -> str:
    peaks = run["ceilings"]
    rates = ", ".join(f"{rate:.0f} TFLOP/s in {dtype}" for dtype, rate in peaks["tflops"].items())
    return (
        f"Floor at {rates} ({peaks['tflops_source']}) "
        f"and {peaks['gbps']:.0f} GB/s ({peaks['gbps_source']})"
    )


def machine(run: Record) -> str:
    return ", ".join([run["device"], *(f"{k} {v}" for k, v in run["versions"].items())])


def heading(name: str, peers: Sequence[str]) -> str:
    columns = ["count", "floor", "ours", *peers, "best", "speed-up", "/floor", "host", "direct"]
    return f"\n{printable(name)}, in microseconds\n{_line('layer', columns, 'plan')}"


def row(layer: Record, peers: Sequence[str]) -> str:
    timings = {name: layer["timings"][name] for name in ("ours", *peers)}
    cells = [
        str(layer["count"]),
        _number(layer["floor"]["time_us"]),
        *(_MARKS.get(entry["status"]) or _number(entry["time_us"]) for entry in timings.values()),
        layer["best_peer"] or "-",
        *(_number(layer[key], 2) for key in ("speedup", "over_floor", "host_us", "direct_host_us")),
    ]
    plan = timings["ours"]["plan"] or ""
    label = printable(layer["name"])
    fits = width(label) <= _LABEL_COLUMNS
    lines = [_line(label, cells, plan)] if fits else [label, _line("", cells, plan)]
    lines += [
        f"  {name}: {' '.join(entry['note'].split())[:_LONGEST_NOTE]}"
        for name, entry in timings.items()
        if entry["note"] and entry["status"] != "unsupported"
    ]
    return "\n".join(lines)


def totals(workload: Record, peers: Sequence[str]) -> str:
    sides = [workload["summary"].get(name, {}) for name in ("floor", "ours", *peers, "best_peer")]
    lines = [
        _line(label, ["", *(_number(side.get(key), digits) for side in sides)])
        for label, key, digits in (
            ("layers", "layers", 0),
            ("weighted sum", "sum_us", 1),
            ("  over ours", "sum_over_ours", 2),
            ("geometric mean", "geomean_us", 1),
            ("  over ours", "geomean_over_ours", 2),
        )
    ]
    if twins := [layer for layer in workload["layers"] if layer["direct_host_us"]]:
        direct = statistics.median(layer["direct_host_us"] for layer in twins)
        extra = [layer["host_us"] - layer["direct_host_us"] for layer in twins]
        lines.append(
            f"Host time on the {len(twins)} layers that run a cuDNN plan: direct {direct:.2f}, "
            f"ours {statistics.median(extra):+.2f} (medians), at most {max(extra):+.2f}"
        )
    return "\n".join(lines)
