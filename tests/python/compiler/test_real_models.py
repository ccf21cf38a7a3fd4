"""Other projects' model code, at small sizes on the CPU backend.

Seeded forms always run. TVM_CUDNN_TEST_DOWNLOADS=1 adds trained weights from Hugging Face.
"""

import os

import numpy as np
import pytest

pytest.importorskip("tvm.relax", reason="needs TVM's compiler")
pytest.importorskip("torch")
pytest.importorskip("diffusers")

import diffusers
import emulator
import quantization
import torch
from graphs import run_on

from tvm_cudnn.relax import (
    from_onnx,
    from_pytorch,
    left_to_tvm,
    offload_report,
    to_bfloat16,
    to_float16,
)

DOWNLOADS = pytest.mark.skipif(
    os.environ.get("TVM_CUDNN_TEST_DOWNLOADS") != "1", reason="needs TVM_CUDNN_TEST_DOWNLOADS=1"
)
WEIGHTS = pytest.mark.parametrize("trained", [False, pytest.param(True, marks=DOWNLOADS)])


class Decoder(torch.nn.Module):
    def __init__(self, autoencoder):
        super().__init__()
        self.autoencoder = autoencoder.eval()

    def forward(self, latents):
        return self.autoencoder.decode(latents).sample


def check(mod, x, want, tolerance=1e-4):
    assert left_to_tvm(mod) == []
    got = run_on("cpu", mod, np.asarray(x))
    assert got.shape == want.shape
    assert np.linalg.norm(got - np.asarray(want)) < tolerance * np.linalg.norm(want)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@WEIGHTS
@pytest.mark.parametrize("form", ["fixed", "symbolic", "bfloat16"])
def test_stable_diffusions_decoder(form, trained):
    if trained:
        autoencoder = diffusers.AutoencoderKL.from_pretrained("stabilityai/sd-vae-ft-mse")
    else:
        blocks = {"down_block_types": ["DownEncoderBlock2D"] * 2}
        blocks |= {"up_block_types": ["UpDecoderBlock2D"] * 2, "block_out_channels": (8, 16)}
        autoencoder = diffusers.AutoencoderKL(**blocks, norm_num_groups=4)
    network, x = Decoder(autoencoder), torch.randn(1, 4, 3, 4)
    if form == "symbolic":
        free = dict.fromkeys((2, 3), torch.export.Dim.DYNAMIC)
        check(mod := from_pytorch(network, torch.zeros(1, 4, 8, 6), free), x, network(x))
        np.testing.assert_allclose(emulator.run(mod, x.numpy()), network(x), atol=1e-3)
    elif form == "bfloat16":
        check(to_bfloat16(from_pytorch(network, x)), x, network(x), 5e-2)
    else:
        check(from_pytorch(network, x), x, network(x))


def test_a_decoder_with_float8_layers_runs_them_in_it():
    network = Decoder(diffusers.AutoencoderKL(block_out_channels=(64,), norm_num_groups=4))
    x = torch.randn(1, 4, 5, 4)
    narrow = quantization.with_float8(network, x.numpy())
    mod = from_pytorch(narrow, x)
    assert sum(" dtype=float8" in str(call) for call in offload_report(mod).offloaded) == 8
    check(mod, x, narrow(x), 2e-2)


@DOWNLOADS
def test_stable_diffusions_decoder_keeps_35_decibels_in_float8():
    photos = pytest.importorskip("skimage.data")
    autoencoder = diffusers.AutoencoderKL.from_pretrained("stabilityai/sd-vae-ft-mse")

    def latent(photo):
        pixels = torch.from_numpy(photo[:256:2, 100:356:2] / 127.5 - 1).float()
        return autoencoder.encode(pixels.permute(2, 0, 1)[None]).latent_dist.mean

    network, x = Decoder(autoencoder), latent(photos.chelsea())
    narrow = quantization.with_float8(network, latent(photos.astronaut()).numpy())
    got = run_on("cpu", to_float16(from_pytorch(narrow, x)), x.numpy())
    decibels = 10 * np.log10(4 / np.mean((got - network(x).numpy()) ** 2))
    print(f"PSNR {decibels:.1f} dB")
    assert decibels >= 35


@pytest.mark.parametrize("width", [8, pytest.param(96, marks=DOWNLOADS)])
def test_wans_decoder(width):
    """Its weights are seeded at either width."""
    network = Decoder(diffusers.AutoencoderKLWan(base_dim=width, num_res_blocks=1 + (width > 8)))
    x = torch.randn(1, 16, 2, 2, 3)
    check(from_pytorch(network, x), x, network(x))


@WEIGHTS
def test_pipers_vocoder(trained, tmp_path):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    path = str(tmp_path / "vocoder.onnx")
    if trained:
        from huggingface_hub import hf_hub_download

        file = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
        voice = onnx.load(hf_hub_download("rhasspy/piper-voices", file))
        nodes = [node for node in voice.graph.node if node.name.startswith("/dec/")]
        made = {name for node in nodes for name in node.output}
        weights = [w for w in voice.graph.initializer if any(w.name in n.input for n in nodes)]
        (source,) = {name for n in nodes for name in n.input} - made - {w.name for w in weights}
        ends = [(source, [1, 192, "frames"]), (nodes[-1].output[0], None)]
        ends = [[onnx.helper.make_tensor_value_info(name, 1, shape)] for name, shape in ends]
        voice.graph.CopyFrom(onnx.helper.make_graph(nodes, "vocoder", *ends, weights))
        onnx.save(voice, path)
    else:
        axes = {"input_names": ["x"], "dynamic_axes": {"x": {2: "frames"}}}
        torch.onnx.export(Vocoder(), (torch.zeros(1, 192, 4),), path, dynamo=False, **axes)
    x, session = torch.randn(1, 192, 7).numpy(), runtime.InferenceSession(path)
    check(from_onnx(path), x, session.run(None, {session.get_inputs()[0].name: x})[0])


class Vocoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = torch.nn.Conv1d(192, 16, 7, 1, 3), torch.nn.Conv1d(8, 1, 7, 1, 3)
        self.up = torch.nn.ConvTranspose1d(16, 8, 16, 8, 4)
        self.blocks = torch.nn.ModuleList(torch.nn.Conv1d(8, 8, k, 1, k - 1, 2) for k in (3, 5, 7))

    def forward(self, x):
        leaky = torch.nn.functional.leaky_relu
        x = self.up(leaky(self.first(x), 0.1))
        return self.last(leaky(sum(x + block(leaky(x, 0.1)) for block in self.blocks) / 3)).tanh()
