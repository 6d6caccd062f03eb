"""Lets threads and lanes share a loop that only reduces: each gets partial results of its own.

A loop is cut into the same parts however many threads run, and their results are combined in
order, so the answer is the same on every run.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.facts import Facts
from milliner.dialects.analysis.index import Index
from milliner.dialects.attributes import lookup
from milliner.dialects.navigate import ancestors, defined_within, defining_op, descendants
from milliner.dialects.nest import marks
from milliner.dialects.nest.accesses import LOAD, STORE, Access, accesses, axis_size
from milliner.dialects.nest.number import Number
from milliner.dialects.nest.scf import ForLoop, emit_condition, emit_loop
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.loops.buffers import temporary
from milliner.lowering.loops.dependence import LoopReduction, carried_by, local_to, sole_combiner
from milliner.lowering.loops.footprint import Span, footprint, outside_of, volume
from milliner.lowering.loops.varying import Varying
from milliner.lowering.loops.widen import identity

_MOST_RESULTS = 2**22

_MOST_PARTS, _PARTS_PER_THREAD = 64, 4
_LEAST_PART, _UNKNOWN_TRIPS = 2**16, 1024  # Iterations of the innermost loop.
_WHOLE_VECTORS = 64  # Iterations.
_COPIES = 4  # Of a histogram, so that an update seldom waits for the one before it.


@dataclass
class Reduced:
    """A buffer that a loop only updates, and always by one `combiner`."""

    found: list[Access]
    combiner: str
    box: list[Span]

    @property
    def rounds(self) -> bool:
        return self.combiner in ("arith.addf", "arith.mulf")

    def private(self, *leading: int) -> ir.Value:
        """A buffer for so many copies of the box."""
        root = self.found[0].root
        return temporary([*map(Index, leading), *self._shape()], root.type.element_type)

    def redirect(self, buffer: ir.Value, *leading: Index) -> None:
        """Start the partial results in `buffer`, and let the updates go there."""
        idle = identity(self.combiner, buffer.type.element_type)
        counts = buffer.type.shape[: len(leading)]
        _sweep(
            [([Index()], [size]) for size in (*map(Index, counts), *self._shape())],
            lambda *at: _store(idle, buffer, at),
        )
        for access in self.found:
            old, moved = access.operation, zip(access.subscripts, self.box, strict=True)
            with ir.InsertionPoint(old), old.location:
                at = [each.emit() for each in (*leading, *(x - span.origin for x, span in moved))]
                operands = [*list(old.operands)[: access.writes], buffer, *at]
                new = emit.operation(old.name, operands, old.results.types, **dict(old.attributes))
            if not access.writes:
                old.result.replace_all_uses_with(new.result)
            old.erase()

    def copy(self, source: ir.Value, target: ir.Value, part: Index) -> None:
        _sweep(
            [([Index()], [size]) for size in self._shape()],
            lambda *at: _store(_load(source, at), target, [part, *at]),
        )

    def merge(self, partials: ir.Value, count: Index) -> None:
        """Combine each copy in turn with the buffer. The box may reach outside that."""
        root = self.found[0].root
        limits = [([Index()], [count])] + [
            ([Index(), -span.origin], [size, axis_size(root, axis) - span.origin])
            for axis, (span, size) in enumerate(zip(self.box, self._shape(), strict=True))
        ]

        def combine(part: Index, *at: Index) -> None:
            place = [x + span.origin for x, span in zip(at, self.box, strict=True)]
            old, new = _load(root, place), _load(partials, [part, *at])
            _store(emit.value(self.combiner, old.type, old, new), root, place)

        _sweep(limits, combine, in_vectors=bool(self.box))

    def _shape(self) -> list[Index]:
        root, spans = self.found[0].root, enumerate(self.box)
        return [axis_size(root, n) if x.extent is None else Index(x.extent) for n, x in spans]


def reduced_by(loop: ForLoop) -> list[Reduced]:
    """The buffers in which its iterations meet; none, unless all that they do there is reduce."""
    is_local, groups = local_to(loop.operation), dict[ir.Value, list[Access]]()
    for access in accesses(loop.operation):
        if not is_local(access.root):
            groups.setdefault(access.root, []).append(access)
    shared = [found for found in groups.values() if carried_by(loop, found)]
    combiners = [sole_combiner(found) for found in shared]
    return [
        Reduced(found, combiner, footprint(found, outside_of(loop.operation)))
        for found, combiner in zip(shared, combiners, strict=True)
        if combiner and all(combiners)
    ]


def share_among_threads(loop: ForLoop, reduced: Sequence[Reduced]) -> bool:
    """Run a parallel loop in parts, unless their results would be too many."""
    largest = max(volume(each.box) for each in reduced)
    threads = lookup(loop.operation, marks.PARALLEL, marks.Sharing).max_threads
    most = _PARTS_PER_THREAD * threads if threads else _MOST_PARTS
    parts = int(min(most, _MOST_RESULTS / largest if largest < math.inf else most / 4))
    if parts < 2 or _is_within(loop, marks.PARALLEL, marks.COLLAPSE, marks.VECTORIZE):
        return False
    unit, operation = _WHOLE_VECTORS if loop.has(marks.VECTORIZE) else 1, loop.operation
    with ir.InsertionPoint(operation), operation.location:
        start, stop = (Index.of(bound) for bound in operation.operands[:2])
        units, count = _cut((stop - start).ceil_divide(unit), parts, _fewest(loop) // unit)
        parts = count.constant if count.is_constant else parts
        with emit.when(emit_condition([stop - start - 1])):
            partials = [each.private(parts) for each in reduced]
            sharing = {
                marks.PARALLEL: loop.marks[marks.PARALLEL],
                marks.INDEPENDENT: ir.UnitAttr.get(),
            }
            with emit_loop([Index()], [count], **sharing) as part:
                first = start + _product(part, units) * unit
                own = [each.private() for each in reduced]
                for each, buffer in zip(reduced, own, strict=True):
                    each.redirect(buffer)
                operation.move_before(ir.InsertionPoint.current.ref_operation)
                for each, buffer, shared in zip(reduced, own, partials, strict=True):
                    each.copy(buffer, shared, part)
            for each, shared in zip(reduced, partials, strict=True):
                each.merge(shared, count)
    loop.set_bounds([first], [first + units * unit, stop])
    loop.unmark(marks.PARALLEL, marks.UNROLL, marks.UNROLL_BELOW)
    return True


def share_among_lanes(loop: ForLoop, reduced: Sequence[Reduced]) -> bool:
    """Where the data says which element to update, the lanes of a vector take turns at it."""
    varying = Varying(loop.counter)

    def is_scattered(each: Reduced) -> bool:
        atoms = (x for access in each.found for at in access.subscripts for x in at.variables())
        return any(defining_op(atom) and atom in varying for atom in atoms)

    def is_fixed(each: Reduced) -> bool:
        stores = [LoopReduction.around(x.operation) for x in each.found if x.writes]
        return len(stores) == 1 and all(x and varying.reduces_lanes(x) for x in stores)

    scattered = [each for each in reduced if not is_fixed(each)]
    if varying.has_inner_loop or not all(map(is_scattered, scattered)):
        return False
    threaded = [x for x in ancestors(loop.operation) if marks.PARALLEL in x.attributes]
    for each in scattered:
        for access in each.found:
            if access.writes:
                access.operation.attributes[marks.IN_TURN] = ir.UnitAttr.get()
        is_own = all(defined_within(each.found[0].root, x) for x in threaded)
        if is_own and 2 * _COPIES * volume(each.box) <= min(loop.most_trips(), 2**16):
            start, stop = (Index.of(bound) for bound in loop.operation.operands[:2])
            here = ir.InsertionPoint(loop.operation)
            with here, loop.operation.location, emit.when(emit_condition([stop - start - 1])):
                copies = each.private(_COPIES)
                each.redirect(copies, (Index.variable(loop.counter) - start) % _COPIES)
                loop.operation.move_before(ir.InsertionPoint.current.ref_operation)
                each.merge(copies, Index(_COPIES))
    return True


def _cut(total: Index, most: int, fewest: int) -> tuple[Index, Index]:
    """The length and the number of parts. At run time, a short loop is left in one."""
    if total.is_constant:
        length = max(1, math.ceil(total.constant / most))
        return Index(length), Index(max(1, math.ceil(total.constant / length)))
    whole, even = (Number(x.emit(), ScalarType.index) for x in (total, total.ceil_divide(most)))
    size = even.binary("max", max(fewest, 1))
    return Index.variable(size.value), Index.variable(((whole + size - 1) / size).value)


def _fewest(loop: ForLoop) -> int:
    """About so many iterations are worth a thread."""
    inner = (ForLoop.of(each).most_trips() for each in descendants(loop.operation, "scf.for")[1:])
    return int(_LEAST_PART / max(1, math.prod(min(trips, _UNKNOWN_TRIPS) for trips in inner)))


def _is_within(loop: ForLoop, *wanted: str) -> bool:
    return any(mark in each.attributes for each in ancestors(loop.operation) for mark in wanted)


def _product(left: Index, right: Index) -> Index:
    if right.is_constant:
        return left * right.constant
    factors = [Number(each.emit(), ScalarType.index) for each in (left, right)]
    return Index.variable((factors[0] * factors[1]).value)


def _sweep(
    limits: Sequence[tuple[list[Index], list[Index]]],
    visit: Callable[..., None],
    in_vectors: bool = True,
) -> None:
    lanes = dict.fromkeys([marks.VECTORIZE, marks.INDEPENDENT] * in_vectors, ir.UnitAttr.get())
    with ExitStack() as stack:
        point: list[Index] = []
        for lower, upper in limits:
            bounds = Facts().tightest(lower, "max"), Facts().tightest(upper, "min")
            is_last = len(point) == len(limits) - 1
            point.append(stack.enter_context(emit_loop(*bounds, **(lanes if is_last else {}))))
        visit(*point)


def _load(buffer: ir.Value, at: Iterable[Index]) -> ir.Value:
    return emit.value(LOAD, buffer.type.element_type, buffer, *(each.emit() for each in at))


def _store(value: ir.Value, buffer: ir.Value, at: Iterable[Index]) -> None:
    emit.operation(STORE, [value, buffer, *(each.emit() for each in at)])
