"""What a user asks for, and the steps that lead there."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from mlir import ir

from milliner.dialects.errors import InputError
from milliner.dialects.es import ops
from milliner.dialects.es.graph import Graph
from milliner.dialects.es.inference import infer_shapes
from milliner.dialects.es.liveness import es_ops
from milliner.dialects.locations import node_name
from milliner.dialects.navigate import symbol_name
from milliner.dialects.program import Program
from milliner.lowering.debug.clone import DebugMode
from milliner.lowering.framework.graphs import open_graphs
from milliner.lowering.precision import lower
from milliner.lowering.precision.images import Image, images_in
from milliner.lowering.precision.layers import Layer, matches
from milliner.lowering.precision.probes import return_peaks
from milliner.lowering.precision.rounding import Precision, Range
from milliner.pipeline import Pipeline
from milliner.pipeline.pipeline import default_pipeline, graph_steps
from milliner.precision.calibration import Samples, Source, sources_in

_MERGE = "es-merge-matmuls"  # It waits until the products that are kept can be told from the rest.


@dataclass(frozen=True)
class Request:
    precision: Precision
    calibration: Sequence[Source]
    keep: Sequence[str]
    pipeline: Pipeline

    @staticmethod
    def of(
        precision: str,
        calibration: Source | Iterable[Source] | None,
        keep: str | Iterable[str],
        pipeline: Pipeline | None,
    ) -> "Request":
        chosen, sources = Precision.named(precision), sources_in(calibration)
        if sources and not chosen.is_integer:
            raise InputError(f"calibration is for int8 and int4: {chosen} has no scales")
        patterns = [*keep] if isinstance(keep, Iterable) and not isinstance(keep, str) else [keep]
        if not all(isinstance(each, str) for each in patterns):
            raise InputError(f"keep takes names of nodes, or patterns of them; not {keep!r:.60}")
        return Request(chosen, sources, patterns, pipeline or default_pipeline())

    def apply(self, program: Program) -> int:
        """Rewrite each graph in `program`. Returns how many layers were rounded."""
        if self.precision is Precision.float32:
            self._check(program)
            return 0
        self.prepare(program)
        count = 0
        with program.active():
            for function in open_graphs(program.operation):
                count += len(layers := self.layers(function))
                if _MERGE in self.pipeline.passes:
                    lower.merge_layers(function, layers)
                images, ranges = self.calibrated(program, function)
                lower.round_layers(function, self.layers(function), self.precision, images, ranges)
        self.pipeline.with_passes(["es-cse"]).run(program)
        return count

    def prepare(self, program: Program) -> None:
        """Fold and recognise first, so that the products that remain are the model's layers."""
        self._check(program)
        with program.active():
            for function in open_graphs(program.operation, unshaped_too=True):
                lower.widen_weights(function)
        early = graph_steps(self.pipeline)
        self.pipeline.with_passes([step for step in early if step != _MERGE]).run(program)

    def layers(self, function: ir.Operation) -> list[Layer]:
        return lower.chosen_layers(function, self.precision, self.keep)

    def calibrated(
        self, program: Program, function: ir.Operation
    ) -> tuple[list[Image], dict[ir.Value, Range]]:
        """The tensors to round with fixed scales, and the ranges that the samples gave."""
        if not self.calibration:
            return [], {}
        name = symbol_name(function)
        probe = Graph(name, program.copy(only=[name])).without_state()
        samples, images = Samples(probe, self.calibration), self._images(function)
        if not images:
            return [], {}
        with probe.program.active():
            twin = probe.program.functions()[name]
            return_peaks(twin, [*dict.fromkeys(each.measured for each in self._images(twin))])
        measured = [*dict.fromkeys(each.measured for each in images)]
        return images, samples.ranges(probe, measured, self.pipeline)

    def _images(self, function: ir.Operation) -> list[Image]:
        return images_in(function, self.layers(function), self.keep)

    def _check(self, program: Program) -> None:
        with program.active():
            graphs = open_graphs(program.operation, unshaped_too=True)
            mode = DebugMode.of(program.operation)
            if not graphs or (mode and mode.cloned):
                raise InputError("it is too late to choose a precision: give the first stage")
            if self.calibration and len(graphs) > 1:
                raise InputError(f"samples are for one graph, and this holds {len(graphs)}")
            for function in graphs:
                infer_shapes(function)
            nodes = (x for graph in graphs for x in es_ops(graph) if x.name != ops.Constant.NAME)
            names = [*dict.fromkeys(node_name(each.location) for each in nodes)]
        for pattern in self.keep:
            if not any(matches(name, pattern) for name in names):
                raise InputError(f"no node to keep matches {pattern!r}; {_hint(pattern, names)}")


def _hint(pattern: str, names: Sequence[str]) -> str:
    wider = f"*{pattern.strip('*')}*"
    is_part = any(matches(name, wider) for name in names)
    close = [wider] if is_part else difflib.get_close_matches(pattern, names, 1)
    return f"did you mean {close[0]!r}?" if close else "`milliner verify --precision` lists some"
