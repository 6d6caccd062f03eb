"""Whether two accesses can touch one element, and the updates whose order does not matter."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement
from typing import NamedTuple

from mlir import ir

from milliner.dialects.analysis.facts import Facts, equal
from milliner.dialects.analysis.index import Atom, Index
from milliner.dialects.navigate import defined_within, defining_op, users
from milliner.dialects.nest import ops
from milliner.dialects.nest.accesses import LOAD, STORE, Access, accesses, root_of
from milliner.dialects.nest.scf import ForLoop, is_pure

# For each `arith` op that is associative and commutative: its `vector.reduction`, and its identity.
COMBINERS: dict[str, tuple[str, float | str]] = {
    "addf": ("add", -0.0),
    "addi": ("add", 0),
    "mulf": ("mul", 1),
    "muli": ("mul", 1),
    "andi": ("and", -1),
    "ori": ("or", 0),
    "xori": ("xor", 0),
    "maxui": ("maxui", 0),
    "minui": ("minui", -1),
    "maxsi": ("maxsi", "least"),
    "minsi": ("minsi", "greatest"),
    "maximumf": ("maximumf", -math.inf),
    "minimumf": ("minimumf", math.inf),
    "maxnumf": ("maxnumf", math.nan),
    "minnumf": ("minnumf", math.nan),
}
# For each update that may be reordered, the op that combines the operands of several.
_COMBINER_OF = {f"arith.{name}": f"arith.{name}" for name in COMBINERS}
_COMBINER_OF |= {"arith.subf": "arith.addf", "arith.subi": "arith.addi"}


@dataclass
class LoopReduction:
    """`A[s] = A[s] op operand`, where nothing else sees the values in between."""

    load: ir.Operation
    update: ir.Operation
    store: ir.Operation
    operand: ir.Value

    @property
    def combiner(self) -> str:
        return _COMBINER_OF[self.update.name]

    @staticmethod
    def around(access: ir.Operation) -> LoopReduction | None:
        """The reduction that a load or store belongs to."""
        store = access
        if access.name == LOAD:
            for _ in ("update", "store"):
                if len(store.results) != 1 or len(following := users(store.result)) != 1:
                    return None
                store = following[0]
        found = LoopReduction._ending_in(store) if store.name == STORE else None
        return found if found and access in (found.load, found.store) else None

    @staticmethod
    def _ending_in(store: ir.Operation) -> LoopReduction | None:
        stored, buffer, *subscripts = store.operands
        update = defining_op(stored, *_COMBINER_OF)
        if update is None or len(users(stored)) != 1 or update.block != store.block:
            return None
        left, right = update.operands
        commutes = _COMBINER_OF[update.name] == update.name
        for old, operand in [(left, right), (right, left)][: 1 + commutes]:
            load = defining_op(old, LOAD)
            if load and load.block == store.block and len(users(old)) == 1:
                source, *at = load.operands
                if source == buffer and all(map(_are_equal, at, subscripts)):
                    return LoopReduction(load, update, store, operand)
        return None


def _are_equal(first: ir.Value, second: ir.Value) -> bool:
    """Also if both are computed alike from the same data, as the two of `H[A[i]] += 1` are."""
    if first == second or (ops.INDEX.accepts(first.type) and Index.of(first) == Index.of(second)):
        return True
    one, other = defining_op(first), defining_op(second)
    if one is None or other is None or len(one.results) != 1 or len(other.results) != 1:
        return False
    is_constant = one.name == LOAD and _is_only_read(one.operands[0])
    return (
        (is_pure(one) or is_constant)
        and (one.name, first.type, dict(one.attributes), len(one.operands))
        == (other.name, second.type, dict(other.attributes), len(other.operands))
        and all(map(_are_equal, one.operands, other.operands))
    )


def _is_only_read(buffer: ir.Value) -> bool:
    is_harmless = (LOAD, ops.Cache.NAME, ops.Cached.NAME, "memref.dim")
    return root_of(buffer) == buffer and all(user.name in is_harmless for user in users(buffer))


def is_one_reduction(first: Access, second: Access) -> bool:
    """Whether both belong to one reduction, so that its iterations may run in any order."""
    found = LoopReduction.around(first.operation)
    return found is not None and second.operation in (found.load, found.store)


def sole_combiner(found: Iterable[Access]) -> str | None:
    """The op that combines the updates of a buffer, if those are all its accesses and are alike."""
    reductions = (LoopReduction.around(x.operation) if x.is_direct else None for x in found)
    names = {each.combiner if each else None for each in reductions}
    return names.pop() if len(names) == 1 else None


class Other(NamedTuple):
    """The atom for a variable's value in another iteration."""

    atom: Atom


def elsewhere(index: Index, is_local: Callable[[Atom], bool]) -> Index:
    """`index` as another iteration sees it."""
    return index.substitute({a: Index.variable(Other(a)) for a in index.variables() if is_local(a)})


def local_to(scope: ir.Operation) -> Callable[[Atom], bool]:
    """True of the atoms that may differ between two iterations of `scope`."""
    return cache(lambda atom: not isinstance(atom, ir.Value) or defined_within(atom, scope))


def meeting(first: Access, second: Access, is_local: Callable[[Atom], bool]) -> Facts:
    """What holds when `first` touches the element that `second` does in another iteration."""
    axes = zip(first.subscripts, second.subscripts, strict=True)
    return _meeting(axes, first.facts, second.facts, is_local)


def _meeting(
    axes: Iterable[tuple[Index, Index]],
    first: Facts,
    second: Facts,
    is_local: Callable[[Atom], bool],
) -> Facts:
    same = [c for here, there in axes for c in equal(here, elsewhere(there, is_local))]
    return first.assuming([*(elsewhere(c, is_local) for c in second.conditions), *same])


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
    counter, is_local = Index.variable(loop.counter), local_to(loop.operation)
    distance = counter - elsewhere(counter, is_local)
    found = accesses(loop.operation) if among is None else among

    @cache
    def tells_apart(here: Index, there: Index, first: Facts, second: Facts) -> bool:
        """Whether one step of the loop goes further than the loops within can make up for."""
        if not (step := here.coefficient(loop.counter)):
            return False
        shared = here.part(lambda atom: not is_local(atom)) + counter * step
        (low, high), (least, most) = first.box.hull(here - shared), second.box.hull(there - shared)
        return max(high - least, most - low) < abs(step)

    @cache
    def may_meet(axes: tuple[tuple[Index, Index], ...], here: Facts, there: Facts) -> bool:
        return _meeting(axes, here, there, is_local).allows([[distance - 1], [-distance - 1]])

    for first, second in conflicting_pairs(a for a in found if not is_local(a.root)):
        axes = tuple(zip(first.subscripts, second.subscripts, strict=True))
        are_apart = any(tells_apart(*pair, first.facts, second.facts) for pair in axes)
        if are_apart or harmless(first, second):
            continue
        # Many accesses differ only in a constant subscript, and one answer serves them all.
        moving = tuple(pair for pair in axes if pair[0].terms and pair[1].terms)
        if all(may_meet(some, first.facts, second.facts) for some in (moving, axes)):
            return first, second
    return None
