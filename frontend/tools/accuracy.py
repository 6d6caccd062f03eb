"""What a lower precision costs a model: at each output, and layer by layer."""

import math
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from milliner.dialects.errors import MillinerError
from milliner.dialects.es.graph import Graph
from milliner.dialects.es.interpreter import interpret
from milliner.dialects.es.numerics import is_float
from milliner.dialects.es.types import Array
from milliner.dialects.text import printable
from milliner.lowering.precision.probes import add_switch
from milliner.precision.request import Request
from milliner.precision.running import compiled
from milliner.tools.bisection import Verifier

_LISTED_NODES = 5
# One code that rounds the other way changes many that follow, so compiled code and NumPy differ
# by as much as the rounding costs. Only an error that is large, and far above NumPy's, is a fault.
_FAULT, _FAULT_OVER_NUMPY = 0.05, 10


@dataclass(frozen=True)
class Loss:
    """How an output differs from what it should be, over all the examples."""

    error: float  # The norm of the difference, as a share of that of the output.
    worst: float  # The largest difference, as a share of the largest value.
    cosine: float

    @staticmethod
    def between(found: Sequence[Array], wanted: Sequence[Array]) -> "Loss":
        """Integers lose the share of them that differ."""
        if [each.shape for each in found] != [each.shape for each in wanted]:
            return Loss(math.inf, math.inf, math.nan)
        a, b = (np.concatenate([each.ravel() for each in x]) for x in (found, wanted))
        if not is_float(b):
            return Loss(share := np.count_nonzero(a != b) / max(a.size, 1), share, math.nan)
        a, b = a.astype(np.float64), b.astype(np.float64)
        counted = np.isfinite(b) | ((a != b) & ((a == a) | (b == b)))  # Not what is rightly so.
        if (a == b)[counted].all():
            return Loss(0, 0, 1)
        a, b = a[counted], b[counted]
        with np.errstate(all="ignore"):
            error, worst = np.sqrt((a - b) @ (a - b) / (b @ b)), abs(a - b).max() / abs(b).max()
            cosine = a @ b / np.sqrt((a @ a) * (b @ b))
        return Loss(error, worst, cosine) if error < math.inf else Loss(math.inf, math.inf, cosine)


def report(
    graph: Graph, request: Request, examples: Sequence[Sequence[Array]], tolerance: float | None
) -> None:
    """Raises if an output's worst element is off by more than `tolerance`."""
    examples, wanted = zip(*Verifier(graph, examples, None).cases, strict=True)
    lowered = Graph(graph.name, graph.program.copy())
    count = request.apply(lowered.program)
    losses = _losses([*map(compiled(lowered, request.pipeline), examples)], wanted)
    print(f"{graph.name}: {request.precision} in {count} layer(s), against the float model")
    print(f"{'error':>9} {'worst':>9} {'cosine':>10}  output")
    for output, loss in zip(graph.outputs, losses, strict=True):
        cosine = "-" if math.isnan(loss.cosine) else f"{loss.cosine:.7f}"
        print(f"{loss.error:9.2e} {loss.worst:9.2e} {cosine:>10}  {printable(output.name)}")
    _require_sound(lowered, request, examples, wanted, losses)
    if count and (worst := [*_worst_nodes(graph, request, examples[0])]):
        print("\nThe nodes that lose most, each rounded alone:")
        for name, error in worst:
            print(f"{error:9.2e}  --keep {shlex.quote(printable(name))}")
    for output, loss in zip(graph.outputs, losses, strict=True):
        if tolerance is not None and loss.worst > tolerance:
            raise MillinerError(f"{output.name} is off by {loss.worst:.2g}, over the tolerance")


def _losses(found: Sequence[Sequence[Array]], wanted: Sequence[Sequence[Array]]) -> list[Loss]:
    return [*map(Loss.between, zip(*found, strict=True), zip(*wanted, strict=True))]


def _require_sound(
    lowered: Graph,
    request: Request,
    examples: Sequence[Sequence[Array]],
    wanted: Sequence[Sequence[Array]],
    losses: Sequence[Loss],
) -> None:
    suspects = [
        number
        for number, output in enumerate(lowered.outputs)
        if output.dtype.is_float and losses[number].error > _FAULT
    ]
    if not suspects:
        return
    meant = _losses([interpret(lowered.program, inputs) for inputs in examples], wanted)
    if any(losses[n].error > _FAULT_OVER_NUMPY * meant[n].error for n in suspects):
        trial = Verifier(lowered, examples, _FAULT)
        if not trial.difference(request.pipeline).is_small:
            raise MillinerError(trial.explain(request.pipeline))


def _worst_nodes(
    graph: Graph, request: Request, inputs: Sequence[Array]
) -> Iterator[tuple[str, float]]:
    """One library rounds whichever layer a call names, and is called once for each."""
    request.prepare(program := graph.program.copy())
    with program.active():
        (function,) = program.functions().values()
        images, ranges = request.calibrated(program, function)
        seen = {each.value: ranges[each.measured] for each in images if each.measured in ranges}
        layers = request.layers(function)
        names = [layer.name for layer in layers]
        add_switch(function, layers, request.precision, seen)
    run, squares = compiled(Graph(graph.name, program), request.pipeline), Counter[str]()
    exact = run([*inputs, np.array(-1)])
    for number, name in enumerate(names):
        losses = _losses([run([*inputs, np.array(number)])], [exact])
        squares.update({name: max(loss.error for loss in losses) ** 2})
    return ((name, square**0.5) for name, square in squares.most_common(_LISTED_NODES) if square)
