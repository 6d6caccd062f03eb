"""Lowering the precision of a float model."""

from collections.abc import Iterable

from milliner.dialects.errors import InputError
from milliner.dialects.es.graph import Graph
from milliner.pipeline import Pipeline
from milliner.precision.calibration import Source
from milliner.precision.request import Request

__all__ = ["quantize"]


def quantize(
    graph: Graph,
    precision: str,
    calibration: Source | Iterable[Source] | None = None,
    keep: str | Iterable[str] = (),
    *,
    pipeline: Pipeline | None = None,
) -> Graph:
    """A graph whose products work in "bfloat16", "int8" or "int4". Its signature is the same.

    `calibration` has samples along a new first axis of each input: a dict, a .npz file, or a list
    of those. The nodes whose names match a shell pattern in `keep` stay as they are. The passes on
    graphs run first, and are those of `pipeline` if it is given.
    """
    if not isinstance(graph, Graph):
        raise InputError(f"quantize takes a graph, as from_onnx returns; not {graph!r:.60}")
    program = graph.program.copy()
    Request.of(precision, calibration, keep, pipeline).apply(program)
    return Graph(graph.name, program)
