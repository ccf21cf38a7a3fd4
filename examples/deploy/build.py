"""Compile a small classifier, with no GPU, into model.so, and list its problems in workload.txt."""

import argparse
import os
from pathlib import Path

import numpy as np
import tvm
from tvm import relax

from tvm_cudnn.relax import OffloadConvolutions, offload_report, to_float16

IMAGE_SHAPE = (1, 3, 32, 32)


def network() -> tvm.IRModule:
    """A graph with seeded weights. from_pytorch or from_onnx gives you one of your own."""
    rng = np.random.default_rng(0)

    def weights(*shape: int) -> relax.Expr:
        return relax.const(rng.normal(0, np.prod(shape[1:]) ** -0.5, shape), "float32")

    def layer(x: relax.Expr, c: int, k: int) -> relax.Expr:
        bias = relax.const(rng.normal(0, 0.1, (k, 1, 1)), "float32")
        return relax.op.nn.relu(relax.op.nn.conv2d(x, weights(k, c, 3, 3), 2, 1) + bias)

    builder = relax.BlockBuilder()
    image = relax.Var("image", relax.TensorType(IMAGE_SHAPE, "float32"))
    with builder.function("main", [image]):
        with builder.dataflow():
            features = relax.op.mean(layer(layer(image, 3, 16), 16, 32), axis=[2, 3])
            scores = builder.emit_output(relax.op.linear(features, weights(10, 32)))
        builder.emit_func_output(scores)
    return builder.get()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--arch", default="sm_80", help="the oldest GPU to run on (default: sm_80)")
    arguments = parser.parse_args()

    mod = to_float16(network())
    if arguments.device == "cpu":
        report = offload_report(mod)
        executable = tvm.compile(OffloadConvolutions()(mod), "llvm")
    else:
        # Keeps TVM's own kernels as source, even if this machine has a GPU.
        os.environ["TVM_COMPILE_FORCE_FALLBACK"] = "1"
        target = tvm.target.Target({"kind": "cuda", "arch": arguments.arch, "libs": ["cudnn"]})
        with target, tvm.transform.PassContext(config={"relax.backend.use_cuda_graph": True}):
            report = offload_report(mod)
            executable = tvm.compile(mod, target)
    print(report)
    arguments.folder.mkdir(parents=True, exist_ok=True)
    executable.export_library(str(arguments.folder / "model.so"))
    (arguments.folder / "workload.txt").write_text(report.workload())
    image = np.random.default_rng(1).standard_normal(IMAGE_SHAPE, np.float32)
    image.tofile(arguments.folder / "image.bin")


if __name__ == "__main__":
    main()
