"""The attention kernel. Each row of scores is formed, weighted and used on its own."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from milliner.dialects import emit
from milliner.dialects.analysis.facts import Facts
from milliner.dialects.analysis.index import Index, as_index, emit_extremum, unflatten
from milliner.dialects.es import ops
from milliner.dialects.es.values import dtype_of, shape_of
from milliner.dialects.machine import CACHE_LINE
from milliner.dialects.nest import ops as plan
from milliner.dialects.nest.number import Number
from milliner.dialects.nest.scf import emit_loop
from milliner.dialects.size import Dim, Size, ceil_divide, product, typical
from milliner.lowering.kernels import nests
from milliner.lowering.kernels.addressing import Point, any_point, size_of
from milliner.lowering.kernels.anchor import Vectors, anchor, never
from milliner.lowering.kernels.kernel import Kernel
from milliner.lowering.kernels.nests import Scratch
from milliner.lowering.kernels.reductions import greater
from milliner.lowering.kernels.scalar_ops import working_type
from milliner.lowering.loops.expand_math import decay

_BAND = 64  # About so many rows skip the same keys.
_CHUNK = 64  # Keys.
_MOST_FETCHED = 16  # Cache lines of a row of values.
_WHOLE_TILES = 12  # A multiple of the usual heights of a register tile.


@anchor(
    ops.Attention,
    reads_once=never,
    needs_strides=True,
    vectors=Vectors.LAST_AXIS,
    multiply_adds=lambda op: (size_of(op.q) + size_of(op.y)) * shape_of(op.k)[-2],
)
def attention(kernel: Kernel, op: ops.Attention) -> None:
    """Query heads that share their keys and values are more rows of one head."""
    *batch, queries, _ = shape_of(op.q)
    keys, group = shape_of(op.k)[-2], _group(kernel, op)
    heads = product(batch) // group
    for count in nests.cases(queries, kernel.takes_steps and queries != keys):
        if count == 1 and isinstance(keys, Size):
            _Chunks(kernel, op, group, [heads, ceil_divide(keys, _CHUNK), group]).build()
        elif op.causal and count != 1:
            _Bands(kernel, op, group, [heads, *_bands(count, group)]).build()
        else:
            _Rows(kernel, op, group, [heads, count * group]).build()


def _group(kernel: Kernel, op: ops.Attention) -> int:
    """How many neighbouring heads read the very same keys and values."""
    if len(shape := shape_of(op.q)) < 3 or not isinstance(heads := shape[-3], int):
        return 1

    def is_shared(group: int) -> bool:
        for operand in op.k, op.v:
            *outer, _, rows, columns = shape_of(operand)
            (*at, head, row, column, member), in_range = any_point(
                [*outer, heads // group, rows, columns, group]
            )
            found = kernel.addresses(operand, [*at, head * group + member, row, column])
            if any(len(shape) in Facts(in_range).simplify(each).variables() for each in found):
                return False
        return True

    return next((n for n in range(heads, 1, -1) if heads % n == 0 and is_shared(n)), 1)


def _bands(queries: Dim, group: int) -> tuple[Dim, int]:
    """How many there are, and the rows of each."""
    unit = math.lcm(_WHOLE_TILES, group)
    height = math.ceil(_BAND / unit) * unit
    return ceil_divide(queries * group, height), height


class _Rows:
    """A row of scores goes by its place in `rows`: its head, and then its place in that."""

    def __init__(self, kernel: Kernel, op: ops.Attention, group: int, rows: Sequence[Dim]) -> None:
        self.kernel, self.op, self.group, self.rows = kernel, op, group, rows
        self.dtype, (self.keys, self.width) = working_type(dtype_of(op.y)), shape_of(op.v)[-2:]
        self.scores = Scratch.of([*rows, self.length], self.dtype)
        self.peak, self.total = Scratch.of(rows, self.dtype), Scratch.of(rows, self.dtype)

    @property
    def length(self) -> Dim:
        """That of a row."""
        return self.keys

    def query(self, row: Point) -> tuple[Index, Index]:
        """Its place among the queries, and among the heads of its group."""
        return row[1] // self.group, row[1] % self.group

    def key(self, row: Point, j: Index) -> Index:
        return j

    def limits(self, row: Point, j: Index | None = None) -> list[Index]:
        """What must not be negative for there to be such a row, and for it to reach `j`."""
        return []

    def head(self, row: Point, member: Index | int = 0) -> list[Index]:
        *batch, _, _ = shape_of(self.op.q)
        if self.group == 1:
            return unflatten(row[0], batch)
        *outer, shared = unflatten(row[0], [*batch[:-1], batch[-1] // self.group])
        return [*outer, shared * self.group + member]

    def at(self, row: Point, column: Index) -> list[Index]:
        query, member = self.query(row)
        return [*self.head(row, member), query, column]

    def score(self, row: Point, j: Index, product: Number) -> Number:
        op, read, at = self.op, self.kernel.read, self.at(row, self.key(row, j))
        score = product * op.scale
        if op.cap:
            score = (score * (1 / op.cap)).math("tanh") * op.cap
        if op.shown is not None:
            score = read(op.shown, at).select(score, 0)
        return score if op.mask is None else score + read(op.mask, at)

    def build(self) -> None:
        rows, rank, depth = self.rows, len(self.rows), shape_of(self.op.q)[-1]

        def by_row(logic: Callable[..., Any]) -> Callable[..., Any]:
            return lambda *at: logic(at[:rank], *at[rank:])

        along = by_row(lambda row, *at: self.limits(row, *at[:1]))
        down = by_row(lambda row, d, *at: self.limits(row, *at))

        def step(logic: Callable[..., None], *extents: Dim) -> plan.Nest:
            return nests.nest([*rows, *extents], by_row(logic), along)

        meeting = by_row(self.meet), by_row(self.keep), along
        weighing = by_row(self.weigh), by_row(self.finish), down
        nests.auto(
            nests.summed([*rows, self.length], [depth], self.dtype, *meeting),
            step(self.start),
            step(self.find_peak, self.length),
            step(self.exponentiate, self.length),
            step(self.close),
            nests.summed([*rows, self.width], [self.length], self.dtype, *weighing),
            shared=rank,
        )

    def meet(self, row: Point, j: Index, d: Index) -> Number:
        query = self.kernel.read(self.op.q, self.at(row, d))
        return query * self.kernel.read(self.op.k, [*self.head(row), self.key(row, j), d])

    def keep(self, row: Point, j: Index, product: Number) -> None:
        self.scores[*row, j] = self.score(row, j, product)

    def start(self, row: Point) -> None:
        self.peak[row], self.total[row] = -math.inf, 0

    def find_peak(self, row: Point, j: Index) -> None:
        self.peak[row] = greater(self.peak[row], self.scores[*row, j])

    def exponentiate(self, row: Point, j: Index) -> None:
        self.scores[*row, j] = weight = decay(self.scores[*row, j] - self.peak[row])
        self.total[row] += weight

    def close(self, row: Point) -> None:
        """Turn the total into its inverse."""
        total, keys = self.total, self.keys
        if isinstance(keys, Size):
            total[row] = nests.number(keys).compare(">", 0).select(1 / total[row], 0)
        else:
            total[row] = 1 / total[row] if keys else 0
        if self.op.zero_nan_rows:
            with emit.when(total[row].compare("!=", total[row]).value):
                total[row] = 0
                self.clear(row)

    def clear(self, row: Point) -> None:
        with emit_loop([Index(0)], [as_index(self.length)]) as j:
            self.scores[*row, j] = 0

    def weigh(self, row: Point, d: Index, j: Index) -> Number:
        weight = self.scores[*row, j]
        return weight * self.kernel.read(self.op.v, [*self.head(row), self.key(row, j), d])

    def finish(self, row: Point, d: Index, mixed: Number) -> None:
        self.kernel.write(self.at(row, d), mixed * self.total[row])


class _Bands(_Rows):
    """Causal rows, in bands from the last query back. A band stops at the last key that it sees.

    An open number of rows is rounded up with repeats of the last, so no tile is partial.
    """

    @property
    def count(self) -> Dim:
        return shape_of(self.op.q)[-2] * self.group

    def query(self, row: Point) -> tuple[Index, Index]:
        back = self._position(row)
        return shape_of(self.op.q)[-2] - 1 - back // self.group, back % self.group

    def limits(self, row: Point, j: Index | None = None) -> list[Index]:
        unit = _WHOLE_TILES if isinstance(self.count, Size) else 1
        count = as_index(ceil_divide(self.count, unit)) * unit
        exists = count - 1 - row[1] * self.rows[2] - row[2]
        last = self.keys - 1 - row[1] * (self.rows[2] // self.group)
        return [exists] if j is None else [exists, last - j]

    def score(self, row: Point, j: Index, product: Number) -> Number:
        last = self.keys - 1 - self._position(row) // self.group
        is_seen = nests.number(j).compare("<=", nests.number(last))
        return is_seen.select(super().score(row, j, product), -math.inf)

    def _position(self, row: Point) -> Index:
        position = row[1] * self.rows[2] + row[2]
        if not isinstance(self.count, Size):
            return position
        return Index.variable(emit_extremum([position, as_index(self.count - 1)], "min"))


class _Chunks(_Rows):
    """A single query meets each chunk of the keys apart, so that there is work for all threads.

    Then the chunks' results are weighted by their shares of the softmax, and added up.
    """

    length = _CHUNK

    def query(self, row: Point) -> tuple[Index, Index]:
        return Index(), row[-1]

    def key(self, row: Point, j: Index) -> Index:
        return row[1] * _CHUNK + j

    def limits(self, row: Point, j: Index | None = None) -> list[Index]:
        return [] if j is None else [self.keys - 1 - self.key(row, j)]

    def keep(self, row: Point, j: Index, product: Number) -> None:
        """The next nest scales it, in vectors. Each row fetches some of the key's values."""
        self.scores[*row, j] = product
        line, key = CACHE_LINE // dtype_of(self.op.v).bytes, [*self.head(row), self.key(row, j)]
        for start in range(0, min(typical(self.width), _MOST_FETCHED * line), self.group * line):
            self.kernel.prefetch(self.op.v, [*key, row[-1] * line + start])

    def start(self, row: Point) -> None:
        """With a finite peak, a chunk that is wholly masked weighs nothing."""
        self.peak[row], self.total[row] = float(np.finfo(self.dtype.numpy).min), 0

    def find_peak(self, row: Point, j: Index) -> None:
        self.scores[*row, j] = score = self.score(row, j, self.scores[*row, j])
        self.peak[row] = greater(self.peak[row], score)

    def close(self, row: Point) -> None:
        if self.op.zero_nan_rows:
            with emit.when(self.total[row].compare("!=", self.total[row]).value):
                self.clear(row)

    def finish(self, row: Point, d: Index, mixed: Number) -> None:
        self.parts[*row, d] = mixed

    def build(self) -> None:
        heads, chunks, group = self.rows
        self.parts = Scratch.of([*self.rows, self.width], self.dtype)
        super().build()
        peak, total = (Scratch.of([heads, group], self.dtype) for _ in range(2))
        shares = Scratch.of([heads, group, chunks], self.dtype)

        def start(n: Index, g: Index) -> None:
            peak[n, g], total[n, g] = -math.inf, 0

        def find_peak(n: Index, g: Index, c: Index) -> None:
            peak[n, g] = greater(peak[n, g], self.peak[n, c, g])

        def share(n: Index, g: Index, c: Index) -> None:
            shares[n, g, c] = weight = decay(self.peak[n, c, g] - peak[n, g])
            total[n, g] += weight * self.total[n, c, g]

        def normalise(n: Index, g: Index, c: Index) -> None:
            weight = shares[n, g, c] / total[n, g]
            is_sound = total[n, g].compare(">", 0)
            shares[n, g, c] = is_sound.select(weight, 0) if self.op.zero_nan_rows else weight

        def weigh(n: Index, g: Index, d: Index, c: Index) -> Number:
            return shares[n, g, c] * self.parts[n, c, g, d]

        def finish(n: Index, g: Index, d: Index, mixed: Number) -> None:
            self.kernel.write(self.at([n, g], d), mixed)

        nests.nest([heads, group], start)  # These are too short to need a schedule.
        for logic in find_peak, share, normalise:
            nests.nest([heads, group, chunks], logic)
        nests.summed([heads, group, self.width], [chunks], self.dtype, weigh, finish, threads=1)
