"""`autoschedule`: the compiler's scheduler, with its steps read back as calls on a plan."""

from collections.abc import Iterable, Mapping

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.index import Index
from milliner.dialects.errors import InputError
from milliner.dialects.kit import view
from milliner.dialects.navigate import operations
from milliner.dialects.nest import ops
from milliner.dialects.nest.language.definition import Values
from milliner.dialects.nest.language.enums import Layout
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
    nest: Nest, target: Target | None = None, *, parameters: Values | None = None
) -> Plan:
    """A plan for any nest, chosen from how it uses memory and from the target, without measuring.

    The target is `Target.HOST` unless one is given. A plan made with `parameters` is for those
    values alone.
    """
    return plan_with(nest, target, {}, parameters)[0]


def plan_with(
    nest: Nest, target: Target | None, chosen: Mapping[str, int], parameters: Values | None = None
) -> tuple[Plan, dict[str, Knob]]:
    """The automatic plan with some decisions already made, and all the decisions that it took."""
    if not isinstance(nest, Nest):
        kind = type(nest).__name__
        raise InputError(f"autoschedule takes a Nest and makes its schedule; not a {kind}")
    if not isinstance(parameters, Mapping | None):
        raise InputError(f"parameters is a dict, not {parameters!r}")
    schedule = nest.create_schedule()
    plan = schedule.create_plan(target)
    with surveyed(nest, plan.target, parameters or {}) as survey:
        with emit.inside(survey.schedule.body):
            ops.Auto([survey.space.handle], threads=plan.target.num_threads or None)
        knobs = schedule_function(survey.function, chosen)
        _Reader(schedule, plan, survey).read()
    return plan, knobs


class _Reader:
    """Makes the call for each step. A loop that a split would leave with one trip is left out."""

    def __init__(self, schedule: Schedule, plan: Plan, survey: Survey) -> None:
        self.schedule, self.plan, self.survey = schedule, plan, survey
        self.indices = {loop: index for index, loop in survey.space.loops.items()}
        self.roots = {index: index for index in survey.space.loops}
        self.trips: dict[ir.Value, int | None] = {}
        self.order: list[ir.Value] = []

    def read(self) -> None:
        plan = self.plan
        for step in map(view, operations(self.survey.schedule.body)):
            match step:
                case ops.Nest():
                    sizes = constants(map(Index.of, step.extents))
                    self.trips = dict(zip(step.loops, sizes, strict=True))
                case ops.Split():
                    self._split(step)
                case ops.Order():
                    self.order = list(step.loops)
                    if (order := self._kept(step.loops)) != self.schedule.get_indices():
                        self.schedule.reorder(order)
                case ops.Unroll() if step.loop in self.indices:
                    plan.unroll(self.indices[step.loop])
                case ops.Vectorize() if step.loop in self.indices:
                    plan.vectorize(self.indices[step.loop])
                case ops.Parallel() if loops := self._kept(step.loops):
                    plan.parallelize(loops if len(loops) > 1 else loops[0], policy="dynamic")
                case ops.Cache() if step.array in self.survey.arrays:
                    for index in self._kept(self.order[self.order.index(step.loop) :])[:1]:
                        layout = None if step.axes is None else Layout.FIRST_MAJOR
                        array = self.survey.arrays[step.array]
                        plan.cache(array, index=index, layout=layout, element_type=step.element)
        self._name_parts()

    def _split(self, step: ops.Split) -> None:
        trips, index = self.trips[step.loop], self.indices.get(step.loop)
        self.trips[step.outer] = None if trips is None else -(-trips // step.by)
        self.trips[step.inner] = step.by if trips is None else min(trips, step.by)
        if index is None:
            return
        if trips is not None and trips <= step.by:
            self.indices[step.inner] = index
            return
        self.indices[step.outer] = index
        if step.by > 1:
            *_, stride = self.schedule.get_index_range(index)
            self.indices[step.inner] = inner = self.schedule.split(index, step.by * stride)
            self.roots[inner] = self.roots[index]

    def _name_parts(self) -> None:
        """From the outside in: `ii` and `iii` for parts of `i`, `row_1` and `row_2` for `row`."""
        loops = self.schedule.get_indices()
        for root in self.survey.space.loops:
            parts = [index for index in loops if self.roots[index] is root and index is not root]
            for number, part in enumerate(parts, 1):
                is_letter = len(root.name) == 1
                part.name = root.name * (number + 1) if is_letter else f"{root.name}_{number}"

    def _kept(self, loops: Iterable[ir.Value]) -> list[LoopIndex]:
        return [self.indices[loop] for loop in loops if loop in self.indices]
