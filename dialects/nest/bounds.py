"""Refuses logic whose subscripts provably leave their array."""

import math

from mlir import ir

from milliner.dialects.analysis.facts import Facts, covers, negation
from milliner.dialects.analysis.index import Atom, Index
from milliner.dialects.errors import InputError
from milliner.dialects.locations import describe
from milliner.dialects.navigate import defining_op, descendants
from milliner.dialects.nest.accesses import LOAD, STORE, accesses_of, buffer_name, size_of
from milliner.dialects.nest.scf import always_reached, facts_at


def check_bounds(function: ir.Operation) -> None:
    """Raise `InputError` for an access that is out of range whenever its loops run in full."""
    for operation in descendants(function, LOAD, STORE):
        (access,) = accesses_of(operation)
        buffer, *subscripts = list(operation.operands)[access.writes :]
        for axis, subscript in enumerate(subscripts):
            if (size := size_of(buffer, axis)) is not None:
                check_subscript(
                    operation, buffer_name(access.root), axis, Index.of(subscript), size
                )


def check_subscript(
    place: ir.Operation, name: str, axis: int, subscript: Index, size: Index
) -> None:
    """Check one subscript of the array `name`, which is used wherever `place` runs."""
    facts = facts_at(place)
    if not always_reached(place) or not facts.allows():
        return
    low, high = facts.range(subscript)
    past_end = facts.range(subscript - size)[1]
    # A finite extreme is reached; an infinite one depends on sizes that the caller chooses.
    before = -math.inf < low < 0 and _for_all_arguments(facts, negation(subscript))
    after = 0 <= past_end < math.inf and _for_all_arguments(facts, subscript - size)
    if (before or after) and all(map(_is_known, facts.assuming([subscript]).variables())):
        span = f"from {low} to {high}" if high < math.inf else f"from {low}"
        end = f"0 to {size.constant - 1}" if size.is_constant else "0 to its size less one"
        if after and not size.is_constant:
            span = f"to its size plus {past_end}"
        raise InputError(
            f"subscript {axis} of {name} runs {span}, outside its range, {end}",
            describe(place.location),
        )


def _for_all_arguments(facts: Facts, fault: Index) -> bool:
    """Whether no choice of the function's arguments reaches the access but avoids the fault."""
    faulty = facts.assuming([fault])
    counters = filter(_is_known, faulty.variables())
    arguments = [atom for atom in counters if atom.owner.owner.operation.name == "func.func"]
    return covers(([], faulty), ([], facts), arguments)


def _is_known(atom: Atom) -> bool:
    """Loop counters and arguments are; a loaded or computed value may hide a limit."""
    return defining_op(atom) is None
