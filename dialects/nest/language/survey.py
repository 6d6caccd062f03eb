"""Tracing a nest before anyone has said what its function's arguments are."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.errors import MillinerError
from milliner.dialects.nest import ops
from milliner.dialects.nest.language.arguments import binding, passed_as
from milliner.dialects.nest.language.array import Array
from milliner.dialects.nest.language.deferred import Handles
from milliner.dialects.nest.language.indices import Dimension, LoopIndex
from milliner.dialects.nest.language.nest import Nest
from milliner.dialects.nest.language.parameters import DelayedParameter, UnsetParameterError, given
from milliner.dialects.nest.language.scalar import Scalar
from milliner.dialects.nest.language.storage import Storage
from milliner.dialects.nest.language.trace import Trace, current_trace
from milliner.dialects.nest.language.view import Subview
from milliner.dialects.nest.memrefs import memref_type
from milliner.dialects.program import Program
from milliner.dialects.target import Target


@dataclass
class Survey:
    """A function that takes whatever the logic uses, and holds the nest with no schedule yet."""

    function: ir.Operation
    schedule: ops.Schedule
    space: Handles
    arrays: dict[ir.Value, Array]


@contextmanager
def surveyed(
    nest: Nest, target: Target, values: Mapping[DelayedParameter, Any]
) -> Iterator[Survey]:
    """A parameter without a value counts as a size that is known only at run time."""
    program, values = Program(), dict(values)
    unset: UnsetParameterError | None = None
    with program.active():
        program.machine = target.machine
        while True:
            try:
                with given(values):
                    found = _trace(nest, program)
                break
            except UnsetParameterError as error:
                unset, values[error.parameter] = error, Dimension(error.parameter.name)
            except (MillinerError, TypeError):
                if unset is None:
                    raise
                advice = "give it one with set_value, or as autoschedule's `parameters`"
                raise UnsetParameterError(f"{unset.parameter} needs a value; {advice}") from None
        yield found


def _trace(nest: Nest, program: Program) -> Survey:
    trace = Trace.begin(program, nest.create_schedule().names())
    trace.adopt = _adopt
    with trace.active():
        schedule = ops.Schedule()
        with emit.inside(schedule.body):
            space = nest.build(with_logic=True)
    views = trace.bindings.items()
    arrays = {view.buffer: each for each, view in views if isinstance(each, Array)}
    return Survey(trace.function, schedule, space, arrays)


def _adopt(thing: Array | Scalar) -> Subview | Storage | None:
    if isinstance(thing, LoopIndex):
        return None
    if isinstance(thing, Array):
        shape = [size if isinstance(size, int) else None for size in thing.sizes()]
        kind = memref_type(shape, thing.element_type.in_memory, thing.strides(shape))
    else:
        kind = passed_as(thing)
    return binding(thing, current_trace().entry.add_argument(kind, ir.Location.current))
