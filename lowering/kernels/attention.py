"""The attention kernel. Each row of scores is formed, weighted and used on its own."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from milliner.dialects import emit
from milliner.dialects.analysis.facts import Facts
from milliner.dialects.analysis.index import Index, as_index, unflatten
from milliner.dialects.es import ops
from milliner.dialects.es.values import dtype_of, shape_of
from milliner.dialects.nest import ops as plan
from milliner.dialects.nest.number import Number
from milliner.dialects.nest.scf import emit_loop
from milliner.dialects.size import Dim, Size, ceil_divide, product
from milliner.lowering.kernels import nests
from milliner.lowering.kernels.addressing import Point, any_point, size_of
from milliner.lowering.kernels.anchor import Vectors, anchor, never
from milliner.lowering.kernels.kernel import Kernel
from milliner.lowering.kernels.nests import Scratch
from milliner.lowering.kernels.reductions import greater
from milliner.lowering.kernels.scalar_ops import working_type
from milliner.lowering.loops.expand_math import decay

_BAND = 64  # About so many rows skip the same keys.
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
        if op.causal and count != 1:
            _Bands(kernel, op, group, [heads, *_bands(count, group)]).build()
        else:
            _Rows(kernel, op, group, [heads, count * group], count == 1).build()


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


@dataclass
class _Rows:
    """A row of scores goes by its place in `rows`: its head, and then its place in that."""

    kernel: Kernel
    op: ops.Attention
    group: int
    rows: Sequence[Dim]
    is_single: bool = False  # Whether there is just one query.

    def query(self, row: Point) -> tuple[Index, Index]:
        """Its place among the queries, and among the heads of its group."""
        return Index() if self.is_single else row[1] // self.group, row[1] % self.group

    def limits(self, row: Point, key: Index | None = None) -> list[Index]:
        """What must not be negative for there to be such a row, and for it to meet `key`."""
        return []

    def at(self, row: Point, column: Index) -> list[Index]:
        query, member = self.query(row)
        return [*self.head(row, member), query, column]

    def head(self, row: Point, member: Index | int = 0) -> list[Index]:
        *batch, _, _ = shape_of(self.op.q)
        if self.group == 1:
            return unflatten(row[0], batch)
        *outer, shared = unflatten(row[0], [*batch[:-1], batch[-1] // self.group])
        return [*outer, shared * self.group + member]

    def score(self, row: Point, key: Index, product: Number) -> Number:
        op, read, at = self.op, self.kernel.read, self.at(row, key)
        score = product * op.scale
        if op.cap:
            score = (score * (1 / op.cap)).math("tanh") * op.cap
        if op.shown is not None:
            score = read(op.shown, at).select(score, 0)
        return score if op.mask is None else score + read(op.mask, at)

    def build(self) -> None:
        kernel, op, rows = self.kernel, self.op, self.rows
        depth, (keys, width) = shape_of(op.q)[-1], shape_of(op.v)[-2:]
        dtype = working_type(dtype_of(op.y))
        scores = Scratch.of([*rows, keys], dtype)
        peak, total = Scratch.of(rows, dtype), Scratch.of(rows, dtype)

        def meet(*at: Index) -> Number:
            *row, j, d = at
            return kernel.read(op.q, self.at(row, d)) * kernel.read(op.k, [*self.head(row), j, d])

        # The sums of a single query end in scalars, so its scores are finished in the next nest.
        def keep(row: Point, j: Index, product: Number) -> None:
            scores[*row, j] = product if self.is_single else self.score(row, j, product)

        def start(row: Point) -> None:
            peak[row], total[row] = -math.inf, 0

        def find_peak(row: Point, j: Index) -> None:
            score = scores[*row, j]
            if self.is_single:
                scores[*row, j] = score = self.score(row, j, score)
            peak[row] = greater(peak[row], score)

        def exponentiate(row: Point, j: Index) -> None:
            scores[*row, j] = weight = decay(scores[*row, j] - peak[row])
            total[row] += weight

        def invert(row: Point) -> None:
            if isinstance(keys, Size):
                total[row] = nests.number(keys).compare(">", 0).select(1 / total[row], 0)
            else:
                total[row] = 1 / total[row] if keys else 0
            if op.zero_nan_rows:
                with emit.when(total[row].compare("!=", total[row]).value):
                    total[row] = 0
                    with emit_loop([Index(0)], [as_index(keys)]) as j:
                        scores[*row, j] = 0

        def weigh(*at: Index) -> Number:
            *row, d, j = at
            return scores[*row, j] * kernel.read(op.v, [*self.head(row), j, d])

        def finish(row: Point, d: Index, mixed: Number) -> None:
            kernel.write(self.at(row, d), mixed * total[row])

        rank = len(rows)

        def by_row(logic: Callable[..., None]) -> Callable[..., None]:
            return lambda *at: logic(at[:rank], *at[rank:])

        def up_to_key(*at: Index) -> list[Index]:
            return self.limits(at[:rank], *at[rank : rank + 1])

        def past_width(*at: Index) -> list[Index]:
            return self.limits(at[:rank], *at[rank + 1 :])

        def step(logic: Callable[..., None], *extents: Dim) -> plan.Nest:
            return nests.nest([*rows, *extents], by_row(logic), up_to_key)

        nests.auto(
            nests.summed([*rows, keys], [depth], dtype, meet, by_row(keep), up_to_key),
            step(start),
            step(find_peak, keys),
            step(exponentiate, keys),
            step(invert),
            nests.summed([*rows, width], [keys], dtype, weigh, by_row(finish), past_width),
            shared=rank,
        )


class _Bands(_Rows):
    """Causal rows, in bands from the last query back. A band stops at the last key that it sees."""

    def query(self, row: Point) -> tuple[Index, Index]:
        back = self._position(row)
        return shape_of(self.op.q)[-2] - 1 - back // self.group, back % self.group

    def limits(self, row: Point, key: Index | None = None) -> list[Index]:
        exists = shape_of(self.op.q)[-2] * self.group - 1 - self._position(row)
        last = shape_of(self.op.k)[-2] - 1 - row[1] * (self.rows[2] // self.group)
        return [exists] if key is None else [exists, last - key]

    def score(self, row: Point, key: Index, product: Number) -> Number:
        last = shape_of(self.op.k)[-2] - 1 - self._position(row) // self.group
        is_seen = nests.number(key).compare("<=", nests.number(last))
        return is_seen.select(super().score(row, key, product), -math.inf)

    def _position(self, row: Point) -> Index:
        return row[1] * self.rows[2] + row[2]
