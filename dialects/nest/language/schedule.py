"""`Schedule`: the order in which the points of a nest are visited."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

from milliner.dialects.errors import InputError
from milliner.dialects.nest import ops
from milliner.dialects.nest.language.deferred import Call, Handles, one_index, some_indices
from milliner.dialects.nest.language.enums import k_dynamic_size
from milliner.dialects.nest.language.indices import LoopIndex, named_by_caller
from milliner.dialects.nest.language.parameters import (
    delay,
    is_delayed,
    resolve,
    resolve_if_set,
    whole_number,
)
from milliner.dialects.nest.language.plan import Plan
from milliner.dialects.nest.language.protocols import NestLike
from milliner.dialects.nest.language.scalar import Scalar
from milliner.dialects.nest.language.trace import current_trace
from milliner.dialects.program import PIPELINES_VERSION, require_version
from milliner.dialects.target import Target


class Span(NamedTuple):
    """What a loop covers, counted in iterations of the nest. Either may be a parameter."""

    stop: Any
    step: Any = 1


class Before(NamedTuple):
    """Two loops that must stay in this order."""

    outer: LoopIndex
    inner: LoopIndex
    is_split: bool = True  # Otherwise `outer` is a fusing index.


class Schedule:
    """Transformations of the loops of a nest. Each method changes the schedule in place."""

    parts: Sequence[Schedule] = ()  # Those that it is a fusion of.
    fused_depth = 0
    _order_is_accepted = False

    def __init__(self, nest: NestLike) -> None:
        self._start([nest], dict(zip(nest.indices, map(Span, nest.extents), strict=True)), [])

    def _start(
        self, nests: list[NestLike], ranges: dict[LoopIndex, Span], rules: list[Before]
    ) -> None:
        self.nests = nests
        self.order_is_known = True  # False while it waits for a parameter.
        self.first_indices, self._indices = list(ranges), list(ranges)
        self._ranges, self._rules = ranges, rules
        self._steps: list[Call] = []
        self.producers: list[tuple[Schedule, Call]] = []  # Each with the call that places it.

    def get_indices(self) -> list[LoopIndex]:
        """The loops in their current order, outermost first."""
        return list(self._indices)

    def get_index_range(self, index: LoopIndex) -> tuple[Any, Any, Any]:
        """The start, stop and step of a loop, counted in iterations of the nest."""
        stop, step = self._ranges[one_index(index, self._indices)]
        return 0, resolve_if_set(stop), resolve_if_set(step)

    def split(self, index: LoopIndex, size: Any) -> LoopIndex:
        """Cut a loop into tiles of `size`, and return the loop within a tile.

        `index` goes on to name the loop over the tiles. If that is split again, `size` still
        counts iterations of the nest, and is rounded up to whole tiles.
        """
        return named_by_caller([self._split(index, size)])[0]

    def tile(self, shape: Mapping[LoopIndex, Any]) -> list[LoopIndex]:
        """Split several loops, without reordering them, and return the new ones."""
        if not isinstance(shape, Mapping):
            raise InputError(f"tile takes a dict from index to size, not {shape!r}")
        for index, size in shape.items():  # So that a mistake leaves the schedule as it was.
            one_index(index, self._indices)
            delay(whole_number, size, "the size of a split", 1)
        return named_by_caller([self._split(index, size) for index, size in shape.items()])

    def _split(self, index: LoopIndex, size: Any) -> LoopIndex:
        outer = one_index(index, self._indices)
        stop, step = self._ranges[outer]
        by = -(-delay(whole_number, size, "the size of a split", 1) // step)
        inner = LoopIndex(f"{outer.name}_inner")

        def build(space: Handles) -> None:
            made = ops.Split(space.loops[outer], resolve(by))
            space.loops.update({outer: made.outer, inner: made.inner})
            space.order.insert(space.order.index(outer) + 1, inner)

        self._indices.insert(self._indices.index(outer) + 1, inner)
        self._ranges.update({outer: Span(stop, by * step), inner: Span(by * step, step)})
        fusing = [rule for rule in self._rules if rule.outer is outer and not rule.is_split]
        self._rules += [Before(outer, inner), *(rule._replace(outer=inner) for rule in fusing)]
        self._steps.append(Call("split", [outer, size], build, result=inner))
        return inner

    def reorder(self, order: Any = None, *args: LoopIndex) -> None:
        """Put all the loops in a new order, outermost first."""
        given = [order, *args] if args else order
        indices, rules = self.get_indices(), list(self._rules)
        checked = delay(lambda chosen: _checked_order(chosen, indices, rules), given)

        def build(space: Handles) -> None:
            space.order = list(resolve(checked))
            ops.Order([space.loops[index] for index in space.order])

        self.order_is_known = not is_delayed(checked)
        self._indices = list(checked) if self.order_is_known else indices
        listed = [*checked] if self.order_is_known and len(checked) > 1 else [given]
        self._steps.append(Call("reorder", listed, build))

    def is_valid_loop_order(self, loop_order: Sequence[LoopIndex]) -> bool:
        """Whether each of these loops comes after the one that it was split from."""
        places = {index: place for place, index in enumerate(loop_order)}
        rules = (r for r in self._rules if r.is_split and r.outer in places and r.inner in places)
        return all(places[rule.outer] < places[rule.inner] for rule in rules)

    def pad(self, index: LoopIndex, size: Any) -> None:
        """Put `size` empty iterations before those of a loop."""
        index = one_index(index, self._indices)
        by = delay(whole_number, size, "the size of a pad", 0)

        def build(space: Handles) -> None:
            space.loops[index] = ops.Pad(space.loops[index], resolve(by)).padded

        stop, step = self._ranges[index]
        self._ranges[index] = Span(delay(_lengthened, stop, by, step), step)
        self._steps.append(Call("pad", [index, size], build))

    def skew(
        self, index: LoopIndex, reference_index: LoopIndex, unroll_loops_smaller_than: Any = None
    ) -> None:
        """Let a loop run over `index + reference_index`, skipping points outside the nest."""
        index, reference = some_indices([index, reference_index], self._indices)
        if index is reference:
            raise InputError("a loop cannot be skewed by itself")
        threshold = delay(
            lambda given: whole_number(given or 0, "unroll_loops_smaller_than", 0),
            unroll_loops_smaller_than,
        )

        def build(space: Handles) -> None:
            made = ops.Skew(space.loops[index], space.loops[reference], resolve(threshold))
            space.loops[index] = made.skewed

        stop, step = self._ranges[index]
        added = delay(_last_trip, *self._ranges[reference])
        self._ranges[index] = Span(delay(_lengthened, stop, added, step), step)
        edges = {"unroll_loops_smaller_than": unroll_loops_smaller_than}
        self._steps.append(Call("skew", [index, reference], build, edges))

    def inline(self, producer: NestLike) -> None:
        """Compute each element of a nest's TEMP array where it is read, and never store it.

        Here and in the next three methods, the producers mean what they would if they ran whole,
        in the order of these calls, before this schedule's own nest.
        """
        if not isinstance(producer, NestLike):
            raise InputError(f"inline takes a Nest, which keeps no loops; not {producer!r:.40}")
        self._add_producer("inline", producer, None, lambda made, _: ops.Inline(made))

    def compute_at(self, producer: NestLike | Schedule, index: LoopIndex) -> None:
        """In each iteration of a loop, first compute what it reads of a nest's TEMP arrays."""
        self._add_producer("compute_at", producer, index, ops.ComputeAt)

    def slide(self, producer: NestLike | Schedule, index: LoopIndex) -> None:
        """Like `compute_at`, but each iteration keeps what the ones before it have computed."""
        self._add_producer("slide", producer, index, partial(ops.ComputeAt, slides=True))

    def compute_whole(self, producer: NestLike | Schedule) -> None:
        """Run all of another nest first."""
        self._add_producer("compute_whole", producer, None, None)

    def _add_producer(
        self, method: str, given: Any, index: Any, step: Callable[[Any, Any], object] | None
    ) -> None:
        producer = Schedule(given) if isinstance(given, NestLike) else given
        if not isinstance(producer, Schedule) or (step and producer.parts):
            raise InputError(f"{method} takes a Nest, or a schedule of one; not {given!r:.40}")
        if not set(producer.every_nest()).isdisjoint(self.every_nest()):
            raise InputError("that nest is in this schedule already")
        loops = [one_index(index, self._indices)] if method in ("compute_at", "slide") else []
        place = len(self.producers)

        def build(space: Handles) -> None:
            if step:
                require_version(current_trace().program.operation, PIPELINES_VERSION)
                step(space.producers[place].handle, space.loops[loops[0]] if loops else None)

        arguments = [given if method == "inline" else producer, *loops]
        self.producers.append((producer, Call(method, arguments, build)))

    def every_nest(self) -> list[NestLike]:
        """Those of its producers and its own, in their plain order."""
        others = [*(each for each, _ in self.producers), *self.parts]
        found = [nest for each in others for nest in each.every_nest()]
        return found if self.parts else found + self.nests

    def orders(self) -> list[list[LoopIndex]]:
        """Its loops, and then those of each producer that has any."""
        kept = (each for each, call in self.producers if call.method != "inline")
        return [list(self._indices), *(order for each in kept for order in each.orders())]

    def accept_order(self) -> None:
        """Say that this schedule's order is meant, though it changes what the nests compute.

        It then draws no warning, and a debug build checks the plan against this order.
        """
        self._order_is_accepted = True

    def create_plan(self, target: Target | str | None = None) -> Plan:
        """A new plan, which follows later changes to this schedule. The default is the host."""
        return Plan(self, target)

    def print(self) -> None:
        print(self)

    def __str__(self) -> str:
        return str(self.create_plan())

    def names(self) -> dict[Any, str]:
        """What the logic calls each array and scalar."""
        logic = [each for nest in self.every_nest() for each in nest.get_logic()]
        return {thing: name for each in reversed(logic) for thing, name in each.names().items()}

    def calls(self) -> list[Call]:
        accept = Call("accept_order", [], lambda space: ops.Accept(space.handle))
        return self._steps + [accept] * self._order_is_accepted

    def snapshot(self) -> Self:
        """A copy that later changes do not reach."""
        made = copy.copy(self)
        made._indices, made._rules, made._steps = [*self._indices], [*self._rules], [*self._steps]
        made._ranges, made.producers = dict(self._ranges), [*self.producers]
        return made

    def build(self, with_logic: bool) -> Handles:
        """Build the nests and the transformations, within a `nest.schedule`."""
        space = self._build_nests(with_logic)
        self._build_steps(space)
        return space

    def _build_nests(self, with_logic: bool) -> Handles:
        producers = [each._build_nests(with_logic) for each, _ in self.producers]
        return replace(self._build_source(with_logic), producers=producers)

    def _build_steps(self, space: Handles) -> None:
        """What a producer must compute depends on all the steps of those that come after it."""
        for call in self.calls():
            call(space)
        for (producer, placing), made in reversed(
            [*zip(self.producers, space.producers, strict=True)]
        ):
            placing(space)
            producer._build_steps(made)
            space.loops |= made.loops

    def _build_source(self, with_logic: bool) -> Handles:
        return self.nests[0].build(with_logic)


def _checked_order(given: Any, indices: list[LoopIndex], rules: list[Before]) -> list[LoopIndex]:
    order = some_indices(given, indices)
    if not len(order) == len(set(order)) == len(indices):
        raise InputError(f"reorder needs each of the loops {indices} once, and was given {order}")
    for outer, inner, is_split in rules:
        if order.index(inner) < order.index(outer):
            why = "from which it was split" if is_split else "the fusing index"
            raise InputError(f"{inner} must come after {outer}, {why}")
    return order


def is_fixed(size: Any) -> bool:
    return not isinstance(size, Scalar) and size != k_dynamic_size


def _lengthened(stop: Any, trips: int, step: int) -> int:
    return stop + trips * step if is_fixed(stop) and is_fixed(trips) else k_dynamic_size


def _last_trip(stop: Any, step: int) -> int:
    return max(0, (stop - 1) // step) if is_fixed(stop) else k_dynamic_size
