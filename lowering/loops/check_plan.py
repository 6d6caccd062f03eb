"""Drops, with a warning, each part of a plan that would change the result.

A loop that only reduces keeps its threads and lanes, by partial results.
"""

import math
from collections.abc import Sequence

from mlir import ir

from milliner.dialects.errors import InputError
from milliner.dialects.locations import describe, warn
from milliner.dialects.navigate import blocks, descendants, operations
from milliner.dialects.nest import marks
from milliner.dialects.nest.accesses import Access
from milliner.dialects.nest.scf import ForLoop, strip_mine
from milliner.dialects.program import machine_of
from milliner.lowering.framework.passes import module_pass
from milliner.lowering.loops.dependence import LoopReduction, carried_by, is_one_reduction
from milliner.lowering.loops.partial_results import (
    Reduced,
    reduced_by,
    share_among_lanes,
    share_among_threads,
)
from milliner.lowering.loops.varying import Varying

MAX_UNROLLED_OPS = 50_000

_LONGEST_STRIP, _FEWEST_STRIPS = 32, 16  # The first is in vectors.


@module_pass("nest-check-plan")
def check_plan(module: ir.Operation) -> None:
    """Run serially the loops that would race, and refuse to unroll past the limit."""
    for loop in map(ForLoop.of, descendants(module, "scf.for")):
        if not loop.is_plain:
            loop.unmark(marks.PARALLEL, marks.COLLAPSE, marks.VECTORIZE, marks.UNROLL)
        if loop.has(marks.PARALLEL) or loop.has(marks.COLLAPSE):
            _check_parallel(loop)
        if loop.has(marks.VECTORIZE):
            _check_vectorize(loop)
    _unrolled_size(module)


def _check_parallel(loop: ForLoop) -> None:
    if not loop.has(marks.INDEPENDENT) and (race := carried_by(loop)):
        reason, reduced = _explain(*race), reduced_by(loop) if loop.has(marks.PARALLEL) else []
        if _keeps_order(loop, reduced) or (reduced and share_among_threads(loop, reduced)):
            for inner in map(ForLoop.of, descendants(loop.operation, "scf.for")):
                inner.unmark(marks.PARALLEL, marks.COLLAPSE)
            return
        warn(loop.operation.location, f"this loop runs on one thread: {reason}")
        loop.unmark(marks.PARALLEL, marks.COLLAPSE)
        return
    loop.unmark(marks.UNROLL, marks.UNROLL_BELOW)
    loop.operation.attributes[marks.INDEPENDENT] = ir.UnitAttr.get()
    if loop.has(marks.VECTORIZE):
        _share_vectors(loop)


def _keeps_order(loop: ForLoop, reduced: Sequence[Reduced]) -> bool:
    """Whether it was asked that its sums be formed as written."""
    return marks.is_precise(loop.operation) and any(each.rounds for each in reduced)


def _share_vectors(loop: ForLoop) -> None:
    """Threads take strips of whole vectors."""
    lanes = machine_of(loop.operation).lanes(Varying(loop.counter).widest_bytes)
    vectors = max(1, int(min(_LONGEST_STRIP, loop.most_trips() / lanes / _FEWEST_STRIPS)))
    strips = strip_mine(loop, vectors * lanes)
    for mark, value in loop.marks.items():
        if mark != marks.VECTORIZE:
            strips.operation.attributes[mark] = value
    loop.unmark(marks.PARALLEL, marks.COLLAPSE)


def _check_vectorize(loop: ForLoop) -> None:
    inner = descendants(loop.operation, "scf.for")[1:]
    if any(marks.VECTORIZE in each.attributes for each in inner):
        loop.unmark(marks.VECTORIZE)  # Only the innermost is vectorized.
        if loop.most_trips() * _unrolled_size(loop.operation) <= 2048:
            loop.operation.attributes[marks.UNROLL] = ir.UnitAttr.get()
        return
    varying = Varying(loop.counter)
    precise = marks.is_precise(loop.operation)

    def reduces_lanes(first: Access, second: Access) -> bool:
        found = LoopReduction.around(first.operation)
        return bool(found and varying.reduces_lanes(found)) and is_one_reduction(first, second)

    if not loop.has(marks.INDEPENDENT) and (race := carried_by(loop, harmless=reduces_lanes)):
        reason, reduced = _explain(*race), reduced_by(loop)
        if _keeps_order(loop, reduced):
            loop.unmark(marks.VECTORIZE)
        elif reduced and share_among_lanes(loop, reduced):
            loop.unmark(marks.UNROLL)
        else:
            warn(loop.operation.location, f"this loop is not vectorized: {reason}")
            loop.unmark(marks.VECTORIZE)
    elif precise and any(r.combiner in ("arith.addf", "arith.mulf") for r in varying.reductions):
        loop.unmark(marks.VECTORIZE)
    else:
        loop.unmark(marks.UNROLL)


def _explain(first: Access, second: Access) -> str:
    other = "itself" if first is second else second.describe()
    return f"{first.describe()} may meet {other} on one element in another iteration"


def _unrolled_size(operation: ir.Operation) -> int:
    """How many operations this one becomes."""
    if not len(operation.regions):
        return 1
    size = sum(_unrolled_size(child) for block in blocks(operation) for child in operations(block))
    if marks.UNROLL not in operation.attributes:
        return size
    loop = ForLoop.of(operation)
    trips = loop.most_trips()
    if trips == math.inf:
        warn(operation.location, "this loop is not unrolled: its length is known only at run time")
        loop.unmark(marks.UNROLL)
        return size
    if size * trips > MAX_UNROLLED_OPS:
        raise InputError(
            f"unrolling this loop {trips} times would make about {size * trips:,} operations, and "
            f"the limit is {MAX_UNROLLED_OPS:,}; split it and unroll only the inner loop",
            describe(operation.location),
        )
    return size * int(trips)
