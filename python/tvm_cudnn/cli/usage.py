"""The end of each command's help: examples, and what its exit status means."""

import argparse

_LAYER = '"n=32 c=64 k=64 size=56x56 filter=3x3 pad=1 layout=NHWC dtype=float16"'
_SMALL = '"n=1 c=8 k=8 size=9x9 filter=3x3"'

# By command: what status 1 means, then the examples.
_USAGE = {
    "": (
        "a wrong result or a failure",
        "doctor",
        "compile model.onnx -o model --dtype float16",
        f"run {_SMALL}",
        f"explain {_LAYER}",
        "tune model.txt",
        "plans export deploy/plans",
    ),
    "doctor": ("a fault was found", "doctor", "doctor --json", "doctor --device cpu"),
    "compile": (
        "the result differs from the framework's, or a failure",
        "compile model.onnx -o model --dtype float16 --shape input=8x3x224x224",
        "compile model.pt2 -o model --device cpu",
    ),
    "profile": ("a failure", "profile model", "profile model --json --chart profile.png"),
    "run": (
        "a wrong result, or a problem that could not run",
        f"run {_SMALL}",
        "run model.txt --seed 7 --json",
        "run model --input input=image.npy --output scores.npz",
        f'run "tvm-cudnn: {_SMALL[1:-1]} # a line of the log"',
    ),
    "explain": ("a problem has no plan", f"explain {_LAYER}", "explain model.txt --plan-store off"),
    "tune": (
        "a plan was not stored",
        "tune model.txt",
        "tune model --shape input=1x3x224x224 --shape input=8x3x224x224",
        "tune a.txt b.txt --tuning-budget-ms 9000",
    ),
    "bench": ("our side is wrong or failed", f"bench {_LAYER}", "bench model.txt --chart out.png"),
    "plans": ("a failure", "plans list", "plans check model.txt", "plans export deploy/plans"),
    "plans list": ("the store cannot be read", "plans list", "plans list --plan-dir deploy/plans"),
    "plans merge": ("the store cannot be written", "plans merge host1/plans host2/plans"),
    "plans export": ("the folder cannot be written", "plans export deploy/plans"),
    "plans clear": ("an entry cannot be removed", "plans clear"),
    "plans check": ("a problem is not covered", "plans check model.txt --plan-dir deploy/plans"),
}


def add_to(parser: argparse.ArgumentParser, command: str = "") -> None:
    """Give the parser, and every command under it, its examples."""
    failure, *examples = _USAGE[command]
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = (
        "examples:\n"
        + "".join(f"  tvm-cudnn {example}\n" for example in examples)
        + f"\nexit status:\n  0    success\n  1    {failure}\n"
        + "  2    a mistake in the arguments or in a file that they name\n  130  interrupted\n"
    )
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                add_to(inner, f"{command} {name}".strip())
