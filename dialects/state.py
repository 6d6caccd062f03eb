"""What a graph keeps from one call to the next, and how that lies in the caller's memory.

A state is a header of 64-bit words, then the parts that keep their shapes, then those that grow.
"""

from dataclasses import dataclass
from enum import Enum, auto

from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import Dim, Symbol, ceil_divide, from_text, product, symbols_in

TAG_WORD, LENGTH_WORD, SIZE_WORDS = range(3)  # Where each is in the header.
WORD_BYTES = 8
_ALIGNMENT = 64  # From the state's start, since a copy may lie at any address.


@dataclass(frozen=True)
class Carried:
    """A graph's `output` is its `input` in the next call. It grows along `axis`, if it has one."""

    input: str
    output: str
    axis: int | None = None


class Update(Enum):
    """How a part gets its next value, so that a call which fails leaves it as it was."""

    copy = auto()  # All of it, at the end of a call that has succeeded.
    append = auto()  # In place, past the length, which moves only if the call succeeds.
    scatter = auto()  # In place. A call that fails puts back the rows that it replaced.


@dataclass(frozen=True)
class Part:
    """The room for one carried tensor. It is dense, with the capacity along its `axis`."""

    name: str
    dtype: ScalarType
    shape: tuple[int | str, ...]
    axis: int | None = None
    update: Update = Update.copy

    @property
    def sizes(self) -> list[Dim]:
        return [from_text(size) if isinstance(size, str) else size for size in self.shape]


@dataclass(frozen=True)
class Growth:
    """Formulas for the length before and after a call, and for the capacity."""

    length: str
    next_length: str
    capacity: str


@dataclass(frozen=True)
class State:
    parts: tuple[Part, ...]
    tag: int  # Tells it from the states of other functions and builds.
    growth: Growth | None = None

    @property
    def rewinds(self) -> bool:
        """Whether its start is an earlier state."""
        return all(part.update is Update.append for part in self.parts)

    @property
    def result_count(self) -> int:
        """How many of a graph's results serve it: one for each part, and two to undo a scatter."""
        return sum(3 if part.update is Update.scatter else 1 for part in self.parts)

    @property
    def sizes(self) -> list[Symbol]:
        """Those that the caller gives for a new state, with any capacity last."""
        last = symbols_in(from_text(self.growth.capacity)) if self.growth else []
        found = symbols_in(*(size for part in self.parts for size in part.sizes))
        return [*(symbol for symbol in found if symbol not in last), *last]

    @property
    def words(self) -> dict[Symbol, int]:
        """The sizes that the header holds, and where."""
        length = symbols_in(from_text(self.growth.length)) if self.growth else []
        given = {symbol: word for word, symbol in enumerate(self.sizes, SIZE_WORDS)}
        return given | dict.fromkeys(length, LENGTH_WORD)

    def layout(self) -> tuple[dict[str, Dim], Dim, Dim]:
        """Each part's offset in bytes, the end of those that start as zeros, and the end of all."""
        offsets: dict[str, Dim] = {}
        zeroed = end = _aligned((SIZE_WORDS + len(self.sizes)) * WORD_BYTES)
        for part in sorted(self.parts, key=lambda part: part.axis is not None):
            offsets[part.name] = end
            end += _aligned(product(part.sizes) * part.dtype.bytes)
            zeroed = end if part.axis is None else zeroed
        return offsets, zeroed, end


def _aligned(size: Dim) -> Dim:
    return ceil_divide(size, _ALIGNMENT) * _ALIGNMENT
