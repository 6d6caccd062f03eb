"""A short unrolled loop within a vector loop, whose iterations lie side by side in each lane.

It becomes a dot instruction if it sums narrow products, and one wide store if it interleaves.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import reduce

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.facts import Facts
from milliner.dialects.analysis.index import Index, dot, emit_extremum
from milliner.dialects.navigate import ancestors, defining_op, operations, producer
from milliner.dialects.nest import marks, ops
from milliner.dialects.nest.accesses import LOAD, STORE
from milliner.dialects.nest.number import Number
from milliner.dialects.nest.scf import ForLoop, emit_condition, facts_at, is_pure
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.loops.dependence import LoopReduction
from milliner.lowering.loops.dot_products import MOST_TERMS, DotProduct
from milliner.lowering.loops.lanes import (
    LANE,
    WORD_BYTES,
    Lanes,
    as_row,
    axis_along,
    load_words,
    shuffle,
)

Widen = Callable[[ir.Operation, Sequence[Lanes]], None]

_TERM = "term"
_MODULAR = ("arith.addi", "arith.subi", "arith.andi", "arith.ori", "arith.xori")


def dot_product_in(loop: ForLoop) -> DotProduct | None:
    """What the loop adds to each lane, if a dot instruction can."""
    store = _sole_store(loop)
    reduction = store and LoopReduction.around(store)
    if not reduction or _loads_of_stored(loop, reduction.store) != 1:
        return None
    varies = _depending_on(loop).__contains__
    return None if any(map(varies, reduction.load.operands)) else DotProduct.of(reduction, varies)


def widen_terms(operation: ir.Operation, group: Sequence[Lanes], widen: Widen) -> bool:
    """Build the vector code of an inner loop, if it is of either kind."""
    if (store := _sole_store(loop := ForLoop.of(operation))) is None:
        return False
    copies = dict[int, dict[ir.Value, ir.Value]]()
    vectors = [_Terms(loop, lanes, widen, copies) for lanes in group]
    reduction, found = LoopReduction.around(store), dot_product_in(loop)
    if reduction and found and not group[0].varying.reduces_lanes(reduction):
        is_sure = loop.trips() is not None
        with nullcontext() if is_sure else emit.when(emit_condition([vectors[0].present - 1])):
            for each in vectors:
                each.accumulate(reduction, found)
        return True
    if loop.trips() is None or _loads_of_stored(loop, store):
        return False
    if not all(each.is_interleaved(store) for each in vectors):
        return False
    for each in vectors:
        each.interleave(store)
    return True


def _sole_store(loop: ForLoop) -> ir.Operation | None:
    """Of a short unrolled loop in a vector loop, which does nothing else but load and compute."""
    is_in_lanes = any(marks.VECTORIZE in each.attributes for each in ancestors(loop.operation))
    is_short = loop.has(marks.UNROLL) and is_in_lanes and 0 < loop.most_trips() <= MOST_TERMS
    effects = [x for x in operations(loop.body)[:-1] if not is_pure(x) and x.name != LOAD]
    return effects[0] if is_short and [each.name for each in effects] == [STORE] else None


def _loads_of_stored(loop: ForLoop, store: ir.Operation) -> int:
    loads = (each for each in operations(loop.body) if each.name == LOAD)
    return sum(each.operands[0] == store.operands[1] for each in loads)


def _depending_on(loop: ForLoop) -> set[ir.Value]:
    values = {loop.counter}
    for each in operations(loop.body):
        if not values.isdisjoint(each.operands):
            values.update(each.results)
    return values


class _Terms:
    """Builds, on demand, what the values of the inner loop are in one vector's lanes.

    A *span* is a range of its iterations. Its vectors hold all the terms of one lane, and then
    those of the next.
    """

    def __init__(
        self, loop: ForLoop, lanes: Lanes, widen: Widen, copies: dict[int, dict[ir.Value, ir.Value]]
    ) -> None:
        self.loop, self.lanes, self.widen = loop, lanes, widen
        self._copies, self._iterations = copies, dict[int, Lanes]()
        self._start, stop = (Index.of(lanes.first(x)) for x in loop.operation.operands[:2])
        self.count = loop.trips() or int(loop.most_trips())
        self.present = Index(self.count) if loop.trips() else stop - self._start
        self._varying = _depending_on(loop)

    def varies(self, value: ir.Value) -> bool:
        return value in self._varying

    def accumulate(self, reduction: LoopReduction, found: DotProduct) -> None:
        instruction, first = found.instruction, self._iteration(0, reduction.load.result)
        factors = (found.left, instruction.left), (found.right, instruction.right)

        def operand(value: ir.Value, dtype: ScalarType, start: int) -> ir.Value:
            vector = self._narrowed(value, dtype, span := range(start, start + instruction.terms))
            if not self._is_whole(span):
                kept = self._mask(span, None)
                vector = emit.value("arith.select", vector.type, kept, vector, _zeros(vector.type))
            return _resized(vector, instruction.lanes * instruction.terms)

        pairs = [
            (operand(*factors[0], start), operand(*factors[1], start))
            for start in range(0, self.count, instruction.terms)
        ]
        old = first.vector(reduction.load.result)
        start = _zeros(first.type_for(found.left.type)) if found.scaling else old
        total = instruction.build(_resized(start, instruction.lanes), pairs, found.largest)
        total = _resized(total, first.width)
        if found.scaling:
            total = reduce(self._scaled, found.scaling, total)
            total = emit.value(reduction.update.name, old.type, old, total)
        _, buffer, *subscripts = reduction.store.operands
        self._iteration(0, buffer, *subscripts).store(total, buffer, subscripts)

    def is_interleaved(self, store: ir.Operation) -> bool:
        stored, buffer, *subscripts = store.operands
        size = ScalarType.from_mlir(stored.type).bytes
        if self.count == 1 or self.count * size > WORD_BYTES or self.varies(buffer):
            return False
        indices = self._indices(subscripts, range(self.count))
        return indices is not None and _lane_stride(buffer, indices) == self.count

    def interleave(self, store: ir.Operation) -> None:
        (stored, buffer, *subscripts), span = store.operands, range(self.count)
        indices = self._indices(subscripts, span) or []
        row = _row(self._iteration(0, buffer).first(buffer), indices, 0)
        vector = self._vector(stored, span)
        if self.lanes.mask is None:
            emit.operation("vector.store", [vector, *row])
        else:
            emit.operation("vector.maskedstore", [*row, self._mask(span, self.lanes.mask), vector])

    def _scaled(self, total: ir.Value, step: ir.Operation) -> ir.Value:
        """The sum of the results of `step`, from the sum of its one operand that varies."""

        def operand(value: ir.Value) -> ir.Value:
            if self.varies(value):
                return total
            same = Number(self._in_iteration(0, value), ScalarType.float32)
            if step.name == "arith.mulf":
                return same.value
            count = Number(self.present.emit(), ScalarType.index).cast(same.dtype)
            return (same * Number(self.lanes.splat(count.value), same.dtype)).value

        result = self.lanes.type_for(step.result.type)
        return emit.value(step.name, result, *map(operand, step.operands))

    def _narrowed(self, value: ir.Value, dtype: ScalarType, span: range) -> ir.Value:
        """The low bits of an integer, or a float as it was before it was widened."""
        wanted = ir.VectorType.get([self.lanes.width * len(span)], dtype.in_register)
        if value.type == dtype.in_register:
            return self._vector(value, span)
        if source := defining_op(value, "arith.extf", "arith.extsi", "arith.extui"):
            if (narrow := source.operands[0]).type.width >= 8 * dtype.bytes:
                return self._narrowed(narrow, dtype, span)
            return self._extended(source, wanted, span)
        if source := defining_op(value, *_MODULAR):
            operands = (self._narrowed(each, dtype, span) for each in source.operands)
            return emit.value(source.name, wanted, *operands)
        return emit.value("arith.trunci", wanted, self._vector(value, span))

    def _extended(self, cast: ir.Operation, wanted: ir.VectorType, span: range) -> ir.Value:
        is_pair = len(span) == 2 and wanted.element_type == ScalarType.int16.in_register
        if not is_pair or not (doubled := self._pairs_from_words(cast.operands[0], span)):
            return emit.value(cast.name, wanted, self._vector(cast.operands[0], span))
        eight = emit.value("vector.broadcast", wanted, Number.constant(8, ScalarType.int16).value)
        shift = "arith.shrsi" if cast.name == "arith.extsi" else "arith.shrui"
        return emit.value(shift, wanted, emit.value("vector.bitcast", wanted, doubled), eight)

    def _pairs_from_words(self, value: ir.Value, span: range) -> ir.Value | None:
        """Two of the four bytes that lie together for each lane, each of them twice."""
        load, width = defining_op(value, LOAD), self.lanes.width
        is_whole = self.lanes.mask is None and self._is_whole(span)
        if load is None or not is_whole or value.type.width != 8:
            return None
        buffer, *subscripts = load.operands
        indices = None if self.varies(buffer) else self._indices(subscripts, span)
        if indices is None or _lane_stride(buffer, indices) != WORD_BYTES:
            return None
        firsts = [index.substitute({_TERM: 0}) for index in indices]
        if firsts[0] % 2 != Index():  # The pair might straddle two words.
            return None
        if (words := load_words(self._iteration(0, buffer).first(buffer), firsts, width)) is None:
            return None
        every = emit.value("vector.bitcast", ir.VectorType.get([4 * width], value.type), words)
        return shuffle(every, every, [at // 4 * 4 + at % 4 // 2 for at in range(4 * width)])

    def _vector(self, value: ir.Value, span: range) -> ir.Value:
        source = defining_op(value)
        if source is not None and self.varies(value):
            if source.name == LOAD:
                return self._load(source, span) or self._interleaved(value, span)
            if not any(ops.INDEX.accepts(each.type) for each in source.operands):
                wide = ir.VectorType.get([self.lanes.width * len(span)], value.type)
                if source.name in ("arith.extsi", "arith.extui"):
                    return self._extended(source, wide, span)
                operands = (self._vector(each, span) for each in source.operands)
                return emit.value(source.name, wide, *operands, **dict(source.attributes))
            indices = self._indices(source.operands, span)
            if indices is None or _TERM in Facts(indices).variables():
                return self._interleaved(value, span)
        return _repeated(self._in_iteration(span.start, value), len(span))

    def _interleaved(self, value: ir.Value, span: range) -> ir.Value:
        parts = [self._in_iteration(min(term, self.count - 1), value) for term in span]
        whole, width = reduce(_joined, parts), self.lanes.width
        picks = [term * width + lane for lane in range(width) for term in range(len(span))]
        return shuffle(whole, whole, picks)

    def _load(self, load: ir.Operation, span: range) -> ir.Value | None:
        """If the terms lie side by side in memory."""
        buffer, *subscripts = load.operands
        indices = None if self.varies(buffer) else self._indices(subscripts, span)
        if indices is None or axis_along(buffer, indices, _TERM) is None:
            return None
        stride, width, element = _lane_stride(buffer, indices), self.lanes.width, load.result.type
        buffer, is_whole = self._iteration(0, buffer).first(buffer), self._is_whole(span)
        if stride == len(span):
            row, vector = _row(buffer, indices, 0), ir.VectorType.get([width * stride], element)
            if (is_whole and self.lanes.mask is None) or _is_within(buffer, indices, vector):
                return emit.value("vector.load", vector, *row)
            mask = self._mask(span, self.lanes.mask)
            return emit.value("vector.maskedload", vector, *row, mask, _zeros(vector))
        is_masked = self.lanes.mask is not None and (stride != 0 or self.lanes.stop is None)
        if is_masked or not self.present.is_constant:
            return None
        present = ir.VectorType.get([min(span.stop, self.count) - span.start], element)
        word = ir.IntegerType.get_signless(8 * ScalarType.from_mlir(element).bytes * len(span))

        def terms_of(lane: int) -> ir.Value:
            terms = emit.value("vector.load", present, *_row(buffer, indices, lane))
            return emit.value("llvm.bitcast", word, _resized(terms, len(span)))

        words = (
            emit.value(
                "vector.from_elements", self.lanes.type_for(word), *map(terms_of, range(width))
            )
            if stride != 0
            else self.lanes.splat(terms_of(0))
        )
        return emit.value("vector.bitcast", ir.VectorType.get([width * len(span)], element), words)

    def _indices(self, values: Sequence[ir.Value], span: range) -> list[Index] | None:
        """In terms of the lane, the term within `span`, and scalars; if they can be."""
        counters = self.lanes.counter, self.loop.counter
        found = [Index.of(each) for each in values]
        others = [atom for atom in Facts(found).variables() if atom not in counters]
        if any(self.varies(atom) or atom in self.lanes.varying for atom in others):
            return None
        lane, term, first = Index.variable(LANE), Index.variable(_TERM), self._iteration(0, *others)
        named = {atom: Index.variable(first.first(atom)) for atom in others}
        named[self.lanes.counter] = self.lanes.start + lane
        named[self.loop.counter] = self._start + span.start + term
        facts = Facts([lane, self.lanes.width - 1 - lane, term, len(span) - 1 - term])
        return [facts.simplify(each.substitute(named)) for each in found]

    def _is_whole(self, span: range) -> bool:
        return self.present.is_constant and span.stop <= self.count

    def _mask(self, span: range, lanes: ir.Value | None) -> ir.Value:
        """Of the terms that exist, in the `lanes` that are on."""
        one = ir.VectorType.get([len(span)], ScalarType.bool.in_register)
        exist = emit.value("vector.create_mask", one, (self.present - span.start).emit())
        terms = shuffle(exist, exist, [*range(len(span))] * self.lanes.width)
        if lanes is None:
            return terms
        return emit.value("arith.andi", terms.type, terms, _repeated(lanes, len(span)))

    def _in_iteration(self, number: int, value: ir.Value) -> ir.Value:
        return self._iteration(number if self.varies(value) else 0, value).vector(value)

    def _iteration(self, number: int, *needed: ir.Value) -> Lanes:
        """The lanes in one iteration of the inner loop, with the values `needed` built."""
        if number not in self._copies:
            last = [] if self.present.is_constant else [self._start + self.present - 1]
            counter = emit_extremum([self._start + number, *last], "min")
            self._copies[number] = self.lanes.scalars | {self.loop.counter: counter}
        if number not in self._iterations:
            scalars, vectors = self._copies[number], dict(self.lanes.vectors)
            self._iterations[number] = replace(self.lanes, scalars=scalars, vectors=vectors)
        lanes = self._iterations[number]
        for value in needed:
            source = defining_op(value)
            is_built = value in lanes.scalars or value in lanes.vectors
            if source is not None and source.block == self.loop.body and not is_built:
                self._iteration(number, *source.operands)
                self.widen(source, [lanes])
        return lanes


def _lane_stride(buffer: ir.Value, indices: Sequence[Index]) -> int | None:
    """How far the terms of one lane are from those of the next, where each lie side by side."""
    strides, _ = buffer.type.get_strides_and_offset()
    moving = [axis for axis, index in enumerate(indices) if LANE in index.variables()]
    is_steady = all(strides[axis] > 0 and indices[axis].is_linear_in(LANE) for axis in moving)
    if not is_steady or axis_along(buffer, indices, _TERM) is None:
        return None
    return sum(indices[axis].coefficient(LANE) * int(strides[axis]) for axis in moving)


def _row(buffer: ir.Value, indices: Sequence[Index], lane: int) -> list[ir.Value]:
    start = {LANE: Index(lane), _TERM: Index.variable(LANE)}
    return as_row(buffer, [index.substitute(start) for index in indices])


def _is_within(buffer: ir.Value, indices: Sequence[Index], vector: ir.Type) -> bool:
    """Whether a whole vector from the first lane's first term on lies within a temporary."""
    temp = producer(buffer, ops.Temp)
    if temp is None or temp.sizes:
        return False
    strides, _ = buffer.type.get_strides_and_offset()
    first = dot(indices, strides).substitute({LANE: 0, _TERM: 0})
    low, high = facts_at(ir.InsertionPoint.current.ref_operation).range(first)
    return bool(low >= 0 and high + vector.shape[0] <= strides[0] * temp.type.shape[0])


def _zeros(vector: ir.Type) -> ir.Value:
    zero = Number.constant(0, ScalarType.from_mlir(vector.element_type))
    return emit.value("vector.broadcast", vector, zero.value)


def _resized(vector: ir.Value, length: int) -> ir.Value:
    """Cut short, or continued with zeros."""
    if (own := vector.type.shape[0]) == length:
        return vector
    return shuffle(vector, _zeros(vector.type), [min(at, own) for at in range(length)])


def _repeated(vector: ir.Value, times: int) -> ir.Value:
    return shuffle(vector, vector, [at // times for at in range(vector.type.shape[0] * times)])


def _joined(first: ir.Value, second: ir.Value) -> ir.Value:
    own, added = first.type.shape[0], second.type.shape[0]
    return shuffle(first, _resized(second, own), range(own + added))
