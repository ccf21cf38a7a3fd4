"""Compiles the GPU tests' models into a folder. Needs TVM's compiler, and no GPU.

As a program it needs tests/python and examples on PYTHONPATH.
"""

import argparse
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import tvm
import upstream_cases
from graphs import compile_for_cuda, cuda_target, graph, run
from tvm import relax

from tvm_cudnn.relax import from_onnx, to_float16

HERE = Path(__file__).resolve().parent
DEPLOY_EXAMPLE = HERE.parents[2] / "examples" / "deploy" / "build.py"


def export_small(folder, arch):
    def tiny(x, w, bias):
        y = relax.op.nn.conv2d(relax.op.tanh(x), w, padding=(0, 1, 2, 1))
        return relax.op.sum(relax.op.nn.relu(y + bias + x), axis=3)

    shapes = (2, 8, 9, 9), (8, 8, 3, 3), (8, 1, 1)
    mod = graph(tiny, *(relax.TensorType(shape, "float32") for shape in shapes))
    with cuda_target("cudnn", arch=arch) as target:
        tvm.compile(mod, target).export_library(str(folder / "tiny.so"))
        upstream_cases.compile_cases(target).export_library(str(folder / "upstream.so"))


def export_example(folder, device):
    """What the deployment example writes, and the scores that TVM alone gives in float32."""
    subprocess.run([sys.executable, DEPLOY_EXAMPLE, folder, "--device", device], check=True)
    example = runpy.run_path(DEPLOY_EXAMPLE)
    image = np.fromfile(folder / "image.bin", np.float32).reshape(example["IMAGE_SHAPE"])
    np.save(folder / "scores.npy", run(example["network"](), image)[0])


def export_resnet(folder, arch, pytorch_python=sys.executable):
    """The demo's graph, its input, and what PyTorch makes of that input."""
    import imagenet
    import resnet18

    weights = resnet18.download_weights()
    image, logits = folder / "resnet18_image.npy", folder / "resnet18_pytorch_logits.npy"
    np.save(image, imagenet.load_photo(imagenet.default_photo()))
    subprocess.run([pytorch_python, HERE / "pytorch_logits.py", weights, image, logits], check=True)
    executable = compile_for_cuda(to_float16(from_onnx(resnet18.build(weights))), arch)
    executable.export_library(str(folder / "resnet18.so"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", choices=["small", "resnet18"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--arch", default="sm_90")
    parser.add_argument("--pytorch-python", default=sys.executable)
    arguments = parser.parse_args()
    if arguments.models == "small":
        export_small(arguments.folder, arguments.arch)
        export_example(arguments.folder / "deploy", "cuda")
    else:
        export_resnet(arguments.folder, arguments.arch, arguments.pytorch_python)
