"""A plugin adds a kind of kernel and a strategy, which no other pipeline sees."""

from pathlib import Path

import numpy as np
import pytest
from support.graphs import normal, traced
from support.loop_language import built

import milliner
from milliner import es
from milliner.pipeline import Pipeline

PLUGIN = Path(__file__).parent.parent.parent / "examples" / "plugin" / "kernels.py"
X = normal(5, 19)


@pytest.fixture
def graph():
    return traced(lambda x: es.Relu(es.Atan(-x)) + 1, X)


def scheduled(pipeline, graph):
    return pipeline.until("nest-autoschedule").run(graph).text()


def test_the_plugin_makes_and_schedules_the_kernel(graph):
    pipeline = Pipeline().load_plugin(PLUGIN)
    text = scheduled(pipeline, graph)
    assert text.count("call @") == text.count("call @atan_") == 1  # Its neighbours have fused.
    assert "math.atan" not in text and 'strategies = ["as-written"]' in text
    package = milliner.Package()
    package.add(graph, base_name="graph")
    found = built(package, pipeline=pipeline).graph(X)
    np.testing.assert_allclose(found, np.maximum(np.arctan(-X), 0) + 1, atol=1e-3)


def test_a_second_pipeline_sees_neither(graph):
    scheduled(Pipeline().load_plugin(PLUGIN), graph)
    text = scheduled(Pipeline(), graph)
    assert "math.atan" in text and 'strategies = ["sweep"]' in text
