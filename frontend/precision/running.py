"""Running a graph as compiled code, with nothing left on disk."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from milliner.dialects.es.graph import Graph
from milliner.dialects.es.types import Array
from milliner.package.call import NativeFunction
from milliner.package.loader import load
from milliner.package.package import Package
from milliner.pipeline import Pipeline

Run = Callable[[Sequence[Array]], Sequence[Array]]


def loaded(graph: Graph, pipeline: Pipeline) -> NativeFunction:
    package = Package()
    name = package.add(graph).name
    with tempfile.TemporaryDirectory() as folder:
        package.build(
            "trial",
            Package.Format.HAT_DYNAMIC,
            output_dir=folder,
            pipeline=pipeline,
            weights="auto",
        )
        return load(Path(folder) / "trial.hat")[name]


def compiled(graph: Graph, pipeline: Pipeline) -> Run:
    """A state is among its inputs and outputs."""
    function = loaded(graph.without_state(), pipeline)
    return lambda inputs: as_outputs(function(*inputs))


def as_outputs(results: Array | tuple[Array, ...]) -> Sequence[Array]:
    return results if isinstance(results, tuple) else (results,)
