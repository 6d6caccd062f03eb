"""Loops and branches read as conditions on indices, and built from them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import Any

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.facts import Facts, equal, negation
from milliner.dialects.analysis.index import Index, emit_extremum, terms_of
from milliner.dialects.navigate import body, defined_within, defining_op, operations
from milliner.dialects.nest import ops
from milliner.dialects.nest.number import PREDICATES, Number
from milliner.dialects.scalar_type import ScalarType

_RELATIONS = {signed: relation for relation, (_, signed, _) in PREDICATES.items()}
_PURE = ("arith.", "math.", "affine.", "memref.dim", "memref.cast", "memref.subview")
_OPPOSITES = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}


@dataclass
class ForLoop:
    """An `scf.for` from the greatest of `lower` to below the least of `upper`."""

    operation: ir.Operation
    counter: ir.Value
    lower: list[Index]
    upper: list[Index]
    step: Index

    @staticmethod
    def of(operation: ir.Operation) -> ForLoop:
        start, stop, step, *_ = operation.operands
        counter = body(operation).arguments[0]
        if not ops.INDEX.accepts(counter.type):
            return ForLoop(operation, counter, [], [], Index.variable(step))
        lower, upper = terms_of(start, "max"), terms_of(stop, "min")
        return ForLoop(operation, counter, lower, upper, Index.of(step))

    @property
    def body(self) -> ir.Block:
        return body(self.operation)

    @property
    def marks(self) -> dict[str, ir.Attribute]:
        return dict(self.operation.attributes)

    def has(self, mark: str) -> bool:
        return mark in self.operation.attributes

    def unmark(self, *marks: str) -> None:
        for mark in filter(self.has, marks):
            del self.operation.attributes[mark]

    def conditions(self) -> list[Index]:
        counter = Index.variable(self.counter)
        found = [counter - low for low in self.lower] + [high - counter - 1 for high in self.upper]
        if self.step.is_constant and self.step.constant > 1 and len(self.lower) == 1:
            found.append(-((counter - self.lower[0]) % self.step.constant))
        return found

    @property
    def is_plain(self) -> bool:
        """Whether it counts in ones and carries no values, as every scheduled loop does."""
        return self.step == Index(1) and not len(self.operation.results)

    def trips(self) -> int | None:
        """The number of iterations, if it is always the same."""
        spans = [high - low for high in self.upper for low in self.lower]
        if self.is_plain and all(span.is_constant for span in spans):
            return max(0, min(span.constant for span in spans))
        return None

    def most_trips(self) -> float:
        facts = facts_at(self.operation)
        spans = (facts.range(high - low)[1] for high in self.upper for low in self.lower)
        return max(0, min(spans, default=math.inf))

    def set_bounds(self, lower: Sequence[Index], upper: Sequence[Index]) -> None:
        with ir.InsertionPoint(self.operation), self.operation.location:
            if list(lower) != self.lower:
                self.operation.operands[0] = emit_extremum(lower, "max")
            if list(upper) != self.upper:
                self.operation.operands[1] = emit_extremum(upper, "min")
        self.lower, self.upper = list(lower), list(upper)


@contextmanager
def emit_loop(lower: Sequence[Index], upper: Sequence[Index], **marks: Any) -> Iterator[Index]:
    """Build the body of a loop, given its counter."""
    with emit.loop(emit_extremum(lower, "max"), emit_extremum(upper, "min"), **marks) as counter:
        yield Index.variable(counter)


def replace_counter(loop: ir.Operation, build: Callable[[Index], ir.Value]) -> None:
    """Let the body of a loop use, in place of its counter, a value that is built from that."""
    counter = body(loop).arguments[0]
    uses = [(use.owner.operation, use.operand_number) for use in counter.uses]
    with ir.InsertionPoint.at_block_begin(body(loop)), loop.location:
        value = build(Index.variable(counter))
    for user, number in uses:
        user.operands[number] = value


def strip_mine(loop: ForLoop, size: int) -> ForLoop:
    """Run `loop` in strips of `size` iterations. Returns the loop over the strips."""
    with ir.InsertionPoint(loop.operation), loop.operation.location:
        start, stop = (Index.of(bound) for bound in loop.operation.operands[:2])
        with emit_loop([Index()], [(stop - start).ceil_divide(size)]) as strip:
            end = ir.InsertionPoint.current.ref_operation
    loop.operation.move_before(end)
    loop.set_bounds([start + strip * size], [start + (strip + 1) * size, stop])
    return ForLoop.of(end.parent)


def emit_condition(conditions: Sequence[Index]) -> ir.Value:
    flags = (Number(each.emit(), ScalarType.index).compare(">=", 0) for each in conditions)
    return reduce(Number.__and__, flags).value


def read_condition(flag: ir.Value, holds: bool = True) -> tuple[list[Index], bool]:
    """What follows if `flag` is `holds`, and whether that is all that it says."""
    if settled := defining_op(flag, "arith.constant"):
        return [Index(-1)] * (bool(settled.attributes["value"].value) != holds), True
    source = defining_op(flag, "arith.cmpi", "arith.andi" if holds else "arith.ori")
    if source is None:
        return [], False
    left, right = source.operands
    if source.name != "arith.cmpi":
        (first, whole), (second, also) = read_condition(left, holds), read_condition(right, holds)
        return first + second, whole and also
    relation = _RELATIONS.get(source.attributes["predicate"].value)
    if relation is None or not ops.INDEX.accepts(left.type):
        return [], False
    difference = Index.of(left) - Index.of(right)
    found = {
        "==": equal(difference, 0),
        "!=": [],
        "<": [negation(difference)],
        "<=": [-difference],
        ">": [difference - 1],
        ">=": [difference],
    }[relation if holds else _OPPOSITES[relation]]
    return found, bool(found)


def entry_conditions(block: ir.Block) -> tuple[list[Index], bool]:
    """What holds on entering `block`, and whether it is entered whenever that holds."""
    owner = block.owner.operation
    if owner.name == "scf.for":
        loop = ForLoop.of(owner)
        return loop.conditions(), loop.is_plain
    if owner.name == "scf.if":
        return read_condition(owner.operands[0], holds=block == body(owner))
    if nest := ops.Nest.match(owner):
        counters = [Index.variable(counter) for counter in block.arguments]
        ends = (Index.of(extent) - 1 for extent in nest.extents)
        return [*counters, *(end - at for end, at in zip(ends, counters, strict=True))], True
    return [], owner.name in (ops.Schedule.NAME, ops.Cached.NAME, "func.func")


def guard_of(nest: ops.Nest) -> list[Index]:
    """Conditions on a nest's counters, and on values from outside it, for it to do anything."""
    block, found = nest.body, []
    while (work := sole_work(block)) and work.name == "scf.if" and not len(work.regions[1].blocks):
        block = body(work)
        found += entry_conditions(block)[0]
    counters = list(nest.body.arguments)

    def is_known(atom: ir.Value) -> bool:
        return atom in counters or not defined_within(atom, nest.operation)

    return [each for each in found if all(map(is_known, each.variables()))]


def is_pure(operation: ir.Operation) -> bool:
    """Whether `operation` only computes its results from its operands."""
    return bool(operation.name.startswith(_PURE))


def sole_work(block: ir.Block) -> ir.Operation | None:
    """The operation of `block` that is not pure, if there is just one before its terminator."""
    work = [each for each in operations(block)[:-1] if not is_pure(each)]
    return work[0] if len(work) == 1 else None


def enclosing_blocks(operation: ir.Operation) -> list[ir.Block]:
    """The blocks around `operation`, from its function's inward."""
    found = []
    while operation.name != "func.func":
        found.append(operation.block)
        operation = operation.parent
    return found[::-1]


def shared_blocks(outer: ir.Operation, inner: Iterable[ir.Operation]) -> list[ir.Block]:
    """The blocks around all of `inner` that are deeper than that of `outer`, outermost first."""
    levels = zip(*map(enclosing_blocks, inner), strict=False)
    return [level[0] for level in levels if len(set(level)) == 1][len(enclosing_blocks(outer)) :]


def facts_at(operation: ir.Operation, known: dict[ir.Block, Facts] | None = None) -> Facts:
    """What the loops and branches around `operation` tell. `known` saves reading them again."""
    known = {} if known is None else known
    facts = Facts()
    for block in enclosing_blocks(operation):
        if block not in known:
            known[block] = facts.assuming(entry_conditions(block)[0])
        facts = known[block]
    return facts


def always_reached(operation: ir.Operation) -> bool:
    """Whether `operation` runs at every point that `facts_at` allows."""
    return all(entry_conditions(block)[1] for block in enclosing_blocks(operation))
