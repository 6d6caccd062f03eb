"""`Cache`: a request to work on a dense copy of part of an array."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from mlir import ir

from milliner.dialects.errors import InputError
from milliner.dialects.locations import warn
from milliner.dialects.navigate import producer
from milliner.dialects.nest import ops
from milliner.dialects.nest.language import layouts
from milliner.dialects.nest.language.array import Array
from milliner.dialects.nest.language.conversions import holds_every_value, scalar_type
from milliner.dialects.nest.language.deferred import Handles, one_index, order_with
from milliner.dialects.nest.language.enums import AUTO, Layout, Role
from milliner.dialects.nest.language.indices import LoopIndex
from milliner.dialects.nest.language.parameters import is_delayed, resolve, whole_number


@dataclass(eq=False)
class Cache:
    """What `Plan.cache` returns. Once its parameters are known, both `index` and `level` are set.

    Level 1 is the innermost loop. A cache with `max_elements` has neither.
    """

    target: Any  # An array, or the cache that this one copies from.
    index: Any = None
    level: Any = None
    trigger_index: Any = None
    trigger_level: Any = None
    max_elements: int | None = None
    requested_layout: Any = None
    requested_type: Any = None
    thrifty: Any = None
    double_buffer: Any = False
    vectorize: Any = AUTO
    is_settled: bool = False

    @property
    def array(self) -> Array:
        found: Array = self.target.array if isinstance(self.target, Cache) else self.target
        return found

    @property
    def layout(self) -> Any:
        if self.requested_layout is not None:
            return self.requested_layout
        return Layout.FIRST_MAJOR if self.target.layout is Layout.DEFERRED else self.target.layout

    @property
    def element_type(self) -> Any:
        return self.target.element_type if self.requested_type is None else self.requested_type

    @property
    def is_delayed(self) -> bool:
        waits = isinstance(self.target, Cache) and not self.target.is_settled
        return waits or is_delayed([getattr(self, field.name) for field in fields(self)])

    def options(self) -> dict[str, Any]:
        """The arguments of `Plan.cache` that ask for it. None stands for a default."""
        placing = ("index", "level", "trigger_index", "trigger_level", "max_elements")
        return {
            **{name: getattr(self, name) for name in placing},
            "layout": self.requested_layout,
            "element_type": self.requested_type,
            "thrifty": self.thrifty,
            "double_buffer": None if self.double_buffer is False else self.double_buffer,
            "vectorize": None if self.vectorize is AUTO else self.vectorize,
        }

    def settled(self, order: Sequence[LoopIndex]) -> Cache:
        """A checked copy, with its parameters' values and its place among the loops `order`."""
        if self.is_settled:
            return self
        made = replace(self, **{f.name: resolve(getattr(self, f.name)) for f in fields(self)})
        if not isinstance(made.target, Array | Cache):
            raise InputError(f"only an array or another cache can be cached, not {made.target!r}")
        made._place(order)
        if isinstance(made.target, Cache):
            made._check_within(made.target.settled(order))
        if made.requested_layout is not None:
            layouts.checked_layout(made.requested_layout, len(made.array.shape))
        if made.requested_type is not None:
            made.requested_type = scalar_type(made.requested_type)
        made.is_settled = True
        return made

    def _place(self, order: Sequence[LoopIndex]) -> None:
        if sum(each is not None for each in (self.index, self.level, self.max_elements)) != 1:
            raise InputError("a cache needs exactly one of index, level and max_elements")
        if self.trigger_index is not None and self.index is None:
            raise InputError("trigger_index goes with index")
        if self.trigger_level is not None and self.level is None:
            raise InputError("trigger_level goes with level")
        triggered = self.trigger_index is not None or self.trigger_level is not None
        if (triggered or self.double_buffer) and self.array.role not in (Role.INPUT, Role.CONST):
            raise InputError("only an INPUT or CONST array can have a trigger or a double buffer")
        if self.max_elements is not None:
            self.max_elements = whole_number(self.max_elements, "max_elements", 1)
            return
        self.index, self.level = _loop(self.index, self.level, order)
        self.trigger_index, self.trigger_level = (
            _loop(self.trigger_index, self.trigger_level, order)
            if triggered
            else (self.index, self.level)
        )
        if self.trigger_level < self.level:
            raise InputError("the trigger must be the loop of the cache, or one further out")

    def _check_within(self, outer: Cache) -> None:
        if self.max_elements is not None and outer.max_elements is not None:
            if outer.max_elements <= self.max_elements:
                raise InputError("a cache of a cache needs a smaller max_elements than its source")
        elif self.max_elements is not None or outer.max_elements is not None:
            raise InputError("caches by max_elements and by level cannot be of one another")
        elif outer.level <= self.level or outer.level < self.trigger_level:
            raise InputError("a cache of a cache must be, and be triggered, inside its source")

    def build(self, space: Handles, plan_vectorizes: bool) -> None:
        cache = self.settled(order_with(resolve(self.index), space.orders()))
        view = cache.array.view
        if cache.array.blocked_by is self and producer(view.buffer, ops.Constant):
            ops.Pack(view.buffer)
            return
        axes = None
        if cache.requested_layout is not None:
            order = layouts.axis_order(cache.requested_layout, len(view.axes))
            axes = [view.axes[axis].axis for axis in order]
        source, element = view.dtype, cache.requested_type or view.dtype
        if not holds_every_value(element, source):
            message = (
                f"the cache keeps {source.name}, as {element.name} cannot hold every such value"
            )
            warn(ir.Location.current, message)
            element = source
        loop = space.order[0] if cache.index is None else cache.index
        ops.Cache(
            view.buffer,
            space.loops[loop],
            None if cache.trigger_index is cache.index else space.loops[cache.trigger_index],
            max_elements=cache.max_elements,
            axes=axes,
            source=None if element is source else source,
            element=None if element is source else element,
            thrifty=bool(cache.thrifty),
            double_buffer=bool(cache.double_buffer),
            vectorize=plan_vectorizes if cache.vectorize is AUTO else bool(cache.vectorize),
        )


def _loop(index: Any, level: Any, order: Sequence[LoopIndex]) -> tuple[LoopIndex, int]:
    """A loop and its level, from either."""
    if index is not None:
        index = one_index(index, order)
        return index, len(order) - order.index(index)
    level = whole_number(level, "a level", 1)
    if level > len(order):
        raise InputError(f"there is no level {level}, as the schedule has {len(order)} loops")
    return order[-level], level
