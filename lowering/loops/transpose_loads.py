"""Loads that a vector loop would gather one by one, read along the loop around it instead.

A strip of that loop's iterations is loaded in runs of 16 bytes, and transposed by interleaving,
which every vector unit does within 16 bytes in one instruction.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import cache

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.index import Index
from milliner.dialects.navigate import body, operations
from milliner.dialects.nest import marks
from milliner.dialects.nest.accesses import LOAD, Access, accesses
from milliner.dialects.nest.scf import ForLoop, emit_condition, emit_loop, sole_work
from milliner.dialects.program import machine_of
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import Replacement, rule
from milliner.lowering.loops.buffers import redirect, temporary
from milliner.lowering.loops.footprint import outside_of
from milliner.lowering.loops.lanes import LANE, as_row, axis_along, shuffle

_RUN_BYTES = 16
_WIDEST = 64  # A longer vector loop would make too much code.


@rule("scf.for")
def transpose_loads(operation: ir.Operation) -> Replacement:
    """The loop is strip-mined, and each whole strip reads tiles transposed in registers."""
    work = sole_work(body(operation))
    if work is None or marks.VECTORIZE not in work.attributes:
        return None
    outer, inner = ForLoop.of(operation), ForLoop.of(work)
    if not 1 < (inner.trips() or 0) <= _WIDEST or outer.has(marks.PARALLEL):
        return None
    if not (loads := _transposable(outer, inner)):
        return None
    height = max(map(_run_length, loads))
    if not outer.is_plain or outer.most_trips() < height:
        return None
    start, stop = (Index.of(bound) for bound in operation.operands[:2])
    count = stop - start if outer.trips() is None else Index(outer.trips() or 0)
    unrolled = {marks.UNROLL: ir.UnitAttr.get()}
    kept = unrolled if outer.has(marks.UNROLL) else {}
    with nullcontext() if count.is_constant else emit.when(emit_condition([count])):
        with emit_loop([Index()], [count // height], **kept) as strip:
            first = start + strip * height
            tiles = [_tile_of(load, outer, first, height, inner) for load in loads]
            with emit_loop([Index()], [Index(height)], **unrolled) as row:
                _copy_body(outer, first + row, row, loads, tiles)
        with emit_loop([Index()], [count % height], **kept) as row:
            last = start + count // height * height + row
            emit.clone_body(outer.body, {outer.counter: last.emit()})
    return []


def _transposable(outer: ForLoop, inner: ForLoop) -> list[Access]:
    """The loads, made in every iteration, that only the outer loop takes along their rows."""
    found, is_outside = accesses(outer.operation), cache(outside_of(outer.operation))
    written = [each.root for each in found if each.writes]

    def is_transposable(load: Access) -> bool:
        atoms = {atom for each in [*load.subscripts, *inner.lower] for atom in each.variables()}
        return (
            load.operation.name == LOAD
            and load.is_direct
            and load.operation.block == inner.body
            and is_outside(load.root)
            and load.root not in written
            and inner.counter in atoms
            and all(map(is_outside, atoms - {outer.counter, inner.counter}))
            and axis_along(load.root, load.subscripts, outer.counter) is not None
            and axis_along(load.root, load.subscripts, inner.counter) is None
        )

    is_box = len(inner.lower) == 1 and outer.counter not in inner.lower[0].variables()
    has_room = machine_of(outer.operation).vector_bytes >= _RUN_BYTES
    return list(filter(is_transposable, found)) if is_box and has_room else []


def _run_length(load: Access) -> int:
    return _RUN_BYTES // ScalarType.from_mlir(load.root.type.element_type).bytes


def _tile_of(load: Access, outer: ForLoop, first: Index, height: int, inner: ForLoop) -> ir.Value:
    """A tile whose rows are what `load` gives in `height` runs of the inner loop."""
    element, run, width = load.root.type.element_type, _run_length(load), inner.trips() or 0
    lanes = machine_of(outer.operation).vector_bytes // _RUN_BYTES * run
    tile = temporary([Index(height), Index(-(-width // lanes) * lanes)], element)

    def along(top: int, column: int) -> ir.Value:
        at = {
            outer.counter: first + top + Index.variable(LANE),
            inner.counter: inner.lower[0] + min(column, width - 1),
        }
        row = as_row(load.root, [each.substitute(at) for each in load.subscripts])
        return emit.value("vector.load", ir.VectorType.get([run], element), *row)

    for top in range(0, height, run):
        for left in range(0, width, lanes):
            columns = (range(left + n, left + lanes, run) for n in range(run))
            vectors = [_joined([along(top, column) for column in each]) for each in columns]
            for offset, vector in enumerate(_interleaved(vectors)):
                at = map(emit.index_constant, (top + offset, left))
                emit.operation("vector.store", [vector, tile, *at])
    return tile


def _joined(parts: Sequence[ir.Value]) -> ir.Value:
    while len(parts) > 1:
        both = range(2 * parts[0].type.shape[0])
        parts = [shuffle(a, b, both) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def _interleaved(vectors: Sequence[ir.Value]) -> Sequence[ir.Value]:
    """Transpose each square of runs. It takes log2(run) rounds of interleaving."""
    run, lanes = len(vectors), vectors[0].type.shape[0]
    low = [
        start + n + side
        for start in range(0, lanes, run)
        for n in range(run // 2)
        for side in (0, lanes)
    ]
    high = [lane + run // 2 for lane in low]
    for _ in range(run.bit_length() - 1):
        pairs = zip(vectors[: run // 2], vectors[run // 2 :], strict=True)
        vectors = [shuffle(a, b, half) for a, b in pairs for half in (low, high)]
    return vectors


def _copy_body(
    outer: ForLoop, at: Index, row: Index, loads: Sequence[Access], tiles: Sequence[ir.Value]
) -> None:
    places = [operations(each.operation.block).index(each.operation) for each in loads]
    emit.clone_body(outer.body, {outer.counter: at.emit()})
    block = ir.InsertionPoint.current.block
    inner = ForLoop.of(next(each for each in operations(block) if each.name == "scf.for"))
    position = [row, Index.variable(inner.counter) - inner.lower[0]]
    copies = [accesses(operations(inner.body)[place]) for place in places]
    for copy, tile in zip(copies, tiles, strict=True):
        dtype = ScalarType.from_mlir(tile.type.element_type)
        redirect(copy, tile, [position], dtype, dtype)


rule_pass(
    "nest-transpose-loads",
    "Replace gathers down a column with loads along rows and a transpose in registers.",
    transpose_loads,
)
