"""Scatter and top-k, compiled, against plain Python."""

import math

import numpy as np
import pytest
from support.graphs import compiled, normal, traced

from milliner import CallError, es
from milliner.dialects.es.ops import IndexOutOfRangeError

COMBINE = {"none": lambda old, new: new, "add": np.add, "mul": np.multiply, "max": np.maximum}


def scattered(x, indices, updates, reduction):
    y = x.copy()
    for at in np.ndindex(indices.shape):
        y[indices[at]] = COMBINE[reduction](y[indices[at]], updates[at])
    return y


@pytest.mark.parametrize("row", [(), (3, 7)])
def test_updates_apply_in_order(tmp_path, row):
    x, updates = normal(5, *row), normal(4, 9, *row)
    indices = np.random.default_rng(0).integers(-5, 5, (4, 9))

    def function(x, indices, updates):
        fused = es.Scatter(-x, indices, updates * 2).reshape(-1) + 1
        return [fused, *(es.Scatter(x, indices, updates, name) for name in COMBINE)]

    wanted = [scattered(-x, indices, updates * 2, "none").ravel() + 1]
    wanted += [scattered(x, indices, updates, name) for name in COMBINE]
    graph = traced(function, x, indices, updates)
    for run, error in (
        (graph.evaluate, IndexOutOfRangeError),
        (compiled(graph, tmp_path), CallError),
    ):
        for found, expected in zip(run(x, indices, updates), wanted, strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)
        for outside in 5, -6, 2**40:
            with pytest.raises(error, match="out of range"):
                run(x, np.where(indices == 3, outside, indices), updates)


def ranked(row, k, largest):
    keys = [(math.isnan(x), 0 if math.isnan(x) else x) for x in row.tolist()]
    return sorted(range(len(row)), key=keys.__getitem__, reverse=largest)[:k]


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_the_largest_and_smallest(tmp_path, dtype):
    x = np.random.default_rng(0).integers(0, 256, (40, 300)).astype(dtype)
    if dtype == "float32":
        x[x < 30], x[x > 240] = np.nan, -np.inf
    cases = [
        (1, 1, True),
        (2, 2, False),
        (7, 7, True),
        (8, 0, True),
        (33, 33, False),
        (300, 50, True),
    ]
    graph = traced(lambda x: [es.ArgTopK(x[:, :n], k, largest) for n, k, largest in cases], x)
    for run in graph.evaluate, compiled(graph, tmp_path):
        for found, (n, k, largest) in zip(run(x), cases, strict=True):
            assert found.tolist() == [ranked(row[:n], k, largest) for row in x]


@pytest.mark.parametrize("dtype", ["float16", "float64", "int32", "uint32", "int64", "uint64"])
def test_ties_and_extremes_across_blocks(tmp_path, dtype):
    limits = np.finfo(dtype) if "float" in dtype else np.iinfo(dtype)
    special = [-0.0, np.inf, np.nan, -np.nan] if "float" in dtype else []
    values = np.array([limits.min, limits.max, 0, 1, *special], dtype)
    x = np.random.default_rng(0).choice(values, (3, 1003))
    cases = [(3, True), (1003, True), (700, False)]

    def function(x, columns):
        return [*(es.ArgTopK(x, *case) for case in cases), es.ArgTopK(columns.T, 300)]

    found = compiled(traced(function, x, x.T), tmp_path)(x, x.T.copy())
    for positions, case in zip(found, [*cases, (300, True)], strict=True):
        assert positions.tolist() == [ranked(row, *case) for row in x]
