"""Gives the inside of an image its own code, in which clamped subscripts are plain ones.

Only a clamp that differs from lane to lane matters: it makes each load a masked one, or a gather.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.index import Atom, Index, emit_extremum
from milliner.dialects.navigate import ancestors, defining_op, descendants, operations
from milliner.dialects.nest import marks
from milliner.dialects.nest.clamps import CLAMPS, Clamp, unclamped
from milliner.dialects.nest.loop_tree import as_bounds
from milliner.dialects.nest.scf import ForLoop, emit_condition, facts_at
from milliner.lowering.framework.passes import module_pass
from milliner.lowering.loops.footprint import IsOuter, outside_of

_WIDEST_TILE = 128  # A vector loop up to so long may be a register tile's, and keeps its length.


@module_pass("nest-split-borders")
def split_borders(module: ir.Operation) -> None:
    """Drop `min` and `max` from the subscripts of vector loops, away from the edges."""
    clamps = (each for each in descendants(module, *CLAMPS) if Clamp.of(each.result))
    around = (x for each in clamps for x in ancestors(each) if marks.VECTORIZE in x.attributes)
    pending = list(dict.fromkeys(around))
    while pending:
        loop = ForLoop.of(pending.pop())
        with loop.operation.location:
            if (tiles := _loop_over_tiles(loop)) is not None:
                pending = [each for each in pending if tiles.operation not in ancestors(each)]
                _branch(tiles)
            elif interior := _Interior.of(loop, outside_of(loop.operation)):
                _split(loop, interior)


@dataclass
class _Interior:
    """Where `conditions` hold, each of the `clamps` gives the operand that moves."""

    clamps: dict[ir.Value, Index]
    conditions: list[Index]

    @staticmethod
    def of(scope: ForLoop, is_outer: IsOuter) -> "_Interior | None":
        """For whole iterations of `scope`."""
        clamps, least = dict[ir.Value, Index](), dict[Index, int]()
        for operation, value, inside in _moving_clamps(scope.operation):
            known = inside.part(lambda atom: atom == scope.counter or is_outer(atom))
            low, _ = facts_at(operation).range(inside - known)
            is_linear = known.coefficient(scope.counter) and known.is_linear_in(scope.counter)
            inner = (x for each in operation.operands for x in Index.of(each).variables())
            if is_linear and math.isfinite(low) and all(x in clamps for x in inner if _is_kept(x)):
                clamps[operation.result] = value
                least[known] = min(int(low), least.get(known, int(low)))
        return _Interior(clamps, [known + low for known, low in least.items()]) if clamps else None

    def drop_clamps(self) -> None:
        for result, value in self.clamps.items():
            with ir.InsertionPoint(result.owner):
                result.replace_all_uses_with(value.emit())
        for result in self.clamps:
            result.owner.erase()


def _is_kept(atom: Atom) -> bool:
    """Whether it is a clamp in a vector loop's lanes, which stays unless it is dropped too."""
    source = defining_op(atom, *CLAMPS)
    return source is not None and bool(Clamp.of(atom, _along_lanes))


def _along_lanes(atoms: Iterable[Atom]) -> bool:
    for atom in atoms:
        if (source := defining_op(atom)) is None:
            if marks.VECTORIZE in atom.owner.owner.attributes:
                return True
        elif source.name in CLAMPS and any(
            _along_lanes(Index.of(each).variables()) for each in source.operands
        ):
            return True
    return False


def _moving_clamps(scope: ir.Operation) -> Iterator[tuple[ir.Operation, Index, Index]]:
    """Each, with its value away from the edges, and what is not negative there."""
    for operation in descendants(scope, *CLAMPS):
        if clamp := Clamp.of(operation.result, _along_lanes):
            value, inside = (unclamped(x, _along_lanes) for x in (clamp.value, clamp.inside))
            yield operation, value, inside


def _loop_over_tiles(loop: ForLoop) -> ForLoop | None:
    """If `loop` is a short one, the loop around it that moves its clamps a tile at a time."""
    if (trips := loop.most_trips()) > _WIDEST_TILE:
        return None
    insides = [inside for _, _, inside in _moving_clamps(loop.operation)]
    around = (ForLoop.of(each) for each in ancestors(loop.operation) if each.name == "scf.for")
    wide = (x for x in around if any(abs(at.coefficient(x.counter)) >= trips for at in insides))
    return next((each for each in wide if each.is_plain), None)


def _branch(tiles: ForLoop) -> None:
    """Tiles at an edge keep the code that they had."""
    if (interior := _Interior.of(tiles, outside_of(tiles.operation))) is None:
        return
    *children, terminator = operations(tiles.body)
    with ir.InsertionPoint(terminator):
        with emit.when(emit_condition(interior.conditions)) as branch:
            for child in children:
                child.move_before(ir.InsertionPoint.current.ref_operation)
        with emit.otherwise(branch):
            emit.clone_body(branch.regions[0].blocks[0], {})
    interior.drop_clamps()


def _split(loop: ForLoop, interior: _Interior) -> None:
    """The few iterations before and after the interior need no vectors."""
    starts, stops = as_bounds(loop.counter, interior.conditions)
    facts = facts_at(loop.operation)
    lower, upper = loop.lower, loop.upper
    with ir.InsertionPoint(loop.operation):
        first = Index.variable(emit_extremum(facts.tightest([*lower, *starts], "max"), "max"))
        last = Index.variable(emit_extremum(facts.tightest([*upper, *stops], "min"), "min"))
        before = ForLoop.of(emit.clone(loop.operation, {}))
    with ir.InsertionPoint.after(loop.operation):
        after = ForLoop.of(emit.clone(loop.operation, {}))
    before.set_bounds(lower, [*upper, first])
    after.set_bounds([first, last], upper)
    loop.set_bounds(
        *(facts.tightest(*x) for x in ((lower + starts, "max"), (upper + stops, "min")))
    )
    for edge in before, after:
        edge.unmark(marks.VECTORIZE)
    interior.drop_clamps()
