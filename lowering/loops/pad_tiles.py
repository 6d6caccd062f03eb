"""Gives a partial register tile of a run-time size the code of a whole one.

The rows and lanes past its end are summed like the others, and never used. So one copy of the
sums serves several lengths, with no loop and no mask in it.
"""

from collections.abc import Sequence
from itertools import takewhile

from mlir import ir

from milliner.dialects.analysis.index import Index, emit_extremum
from milliner.dialects.navigate import ancestors, defining_op, descendants, find_all
from milliner.dialects.nest import marks, ops
from milliner.dialects.nest.accesses import Access, accesses, direct_accesses
from milliner.dialects.nest.scf import ForLoop, facts_at, replace_counter
from milliner.lowering.framework.passes import module_pass
from milliner.lowering.loops.buffers import is_register_tile
from milliner.lowering.loops.dependence import LoopReduction
from milliner.lowering.loops.footprint import visible_in
from milliner.lowering.loops.terms import dot_product_in


@module_pass("nest-pad-tiles")
def pad_tiles(module: ir.Operation) -> None:
    """Sum the whole of a partial register tile, where its size is known only at run time."""
    for temp in find_all(module, ops.Temp):
        found, shape = direct_accesses(temp.buffer), temp.type.shape
        if not found or temp.sizes:
            continue
        if not is_register_tile(found, [*map(Index, shape)], visible_in(temp.operation.block)):
            continue
        for axis in range(len(shape)):
            loops = _partial_loops(temp, direct_accesses(temp.buffer) or [], axis)
            if any(loop.has(marks.VECTORIZE) for loop in loops):
                if not any(descendants(loop.operation, "scf.if") for loop in loops):
                    temp.operation.attributes[marks.PADDED] = ir.UnitAttr.get()
                continue
            for loop in loops:
                is_worth_it = loop.has(marks.UNROLL) and not _sums_blocks(loop)
                if is_worth_it and _only_sums_into(temp, loop, axis):
                    _pad(loop, temp, axis)


def _sums_blocks(loop: ForLoop) -> bool:
    """Then each row's step is so long that its sums may as well wait in memory."""
    found = (dot_product_in(ForLoop.of(x)) for x in descendants(loop.operation, "scf.for"))
    return any(each and each.scaling for each in found)


def _partial_loops(temp: ops.Temp, found: Sequence[Access], axis: int) -> list[ForLoop]:
    """The loops along `axis`, if they share one end, past which nothing reads the tile."""
    loops: dict[ir.Value, ForLoop] = {}
    for access in found:
        counter = next(iter(access.subscripts[axis].variables()), None)
        is_counter = counter is not None and defining_op(counter) is None
        owner = counter.owner.owner.operation if counter is not None and is_counter else None
        if (
            owner is not None
            and owner.name == "scf.for"
            and (loop := ForLoop.of(owner)).trips() is None
        ):
            if access.subscripts[axis] != Index.variable(counter) or loop.lower != [Index()]:
                return []
            loops[counter] = loop
        elif not access.writes:
            return []
    facts, is_visible = facts_at(temp.operation), visible_in(temp.operation.block)
    ends = {frozenset(facts.tightest(loop.upper, "min")) for loop in loops.values()}
    is_steady = all(is_visible(atom) for each in ends for end in each for atom in end.variables())
    return list(loops.values()) if len(ends) == 1 and is_steady else []


def _only_sums_into(temp: ops.Temp, loop: ForLoop, axis: int) -> bool:
    def is_harmless(access: Access) -> bool:
        if access.root != temp.buffer:
            return not access.writes
        is_own = access.subscripts[axis] == Index.variable(loop.counter)
        return is_own and (access.writes or LoopReduction.around(access.operation) is not None)

    facts = facts_at(loop.operation)
    return (
        all(facts.implies(end - 1) for end in loop.upper)
        and loop.most_trips() <= temp.type.shape[axis]
        and not descendants(loop.operation, "func.call")
        and all(map(is_harmless, accesses(loop.operation)))
    )


def _pad(loop: ForLoop, temp: ops.Temp, axis: int) -> None:
    """The added iterations read what the last real one does."""
    own = [each for each in accesses(loop.operation) if each.root == temp.buffer]
    lasts = [end - 1 for end in loop.upper]
    replace_counter(loop.operation, lambda at: emit_extremum([at, *lasts], "min"))
    for access in own:
        access.operation.operands[1 + access.writes + axis] = loop.counter
    loop.set_bounds(loop.lower, [Index(int(loop.most_trips()))])
    # A remainder runs too seldom to be worth the code of unrolled sums.
    inward = takewhile(lambda each: each != temp.operation.parent, ancestors(loop.operation))
    for outer in (ForLoop.of(each) for each in inward if each.name == "scf.for"):
        if not any(outer.counter in at.variables() for each in own for at in each.subscripts):
            outer.unmark(marks.UNROLL)
