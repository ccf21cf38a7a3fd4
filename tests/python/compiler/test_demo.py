"""The program behind scripts/demo. It downloads its weights and labels from huggingface.co."""

import sys
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("tvm.relax", reason="needs TVM's compiler")

import classify
import imagenet
import resnet18
import safetensors.numpy
from graphs import compile_for_cuda, plugin_calls
from processes import run

from tvm_cudnn import deploy
from tvm_cudnn.relax import from_onnx, to_float16

DEMO = sys.executable, classify.__file__


def test_the_demo_names_its_device_its_plans_and_the_cat(tmp_path):
    result = run(*DEMO, "--cpu", "-o", tmp_path / "kept")
    assert result.returncode == 0, result.stderr
    assert "CPU backend" in result.stdout
    assert deploy.Model(tmp_path / "kept").outputs == ["logits"]
    assert result.stdout.count("-> reference") == 19
    labels = result.stdout.split("Top five labels")[1].splitlines()[1:]
    assert len(labels) == 5
    assert labels[0].endswith("Egyptian cat")


def test_a_missing_photo_is_named(tmp_path):
    result = run(*DEMO, tmp_path / "absent.jpg")
    assert result.returncode == 1
    assert result.stderr == (
        f"error: cannot read the image {tmp_path / 'absent.jpg'}: No such file or directory\n"
    )


def test_missing_labels_are_named(tmp_path):
    with pytest.raises(ValueError, match=r"cannot read the labels .*absent\.json: No such file"):
        imagenet.load_labels(tmp_path / "absent.json")


def test_a_bad_setting_is_one_line_of_error():
    result = run(*DEMO, "--cpu", TVM_CUDNN_LOG="loud")
    assert result.returncode == 1
    assert result.stderr.startswith("error: TVM_CUDNN_LOG cannot be 'loud'")


def test_a_failed_download_names_the_flags_for_local_files(tmp_path):
    result = run(*DEMO, "--cpu", HF_HUB_OFFLINE=1, HF_HUB_CACHE=tmp_path)
    assert result.returncode == 1
    assert "pass --weights and --labels" in result.stderr


def test_a_file_of_the_wrong_kind_is_named():
    for read, complaint in [
        (imagenet.load_photo, "is not an image"),
        (imagenet.load_labels, "is not JSON with an id2label"),
        (resnet18.build, "is not a safetensors file"),
    ]:
        with pytest.raises(ValueError, match=f"test_demo.py {complaint}"):
            read(Path(__file__))


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"bn1.bias": None}, r"no tensor bn1\.bias"),
        ({"fc.bias": np.zeros(10, np.float32)}, r"fc\.bias has shape \(10,\), not \(1000,\)"),
        ({"layer1.2.bn1.bias": np.zeros(64, np.float32)}, r"other tensors, such as layer1\.2"),
    ],
)
def test_another_models_weights_are_refused(tmp_path, changes, complaint):
    tensors = safetensors.numpy.load_file(resnet18.download_weights()) | changes
    path = tmp_path / "model.safetensors"
    safetensors.numpy.save_file({k: v for k, v in tensors.items() if v is not None}, path)
    with pytest.raises(ValueError, match=complaint):
        resnet18.build(path)


def test_the_gpu_build_offloads_all_twenty_convolutions_and_the_classifier():
    mod = from_onnx(resnet18.build(resnet18.download_weights()))
    assert plugin_calls(compile_for_cuda(to_float16(mod))) == 21
