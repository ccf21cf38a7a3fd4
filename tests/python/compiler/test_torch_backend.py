"""`torch.compile(model, backend="tvm_cudnn")`, against the same model in float64."""

import copy
import gc
import weakref

import pytest

pytest.importorskip("tvm.relax", reason="needs TVM's compiler")
pytest.importorskip("torch")

import torch
from torch import nn
from torch.nn import functional
from torch.utils import _pytree as pytree

import tvm_cudnn
from tvm_cudnn.torch import _backend

FREEZING = pytest.mark.parametrize("freezing", [False, True])


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)], autouse=True)
def device(request):
    torch._dynamo.reset()
    torch.manual_seed(0)
    with torch.no_grad(), tvm_cudnn.settings(allow_tf32=False):
        yield request.param
    tvm_cudnn.torch.disable()


@pytest.fixture
def programs(monkeypatch):
    """Weak references to the programs that TVM has compiled."""
    made, real = [], _backend.Program

    def record(*arguments):
        program = real(*arguments)
        made.append(weakref.ref(program))
        return program

    monkeypatch.setattr(_backend, "Program", record)
    return made


@pytest.fixture
def reasons(caplog):
    return lambda: [each.getMessage() for each in caplog.records if each.name == "tvm_cudnn"]


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.norm = nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8)
        self.depthwise, self.head = nn.Conv2d(8, 8, 3, padding=1, groups=8), nn.Linear(8, 5)
        nn.init.normal_(self.norm.running_mean)
        nn.init.uniform_(self.norm.running_var, 0.5, 2)
        self.eval()

    def forward(self, x):
        x = self.norm(self.stem(x)).relu_()
        x += functional.dropout(self.depthwise(x), training=False)
        return {"map": x, "logits": self.head(x.mean((2, 3)).view(x.shape[0], -1))}


def compiled(model, freezing=False, **more):
    return torch.compile(model, backend="tvm_cudnn", options={"freezing": freezing}, **more)


def assert_right(fast, model, *arguments, tolerance=2e-5):
    exact = copy.deepcopy(model).double() if isinstance(model, nn.Module) else model
    wanted = exact(*pytree.tree_map_only(torch.Tensor, lambda x: x.double().clone(), arguments))
    got = fast(*arguments)
    torch.testing.assert_close(got, wanted, rtol=tolerance, atol=tolerance, check_dtype=False)
    return got


@FREEZING
@pytest.mark.parametrize("order", [torch.contiguous_format, torch.channels_last])
def test_a_model_runs_in_the_plugin_and_keeps_its_memory_format(device, freezing, order, reasons):
    model = Block().to(device, memory_format=order)
    x = torch.randn(2, 3, 13, 7, device=device).contiguous(memory_format=order)
    fast = compiled(model, freezing, fullgraph=True)
    first = assert_right(fast, model, x)
    kept = copy.deepcopy(first)
    assert_right(fast, model, -x)
    torch.testing.assert_close(first, kept, rtol=0, atol=0)
    assert first["map"].stride() == model(x)["map"].stride()
    assert not reasons()
    assert any("size=13x7" in str(report.problem) for report in tvm_cudnn.reports())


def test_weights_are_read_on_every_call(device, programs):
    model, x = Block().to(device), torch.randn(1, 3, 6, 6, device=device)
    fast = compiled(model)
    assert_right(fast, model, x)
    model.stem.weight.data += torch.randn_like(model.stem.weight)
    model.depthwise.weight.data = torch.randn_like(model.depthwise.weight)
    model.norm.running_var.data *= 2
    assert_right(fast, model, x)
    assert len(programs) == 1


def test_frozen_weights_belong_to_one_module_and_one_version(device, programs):
    x = torch.randn(1, 3, 6, 6, device=device)
    first, second = Block().to(device), Block().to(device)
    for model in (first, second, first):
        assert_right(compiled(model, True), model, x)
    assert len(programs) == 2
    first.load_state_dict(Block().state_dict())
    got = assert_right(compiled(first, True), first, x)
    first.stem.weight.data *= 2
    first.norm.running_mean.data += 1
    torch.testing.assert_close(compiled(first, True)(x), got, rtol=0, atol=0)
    del second
    gc.collect()
    assert [program() is not None for program in programs] == [False, False, True]


@FREEZING
def test_changing_sizes_compile_once_more(device, freezing, programs, reasons):
    model = Block().to(device)
    fast = compiled(model, freezing)
    for n, h, w in [(2, 6, 6), (3, 7, 9), (4, 5, 12), (2, 8, 8), (3, 7, 9)]:
        assert_right(fast, model, torch.randn(n, 3, h, w, device=device))
    assert len(programs) == 2 and not reasons()


def test_a_further_size_borrows_its_plan(device, tmp_path):
    model = nn.Conv1d(5, 7, 4).to(device)
    fast, before = compiled(model, dynamic=True), len(tvm_cudnn.reports())
    with tvm_cudnn.settings(plan_dir=tmp_path):
        for size in range(20, 27):
            assert_right(fast, model, torch.randn(2, 5, size, device=device))
    new = [each for each in tvm_cudnn.reports() if (each.problem.c, each.problem.k) == (5, 7)]
    assert [each.source for each in new[-7:]] == ["tuned"] * 5 + ["borrowed"] * 2
    assert len(tvm_cudnn.reports()) == before + 7


def test_sizes_that_a_program_was_not_traced_for_get_another(device, reasons):
    def model(x, w, skip):
        y = functional.interpolate(functional.conv2d(x, w, stride=2, padding=1), scale_factor=2)
        return y[:, :, : x.shape[2], : x.shape[3]] + skip[:, :, :9].sum(2, keepdim=True)

    fast, w = compiled(model, dynamic=True), torch.randn(4, 3, 3, 3, device=device)
    for height, width in [(8, 6), (7, 6), (12, 5), (2, 2), (11, 7)]:
        x, skip = (torch.randn(2, c, height, width, device=device) for c in (3, 4))
        assert_right(fast, model, x, w, skip)
    assert not reasons()


def test_numbers_may_change(device, programs, reasons):
    def model(x, w, scale, shift):
        return functional.conv1d(x, w) * scale + shift

    fast, x, w = compiled(model), *(torch.randn(2, 3, n, device=device) for n in (9, 3))
    for scale, shift in [(0.5, 2), (0.25, 3), (1.5, 4), (0.25, 3)]:
        assert_right(fast, model, x, w, scale, shift)
    assert len(programs) == 3 and not reasons()
    for shift in range(5, 13):
        assert_right(fast, model, x, w, 0.25, shift)
    assert len(reasons()) == 1 and "more than 8 compilations" in reasons()[0]


def test_inputs_may_be_views_or_one_tensor_twice(device, reasons):
    def model(a, b, c, d):
        return functional.conv2d(a + 2 * b, c) * d

    fast, x = compiled(model), torch.randn(2, 4, 7, 11, device=device)
    w = torch.randn(1 + 5 * 3 * 4, device=device)[1:].view(5, 3, 2, 2)
    scale = torch.randn((), device=device)
    assert_right(fast, model, x[:, 1:, :, ::2], x[:1, :3, :, 5:].expand(2, -1, -1, -1), w, scale)
    same = x[:, :3].transpose(2, 3)
    assert_right(fast, model, same, same, w, scale)
    assert not reasons()


@FREEZING
def test_no_result_shares_memory(device, freezing, reasons):
    class Model(nn.Linear):
        def forward(self, x):
            return x.clone(), x + 1, x + 1, self.bias * 2, torch.ones(3, device=x.device)

    model, x = Model(3, 3).to(device), torch.randn(3, device=device)
    fast, kept = compiled(model, freezing), x.clone()
    for _ in range(2):
        results = assert_right(fast, model, x)
        assert len({y.data_ptr() for y in results}) == 5
        for y in results:
            y.fill_(torch.nan)
        assert torch.equal(x, kept)
    assert not reasons()


@FREEZING
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_autocast_gives_pytorchs_types(device, freezing, mode, reasons):
    model, x = Block().to(device), torch.randn(2, 3, 6, 6, device=device)
    fast = compiled(model, freezing)
    with mode(), torch.autocast(device, torch.bfloat16):
        got = assert_right(fast, model, x, tolerance=0.05)
    assert [y.dtype for y in got.values()] == [torch.bfloat16] * 2
    assert not reasons()


def test_training_goes_to_inductor(device, reasons):
    model, x = nn.Conv2d(3, 4, 3).to(device), torch.randn(2, 3, 6, 6, device=device)
    with torch.enable_grad():
        for _ in range(2):
            (got,) = torch.autograd.grad(compiled(model)(x).sum(), model.weight)
    wanted = functional.unfold(x, 3).sum((0, 2)).view(3, 3, 3).expand_as(got)
    torch.testing.assert_close(got, wanted, rtol=1e-2, atol=1e-2)
    assert len(reasons()) == 1 and "needs gradients" in reasons()[0]


@pytest.mark.parametrize(
    "model, reason",
    [
        (lambda x: torch.fft.rfft(x).abs(), "cannot import aten._fft_r2c"),
        (lambda x: x.mul_(2) + 1, "writes to an input"),
        (lambda x: x[1:], "a view of an input"),
        (lambda x: x + torch.rand_like(x).floor(), "draws random numbers"),
    ],
)
def test_what_tvm_cannot_run_goes_to_inductor(device, model, reason, reasons):
    fast = compiled(model)
    for _ in range(2):
        x = torch.randn(4, 8, device=device)
        other = x.clone()
        torch.testing.assert_close((fast(x), x), (model(other), other))
    assert len(reasons()) == 1 and reason in reasons()[0]


@pytest.mark.parametrize(
    "more",
    [{"mode": "max-autotune"}, {"options": {"frozen": True}}, {"options": {"freezing": "0"}}],
)
def test_an_unknown_option_is_an_error(device, more):
    with pytest.raises(Exception, match="takes only options"):
        torch.compile(torch.sin, backend="tvm_cudnn", **more)(torch.ones(2, device=device))


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_calls_follow_the_current_stream_and_can_be_captured(device):
    model, x = Block().to(device), torch.randn(2, 3, 9, 9, device=device)
    fast = compiled(model, True)
    assert_right(fast, model, x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        got = fast(x.normal_())
    torch.cuda.synchronize()
    assert_right(lambda _: got, model, x)
    model(x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        got = fast(x)
    x.normal_()
    graph.replay()
    assert_right(lambda _: got, model, x, tolerance=1e-2)
