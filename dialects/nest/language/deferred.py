"""The loops of a schedule while its ops are built, and the steps that are built then."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mlir import ir

from milliner.dialects.errors import InputError
from milliner.dialects.nest.language.indices import LoopIndex
from milliner.dialects.nest.language.sites import Site


@dataclass
class Handles:
    """The IR handle of each loop. A split, pad or skew keeps the index and changes this."""

    handle: ir.Value
    loops: dict[LoopIndex, ir.Value]
    order: list[LoopIndex]
    producers: list["Handles"] = field(default_factory=list)

    def orders(self) -> list[list[LoopIndex]]:
        """Its own, and then those of its producers."""
        return [self.order, *(order for each in self.producers for order in each.orders())]


@dataclass(frozen=True)
class Call:
    """A call on a schedule or plan. Its op waits for a function and for parameters' values."""

    method: str
    arguments: Sequence[Any]
    build: Callable[[Handles], object]
    options: Mapping[str, Any] = field(default_factory=dict)  # None stands for a default.
    result: Any = None
    site: Site = field(default_factory=Site.here)

    def __call__(self, space: Handles) -> None:
        with self.site.entered():
            self.build(space)


def order_with(given: Any, orders: Sequence[list[LoopIndex]]) -> list[LoopIndex]:
    """The order that has an index, or the first of several; by default the first order."""
    index = given[0] if isinstance(given, list | tuple) and given else given
    return next((order for order in orders if any(index is each for each in order)), orders[0])


def one_index(given: Any, order: Sequence[LoopIndex]) -> LoopIndex:
    """An index of `order`. `get_indices()` gives a list even for one loop, and that will do."""
    index = given[0] if isinstance(given, list | tuple) and len(given) == 1 else given
    if not isinstance(index, LoopIndex):
        raise InputError(f"expected a loop index, not {given!r}")
    if index not in set(order):
        raise InputError(f"the index {index} is not in this schedule, whose loops are {order}")
    return index


def some_indices(given: Any, order: Sequence[LoopIndex]) -> list[LoopIndex]:
    """One index of `order`, or a sequence of them."""
    listed = given if isinstance(given, list | tuple) else [given]
    return [one_index(each, order) for each in listed]
