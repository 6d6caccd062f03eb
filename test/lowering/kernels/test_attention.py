"""Shared heads, causal bands and the chunks of a single query, against NumPy."""

import numpy as np
import pytest
from support.graphs import normal

import milliner
from milliner import es

AVX2 = milliner.Target(vector_bytes=32, vector_registers=16)
LEAST = np.finfo(np.float32).min


def attention(q, k, v, mask, **attributes):
    """Each of two key heads serves all the query heads in its half."""
    shapes = [(1, 2, q.shape[1] // 2, *x.shape[2:]) for x in (k, v)]
    k, v = (
        es.Expand(x[:, :, None], shape).reshape(1, q.shape[1], *x.shape[2:])
        for x, shape in zip((k, v), shapes, strict=True)
    )
    return es.Attention(q, k, v, mask, scale=0.4, **attributes)


def expected(q, k, v, mask, causal=False, cap=0.0, zero_nan_rows=False):
    k, v = (x.repeat(q.shape[1] // 2, 1).astype(float) for x in (k, v))
    scores = q @ k.swapaxes(-1, -2) * 0.4
    scores = ((cap * np.tanh(scores / cap) if cap else scores).astype("f") + mask).astype(float)
    queries, keys = scores.shape[-2:]
    if causal:
        scores[..., np.arange(keys) > np.arange(keys - queries, keys)[:, None]] = -np.inf
    with np.errstate(invalid="ignore"):
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        weights /= weights.sum(-1, keepdims=True)
    return (np.nan_to_num(weights) if zero_nan_rows else weights) @ v


def operands(heads, queries, keys):
    return normal(1, heads, queries, 13), normal(1, 2, keys, 13), normal(1, 2, keys, 19)


def jit(heads, queries, keys, target, *variants):
    builder = es.GraphBuilder("attend")
    shapes = {"q": (1, heads, queries, 13), "k": (1, 2, keys, 13), "v": (1, 2, keys, 19)}
    shapes["mask"] = heads, 1, keys
    inputs = [builder.input(name, shape, "float32") for name, shape in shapes.items()]
    outputs = {f"y{n}": attention(*inputs, **each) for n, each in enumerate(variants)}
    return milliner.jit(builder.build(outputs), target=target)


def test_causal_bands_of_a_fixed_size():
    variant, arrays = {"causal": True, "cap": 2.0}, (*operands(10, 29, 41), normal(10, 1, 41))
    found = jit(10, 29, 41, AVX2, variant)(*arrays)
    np.testing.assert_allclose(found, expected(*arrays, **variant), atol=1e-5)


def test_a_single_query_in_chunks_keeps_the_meaning_of_masks():
    variants = {}, {"zero_nan_rows": True}
    function = jit(6, 1, "keys", AVX2, *variants)
    for keys in 1, 63, 64, 65, 300:
        mask = normal(6, 1, keys)
        mask[0, :, :-1] = mask[1] = -np.inf  # Whole chunks, and a whole row.
        mask[2], mask[3, :, -1], mask[4, :, 0] = LEAST, np.nan, np.inf
        arrays = *operands(6, 1, keys), mask
        for found, variant in zip(function(*arrays), variants, strict=True):
            np.testing.assert_allclose(found, expected(*arrays, **variant), atol=1e-5)
    assert not np.any(function(*operands(6, 1, 0), normal(6, 1, 0)))


def test_causal_attention_needs_enough_keys():
    with pytest.raises(milliner.InputError, match="needs a key for each query"):
        jit(2, 5, 4, AVX2, {"causal": True})
