"""Warns of a schedule that provably changes what its nests compute. It is still carried out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mlir import ir

from milliner.dialects.analysis.facts import Facts, equal, precedes
from milliner.dialects.analysis.index import Atom, Index
from milliner.dialects.analysis.size_arguments import TYPICAL
from milliner.dialects.locations import warn
from milliner.dialects.navigate import defined_within, defining_op, find_all
from milliner.dialects.nest import marks, ops
from milliner.dialects.nest.accesses import Access, accesses
from milliner.dialects.nest.loop_tree import IterationSpace, Loop, Statement
from milliner.dialects.nest.scf import always_reached, enclosing_blocks
from milliner.dialects.nest.spaces import Spaces
from milliner.lowering.framework.passes import module_pass
from milliner.lowering.loops.dependence import LoopReduction, conflicting_pairs, elsewhere


@dataclass
class _Instance:
    """One run of an access: the element, and its time before and after scheduling."""

    subscripts: Sequence[Index]
    conditions: Sequence[Index]
    plain_time: Sequence[Index]
    scheduled_time: Sequence[Index]


@module_pass("nest-check-order")
def check_order(module: ir.Operation) -> None:
    """Warn of reorders and fusions that provably change a result."""
    for schedule in find_all(module, ops.Schedule):
        if marks.KEEPS_ORDER in schedule.operation.attributes:
            continue
        if TYPICAL in enclosing_blocks(schedule.operation)[0].owner.attributes:
            continue  # Nothing can be proved of subscripts that open sizes multiply.
        spaces = Spaces.of(schedule)
        for space in spaces.spaces.values():
            if pair := _swapped_pair(space, schedule, spaces.accepted):
                first, second = (access.describe() for access in pair)
                message = (
                    f"this schedule changes the result: {second} now comes before {first}; "
                    "if that is meant, call accept_order() on the schedule"
                )
                warn(pair[1].operation.location, message)


def _swapped_pair(
    space: IterationSpace, schedule: ops.Schedule, accepted: Mapping[ir.Value, ir.Value]
) -> tuple[Access, Access] | None:
    def is_local(atom: Atom) -> bool:
        return (isinstance(atom, Loop) and atom not in space.around) or (
            isinstance(atom, ir.Value) and defined_within(atom, schedule.operation)
        )

    found, instances, party = [], {}, {}
    for statement in space.statements:
        assert statement.nest
        handle = statement.nest.space
        is_independent = all(x.is_selector or marks.INDEPENDENT in x.marks for x in statement.loops)
        for access in accesses(statement.nest.operation):
            if not is_local(access.root) and _is_certain(access, schedule):
                found.append(access)
                # Accesses may cross within an accepted order, and cannot in an independent nest.
                own = id(statement) if is_independent else id(access)
                party[id(access)] = id(accepted[handle]) if handle in accepted else own
                instance = _instance(access, statement, space)
                fields = (
                    [elsewhere(each, is_local) for each in f] for f in vars(instance).values()
                )
                instances[id(access)] = instance, _Instance(*fields)
    for first, second in conflicting_pairs(found):
        if party[id(first)] != party[id(second)] and not _reduce_alike(first, second):
            (here, _), (_, there) = instances[id(first)], instances[id(second)]
            axes = zip(here.subscripts, there.subscripts, strict=True)
            same_element = (condition for pair in axes for condition in equal(*pair))
            meeting = Facts([*here.conditions, *there.conditions, *same_element])
            if meeting.allows():  # Far quicker to rule out than the orders are.
                if _swap(here, there, meeting):
                    return first, second
                if _swap(there, here, meeting):
                    return second, first
    return None


def _swap(first: _Instance, second: _Instance, meeting: Facts) -> bool:
    depth = min(len(first.plain_time), len(second.plain_time))
    return meeting.allows(
        precedes(first.plain_time[:depth], second.plain_time[:depth]),
        precedes(second.scheduled_time, first.scheduled_time),
    )


def _instance(access: Access, statement: Statement, space: IterationSpace) -> _Instance:
    nest = statement.nest
    assert nest
    point = dict(zip(nest.body.arguments, statement.indices, strict=True))
    own = (condition for loop in statement.loops for condition in loop.conditions())
    facts = Facts([*statement.conditions, *own])
    others = (each.nest.operation for each in space.statements if each.nest)

    def time(loop: Loop) -> Index:
        fixed = facts.fixed_value(loop.index) if loop in statement.loops else 0
        return loop.index if fixed is None else Index(fixed)

    return _Instance(
        [subscript.substitute(point) for subscript in access.subscripts],
        [*facts.conditions, *(each.substitute(point) for each in access.facts.conditions)],
        [
            Index(sum(other.is_before_in_block(nest.operation) for other in others)),
            *statement.indices,
        ],
        [time(loop) for loop in space.order],
    )


def _is_certain(access: Access, schedule: ops.Schedule) -> bool:
    """Whether the element, and that it is touched, follow from the indices alone."""
    atoms = access.facts.assuming(access.subscripts).variables()
    return (
        access.is_direct
        and always_reached(access.operation)
        and not any(defining_op(a) and defined_within(a, schedule.operation) for a in atoms)
    )


def _reduce_alike(first: Access, second: Access) -> bool:
    one, other = LoopReduction.around(first.operation), LoopReduction.around(second.operation)
    return bool(one and other and one.combiner == other.combiner)
