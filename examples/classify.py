"""Classify a photo with a pretrained ResNet-18 that `tvm-cudnn compile` has compiled."""

import argparse
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import imagenet
import numpy as np
import onnx
import resnet18
from huggingface_hub.errors import LocalEntryNotFoundError
from numpy.typing import NDArray

import tvm_cudnn
from tvm_cudnn import deploy


def compile_model(model: Path, folder: Path, on_gpu: bool) -> None:
    where = "GPU, in float16" if on_gpu else "CPU backend, in float32"
    flags = ["--dtype", "float16", "--arch", "sm_75"] if on_gpu else ["--device", "cpu"]
    command = ["compile", str(model), "-o", str(folder), *flags]
    print(f"Running on the {where}.\n\n$ tvm-cudnn {shlex.join(command)}", flush=True)
    if status := subprocess.call([sys.executable, "-m", "tvm_cudnn.cli", *command]):
        sys.exit(status)


def print_plans() -> None:
    print("\nThe plan behind each convolution (layers with the same problem share one):")
    for report in tvm_cudnn.reports():
        timing = "" if report.time_us is None else f", {report.time_us:.1f} us"
        print(f"  {report.problem}\n    -> {report.plan} ({report.source}{timing})")


def print_top_five(logits: NDArray[np.float32], labels: list[str], photo: Path) -> None:
    odds = np.exp(logits - logits.max())
    print(f"\nTop five labels for {photo.name}:")
    for index in np.argsort(-logits)[:5]:
        print(f"  {odds[index] / odds.sum():6.1%}  {labels[index]}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("image", nargs="?", type=Path, help="default: scikit-image's cat")
    parser.add_argument(
        "--weights", type=Path, help=f"a safetensors file (default: {resnet18.MODEL}, downloaded)"
    )
    parser.add_argument(
        "--labels", type=Path, help="a config.json with an id2label table (default: downloaded)"
    )
    parser.add_argument("--cpu", action="store_true", help="use the CPU even if there is a GPU")
    parser.add_argument("-o", "--output", type=Path, help="keep the compiled model in this folder")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    photo = arguments.image or imagenet.default_photo()
    try:
        tvm_cudnn.current_settings()  # Refuses a bad TVM_CUDNN_* variable before the slow steps.
        image = imagenet.load_photo(photo)
        network = resnet18.build(arguments.weights or resnet18.download_weights())
        labels = imagenet.load_labels(arguments.labels or imagenet.download_labels())
    except LocalEntryNotFoundError:
        sys.exit(
            "error: cannot download the weights and labels from huggingface.co. Check the"
            " connection, or pass --weights and --labels."
        )
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    with tempfile.TemporaryDirectory() as name:
        model, folder = Path(name, "resnet18.onnx"), arguments.output or Path(name, "resnet18")
        onnx.save(network, model)
        compile_model(model, folder, on_gpu=not arguments.cpu and tvm_cudnn.cuda_available())
        logits = deploy.Model(folder)(image)[0]
    print_plans()
    print_top_five(logits, labels, photo)


if __name__ == "__main__":
    main()
