import numpy as np
from support.graphs import compiled, normal, traced

from milliner import es
from milliner.pipeline import Pipeline


def test_chains_of_small_kernels_run_side_by_side(tmp_path):
    weights = [normal(64, 64, seed=seed) / 8 for seed in range(6)]

    def towers(*inputs):
        results = []
        for x in inputs:
            for w in weights:
                x = es.Relu(x @ w)
            results.append(x)
        return results

    inputs = [normal(17, 64, seed=seed) for seed in range(3)]
    graph = traced(towers, *inputs)
    assert Pipeline().until("tasks").run(graph).text().count("nest.parallel") == 1
    function = compiled(graph, tmp_path)
    for found, wanted in zip(function(*inputs), graph.evaluate(*inputs), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-5)
