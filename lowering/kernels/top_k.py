"""The kernel that finds the `k` first elements of each row, in order.

Elements are ranked by integer keys, the least first. One pass in vectors finds the least key of
each block of a row. The blocks then play a knockout tournament: the winner gives up its first
element, and its matches are played again.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from mlir import ir

from milliner.dialects.analysis.index import Index, as_index, unflatten
from milliner.dialects.es import numerics, ops
from milliner.dialects.es.values import dtype_of, shape_of
from milliner.dialects.nest import marks
from milliner.dialects.nest.number import Number
from milliner.dialects.nest.scf import emit_loop
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import Dim, Size, bounds, product, typical
from milliner.lowering.kernels import nests
from milliner.lowering.kernels.anchor import anchor, never
from milliner.lowering.kernels.kernel import Kernel
from milliner.lowering.kernels.nests import Scratch, index_of, number

_COUNT, _OFFSET = ScalarType.int64, ScalarType.int32
_ENTRY_COST = 3  # Of a block to the tournament, against that of searching one vector.
_SHORTEST, _LONGEST = 4, 4096


@anchor(ops.ArgTopK, reads_once=never)
def top_k(kernel: Kernel, op: ops.ArgTopK) -> None:
    blocks = _Keys(kernel, op)
    peaks = Scratch.of([blocks.rows, blocks.count], blocks.dtype)

    def survey(row: Index, block: Index) -> None:
        peaks[row, block] = blocks.least(row, block, blocks.last_key(), lambda key, _: key)

    def play(row: Index) -> None:
        tournament = _Tournament(blocks.count, blocks.dtype)
        left, taken = Scratch.here([blocks.count], _COUNT), Scratch.here([blocks.count], _OFFSET)
        with emit_loop([Index()], [as_index(blocks.count)]) as block:
            tournament.enter(block, peaks[row, block], number(block, _COUNT))
            left[[block]] = number(blocks.length - block * blocks.size).binary("min", blocks.size)
            taken[[block]] = -1  # The last offset that gave up the block's present key.
        tournament.play()
        with emit_loop([Index()], [as_index(op.k)]) as rank:
            best, winner = tournament.winner()
            block, nowhere = index_of(winner), Number.constant(blocks.size, _OFFSET)
            previous, last_key = taken[[block]], blocks.last_key()

            def is_tied(key: Number, offset: Number, after: Number) -> Number:
                return key.compare("==", best) & offset.compare(">", after)

            def place(key: Number, offset: Number) -> Number:
                return is_tied(key, offset, previous).select(offset, nowhere)

            def unless_taken(key: Number, offset: Number) -> Number:
                return (key.compare(">", best) | is_tied(key, offset, found)).select(key, last_key)

            found = blocks.least(row, block, nowhere, place)
            kernel.write(
                [*unflatten(row, blocks.outer), rank], winner * blocks.size + found.cast(_COUNT)
            )
            following = blocks.least(row, block, last_key, unless_taken)
            taken[[block]] = following.compare("==", best).select(found, -1)
            left[[block]] -= 1
            tournament.enter(
                block, following, left[[block]].compare(">", 0).select(winner, number(blocks.count))
            )
            tournament.replay(winner)

    nests.auto(nests.nest([blocks.rows, blocks.count], survey), shared=2)
    nests.auto(nests.nest([blocks.rows], play), shared=1)


class _Keys:
    """The keys of the rows. Longer blocks make a smaller tournament, but take longer to search."""

    def __init__(self, kernel: Kernel, op: ops.ArgTopK) -> None:
        self.kernel, self.op = kernel, op
        *self.outer, self.length = shape_of(op.x)
        self.dtype = ScalarType.int64 if dtype_of(op.x).bytes == 8 else ScalarType.int32
        is_scattered = kernel.is_scattered(op.x, [len(self.outer)])
        lanes = 1 if is_scattered else kernel.machine.lanes(self.dtype.bytes)
        longest = int(min(_LONGEST, bounds(self.length)[1]))
        ratio = max(typical(self.length), 1) / max(typical(op.k), 1)
        balanced = 2 ** round(math.log2(_ENTRY_COST * ratio * lanes) / 2)
        self.size = min(max(balanced, lanes, _SHORTEST), longest)
        self.rows, self.count = product(self.outer), -(-self.length // self.size)

    def last_key(self) -> Number:
        return Number.constant(numerics.extremes(self.dtype)[1], self.dtype)

    def least(
        self, row: Index, block: Index, start: Number, pick: Callable[[Number, Number], Number]
    ) -> Number:
        """The least of `start`, and of `pick(key, offset)` for each element of a block."""
        found, at = Scratch.here([1], start.dtype), [Index()]
        found[at], first = start, block * self.size
        ends = [Index(self.size), self.length - first][: 1 + (self.length % self.size != 0)]
        with emit_loop([Index()], ends, **{marks.VECTORIZE: ir.UnitAttr.get()}) as offset:
            element = self.kernel.read(self.op.x, [*unflatten(row, self.outer), first + offset])
            found[at] = found[at].binary("min", pick(self._key(element), number(offset, _OFFSET)))
        return found[at]

    def _key(self, x: Number) -> Number:
        least, greatest = numerics.extremes(self.dtype)
        if x.dtype.is_float:  # Both zeros become 0, and every NaN the greatest.
            bits = x.bitcast(self.dtype)
            key = bits.compare("<", 0).select(least - bits, bits)
            key = x.compare("!=", x).select(key.like(greatest), key)
        else:
            key = x.cast(self.dtype)
            key = key ^ least if x.dtype.is_unsigned and x.dtype.bytes == self.dtype.bytes else key
        return key ^ -1 if self.op.largest else key


class _Tournament:
    """Node `n` holds the winner of nodes `2n` and `2n + 1`; the players start at node `count`.

    The lesser key wins, and then the lesser name.
    """

    def __init__(self, count: Dim, dtype: ScalarType) -> None:
        self.count = count
        self.keys, self.names = Scratch.here([2 * count], dtype), Scratch.here([2 * count], _COUNT)

    def enter(self, player: Index, key: Number, name: Number) -> None:
        self.keys[[player + self.count]], self.names[[player + self.count]] = key, name

    def winner(self) -> tuple[Number, Number]:
        return self.keys[[Index(1)]], self.names[[Index(1)]]

    def play(self) -> None:
        with emit_loop([Index(1)], [as_index(self.count)]) as number:
            self._match(self.count - number)

    def replay(self, player: Number) -> None:
        """Some players are a round nearer the final, and play it twice."""
        leaves = 2 * self.count - 1
        if isinstance(leaves, Size):
            levels = index_of(64 - number(leaves).math("ctlz"))
        else:
            levels = Index(leaves.bit_length())
        with emit_loop([Index(1)], [levels]) as height:
            self._match(
                index_of(((player + number(self.count)) >> number(height)).binary("max", 1))
            )

    def _match(self, node: Index) -> None:
        x, y = self.keys[[2 * node]], self.keys[[2 * node + 1]]
        a, b = self.names[[2 * node]], self.names[[2 * node + 1]]
        wins = x.compare("<", y) | x.compare("==", y) & a.compare("<", b)
        self.keys[[node]], self.names[[node]] = x.binary("min", y), wins.select(a, b)
