"""tvm_cudnn.torch against PyTorch's own convolutions, in float64 on the CPU."""

import pytest

import tvm_cudnn

torch = pytest.importorskip("torch")
functional = torch.nn.functional

# The function, the shapes of x and w, y's channels, and the options.
CASES = {
    "1d": ("conv", (2, 2, 8), (3, 2, 3), 3, dict(stride=2, padding=1, dilation=2)),
    "2d": ("conv", (1, 4, 5, 4), (2, 2, 2, 3), 2, dict(stride=(2, 1), padding=(0, 1), groups=2)),
    "3d_same": ("conv", (1, 1, 3, 3, 3), (2, 1, 3, 1, 3), 2, dict(padding="same")),
    "2d_transposed": (
        "conv_transpose",
        *((1, 2, 3, 2), (2, 2, 3, 2), 4),
        dict(stride=(2,), padding=(1, 0), output_padding=(1, 0), groups=2),
    ),
    "1d_long_output_padding": (
        "conv_transpose",
        *((2, 2, 4), (2, 3, 2), 3),
        dict(stride=2, output_padding=3, dilation=4),
    ),
}


@pytest.fixture(autouse=True)
def untimed():
    with tvm_cudnn.settings(autotune=False, runtime_fusion=False):
        yield


def build(name, device, dtype=torch.float64):
    """Our function, PyTorch's, and x, w and bias."""
    function, x, w, channels, options = CASES[name]
    generator = torch.Generator().manual_seed(0)
    tensors = [torch.randn(shape, generator=generator) for shape in (x, w, (channels,))]
    ours, theirs = (
        getattr(tvm_cudnn.torch, function),
        getattr(functional, f"{function}{len(x) - 2}d"),
    )
    return (
        lambda *inputs: ours(*inputs, **options),
        lambda *inputs: theirs(*inputs, **options),
        [tensor.to(device, dtype).requires_grad_() for tensor in tensors],
    )


def results(function, inputs):
    y = function(*inputs)
    return [y, *torch.autograd.grad(y.sin().sum(), inputs)]


def assert_matches(function, theirs, inputs, tolerance=1e-10):
    exact = [tensor.detach().cpu().double().requires_grad_() for tensor in inputs]
    for got, want in zip(results(function, inputs), results(theirs, exact), strict=True):
        assert got.shape == want.shape
        assert (got.cpu() - want).norm() <= tolerance * want.norm()


@pytest.mark.parametrize("name", CASES)
def test_results_and_gradients_are_pytorchs(name, device):
    assert_matches(*build(name, device))


@pytest.mark.parametrize("name", CASES)
def test_gradcheck_passes_in_both_modes_and_to_second_order(name, device):
    ours, _, inputs = build(name, device)
    options = dict(fast_mode=True, nondet_tol=1e-12)
    assert torch.autograd.gradcheck(ours, inputs, check_forward_ad=True, **options)
    assert torch.autograd.gradgradcheck(ours, inputs, check_fwd_over_rev=True, **options)


@pytest.mark.parametrize(
    ("function", "first", "second", "extra", "padding"),
    [
        ("conv", (2, 3, 7, 6), (4, 3, 3, 2), [], []),
        ("conv_transpose", (2, 4, 4, 3), (4, 3, 3, 2), [1, 0], [1, 1, 0, 0]),
        ("conv_backward_data", (2, 4, 4, 3), (4, 3, 3, 2), [2, 3, 7, 6], [1, 1, 0, 0]),
        ("conv_backward_filter", (2, 4, 4, 3), (2, 3, 7, 6), [4, 3, 3, 2], [1, 1, 0, 0]),
    ],
)
def test_every_function_of_the_operator_passes_opcheck(
    device, function, first, second, extra, padding
):
    first, second = (torch.randn(s, device=device, dtype=torch.float64) for s in (first, second))
    first = first.contiguous(memory_format=torch.channels_last)
    bias = first.new_ones(4).requires_grad_() if function == "conv" else None
    tensors = first.requires_grad_(), second.requires_grad_(), bias
    options = (function, extra, [2, 2], padding, [1, 1], 1, tvm_cudnn._settings.snapshot())
    outcomes = torch.library.opcheck(tvm_cudnn.torch.convolution, tensors + options)
    assert set(outcomes.values()) == {"SUCCESS"}


def test_it_compiles_whole_with_changing_sizes(device):
    def network(module):
        def run(x, w, bias):
            y = module[0](x, w, bias, stride=2, padding=1).tanh()
            return module[1](y, w, stride=2, output_padding=1)

        return run

    ours = network((tvm_cudnn.torch.conv, tvm_cudnn.torch.conv_transpose))
    theirs = network((functional.conv2d, functional.conv_transpose2d))
    compiled = torch.compile(ours, fullgraph=True, dynamic=True)
    for size in (7, 10):
        shapes = (2, 3, size, 9), (4, 3, 3, 3), (4,)
        x, w, bias = (torch.randn(s, device=device, dtype=torch.float64) for s in shapes)
        x = x.contiguous(memory_format=torch.channels_last)
        assert_matches(compiled, theirs, [tensor.requires_grad_() for tensor in (x, w, bias)])


@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_autocast_chooses_the_type_and_gradients_keep_theirs(device, dtype, compiled):
    ours, theirs, inputs = build("2d", device, torch.float32)
    torch.compiler.reset()
    ours = torch.compile(ours, fullgraph=True, backend="aot_eager") if compiled else ours
    ours = torch.autocast(device, dtype)(ours)
    assert [result.dtype for result in results(ours, inputs)] == [dtype, *[torch.float32] * 3]
    assert_matches(ours, theirs, inputs, tolerance=5e-2)


def test_channels_last_and_unbatched_inputs_are_as_in_pytorch(device):
    ours, theirs, (x, w, bias) = build("2d", device)
    y = ours(x.contiguous(memory_format=torch.channels_last), w, bias)
    assert y.is_contiguous(memory_format=torch.channels_last) and ours(x, w, bias).is_contiguous()
    assert_matches(ours, theirs, [x[0], w, bias])
    assert_matches(lambda x: ours(x, w.detach()), lambda x: theirs(x, w.detach().cpu()), [x])


def test_channels_that_are_broadcast_do_not_count_as_last():
    grey = torch.ones(2, 1, 5, 5).expand(-1, 3, -1, -1)
    assert tvm_cudnn.torch.conv(grey, torch.ones(4, 3, 3, 3)).is_contiguous()


def test_torch_func_is_refused_rather_than_given_zeros():
    x = torch.ones(1, 1, 3)
    with pytest.raises(RuntimeError, match="functorch"):
        torch.func.grad(lambda w: tvm_cudnn.torch.conv(x, w).sum())(x)
    with pytest.raises(RuntimeError, match="functorch"):
        torch.func.jvp(lambda w: tvm_cudnn.torch.conv(x, w), (x,), (x,))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_parameters_serve_for_inference(device, mode):
    ours, theirs, inputs = build("2d", device)
    with mode():
        torch.testing.assert_close(ours(*inputs).cpu(), theirs(*(t.cpu() for t in inputs)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(stride=(1, 2, 3)), "stride has 3 entries"),
        (dict(padding=(1, (1, 2, 3))), "padding needs an int or a pair"),
        (dict(padding="full"), "padding must be"),
        (dict(groups=2), "groups"),
        (dict(w=torch.ones(2, 2, 1)), "w has 3 axes, but x has 4"),
    ],
)
def test_a_mistake_names_its_argument(options, message):
    with pytest.raises(ValueError, match=message):
        tvm_cudnn.torch.conv(torch.ones(1, 2, 4, 4), **{"w": torch.ones(2, 2, 1, 1), **options})


def test_a_bias_that_could_get_no_gradient_is_refused():
    with pytest.raises(ValueError, match="bias must have one axis"):
        tvm_cudnn.torch.conv(torch.ones(1, 2, 5), torch.ones(4, 2, 3), torch.ones(4, 1))


@pytest.mark.parametrize(("channels", "groups"), [(1, 1), (8, 8), (8, 1)])
@pytest.mark.parametrize("last", [(), ("x",), ("w",), ("x", "w")])
def test_the_result_has_pytorchs_memory_format(channels, groups, last, device):
    tensors = {"x": torch.randn(2, channels, 6, 6), "w": torch.randn(8, channels // groups, 3, 3)}
    for name in last:
        tensors[name] = tensors[name].to(memory_format=torch.channels_last)
    x, w = (tensor.to(device) for tensor in tensors.values())
    theirs = torch.conv2d(x, w, groups=groups)
    assert tvm_cudnn.torch.conv(x, w, groups=groups).stride() == theirs.stride()
