"""`from_pytorch`, against PyTorch in float64. Each operator stands between two convolutions."""

import copy

import numpy as np
import pytest

pytest.importorskip("tvm.relax", reason="needs TVM's compiler")
pytest.importorskip("torch")

import emulator
import torch
from graphs import run_on
from torch import nn
from torch.nn import functional as F

import tvm_cudnn
from tvm_cudnn.relax import from_pytorch, offload_report, to_float16

DEVICES = pytest.mark.parametrize(
    "device", ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)]
)


class Between(nn.Module):
    def __init__(self, middle, rank=2):
        super().__init__()
        torch.manual_seed(0)
        conv = getattr(nn, f"Conv{rank}d")
        self.first, self.middle, self.last = conv(4, 32, 1), middle, conv(32, 4, 1)

    def forward(self, x):
        return self.last(self.middle(self.first(x)))


def check(network, shape, device, tolerance=1e-4, traced_on=None, **options):
    dtype = next(network.eval().parameters()).dtype
    x = torch.randn(shape).to(dtype)
    mod = from_pytorch(network, x if traced_on is None else torch.zeros(traced_on), **options)
    array = x.float().numpy().astype(str(dtype).removeprefix("torch."))
    got = emulator.run(mod, array) if device == "emulated" else run_on(device, mod, array)
    want = copy.deepcopy(network).double()(x.double()).detach().numpy()
    tolerance = max(tolerance, 3e-3) if device == "cuda" else tolerance
    assert got.shape == want.shape
    np.testing.assert_allclose(got.astype("f8"), want, rtol=0, atol=tolerance * np.abs(want).max())


def resize(mode, **how):
    return lambda x: F.interpolate(x, mode=mode, **how)


def attention(x):
    rows = x.flatten(2).unflatten(1, (2, 16)).mT
    return F.scaled_dot_product_attention(rows, rows.flip(2), rows, is_causal=True).mT.reshape(
        x.shape
    )


MIDDLES = {
    "power of a negative base": lambda x: x * torch.rsqrt(x.pow(2).mean(1, keepdim=True) + 1e-6),
    "odd power": lambda x: x**3,
    "group norm": nn.GroupNorm(8, 32),
    "fractional scale": resize("bilinear", scale_factor=1.5),
    "antialias": resize("bilinear", size=4, antialias=True),
    "cubic antialias": resize("bicubic", scale_factor=0.6, antialias=True),
    "corners": resize("bicubic", size=(30, 1), align_corners=True),
    "nearest": resize("nearest", scale_factor=1.7),
    "nearest-exact": resize("nearest-exact", size=(8, 40)),
    "area": resize("area", size=(5, 7)),
    "floor division": lambda x: x + torch.floor_divide(torch.full_like(x, -7.5), 2),
    "alpha": lambda x: torch.sub(x, x.flip(1), alpha=3),
    "divisor": lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, divisor_override=5),
    "indices": lambda x: x * F.max_pool2d(x[0], 3, 1, 1, return_indices=True)[1] / 99,
    "pads": lambda x: F.pad(F.pad(x, (2, 1, -1, 3), "reflect"), (1, 0, 2, 2), "circular"),
    "negative indices": lambda x: x[:, :, [-1, 3, -5]][..., 1::3],
    "assignment": lambda x: torch.slice_scatter(x, x[:, 8:16] * 2, 1, 0, 8),
    "shuffles": lambda x: F.pixel_unshuffle(F.pixel_shuffle(F.channel_shuffle(x, 4), 2).relu(), 2),
    "variance": lambda x: (x - x.mean((2, 3), True)) / x.std((2, 3), keepdim=True),
    "attention": attention,
}


@DEVICES
@pytest.mark.parametrize("name", MIDDLES)
def test_an_operator_between_two_convolutions(name, device):
    check(Between(MIDDLES[name]), (2, 4, 21, 18), device)


@DEVICES
@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
@pytest.mark.parametrize(
    ("padding", "aligns"), [("zeros", False), ("border", True), ("reflection", False)]
)
def test_sampling_on_a_grid_that_leaves_the_image(mode, padding, aligns, device):
    def warp(x):
        return F.grid_sample(x, 3 * x[:, :2, :5].permute(0, 2, 3, 1), mode, padding, aligns)

    with tvm_cudnn.settings(allow_tf32=False):  # Sampling magnifies an error in the grid.
        check(Between(warp), (2, 4, 7, 6), device)


@DEVICES
@pytest.mark.parametrize(
    "middle",
    [resize("nearest", scale_factor=(1, 2, 1.5)), nn.ConvTranspose3d(32, 32, 3, 2, 1, 1)],
    ids=["upsampling", "transposed"],
)
def test_three_dimensions(middle, device):
    check(Between(middle, 3), (1, 4, 3, 4, 5), device)


@DEVICES
@pytest.mark.parametrize("norm", [nn.GroupNorm(8, 32), nn.InstanceNorm2d(32, affine=True)])
def test_a_model_that_is_already_bfloat16(norm, device):
    check(Between(copy.deepcopy(norm)).bfloat16(), (2, 4, 9, 8), device, 3e-2)


@DEVICES
@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_upsampling_with_a_symbolic_size(mode, device):
    free = dict.fromkeys((2, 3), torch.export.Dim.DYNAMIC)
    network = Between(resize(mode, scale_factor=2))
    check(network, (2, 4, 5, 11), device, traced_on=(2, 4, 8, 9), dynamic_shapes=free)


def test_a_size_that_tracing_did_not_allow_for_is_refused():
    network = Between(lambda x: x * 2 if x.shape[2] > 6 else x)
    options = {"traced_on": (2, 4, 8, 8), "dynamic_shapes": {2: torch.export.Dim.DYNAMIC}}
    check(network, (2, 4, 7, 8), "cpu", **options)
    with pytest.raises(ValueError, match=r"the model was traced for sizes with x.shape\[2\] >"):
        check(network, (2, 4, 6, 8), "cpu", **options)


class Branching(nn.Module):
    def forward(self, pair, *, other):
        x, y = pair["x"], pair["y"]
        is_usual = x.shape[2] % 4 == 0 and x.shape[2] > y.shape[2] + other.shape[0]
        # Loading records conditions of its own for this layer's strides.
        z = F.conv2d(y, torch.ones(2, 4, 3, 3), stride=2, padding=1)
        return (x if is_usual else -x) + z.mean() + other.sum()


@pytest.mark.parametrize("has_examples", [True, False])
def test_a_saved_program_keeps_its_conditions_on_sizes(has_examples, tmp_path):
    def inputs(h, other_h):
        x, y, other = torch.randn(2, 4, h, 9), torch.randn(2, 4, other_h, 9), torch.randn(3)
        return ({"x": x, "y": y},), {"other": other}

    free = dict.fromkeys((2, 3), torch.export.Dim.AUTO)
    shapes = {"pair": {"x": free, "y": free}, "other": None}
    program = torch.export.export(Branching(), *inputs(32, 9), dynamic_shapes=shapes)
    if not has_examples:
        program.example_inputs = None
    torch.export.save(program, tmp_path / "m.pt2")
    mod = from_pytorch(torch.export.load(tmp_path / "m.pt2"))

    def error(*heights):
        (pair,), options = inputs(*heights)
        got = run_on("cpu", mod, *(each.numpy() for each in (*pair.values(), options["other"])))
        return np.abs(got - Branching()(pair, **options).numpy()).max()

    assert error(12, 8) < 1e-4
    for heights, condition in ((13, 8), r"\(?pair_x.shape\[2\] % 4"), ((12, 9), r"pair_y.shape"):
        with pytest.raises(ValueError, match=condition):
            error(*heights)


def test_layers_keep_their_names_and_the_network_stays_channels_last():
    class Middle(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.dense = nn.LayerNorm(32), nn.Linear(32, 32)

        def forward(self, x):
            x = self.dense(self.norm(x.permute(0, 2, 3, 1))).permute(0, 3, 1, 2)
            return F.pad(MIDDLES["shuffles"](x), (1, 1, 1, 1), "reflect")

    program = torch.export.export(Between(Middle()), (torch.zeros(2, 4, 8, 8),))
    report = offload_report(from_pytorch(program))
    assert [call.variable for call in report.offloaded] == ["first", "middle.dense", "last"]
    assert report.kernels[1].layer.startswith("middle")
    assert report.layout_changes == [report.kernels[0], report.kernels[-1]]


def test_what_cannot_be_honoured_is_named():
    class Spectrum(nn.Module):
        def forward(self, x):
            return torch.fft.fft(x).real

    with pytest.raises(ValueError, match=r"fft.* in layer 'middle'"):
        from_pytorch(Between(Spectrum()), torch.zeros(1, 4, 8, 8))
    with pytest.raises(ValueError, match=r"training mode, call eval\(\)"):
        from_pytorch(Between(nn.BatchNorm2d(32)), torch.zeros(2, 4, 8, 8))
    with pytest.raises(TypeError, match="needs an example input"):
        from_pytorch(Between(nn.ReLU()))


def _prelu():
    layer = nn.PReLU(32)
    nn.init.uniform_(layer.weight, -1, 1)
    return layer


@DEVICES
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    ("step", "make"),
    [("elu(1.0)", nn.ELU), ("mish", nn.Mish), ("hardsigmoid", nn.Hardsigmoid), ("prelu", _prelu)],
)
def test_an_activation_joins_its_convolution(step, make, dtype, device):
    network = Between(make()).to(dtype)
    mod = from_pytorch(network.eval(), torch.zeros(2, 4, 6, 6, dtype=dtype))
    for form in (mod, to_float16(mod)) if dtype == torch.float32 else (mod,):
        assert [call.fused for call in offload_report(form).offloaded] == [f"bias+{step}", "bias"]
    check(network, (2, 4, 6, 6), device, 1e-4 if dtype == torch.float32 else 2e-2)


@DEVICES
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_prelu_that_follows_no_convolution_is_right(dtype, device):
    network = Between(nn.Sequential(nn.GroupNorm(4, 32), _prelu())).to(dtype)
    check(network, (2, 4, 6, 6), device, 1e-4 if dtype == torch.float32 else 2e-2)
