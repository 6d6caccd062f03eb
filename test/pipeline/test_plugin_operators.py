"""A plugin's operators belong to the pipeline that loaded it."""

import gc

import numpy as np
import pytest
from support.graphs import normal, traced

from milliner import UnsupportedError, es, jit
from milliner.dialects.es.custom.declarations import facts_about
from milliner.pipeline import Pipeline
from milliner.rewrite import expansion, operator

X = normal(2, 3)
EXPANSION = """
from milliner import es
from milliner.rewrite import expansion, operator

@expansion("Mine")
def mine(x):
    return es.{}(x)

@operator
def Other(x):
    return x
"""
KERNEL = """
import milliner
from milliner.rewrite import kernel

@kernel("Mine", shape=lambda x: x.shape)
def mine(x, y):
    nest = milliner.Nest(y.shape)
    i, j = nest.get_indices()

    @nest.iteration_logic
    def _():
        y[i, j] = -x[i, j]

    return nest
"""


@pytest.fixture
def graph(tmp_path):
    header = tmp_path / "ops.h"
    header.write_text('REG_OP(Mine).INPUT(x, "T").OUTPUT(y, "T").OP_END_FACTORY_REG(Mine)')
    return traced(es.operators_in(header).Mine, X)


@pytest.fixture
def loaded(tmp_path):
    def load(text):
        (file := tmp_path / "plugin.py").write_text(text)
        return Pipeline().load_plugin(file)

    return load


@pytest.mark.parametrize("text", [EXPANSION.format("Neg"), KERNEL], ids=["expansion", "kernel"])
def test_a_second_pipeline_does_not_see_a_meaning(text, graph, loaded):
    first = loaded(text)
    assert "es.custom" not in first.until("kernels").run(graph).text()
    with pytest.raises(UnsupportedError, match="'Mine' has no expansion or kernel"):
        Pipeline().run(graph)


def test_two_pipelines_keep_their_own_meanings(graph, loaded):
    first, second = loaded(EXPANSION.format("Exp")), loaded(EXPANSION.format("Tanh"))
    assert "es.exp" in str(first.optimise(graph))
    assert "es.tanh" in str(second.optimise(graph))


def test_declarations_go_with_their_pipeline(graph, loaded):
    first = loaded(EXPANSION.format("Neg"))
    loaded("")
    assert facts_about("Other")["operator"].prototype.name == "Other"
    del first
    gc.collect()
    assert facts_about("Other") == {}
    with pytest.raises(UnsupportedError, match="'Mine' has no expansion or kernel"):
        graph.evaluate(X)


def test_work_without_a_pipeline_sees_the_last_plugin(graph, loaded):
    loaded(KERNEL)
    gc.collect()
    np.testing.assert_array_equal(graph.evaluate(X), -X)
    np.testing.assert_array_equal(jit(graph)(X), -X)


def test_the_latest_of_a_script_and_a_plugin_holds(loaded):
    @operator
    def Mine(x):
        return es.Exp(x)

    graph, pipeline = traced(Mine, X), loaded(EXPANSION.format("Tanh"))
    assert "es.tanh" in str(pipeline.optimise(graph))
    assert "es.exp" in str(Pipeline().optimise(graph))
    expansion(Mine)(lambda x: es.Erf(x))
    assert "es.erf" in str(pipeline.optimise(graph))


def test_a_module_that_a_plugin_imports_serves_each_load(graph, loaded, tmp_path):
    (tmp_path / "shared_meanings.py").write_text(EXPANSION.format("Tanh"))
    for _ in range(2):
        assert "es.tanh" in str(loaded("import shared_meanings").optimise(graph))
