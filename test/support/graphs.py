"""Small helpers for tests on graphs."""

from collections import Counter

import numpy as np

from milliner import Package, es, load
from milliner.dialects.navigate import descendants
from milliner.pipeline import Pipeline
from milliner.pipeline.standard import GRAPH


def traced(function, *arrays):
    """The graph of `function`, for inputs like `arrays`."""
    builder = es.GraphBuilder("traced")
    inputs = [builder.input(f"x{at}", x.shape, x.dtype) for at, x in enumerate(arrays)]
    results = listed(function(*inputs))
    return builder.build({f"y{at}": y for at, y in enumerate(results)})


def listed(results):
    return list(results) if isinstance(results, tuple | list) else [results]


def optimised(graph):
    """Run the graph passes in place, checking the IR after each."""
    Pipeline(GRAPH).run(graph.program, lambda name, seconds: graph.program.verify())
    return graph


def op_counts(graph):
    """How often each es op but `constant` occurs."""
    names = (operation.name for operation in descendants(graph.program.operation))
    return Counter(name[3:] for name in names if name.startswith("es.") and name != "es.constant")


def normal(*shape, seed=0, dtype="float32"):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def compiled(graph, folder):
    """The graph as a function of a library that is built in `folder`."""
    package = Package()
    package.add(graph, base_name="graph")
    package.build(name="test", format=Package.Format.HAT_DYNAMIC, output_dir=folder)
    return load(folder / "test.hat").graph
