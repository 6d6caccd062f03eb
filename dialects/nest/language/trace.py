"""The function that is being traced, and where in it the next op goes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, ParamSpec, TypeVar

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.context import setting
from milliner.dialects.locations import user_location
from milliner.dialects.navigate import body
from milliner.dialects.nest.language.sites import Site, TraceError, TraceTypeError
from milliner.dialects.nest.scf import enclosing_blocks
from milliner.dialects.program import Program

_P = ParamSpec("_P")
_T = TypeVar("_T")

_active: ContextVar[Trace | None] = ContextVar("trace", default=None)


@dataclass(eq=False)
class Trace:
    """The user's arrays and scalars hold no IR. Each function binds them to its own values."""

    program: Program
    function: ir.Operation
    names: dict[Any, str]  # What the source calls each array and scalar.
    bindings: dict[Any, Any] = field(default_factory=dict)
    never_negative: set[ir.Value] = field(default_factory=set)
    written: set[ir.Value] = field(default_factory=set)
    callees: list[Any] = field(default_factory=list)
    checks: list[Callable[[], None]] = field(default_factory=list)  # To run on the finished IR.
    adopt: Callable[[Any], Any] | None = None  # Binds what would have to be listed in args.
    warned: set[tuple[Site, str]] = field(default_factory=set)

    @staticmethod
    def begin(
        program: Program, names: dict[Any, str], types: Sequence[ir.Type] = (), public: bool = False
    ) -> Trace:
        """The trace of a new, unnamed function of `program`."""
        with ir.InsertionPoint(program.module.body):
            function = emit.function("", types, public=public)
        with ir.InsertionPoint(body(function)):
            emit.operation("func.return")
        return Trace(program, function, names)

    @property
    def entry(self) -> ir.Block:
        return body(self.function)

    @contextmanager
    def active(self) -> Iterator[None]:
        with setting(_active, self), emit.inside(self.entry):
            yield

    def name_of(self, thing: Any) -> str:
        return str(thing.name or self.names.get(thing, ""))

    def warn(self, message: str, site: Site | None = None) -> None:
        """Warn at the user's line, once, though a Python loop may come back to it."""
        site = site or Site.here()
        if (site, message) not in self.warned:
            self.warned.add((site, message))
            site.warn(message)

    def check_visible(self, block: ir.Block) -> None:
        """Refuse a value of `block` unless the next op is within that block."""
        if _active.get() is not self:
            raise TraceError("this value was computed in another function")
        if block != ir.InsertionPoint.current.block and block not in open_blocks():
            raise TraceError(
                "this value was computed in a branch or loop that has ended; carry it out in a "
                "Scalar(type, role=Role.TEMP), with set()"
            )


def active_trace() -> Trace | None:
    return _active.get()


def current_trace() -> Trace:
    if (trace := _active.get()) is None:
        raise TraceTypeError(
            "arrays, scalars and indices can be computed with only in iteration logic, or in a "
            "Python function that is given to Package.add"
        )
    return trace


def traced(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """Mark a function that builds ops, so that they carry its caller's line."""

    @functools.wraps(function)
    def located(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        current_trace()
        with user_location():
            return function(*args, **kwargs)

    return located


def open_blocks() -> list[ir.Block]:
    """The blocks around the next op, innermost first."""
    block = ir.InsertionPoint.current.block
    return [block, *reversed(enclosing_blocks(block.owner.operation))]


def open_operations(block: ir.Block) -> list[ir.Operation]:
    """The loops and branches between the open block `block` and the next op, innermost first."""
    blocks = open_blocks()
    return [inner.owner.operation for inner in blocks[: blocks.index(block)]]


def latest_point_in(block: ir.Block) -> ir.InsertionPoint:
    """The last place in an open block that runs before the next op."""
    between = open_operations(block)
    return ir.InsertionPoint(between[-1] if between else ir.InsertionPoint.current.ref_operation)
