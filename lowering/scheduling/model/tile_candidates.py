"""The ways to keep a tile of a nest's sums in registers, and what each would cost."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations

from milliner.dialects.navigate import defining_op
from milliner.dialects.nest.accesses import LOAD
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.loops.dot_products import MOST_TERMS, DotProduct
from milliner.lowering.loops.lanes import elements_in_word
from milliner.lowering.scheduling.model.access_model import NestModel, Stream
from milliner.lowering.scheduling.model.register_tiles import (
    Counts,
    Product,
    Tile,
    panel_width,
    tile_width,
    tiles_for,
)

FEW_ROWS = 16  # For no more rows than these, it does not pay to pack the right operand.

_OPEN_ROWS = 48  # However few are usual, a tile must suit so many rows of an open size.
_LONG_ROW = 32  # Vectors.
_STREAMS = 4  # Enough at once to keep memory busy.


@dataclass(frozen=True)
class TileAxes:
    """A tile spans some of the free loops `row` and `column`; the other free ones are a batch.

    Vectors lie along the columns, or else along the last loop of the sum. `steps` are the nests
    that share the free loops, of which only `main` has more.
    """

    steps: Sequence[NestModel]
    main: NestModel
    row: int | None
    column: int | None
    along_sum: bool = False

    @cached_property
    def summed(self) -> list[int]:
        """The loops of a sum, outermost first. In a kernel, they already follow its weights."""
        found = self.main.freedom
        if not found.commutes or len(self.steps) > 1:
            return found.bound
        loops = self.main.in_memory_order(found.bound)
        return loops if self.along_sum else sorted(loops, key=self._slides_with_rows)

    def _slides_with_rows(self, loop: int) -> bool:
        """Whether one row's next term is the next row's first. Unrolled, they share its load."""
        row, column = self.row, self.column
        windows = (each for each in self.main.reads if {row, column, loop} <= each.loops)
        return row is not None and any(s.stride(loop) == s.stride(row) for s in windows)

    @cached_property
    def dot(self) -> DotProduct | None:
        """The dot instruction that takes several terms of the last summed loop at once."""
        found = None if self.along_sum else self.main.dot_product(self.summed[-1])
        is_long = found and self.main.extents[self.summed[-1]] >= found.instruction.terms
        return found if is_long else None

    @property
    def terms(self) -> int:
        """How many of a sum's one instruction adds."""
        return self.dot.instruction.terms if self.dot else 1

    @property
    def block(self) -> int:
        """How many instructions' terms are summed in integers and then scaled, if any are."""
        most = min(self.main.extents[self.summed[-1]], MOST_TERMS)
        return most // self.terms if self.dot and self.dot.scaling else 0

    @property
    def panel(self) -> int:
        """The columns that lie together if the right operand is packed."""
        width = panel_width(self.main.machine, self.dtype, is_scaled=bool(self.block))
        return min(width, self.product.columns)

    def is_scale(self, stream: Stream) -> bool:
        """Whether it is read only once for a whole block."""
        return bool(self.block) and self.summed[-1] not in stream.loops

    def is_in_vectors(self, stream: Stream) -> bool:
        """Whether what an instruction needs of it lies together, as a vector would hold it."""
        if self.column not in stream.loops or self.column is None:
            return True
        if self.is_in_words(stream):
            return True
        if self.terms == 1 or self.summed[-1] not in stream.loops:
            return stream.stride(self.column) == 1
        return (stream.stride(self.column), stream.stride(self.summed[-1])) == (self.terms, 1)

    def is_in_words(self, stream: Stream) -> bool:
        """Whether it is packed for another machine of the family, which takes more terms."""
        if self.column is None or not self.main.machine.family:
            return False
        strides = stream.stride(self.column), stream.stride(self.summed[-1])
        is_spaced = strides == (elements_in_word(stream.buffer), 1)
        return is_spaced and strides[0] != self.terms and not stream.runs_along(self.summed[-1])

    @property
    def batch(self) -> list[int]:
        return [loop for loop in self.main.freedom.free if loop not in (self.row, self.column)]

    @property
    def vector(self) -> int | None:
        return self.summed[-1] if self.along_sum else self.column

    @property
    def dtype(self) -> ScalarType:
        return max((each.dtype for each in self.main.writes), key=lambda dtype: dtype.bytes)

    @cached_property
    def operands(self) -> list[Stream]:
        return [each for each in self.main.reads if not each.loops.isdisjoint(self.summed)]

    @property
    def left(self) -> list[Stream]:
        """What is the same along a row of the tile."""
        return [each for each in self.operands if self.column not in each.loops]

    @property
    def right(self) -> list[Stream]:
        """What is the same down a column of the tile."""
        return [s for s in self.operands if self.column in s.loops and self.row not in s.loops]

    @property
    def is_product(self) -> bool:
        """Whether tiles share their operands, so that it pays to keep those in cache."""
        shares = len(self.left) + len(self.right) == len(self.operands)
        return self.along_sum or (shares and (bool(self.left) or len(self.steps) == 1))

    def widening(self, stream: Stream) -> tuple[ScalarType, ScalarType] | None:
        """Its type, and the wider one in which the dot instruction takes it, if that is so."""
        for factor in (self.dot.left, self.dot.right) if self.dot else ():
            cast = defining_op(factor, "arith.extui", "arith.extsi")
            load = cast and defining_op(cast.operands[0], LOAD)
            if self.dot and cast and load and load.operands[0] == stream.buffer:
                own = ScalarType.uint8 if cast.name == "arith.extui" else ScalarType.int8
                is_narrower = stream.dtype.bytes < self.dot.instruction.left.bytes
                return (own, self.dot.instruction.left) if is_narrower else None
        return None

    def visits(self, stream: Stream) -> int:
        return self.main.size(stream.loops.difference(self.main.freedom.pinned))

    def can_pack(self, stream: Stream) -> bool:
        """Whether a cache of it would hold its elements in the order in which they are read."""
        return self.main.is_alone(stream) and stream.is_regular and not self._is_window(stream)

    def _is_window(self, stream: Stream) -> bool:
        """Whether its loops bring it back to the same elements."""
        return self.visits(stream) > stream.buffer_elements

    @cached_property
    def product(self) -> Product:
        lanes, vector = self.main.lanes(self.vector), self.vector
        assert vector is not None

        def counts(found: Iterable[tuple[frozenset[int], float]]) -> Counts:
            totals = dict.fromkeys(Counts._fields, 0.0)
            for loops, amount in found:
                across = "both" if self.row in loops else "column"
                totals[across if self.column in loops else "row"] += amount
            return Counts(**totals)

        def loads(stream: Stream) -> float:
            if self.is_scale(stream):
                return stream.loads(vector, lanes) / self.block
            if (
                stream in self.to_transpose
                or self.is_in_words(stream)
                or (self.dot and self.is_in_vectors(stream))
            ):
                return 1
            return self.terms * stream.loads(vector, lanes)

        def is_streamed(stream: Stream) -> bool:
            is_near = stream in self.left or self._is_window(stream)
            return (stream in self.right or not is_near) and not self.is_scale(stream)

        *outer, last = (self.main.extents[loop] for loop in self.summed)
        is_open = self.row is not None and not self.main.is_fixed[self.row]
        return Product(
            max(self.main.size([self.row]), _OPEN_ROWS * is_open),
            self.main.size([self.column]),
            [*outer, math.ceil(last / (lanes if self.along_sum else self.terms))],
            Counts(both=self.dot.instruction.instructions)
            if self.dot
            else counts(self.main.arithmetic),
            counts((each.loops, loads(each)) for each in self.operands),
            counts((each.loops, 1) for each in self.operands if is_streamed(each)),
            len(self.main.writes),
            self.block,
        )

    @cached_property
    def to_transpose(self) -> list[Stream]:
        """The operands that must be packed for their vectors to be contiguous."""
        if self.along_sum or self.column is None or not self.is_product:
            return []
        return [s for s in self.right if not self.is_in_vectors(s) and self.can_pack(s)]

    @property
    def held(self) -> list[Stream]:
        """The sums that a cache can hold in registers. A temporary goes there anyway."""

        def is_box(stream: Stream) -> bool:
            spans = (
                [step for loop in (self.row, self.column) if (step := each.coefficient(loop))]
                for each in stream.subscripts
            )
            is_linear = all(map(stream.is_linear_in, stream.loops))
            return is_linear and all(span in ([], [1]) for span in spans)

        writes = self.main.writes if len(self.steps) == 1 else []
        return [each for each in writes if self.main.is_alone(each) and is_box(each)]

    @cached_property
    def tiles(self) -> list[Tile]:
        """The best first."""
        machine, product = self.main.machine, self.product
        tiles = tiles_for([product], machine, self.dtype, lanes=1 if self.along_sum else 0)
        if self.along_sum and 1 in (product.rows, product.columns):
            return sorted(tiles, key=lambda tile: tile.rows * tile.columns > _STREAMS)
        if self.is_product or self.column is None:
            # So few rows read an unpacked operand a short chunk at a time, which suits low tiles.
            is_short = len(self.steps) == 1 and tiles[0].rows < product.rows <= FEW_ROWS
            return sorted(tiles, key=lambda tile: is_short and tile.rows > _STREAMS)
        # Neighbouring windows overlap, and half of the registers keep what they share.
        is_blocked = not all(each.is_linear_in(self.column) for each in self.operands)
        widest = tile_width(machine, self.dtype) * (1 if is_blocked else 2)

        def fault(tile: Tile) -> tuple[bool, int, int]:
            size = tile.rows * tile.vectors
            return size > machine.vector_registers // 2 or tile.columns > widest, -size, tile.rows

        return sorted(tiles, key=fault)

    def cycles(self) -> float:
        """An estimate of the time, with the best tile."""
        main, product, costs = self.main, self.product, self.main.machine.costs
        points = product.rows * product.columns
        ending = costs.reduce_lanes if self.along_sum else 2 / main.lanes(self.column)
        others = sum(
            step.cycles(None if self.along_sum else self.column)
            for step in self.steps
            if step is not main
        )
        transposing = sum(
            self.visits(each)
            / self.terms
            * (
                costs.transpose_element
                if self.dot or each.runs_along(self.summed[-1])
                else costs.gather_element
            )
            for each in self.to_transpose
        )
        each_batch = self.tiles[0].cycles(product, costs) + points * (ending + others)
        return main.size(self.batch) * each_batch + transposing


def tile_candidates(steps: Sequence[NestModel], shared: int) -> Iterator[TileAxes]:
    """Every way to tile nests of which one sums, over loops that the others do not have."""
    mains = [step for step in steps if len(step.extents) > shared or step.freedom.bound]
    if len(mains) != 1 or not _keeps_sums(main := mains[0]):
        return
    if not main.asserted and _sums_long_rows(main):
        return
    free = main.freedom.free[::-1]  # Of two that cost the same, the later loop is taken.
    if len(steps) > 1 and len(free) != shared:
        return
    pairs: list[tuple[int | None, int | None]] = [*permutations(free, 2)]
    if len(free) == 1:
        pairs = [(None, free[0]), (free[0], None)]
    if usual := _with_open_rows(steps, main):
        pairs = [usual]
    across = [TileAxes(steps, main, None, loop) for loop in free]
    is_packed = any(axes.is_in_words(each) for axes in across for each in main.reads)
    for row, column in pairs:
        axes = TileAxes(steps, main, row, column)
        if column is not None and main.varying(column).fits_lanes and _is_dense(axes, column):
            yield axes
        dots = replace(axes, along_sum=True)
        if main.can_sum_lanes(dots.summed[-1]) and not is_packed:
            yield dots


def _with_open_rows(steps: Sequence[NestModel], main: NestModel) -> tuple[int, int] | None:
    """The rows and columns of a matrix product whose rows are usually few, but may be many."""
    loops = [n for n in main.freedom.free if main.extents[n] > 1 or not main.is_fixed[n]]
    if [main.is_fixed[n] for n in loops] != [False, True] or main.extents[loops[0]] > FEW_ROWS:
        return None
    axes = TileAxes(steps, main, loops[0], loops[1])
    is_plain = axes.left and axes.right and all(map(axes.is_in_vectors, axes.right))
    has_vectors = main.varying(loops[1]).fits_lanes and _is_dense(axes, loops[1])
    return (loops[0], loops[1]) if is_plain and has_vectors else None


def _is_dense(axes: TileAxes, column: int) -> bool:
    """Whether the sums of a row lie side by side. A temporary will shrink to just the tile."""
    main, row = axes.main, axes.row
    if len(axes.steps) == 1:
        return not any(each.is_strided(column) for each in main.writes)
    if row is None or main.extents[row] == 1:
        return True
    return all(each.stride(column) < each.stride(row) for each in main.writes)


def _sums_long_rows(nest: NestModel) -> bool:
    """Whether a tile would share nothing, and only break up a plain pass through memory."""
    last = nest.in_memory_order(nest.freedom.bound)[-1]
    terms = [each for each in nest.reads if last in each.loops]
    is_long = nest.can_sum_lanes(last) and nest.extents[last] >= _LONG_ROW * nest.lanes(last)
    return is_long and all(x.runs_along(last) and {*nest.freedom.free} <= x.loops for x in terms)


def _keeps_sums(nest: NestModel) -> bool:
    """Whether the bound loops come back to the same elements, with no loop in the logic."""
    bound, writes = nest.freedom.bound, nest.writes
    return (
        bool(bound and writes)
        and all(each.is_regular and each.loops.isdisjoint(bound) for each in writes)
        and not nest.varying(0).has_inner_loop
    )
