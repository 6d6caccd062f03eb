"""Whether two accesses can touch one element, and the updates whose order does not matter."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import NamedTuple

from mlir import ir

from milliner.dialects.analysis.facts import equal
from milliner.dialects.analysis.index import Atom, Index
from milliner.dialects.navigate import defined_within, defining_op, users
from milliner.dialects.nest.accesses import LOAD, STORE, Access, accesses
from milliner.dialects.nest.scf import ForLoop

# For each update that may be regrouped, the op that gathers the operands of several.
_GATHERED_BY = {
    **{
        f"arith.{name}": f"arith.{name}"
        for name in "addf addi mulf muli andi ori xori maxsi minsi maxui minui".split()  # noqa: SIM905
    },
    **{
        f"arith.{end}{nan}f": f"arith.{end}{nan}f"
        for end in ("max", "min")
        for nan in ("imum", "num")
    },
    "arith.subf": "arith.addf",
    "arith.subi": "arith.addi",
}


@dataclass
class Reduction:
    """`A[s] = A[s] op operand`, where nothing else sees the values in between."""

    load: ir.Operation
    update: ir.Operation
    store: ir.Operation
    operand: ir.Value

    @property
    def gathered_by(self) -> str:
        return _GATHERED_BY[self.update.name]

    @staticmethod
    def around(access: ir.Operation) -> Reduction | None:
        """The reduction that a load or store belongs to."""
        store = access
        if access.name == LOAD:
            for _ in ("update", "store"):
                if len(store.results) != 1 or len(following := users(store.result)) != 1:
                    return None
                store = following[0]
        found = Reduction._ending_in(store) if store.name == STORE else None
        return found if found and access in (found.load, found.store) else None

    @staticmethod
    def _ending_in(store: ir.Operation) -> Reduction | None:
        stored, buffer, *subscripts = store.operands
        update = defining_op(stored, *_GATHERED_BY)
        if update is None or len(users(stored)) != 1 or update.block != store.block:
            return None
        left, right = update.operands
        commutes = _GATHERED_BY[update.name] == update.name
        for old, operand in [(left, right), (right, left)][: 1 + commutes]:
            load = defining_op(old, LOAD)
            if load and load.block == store.block and len(users(old)) == 1:
                source, *at = load.operands
                if source == buffer and [*map(Index.of, at)] == [*map(Index.of, subscripts)]:
                    return Reduction(load, update, store, operand)
        return None


class Other(NamedTuple):
    """The atom for a variable's value in another iteration."""

    atom: Atom


def elsewhere(index: Index, is_local: Callable[[Atom], bool]) -> Index:
    """`index` as another iteration sees it."""
    return index.substitute({a: Index.variable(Other(a)) for a in index.variables() if is_local(a)})


def conflicting_pairs(found: Iterable[Access]) -> Iterator[tuple[Access, Access]]:
    """The pairs on one buffer, at least one a write, that constant subscripts do not set apart."""
    by_root: dict[ir.Value, list[Access]] = {}
    for access in found:
        by_root.setdefault(access.root, []).append(access)
    for group in by_root.values():
        if any(access.writes for access in group):
            for first, second in combinations_with_replacement(group, 2):
                axes = zip(first.subscripts, second.subscripts, strict=True)
                apart = any(a.is_constant and b.is_constant and a != b for a, b in axes)
                if (first.writes or second.writes) and not apart:
                    yield first, second


def carried_by(
    loop: ForLoop,
    among: Iterable[Access] | None = None,
    harmless: Callable[[Access, Access], bool] = lambda first, second: False,
) -> tuple[Access, Access] | None:
    """Two accesses that may meet on an element in different iterations of `loop`."""

    def is_local(atom: Atom) -> bool:
        return not isinstance(atom, ir.Value) or defined_within(atom, loop.operation)

    counter = Index.variable(loop.counter)
    distance = counter - elsewhere(counter, is_local)
    found = accesses(loop.operation) if among is None else among
    for first, second in conflicting_pairs(a for a in found if not is_local(a.root)):
        axes = zip(first.subscripts, second.subscripts, strict=True)
        gaps = [here - elsewhere(there, is_local) for here, there in axes]
        tells_apart = any(gap == distance * (gap.coefficient(loop.counter) or 1) for gap in gaps)
        if tells_apart or harmless(first, second):
            continue
        meeting = first.facts.assuming(
            [elsewhere(condition, is_local) for condition in second.facts.conditions]
            + [condition for gap in gaps for condition in equal(gap, 0)]
        )
        if meeting.allows([[distance - 1], [-distance - 1]]):
            return first, second
    return None
