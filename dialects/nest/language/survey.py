"""Tracing nests before anyone has said what their function's arguments are."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.errors import MillinerError
from milliner.dialects.nest import ops
from milliner.dialects.nest.language.arguments import adopt
from milliner.dialects.nest.language.array import Array
from milliner.dialects.nest.language.deferred import Handles
from milliner.dialects.nest.language.indices import Dimension
from milliner.dialects.nest.language.nest import Nest
from milliner.dialects.nest.language.parameters import DelayedParameter, UnsetParameterError, given
from milliner.dialects.nest.language.trace import Trace
from milliner.dialects.program import Program
from milliner.dialects.target import Target


@dataclass
class Survey:
    """A function that takes whatever the logic uses, and holds the nests with no schedule yet."""

    function: ir.Operation
    schedule: ops.Schedule
    spaces: list[Handles]
    arrays: dict[ir.Value, Array]


@contextmanager
def surveyed(
    nests: Sequence[Nest], target: Target, values: Mapping[DelayedParameter, Any]
) -> Iterator[Survey]:
    """A parameter without a value counts as a size that is known only at run time."""
    program, values = Program(), dict(values)
    unset: UnsetParameterError | None = None
    with program.active():
        program.machine = target.machine
        while True:
            try:
                with given(values):
                    found = _trace(nests, program)
                break
            except UnsetParameterError as error:
                unset, values[error.parameter] = error, Dimension(error.parameter.name)
            except (MillinerError, TypeError):
                if unset is None:
                    raise
                advice = "give it one with set_value, or as autoschedule's `parameters`"
                raise UnsetParameterError(f"{unset.parameter} needs a value; {advice}") from None
        yield found


def _trace(nests: Sequence[Nest], program: Program) -> Survey:
    names = (nest.create_schedule().names() for nest in reversed(nests))
    trace = Trace.begin(program, {thing: name for each in names for thing, name in each.items()})
    trace.adopt = adopt
    with trace.active():
        schedule = ops.Schedule()
        with emit.inside(schedule.body):
            spaces = [nest.build(with_logic=True) for nest in nests]
    views = trace.bindings.items()
    arrays = {view.buffer: each for each, view in views if isinstance(each, Array)}
    return Survey(trace.function, schedule, spaces, arrays)
