"""Gives each cache its buffer, the loops that fill and drain it, and its accesses."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.facts import Facts
from milliner.dialects.analysis.index import Index
from milliner.dialects.attributes import decode, encode
from milliner.dialects.locations import warn
from milliner.dialects.navigate import ancestors, defined_within, defining_op, descendants
from milliner.dialects.nest import marks, ops
from milliner.dialects.nest.accesses import STORE, Access, buffer_name
from milliner.dialects.nest.loop_tree import Statement, scan
from milliner.dialects.nest.number import Number
from milliner.dialects.nest.scf import ForLoop, facts_at
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import Replacement, rule
from milliner.lowering.loops.buffers import is_register_tile, plan_sweep, redirect, temporary
from milliner.lowering.loops.cache_layout import CacheLayout
from milliner.lowering.loops.dependence import sole_combiner
from milliner.lowering.loops.emit_tree import emit_tree
from milliner.lowering.loops.footprint import outside_of
from milliner.lowering.loops.place_caches import accesses_to
from milliner.lowering.loops.sink_temporaries import start_from_zero
from milliner.lowering.loops.widen import identity

_WORTH_PREFETCHING = 32  # With fewer updates, a prefetch would arrive too late.


@dataclass(frozen=True)
class _Request:
    """The attributes of `nest.cache` that are still to be met."""

    axes: Sequence[int] | None = None
    source: ScalarType | None = None
    element: ScalarType | None = None
    thrifty: bool = False
    double_buffer: bool = False
    vectorize: bool = True


@dataclass
class Copier:
    """Moves elements between an array and a buffer that holds them in `layout`."""

    array: ir.Value
    buffer: ir.Value
    layout: CacheLayout
    array_type: ScalarType
    buffer_type: ScalarType

    def fill(self, facts: Facts, statement: Statement | None = None) -> None:
        def copy(inner: list[ir.Value], outer: list[ir.Value]) -> None:
            loaded = Number.load(self.array, outer, self.array_type)
            loaded.cast(self.buffer_type).store(self.buffer, inner)

        self._sweep(statement or self.layout.statement(), facts, copy)

    def drain(self, facts: Facts, combiner: str | None = None) -> None:
        """Store the buffer's elements in the array, or with a `combiner`, reduce them into it."""

        def copy(inner: list[ir.Value], outer: list[ir.Value]) -> None:
            old = Number.load(self.array, outer, self.array_type).value if combiner else None
            new = Number.load(self.buffer, inner, self.buffer_type).cast(self.array_type).value
            stored = emit.value(combiner, new.type, old, new) if combiner else new
            emit.operation(STORE, [stored, self.array, *outer])

        self._sweep(self.layout.statement(), facts, copy)

    def clear(self, facts: Facts, combiner: str, *, fetch: bool) -> None:
        """Start a tile of partial results. With `fetch`, prefetch their destinations."""
        last = self.layout.axes[-1:]
        width = last[0].extent.constant if last else 1
        reach = [sum(map(each.coefficient, last)) * (width - 1) for each in self.layout.source]

        def start(inner: list[ir.Value], outer: list[ir.Value]) -> None:
            nothing = identity(combiner, self.buffer.type.element_type)
            emit.operation(STORE, [nothing, self.buffer, *inner])
            if fetch:
                emit.prefetch(self.array, *outer)
                ends = (Index.of(at) + step for at, step in zip(outer, reach, strict=True))
                emit.prefetch(self.array, *(end.emit() for end in ends))

        self._sweep(self.layout.statement(), facts, start)

    def serve(self, found: Sequence[Access], slot: Sequence[Index] = ()) -> None:
        """Point the accesses at the buffer."""
        positions = [[*slot, *position] for position in self.layout.positions]
        redirect(found, self.buffer, positions, self.array_type, self.buffer_type)

    def _sweep(self, statement: Statement, facts: Facts, copy: Callable[..., None]) -> None:
        rank = self.buffer.type.rank
        tree = scan(self.layout.copy_order(self.array), [statement], facts)
        emit_tree(tree, lambda _, point: copy(point[:rank], point[rank:]))


@rule(ops.Cached)
def fill_cache(cached: ops.Cached) -> Replacement:
    """Inner caches go first, so that an outer one serves their copy loops."""
    inner = descendants(cached.operation, ops.Cached.NAME)[1:]
    if cached.packed or any(each.operands[0] == cached.array for each in inner):
        return None
    found = accesses_to(cached.array, cached.operation)
    if not all(access.is_direct for access in found):
        name = buffer_name(cached.array)
        warn(cached.operation.location, f"{name} is not cached: a call or a view needs it in place")
    elif found:
        _cache(cached, found, decode(cached.request, _Request))
    emit.inline_body(cached.operation)
    return []


def _cache(cached: ops.Cached, found: list[Access], request: _Request) -> None:
    array, layout = cached.array, CacheLayout.choose(cached, found, request.axes)
    own, held = (_stored_as(each, array) for each in (request.source, request.element))
    if request.thrifty and own is held and layout.is_contiguous_in(array):
        return
    in_registers = is_register_tile(found, layout.shape, outside_of(cached.operation))
    sweep = layout.copy_order(array)
    if request.vectorize and layout.interleaves(array):
        plan_sweep([sweep.pop()], unroll=True, vectorize=False)
    plan_sweep(sweep, unroll=in_registers, vectorize=request.vectorize)
    facts = facts_at(cached.operation)
    if request.double_buffer and (loop := _loop_to_run_ahead_in(cached, layout)):
        with ir.InsertionPoint(loop.operation):
            buffer = _buffer_for(array, [Index(2), *layout.shape], held)
            copier = Copier(array, buffer, layout, own, held)
            first = Index.of(loop.operation.operands[0])
            copier.fill(facts_at(loop.operation), _for_iteration(first, loop, layout))
        counter = Index.variable(loop.counter)
        copier.fill(facts, _for_iteration(counter + 1, loop, layout))
        copier.serve(found, [counter % 2])
        return
    copier = Copier(array, _buffer_for(array, layout.shape, held), layout, own, held)
    combiner = _only_updated_by(found) if in_registers and own is held else None
    if combiner:
        is_far = defining_op(array) is None and _runs_of(found[0], cached) >= _WORTH_PREFETCHING
        copier.clear(facts, combiner, fetch=is_far)
    else:
        copier.fill(facts)
    if any(access.writes for access in found):
        with emit.inside(cached.body):
            copier.drain(facts, combiner)
    copier.serve(found)


def _buffer_for(array: ir.Value, shape: Sequence[Index], dtype: ScalarType) -> ir.Value:
    buffer = temporary(shape, dtype.in_memory)
    buffer.owner.attributes[marks.NAME] = encode(f"the cache of {buffer_name(array)}")
    return buffer


def _only_updated_by(found: Sequence[Access]) -> str | None:
    """The op that combines all the updates of an array, whose cache then needs no fill."""
    return None if marks.is_precise(found[0].operation) else sole_combiner(found)


def _runs_of(access: Access, cached: ops.Cached) -> float:
    """How often, at most, an access comes back to an element of its register tile."""
    around = takewhile(lambda each: each != cached.operation, ancestors(access.operation))
    loops = [ForLoop.of(each) for each in around if each.name == "scf.for"]
    moving = Facts(access.subscripts).variables()
    return math.prod(x.most_trips() for x in loops if x.counter not in moving)


def _stored_as(dtype: ScalarType | None, array: ir.Value) -> ScalarType:
    if dtype is ScalarType.bool:
        return ScalarType.uint8
    return dtype or ScalarType.from_mlir(array.type.element_type)


def _loop_to_run_ahead_in(cached: ops.Cached, layout: CacheLayout) -> ForLoop | None:
    """The serial loop directly around a cache, if its next iteration's box is known in advance."""
    parent = cached.operation.parent
    while parent.name == ops.Cached.NAME and parent.operands[0] != cached.array:
        parent = parent.parent
    if parent.name != "scf.for":
        return None
    loop, is_outside = ForLoop.of(parent), outside_of(parent)
    needed = Facts([*layout.source, *layout.conditions]).variables()
    known = all(is_outside(a) or a in layout.axes or a == loop.counter for a in needed)
    sized = all(map(is_outside, Facts(layout.shape).variables()))
    shared = any(map(loop.has, (marks.PARALLEL, marks.COLLAPSE, marks.VECTORIZE)))
    changes = defined_within(cached.array, parent) or any(
        access.writes for access in accesses_to(cached.array, parent)
    )
    return loop if loop.is_plain and known and sized and not shared and not changes else None


def _for_iteration(iteration: Index, loop: ForLoop, layout: CacheLayout) -> Statement:
    """The fill that serves `iteration` of `loop`, if there is one, into its half of the buffer."""
    fill = layout.statement()
    return replace(
        fill,
        indices=(Index.variable(loop.counter) % 2, *fill.indices),
        conditions=(*loop.conditions(), *fill.conditions),
    ).substitute({loop.counter: iteration})


rule_pass(
    "nest-fill-caches", "Turn caches into temporaries and copy loops.", fill_cache, start_from_zero
)
