"""A nest that only fills temporaries for later ones, and so may run wherever they need it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.index import Index
from milliner.dialects.errors import InputError
from milliner.dialects.navigate import (
    ancestors,
    defined_within,
    descendants,
    find_all,
    operations,
    producer,
    users,
)
from milliner.dialects.nest import ops
from milliner.dialects.nest.accesses import LOAD, Access, accesses, buffer_name, size_of
from milliner.dialects.nest.clamps import cases
from milliner.dialects.nest.scf import is_pure
from milliner.dialects.program import blaming


class Along(NamedTuple):
    """The subscript on `axis` is a loop's counter plus `offset`."""

    axis: int
    offset: int


def outside_accesses(nest: ops.Nest) -> list[Access]:
    """Those to buffers that outlive an iteration."""
    found = accesses(nest.operation)
    return [each for each in found if not defined_within(each.root, nest.operation)]


def along(found: list[Access], counter: ir.Value) -> Along | None:
    """Where some accesses to one buffer all have `counter`, so that its iterations never meet."""
    for axis, subscript in enumerate(found[0].subscripts):
        offset = subscript - Index.variable(counter)
        if offset.is_constant and all(each.subscripts[axis] == subscript for each in found):
            return Along(axis, offset.constant)
    return None


@dataclass
class Producer:
    """`own` are its accesses, `earlier` and `later` those of other nests to what it writes."""

    nest: ops.Nest
    buffers: list[ir.Value]
    own: list[Access]
    earlier: list[Access]
    later: list[Access]

    @staticmethod
    def of(nest: ops.Nest) -> Producer:
        """Raises `InputError` unless running it later, in part or twice gives the same values."""
        schedule, own = nest.operation.parent, outside_accesses(nest)
        buffers = list(dict.fromkeys(each.root for each in own if each.writes))
        if descendants(nest.operation, ops.Require.NAME, "func.call"):
            raise InputError("the producer makes a call or a check, so it must be computed whole")
        for buffer in buffers:
            temp = producer(buffer, ops.Temp)
            is_private = all(schedule in ancestors(user) for user in users(buffer))
            if not temp or temp.operation.block != schedule.block or not is_private:
                raise InputError(
                    f"the producer writes {buffer_name(buffer)}, which is not a TEMP array of "
                    "these nests alone; compute it whole"
                )
        sources = {each.root for each in own}.difference(buffers)
        made = Producer(nest, buffers, own, [], [])
        for other in find_all(schedule, ops.Nest):
            is_later = nest.operation.is_before_in_block(other.operation)
            for access in outside_accesses(other) if other.space != nest.space else ():
                if is_later and access.writes and access.root in sources:
                    raise InputError(f"{access.describe()} changes what the producer reads")
                if access.root in buffers:
                    (made.later if is_later else made.earlier).append(access)
        for access in (*made.earlier, *made.later, *own):
            if access.root in buffers and not access.is_direct:
                raise InputError(f"a call or a view needs all of {buffer_name(access.root)}")
        return made

    def along(self, loop: int) -> dict[ir.Value, Along] | None:
        """If each iteration of a loop makes its own part of each buffer, where that part is."""
        counter, found = self.nest.body.arguments[loop], {}
        for buffer in self.buffers:
            if (place := along([x for x in self.own if x.root == buffer], counter)) is None:
                return None
            found[buffer] = place
        return found

    def fills(self, buffer: ir.Value) -> bool:
        """Whether it plainly assigns every element of `buffer` that a later nest reads."""
        store, *others = (each for each in self.own if each.root == buffer)
        if others or store.operation.block != self.nest.body:
            return False
        places = (along([store], counter) for counter in self.nest.body.arguments)
        extents = dict(zip(places, map(Index.of, self.nest.extents), strict=True))
        axes = [place for place in extents if place]
        if None in extents or len(axes) != buffer.type.rank:
            return False
        reads = [each for each in self.later if each.root == buffer and not each.writes]
        return all(
            (place.offset == 0 and extents[place] == size_of(buffer, place.axis))
            or all(_stays_within(read, place, extents[place]) for read in reads)
            for place in axes
        )

    @property
    def is_formula(self) -> bool:
        """Whether each element that is read has one value, which follows from its subscripts."""
        is_alone = not self.earlier and not any(each.writes for each in self.later)
        return is_alone and all(map(self.fills, self.buffers))

    def inline(self) -> None:
        """Put its logic in place of each load of what it stores, and leave it with none."""
        if not self.is_formula:
            raise InputError(
                "only a nest that assigns `T[i, j] = ...` at its own indices, for every element "
                "that is read, can be inlined; use compute_at"
            )
        stores = {each.root: each.operation for each in self.own if each.writes}
        logic = [x for x in operations(self.nest.body)[:-1] if x not in stores.values()]
        places = [self.along(loop) or {} for loop in range(len(self.nest.loops))]
        copies: dict[object, dict[ir.Value, ir.Value]] = {}
        made: list[ir.Operation] = []
        for access in self.later:
            load = access.operation
            subscripts = [Index.of(each) for each in list(load.operands)[1:]]
            point = [subscripts[x[access.root].axis] - x[access.root].offset for x in places]
            if (key := (load.block, *point)) not in copies:
                with ir.InsertionPoint(load), load.location:
                    counters = zip(self.nest.body.arguments, point, strict=True)
                    copies[key] = {counter: at.emit() for counter, at in counters}
                    made += [emit.clone(each, copies[key]) for each in logic]
            stored = stores[access.root].operands[0]
            load.result.replace_all_uses_with(copies[key].get(stored, stored))
        for operation in [x.operation for x in self.later] + operations(self.nest.body)[-2::-1]:
            operation.erase()
        for operation in reversed(made):  # What only another of its stores needed.
            is_idle = is_pure(operation) or operation.name == LOAD
            if is_idle and not any(map(users, operation.results)):
                operation.erase()


def inline_producers(scope: ir.Operation) -> None:
    """Carry out each `nest.inline`. Its nest goes with it."""
    for step in find_all(scope, ops.Inline):
        nest = producer(step.space, ops.Nest)
        assert nest
        with blaming(step.operation):
            Producer.of(nest).inline()
        step.operation.erase()
        nest.operation.erase()


def _stays_within(read: Access, place: Along, extent: Index) -> bool:
    return all(
        read.facts.assuming(given).implies(condition)
        for at, given in cases(read.subscripts[place.axis] - place.offset)
        for condition in (at, extent - 1 - at)
    )
