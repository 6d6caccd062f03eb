"""Finding the first pass, and the rule in it, that changes what a graph computes."""

import tempfile
from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from milliner.dialects.errors import InputError, MillinerError
from milliner.dialects.es.graph import Graph
from milliner.dialects.es.interpreter import interpret
from milliner.dialects.es.numerics import is_float, wide
from milliner.dialects.es.ops import IndexOutOfRangeError
from milliner.dialects.es.types import Array
from milliner.package.array_layout import in_type
from milliner.package.call import CallError
from milliner.package.loader import load
from milliner.package.package import Package
from milliner.pipeline import Pipeline
from milliner.pipeline.standard import OPTIONAL, STANDARD
from milliner.tools.call_inputs import read_values
from milliner.tuning.mismatch import TOLERANCES

_LEAVES_GRAPHS = "es-to-nest"  # NumPy can run the IR until this pass.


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
    """A graph, some inputs, and the results that NumPy gives before any pass."""

    def __init__(self, graph: Graph, inputs: Sequence[Array], tolerance: float | None) -> None:
        self.graph, self.inputs, self.tolerance = graph, inputs, tolerance
        self.wanted = interpret(graph.program, inputs)

    def difference(self, pipeline: Pipeline) -> Difference:
        """Compile, or if the pipeline stops at a graph, interpret."""
        if _LEAVES_GRAPHS in pipeline.passes:
            return self._judge(lambda: self._compiled(pipeline))
        return self._judge(lambda: interpret(pipeline.run(self.graph), self.inputs))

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
        difference = self.difference(partial := through(count))
        culprit = f"pass '{steps[count - 1]}'"
        if count == lowering + 1:
            culprit += ", or a later pass that no program can do without,"
        elif rule := self._guilty_rule(partial, count - 1):
            culprit += f", by its rule '{rule}',"
        return f"{culprit} is the first to change a result: {difference}"

    def _first_change(self, pipeline: Pipeline) -> int | None:
        """How many of these passes on graphs it takes to change a result."""
        program = pipeline.with_passes([]).run(self.graph)
        text = program.text()
        for count, step in enumerate(pipeline, 1):
            before, text = text, pipeline.with_passes([step]).run(program).text()
            if text != before and not self._judge(lambda: interpret(program, self.inputs)).is_small:
                return count
        return None

    def _guilty_rule(self, pipeline: Pipeline, position: int) -> str | None:
        """A rule of one pass without which the results are right."""
        for name in pipeline.report.passes[position].fired:
            with suppress(MillinerError):  # Some rules are needed to compile at all.
                if self.difference(pipeline.with_passes(pipeline).disable(name)).is_small:
                    return name
        return None

    def _compiled(self, pipeline: Pipeline) -> Sequence[Array]:
        package = Package()
        function = package.add(self.graph)
        with tempfile.TemporaryDirectory() as folder:
            dynamic = Package.Format.HAT_DYNAMIC
            package.build("verify", dynamic, output_dir=folder, pipeline=pipeline)
            results = load(Path(folder) / "verify.hat")[function.name](*self.inputs)
        return results if isinstance(results, tuple) else (results,)

    def _judge(self, compute: Callable[[], Sequence[Array]]) -> Difference:
        try:
            outputs = zip(self.graph.outputs, compute(), self.wanted, strict=True)
        except (CallError, IndexOutOfRangeError) as error:
            return Difference(np.inf, f"the call fails: {error}")
        differences = [self._compare(each.name, found, wanted) for each, found, wanted in outputs]
        return max(differences, key=lambda each: each.excess)

    def _compare(self, name: str, found: Array, wanted: Array) -> Difference:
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


def example_inputs(graph: Graph, given: Sequence[str], seed: int) -> list[Array]:
    """Floats are normal. Integers are 0 or 1, which suits most masks and indices."""
    values = [pair for text in given for pair in read_values(text)]
    named = {name: array for name, array in values if name}
    names = [each.name for each in graph.inputs]
    free, unnamed = [x for x in names if x not in named], [x for name, x in values if not name]
    if unknown := named.keys() - set(names):
        raise InputError(f"there is no input '{min(unknown)}'; it takes {', '.join(names)}")
    if len(unnamed) > len(free) or len(named) + len(unnamed) < len(values):
        raise InputError("too many inputs were given, or one was given twice")
    named |= dict(zip(free, unnamed, strict=False))
    rng, inputs = np.random.default_rng(seed), []
    for each in graph.inputs:
        shape, dtype = tuple(map(int, each.shape)), each.dtype.numpy
        random = rng.standard_normal(shape) if each.dtype.is_float else rng.integers(0, 2, shape)
        array = in_type(named.get(each.name, np.asarray(random).astype(dtype)), dtype)
        inputs.append(np.array(array, dtype if array.ndim == 0 else None, order="C"))
    return inputs
