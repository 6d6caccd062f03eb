"""Long float32 sums stay within 1e-5 of float64's. Equal terms, which round alike, are hardest."""

import numpy as np
import pytest
from support.graphs import compiled, traced
from support.loop_language import built, like

import milliner
from milliner import es


def tenths(*shape):
    return np.full(shape, 0.1, np.float32)


def offset(*shape):
    return np.random.default_rng(0).uniform(200, 203, shape).astype(np.float32)


def blocked(x, filters=16):
    """A convolution, behind which channels lie side by side."""
    return es.Conv(x, np.linspace(0.5, 1, filters, dtype=np.float32).reshape(-1, 1, 1, 1))


def attention(v):
    return es.Attention(v[:, :3] * 0, v, v, scale=1)


SUMS = {
    "row": (lambda x: es.ReduceSum(x, 1), tenths(3, 1_000_003)),
    "columns": (lambda x: es.ReduceSum(x, 0), tenths(50_021, 19)),
    "short columns": (lambda x: es.ReduceMean(x, 0), tenths(1021, 70)),
    "axes apart": (lambda x: es.ReduceSum(x, (0, 2)), tenths(300, 5, 301)),
    "fused": (lambda x: es.Sqrt(es.ReduceSum(x * x[:, :1], 0)), tenths(4001, 33)),
    "blocked mean": (lambda x: es.ReduceMean(blocked(x), (2, 3)), tenths(1, 1, 250, 301)),
    "window": (lambda x: es.SumPool(blocked(x), (150, 201), (50, 50)), tenths(1, 1, 250, 301)),
    "softmax": (lambda x: es.Softmax(es.Concat([x[:1] * 9, x], 0), 0), tenths(40_000, 17)),
    "rms": (lambda x: es.RmsNorm(blocked(x), axis=2), tenths(1, 1, 250, 301)),
    "attention": (attention, tenths(1, 30_011, 5)),
    "product": (lambda x: x @ tenths(20_011, 70), tenths(9, 20_011)),
    "dot": (lambda x: x @ x, tenths(3_000_001)),
}


@pytest.mark.parametrize("name", SUMS)
def test_graphs(name, tmp_path):
    function, x = SUMS[name]
    graph = traced(function, x)
    np.testing.assert_allclose(compiled(graph, tmp_path)(x), graph.evaluate(x), rtol=1e-5)


@pytest.mark.parametrize("before", [blocked, lambda x: x])
def test_instance_norm_far_from_zero(before, tmp_path):
    x = offset(1, 1, 500, 700)
    graph = traced(lambda x: es.LayerNorm(before(x), axis=2), x)
    np.testing.assert_allclose(compiled(graph, tmp_path)(x), graph.evaluate(x), atol=2e-4)


def column_sums(x, schedule, **options):
    A, S = like(x, milliner.Role.INPUT), like(x[0])
    nest = milliner.Nest(shape=x.shape)
    i, j = nest.get_indices()

    @nest.iteration_logic
    def _():
        S[j] -= A[i, j]

    package = milliner.Package()
    package.add(schedule(nest), args=(A, S), base_name="sums", function_opts=options)
    built(package).sums(x, sums := np.ones(x.shape[1:], np.float32))
    return sums


@pytest.mark.parametrize("schedule", [lambda nest: nest, milliner.autoschedule])
def test_nests(schedule):
    x = tenths(100_003, 21)
    np.testing.assert_allclose(column_sums(x, schedule), 1 - x.sum(0, np.float64), rtol=1e-5)


def test_high_precision_keeps_the_written_order():
    x = tenths(100_003, 3)
    in_turn = np.concatenate([np.ones((1, 3), np.float32), -x]).cumsum(0, np.float32)[-1]
    assert (column_sums(x, lambda nest: nest, high_precision_fp=True) == in_turn).all()
