"""`autoschedule`: the compiler's scheduler, with its steps read back as calls on a plan."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.index import Index
from milliner.dialects.errors import InputError
from milliner.dialects.kit import view
from milliner.dialects.navigate import operations
from milliner.dialects.nest import ops
from milliner.dialects.nest.language.definition import Values
from milliner.dialects.nest.language.enums import Layout
from milliner.dialects.nest.language.fusion import fuse
from milliner.dialects.nest.language.indices import LoopIndex
from milliner.dialects.nest.language.nest import Nest
from milliner.dialects.nest.language.plan import Plan
from milliner.dialects.nest.language.schedule import Schedule
from milliner.dialects.nest.language.survey import Survey, surveyed
from milliner.dialects.nest.memrefs import constants
from milliner.dialects.target import Target
from milliner.lowering.scheduling.autoschedule import schedule_function
from milliner.lowering.scheduling.choices import Knob


def autoschedule(
    nest: Nest | Sequence[Nest], target: Target | None = None, *, parameters: Values | None = None
) -> Plan:
    """A plan for any nest, chosen from how it uses memory and from the target, without measuring.

    A list of nests means each in turn, and gets one plan. The target is `Target.HOST` unless one
    is given. A plan made with `parameters` is for those values alone.
    """
    return plan_with(nest, target, {}, parameters)[0]


def plan_with(
    nest: Nest | Sequence[Nest],
    target: Target | None,
    chosen: Mapping[str, int],
    parameters: Values | None = None,
) -> tuple[Plan, dict[str, Knob]]:
    """The automatic plan with some decisions already made, and all the decisions that it took."""
    nests: list[Any] = list(nest) if isinstance(nest, list | tuple) else [nest]
    for each in nests or [nest]:
        if not isinstance(each, Nest):
            kind = type(each).__name__ if nests else "list with none"
            raise InputError(
                f"autoschedule takes a Nest and makes its schedule, or a list of them; not a {kind}"
            )
    if len(set(nests)) < len(nests):
        raise InputError("the list has the same nest twice; make another with the same logic")
    if not isinstance(parameters, Mapping | None):
        raise InputError(f"parameters is a dict, not {parameters!r}")
    target = nests[0].create_plan(target).target
    with surveyed(nests, target, parameters or {}) as survey:
        with emit.inside(survey.schedule.body):
            ops.Auto([each.handle for each in survey.spaces], threads=target.num_threads or None)
        knobs = schedule_function(survey.function, chosen)
        return _Reader(nests, survey).read(target), knobs


@dataclass
class _Part:
    """Some of the nests, from the one at `first` on, and how they join the others."""

    schedule: Schedule
    first: int
    nest: Nest
    step: ops.Inline | ops.ComputeAt | None = None


class _Reader:
    """Makes the call for each step. A loop that a split would leave with one trip is left out,
    unless it may have to line up with another nest's.
    """

    def __init__(self, nests: Sequence[Nest], survey: Survey) -> None:
        self.survey = survey
        self.parts = {
            space.handle: _Part(nest.create_schedule(), number, nest)
            for number, (nest, space) in enumerate(zip(nests, survey.spaces, strict=True))
        }
        self.indices = {x: index for space in survey.spaces for index, x in space.loops.items()}
        self.roots = {index: index for index in self.indices.values()}
        self.trips: dict[ir.Value, int | None] = {}
        self.order: list[ir.Value] = []

    def read(self, target: Target) -> Plan:
        steps = [view(each) for each in operations(self.survey.schedule.body)]
        for step in steps:
            match step:
                case ops.Nest() if len(self.survey.spaces) == 1:
                    sizes = constants(map(Index.of, step.extents))
                    self.trips = dict(zip(step.loops, sizes, strict=True))
                case ops.Split():
                    self._split(step)
                case ops.Order() if order := self._kept(step.loops):
                    self.order = list(step.loops)
                    if order != (schedule := self._schedule_of(order[0])).get_indices():
                        schedule.reorder(order)
                case ops.Fuse():
                    self._fuse(step)
                case ops.Inline() | ops.ComputeAt():
                    self.parts[step.space].step = step
        for part in self.parts.values():
            self._name_parts(part.schedule)
        plan = self._joined().create_plan(target)
        for step in steps:
            self._request(plan, step)
        return plan

    def _request(self, plan: Plan, step: object) -> None:
        match step:
            case ops.Unroll() if step.loop in self.indices:
                plan.unroll(self.indices[step.loop])
            case ops.Vectorize() if step.loop in self.indices:
                plan.vectorize(self.indices[step.loop])
            case ops.FetchAhead() if step.loop in self.indices:
                plan.prefetch(self.indices[step.loop])
            case ops.Parallel() if loops := self._kept(step.loops):
                plan.parallelize(loops if len(loops) > 1 else loops[0], policy="dynamic")
            case ops.Cache() if step.array in self.survey.arrays:
                inward = (
                    self.order[self.order.index(step.loop) :] if step.loop in self.order else []
                )
                for index in self._kept([step.loop, *inward])[:1]:
                    layout = None if step.axes is None else Layout.FIRST_MAJOR
                    array = self.survey.arrays[step.array]
                    plan.cache(array, index=index, layout=layout, element_type=step.element)

    def _split(self, step: ops.Split) -> None:
        trips, index = self.trips.get(step.loop), self.indices.get(step.loop)
        is_alone = len(self.survey.spaces) == 1
        if is_alone:
            self.trips[step.outer] = None if trips is None else -(-trips // step.by)
            self.trips[step.inner] = step.by if trips is None else min(trips, step.by)
        if index is None:
            return
        if trips is not None and trips <= step.by:
            self.indices[step.inner] = index
            return
        self.indices[step.outer] = index
        if step.by > 1 or not is_alone:
            schedule = self._schedule_of(index)
            *_, stride = schedule.get_index_range(index)
            self.indices[step.inner] = inner = schedule.split(index, step.by * stride)
            self.roots[inner] = self.roots[index]

    def _fuse(self, step: ops.Fuse) -> None:
        parts = [self.parts.pop(space) for space in step.spaces]
        for part in parts:
            self._name_parts(part.schedule)
            for space, other in list(self.parts.items()):
                if parts[0].first < other.first < part.first:  # Only an inlined one lies between.
                    part.schedule.inline(self.parts.pop(space).nest)
        fused = fuse([part.schedule for part in parts], partial=step.depth)
        self.parts[step.space] = _Part(fused, parts[0].first, parts[0].nest)
        left = (index for part in parts for index in part.schedule.get_indices()[step.depth :])
        renamed = dict(zip(left, fused.get_unfused_indices(), strict=True))
        self.indices = {loop: renamed.get(index, index) for loop, index in self.indices.items()}
        self.indices |= zip(step.loops, fused.get_fused_indices(), strict=True)
        self.roots |= {index: index for index in fused.get_indices()}

    def _joined(self) -> Schedule:
        """Each part goes to the next that is left whole, and all of those to the last."""
        parts = sorted(self.parts.values(), key=lambda part: part.first)
        *wholes, last = (part for part in parts if part.step is None)
        for part in parts:
            host = next((x for x in wholes if x.first > part.first), last).schedule
            if isinstance(part.step, ops.Inline):
                host.inline(part.nest)
            elif part.step:
                place = host.slide if part.step.slides else host.compute_at
                place(part.schedule, self.indices[part.step.loop])
            elif part is not last:
                last.schedule.compute_whole(part.schedule)
        return last.schedule

    def _name_parts(self, schedule: Schedule) -> None:
        """From the outside in: `ii` and `iii` for parts of `i`, `row_1` and `row_2` for `row`."""
        loops = schedule.get_indices()
        for root in schedule.first_indices:
            parts = [index for index in loops if self.roots[index] is root and index is not root]
            for number, part in enumerate(parts, 1):
                is_letter = len(root.name) == 1
                part.name = root.name * (number + 1) if is_letter else f"{root.name}_{number}"

    def _schedule_of(self, index: LoopIndex) -> Schedule:
        return next(x.schedule for x in self.parts.values() if index in x.schedule.get_indices())

    def _kept(self, loops: Iterable[ir.Value]) -> list[LoopIndex]:
        return [self.indices[loop] for loop in loops if loop in self.indices]
