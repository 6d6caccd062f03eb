"""`Nest`: what to compute at each point of a box."""

from collections.abc import Callable, Sequence
from typing import Any

from milliner.dialects import emit
from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.nest import ops
from milliner.dialects.nest.language.array import checked_size
from milliner.dialects.nest.language.deferred import Handles
from milliner.dialects.nest.language.indices import LoopIndex, named_by_caller
from milliner.dialects.nest.language.logic import LogicFunction, logic_function
from milliner.dialects.nest.language.plan import Plan
from milliner.dialects.nest.language.scalar import integer_of
from milliner.dialects.nest.language.schedule import Schedule
from milliner.dialects.nest.language.sites import Site, assignment_targets
from milliner.dialects.nest.language.storage import Computed
from milliner.dialects.nest.language.trace import current_trace, latest_point_in
from milliner.dialects.nest.number import Number
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.target import Target


class Nest:
    """One loop for each size in `shape`, from zero in steps of one."""

    def __init__(self, shape: Sequence[Any]) -> None:
        if not isinstance(shape, Sequence):
            raise InputError(f"the shape of a nest is a tuple or list, not {shape!r}")
        self._given_shape = list(shape)
        self.extents = [checked_size(size) for size in shape]
        self.indices = [LoopIndex(f"i{axis}") for axis in range(len(shape))]
        self._logic: list[LogicFunction] = []
        self._site = Site.here()
        targets = assignment_targets()
        self.variable = targets.names[0] if targets and not targets.unpacked else ""

    def get_indices(self) -> list[LoopIndex]:
        """The index of each loop, outermost first."""
        return named_by_caller(self.indices)

    def get_shape(self) -> list[Any]:
        return list(self._given_shape)

    def get_logic(self) -> list[LogicFunction]:
        return list(self._logic)

    def iteration_logic(
        self, logic: Callable[[], Any] | None = None, predicate: Any = None, placement: Any = None
    ) -> Any:
        """Add a function without arguments to the body of the loops. Use it as a decorator."""
        if predicate is not None or placement is not None:
            raise UnsupportedError("predicate and placement are not supported; use If, or fuse")
        if logic is None:
            return self.iteration_logic
        self._logic.append(logic_function(logic))
        return None

    def create_schedule(self) -> Schedule:
        """A new schedule, with the loops in their plain order."""
        return Schedule(self)

    def create_plan(self, target: Target | str | None = None) -> Plan:
        """A plan for the plain schedule. The target is `Target.HOST` unless one is given."""
        return self.create_schedule().create_plan(target)

    def build(self, with_logic: bool) -> Handles:
        """Trace the logic into a `nest.nest`."""
        trace = current_trace()
        with self._site.entered():
            with latest_point_in(trace.entry):
                extents = [integer_of(size).value for size in self.extents]
            made = ops.Nest(extents)
            for index, counter in zip(self.indices, made.body.arguments, strict=True):
                trace.bindings[index] = Computed(Number(counter, ScalarType.index))
                trace.never_negative.add(counter)
            with emit.inside(made.body):
                for logic in self._logic if with_logic else ():
                    logic()
        for index in self.indices:
            del trace.bindings[index]
        return Handles(
            made.space, dict(zip(self.indices, made.loops, strict=True)), [*self.indices]
        )
