"""Loop distribution: an imperfect nest becomes several perfect ones, through temporaries."""

from collections.abc import Sequence
from itertools import groupby

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.index import Index
from milliner.dialects.navigate import (
    ancestors,
    body,
    defined_within,
    defining_op,
    descendants,
    operations,
    users,
)
from milliner.dialects.nest import ops
from milliner.dialects.nest.accesses import LOAD, STORE
from milliner.dialects.nest.memrefs import constants, memref_type, shape_of
from milliner.dialects.nest.number import Number
from milliner.dialects.nest.scf import ForLoop
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.rules import Replacement, rule
from milliner.lowering.loops.dependence import carried_by
from milliner.lowering.upstream.buffers.logic import has_loops, is_counted, is_logic, movable_in

# On a temporary that has one element for each iteration of independent loops, and so is no
# larger than what they write.
EXPANDED = "milliner.expanded"


@rule("scf.for")
def carry_in_memory(loop: ir.Operation) -> Replacement:
    """What a loop carries lives in a cell, as the scheduler expects of a reduction."""
    if not len(loop.results) or not is_logic(loop):
        return None
    dtypes = [ScalarType.from_mlir(each) for each in loop.results.types]
    cells = [_cell_for(loop, number, dtype) for number, dtype in enumerate(dtypes)]
    counter, *carried = body(loop).arguments
    with emit.loop(*list(loop.operands)[:3], **dict(loop.attributes)) as new:
        state = [Number.load(x, [], dtype).value for x, dtype in zip(cells, dtypes, strict=True)]
        following = emit.clone_body(
            body(loop), {counter: new, **dict(zip(carried, state, strict=True))}
        )
        for value, cell, dtype in zip(following, cells, dtypes, strict=True):
            Number(value, dtype).store(cell, [])
    return [Number.load(x, [], dtype).value for x, dtype in zip(cells, dtypes, strict=True)]


@rule(STORE)
def drop_idle_store(store: ir.Operation) -> Replacement:
    """A cell that two loops share is not copied to itself between them."""
    load = defining_op(store.operands[0], LOAD)
    if load is None or load.operands[0] != (cell := store.operands[1]) or not _is_carried(cell):
        return None
    siblings = operations(store.block)
    if load.block != store.block or any(
        map(has_loops, siblings[siblings.index(load) : siblings.index(store)])
    ):
        return None
    return []


def _cell_for(loop: ir.Operation, number: int, dtype: ScalarType) -> ir.Value:
    """A sum that goes on from that of the loop around it keeps that loop's cell."""
    first, result = loop.operands[3 + number], loop.results[number]
    load, (store, *others) = defining_op(first, LOAD), users(result) or [loop]
    if (
        load
        and not others
        and store.name == STORE
        and store.operands[1] == (cell := load.operands[0])
    ):
        is_alone = len(users(first)) == 1 and load.block == store.block == loop.block
        inner = [each for each in users(cell) if loop.parent in ancestors(each)]
        if is_alone and _is_carried(cell) and len(inner) == 2:
            return cell
    cell = ops.Temp(memref_type([], dtype.in_memory)).buffer
    cell.owner.attributes[EXPANDED] = ir.UnitAttr.get()
    Number(first, dtype).store(cell, [])
    return cell


def _is_carried(cell: ir.Value) -> bool:
    return (temp := defining_op(cell)) is not None and EXPANDED in temp.attributes


def distribute(loop: ir.Operation) -> None:
    """If its iterations are independent, each inner loop gets a copy of it, as does the rest."""
    if not is_counted(loop) or not descendants(loop, "scf.for")[1:] or not is_logic(loop):
        return
    temps = [x for each in operations(body(loop)) if (x := ops.Temp.match(each))]
    if len(_parts(loop)) < 2 or not all(_can_expand(x, loop) for x in temps):
        return
    if carried_by(ForLoop.of(loop)):
        return
    with ir.InsertionPoint(loop), loop.location:
        for temp in temps:
            _expand(temp, loop)
        _split(loop)
    loop.erase()


def _parts(loop: ir.Operation) -> list[list[ir.Operation]]:
    """Each inner loop, and each run of other work."""
    movable = movable_in(loop, loop)
    work = [x for x in operations(body(loop))[:-1] if x not in movable and x.name != ops.Temp.NAME]
    runs = [(has, [*run]) for has, run in groupby(work, has_loops)]
    return [part for has, run in runs for part in ([[x] for x in run] if has else [run])]


def _split(loop: ir.Operation) -> None:
    """A value that one part computes and a later one needs is kept for each iteration."""
    parts, movable = _parts(loop), movable_in(loop, loop)
    children, counter = operations(body(loop)), body(loop).arguments[0]
    needs = [_needed(part, loop, movable) for part in parts]
    kept = {x: _kept(x.type, loop) for _, values in needs for x in values}
    for part, (copied, loaded) in zip(parts, needs, strict=True):
        with emit.loop(*list(loop.operands)[:3], **dict(loop.attributes)) as new:
            values = {x: Number.load(kept[x], [new], _dtype(x)).value for x in loaded}
            values[counter] = new
            for child in children:
                if child in copied or child in part:
                    emit.clone(child, values)
            for value in (x for each in part for x in each.results if x in kept):
                Number(values[value], _dtype(value)).store(kept[value], [new])


def _needed(
    part: Sequence[ir.Operation], loop: ir.Operation, movable: Sequence[ir.Operation]
) -> tuple[list[ir.Operation], list[ir.Value]]:
    """The ops that a part computes again, and the values that it takes from earlier parts."""
    copied, loaded, pending = list[ir.Operation](), dict[ir.Value, None](), list(part)
    while pending:
        for value in (x for each in descendants(pending.pop()) for x in each.operands):
            source = defining_op(value)
            if source is None or source.block != body(loop) or source in part or source in copied:
                continue
            if source in movable:
                copied.append(source)
                pending.append(source)
            else:
                loaded[value] = None
    return copied, [*loaded]


def _dtype(value: ir.Value) -> ScalarType:
    return ScalarType.from_mlir(value.type)


def _can_expand(temp: ops.Temp, loop: ir.Operation) -> bool:
    return (
        (EXPANDED in temp.operation.attributes or not temp.type.rank)
        and not any(defined_within(size, loop) for size in temp.sizes)
        and all(user.name in (LOAD, STORE) for user in users(temp.buffer))
    )


def _expand(temp: ops.Temp, loop: ir.Operation) -> None:
    """Move a temporary out of the loop, with a new first axis for its iterations."""
    whole = _temp_for(loop, shape_of(temp.type), temp.sizes, temp.type.element_type)
    counter = body(loop).arguments[0]
    for user in users(temp.buffer):
        at = int(user.name == STORE)
        operands = list(user.operands)
        operands[at : at + 1] = whole, counter
        with ir.InsertionPoint(user), user.location:
            made = emit.operation(user.name, operands, user.results.types)
        for old, new in zip(user.results, made.results, strict=True):
            old.replace_all_uses_with(new)
        user.erase()
    temp.operation.erase()


def _kept(element: ir.Type, loop: ir.Operation) -> ir.Value:
    return _temp_for(loop, [], [], ScalarType.from_mlir(element).in_memory)


def _temp_for(
    loop: ir.Operation, shape: Sequence[int | None], sizes: Sequence[ir.Value], element: ir.Type
) -> ir.Value:
    (trips,) = constants([Index.of(stop := loop.operands[1])])
    leading = [stop] if trips is None else []
    made = ops.Temp(memref_type([trips and max(trips, 0), *shape], element), [*leading, *sizes])
    made.operation.attributes[EXPANDED] = ir.UnitAttr.get()
    return made.buffer
