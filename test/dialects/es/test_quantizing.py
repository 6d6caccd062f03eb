import numpy as np
import pytest

import milliner
from milliner import es
from milliner.dialects.es.quantizing import by_blocks, by_rows


def rounded(x, block):
    parts = np.split(x, range(block, x.shape[-1], block), -1)
    scales = [np.maximum(abs(part).max(-1, keepdims=True) / 127, 1e-37) for part in parts]
    return np.concatenate([np.rint(p / s) * s for p, s in zip(parts, scales, strict=True)], -1)


@pytest.fixture(scope="module")
def rounding():
    b = es.GraphBuilder()
    x = b.input("x", ("rows", 40))
    outputs = {"rows": by_rows(x), "whole": by_blocks(x, 8), "ragged": by_blocks(x, 32)}
    return milliner.jit(b.build(outputs))


def test_each_row_or_block_has_its_own_scale(rounding):
    x = np.random.default_rng(0).standard_normal((5, 40), np.float32)
    x *= np.float32([1, 0, 1e-20, 1e20, 3])[:, None]
    for found, block in zip(rounding(x), (40, 8, 32), strict=True):
        np.testing.assert_allclose(found, rounded(x, block), rtol=1e-6)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_what_is_not_finite_stays_so(rounding, bad):
    x = np.ones((2, 40), np.float32)
    x[0, 3] = bad
    for found in rounding(x):
        assert not np.isfinite(found[0, :8]).any() and np.isfinite(found[1]).all()


def test_half_precision_has_float32_scales():
    b = es.GraphBuilder()
    x = np.linspace(-1e-4, 2e-4, 30).astype(np.float16)
    found = b.build({"y": by_blocks(b.input("x", (30,), "float16"), 16)}).evaluate(x)
    np.testing.assert_array_equal(found, rounded(x.astype(np.float32), 16).astype(np.float16))
