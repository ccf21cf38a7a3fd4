"""PyTorch's own convolutions on the plugin. Without a GPU, the same kernels take the CPU's."""

import contextlib
import copy
import json
import sys
from pathlib import Path

import pytest
from processes import output_of

import tvm_cudnn

torch = pytest.importorskip("torch")
functional = torch.nn.functional


@contextlib.contextmanager
def routed(device):
    if device == "cuda":
        with tvm_cudnn.torch.enabled():
            yield
        return
    tvm_cudnn._core.route_pytorch("cpu", True)
    try:
        yield
    finally:
        tvm_cudnn._core.route_pytorch("cpu", False)


@pytest.fixture(autouse=True)
def decisions(tmp_path):
    """Gives the problems that have been decided since. A backward pass has its own thread."""
    before = tvm_cudnn.current_settings()
    tvm_cudnn.configure(plan_dir=tmp_path, autotune=False, runtime_fusion=False)
    known = tvm_cudnn.reports()
    texts = {report.to_json() for report in known}
    yield lambda: [str(r.problem) for r in tvm_cudnn.reports() if r.to_json() not in texts]
    tvm_cudnn.configure(**before)


def network():
    torch.manual_seed(0)
    nn = torch.nn
    return nn.Sequential(
        *(nn.Conv2d(3, 16, 3, stride=2, padding=1), nn.Tanh()),
        *(nn.Conv2d(16, 16, 3, stride=2, padding=1, groups=16, bias=False), nn.Tanh()),
        nn.ConvTranspose2d(16, 8, 3, stride=2, padding=1, output_padding=1, groups=2),
        nn.Conv2d(8, 4, (3, 1), padding="same", dilation=2, padding_mode="reflect"),
    )


def step(model, x):
    x = x.clone().requires_grad_()
    y = model(x)
    return y, *torch.autograd.grad(y.float().square().sum(), [x, *model.parameters()])


def assert_near(results, wanted, tolerance):
    for got, want in zip(results, wanted, strict=True):
        assert (got.cpu().double() - want).norm() <= tolerance * want.norm()


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize("autocast", [False, True])
def test_a_step_is_right_and_keeps_types_and_strides(device, memory_format, autocast, decisions):
    x = torch.randn(2, 3, 12, 16).contiguous(memory_format=memory_format)
    want = step(network().double(), x.double())
    model, x = network().to(device, memory_format=memory_format), x.to(device)
    with torch.autocast(device, torch.bfloat16, enabled=autocast):
        theirs = step(model, x)
        assert decisions() == []
        with routed(device):
            ours = step(model, x)
    assert len(decisions()) == 12
    assert_near(ours, want, 3e-2 if autocast else 3e-3)
    for got, their in zip(ours, theirs, strict=True):
        assert got.dtype == their.dtype
        assert device == "cpu" or got.stride() == their.stride()
    assert ours[0].is_contiguous(memory_format=memory_format)


def test_what_the_plugin_lacks_goes_to_pytorch_with_its_own_errors(device, decisions):
    x = torch.randn(2, 4, 6, device=device)
    w = torch.randn(4, 4, 2, device=device)
    wide = dict(stride=2, output_padding=3, dilation=4)
    with routed(device):
        assert functional.conv1d(x[:0], w).shape == (0, 4, 5)
        got = functional.conv_transpose1d(x, w, **wide)
        with pytest.raises(RuntimeError, match=r"expected input.* to have 4 channels, but got 3"):
            functional.conv1d(x[:, :3], w)
        with pytest.raises(RuntimeError, match="should be the same"):
            functional.conv1d(x, w, torch.ones(4, device=device).half())
        with pytest.raises(RuntimeError, match="negative padding"):
            functional.conv1d(x, w, padding=-1)
    assert torch.allclose(got, functional.conv_transpose1d(x, w, **wide))
    assert decisions() == []


def test_pytorchs_flags_make_the_settings_stricter(device):
    x, w = torch.randn(2, 32, 9, 9, device=device), torch.randn(32, 32, 3, 3, device=device)
    flags = torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
    with routed(device), flags:
        y = functional.conv2d(x, w)
    assert_near([y], [functional.conv2d(x.cpu().double(), w.cpu().double())], 1e-5)
    (entry,) = tvm_cudnn._core.list_store(tvm_cudnn.current_settings()["plan_dir"])
    assert "deterministic=true" in entry.settings and "allow_tf32=false" in entry.settings


def test_transforms_checkpoints_and_second_derivatives_work(device, decisions):
    x = torch.randn(3, 1, 2, 5, 4, dtype=torch.float64, device=device)
    w = torch.randn(2, 2, 3, 2, dtype=torch.float64, device=device, requires_grad=True)

    def loss(w, x):
        return functional.conv2d(x, w, stride=(2, 1), padding=1).square().sum()

    each = torch.func.vmap(torch.func.grad(loss), in_dims=(None, 0))
    want = each(w, x)
    with routed(device):
        assert torch.allclose(each(w, x), want)
        torch.utils.checkpoint.checkpoint(loss, w, x[0], use_reentrant=False).backward()
        assert torch.autograd.gradgradcheck(loss, (w, x[0].requires_grad_()), nondet_tol=1e-9)
    assert torch.allclose(w.grad, want[0]) and decisions()


def test_ranks_under_torchrun_tune_each_problem_once_between_them(device, tmp_path):
    x = torch.randn(2, 2, 3, 12, 16)
    torch.save(x, tmp_path / "x.pt")
    torchrun = "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"
    script = Path(__file__).with_name("distributed_step.py")
    words = *torchrun, "--nproc-per-node=2", script, device, tmp_path
    output_of(sys.executable, *words, TVM_CUDNN_PLAN_DIR=tmp_path / "plans")
    want = [total / 2 for total in step(network().double(), x.flatten(0, 1).double())[2:]]
    tuned = []
    for rank in range(2):
        assert_near(torch.load(tmp_path / f"{rank}.pt"), want, 5e-3)
        reports = json.loads((tmp_path / f"{rank}.json").read_text())
        tuned += [report["problem"] for report in reports if report["source"] != "stored"]
    assert sorted(tuned) == sorted(report["problem"] for report in reports) != []


@pytest.mark.parametrize("autotune", [False, True])
def test_further_sizes_are_left_to_pytorch_until_one_keeps_coming_back(device, autotune, decisions):
    tvm_cudnn.configure(autotune=autotune)
    layer = torch.nn.Conv1d(8, 8, 3, groups=8)
    inputs = {width: torch.randn(2, 8, width) for width in range(20, 45)}
    wanted = {width: step(copy.deepcopy(layer).double(), x.double()) for width, x in inputs.items()}
    layer.to(device)

    def sizes_after(widths):
        with routed(device):
            for width in widths:
                assert_near(step(layer, inputs[width].to(device)), wanted[width], 3e-3)
        return sorted(tvm_cudnn.Problem.parse(problem).size[0] for problem in decisions())

    first_five = sorted([*range(20, 25)] * 3)
    assert sizes_after(inputs) == first_five
    assert sizes_after([*range(25, 45)] * 99) == first_five
    assert sizes_after([30] * 99) == first_five
    assert sizes_after([30]) == [*first_five, 30, 30, 30]


def test_the_switch_leaves_cpu_tensors_alone(decisions):
    with tvm_cudnn.torch.enabled():
        network()(torch.randn(1, 3, 8, 8))
    assert decisions() == []


@pytest.mark.gpu
def test_blocks_nest_and_disable_undoes_enable(decisions):
    widths = iter(range(5, 20))

    def is_on():
        before = len(decisions())
        functional.conv1d(torch.ones(1, 2, next(widths)).cuda(), torch.ones(2, 2, 3).cuda())
        return len(decisions()) > before

    with tvm_cudnn.torch.enabled():
        with tvm_cudnn.torch.enabled():
            assert is_on()
        assert is_on()
        tvm_cudnn.torch.enable()
    assert is_on()
    tvm_cudnn.torch.disable()
    assert not is_on()


@pytest.mark.gpu
def test_compiled_and_captured_steps_run_on_the_plugin(decisions):
    x = torch.randn(2, 3, 12, 16)
    want = step(network().double(), x.double())
    model, x, graph = network().cuda(), x.cuda(), torch.cuda.CUDAGraph()
    with tvm_cudnn.torch.enabled():
        assert_near(step(torch.compile(model), x), want, 3e-3)
        assert any("backward_filter" in problem for problem in decisions())
        model = copy.deepcopy(model)
        with torch.cuda.graph(graph):
            results = step(model, x)
    for result in results:
        result.detach().fill_(torch.nan)
    graph.replay()
    assert_near(results, want, 3e-3)


@pytest.mark.gpu
def test_inductors_own_cuda_graphs_replay_the_plugin(decisions):
    from torch._dynamo.utils import counters

    torch.compiler.reset()
    counters.clear()
    compiled = torch.compile(network().cuda(), mode="reduce-overhead")
    with tvm_cudnn.torch.enabled():
        for x in torch.randn(4, 2, 3, 12, 16):
            torch.compiler.cudagraph_mark_step_begin()
            assert_near(step(compiled, x.cuda()), step(network().double(), x.double()), 3e-3)
    assert any("backward_filter" in problem for problem in decisions())
    assert counters["inductor"]["cudagraph_skips"] == 0


@pytest.mark.gpu
def test_training_follows_pytorchs_losses():
    def losses():
        model = network().cuda()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
        for _ in range(300):
            x = torch.randn(8, 3, 16, 16, device="cuda")
            target = functional.avg_pool2d(x, 2).mean(1, keepdim=True)
            loss = (model(x) - target).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            yield loss.item()

    theirs = list(losses())
    with tvm_cudnn.torch.enabled():
        assert list(losses()) == pytest.approx(theirs, rel=0.02)
    assert theirs[-1] < 0.9 * theirs[0]


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("name", ["conv", "conv_transpose"])
def test_pytorchs_own_samples_pass_their_gradient_checks(device, name, rank, decisions):
    pytest.importorskip("expecttest", reason="PyTorch's samples need expecttest")
    from torch.testing._internal.common_methods_invocations import op_db

    (info,) = (each for each in op_db if each.name == f"nn.functional.{name}{rank}d")
    for sample in info.sample_inputs(device, torch.float64, requires_grad=True):
        tensors = [sample.input, *(each for each in sample.args if each is not None)]

        def call(*tensors, sample=sample):
            return info.op(*tensors, **sample.kwargs)

        want = call(*(each.cpu() for each in tensors))
        with routed(device):
            assert torch.allclose(call(*tensors).cpu(), want)
            assert torch.autograd.gradcheck(call, tensors, fast_mode=True, nondet_tol=1e-9)
    assert decisions()
