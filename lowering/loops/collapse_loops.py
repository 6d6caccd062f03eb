"""Joins adjacent parallel loops into one, so that threads share all their iterations."""

import math
from collections.abc import Sequence
from contextlib import nullcontext

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.index import Index
from milliner.dialects.navigate import operations
from milliner.dialects.nest import marks
from milliner.dialects.nest.number import Number
from milliner.dialects.nest.scf import (
    ForLoop,
    emit_condition,
    emit_loop,
    facts_at,
    is_pure,
    sole_work,
)
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import IN_PLACE, Replacement, rule
from milliner.lowering.loops.footprint import outside_of

Side = tuple[Index, Index]  # Where a loop starts at the earliest, and how far it goes from there.


@rule("scf.for")
def collapse(operation: ir.Operation) -> Replacement:
    """Parallel loops with nothing between them become one loop over the box that holds them."""
    if marks.PARALLEL not in operation.attributes:
        return None
    loops: list[ForLoop] = []
    sides: list[Side] = []
    loop: ForLoop | None = ForLoop.of(operation)
    while loop and (side := _side(loop, operation)):
        loops, sides = [*loops, loop], [*sides, side]
        loop = _joined_to(loop)
    if len(loops) < 2:
        return None
    lengths = [length for _, length in sides]
    with emit_loop([Index(0)], [_product(lengths)], **loops[0].marks) as position:
        values, guards = {}, []
        steps = _digits(position, lengths)
        for each, (start, length), step in zip(loops, sides, steps, strict=True):
            values[each.counter] = (start + step).emit()
            counter = Index.variable(each.counter)
            box = facts_at(operation).assuming([counter - start, start + length - 1 - counter])
            guards += [condition for condition in each.conditions() if not box.implies(condition)]
        for each in loops[:-1]:
            for child in filter(is_pure, operations(each.body)):
                emit.clone(child, values)
        moved = {old: Index.of(new) for old, new in values.items()}
        guards = [guard.substitute(moved) for guard in guards]
        with emit.when(emit_condition(guards)) if guards else nullcontext():
            emit.clone_body(loops[-1].body, values)
    return []


@rule("scf.for")
def leave_serial(operation: ir.Operation) -> Replacement:
    """A loop that could not be joined runs whole on each thread."""
    if marks.COLLAPSE not in operation.attributes:
        return None
    del operation.attributes[marks.COLLAPSE]
    return IN_PLACE


def _joined_to(loop: ForLoop) -> ForLoop | None:
    work = sole_work(loop.body)
    return ForLoop.of(work) if work and marks.COLLAPSE in work.attributes else None


def _side(loop: ForLoop, outermost: ir.Operation) -> Side | None:
    low, high = facts_at(operations(loop.body)[0]).range(Index.variable(loop.counter))
    ends = [end for end in loop.upper if all(map(outside_of(outermost), end.variables()))]
    if math.isfinite(high):
        ends = [Index(int(high) + 1)]
    return (Index(int(low)), ends[0] - int(low)) if ends and math.isfinite(low) else None


def _number(index: Index) -> Number:
    return Number(index.emit(), ScalarType.index)


def _product(lengths: Sequence[Index]) -> Index:
    total = _number(Index(1))
    for length in lengths:
        total *= _number(length) if length.is_constant else _number(length).binary("max", 0)
    return Index.of(total.value)


def _digits(position: Index, lengths: Sequence[Index]) -> list[Index]:
    digits = []
    for length in reversed(lengths[1:]):
        if length.is_constant:
            digits.append(position % length.constant)
            position //= length.constant
        else:
            digits.append(Index.of(_number(position).binary("rem", _number(length)).value))
            position = Index.of((_number(position) / _number(length)).value)
    return [position, *reversed(digits)]


rule_pass("nest-collapse-loops", "Join adjacent parallel loops.", collapse, leave_serial)
