"""Which loops of a nest may move, given how its iterations depend on one another."""

from dataclasses import dataclass

from milliner.dialects.analysis.facts import equal
from milliner.dialects.analysis.index import Index
from milliner.dialects.nest import ops
from milliner.dialects.nest.accesses import accesses
from milliner.lowering.loops.dependence import (
    conflicting_pairs,
    elsewhere,
    is_one_reduction,
    local_to,
    meeting,
)


@dataclass(frozen=True)
class Freedom:
    """The loops of a nest, by position, in three groups.

    The `pinned` ones lead, and stay as they are, like the time steps of a simulation. Within
    those, iterations that meet on an element agree on every `free` loop, so these may be cut,
    moved, shared and vectorized at will. The `bound` ones keep their order among themselves,
    unless they only carry reductions, which `commutes` says.
    """

    pinned: list[int]
    free: list[int]
    bound: list[int]
    commutes: bool


def freedom_of(nest: ops.Nest, asserted: int) -> Freedom:
    """The first `asserted` loops are free without proof. Any others then stay together."""
    rank = len(nest.loops)
    if asserted == rank:
        return Freedom([], list(range(rank)), [], True)
    meetings = _Meetings(nest)
    best = first = meetings.freedom(asserted)
    if asserted:
        is_single = all(Index.of(extent) == Index(1) for extent in nest.extents[asserted:])
        free = asserted if first.bound or is_single else rank
        return Freedom([], list(range(free)), list(range(free, rank)), first.commutes)

    def merit(found: Freedom) -> tuple[int, bool]:
        return len({*found.free, *first.free}), found.commutes

    for pinned in range(1, rank):
        best = max(best, meetings.freedom(pinned), key=merit)
    return best


class _Meetings:
    """The ways for two iterations to touch one element."""

    def __init__(self, nest: ops.Nest) -> None:
        is_local = local_to(nest.operation)
        counters = [Index.variable(counter) for counter in nest.body.arguments]
        self.distances = [counter - elsewhere(counter, is_local) for counter in counters]
        pairs = conflicting_pairs(a for a in accesses(nest.operation) if not is_local(a.root))
        self.found = [(meeting(*pair, is_local), is_one_reduction(*pair)) for pair in pairs]

    def freedom(self, pinned: int) -> Freedom:
        together = [c for distance in self.distances[:pinned] for c in equal(distance, 0)]
        free, bound, commutes = list[int](), list[int](), True
        for loop, distance in list(enumerate(self.distances))[pinned:]:
            carried = [
                is_harmless
                for facts, is_harmless in self.found
                if facts.assuming(together).allows([[distance - 1], [-distance - 1]])
            ]
            (bound if carried else free).append(loop)
            commutes &= all(carried)
        return Freedom(list(range(pinned)), free, bound, commutes)
