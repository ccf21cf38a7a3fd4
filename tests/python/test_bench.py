import json
import math
from types import SimpleNamespace

import numpy as np
import properties
import pytest
import reference

import tvm_cudnn
from tvm_cudnn import Problem
from tvm_cudnn.bench import data, frameworks, results
from tvm_cudnn.bench.case import Case
from tvm_cudnn.bench.floor import floor
from tvm_cudnn.cli import main

SMALL = "n=2 c=16 k=16 size=9x9 filter=3x3 pad=1 layout=NHWC dtype=float16 epilogue=bias+relu"
BARE = [
    "n=2 c=4 k=6 size=9x8 filter=3x2 stride=2x1 pad=0:1x2:1 dilation=1x2 groups=2",
    "n=2 c=16 k=8 size=9x9 filter=3x3 stride=2 pad=1 layout=NHWC dtype=float16",
    "n=2 c=4 k=8 size=20 filter=5 stride=3 pad=2:7 groups=4 layout=NWC",
    "n=1 c=2 k=4 size=4x5x6 filter=3 pad=1 layout=NDHWC",
]
VARIED = [
    SMALL,
    BARE[0],
    "n=2 c=4 k=4 size=20 filter=5 pad=2 groups=4 layout=NWC dtype=bfloat16 epilogue=scale+bias",
    "n=1 c=3 k=4 size=20 filter=3 stride=2 pad=1:0 epilogue=scale(0.5)+residual+bias",
    "n=1 c=1 k=4 size=4x5x6 filter=3 pad=1 layout=NDHWC epilogue=bias+residual+relu",
    *(f"n=1 c=4 k=4 size=5x5 filter=3x3 epilogue={step}" for step in reference.ACTIVATIONS),
    "n=1 c=4 k=6 size=5x5 filter=3x3 layout=NHWC epilogue=bias+prelu",
    *(f"{line} pass={name}" for line in BARE for name in ("backward_data", "backward_filter")),
    "n=2 c=4 k=6 size=9x9 filter=3x3 pad=1:-1 dilation=3 epilogue=bias+relu pass=backward_data",
]


def make_layer(name, count, ours, **peers):
    timings = {
        side: time if isinstance(time, dict) else results.timing("ok", time_us=time, plan="graph:1")
        for side, time in {"ours": ours, **peers}.items()
    }
    layer = {"name": name, "count": count, "problem": SMALL, "floor": {"time_us": 5}}
    return results.compare(layer | {"timings": timings, "host_us": 9.0, "direct_host_us": 8.0})


LAYERS = [
    make_layer("first", 3, 10, cudnn=20, xla=results.checked(1, "it is off")),
    make_layer("second", 1, 40, cudnn=90, xla=20),
    make_layer("third", 1, results.timing("failed", "no plan works"), cudnn=15, xla=30),
]
RUN = {
    "device": "A GPU",
    "versions": {"cudnn": "9.1.0"},
    "peers": ["cudnn", "xla"],
    "ceilings": {
        "tflops": {"float16": 100},
        "tflops_source": "given",
        "gbps": 1000,
        "gbps_source": "measured",
    },
    "workloads": [{"name": "model.txt", "layers": LAYERS, "summary": results.summarize(LAYERS)}],
}


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "run.json"
    path.write_text(json.dumps(RUN))
    return str(path)


def test_the_floor_is_the_larger_of_arithmetic_and_memory():
    problem = Problem.parse(SMALL + " groups=4")
    flops, moved = 2 * (2 * 81 * 16) * (9 * 4), 2 * (2 * (2 * 81 * 16) + 16 * 9 * 4 + 16)
    facts = {"flops": flops, "bytes": moved}
    assert floor(problem, 1, 1000) == facts | {"time_us": flops / 1e6, "bound": "arithmetic"}
    assert floor(problem, 1000, 1) == facts | {"time_us": moved / 1e3, "bound": "memory"}


def test_the_floor_leaves_out_inputs_that_a_stride_skips():
    problem = Problem.parse("n=1 c=1 k=1 size=8x8 filter=1x1 stride=2")
    assert floor(problem, 1, 1)["bytes"] == 4 * (16 + 1 + 16)


def test_the_floor_of_a_backward_pass_writes_all_of_dx_but_skips_inputs_for_dw():
    line = "n=1 c=1 k=1 size=8x8 filter=1x1 stride=2 pass=backward_"
    floors = [floor(Problem.parse(line + name), 1, 1) for name in ("data", "filter")]
    assert [(f["flops"], f["bytes"] // 4) for f in floors] == [(32, 16 + 1 + 64), (32, 16 + 16 + 1)]


def test_a_wrong_peer_is_never_the_best():
    assert [layer["best_peer"] for layer in LAYERS] == ["cudnn", "xla", "cudnn"]
    assert [layer["speedup"] for layer in LAYERS] == [2, 0.5, None]
    assert [layer["over_floor"] for layer in LAYERS] == [2, 8, None]


def test_totals_are_compared_over_the_layers_that_both_sides_ran():
    summary = results.summarize(LAYERS)
    assert summary["best_peer"] == pytest.approx(
        {
            "layers": 3,
            "sum_us": 3 * 20 + 20 + 15,
            "geomean_us": (20 * 20 * 15) ** (1 / 3),
            "sum_over_ours": (3 * 20 + 20) / (3 * 10 + 40),
            "geomean_over_ours": 1,
        }
    )
    assert (summary["xla"]["layers"], summary["xla"]["sum_over_ours"]) == (2, 0.5)
    assert "pytorch" not in summary


def test_a_saved_run_shows_failures_and_exits_with_ours(saved, capsys):
    assert main(["bench", "--from-json", saved, "--json"]) == 1
    out, table = capsys.readouterr()
    assert json.loads(out) == RUN
    for part in ("WRONG", "xla: it is off", "FAILED", "(given)", "1000 GB/s (measured)", "+1.00"):
        assert part in table


def test_the_chart_is_drawn_from_a_saved_run(saved, tmp_path):
    pytest.importorskip("matplotlib")
    from tvm_cudnn.bench import chart

    main(["bench", "--from-json", saved, "--chart", str(tmp_path / "chart.png")])
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")
    marks = chart.draw(RUN).axes[0].collections
    times = {mark.get_label(): mark.get_offsets()[:, 0].tolist() for mark in marks}
    assert (times["tvm-cudnn"], times["XLA"]) == ([10, 40], [20, 30])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "give a problem line"),
        ([SMALL, "--peers", "cudnn,onnx"], "not 'onnx'"),
        ([SMALL, "--peak-gbps", "0"], "--peak-gbps must be a positive number"),
        ([SMALL, "--device", "cpu"], "CUDA GPU only"),
        ([SMALL, "--output", "no/such/folder/run.json"], "--output: cannot write"),
        ([SMALL, "--chart", "chart.txt"], "--chart must end in"),
        ([SMALL + " x_align=2"], "dense, aligned"),
        (["--from-json", __file__], "is not a run saved by bench"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(words, message, capsys):
    assert main(["bench", *words]) == 2
    assert message in capsys.readouterr().err


def test_without_a_gpu_the_error_says_so(monkeypatch, capsys):
    monkeypatch.setattr(tvm_cudnn._core, "why_no_cuda", lambda: "there is no NVIDIA driver")
    assert main(["bench", SMALL]) == 1
    assert "bench needs a CUDA GPU: there is no NVIDIA driver" in capsys.readouterr().err


def test_the_check_of_frameworks_tells_right_from_wrong():
    case = Case(Problem.parse(SMALL))
    inputs = data.make_inputs(case)
    sums = reference.conv(inputs["x"], inputs["w"], padding=1, channels_last=True)
    y = np.maximum(sums + inputs["bias"], 0)
    assert data.mismatch(case, inputs, y) is None
    for wrong in (np.maximum(sums, 0), y[:, ::-1], y[:1], y * math.nan):
        assert data.mismatch(case, inputs, wrong)


@pytest.mark.parametrize("name", ["backward_data", "backward_filter"])
@pytest.mark.parametrize("line", BARE)
def test_the_check_of_frameworks_knows_the_backward_passes(line, name):
    case = Case(Problem.parse(f"{line} pass={name}"))
    inputs = data.make_inputs(case)
    gradient = properties.expected(case, inputs)
    assert data.mismatch(case, inputs, gradient) is None
    assert data.mismatch(case, inputs, gradient[::-1, ::-1])


@pytest.mark.parametrize("text", VARIED)
def test_pytorch_is_given_the_same_problem(text):
    pytest.importorskip("torch")
    from tvm_cudnn.bench import pytorch

    case = Case(Problem.parse(text))
    inputs = data.make_inputs(case)
    y = pytorch.convolve(case, pytorch.upload(case, inputs, "cpu"))
    assert data.mismatch(case, inputs, pytorch.download(case, y)) is None


@pytest.fixture
def xla(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    pytest.importorskip("jax")
    from tvm_cudnn.bench import xla

    return xla


@pytest.mark.parametrize("text", VARIED)
def test_xla_is_given_the_same_problem(xla, text):
    case = Case(Problem.parse(text))
    inputs = data.make_inputs(case)
    typed = {name: array.astype(case.problem.dtype) for name, array in inputs.items()}
    y = xla.compile_case(case, xla.jax.devices("cpu")[0])(typed)
    assert data.mismatch(case, inputs, np.asarray(y)) is None


def test_xla_is_charged_for_the_kernels_on_its_streams_alone(xla):
    def line(name, nanoseconds):
        events = [SimpleNamespace(start_ns=i, duration_ns=nanoseconds) for i in range(7 * 16)]
        return SimpleNamespace(name=name, events=events)

    lines = [line("Stream #7(Compute)", 3000), line("Stream #8(Memset)", 500), line("XLA Ops", 9)]
    host = SimpleNamespace(name="/host:CPU", lines=lines)
    gpu = SimpleNamespace(name="/device:GPU:0", lines=lines)
    assert xla.call_us(SimpleNamespace(planes=[host, gpu])) == 3.5
    with pytest.raises(RuntimeError, match="has 0 kernels"):
        xla.call_us(SimpleNamespace(planes=[host]))


def test_a_jax_that_has_no_gpu_is_left_out(xla, monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    problem = Problem.parse(SMALL)
    timing = frameworks.measure_xla([problem], "cpu")[problem]
    assert timing["status"] == "unsupported"
    assert "JAX cannot use the GPU" in timing["note"]


def test_the_end_of_the_xla_process_is_a_failure_of_that_peer(monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_no_such_flag")
    problem = Problem.parse(SMALL)
    timing = frameworks.measure_xla([problem], "cpu")[problem]
    assert timing["status"] == "failed"
    assert "its process ended" in timing["note"]


@pytest.mark.gpu
def test_a_layer_is_measured_and_checked_beside_its_peers(capsys):
    words = [SMALL, "--json", "--peers", "upstream,cudnn", "--backends", "graph"]
    assert main(["bench", *words, "--rewrites", "false", "--peak-tflops", "100"]) == 0
    run = json.loads(capsys.readouterr().out)
    (layer,) = run["workloads"][0]["layers"]
    statuses = {name: timing["status"] for name, timing in layer["timings"].items()}
    assert statuses == {"ours": "ok", "upstream": "ok", "cudnn": "ok"}
    assert layer["timings"]["ours"]["plan"].startswith("graph:")
    assert None not in (layer["speedup"], layer["host_us"], layer["direct_host_us"])
    assert run["ceilings"]["gbps_source"] == "measured"


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["backward_data", "backward_filter"])
def test_a_backward_pass_is_measured_and_checked_beside_its_peers(name, capsys):
    pytest.importorskip("torch")
    words = [f"{BARE[1]} pass={name}", "--json", "--peers", "upstream,cudnn,pytorch"]
    assert main(["bench", *words, "--peak-tflops", "100", "--peak-gbps", "1000"]) == 0
    (layer,) = json.loads(capsys.readouterr().out)["workloads"][0]["layers"]
    assert {timing["status"] for timing in layer["timings"].values()} == {"ok"}, layer["timings"]


def test_names_stay_text_in_a_saved_run_that_has_a_bom(tmp_path, capsys, recwarn):
    pytest.importorskip("matplotlib")
    from tvm_cudnn.bench import chart

    names = "$\\frac{a$", "a\x1b[2Jb", "卷积层", "encoder.blocks/" * 4
    layers = [make_layer(name, 1, 10, cudnn=20, xla=30) for name in names]
    workload = {"name": names[0], "layers": layers, "summary": results.summarize(layers)}
    run, path = RUN | {"workloads": [workload]}, tmp_path / "run.json"
    path.write_text(json.dumps(run), encoding="utf-8-sig")
    main(["bench", "--from-json", str(path), "--chart", str(tmp_path / "chart.png")])
    printed = capsys.readouterr().out
    assert "\x1b" not in printed and all(name in printed for name in names[2:])
    labels = [label.get_text() for label in chart.draw(run).axes[0].get_yticklabels()]
    assert labels[2] in (names[2], "\\u5377\\u79ef\\u5c42") and not recwarn.list
    assert labels == [names[0], "a\\x1b[2Jb", labels[2], names[3]]
