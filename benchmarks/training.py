"""An eager training step of torchvision's models, with and without the plugin.

Each is channels-last, under bfloat16 autocast. PyTorch runs with cudnn.benchmark. The plugin's
settings come from the environment.
"""

import argparse
import contextlib
import statistics
import time

import torch

import tvm_cudnn.torch

ROUNDS, STEPS = 7, 10


def step_ms(model: torch.nn.Module, images: torch.Tensor) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(STEPS):
        model.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(images).square().mean()
        loss.backward()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1000 / STEPS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["resnet50", "mobilenet_v2"])
    parser.add_argument("--batch", type=int, default=64)
    args = parser.parse_args()
    if not tvm_cudnn.cuda_available():
        parser.error("it needs a GPU")
    import torchvision

    torch.backends.cudnn.benchmark = True
    print("| Model | Plugin (ms) | PyTorch (ms) | Speed-up |\n|---|--:|--:|--:|")
    for name in args.models:
        model = torchvision.models.get_model(name).to("cuda", memory_format=torch.channels_last)
        images = torch.randn(args.batch, 224, 224, 3, device="cuda").permute(0, 3, 1, 2)
        times: tuple[list[float], ...] = ([], [])
        for _ in range(1 + ROUNDS):  # The sides take turns, and the first round warms up.
            for side, block in zip(
                times, (tvm_cudnn.torch.enabled, contextlib.nullcontext), strict=True
            ):
                with block():
                    side.append(step_ms(model, images))
        ours, theirs = (statistics.median(side[1:]) for side in times)
        print(f"| `{name}` | {ours:.1f} | {theirs:.1f} | {theirs / ours:.2f} |", flush=True)


if __name__ == "__main__":
    main()
