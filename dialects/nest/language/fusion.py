"""Several schedules made into one."""

from collections.abc import Iterable, Sequence
from typing import Any

from milliner.dialects.errors import InputError
from milliner.dialects.nest import ops
from milliner.dialects.nest.language.array import Array
from milliner.dialects.nest.language.deferred import Handles
from milliner.dialects.nest.language.enums import k_dynamic_size
from milliner.dialects.nest.language.indices import LoopIndex, named_by_caller
from milliner.dialects.nest.language.parameters import delay, resolve, whole_number
from milliner.dialects.nest.language.schedule import Before, Schedule, Span, is_fixed
from milliner.dialects.nest.language.sites import Site


class FusedSchedule(Schedule):
    """Its loops are the fused ones, the fusing index, then what is left of each schedule.

    Value `n` of the fusing index runs schedule `n` over its own remaining loops.
    """

    def __init__(self, schedules: Iterable[Schedule], partial: int | None = None) -> None:
        schedules = list(schedules)
        if not schedules or not all(isinstance(each, Schedule) for each in schedules):
            raise InputError(f"fuse takes schedules, not {schedules!r}")
        if any(call.method != "inline" for each in schedules for _, call in each.producers):
            raise InputError("fuse the schedules first, and then place their producers")
        self.parts = [each.snapshot() for each in schedules]
        self._site = Site.here()
        orders = [part.get_indices() for part in self.parts]
        ranks = [len(order) for order in orders]
        depth = max(ranks) if partial is None else whole_number(partial, "partial", 0)
        if min(ranks) < depth:
            raise InputError(
                f"to fuse {depth} loops each schedule needs that many; they have {ranks}"
            )

        self.fused_depth = depth
        self._fused = [LoopIndex(index.name) for index in orders[0][:depth]]
        self._fusing = LoopIndex("f")
        self._unfused: list[LoopIndex] = []
        ranges = {index: self._merged_range(place) for place, index in enumerate(self._fused)}
        ranges[self._fusing] = Span(len(orders))
        rules = []
        for part, order in zip(self.parts, orders, strict=True):
            own = [LoopIndex(index.name) for index in order[depth:]]
            renamed = dict(zip(order, self._fused + own, strict=True))
            ranges.update({renamed[index]: part._ranges[index] for index in order[depth:]})
            rules += [Before(self._fusing, index, is_split=False) for index in own]
            if part.order_is_known:
                rules += [
                    Before(renamed[r.outer], renamed[r.inner], r.is_split) for r in part._rules
                ]
            self._unfused += own
        self._start([nest for part in self.parts for nest in part.nests], ranges, rules)

    def get_indices(self) -> list[LoopIndex]:
        return named_by_caller(self._indices)

    def get_fused_indices(self) -> list[LoopIndex]:
        return named_by_caller(self._fused)

    def get_fusing_index(self) -> LoopIndex:
        return named_by_caller([self._fusing])[0]

    def get_unfused_indices(self) -> list[LoopIndex]:
        return named_by_caller(self._unfused)

    def _merged_range(self, place: int) -> Span:
        stops, steps = zip(
            *(part._ranges[part._indices[place]] for part in self.parts), strict=True
        )
        known = all(part.order_is_known for part in self.parts)
        return Span(delay(_longest, stops), delay(_shared_step, steps) if known else 1)

    def _build_source(self, with_logic: bool) -> Handles:
        parts, depth = [part.build(with_logic) for part in self.parts], self.fused_depth
        with self._site.entered():
            for place in range(depth):
                resolve(self._merged_range(place).step)  # Parameters may have made them unequal.
            made = ops.Fuse([part.handle for part in parts], depth)
        remaining = [part.loops[index] for part in parts for index in part.order[depth:]]
        order = [*self._fused, self._fusing, *self._unfused]
        handles = [*made.loops, made.selector, *remaining]
        return Handles(made.space, dict(zip(order, handles, strict=True)), order)


def fuse(scheds: Any, *args: Schedule, partial: int | None = None) -> FusedSchedule:
    """Merge the first `partial` loops of several schedules, by default all, position by position.

    A shorter loop ends with empty iterations. The schedules themselves stay as they are.
    """
    is_several = isinstance(scheds, Iterable) and not isinstance(scheds, Array)
    return FusedSchedule([*(scheds if is_several else [scheds]), *args], partial)


def _longest(stops: Sequence[Any]) -> Any:
    if all(stop is stops[0] for stop in stops):
        return stops[0]
    return max(stops) if all(map(is_fixed, stops)) else k_dynamic_size


def _shared_step(steps: Sequence[int]) -> int:
    if len(set(steps)) > 1:
        raise InputError(f"loops with the steps {list(steps)} cannot be fused; split them alike")
    return steps[0]
