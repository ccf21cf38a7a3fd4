"""The checks that the whole models' tests and benchmark rest on."""

import catalog
import numpy as np
import pytest

WANT, OTHER = np.full((2, 5), 100.0), np.full((2, 5), 101.0)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(
    ("got", "other"),
    [
        (OTHER, OTHER),
        (WANT + 0.1, OTHER),
        (WANT * np.inf, OTHER),
        (WANT * np.nan, OTHER),
        (WANT, WANT),
    ],
    ids=["stale", "small beside its size", "overflowed", "NaN", "independent of the input"],
)
def test_an_output_is_no_match_if_it_is(got, other):
    assert catalog.mismatch([WANT, WANT + 0.01], [WANT] * 2, [OTHER] * 2) <= catalog.TOLERANCE
    assert not catalog.mismatch([WANT, got], [WANT] * 2, [OTHER, other]) <= catalog.TOLERANCE


@pytest.mark.parametrize(("bounded", "outside"), [(True, 0), (False, 1)])
def test_a_symbolic_model_is_captured_only_with_its_bounds(bounded, outside):
    relax = pytest.importorskip("tvm.relax", reason="needs TVM's compiler")
    import tvm
    from export_model import uncaptured_calls, with_bounds
    from graphs import cuda_target, graph, weight

    def body(x):
        return relax.op.exp(relax.op.nn.conv2d(x, weight(8, 3, 1, 1)))

    n, h, w = (tvm.tirx.Var(name, "int64") for name in "nhw")
    mod = graph(body, relax.TensorType((n, 3, h, w), "float32"))
    if bounded:
        mod = with_bounds(mod, catalog.MODELS["symbolic"].shapes)
    options = tvm.transform.PassContext(config={"relax.backend.use_cuda_graph": True})
    with cuda_target("cudnn") as target, options:
        assert uncaptured_calls(tvm.compile(mod, target)) == outside


@pytest.mark.parametrize(("size", "inner"), [(4, 1), (1, 0)])
def test_only_a_transpose_that_moves_data_between_convolutions_counts(size, inner):
    relax = pytest.importorskip("tvm.relax", reason="needs TVM's compiler")
    from export_model import inner_layout_changes
    from graphs import graph

    def body(x):
        ty = relax.TensorType((2, size, size, 8), "float32")
        for _ in range(2):
            x = relax.op.tanh(relax.op.permute_dims(x, [0, 3, 1, 2]))
            x = relax.call_dps_packed("tvm_cudnn.conv.forward", (x,), ty)
        return relax.op.permute_dims(x, [0, 3, 1, 2])

    mod = graph(body, relax.TensorType((2, 5, 5, 8), "float32"))
    assert len(inner_layout_changes(mod)) == inner
