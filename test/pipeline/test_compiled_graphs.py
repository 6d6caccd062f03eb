"""Random graphs through every level, against NumPy."""

import pytest
from support.graphs import compiled
from support.random_graphs import RandomGraph, RandomLayers, dtypes_of, every_op

from milliner.dialects.es.types import ANY


@pytest.mark.parametrize(("seed", "dtype"), list(enumerate(dtypes_of(ANY))), ids=str)
def test_every_op_on_awkward_sizes(seed, dtype, tmp_path):
    random = RandomGraph(seed, every_op(dtype, seed))
    random.check(compiled(random.graph, tmp_path)(*random.inputs))


@pytest.mark.parametrize("seed", range(12))
def test_chains_of_layers(seed, tmp_path):
    random = RandomLayers(seed)
    random.check(compiled(random.graph, tmp_path)(*random.inputs))
