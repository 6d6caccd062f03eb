"""Where the value of a scalar is while a function is traced."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from mlir import ir

from milliner.dialects.navigate import block_of
from milliner.dialects.nest import ops
from milliner.dialects.nest.language.sites import TraceError
from milliner.dialects.nest.language.trace import current_trace, latest_point_in, open_operations
from milliner.dialects.nest.language.view import Subview
from milliner.dialects.nest.number import Number
from milliner.dialects.scalar_type import ScalarType


class Storage(ABC):
    is_variable = False  # Whether `+=` stores, rather than giving a new value.

    @abstractmethod
    def read(self) -> Number: ...

    def write(self, number: Number) -> None:
        self.place().store([], number)

    def place(self) -> Subview:
        """The memory that holds it, as an array of rank 0."""
        raise TraceError(
            "an INPUT scalar, a constant or a computed value cannot be set; "
            "make a variable with Scalar(type, role=Role.TEMP) or copy()"
        )


class Computed(Storage):
    def __init__(self, number: Number) -> None:
        self.number, self.trace = number, current_trace()

    def read(self) -> Number:
        self.trace.check_visible(block_of(self.number.value))
        return self.number


@dataclass
class TypedConstant(Storage):
    """Its op is built at each use, so that it can exist before any function is traced."""

    make: Callable[[], Number]

    def read(self) -> Number:
        return self.make()


@dataclass
class Untyped(Storage):
    """A Python number, or something made only of those. It adopts the type that it meets."""

    alone: ScalarType
    make: Callable[[ScalarType], Number]
    literal: float | None = None

    def read(self) -> Number:
        return self.make(self.alone)


@dataclass
class InMemory(Storage):
    view: Subview
    is_variable = True

    def read(self) -> Number:
        return self.view.load([])

    def place(self) -> Subview:
        return self.view


class Element(Computed):
    """What an array held when it was subscripted. `set` stores to the array."""

    def __init__(self, number: Number, locate: Callable[[], Subview]) -> None:
        super().__init__(number)
        self._locate = locate
        self._view: Subview | None = None

    def read(self) -> Number:
        return super().read() if self._view is None else self._view.load([])

    def place(self) -> Subview:
        between = open_operations(block_of(super().read().value))
        if any(each.name == "scf.for" for each in between):
            raise TraceError("this element was read outside the loop; write `A[...] = ...` instead")
        with latest_point_in(block_of(self.number.value)):
            self._view = self._view or self._locate()
        return self._view


class Local(Computed):
    """A variable made in logic. It takes memory only if a loop, branch or call needs it to."""

    is_variable = True

    def __init__(self, number: Number) -> None:
        super().__init__(number)
        self._block = ir.InsertionPoint.current.block
        self._view: Subview | None = None

    def read(self) -> Number:
        self.trace.check_visible(self._block)
        if self._view or any(each.name == "scf.for" for each in open_operations(self._block)):
            return self.place().load([])
        return super().read()

    def write(self, number: Number) -> None:
        self.trace.check_visible(self._block)
        if self._view or open_operations(self._block):
            super().write(number)
        else:
            self.number = number

    def place(self) -> Subview:
        self.trace.check_visible(self._block)
        if self._view is None:
            dtype = self.number.dtype
            with latest_point_in(self._block):
                self._view = Subview.of(
                    ops.Temp(ir.MemRefType.get([], dtype.in_memory)).buffer, dtype
                )
                self._view.store([], self.number)
        return self._view
