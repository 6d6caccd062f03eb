"""Subscripts that `min` and `max` keep within an array, as those at an image's border are."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from mlir import ir

from milliner.dialects.analysis.index import Atom, Index
from milliner.dialects.navigate import defining_op

CLAMPS = ("arith.minsi", "arith.maxsi")

Moves = Callable[[Iterable[Atom]], object]  # Whether any of some atoms changes, as a counter does.


class Clamp(NamedTuple):
    """It gives `value` where `inside` is not negative, and else `limit`."""

    value: Index
    limit: Index
    inside: Index

    @staticmethod
    def of(atom: Atom, moves: Moves | None = None) -> "Clamp | None":
        """With `moves`, only one whose limit stays where it is."""
        source = defining_op(atom, *CLAMPS) if isinstance(atom, ir.Value) else None
        if source is None or not isinstance(atom.type, ir.IndexType):
            return None
        value, limit = map(Index.of, source.operands)
        if moves and moves(limit.variables()):
            value, limit = limit, value
        if moves and (moves(limit.variables()) or not moves(value.variables())):
            return None
        return Clamp(value, limit, value - limit if source.name == "arith.maxsi" else limit - value)


def unclamped(index: Index, moves: Moves) -> Index:
    """What it is away from the edges."""
    clamps = {atom: found for atom in index.variables() if (found := Clamp.of(atom, moves))}
    return index.substitute({atom: unclamped(x.value, moves) for atom, x in clamps.items()})


def cases(index: Index, *given: Index) -> Iterator[tuple[Index, tuple[Index, ...]]]:
    """Each form without clamps that it can take, and the conditions under which it does."""
    for atom in (atom for each in (index, *given) for atom in each.variables()):
        if clamp := Clamp.of(atom):
            for value, condition in (clamp.value, clamp.inside), (clamp.limit, -clamp.inside):
                yield from cases(*(x.substitute({atom: value}) for x in (index, *given)), condition)
            return
    if not any(each.is_constant and each.constant < 0 for each in given):
        yield index, given
