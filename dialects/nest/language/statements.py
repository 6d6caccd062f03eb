"""Branches and loops that run with the function, and not while it is traced."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.index import Index
from milliner.dialects.errors import InputError
from milliner.dialects.navigate import operations
from milliner.dialects.nest.language import arithmetic
from milliner.dialects.nest.language.intrinsics import truth
from milliner.dialects.nest.language.scalar import Scalar, as_scalar, integer_of
from milliner.dialects.nest.language.sites import TraceError
from milliner.dialects.nest.language.trace import current_trace, traced
from milliner.dialects.nest.number import Number
from milliner.dialects.scalar_type import ScalarType

Branch = Callable[[], object]


class If:
    """`If(condition, then).ElseIf(condition, then).Else(otherwise)`; both tails are optional.

    Each branch is a function without arguments. Any value but zero is true.
    """

    @traced
    def __init__(self, condition: Any, then: Branch) -> None:
        self._trace = current_trace()
        self._block = ir.InsertionPoint.current.block
        self._first: ir.Operation | None = None
        self._last: ir.Operation | None = None  # The next branch goes in its `else`.
        self._closed = False  # A branch has been added that is always taken if it is reached.
        self._add(condition, then)

    @traced
    def ElseIf(self, condition: Any, then: Branch) -> If:
        """Add a branch for when no earlier one is taken."""
        self._trace.check_visible(self._block)
        if not self._closed:
            with self._remaining():
                self._add(condition, then)
        return self

    def Else(self, otherwise: Branch) -> None:
        """Add the last branch."""
        self.ElseIf(True, otherwise)

    def _add(self, condition: Any, then: Branch) -> None:
        untyped = as_scalar(condition).untyped
        if untyped is None or untyped.literal is None:
            with emit.when(truth(condition).value) as self._last:
                then()
            self._first = self._first or self._last
        elif untyped.literal:
            self._closed = True
            then()

    def _remaining(self) -> ir.InsertionPoint:
        """The last `else` block. Ops that were traced since the last branch move into it."""
        if self._first is None or self._last is None:
            return emit.inside(self._block)
        siblings = operations(self._block)
        since = siblings[siblings.index(self._first) + 1 : -1]
        if ir.InsertionPoint.current.block != self._block or not all(map(_only_computes, since)):
            raise TraceError("ElseIf and Else must directly follow their If")
        region = self._last.regions[1]
        if not len(region.blocks):
            emit.otherwise(self._last)
        end = region.blocks[0].operations[-1]
        for each in since:  # Python computes an ElseIf's condition before it makes the call.
            each.move_before(end)
        return ir.InsertionPoint(end)


def _only_computes(operation: ir.Operation) -> bool:
    return len(operation.results) == 1 and not operation.name.startswith("nest.")


@traced
def ForRange(start: Any, stop: Any, step: Any, body: Callable[[Scalar], object]) -> None:
    """Run `body(counter)` for each counter of `range(start, stop, step)`, in order."""
    first, end, stride = (integer_of(each) for each in (start, stop, step))
    if arithmetic.constant_of(stride) == 0:
        raise InputError("the step of a ForRange must not be zero")
    with emit.loop(emit.index_constant(0), _trips(end - first, stride)) as trip:
        current_trace().never_negative.add(trip)
        passed = arithmetic.multiply(Number(trip, ScalarType.index), stride)
        body(Scalar.computed(arithmetic.add(first, passed)))


def _trips(distance: Number, step: Number) -> ir.Value:
    """A step that is zero at run time gives no trips."""
    if known := arithmetic.constant_of(step):
        ahead = Index.of(distance.value) * (1 if known > 0 else -1)
        return ahead.ceil_divide(abs(known)).emit()
    rounded = distance + step - step.compare(">", 0).select(step.like(1), -1)
    return arithmetic.divide(rounded, step).value
