"""Separates full tiles from partial ones, so that unrolled and vector loops have fixed lengths.

The limit of such a loop, say `min(16, n - 16 * tile)`, is settled in the outermost block that
knows `tile`: the rest of that block is copied, once for each length. Partial tiles of too many
lengths share one copy, whose loops stay loops.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.facts import Facts
from milliner.dialects.analysis.index import Atom, Index
from milliner.dialects.attributes import lookup
from milliner.dialects.navigate import blocks, defining_op, descendants, functions_in, operations
from milliner.dialects.nest import marks, ops
from milliner.dialects.nest.accesses import STORE, accesses
from milliner.dialects.nest.scf import (
    ForLoop,
    emit_condition,
    enclosing_blocks,
    entry_conditions,
    read_condition,
)
from milliner.dialects.program import machine_of
from milliner.lowering.framework.passes import module_pass
from milliner.lowering.loops.buffers import counts
from milliner.lowering.loops.dependence import LoopReduction
from milliner.lowering.loops.footprint import visible_in
from milliner.lowering.loops.unroll import unroll
from milliner.lowering.loops.varying import Varying

_MAX_COPIES = 48  # In one function.
_MAX_PARTIAL_LENGTHS = 2
_MAX_VECTOR_TILE = 128  # A longer vector loop does as well with a tail of any length.
_RIGID = (marks.UNROLL, marks.VECTORIZE, marks.UNROLL_BELOW)  # These need a fixed length.


@module_pass("nest-specialize")
def specialize(module: ir.Operation) -> None:
    """Give full and partial tiles their own code, and drop the bounds that are then redundant."""
    for function in functions_in(module):
        sums = filter(None, map(LoopReduction.around, descendants(function, STORE)))
        products = [each for each in sums if defining_op(each.operand, "arith.mulf", "arith.muli")]
        for block in blocks(function):  # Ladders for several products would multiply the code.
            _Specializer(has_ladders=len(products) <= 1).visit_block(block, Facts())


@dataclass
class _Specializer:
    has_ladders: bool
    copies: int = 1

    def visit_block(self, block: ir.Block, facts: Facts) -> None:
        # Nothing is known in the body of a rigid loop that was not known outside it.
        is_rigid = any(mark in block.owner.attributes for mark in (marks.UNROLL, marks.VECTORIZE))
        if (
            not is_rigid
            and self.copies < _MAX_COPIES
            and (condition := next(_deciding_conditions(block, facts, self.has_ladders), None))
        ):
            self.copies += 1
            _branch_on(condition, block)
        for operation in operations(block):
            self.visit(operation, facts)

    def visit(self, operation: ir.Operation, facts: Facts) -> None:
        if operation.name == "scf.for":
            self.visit_loop(ForLoop.of(operation), facts)
        elif operation.name == "scf.if":
            self.visit_branch(operation, facts)

    def visit_loop(self, loop: ForLoop, facts: Facts) -> None:
        if loop.is_plain:
            _tighten(loop, facts)
        if loop.trips() == 0:
            loop.operation.erase()
            return
        self.visit_block(loop.body, facts.assuming(loop.conditions()))
        if loop.has(marks.UNROLL) and loop.trips() is not None and _sets_a_length(loop):
            for copy in unroll(loop):
                self.visit(copy, facts)
            loop.operation.erase()

    def visit_branch(self, branch: ir.Operation, facts: Facts) -> None:
        conditions, exact = read_condition(branch.operands[0])
        always = exact and all(map(facts.implies, conditions))
        never = bool(conditions) and not always and not facts.assuming(conditions).allows()
        if len(branch.results) or not (always or never):
            for block in blocks(branch):
                self.visit_block(block, facts.assuming(entry_conditions(block)[0]))
            return
        for block in branch.regions[never].blocks:
            self.visit_block(block, facts)
            emit.inline_body(branch, never)
        branch.erase()


def _rigid_loops(scope: ir.Operation) -> list[ForLoop]:
    found = descendants(scope, "scf.for")
    return [ForLoop.of(each) for each in found if any(mark in each.attributes for mark in _RIGID)]


def _deciding_conditions(block: ir.Block, facts: Facts, has_ladders: bool) -> Iterator[Index]:
    """Conditions, known in `block`, on which the length of a rigid loop within it depends."""
    is_visible = visible_in(block)

    def is_known(atom: Atom) -> bool:
        return is_visible(atom) and not counts(atom, marks.UNROLL, marks.VECTORIZE)

    children = (child for child in operations(block) if len(child.regions))
    for loop in reversed([loop for child in children for loop in _rigid_loops(child)]):
        if loop.trips() is None and loop.is_plain:
            lower = [-bound for bound in loop.lower]  # So that, on both sides, less is shorter.
            for own, opposite in ((loop.upper, lower), (lower, loop.upper)):
                for limit in own:
                    known = limit.part(is_known)
                    sides = own, opposite
                    cut = (
                        _cut(loop, limit, known, sides, facts, has_ladders) if known.terms else None
                    )
                    if cut is not None:
                        yield known - cut


def _cut(
    loop: ForLoop,
    limit: Index,
    known: Index,
    sides: tuple[list[Index], list[Index]],
    facts: Facts,
    has_ladders: bool,
) -> int | None:
    """A value of `known` that separates two lengths of `loop` that deserve their own code."""
    rest, (own, opposite) = limit - known, sides
    if not all(counts(atom, marks.UNROLL) for atom in rest.variables()):
        return None
    low, high = facts.range(known)
    if low >= high:
        return None
    unrolled = (ForLoop.of(atom.owner.owner.operation) for atom in rest.variables())
    steady = Facts(c for each in unrolled for c in each.conditions() if len(c.variables()) == 1)
    least, _ = steady.range(rest)
    reach = min((bound.constant for bound in own if bound.is_constant), default=None)
    if reach is None:
        return int(low) + 1 if math.isfinite(low) and _few_values(known, facts) else None
    length = reach + min(
        (bound.constant for bound in opposite if bound.is_constant), default=math.inf
    )
    full = reach - least  # From here up, `limit` does not shorten the loop.
    if not math.isfinite(full + length) or (
        loop.has(marks.VECTORIZE) and length > _MAX_VECTOR_TILE
    ):
        return None
    if low < full <= high:
        return int(full)
    if high >= full or not math.isfinite(low):
        return None
    edge = lookup(loop.operation, marks.UNROLL_BELOW, int)
    is_short_edge = edge is not None and length - (full - low) < edge
    arguments = list(enclosing_blocks(loop.operation)[0].arguments)
    if is_short_edge or not any(atom in arguments for atom in known.variables()):
        return int(low) + 1 if is_short_edge or _few_values(known, facts) else None
    rungs = _ladder(loop, int(length)) if has_ladders and _runs_along_a_tile(loop) else []
    cuts = (int(full - length + rung + 1) for rung in rungs)
    return next((cut for cut in cuts if low < cut <= high), None)


def _runs_along_a_tile(loop: ForLoop) -> bool:
    sums = (each for each in accesses(loop.operation) if LoopReduction.around(each.operation))
    tiles = (x.root for x in sums if any(at.coefficient(loop.counter) for at in x.subscripts))
    return any(defining_op(each, ops.Temp.NAME) for each in tiles)


def _ladder(loop: ForLoop, length: int) -> list[int]:
    """The lengths of narrower tiles. `nest-pad-tiles` lets each serve those down to the next."""
    if not loop.has(marks.VECTORIZE):
        return [length // 2]
    lanes = machine_of(loop.operation).lanes(Varying(loop.counter).widest_bytes)
    return [rung for rung in (3 * lanes, 2 * lanes, lanes) if rung < length]


def _few_values(index: Index, facts: Facts) -> bool:
    for _ in range(_MAX_PARTIAL_LENGTHS):
        low, high = facts.range(index)
        if low == high:
            return True
        facts = facts.assuming([index - int(low) - 1])
    return False


def _branch_on(condition: Index, block: ir.Block) -> None:
    """Put as much of `block` as `condition` is known for under both arms of a branch."""
    *children, terminator = operations(block)
    sources = list(filter(None, map(defining_op, condition.variables())))
    start = max((n + 1 for n, child in enumerate(children) if child in sources), default=0)
    with ir.InsertionPoint(terminator), terminator.location:
        with emit.when(emit_condition([condition])) as branch:
            for child in children[start:]:
                child.move_before(ir.InsertionPoint.current.ref_operation)
        with emit.otherwise(branch):
            emit.clone_body(branch.regions[0].blocks[0], {})


def _tighten(loop: ForLoop, facts: Facts) -> None:
    def settle(bound: Index) -> Index:
        known = bound.part(lambda atom: not counts(atom, marks.UNROLL))
        value = facts.fixed_value(known) if any(map(loop.has, _RIGID)) else None
        return bound if value is None else bound - known + value

    lower, upper = map(settle, loop.lower), map(settle, loop.upper)
    loop.set_bounds(facts.tightest(lower, "max"), facts.tightest(upper, "min"))


def _sets_a_length(outer: ForLoop) -> bool:
    return any(
        loop.trips() is None and outer.counter in Facts([*loop.lower, *loop.upper]).variables()
        for loop in _rigid_loops(outer.operation)
    )
