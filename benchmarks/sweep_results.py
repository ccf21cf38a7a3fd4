"""The sweep's results: a row for each model and side, as JSON and as a Markdown table."""

import json
import statistics

ERROR_FACTOR = 2
HEADING = "Model", "Plugin (ms)", "torch.compile (ms)", "Speed-up", "Error", "Its error", "Ratio"
# torch.compile as a user calls it: the plugin's backend with and without freezing, and the default.
CALLED = "frozen", "backend", "inductor"
# Through tvm.compile, in 16 bits and quantized.
COMPILED = "plugin", "int8", "fp8"
FURTHER = *CALLED, *COMPILED[1:]


def read(path):
    """The conditions and the rows of a file that `write` made."""
    try:
        run = json.loads(path.read_text(encoding="utf-8-sig"))
        rows = {(row["model"], row["side"]): row for row in run["results"]}
        return {key: run[key] for key in ("gpu", "small", "batch")}, rows
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} holds no results of a sweep: {error!r}") from error


def write(path, conditions, rows):
    """Writes the table too, beside the JSON. A killed run leaves both whole."""
    data = json.dumps(conditions | {"results": list(rows.values())}, indent=1) + "\n"
    for file, text in (path.with_suffix(".md"), markdown(rows)), (path, data):
        draft = file.with_name(f"{file.name}.draft")
        draft.write_text(text)
        draft.replace(file)


def add(rows, row):
    """A row that the deadline cut short does not displace an earlier run's."""
    key = row["model"], row["side"]
    if key not in rows or not (row["error"] or "").startswith("the deadline passed"):
        rows[key] = {"ms": None, "mismatch": None} | row


def markdown(rows):
    models = dict.fromkeys(model for model, _ in rows)
    called = [side for side in FURTHER if any(side == other for _, other in rows)]
    lines, speedups, ratios = {}, {}, {}
    for model in models:
        ours, theirs = sides = [rows.get((model, side), {}) for side in ("plugin", "compile")]
        if all(side.get("ms") and not side["error"] for side in sides):
            speedups[model] = theirs["ms"] / ours["ms"]
            ratios[model] = ours["mismatch"] / max(theirs["mismatch"], 1e-30)
        errors = [_cell(side.get("mismatch"), ".1e") for side in sides]
        speedup, ratio = (_cell(figures.get(model), ".2f") for figures in (speedups, ratios))
        lines[model] = [f"`{model}`", *map(_time, sides), speedup, *errors, ratio]
        lines[model] += [_time(rows.get((model, side), {})) for side in called]
    order = sorted(models, key=lambda model: (-speedups.get(model, 0), model))
    heading = [*HEADING, *(f"`{side}` (ms)" for side in called)]
    table = [heading, ["---", *["--:"] * (len(heading) - 1)], *(lines[model] for model in order)]
    notes = [*_summary(speedups, ratios, len(models)), *failures(rows)]
    text = "".join(f"| {' | '.join(line)} |\n" for line in table)
    return text + "\n" + "".join(f"- {note}\n" for note in notes)


def failures(rows):
    return [
        f"`{model}`, {side}: `{' '.join(row['error'].replace('`', ' ').split())[:160]}`"
        for (model, side), row in rows.items()
        if row["error"]
    ]


def _cell(value, form):
    return "" if value is None else format(value, form)


def _time(row):
    return (_cell(row.get("ms"), ".3f") + (" FAILED" if row.get("error") else "")).strip()


def _summary(speedups, ratios, count):
    if not speedups:
        return []
    worst, best = (pick(speedups, key=speedups.get) for pick in (min, max))
    slower = [f"`{model}`" for model, speedup in speedups.items() if speedup < 1]
    coarser = [f"`{model}`" for model, ratio in ratios.items() if ratio > ERROR_FACTOR]
    return [
        f"Geometric mean: {statistics.geometric_mean(speedups.values()):.2f}, over the"
        f" {len(speedups)} of {count} models that both sides ran.",
        f"Worst: `{worst}`, {speedups[worst]:.2f}. Best: `{best}`, {speedups[best]:.2f}.",
        f"Slower than torch.compile: {', '.join(slower) or 'none'}.",
        f"Over {ERROR_FACTOR} times its error: {', '.join(coarser) or 'none'}.",
    ]
