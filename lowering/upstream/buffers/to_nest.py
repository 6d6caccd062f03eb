"""Turns loops into nests, and leaves their schedules to `nest-autoschedule`."""

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.attributes import encode
from milliner.dialects.navigate import (
    ancestors,
    blocks,
    body,
    defined_within,
    descendants,
    operations,
)
from milliner.dialects.nest import marks, ops
from milliner.dialects.nest.scf import ForLoop, is_pure
from milliner.dialects.program import machine_of
from milliner.lowering.framework.passes import Pass
from milliner.lowering.framework.rules import IN_PLACE, Replacement, apply_rules, erase, rule
from milliner.lowering.loops.dependence import carried_by
from milliner.lowering.upstream.buffers.distribute import (
    EXPANDED,
    carry_in_memory,
    distribute,
    drop_idle_store,
)
from milliner.lowering.upstream.buffers.logic import has_loops, is_counted, is_logic, movable_in
from milliner.lowering.upstream.functions import BUFFERS, IN_GRAPH, LEVEL, taken

_MAX_PIPELINE = 12  # The scheduler's search grows quickly with the number of nests.
_WAKES = 8  # A loop is worth the threads if it takes so many times longer than waking them.


@rule("scf.for")
def loops_to_nest(loop: ir.Operation) -> Replacement:
    """A perfect nest of loops over a box is a `nest.nest`."""
    if not is_counted(loop) or not is_logic(loop) or (band := _band(loop)) is None:
        return None
    with emit.inside(ops.Schedule().body):
        nest = ops.Nest([each.operands[1] for each in band])
        ops.Auto([nest.space], threads=1 if _is_shared(loop) else None)
    values = {body(x).arguments[0]: at for x, at in zip(band, nest.body.arguments, strict=True)}
    with emit.inside(nest.body):
        for child in (x for each in band for x in operations(body(each))[:-1] if x not in band):
            emit.clone(child, values)
    return []


@rule(ops.Schedule)
def join_pipeline(schedule: ops.Schedule) -> Replacement:
    """Nests that follow each other are one pipeline, which the scheduler may fuse."""
    siblings = operations(schedule.operation.block)
    before = reversed(siblings[: siblings.index(schedule.operation)])
    work = (each for each in before if not is_pure(each) and each.name != ops.Temp.NAME)
    earlier = ops.Schedule.match(next(work, None))
    first, second = earlier and _pipeline(earlier), _pipeline(schedule)
    if not earlier or not first or not second or first.threads != second.threads:
        return None
    if len(spaces := [*first.spaces, *second.spaces]) > _MAX_PIPELINE:
        return None
    for space in reversed(first.spaces):
        space.owner.move_before(schedule.body.operations[0])
    with emit.inside(schedule.body):
        ops.Auto(spaces, threads=first.threads)
    erase(second.operation)
    erase(earlier.operation)
    return IN_PLACE


def _pipeline(schedule: ops.Schedule) -> ops.Auto | None:
    """Its one step, if that leaves all its nests to the scheduler and asserts nothing."""
    *nests, last = operations(schedule.body)[:-1] or [None]
    auto = ops.Auto.match(last)
    is_plain = auto and not auto.shared and [x.owner.operation for x in auto.spaces] == nests
    return auto if is_plain else None


@rule("scf.for")
def share_outer_loop(loop: ir.Operation) -> Replacement:
    """A long loop that is no nest goes to the threads, if its iterations are independent."""
    if marks.PARALLEL in loop.attributes or not is_counted(loop) or _is_shared(loop):
        return None
    if any(each.name == ops.Schedule.NAME for each in ancestors(loop)):
        return None
    if _steps(loop) < _WAKES * machine_of(loop).costs.wake_pool or ForLoop.of(loop).trips() == 1:
        return None
    is_asserted = marks.INDEPENDENT in loop.attributes
    if not is_asserted and (not is_logic(loop) or carried_by(ForLoop.of(loop))):
        return None
    loop.attributes[marks.INDEPENDENT] = ir.UnitAttr.get()
    loop.attributes[marks.PARALLEL] = encode(marks.Sharing(dynamic=True))
    return IN_PLACE


def _band(outer: ir.Operation) -> list[ir.Operation] | None:
    """The loops from `outer` to the innermost, if nothing but arithmetic lies between them."""
    band = [outer]
    while any(map(has_loops, children := operations(body(band[-1]))[:-1])):
        movable = movable_in(band[-1], outer)
        inner, *others = (each for each in children if each not in movable)
        if others or not is_counted(inner) or defined_within(inner.operands[1], outer):
            return None
        band.append(inner)
    return band


def _is_shared(loop: ir.Operation) -> bool:
    return any(marks.PARALLEL in each.attributes for each in ancestors(loop))


def _steps(operation: ir.Operation) -> float:
    """At most how many ops it runs."""
    inner = sum(_steps(child) for block in blocks(operation) for child in operations(block))
    if operation.name != "scf.for":
        return 1 + inner
    return trips * inner if (trips := ForLoop.of(operation).most_trips()) else 0


def _to_nest(module: ir.Operation) -> None:
    for function in taken(module, BUFFERS):
        apply_rules(function, [carry_in_memory, drop_idle_store])
        for loop in descendants(function, "scf.for", inner_first=True):
            distribute(loop)
        apply_rules(function, [loops_to_nest, share_outer_loop])
        apply_rules(function, [join_pipeline])
        for each in descendants(function):
            for mark in filter(each.attributes.__contains__, (LEVEL, IN_GRAPH, EXPANDED)):
                del each.attributes[mark]


_RULES = carry_in_memory, drop_idle_store, loops_to_nest, share_outer_loop, join_pipeline
Pass("upstream-to-nest", "Turn loops into nests to be scheduled.", _to_nest, True, _RULES)
