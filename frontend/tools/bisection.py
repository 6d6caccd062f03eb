"""Finding the first pass, and the rule in it, that changes what a graph computes."""

from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from milliner.dialects.errors import InputError, MillinerError
from milliner.dialects.es.graph import Graph
from milliner.dialects.es.interpreter import interpret
from milliner.dialects.es.numerics import is_float, wide
from milliner.dialects.es.ops import BadSizeError, IndexOutOfRangeError, Quantize
from milliner.dialects.es.types import Array
from milliner.dialects.navigate import descendants
from milliner.package.call import CallError
from milliner.package.converters import ArgumentError
from milliner.package.stateful import StatefulFunction
from milliner.pipeline import Pipeline
from milliner.pipeline.standard import OPTIONAL, STANDARD
from milliner.precision.running import Run, as_outputs, loaded
from milliner.tools.example_inputs import sizes_of
from milliner.tools.states import state_for
from milliner.tuning.mismatch import TOLERANCES

_LEAVES_GRAPHS = "es-to-nest"  # NumPy can run the IR until this pass.
_QUANTISED_TOLERANCE = 0.1  # A value may round to the next code, and change all that follow.


@dataclass(frozen=True)
class Difference:
    """The worst element, with its error as a share of what is allowed."""

    excess: float
    text: str

    @property
    def is_small(self) -> bool:
        return self.excess <= 1

    def __str__(self) -> str:
        return self.text


class Verifier:
    """A graph, some sets of inputs, and the results that NumPy gives before any pass."""

    def __init__(
        self, graph: Graph, examples: Sequence[Sequence[Array]], tolerance: float | None
    ) -> None:
        """Examples whose sizes do not fit the graph are left out, unless none fits.

        They have any state among their inputs.
        """
        self.source, self.graph, self.tolerance = graph, graph.without_state(), tolerance
        if tolerance is None and descendants(graph.program.operation, Quantize.NAME):
            self.tolerance = _QUANTISED_TOLERANCE
        self.cases: list[tuple[Sequence[Array], Sequence[Array]]] = []
        misfits = []
        for inputs in examples:
            try:
                self.cases.append((inputs, interpret(graph.program, inputs)))
            except (BadSizeError, IndexOutOfRangeError) as error:
                misfits.append(error)
        if not self.cases and isinstance(first := misfits[0], BadSizeError):
            raise InputError(f"{first.message}; give inputs, or sizes, that fit", first.where)
        if not self.cases:
            raise misfits[0]

    def difference(self, pipeline: Pipeline) -> Difference:
        """Compile, or if the pipeline stops at a graph, interpret."""
        if _LEAVES_GRAPHS in pipeline.passes:
            return self._judge(self._compiled(pipeline))
        return self._judge(partial(interpret, pipeline.run(self.graph)))

    def explain(self, pipeline: Pipeline) -> str:
        """Name the culprit, for a pipeline that is known to change a result."""
        steps = pipeline.passes
        lowering = steps.index(_LEAVES_GRAPHS)

        def through(count: int) -> Pipeline:
            """The first `count` passes, and once they leave the graph, all that it then needs."""
            rest = steps[count:] if count > lowering else ()
            needed = [step for step in rest if step in STANDARD and step not in OPTIONAL]
            return pipeline.with_passes([*steps[:count], *needed])

        if (count := self._first_change(through(lowering))) is None:
            spare = (n for n, step in enumerate(steps) if step in OPTIONAL or step not in STANDARD)
            counts = [lowering + 1, *(n + 1 for n in spare if n > lowering)]
            first = bisect_left(
                counts, True, key=lambda n: not self.difference(through(n)).is_small
            )
            count = counts[min(first, len(counts) - 1)]
        difference = self.difference(guilty := through(count))
        culprit = f"pass '{steps[count - 1]}'"
        if count == lowering + 1:
            culprit += ", or a later pass that no program can do without,"
        elif rule := self._guilty_rule(guilty, count - 1):
            culprit += f", by its rule '{rule}',"
        return f"{culprit} is the first to change a result: {difference}"

    def _first_change(self, pipeline: Pipeline) -> int | None:
        """How many of these passes on graphs it takes to change a result."""
        program = pipeline.with_passes([]).run(self.graph)
        text = program.text()
        for count, step in enumerate(pipeline, 1):
            before, text = text, pipeline.with_passes([step]).run(program).text()
            if text != before and not self._judge(partial(interpret, program)).is_small:
                return count
        return None

    def _guilty_rule(self, pipeline: Pipeline, position: int) -> str | None:
        """A rule of one pass without which the results are right."""
        for name in pipeline.report.passes[position].fired:
            with suppress(MillinerError):  # Some rules are needed to compile at all.
                if self.difference(pipeline.with_passes(pipeline).disable(name)).is_small:
                    return name
        return None

    def _compiled(self, pipeline: Pipeline) -> Run:
        function = loaded(self.source, pipeline)

        def run(inputs: Sequence[Array]) -> Sequence[Array]:
            if isinstance(function, StatefulFunction):
                return self._step(function, inputs)
            return as_outputs(function(*inputs))

        return run

    def _step(self, function: StatefulFunction, inputs: Sequence[Array]) -> Sequence[Array]:
        """One call, with the state taken from the inputs and put among the outputs."""
        given = dict(zip((each.name for each in self.graph.inputs), inputs, strict=True))
        state = state_for(function, sizes_of(self.graph, inputs))
        state.assign({each.input: given[each.input] for each in self.source.carried})
        outputs = as_outputs(function(state, *(given[each.name] for each in self.source.inputs)))
        results = dict(zip((each.name for each in self.source.outputs), outputs, strict=True))
        parts = state.arrays()
        results |= {each.output: parts[each.input] for each in self.source.carried}
        return [results[each.name] for each in self.graph.outputs]

    def _judge(self, run: Run) -> Difference:
        def at_sizes(inputs: Sequence[Array], expected: Sequence[Array]) -> Difference:
            worst, sizes = self._worst(run, inputs, expected), sizes_of(self.graph, inputs)
            listed = ", ".join(f"{name} = {size}" for name, size in sizes.items())
            return Difference(worst.excess, worst.text + f" (with {listed})" * bool(sizes))

        return max((at_sizes(*case) for case in self.cases), key=lambda each: each.excess)

    def _worst(self, run: Run, inputs: Sequence[Array], expected: Sequence[Array]) -> Difference:
        try:
            outputs = zip(self.graph.outputs, run(inputs), expected, strict=True)
        except (CallError, ArgumentError, BadSizeError, IndexOutOfRangeError) as error:
            return Difference(np.inf, f"the call fails: {error}")
        differences = [self._compare(each.name, found, wanted) for each, found, wanted in outputs]
        return max(differences, key=lambda each: each.excess)

    def _compare(self, name: str, found: Array, wanted: Array) -> Difference:
        if found.shape != wanted.shape:
            return Difference(np.inf, f"{name} has the shape {found.shape}, not {wanted.shape}")
        same = (wide(found) == wide(wanted)) | ((found != found) & (wanted != wanted))
        if same.all():
            return Difference(0, "every element is equal")
        errors, allowed, share = np.where(same, 0.0, np.inf), 0.0, ""
        if is_float(wanted):
            with np.errstate(all="ignore"):
                gaps = abs(wide(found) - wide(wanted))
            errors = np.where(np.isfinite(gaps), gaps, errors)
            largest = abs(wide(wanted)[np.isfinite(wide(wanted))]).max(initial=0)
            tolerance = TOLERANCES[wanted.dtype.name] if self.tolerance is None else self.tolerance
            allowed = tolerance * largest
            if largest and errors.max() < np.inf:
                share = f", off by {errors.max() / largest:.2g} of the largest value"
        at = [int(each) for each in np.unravel_index(errors.argmax(), errors.shape)]
        text = f"{name}{at} is {found[*at]!s}, not {wanted[*at]!s}{share}"
        excess = errors.max() / allowed if allowed else np.inf
        return Difference(excess, text if excess > 1 else f"at worst, {text}")
