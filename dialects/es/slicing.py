"""Python's indexing of one axis, where the axis and the bounds may be open sizes."""

from collections.abc import Sequence
from typing import NamedTuple

from milliner.dialects.errors import InputError
from milliner.dialects.es.conditions import demand
from milliner.dialects.es.shapes import MAX_ELEMENTS, Shape
from milliner.dialects.size import Dim, Size, always, ceil_divide, maximum, minimum


class Span(NamedTuple):
    """`size` positions from `start` on, `step` apart. If there are none, `start` means nothing."""

    start: Dim
    size: Dim
    step: int = 1

    def then(self, inner: "Span") -> "Span":
        """The positions that `inner` takes of these."""
        return Span(self.start + inner.start * self.step, inner.size, self.step * inner.step)


def sliced(size: Dim, start: Dim | None = None, stop: Dim | None = None, step: int = 1) -> Span:
    """What `[start:stop:step]` takes of an axis of `size`: bounds wrap once, and then clamp."""
    if step == 0:
        raise InputError("slice step cannot be zero")
    floor = 0 if step > 0 else -1

    def position(bound: Dim | None, default: Dim) -> Dim:
        if bound is None:
            return default
        if not isinstance(bound, Size) and abs(bound) > MAX_ELEMENTS:
            return floor if bound < 0 else size + floor
        is_clamped = always(maximum(bound, floor - bound - size))  # Wherever it would wrap.
        return bound if is_clamped else wrapped(bound, size)

    if step > 0:
        first, end = maximum(position(start, 0), 0), minimum(position(stop, size), size)
    else:
        first, end = minimum(position(start, size), size - 1), maximum(position(stop, -1), -1)
    distance = end - first if step > 0 else first - end
    step = max(-MAX_ELEMENTS, min(step, MAX_ELEMENTS))
    return Span(first, maximum(ceil_divide(distance, abs(step)), 0), step)


def picked(size: Dim, index: Dim) -> Span:
    """What `[index]` takes of an axis of `size`."""

    def complaint() -> str:
        return f"index {index} is out of range for an axis of {size}"

    demand(complaint, index + size, size - 1 - index)
    return Span(index if always(maximum(index, -1 - index - size)) else wrapped(index, size), 1)


def wrapped(position: Dim, size: Dim) -> Dim:
    """A negative `position` counts from the end."""
    return position + size * minimum(maximum(-position, 0), 1)


def window_of(spans: Sequence[Span | range]) -> tuple[Shape, Shape, tuple[int, ...]]:
    """The starts, sizes and steps of the `Slice` that takes these positions of each axis."""
    taken = [Span(x.start, len(x), x.step) if isinstance(x, range) else x for x in spans]
    return (
        tuple(0 if each.size == 0 else each.start for each in taken),
        tuple(each.size for each in taken),
        tuple(1 if always(1 - each.size) else each.step for each in taken),
    )
