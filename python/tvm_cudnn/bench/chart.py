"""Charts: of a benchmark, each layer's times and our speed-up; of a model, where its time goes."""

from typing import Any

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from tvm_cudnn._text import printable
from tvm_cudnn.bench import table
from tvm_cudnn.bench.results import PEERS, Record, time_of

_OURS, _SLOWER = "#0072B2", "#D55E00"
# Shapes differ as well as colours, and each peer has its own height in a row, so ties stay visible.
_PEER_STYLES = {
    "upstream": ("X", "#777777", -0.24),
    "cudnn": ("s", "#009E73", -0.12),
    "cublaslt": ("D", "#CC79A7", 0.0),
    "pytorch": ("^", "#D55E00", 0.12),
    "xla": ("v", "#E69F00", 0.24),
}
_ROW_INCHES = 0.3
_LONGEST_LABEL = 64
_MOST_BARS = 40


def _as_typed(texts: list[str]) -> tuple[list[str], dict[str, Any]]:
    """Users' texts, and a style that shows them. What no installed font has is escaped."""
    missing = set("".join(map(printable, texts)))
    families = []
    fonts = sorted(font_manager.fontManager.ttflist, key=lambda font: font.name != "DejaVu Sans")
    for font in fonts:
        # Matplotlib's last resort has a placeholder for every character.
        if missing and (font.style, font.weight) == ("normal", 400) and "Resort" not in font.name:
            glyphs = font_manager.get_font(font.fname)
            if found := {c for c in missing if glyphs.get_char_index(ord(c))}:
                families.append(font.name)
                missing -= found
    escapes = {ord(c): ascii(c)[1:-1] for c in missing}
    style = {"family": families or None, "parse_math": False}
    return [printable(text).translate(escapes) for text in texts], style


def _label(layer: Record) -> str:
    name, half = str(layer["name"]), _LONGEST_LABEL // 2
    if len(name) > _LONGEST_LABEL:
        name = f"{name[:half]}…{name[-half:]}"
    return name if layer.get("count", 1) == 1 else f"{name} (x{layer['count']})"


def _mark(axes: Any, layers: list[Record], name: str, shift: float = 0, **style: Any) -> None:
    points = [(t, row + shift) for row, layer in enumerate(layers) if (t := time_of(layer, name))]
    if points:
        axes.scatter(*zip(*points, strict=True), **style)


def _draw_times(axes: Any, layers: list[Record]) -> None:
    _mark(axes, layers, "ours", s=95, color=_OURS, label="tvm-cudnn", zorder=3)
    for peer, (marker, color, shift) in _PEER_STYLES.items():
        style = {"s": 34, "marker": marker, "color": color, "edgecolors": "white", "lw": 0.4}
        _mark(axes, layers, peer, shift, label=PEERS[peer], zorder=4, **style)
    _mark(axes, layers, "floor", s=170, marker="|", color="black", label="Floor", zorder=5)
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    axes.set_xlim(low / 1.2, high * 1.2)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 1000 * low else (1, 3)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.grid(axis="x", color="#dddddd", lw=0.6)
    axes.set_xlabel("Time of a call in µs (log scale; further left is faster)")
    labels, style = _as_typed([_label(layer) for layer in layers])
    axes.set_yticks(range(len(layers)), labels, **style)
    axes.set_ylim(len(layers) - 0.5, -0.5)


def _draw_speedups(axes: Any, layers: list[Record]) -> None:
    for row, layer in enumerate(layers):
        ratio, ours = layer["speedup"], time_of(layer, "ours")
        if ratio:
            axes.barh(row, ratio - 1, 0.6, left=1, color=_OURS if ratio >= 1 else _SLOWER)
            text = f"{ratio:.2f}x  ({ours:.1f} vs {time_of(layer, 'best_peer'):.1f} µs)"
        else:
            text = f"no peer  ({ours:.1f} µs)" if ours else layer["timings"]["ours"]["status"]
        axes.text(1.03, row, text, va="center", size=9, transform=axes.get_yaxis_transform())
    ratios = [1, *(layer["speedup"] for layer in layers if layer["speedup"])]
    axes.set_xscale("log", base=2)
    axes.set_xlim(min(ratios) / 1.2, max(2, *ratios) * 1.1)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}x"))
    axes.axvline(1, color="black", lw=0.8)
    axes.set_xlabel("Speed-up over the best peer")


def _title(workload: Record) -> str:
    best = workload["summary"].get("best_peer", {})
    if not best.get("sum_over_ours"):
        return str(workload["name"])
    compared = sum(bool(layer["speedup"]) for layer in workload["layers"])
    return (
        f"{workload['name']}: {best['geomean_over_ours']:.2f}x the speed of each layer's best peer "
        f"by geometric mean, {best['sum_over_ours']:.2f}x by weighted sum "
        f"({compared} of {len(workload['layers'])} layers)"
    )


def draw(run: Record) -> Any:
    heights = [len(workload["layers"]) * _ROW_INCHES + 1 for workload in run["workloads"]]
    figure = Figure((12, sum(heights) + 0.8), dpi=130, layout="constrained")
    panels = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    legend: dict[str, Any] = {}
    for panel, workload in zip(panels, run["workloads"], strict=True):
        times, speedups = panel.subplots(1, 2, sharey=True, width_ratios=(4, 1))
        _draw_times(times, workload["layers"])
        _draw_speedups(speedups, workload["layers"])
        (title,), style = _as_typed([_title(workload)])
        panel.suptitle(title, size=11, weight="bold", **style)
        for axes in (times, speedups):
            axes.spines[["top", "right", "left"]].set_visible(False)
            axes.tick_params(axis="y", length=0)
            axes.set_axisbelow(True)
            for row in range(0, len(workload["layers"]), 2):
                axes.axhspan(row - 0.5, row + 0.5, color="#f3f3f3", lw=0, zorder=0)
        handles, labels = times.get_legend_handles_labels()
        legend.update(zip(labels, handles, strict=True))
    figure.legend(legend.values(), legend, loc="outside upper center", ncols=7, frameon=False)
    figure.supxlabel(f"{table.machine(run)}\n{table.ceilings(run)}", size=9, color="#555555")
    return figure


def draw_profile(layers: list[Record], title: str) -> Any:
    """The costliest calls, in the model's order."""
    ranked = sorted(range(len(layers)), key=lambda place: -layers[place]["time_us"])
    shown = [layers[place] for place in sorted(ranked[:_MOST_BARS])]
    figure = Figure((11, len(shown) * _ROW_INCHES + 2), dpi=130, layout="constrained")
    axes = figure.subplots()
    for kind, color, label in (
        ("convolution", _OURS, "Convolution"),
        ("kernel", "#E69F00", "Other kernel"),
    ):
        if bars := {row: each["time_us"] for row, each in enumerate(shown) if each["kind"] == kind}:
            axes.barh(list(bars), list(bars.values()), 0.7, color=color, label=label)
    if floors := [(each["floor_us"], row) for row, each in enumerate(shown) if each["floor_us"]]:
        times, rows = zip(*floors, strict=True)
        axes.scatter(times, rows, s=200, marker="|", color="black", label="Floor", zorder=3)
    for row, each in enumerate(shown):
        text = f"{each['share']:.1%}  ({each['time_us']:.1f} µs)"
        axes.text(1.01, row, text, va="center", size=9, transform=axes.get_yaxis_transform())
    labels, style = _as_typed([_label(each) for each in shown])
    axes.set_yticks(range(len(shown)), labels, **style)
    axes.set_ylim(max(len(shown), 1) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
    rest = [layers[place]["share"] for place in ranked[_MOST_BARS:]]
    hidden = (
        f". The {len(rest)} shorter calls that are left out take {sum(rest):.1%}" if rest else ""
    )
    axes.set_xlabel(f"Time in µs, in the model's order{hidden}")
    (title,), style = _as_typed([title])
    figure.suptitle(title.replace(". ", ".\n"), size=11, weight="bold", **style)
    if shown:
        figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure
