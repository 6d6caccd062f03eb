"""Matmul and attention against NumPy, with the tiles of each kind of machine, run on this one."""

import re

import numpy as np
import pytest

import milliner
from milliner import es
from milliner.dialects.es import ops
from milliner.dialects.es.functions import function_of
from milliner.pipeline import Pipeline
from milliner.pipeline.standard import STANDARD

# The small caches make modest sizes span several blocks and chunks.
MACHINES = {
    "SSE2": {"vector_bytes": 16, "vector_registers": 16},
    "NEON": {"vector_bytes": 16, "vector_registers": 32},
    "AVX2": {"vector_bytes": 32, "vector_registers": 16, "cache_sizes": [8, 16]},
    "AVX-512": {"vector_bytes": 64, "vector_registers": 32, "cache_sizes": [8, 64]},
}
RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def compiled(network, machine, *arrays):
    builder = es.GraphBuilder("products")
    inputs = [builder.input(f"x{n}", each.shape, "float32") for n, each in enumerate(arrays)]
    graph = builder.build({f"y{n}": y for n, y in enumerate(network(*inputs))})
    return milliner.jit(graph, target=milliner.Target(**MACHINES[machine]))(*arrays)


def assert_close(found, expected):
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=0, atol=1e-5 * np.nanmax(np.abs(other)))


@pytest.mark.parametrize("machine", MACHINES)
def test_matmul(machine):
    weights, stacked = normal(211, 131), normal(2, 211, 70)

    def network(a, b):
        return a @ weights + 1, a[0, :1] @ weights, a @ stacked, a @ b.T

    a, b = normal(2, 37, 211), normal(67, 211)
    assert_close(compiled(network, machine, a, b), network(a.astype(float), b.astype(float)))


@pytest.mark.parametrize("machine", MACHINES)
def test_attention(machine):
    q, k, v = normal(2, 3, 71, 13), normal(2, 3, 37, 13), normal(2, 3, 37, 19)
    mask = np.where(normal(2, 1, 71, 37) > 0.5, -np.inf, 0).astype(np.float32)
    mask[0, 0, 5] = -np.inf

    def network(*inputs):
        return [es.Attention(*inputs, scale=0.3, zero_nan_rows=machine != "SSE2")] * 2

    with np.errstate(invalid="ignore"):
        weights = np.exp(q.astype(float) @ k.swapaxes(-1, -2) * 0.3 + mask)
        weights /= weights.sum(-1, keepdims=True)
    expected = (weights if machine == "SSE2" else np.nan_to_num(weights)) @ v
    assert_close(compiled(network, machine, q, k, v, mask), [expected] * 2)


def test_an_open_batch_that_is_usually_one_has_tiles_of_several_rows():
    builder, weights = es.GraphBuilder(), normal(40, 70)
    graph = builder.build({"y": builder.input("x", ("batch", 40)) @ weights})
    function = milliner.jit(graph)
    for rows in 0, 1, 2, 13:
        x = normal(rows, 40)
        np.testing.assert_allclose(function(x), x.astype(float) @ weights, atol=1e-4)
    text = Pipeline(STANDARD[: STANDARD.index("nest-autoschedule") + 1]).run(graph).text()
    assert re.search(r'"nest.split"\(%\d+#\d\) \{by = [56] ', text)


def test_a_widened_operand_can_be_an_output_too():
    builder = es.GraphBuilder("widened")
    wide = function_of(ops.Widen)(builder.input("x", (3, 3), "int8"), milliner.ScalarType.int32)
    x = RANDOM.integers(-128, 128, (3, 3), np.int8)
    same, product = milliner.jit(builder.build({"same": wide, "product": wide @ wide}))(x)
    np.testing.assert_array_equal(same, x.astype(np.int32), strict=True)
    np.testing.assert_array_equal(product, same @ same)
