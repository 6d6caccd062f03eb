"""Packing temporaries by lifetime: those that are never alive together share memory."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from milliner.dialects.navigate import producer
from milliner.dialects.nest import ops
from milliner.dialects.size import Dim, ceil_divide, product, typical
from milliner.lowering.llvm import abi

TOO_LARGE = 2**63 - 1  # No allocation of this many bytes succeeds.


@dataclass(eq=False)
class Lifetime:
    """A temporary of a known formula, and the first and last steps at which it is alive."""

    temp: ops.Temp
    first: int
    last: int

    @cached_property
    def bytes(self) -> Dim:
        """Rounded up to the alignment."""
        opened = filter(None, (producer(size, ops.OpenSize) for size in self.temp.sizes))
        sizes = [*(size for size in self.temp.type.shape if size >= 0), *(x.size for x in opened)]
        size = product(sizes) * abi.element_bytes(self.temp.type)
        return ceil_divide(size, abi.ALIGNMENT) * abi.ALIGNMENT

    @cached_property
    def size(self) -> int:
        """The bytes to plan for."""
        return min(max(typical(self.bytes), bool(self.temp.sizes)), TOO_LARGE)

    def overlaps(self, other: "Lifetime") -> bool:
        return self.first <= other.last and other.first <= self.last


def first_fit(
    lifetimes: Iterable[Lifetime], width: Callable[[Lifetime], int]
) -> dict[Lifetime, int]:
    """Largest first, the lowest offset where each has `width` units that no live one uses."""
    order = sorted(lifetimes, key=lambda each: -each.size)
    first, last = np.array([x.first for x in order]), np.array([x.last for x in order])
    spans: list[tuple[int, int]] = []
    for n, each in enumerate(order):
        alive = np.flatnonzero((first[:n] <= each.last) & (last[:n] >= each.first))
        offset = 0
        for start, end in sorted(spans[other] for other in alive.tolist()):
            if start >= offset + width(each):
                break
            offset = max(offset, end)
        spans.append((offset, offset + width(each)))
    return {each: start for each, (start, _) in zip(order, spans, strict=True)}
