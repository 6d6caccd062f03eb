"""The polynomials against float64, with and without fused multiply-adds."""

import math
import platform

import numpy as np
import pytest

import milliner
from milliner import es

RANDOM = np.random.default_rng(0)
EDGES = [
    0.0,
    -0.0,
    1e-8,
    -1e-30,
    4.0,
    -9.2,
    88.7,
    88.8,
    -87.5,
    -103.0,
    -104.5,
    3e38,
    np.inf,
    -np.inf,
    np.nan,
]
X = np.concatenate(
    [EDGES, RANDOM.uniform(-105, 90, 20_000), RANDOM.uniform(-10, 10, 20_000)]
).astype(np.float32)


@pytest.fixture(scope="module", params=[None, "baseline"])
def results(request):
    builder = es.GraphBuilder("functions")
    x = builder.input("x", X.shape, "float32")
    pairs = es.Concat([es.Min(x, 0).reshape(-1, 1), np.zeros((X.size, 1), np.float32)], axis=1)
    outputs = {"exp": es.Exp(x), "erf": es.Erf(x), "tanh": es.Tanh(x), "softmax": es.Softmax(pairs)}
    baseline = milliner.Target("x86-64" if platform.machine() == "x86_64" else "generic")
    function = milliner.jit(builder.build(outputs), target=baseline if request.param else None)
    return dict(zip(outputs, function(X), strict=True))


def test_exp_is_within_two_ulp_down_to_the_subnormals(results):
    with np.errstate(over="ignore"):
        expected = np.exp(X.astype(np.float64)).astype(np.float32)
    np.testing.assert_array_max_ulp(results["exp"][~np.isnan(X)], expected[~np.isnan(X)], 2)
    assert np.isnan(results["exp"][np.isnan(X)]).all()


@pytest.mark.parametrize(("name", "exact"), [("erf", math.erf), ("tanh", math.tanh)])
def test_odd_functions_are_close_and_saturate_exactly(results, name, exact):
    found = results[name]
    np.testing.assert_allclose(found, [exact(x) for x in X.tolist()], rtol=4e-7, atol=0)
    assert np.array_equal(found[abs(X) > 10], np.sign(X[abs(X) > 10]))
    assert np.nanmax(abs(found)) == 1


def test_softmax_weights_are_close_and_masked_ones_are_zero(results):
    weight = np.exp(np.minimum(X.astype(np.float64), 0))
    np.testing.assert_allclose(results["softmax"][:, 0], weight / (1 + weight), rtol=0, atol=2e-7)
    assert not results["softmax"][X < -100, 0].any()
