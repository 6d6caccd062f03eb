"""Cuts each loop marked for it into vectors of the machine's width."""

import math
from collections.abc import Sequence
from contextlib import nullcontext

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.facts import Facts
from milliner.dialects.analysis.index import Index
from milliner.dialects.navigate import defining_op, descendants, operations
from milliner.dialects.nest import marks, ops
from milliner.dialects.nest.accesses import accesses
from milliner.dialects.nest.scf import ForLoop, emit_condition, emit_loop, facts_at, is_pure
from milliner.dialects.program import machine_of
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import IN_PLACE, Replacement, erase, rule
from milliner.lowering.loops.buffers import is_register_tile, temporary
from milliner.lowering.loops.dependence import LoopReduction
from milliner.lowering.loops.footprint import outside_of
from milliner.lowering.loops.lanes import Lanes
from milliner.lowering.loops.unroll import unroll
from milliner.lowering.loops.varying import Varying
from milliner.lowering.loops.widen import Widener, identity, reduce_lanes

_INTERLEAVE = 4  # Enough independent vectors to hide the latency of an addition.
_STRAIGHT = 8  # Up to this many vectors need no loop.
_LONG_BODY = 20  # Past this many operations, the core cannot overlap iterations by itself.
_SHORT = 16


@rule("scf.for")
def vectorize(operation: ir.Operation) -> Replacement:
    """A short loop becomes straight-line vector code; a long one, a vector loop and a tail."""
    if marks.VECTORIZE not in operation.attributes:
        return None
    loop = ForLoop.of(operation)
    varying, machine, trips = Varying(loop.counter), machine_of(operation), loop.trips()
    width = machine.lanes(varying.widest_bytes)
    if width == 1 or not varying.fits_lanes or not loop.is_plain:
        loop.unmark(marks.VECTORIZE)
        if width == 1 and trips is not None and trips <= _SHORT:  # Keeps a tile in registers.
            operation.attributes[marks.UNROLL] = ir.UnitAttr.get()
        return IN_PLACE
    if varying.reductions and (inner := _unrollable_in(operation)):
        unroll(inner)  # Then each of its iterations keeps its own partial results.
        erase(inner.operation)
        return IN_PLACE
    strips = _Strips(loop, varying, width)
    start = loop.lower[0] if len(loop.lower) == 1 else Index.of(operation.operands[0])
    count = Index.of(operation.operands[1]) - start if trips is None else Index(trips)
    interleave = _INTERLEAVE if varying.reductions or varying.has_inner_loop else 1
    if len(varying.values) > _LONG_BODY:
        interleave = 2  # More would run out of registers.
    interleave = max(1, min(interleave, 2 * _INTERLEAVE // max(len(varying.reductions), 1)))
    if trips is not None:
        done = strips.whole(start, count, interleave) if trips > _STRAIGHT * width else Index(0)
        strips.straight(start + done, trips - done.constant)
        return []
    can_mask = machine.has_masked_memory and not varying.may_trap
    most = loop.most_trips()
    if can_mask and (most <= width or (most <= _STRAIGHT * width and _is_on_a_tile(loop))):
        strips.masked(start, start + count, math.ceil(most / width))
        return []
    with emit.when(emit_condition([count - 1])):
        done = strips.whole(start, count, interleave)
        if interleave > 1:
            done += strips.whole(start + done, count - done, 1)
        if can_mask:
            strips.masked(start + done, start + count)
        else:
            with emit_loop([start + done], [start + count]) as counter:
                emit.clone_body(loop.body, {loop.counter: counter.emit()})
    return []


def _is_on_a_tile(loop: ForLoop) -> bool:
    """A tile stays in registers only if its vectors start at fixed places."""
    temps = (each for each in accesses(loop.operation) if defining_op(each.root, ops.Temp.NAME))
    return any(
        is_register_tile([each], [*map(Index, each.root.type.shape)], lambda atom: True)
        for each in temps
        if each.root.type.has_static_shape and loop.counter in Facts(each.subscripts).variables()
    )


def _unrollable_in(operation: ir.Operation) -> ForLoop | None:
    loops = map(ForLoop.of, descendants(operation, "scf.for")[:0:-1])
    return next((x for x in loops if x.has(marks.UNROLL) and x.trips() is not None), None)


class _Strips:
    """Builds stretches of one loop's iterations."""

    def __init__(self, loop: ForLoop, varying: Varying, width: int) -> None:
        self.loop, self.varying, self.width = loop, varying, width

    def straight(self, start: Index, count: int) -> None:
        if count:
            Widener().widen(self.loop.body, self._cut(start, count))

    def masked(self, start: Index, stop: Index, vectors: int = 1) -> None:
        is_sure = facts_at(self.loop.operation).implies(stop - start - 1)
        with nullcontext() if is_sure else emit.when(emit_condition([stop - start - 1])):
            group = self._cut(start, max(vectors, 1) * self.width)
            for lanes in group:
                lanes.mask, lanes.stop = lanes.below(stop), stop
            Widener().widen(self.loop.body, group)

    def whole(self, start: Index, count: Index, interleave: int) -> Index:
        """A loop over as many whole groups of vectors as fit. Returns how far it gets."""
        step = interleave * self.width
        hoisted = list(filter(self._has_fixed_target, self.varying.reductions))
        needs_guard = hoisted and not count.is_constant
        with emit.when(emit_condition([count - step])) if needs_guard else nullcontext():
            group = self._cut(start, step)
            partials = {
                found.store: [_partial(found, lanes) for lanes in group] for found in hoisted
            }
            with emit_loop([Index(0)], [count // step]) as counter:
                vectors, fetched = self._cut(start + counter * step, step), set[object]()
                for lanes in vectors if self.loop.has(marks.FETCH_AHEAD) else ():
                    lanes.fetched = fetched
                Widener(partials).widen(self.loop.body, vectors)
            self._finish(hoisted, partials, group)
        return count // step * step

    def _finish(
        self,
        hoisted: Sequence[LoopReduction],
        partials: dict[ir.Operation, list[ir.Value]],
        group: Sequence[Lanes],
    ) -> None:
        for child in filter(is_pure, operations(self.loop.body)) if hoisted else ():
            if all(map(self._is_invariant, child.operands)):
                emit.clone(child, group[0].scalars)
        for found in hoisted:
            vector, zero = group[0].type_for(found.operand.type), emit.index_constant(0)
            totals = [
                emit.value("vector.load", vector, each, zero) for each in partials[found.store]
            ]
            reduce_lanes(found, group, totals)

    def _cut(self, start: Index, count: int) -> list[Lanes]:
        scalars: dict[ir.Value, ir.Value] = {}
        return [
            Lanes(self.loop.counter, self.varying, scalars, start + at, min(self.width, count - at))
            for at in range(0, count, self.width)
        ]

    def _has_fixed_target(self, found: LoopReduction) -> bool:
        """Whether every iteration updates the same element, which is then stored once."""
        in_body = found.store.block == self.loop.body
        return in_body and all(map(self._is_invariant, found.load.operands))

    def _is_invariant(self, value: ir.Value) -> bool:
        if outside_of(self.loop.operation)(value):
            return True
        source = defining_op(value)
        return (
            source is not None and is_pure(source) and all(map(self._is_invariant, source.operands))
        )


def _partial(found: LoopReduction, lanes: Lanes) -> ir.Value:
    buffer = temporary([Index(lanes.width)], found.operand.type)
    idle = lanes.splat(identity(found.combiner, found.operand.type))
    emit.operation("vector.store", [idle, buffer, emit.index_constant(0)])
    return buffer


rule_pass("nest-vectorize", "Turn the loops that the plan names into vector code.", vectorize)
