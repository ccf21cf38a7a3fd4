"""Calls that reach each backend, kernel family and rewrite, and corners that draws seldom hit."""

import reference
from drawn_cases import PASSES, Call

HALF = "layout=NHWC dtype=float16"
SQUARE = "n=2 c=16 k=32 size=9x10 filter=3x3 pad=1"
POINTWISE = "n=2 c=32 k=16 size=6x8 filter=1x1"
DEPTHWISE = "n=2 c=16 k=16 size=9x11 filter=3x3 pad=1 groups=16"
DENSE = f"n=1 c=64 k=32 size=7x9 filter=3x3 pad=1 {HALF}"
STEM = f"n=2 c=3 k=16 size=17x19 filter=5x5 stride=2 pad=2 {HALF}"
HEAD = f"n=2 c=32 k=3 size=9x10 filter=3x3 pad=1 {HALF}"
MANY = "n=65600 c=2 k=2 size=3 filter=2"


def _each_pass(line, **options):
    return [Call(f"{line} pass={name}", **options) for name in PASSES]


BACKENDS = [
    *_each_pass(SQUARE, reaches="classic: graph: channels_last/"),
    *_each_pass(f"{SQUARE} {HALF}", reaches="classic: graph:"),
    *_each_pass(f"{SQUARE} dtype=float64", reaches="classic:"),
    *_each_pass(f"{POINTWISE} {HALF}", reaches="gemm:"),
    Call(f"{POINTWISE} pass=backward_data", reaches="gemm:"),
    Call(f"{POINTWISE} {HALF} epilogue=bias+residual+relu", sharing="in_place", reaches="gemm:"),
    Call(f"{POINTWISE} epilogue=bias+relu", reaches="unfuse/gemm:"),
    Call(f"{SQUARE} {HALF} epilogue=bias+residual+relu", reaches="classic: graph: unfuse/"),
    Call(f"{SQUARE} epilogue=bias+relu", reaches="classic: graph: unfuse/"),
    Call(f"{DEPTHWISE} {HALF} epilogue=bias+relu6", reaches="kernels:grouped"),
    Call(f"{DEPTHWISE} epilogue=residual", sharing="residual_is_input", reaches="kernels:grouped"),
    Call(f"{STEM} epilogue=bias+relu", reaches="kernels:few_inputs pad_channels/"),
    Call(f"{HEAD} epilogue=bias+residual", reaches="kernels:few_outputs pad_channels/"),
    Call(f"{DENSE} epilogue=scale+bias+leaky_relu(0.25)", reaches="kernels:dense"),
    *(
        Call(line, reaches="kernels:tiled")
        for line in (
            "n=2 c=18 k=20 size=9x22 filter=3x3 pad=1 dtype=float16 epilogue=bias+residual+relu",
            "n=1 c=24 k=16 size=4x7x17 filter=3 stride=1x2x1 pad=1 layout=NDHWC dtype=bfloat16",
            "n=2 c=48 k=48 groups=2 size=9x10 filter=3x3 pad=1 layout=NHWC",
            f"n=2 c=8 k=24 size=11x12 filter=3x3 stride=2 pad=1 {HALF} pass=backward_data",
        )
    ),
]
REWRITES = [
    Call(f"n=2 c=3 k=16 size=12x13 filter=4x4 stride=4 {HALF}", reaches="fold_patches/"),
    Call("n=2 c=3 k=16 size=9x14 filter=4x7 stride=4x7 epilogue=bias", reaches="flatten_windows/"),
    Call("n=1 c=2 k=32 size=40 filter=16 stride=4 pass=backward_data", reaches="overlap_add/"),
    Call(
        f"n=1 c=4 k=4 groups=4 size=12x40 filter=11x11 pad=5 {HALF}",
        reaches="channels_first/kernels:tiled",
    ),
    Call(f"{SQUARE} {HALF} pass=backward_data epilogue=bias+relu", reaches="as_forward/ unfuse/"),
    Call(f"{DEPTHWISE} {HALF} pass=backward_data", reaches="as_forward/kernels:grouped"),
    Call(f"{DEPTHWISE} {HALF} stride=2 pass=backward_data", reaches="kernels:grouped"),
    Call(f"{DEPTHWISE} {HALF} pass=backward_filter", reaches="kernels:grouped_gradient"),
    Call(f"{STEM} pass=backward_filter", reaches="kernels:tiled_gradient"),
    *(Call(f"{MANY} dtype=float16 pass={name}", reaches="split_batch/") for name in PASSES[:2]),
    Call(f"{MANY} pass=backward_filter", reaches="split_batch/"),
    Call(f"{MANY} epilogue=bias+residual+relu", sharing="in_place", reaches="split_batch/"),
    Call(f"n=65600 c=8 k=8 size=1x2 filter=3x3 pad=1 groups=8 {HALF}", forms="w:unaligned"),
]
# Each activation meets NaN, and sums beyond float16, in cuDNN, cuBLASLt and the plugin's kernels.
ACTIVATIONS = [
    Call(f"{POINTWISE} {HALF} epilogue=bias+{step}") for step in [*reference.ACTIVATIONS, "prelu"]
]
RUNTIME_FUSION = [
    Call(f"{SQUARE} {HALF} epilogue={steps}", runtime_fusion=True)
    for steps in ("scale+bias+relu6", "bias+leaky_relu(0.25)+residual", "bias+residual+relu")
]
INT8 = [
    *(
        Call(f"n=2 c={c} k={k} size=6x7 filter=3x3 pad=1 dtype=int8 layout={layout} {more}")
        for c, k, layout in [(3, 5, "NCHW"), (6, 1, "NHWC"), (32, 32, "NHWC")]
        for more in ("out_dtype=int32", "epilogue=scale+bias+relu")
    ),
    *_each_pass("n=1 c=160 k=144 size=3x3 filter=3x3 pad=1 layout=NHWC dtype=int8 out_dtype=int32"),
    *(
        Call(
            f"n=1 c=160 k=32 size=4x4 filter=3x3 layout=NHWC dtype=int8 {more}", runtime_fusion=True
        )
        for more in ("out_dtype=int32", "epilogue=scale+bias+relu")
    ),
    Call(f"{SQUARE} layout=NHWC dtype=int8 out_dtype=int32", runtime_fusion=True, reaches="graph:"),
    Call("n=2 c=4 k=4 size=30x30 filter=3x3 dtype=int8 out_dtype=int32 pass=backward_filter"),
    Call("n=1 c=160 k=32 size=4x4 filter=3x3 layout=NHWC dtype=int8 out_dtype=int32 epilogue=relu"),
]
CORNERS = [
    *_each_pass("n=0 c=3 k=3 size=3x3 filter=3x3", forms="w:sliced"),
    *_each_pass("n=2 c=8 k=8 size=14x14 filter=3x3 stride=2 pad=0:1"),
    *_each_pass("n=2 c=4 k=4 size=1 filter=3 pad=100:1 dtype=float16"),
    *_each_pass(f"n=2 c=8 k=24 size=7x7 filter=3x3 pad=1 groups=8 {HALF}"),
    *_each_pass("n=1 c=2 k=1 size=2x2 filter=1x1 stride=2 dtype=float16"),
    Call("n=2 c=16 k=16 size=7x1x1 filter=5x1x1 pad=9:20x0x0 dilation=5x1x1 pass=backward_data"),
    Call(f"n=1 c=32 k=32 size=56x56 filter=3x3 pad=1 groups=32 {HALF} pass=backward_filter"),
    Call(f"n=2 c=8 k=8 size=9x9 filter=3x3 pad=1:-1 dilation=3 {HALF} pass=backward_data"),
    Call(f"{SQUARE} stride=2 {HALF} pass=backward_data epilogue=bias+residual", sharing="in_place"),
]
AIMED = [*RUNTIME_FUSION, *BACKENDS, *REWRITES, *ACTIVATIONS, *INT8, *CORNERS]
