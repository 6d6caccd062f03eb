"""The shape of a cache: which element of the array each of its own holds.

A layout is some *digits*, then a box. A digit is an axis for one loop within the cache. A cache
with a digit for every loop holds the elements in the order in which they are read: packed panels.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from mlir import ir

from milliner.dialects.analysis.index import Atom, Index, dense_strides, dot
from milliner.dialects.analysis.size_arguments import TYPICAL
from milliner.dialects.navigate import enclosing
from milliner.dialects.nest import ops
from milliner.dialects.nest.accesses import Access, axis_size
from milliner.dialects.nest.loop_tree import Loop, Statement
from milliner.dialects.nest.scf import ForLoop, shared_blocks
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.loops.footprint import IsOuter, footprint, outside_of
from milliner.lowering.loops.lanes import WORD_BYTES

_RUN = 8  # Up to so many rows are read side by side, to be stored as one run.


@dataclass
class CacheLayout:
    axes: list[Loop]  # Of the cache, slowest first.
    source: list[Index]  # The subscripts of the array that `axes` stand for.
    conditions: list[Index]  # The part of the cache that is in use.
    positions: list[list[Index]]  # Where each access finds its element.

    @staticmethod
    def choose(
        cached: ops.Cached, found: Sequence[Access], order: Sequence[int] | None
    ) -> CacheLayout:
        """Lay out a cache. `order` is that of the array's axes, if the user gave one."""
        is_outside = outside_of(cached.operation)
        digits = _digits(cached, found, packed=order is None)
        as_axis = {counter: axis.index + start for counter, (axis, start) in digits.items()}

        def is_outer(atom: Atom) -> bool:
            return atom in digits or is_outside(atom)

        axes = [axis for axis, _ in digits.values()]
        leading = [Index.variable(counter) - start for counter, (_, start) in digits.items()]
        layout = CacheLayout(axes, [], [], [list(leading) for _ in found])
        layout.conditions += [
            condition
            for condition in found[0].facts.conditions
            if all(map(is_outer, condition.variables()))
            and any(atom in digits for atom in condition.variables())
            and all(condition in access.facts.conditions for access in found)
        ]
        is_inside = _is_read_throughout(cached, found[0], digits, layout.conditions)
        box = footprint(found, is_outer)
        layout.source = [span.origin for span in box]
        for axis in order or _stored_order(cached.array):
            size, span = axis_size(cached.array, axis), box[axis]
            if span.extent != 1:
                side = Loop(size if span.extent is None else Index(span.extent))
                offsets = [access.subscripts[axis] - span.origin for access in found]
                layout.axes.append(side)
                layout.source[axis] += side.index
                layout.conditions += _limits(side.index, offsets, found, is_outer)
                for position, offset in zip(layout.positions, offsets, strict=True):
                    position.append(offset)
            if span.extent != 1 or not is_inside:
                layout.conditions += [layout.source[axis], size - 1 - layout.source[axis]]
        layout.source = [subscript.substitute(as_axis) for subscript in layout.source]
        layout.conditions = [condition.substitute(as_axis) for condition in layout.conditions]
        return layout

    @property
    def shape(self) -> list[Index]:
        return [axis.extent for axis in self.axes]

    def statement(self) -> Statement:
        """One copy for each element in use. Its indices are the cache's, then the array's."""
        indices = (*(axis.index for axis in self.axes), *self.source)
        return Statement(tuple(self.axes), indices, tuple(self.conditions))

    def copy_order(self, array: ir.Value) -> list[Loop]:
        """Stores are contiguous, and loads as nearly in the array's order as that allows."""
        steps = [self.source[axis] for axis in _stored_order(array)]
        short = [a for a in self.axes[-2:-1] if a.extent.is_constant and a.extent.constant <= _RUN]
        kept = 1 + (bool(short) or self.interleaves(array))
        outer = sorted(self.axes[:-kept], key=lambda a: [-abs(s.coefficient(a)) for s in steps])
        return outer + self.axes[-kept:]

    def interleaves(self, array: ir.Value) -> bool:
        """Whether the last axis is so short that it fits in one lane, as a dot product's terms."""
        size = ScalarType.from_mlir(array.type.element_type).bytes
        last = self.shape[-1] if len(self.axes) > 1 else Index()
        return last.is_constant and last.constant > 1 and last.constant * size <= WORD_BYTES

    def is_contiguous_in(self, array: ir.Value) -> bool:
        strides, _ = array.type.get_strides_and_offset()
        if min(strides, default=0) < 0 or not all(size.is_constant for size in self.shape):
            return False
        address = dot(self.source, strides)
        dense = dense_strides([size.constant for size in self.shape])
        return [address.coefficient(axis) for axis in self.axes] == dense


def _is_read_throughout(
    cached: ops.Cached, read: Access, digits: Digits, conditions: Sequence[Index]
) -> bool:
    """Whether a kernel of open sizes reads an element wherever `conditions` hold.

    That keeps the copy within the array, which no solver could show from its subscripts.
    """
    function = enclosing(cached.operation, "func.func")
    limits = (c for c in read.facts.conditions if any(atom in digits for atom in c.variables()))
    is_open = function is not None and TYPICAL in function.attributes
    return is_open and all(each in conditions for each in limits)


def _stored_order(array: ir.Value) -> list[int]:
    strides, _ = array.type.get_strides_and_offset()  # Negative where known only at run time.
    return sorted(range(len(strides)), key=lambda a: -strides[a] if strides[a] >= 0 else -math.inf)


Digits = dict[ir.Value, tuple[Loop, int]]  # A loop's counter: its axis, and its least value.


def _digits(cached: ops.Cached, found: Sequence[Access], packed: bool) -> Digits:
    """Digits may hold an element twice, so only a cache that is never written has any."""
    if any(access.writes for access in found):
        return {}
    around = shared_blocks(cached.operation, (access.operation for access in found))
    owners = [block.owner.operation for block in around]
    loops = [ForLoop.of(owner) for owner in owners if owner.name == "scf.for"]
    is_outside = outside_of(cached.operation)
    if packed and all(access.subscripts == found[0].subscripts for access in found):
        digits = _axes_for(loops, found, is_outside)
        subscripts = found[0].subscripts
        if "element" in cached.request:  # Packed weights are linear only within their loops.
            subscripts = [*map(found[0].facts.simplify, subscripts)]
        if digits is not None and all(_seldom_repeats(each, digits) for each in subscripts):
            return digits
    return _axes_for(loops[: cached.depth], found, is_outside) or {}


def _axes_for(
    loops: Sequence[ForLoop], found: Sequence[Access], is_outside: IsOuter
) -> Digits | None:
    used = {atom for access in found for each in access.subscripts for atom in each.variables()}
    digits = {}
    for loop in loops:
        if loop.counter in used:
            ranges = [access.facts.range(Index.variable(loop.counter)) for access in found]
            low, high = min(low for low, _ in ranges), max(high for _, high in ranges)
            ends = [end for end in loop.upper if all(map(is_outside, end.variables()))]
            if not math.isfinite(low) or not (math.isfinite(high) or ends):
                return None
            end = Index(int(high) + 1) if math.isfinite(high) else ends[0]
            digits[loop.counter] = Loop(end - int(low)), int(low)
    return digits


def _seldom_repeats(subscript: Index, digits: Digits) -> bool:
    """Whether each digit steps over at least half of what the next smaller one spans."""
    if not all(map(subscript.is_linear_in, digits)):
        return False
    steps = sorted(
        (
            (abs(subscript.coefficient(counter)), axis.extent)
            for counter, (axis, _) in digits.items()
            if subscript.coefficient(counter) and axis.extent != Index(1)
        ),
        key=lambda pair: pair[0],
    )
    return all(
        extent.is_constant and 2 * larger > step * (extent.constant - 1)
        for (step, extent), (larger, _) in pairwise(steps)
    )


def _limits(
    side: Index, offsets: Sequence[Index], found: Sequence[Access], is_outer: IsOuter
) -> Iterator[Index]:
    """The loops' own limits as conditions on one side of the box, for the partial tiles."""
    for access, offset in zip(found, offsets, strict=True):
        for condition in access.facts.conditions:
            outer = condition.part(is_outer)
            inner = condition - outer
            for sign in (1, -1) if outer.terms and inner.terms else ():
                slack = offset * sign + inner
                if set(slack.variables()).isdisjoint(inner.variables()):
                    most = access.facts.range(slack)[1]
                    others = zip(found, offsets, strict=True)
                    if math.isfinite(most) and all(
                        each.facts.implies(outer + int(most) - at * sign) for each, at in others
                    ):
                        yield outer + int(most) - side * sign
