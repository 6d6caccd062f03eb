"""Moves each temporary into the innermost loop whose iterations do not share its values.

There it is private to a thread, and `nest-shrink-temporaries` can cut it down to a tile.
"""

from collections.abc import Sequence
from functools import reduce

from mlir import ir

from milliner.dialects.analysis.facts import Facts, covers
from milliner.dialects.analysis.index import Atom
from milliner.dialects.attributes import encode
from milliner.dialects.navigate import ancestors, body, defined_within, users
from milliner.dialects.nest import marks, ops
from milliner.dialects.nest.accesses import Access, direct_accesses
from milliner.dialects.nest.number import Number
from milliner.dialects.nest.scf import ForLoop, enclosing_blocks, entry_conditions, shared_blocks
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import IN_PLACE, Replacement, erase, rule
from milliner.lowering.loops.dependence import LoopReduction, carried_by


@rule(ops.Temp)
def sink(temp: ops.Temp) -> Replacement:
    """A temporary moves into the loop that holds all its uses, unless that carries its values."""
    home, around = None, shared_blocks(temp.operation, users(temp.buffer))
    if not around or not (found := direct_accesses(temp.buffer, ops.Cached.NAME)):
        return None
    for block in around:
        if block.owner.operation.name == "scf.for":
            loop = ForLoop.of(block.owner.operation)
            if loop.has(marks.VECTORIZE) or not _is_private(loop, found):
                break
            home = block
    if home is None:
        return None
    temp.operation.move_before(home.operations[0])
    return IN_PLACE


@rule(ops.Temp)
def drop_dead_zeroing(temp: ops.Temp) -> Replacement:
    """Zeros that are overwritten before anything reads them need not be stored."""
    found = direct_accesses(temp.buffer) if temp.zeroed else None
    if not found or not _written_first(temp.operation.block, found):
        return None
    temp.operation.attributes["zeroed"] = encode(False)
    return IN_PLACE


@rule(ops.Temp)
def start_from_zero(temp: ops.Temp) -> Replacement:
    """An update that is the first to reach each element need not read the zero there."""
    found, block = direct_accesses(temp.buffer) if temp.zeroed else None, temp.operation.block
    if not found:
        return None
    tops = [_top(each, block) for each in found]
    first = reduce(lambda a, b: a if a.is_before_in_block(b) else b, tops)
    pair = [each for each, top in zip(found, tops, strict=True) if top == first]
    update = LoopReduction.around(pair[0].operation) if len(pair) == 2 else None
    if update is None or pair[1].operation not in (update.load, update.store):
        return None
    around = enclosing_blocks(update.store)[len(enclosing_blocks(temp.operation)) :]
    owners = [each.owner.operation for each in around]
    loops = [ForLoop.of(each) for each in owners if each.name == "scf.for"]
    moving = Facts(pair[0].subscripts).variables()
    if (
        any(each.name not in ("scf.for", "scf.if") for each in owners)
        or any(loop.counter not in moving and loop.trips() != 1 for loop in loops)
        or any(carried_by(loop, pair) for loop in loops)
    ):
        return None
    zero = Number.constant(0, ScalarType.from_mlir(temp.type.element_type))
    update.load.result.replace_all_uses_with(zero.value)
    erase(update.load)
    if _written_first(block, direct_accesses(temp.buffer) or []):
        temp.operation.attributes["zeroed"] = encode(False)
    return IN_PLACE


def _top(access: Access, block: ir.Block) -> ir.Operation:
    """The operation of `block` that holds it."""
    chain = [access.operation, *ancestors(access.operation)]
    return next(operation for operation in chain if operation.block == block)


def _is_private(loop: ForLoop, found: Sequence[Access]) -> bool:
    return carried_by(loop, found) is None or _written_first(loop.body, found)


def _written_first(block: ir.Block, found: Sequence[Access]) -> bool:
    """Whether each run of `block` starts by writing all the elements that it goes on to read."""

    def is_fixed(atom: Atom) -> bool:
        return not defined_within(atom, block.owner.operation) or atom in list(block.arguments)

    def is_sure(write: Access) -> bool:
        inner = enclosing_blocks(write.operation)
        atoms = write.facts.assuming(write.subscripts).variables()
        return all(entry_conditions(each)[1] for each in inner[inner.index(block) + 1 :]) and all(
            is_fixed(atom) or _is_counter(atom) for atom in atoms
        )

    def supplies(write: Access, read: Access) -> bool:
        both = write.facts.assuming([*write.subscripts, *read.subscripts, *read.facts.conditions])
        shared = list(filter(is_fixed, both.variables()))
        return _top(write, block).is_before_in_block(_top(read, block)) and covers(
            (write.subscripts, write.facts), (read.subscripts, read.facts), shared
        )

    writes = [access for access in found if access.writes and is_sure(access)]
    return all(any(supplies(w, read) for w in writes) for read in found if not read.writes)


def _is_counter(value: ir.Value) -> bool:
    return isinstance(value.owner, ir.Block) and value == body(value.owner.owner).arguments[0]


rule_pass(
    "nest-sink-temporaries",
    "Make temporaries private to the innermost loop that can own them.",
    sink,
    drop_dead_zeroing,
)
