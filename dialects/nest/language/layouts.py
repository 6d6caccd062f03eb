"""Where in memory the elements of an array are."""

from collections.abc import Sequence
from typing import Any

from milliner.dialects.errors import InputError
from milliner.dialects.nest.language.enums import Layout
from milliner.dialects.nest.language.parameters import whole_number
from milliner.dialects.nest.memrefs import times


class Strides(tuple[Any, ...]):
    """A layout that is a stride for each axis."""

    def to_numpy_order(self) -> None:
        return None


def checked_layout(layout: Any, rank: int) -> Layout | tuple[int, ...]:
    if isinstance(layout, Layout):
        return layout
    if not isinstance(layout, tuple | list) or len(layout) != rank:
        raise InputError(
            f"a layout is an Array.Layout or a tuple of {rank} strides, not {layout!r}"
        )
    return tuple(whole_number(stride, "a stride") for stride in layout)


def axis_order(layout: Any, rank: int) -> list[int]:
    """The axes from the one with the longest stride to the one with the shortest."""
    layout = checked_layout(layout, rank)
    if isinstance(layout, Layout):
        return sorted(range(rank), reverse=layout is Layout.LAST_MAJOR)
    return sorted(range(rank), key=lambda axis: -abs(layout[axis]))


def strides_of(layout: Any, shape: Sequence[Any]) -> tuple[int | None, ...]:
    """The strides in elements. None is one that depends on a run-time size."""
    layout = checked_layout(layout, len(shape))
    if isinstance(layout, tuple):
        return layout
    strides: dict[int, int | None] = {}
    stride: int | None = 1
    for axis in reversed(axis_order(layout, len(shape))):
        strides[axis] = stride
        stride = times(stride, shape[axis] if isinstance(shape[axis], int) else None)
    return tuple(strides[axis] for axis in range(len(shape)))


def may_overlap(shape: Sequence[int | None], strides: Sequence[int]) -> bool:
    """Whether some axis does not step over all the faster ones. Run-time sizes are trusted."""
    reach = 0
    for stride, size in sorted((abs(s), n or 2) for s, n in zip(strides, shape, strict=True)):
        if size > 1 and stride <= reach:
            return True
        reach += stride * (size - 1)
    return False
