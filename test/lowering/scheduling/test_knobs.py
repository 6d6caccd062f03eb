"""Graph kernels are right whatever a tuning record says of their knobs."""

import random
from collections import defaultdict

import numpy as np
import pytest
from support.graphs import normal, traced
from support.loop_language import built

import milliner
from milliner import es
from milliner.dialects.navigate import functions_in
from milliner.lowering.scheduling.autoschedule import schedule_function
from milliner.pipeline import Pipeline
from milliner.rewrite import module_pass

pytestmark = pytest.mark.filterwarnings("error::milliner.ScheduleWarning")

SIZES = (1, 2, 3, 5, 7, 16, 19, 32, 37)


class Whims(defaultdict):
    def get(self, name, default):
        return self[name]


def matmuls(size):
    m, n, k, batch = size(), 3 * size(), 4 * size(), size() % 3 + 1
    weights = normal(k, n)

    def graph(x, y):
        return es.Relu(x @ weights) + x @ es.Transpose(y, (0, 2, 1))

    return graph, [(batch, m, k), (batch, n, k)]


def attention(size):
    heads, queries, keys, depth = size() % 3 + 1, size(), 2 * size(), size()
    shapes = [(heads, queries, depth), (heads, keys, depth), (heads, keys, size())]
    return lambda q, k, v: es.Attention(q, k, v, scale=0.3), shapes


def images(size):
    channels, filters = 16 * (size() % 3) + size() % 2 + 1, 16 * (size() % 3 + 1)
    dense, each = normal(filters, channels, 3, 3) / 9, normal(filters, 1, 3, 3) / 3

    def graph(x):
        mixed = es.Conv(es.Conv(x, dense, pads=(1, 1, 1, 1)), each, strides=(2, 1), group=filters)
        return es.MaxPool(mixed, (2, 2))

    return graph, [(1, channels, size() + 5, size() + 3)]


def lines(size):
    def graph(x):
        turned = es.Softmax(es.Transpose(x, (2, 0, 1)), axis=1)
        return turned, es.LayerNorm(x), es.ReduceMax(x, 1), es.ReduceSum(x, 2), es.ReduceSum(x, 0)

    return graph, [(size(), size(), 3 * size())]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("make", [matmuls, attention, images, lines])
def test_any_choices_give_the_same_result(make, seed):
    choose = random.Random(seed)

    @module_pass("schedule-at-random")
    def schedule_at_random(module):
        for function in functions_in(module):
            schedule_function(function, Whims(lambda: choose.choice([0, 1, 1, 2, 3, 4, 8, 16, 32])))

    function, shapes = make(lambda: choose.choice(SIZES))
    inputs = [normal(*shape, seed=n) for n, shape in enumerate(shapes)]
    graph, package = traced(function, *inputs), milliner.Package()
    package.add(graph, base_name="graph")
    pipeline = Pipeline().insert_before("nest-autoschedule", schedule_at_random)
    results = built(package, pipeline=pipeline).graph(*inputs), graph.evaluate(*inputs)
    for found, expected in zip(*(x if isinstance(x, tuple) else [x] for x in results), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4 * max(np.abs(expected).max(), 1e-3))
