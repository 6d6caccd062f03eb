"""One vector's worth of a loop's iterations: its values, and how it loads and stores."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.facts import Facts
from milliner.dialects.analysis.index import Atom, Index, Quotient, Ratio, Scaled
from milliner.dialects.machine import CACHE_LINE
from milliner.dialects.navigate import defining_op, producer
from milliner.dialects.nest import marks, ops
from milliner.dialects.nest.accesses import root_of
from milliner.dialects.nest.clamps import Clamp
from milliner.dialects.nest.memrefs import transposed
from milliner.dialects.nest.number import Number
from milliner.dialects.nest.scf import emit_loop, enclosing_blocks, facts_at
from milliner.dialects.program import machine_of
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.loops.buffers import temporary
from milliner.lowering.loops.dependence import LoopReduction
from milliner.lowering.loops.varying import Varying

LANE = "lane"  # The atom for a position within a vector.
PICKED = (-1, 2)  # The strides, beside one, at which a load is shuffles and not a gather.
WORD_BYTES = 4  # So much of a lane holds its terms.

_BYTES_AHEAD = 3072


@dataclass
class Lanes:
    """Iterations `start` to `start + width`; with a `mask`, only some of them."""

    counter: ir.Value
    varying: Varying
    scalars: dict[ir.Value, ir.Value]  # The copies of values that are the same in every lane.
    start: Index
    width: int
    mask: ir.Value | None = None
    vectors: dict[ir.Value, ir.Value] = field(default_factory=dict)
    stop: Index | None = None  # If the mask is just that of the iterations before this one.
    fetched: set[object] | None = None  # The lines that its step has prefetched, if it is to.
    splats: dict[tuple[ir.Value, ir.Block], ir.Value] = field(default_factory=dict)

    def type_for(self, element: ir.Type) -> ir.Type:
        return ir.VectorType.get([self.width], element)

    def splat(self, scalar: ir.Value) -> ir.Value:
        return emit.value("vector.broadcast", self.type_for(scalar.type), scalar)

    def vector(self, value: ir.Value) -> ir.Value:
        """What `value`, of the scalar loop, holds in each lane."""
        if value not in self.varying:
            scalar, _ = key = self.scalars.get(value, value), ir.InsertionPoint.current.block
            if key not in self.splats:
                self.splats[key] = self.splat(scalar)
            return self.splats[key]
        if value in self.vectors:
            return self.vectors[value]
        return self._spread(self._index(value)).value

    def first(self, value: ir.Value) -> ir.Value:
        """What a buffer or an index of the scalar loop is in the first lane."""
        if value not in self.varying:
            return self.scalars.get(value, value)
        _, (position,) = next(self._each_lane([self._index(value)]))
        return position

    def below(self, stop: Index) -> ir.Value:
        """The mask of the iterations before `stop`."""
        flags = self.type_for(ScalarType.bool.in_register)
        return emit.value("vector.create_mask", flags, (stop - self.start).emit())

    def load(self, buffer: ir.Value, subscripts: Sequence[ir.Value]) -> ir.Value:
        buffer, indices = self.scalars.get(buffer, buffer), [*map(self._index, subscripts)]
        element = buffer.type.element_type
        vector = self.type_for(element)
        if row := as_row(buffer, indices):
            if self._is_whole(row):
                self._fetch_ahead(row)
                return emit.value("vector.load", vector, *row)
            zeros = self.splat(_zero(element))
            if self._has_room_at(row):
                whole = emit.value("vector.load", vector, *row)
                return emit.value("arith.select", vector, self.mask, whole, zeros)
            return emit.value("vector.maskedload", vector, *row, self.mask, zeros)
        if self.mask is None and (words := load_words(buffer, indices, self.width)):
            low = self.type_for(ir.IntegerType.get_signless(element.width))
            return emit.value("vector.bitcast", vector, emit.value("arith.trunci", low, words))
        if self.mask is None and (spaced := self._load_spaced(buffer, indices)):
            return spaced
        if self.mask is None and (clamped := self._load_clamped(buffer, subscripts, indices)):
            return clamped
        if self.stop is not None:  # A loop is far less code than a branch for each lane.
            row = [temporary([Index(self.width)], element), emit.index_constant(0)]
            emit.operation("vector.store", [self.splat(_zero(element)), *row])
            with self._lane_by_lane(indices) as (lane, at):
                emit.operation("memref.store", [_load_if(None, buffer, at), row[0], lane])
            return emit.value("vector.load", vector, *row)
        loaded = [_load_if(flag, buffer, at) for flag, at in self._each_lane(indices)]
        return emit.value("vector.from_elements", vector, *loaded)

    def store(self, stored: ir.Value, buffer: ir.Value, subscripts: Sequence[ir.Value]) -> None:
        buffer, indices = self.scalars.get(buffer, buffer), [*map(self._index, subscripts)]
        if not (row := as_row(buffer, indices)) and self.stop is not None:
            with self._lane_by_lane(indices) as (position, at):
                emit.operation("memref.store", [_extract(stored, position), buffer, *at])
        elif not row:
            for lane, (flag, at) in enumerate(self._each_lane(indices)):
                with nullcontext() if flag is None else emit.when(flag):
                    emit.operation("memref.store", [_extract(stored, lane), buffer, *at])
        elif self._is_whole(row):
            self._fetch_ahead(row)
            emit.operation("vector.store", [stored, *row])
        elif self._has_room_at(row):
            old = emit.value("vector.load", stored.type, *row)
            merged = emit.value("arith.select", stored.type, self.mask, stored, old)
            emit.operation("vector.store", [merged, *row])
        else:
            emit.operation("vector.maskedstore", [*row, self.mask, stored])

    def update(self, found: LoopReduction) -> None:
        """Carry out a reduction for each lane in turn, since several may be on one element."""
        buffer, *subscripts = found.load.operands
        buffer, operand = self.scalars.get(buffer, buffer), self.vector(found.operand)
        for lane, (flag, at) in enumerate(self._each_lane([*map(self._index, subscripts)])):
            with nullcontext() if flag is None else emit.when(flag):
                old = _load_if(None, buffer, at)
                new = emit.value(found.update.name, old.type, old, _extract(operand, lane))
                emit.operation("memref.store", [new, buffer, *at])

    def _load_spaced(self, buffer: ir.Value, indices: Sequence[Index]) -> ir.Value | None:
        """Lanes that lie backwards or at every other element are picked from whole vectors."""
        step, lane = sum(each.coefficient(LANE) for each in indices), Index.variable(LANE)
        if step not in PICKED or self.width < 4:
            return None
        places = [(n - (self.width - 1) * (step < 0)) * step for n in range(self.width)]
        halves, last = [], max(places) + 1 - self.width
        for start in dict.fromkeys((0, last)):  # Nothing beyond the first and last lanes is read.
            ahead = lane * (1 - step) + start - places[0]
            moved = [each + ahead if each.coefficient(LANE) else each for each in indices]
            if not (row := as_row(buffer, moved)):
                return None
            if step > 0:
                self._fetch_ahead(row)
            halves.append(emit.value("vector.load", self.type_for(buffer.type.element_type), *row))
        picks = [at if at < self.width else at - last + self.width for at in places]
        return shuffle(halves[0], halves[-1], picks)

    def _load_clamped(
        self, buffer: ir.Value, subscripts: Sequence[ir.Value], indices: Sequence[Index]
    ) -> ir.Value | None:
        """At a border, the lanes within it lie side by side, and the others repeat an end."""

        def moves(atoms: Iterable[Atom]) -> bool:
            return any(atom in self.varying for atom in atoms)

        axes = [axis for axis, each in enumerate(subscripts) if each in self.varying]
        machine = machine_of(ir.InsertionPoint.current.ref_operation)
        if len(axes) != 1 or not machine.has_masked_memory:
            return None
        inside = Index.variable(subscript := subscripts[axes[0]])
        while (atoms := inside.variables()) and (clamp := Clamp.of(atoms[0], moves)):
            if inside != Index.variable(atoms[0]):
                return None
            inside = clamp.value
        plain = [self._translated(inside) if n in axes else x for n, x in enumerate(indices)]
        if inside == Index.variable(subscript) or not (row := as_row(buffer, plain)):
            return None
        wanted, at = self._spread(plain[axes[0]]), Number(self.vector(subscript), ScalarType.index)
        element = buffer.type.element_type
        first, last = (
            self.splat(_load_if(None, buffer, [x.emit() for x in _in_lane(indices, lane)]))
            for lane in (0, self.width - 1)
        )
        ends = emit.value("arith.select", first.type, at.compare(">", wanted).value, first, last)
        is_within = at.compare("==", wanted).value
        return emit.value("vector.maskedload", self.type_for(element), *row, is_within, ends)

    def _fetch_ahead(self, row: Sequence[ir.Value]) -> None:
        if self.fetched is None:
            return
        buffer, *outer, last = row
        size, at = ScalarType.from_mlir(buffer.type.element_type).bytes, Index.of(last)
        elements = math.prod(buffer.type.shape) if buffer.type.has_static_shape else math.inf
        is_ours = producer(root_of(buffer), ops.Temp) is not None
        is_window = is_ours and not buffer.type.has_static_shape
        line = (
            buffer,
            *map(Index.of, outer),
            at - at.constant,
            round(at.constant * size / CACHE_LINE),
        )
        near = machine_of(ir.InsertionPoint.current.ref_operation).near_bytes(is_aligned=is_ours)
        if elements * size > near and not is_window and line not in self.fetched:
            self.fetched.add(line)
            emit.prefetch(buffer, *outer, (at + _BYTES_AHEAD // size).emit(), cache=1)

    def _is_whole(self, row: Sequence[ir.Value]) -> bool:
        if self.mask is None:
            return True
        temp = defining_op(row[0], ops.Temp.NAME)
        return temp is not None and marks.PADDED in temp.attributes and self._has_room_at(row)

    def _has_room_at(self, row: Sequence[ir.Value]) -> bool:
        """Whether a whole vector lies within this thread's own temporary.

        That needs no masked access, which is slow and would keep a tile out of the registers.
        """
        (buffer, *subscripts), here = row, ir.InsertionPoint.current.ref_operation
        temp = producer(buffer, ops.Temp)
        if temp is None or temp.sizes:
            return False
        inward = enclosing_blocks(here)[len(enclosing_blocks(temp.operation)) :]
        ends = [size - 1 for size in temp.type.shape[:-1]] + [temp.type.shape[-1] - self.width]
        ranges = map(facts_at(here).range, map(Index.of, subscripts))
        return not any(marks.PARALLEL in block.owner.attributes for block in inward) and all(
            low >= 0 and high <= end for (low, high), end in zip(ranges, ends, strict=True)
        )

    def _index(self, value: ir.Value) -> Index:
        """An index of the scalar loop in terms of the lane, of scalars, and of vectors."""
        return self._translated(self.varying.index(value))

    def _translated(self, original: Index) -> Index:
        lane = Index.variable(LANE)

        def translate(atom: Atom) -> Index:
            if atom == self.counter:
                return self.start + lane
            copies = self.vectors if atom in self.varying else self.scalars
            return Index.variable(copies.get(atom, atom))

        index = original.substitute({atom: translate(atom) for atom in original.variables()})
        return Facts([lane, self.width - 1 - lane]).simplify(index)

    def _spread(self, index: Index) -> Number:
        def number(vector: ir.Value) -> Number:
            return Number(vector, ScalarType.index)

        same = index.part(_is_scalar) + index.constant
        total = number(self.splat(same.emit()))
        for atom, factor in (index - same).terms.items():
            if isinstance(atom, Quotient):
                dividend = self._spread(atom.dividend)
                operands = dividend.value, dividend.like(atom.divisor).value
                atom = emit.value("arith.floordivsi", total.value.type, *operands)
            elif isinstance(atom, Scaled):
                left, right = (self._spread(Index.variable(x)) for x in (atom.atom, atom.size))
                atom = (left * right).value
            elif isinstance(atom, Ratio):
                atom = (self._spread(atom.dividend) / self._spread(atom.divisor)).value
            elif atom is LANE:
                atom = emit.value("vector.step", total.value.type)
            total += number(atom) * factor
        return total

    def _each_lane(
        self, indices: Sequence[Index]
    ) -> Iterator[tuple[ir.Value | None, list[ir.Value]]]:
        """For each lane, whether it is on, and its subscripts."""
        for lane in range(self.width):
            subscripts = _in_lane(indices, lane)
            flag = None if self.mask is None else _extract(self.mask, lane)
            yield flag, [index.emit() for index in subscripts]

    @contextmanager
    def _lane_by_lane(self, indices: Sequence[Index]) -> Iterator[tuple[ir.Value, list[ir.Value]]]:
        """A loop over the lanes before `stop`: its counter, and the subscripts."""
        assert self.stop is not None
        with emit_loop([Index()], [Index(self.width), self.stop - self.start]) as counter:
            yield (lane := counter.emit()), [index.emit() for index in _in_lane(indices, lane)]


def _in_lane(indices: Sequence[Index], lane: int | ir.Value) -> list[Index]:
    vectors = [a for a in Facts(indices).variables() if a is not LANE and not _is_scalar(a)]
    values = {vector: Index.variable(_extract(vector, lane)) for vector in vectors}
    values[LANE] = Index(lane) if isinstance(lane, int) else Index.variable(lane)
    return [index.substitute(values) for index in indices]


def _is_scalar(atom: Atom) -> bool:
    return atom is not LANE and not isinstance(atom.type, ir.VectorType)


def axis_along(buffer: ir.Value, indices: Sequence[Index], atom: Atom) -> int | None:
    """The axis on which `atom` steps from each element to the next in memory, if it does."""
    moving = [axis for axis, index in enumerate(indices) if atom in index.variables()]
    if len(moving) != 1 or buffer.type.get_strides_and_offset()[0][moving[0]] != 1:
        return None
    index = indices[moving[0]]
    return moving[0] if index.coefficient(atom) == 1 and index.is_linear_in(atom) else None


def as_row(buffer: ir.Value, indices: Sequence[Index]) -> list[ir.Value]:
    """A buffer and subscripts at which the lanes lie side by side on the last axis, if they do."""
    starts = [index.substitute({LANE: 0}) for index in indices]
    along = axis_along(buffer, indices, LANE)
    if along is None or not all(map(_is_scalar, Facts(starts).variables())):
        return []
    order = sorted(range(len(indices)), key=lambda axis: axis == along)
    return [transposed(buffer, order), *(starts[axis].emit() for axis in order)]


def elements_in_word(buffer: ir.Value) -> int:
    """How many, if `buffer` is a plain row of whole words, each of several. Otherwise 0."""
    count = WORD_BYTES // ScalarType.from_mlir(buffer.type.element_type).bytes
    is_row = buffer.type.has_static_shape and buffer.type.get_strides_and_offset()[0] == [1]
    return count if count > 1 and is_row and buffer.type.shape[0] % count == 0 else 0


def load_words(buffer: ir.Value, indices: Sequence[Index], width: int) -> ir.Value | None:
    """If each lane has a word to itself: those words, shifted so that its element is the lowest.

    That is how weights lie for a dot instruction, which not every machine that reads them has.
    """
    if not (count := elements_in_word(buffer)):
        return None
    (index,), element = indices, buffer.type.element_type
    first = index.substitute({LANE: 0})
    is_spaced = index == first + Index.variable(LANE) * count
    if not is_spaced or not (
        row := as_row(buffer, [first // count * count + Index.variable(LANE)])
    ):
        return None
    words = ir.VectorType.get([width], ScalarType.int32.in_register)
    loaded = emit.value("vector.load", ir.VectorType.get([width * count], element), *row)
    bits = Number((first % count * element.width).emit(), ScalarType.index).cast(ScalarType.int32)
    shifts = emit.value("vector.broadcast", words, bits.value)
    return emit.value("arith.shrui", words, emit.value("vector.bitcast", words, loaded), shifts)


def shuffle(first: ir.Value, second: ir.Value, picks: Sequence[int]) -> ir.Value:
    """A vector of the lanes `picks`, counted through `first` and then `second`."""
    picked = ir.VectorType.get([len(picks)], first.type.element_type)
    mask = ir.DenseI64ArrayAttr.get(list(picks))
    return emit.value("vector.shuffle", picked, first, second, mask=mask)


def _load_if(flag: ir.Value | None, buffer: ir.Value, subscripts: list[ir.Value]) -> ir.Value:
    element = buffer.type.element_type
    if flag is None:
        return emit.value("memref.load", element, buffer, *subscripts)
    branch = emit.operation("scf.if", [flag], [element], regions=2)
    with ir.InsertionPoint(branch.regions[0].blocks.append()):
        emit.operation("scf.yield", [_load_if(None, buffer, subscripts)])
    with ir.InsertionPoint(branch.regions[1].blocks.append()):
        emit.operation("scf.yield", [_zero(element)])
    return branch.result


def _extract(vector: ir.Value, lane: int | ir.Value) -> ir.Value:
    fixed, operands = (
        (lane, []) if isinstance(lane, int) else (ir.ShapedType.get_dynamic_size(), [lane])
    )
    position, element = ir.DenseI64ArrayAttr.get([fixed]), vector.type.element_type
    return emit.value("vector.extract", element, vector, *operands, static_position=position)


def _zero(element: ir.Type) -> ir.Value:
    return Number.constant(0, ScalarType.from_mlir(element)).value
