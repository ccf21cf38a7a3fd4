"""Chains, prologues and statistics, from Python and from the command line."""

import json

import numpy as np
import pytest
import reference
import tvm  # noqa: F401 - allocates the results
import tvm_ffi
from tensors import poisoned, put

import tvm_cudnn
from tvm_cudnn import Chain, cli, conv_chain

BLOCK = (
    "n=2 c=16 k=72 size=13x11 filter=1 layout=NHWC dtype=float16 epilogue=bias+relu6"
    " | k=72 groups=72 filter=3 pad=1 epilogue=silu | k=16 filter=1 epilogue=residual residual=0"
)


def normal(*shape, dtype="float16", gain=1.0):
    return (np.random.default_rng(shape).normal(size=shape) * gain).astype(dtype)


def conv(x, w, **options):
    return reference.conv(x, w, channels_last=True, **options)


def block_operands():
    filters = normal(72, 1, 1, 16, gain=0.3), normal(72, 3, 3, 1, gain=0.3)
    return [
        normal(2, 13, 11, 16),
        filters[0],
        normal(72),
        filters[1],
        normal(16, 1, 1, 72, gain=0.2),
    ]


def block(x, expand, bias, slide, project):
    wide = np.clip(conv(x, expand) + bias, 0, 6)
    return conv(reference.ACTIVATIONS["silu"](conv(wide, slide, padding=1, groups=72)), project) + x


def assert_close(got, want, tolerance=3e-3):
    assert reference.relative_error(got.numpy() if hasattr(got, "numpy") else got, want) < tolerance


@pytest.mark.parametrize("plan", ["", "members:cut", "members:cut:m1=2", "members:cut:m2=2"])
def test_every_cut_of_a_block_gives_its_result(device, plan):
    arrays = block_operands()
    out = poisoned((2, 13, 11, 16), "float16", device)
    with tvm_cudnn.settings(plan=plan):
        conv_chain(Chain.parse(BLOCK), *(put(each, device) for each in arrays), out=out)
        assert tvm_cudnn.explain(BLOCK, device).plan.startswith(plan)
    assert_close(out, block(*arrays))


def test_members_read_any_earlier_result_and_any_is_an_output(device):
    chain = (
        "n=3 c=8 k=24 size=9x7 filter=3 pad=1 layout=NHWC dtype=float16 epilogue=relu"
        " | k=24 filter=1 output=true statistics=mean | k=40 filter=1 | k=24 filter=3 pad=1"
        " | k=24 filter=1 x=0 epilogue=residual residual=4"
        " | k=24 filter=1 epilogue=residual residual=1"
    )
    shapes = (24, 3, 3, 8), (24, 1, 1, 24), (40, 1, 1, 24), (24, 3, 3, 40), (24, 1, 1, 8)
    x, w = normal(3, 9, 7, 8), [normal(*shape, gain=0.15) for shape in (*shapes, shapes[1])]
    means, second, last = conv_chain(chain, *(put(each, device) for each in (x, *w)))
    first = np.maximum(conv(x, w[0], padding=1), 0)
    fourth = conv(conv(conv(first, w[1]), w[2]), w[3], padding=1)
    assert_close(second, conv(first, w[1]))
    assert_close(means, conv(first, w[1]).mean((1, 2), keepdims=True))
    assert_close(last, conv(conv(x, w[4]) + fourth, w[5]) + first)


@pytest.mark.parametrize("channels_last", [False, True])
def test_padding_comes_after_the_prologue(device, channels_last):
    x, w = normal(3, 20, 17, 32), normal(24, 3, 3, 32, gain=0.1)
    scale, shift = normal(3, 1, 1, 32, dtype="float32"), normal(3, 1, 1, 32, gain=3)
    want = conv(reference.ACTIVATIONS["silu"](x * scale.astype(float) + shift), w, padding=1)
    moments = np.concatenate([f(want, (1, 2), keepdims=True) for f in (np.mean, np.var)], 1)

    def laid(array):
        return np.ascontiguousarray(np.moveaxis(array, -1, -1 if channels_last else 1))

    statistics, y = (
        poisoned(laid(moments).shape, "float32", device),
        poisoned(laid(want).shape, "float16", device),
    )
    spec = "pad=1 prologue=scale+bias+silu statistics=variance layout=" + (
        "NHWC" if channels_last else "NCHW"
    )
    arguments = (put(laid(each), device) for each in (x, w, scale, shift))
    tvm_ffi.get_global_func("tvm_cudnn.conv.forward")(spec, *arguments, statistics, y)
    assert_close(y, laid(want))
    assert_close(statistics, laid(moments))


def shuffled(y, rows, columns):
    n, h, w, _ = y.shape
    blocks = y.reshape(n, h, w, rows, columns, -1)
    return blocks.swapaxes(2, 3).reshape(n, h * rows, w * columns, -1)


def pooled(y):
    padded = np.pad(y, [(0, 0), (1, 2), (1, 2), (0, 0)], constant_values=-np.inf)
    return np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2)).max((4, 5))[:, ::2, ::2]


def pad(mode):
    return lambda x: np.pad(x, [(0, 0), (2, 1), (1, 1), (0, 0)], mode)


def normalized(x, epsilon):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon)


def same(x):
    return x


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize(
    ("keys", "before", "after"),
    [
        ("pad=2:1x1 pad_mode=Reflect", pad("reflect"), same),
        ("pad=2:1x1 pad_mode=replicate shuffle=2x3", pad("edge"), lambda y: shuffled(y, 2, 3)),
        ("pad=2:1x1 pad_mode=circular norm=rms", lambda x: pad("wrap")(normalized(x, 1e-5)), same),
        ("norm=layer epsilon=0.5", lambda x: normalized(x - x.mean(-1)[..., None], 0.5), same),
        ("pool=3 pool_stride=2 pool_pad=1:2", same, pooled),
    ],
)
def test_what_comes_before_and_after_a_layer(device, layout, keys, before, after):
    x, w, bias = normal(2, 20, 17, 16) + 3, normal(48, 3, 3, 16, gain=0.1), normal(48)
    x[1, 0, 1, 5] = np.nan
    want = after(conv(before(x.astype(float)), w) + bias)
    axis = layout.index("C")
    x, w, want = (np.ascontiguousarray(np.moveaxis(each, -1, axis)) for each in (x, w, want))
    text = f"n=2 c=16 k=48 size=20x17 filter=3 layout={layout} dtype=float16 epilogue=bias {keys}"
    y = conv_chain(text, *(put(each, device) for each in (x, w, bias))).numpy()
    assert np.isnan(y[np.isnan(want)]).all()
    assert_close(y[0], want[0])
    assert cli.main(["run", text, "--device", device]) == 0


def test_a_variance_does_not_cancel_beside_a_large_mean(device):
    text = "n=2 c=16 k=16 size=90x70 filter=1 layout=NHWC dtype=float16 epilogue=bias"
    text += " statistics=variance"
    arrays = normal(2, 90, 70, 16), normal(16, 1, 1, 16, gain=0.25), np.full(16, 900, "float16")
    report = tvm_cudnn.explain(text, device)
    for plan in (each.id for each in report.candidates if each.outcome in ("chosen", "runner-up")):
        with tvm_cudnn.settings(plan=plan):
            statistics, y = conv_chain(text, *(put(each, device) for each in arrays))
        assert_close(statistics.numpy()[:, 1, 0], y.numpy().astype(float).var((1, 2)), 1e-4)


def test_chains_that_share_a_prepared_filter_keep_their_other_filters_apart(device):
    chain = (
        "n=1 c=20 k=20 size=12x12 filter=3 pad=1 layout=NHWC dtype=float16 | k=20 filter=3 pad=1"
    )
    x, shared = normal(1, 12, 12, 20), normal(20, 3, 3, 20, gain=0.1)
    handle = tvm_cudnn.prepare(put(shared, device))
    for other in (shared[::-1].copy(), -shared):
        y = conv_chain(chain, put(x, device), handle, tvm_cudnn.prepare(put(other, device)))
        assert_close(y, conv(conv(x, shared, padding=1), other, padding=1))


def test_views_serve_as_operands_and_outputs():
    arrays = block_operands()
    x = np.repeat(arrays[0], 2, 2)[:, :, ::2]
    out = np.full((2, 13, 11, 19), np.nan, "float16")
    conv_chain(BLOCK, x, np.asfortranarray(arrays[1]), *arrays[2:], out=out[..., 1:17])
    assert_close(out[..., 1:17], block(*arrays))
    assert np.isnan(out[..., 17:]).all()


@pytest.mark.gpu
def test_deterministic_results_are_the_same_bits():
    arrays = [put(each, "cuda") for each in block_operands()]
    with tvm_cudnn.settings(deterministic=True):
        results = {conv_chain(BLOCK, *arrays).numpy().tobytes() for _ in range(5)}
    assert len(results) == 1


def test_a_store_of_the_members_alone_serves_under_require(device, tmp_path):
    with tvm_cudnn.settings(plan_dir=tmp_path):
        plans = {tvm_cudnn.explain(each, device).plan for each in Chain.parse(BLOCK).members}
    arrays = block_operands()
    with tvm_cudnn.settings(plan_dir=tmp_path, plan_store="require"):
        assert_close(conv_chain(BLOCK, *(put(each, device) for each in arrays)), block(*arrays))
        *members, whole = tvm_cudnn.reports()[-4:]
        assert whole.plan == "members:cut"
        assert {(each.plan, each.source) for each in members} == {
            (plan, "stored") for plan in plans
        }
        with pytest.raises(RuntimeError, match="has no plan for"):
            tvm_cudnn.explain(BLOCK.replace("relu6", "relu"), device)


def test_the_commands_take_a_chain_in_a_workload_file(device, tmp_path, capsys):
    file = tmp_path / "block.txt"
    file.write_bytes(f"\ufeffname=a|b {BLOCK.upper().replace(' | ', '|')} count=2\r\n".encode())
    (layer,) = tvm_cudnn.read_workload(file)
    assert (layer.name, layer.count, layer.problem) == ("a|b", 2, Chain.parse(BLOCK))
    for command in ("run", "tune", "explain"):
        assert cli.main([command, str(file), "--device", device, "--json"]) == 0
        assert json.dumps(str(layer.problem)) in capsys.readouterr().out


def test_its_text_reads_back():
    chain = Chain.parse(BLOCK)
    assert Chain.parse(str(chain)) == chain
    assert [member.k for member in chain.members] == [72, 72, 16]


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("| filter=1", "member 2: k is missing"),
        ("| k=4 filter=1 |", "member 3: it is empty"),
        ("| k=4 filter=1 | k=4 filter=1 layout=NWC", "member 3: its layout is not that of"),
        ("| k=4 filter=1 outputs=true", "member 2: unknown key .* residual and output"),
        ("| k=4 filter=1 c=5", r"member 2: x is float32 \(1, 5, 6\), but member 1's y, .* 8, 6\)"),
        ("| k=4 filter=1 x=2", "member 2: x=2 is neither 0"),
        ("| k=4 filter=1 x=0", "member 1: no member reads its result"),
        ("| k=4 filter=1 residual=1", "member 2: its epilogue has no residual"),
        ("| k=4 filter=1 epilogue=residual residual=1", "member 2: residual is float32"),
        ("| k=4 filter=1 pass=backward_data", "member 2: a chain's members are forward passes"),
        ("statistics=mean | k=4 filter=1", "member 1: statistics need output=true"),
        ("| k=4 filter=1 prologue=residual", "member 2: a prologue cannot have residual"),
        ("| k=8 filter=1" * 64, "at most 64 members"),
        ("| k=4 filter=1 pad=6 pad_mode=reflect", "member 2: pad_mode can pad .* 0 by 5 at most"),
        ("shuffle=3", "the product of shuffle must divide k"),
        ("shuffle=2 epilogue=residual", "no empty axis, residual or statistics"),
        ("pool=2", "pool=2 needs two axes"),
        ("pool=65", "pool must be from 1 to 64"),
        ("pool_stride=2", "pool_stride needs a pool"),
        ("norm=rms epsilon=0", "epsilon must be from"),
        ("norm=rms epsilon=1,5", "'1,5' is not a number"),
        ("per_sample=true", "per_sample needs a prologue"),
    ],
)
def test_a_malformed_chain_names_the_member(rest, message):
    with pytest.raises(ValueError, match=message):
        Chain.parse(f"n=1 c=3 k=8 size=6 filter=1 {rest}")


@pytest.mark.parametrize("rest", ["| k=2 filter=1", "prologue=relu statistics=variance"])
def test_an_empty_batch_does_nothing(rest):
    chain = Chain.parse(f"n=0 c=3 k=2 size=6 filter=1 {rest}")
    filters = [np.ones((2, member.c, 1), "f") for member in chain.members]
    result = tvm_cudnn.conv_chain(chain, np.ones((0, 3, 6), "f"), *filters)
    assert (result[-1] if isinstance(result, tuple) else result).shape == (0, 2, 6)
    assert cli.main(["run", str(chain), "--device", "cpu"]) == 0


def test_a_padded_copy_that_no_memory_could_hold_is_refused():
    with pytest.raises(ValueError, match="x has more than 2\\^48 elements"):
        Chain.parse(
            "n=1 c=4 k=4 size=4x4 filter=1 pad=536870910 stride=536870912 pad_mode=replicate"
        )


def test_a_mistyped_cut_is_an_error():
    with tvm_cudnn.settings(plan="members:cutt"), pytest.raises(RuntimeError, match="cutt"):
        tvm_cudnn.explain(Chain.parse(BLOCK), "cpu")


def test_wrong_arrays_name_the_member():
    arrays = block_operands()
    with pytest.raises(TypeError, match="member 3's w, but got 4 arrays"):
        conv_chain(BLOCK, *arrays[:-1])
    with pytest.raises(ValueError, match=r"member 2: w has shape \(72, 3, 2, 1\)"):
        conv_chain(BLOCK, *arrays[:3], arrays[3][:, :, :2], arrays[4])
    with pytest.raises(TypeError, match="member 1: bias is float32, but must be float16"):
        conv_chain(BLOCK, *arrays[:2], arrays[2].astype("float32"), *arrays[3:])
    with pytest.raises(ValueError, match="member 3's y overlaps member 1's x"):
        conv_chain(BLOCK, *arrays, out=arrays[0])
