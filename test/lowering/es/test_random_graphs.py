import pytest
from support.graphs import optimised
from support.random_graphs import RandomGraph, dtypes_of, every_op

from milliner.dialects.es.types import ANY


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("dtype", dtypes_of(ANY), ids=lambda dtype: dtype.name)
def test_the_graph_passes_keep_the_results(dtype, seed):
    random = RandomGraph(seed, every_op(dtype, seed))
    random.check(optimised(random.graph).evaluate(*random.inputs))
