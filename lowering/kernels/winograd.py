"""The Winograd kernel: transform patches, multiply at each position of a tile, transform back."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import reduce

from milliner.dialects import emit
from milliner.dialects.analysis.index import Index, unflatten
from milliner.dialects.es import ops
from milliner.dialects.es.ops.winograd import transforms
from milliner.dialects.es.types import Array
from milliner.dialects.es.values import dtype_of, shape_of
from milliner.dialects.nest.number import Number
from milliner.dialects.nest.scf import emit_condition
from milliner.dialects.size import Dim, Size, product
from milliner.lowering.kernels import nests
from milliner.lowering.kernels.addressing import size_of
from milliner.lowering.kernels.anchor import Vectors, anchor, never
from milliner.lowering.kernels.kernel import Kernel
from milliner.lowering.kernels.nests import Scratch
from milliner.lowering.kernels.scalar_ops import working_type

Grid = Sequence[Sequence[Number]]


@anchor(
    ops.WinogradConv,
    reads_once=never,
    vectors=Vectors.CHANNELS,
    multiply_adds=lambda op: shape_of(op.x)[0] * product(op.tiles) * size_of(op.u),
)
def winograd(kernel: Kernel, op: ops.WinogradConv) -> None:
    side, _, channels, filters = map(int, shape_of(op.u))
    dtype, grid = working_type(dtype_of(op.y)), (shape_of(op.x)[0], *op.tiles)
    tiles, positions = product(grid), side * side
    before, _, after = transforms(op.tile)
    patches = Scratch.of([positions, tiles, channels], dtype)
    products = Scratch.of([positions, tiles, filters], dtype)

    def corner(index: Index) -> tuple[Index, Index, Index]:
        image, down, across = unflatten(index, grid)
        return image, down * op.tile, across * op.tile

    def spread(index: Index, channel: Index) -> None:
        image, top, left = corner(index)
        patch = [
            [kernel.read(op.x, [image, channel, top + y, left + x]) for x in range(side)]
            for y in range(side)
        ]
        for y, row in enumerate(_both_ways(before, patch)):
            for x, value in enumerate(row):
                patches[Index(y * side + x), index, channel] = value

    def term(index: Index, channel: Index, position: Index, k: Index) -> Number:
        seen = patches[position, index, k]
        return seen * kernel.read(op.u, [*unflatten(position, (side, side)), k, channel])

    def keep(index: Index, channel: Index, position: Index, total: Number) -> None:
        products[position, index, channel] = total

    def collect(index: Index, channel: Index) -> None:
        image, *start = corner(index)
        sums = [
            [products[Index(y * side + x), index, channel] for x in range(side)]
            for y in range(side)
        ]
        for y, row in enumerate(_both_ways(after, sums)):
            for x, value in enumerate(row):
                pixel = start[0] + y, start[1] + x
                axes = zip((y, x), pixel, op.size, strict=True)
                edges = [end - 1 - at for offset, at, end in axes if _may_cut(end, op.tile, offset)]
                with emit.when(emit_condition(edges)) if edges else nullcontext():
                    kernel.write([image, channel, *pixel], value)

    spreading = nests.nest([tiles, channels], spread)
    multiplying = nests.summed([tiles, filters, positions], [channels], dtype, term, keep)
    finishing = nests.auto(multiplying, nests.nest([tiles, filters], collect), shared=2)
    nests.auto(spreading, finishing, shared=1)


def _may_cut(length: Dim, tile: int, offset: int) -> bool:
    """Whether the last tile along an axis may end before `offset`."""
    return offset > 0 if isinstance(rest := length % tile, Size) else 0 < rest <= offset


def _both_ways(matrix: Array, grid: Grid) -> Grid:
    """`matrix @ grid @ matrix.T`."""
    columns = zip(*(_apply(matrix, row) for row in grid), strict=True)
    return list(zip(*(_apply(matrix, column) for column in columns), strict=True))


def _apply(matrix: Array, values: Sequence[Number]) -> list[Number]:
    def add(total: Number, term: tuple[float, Number]) -> Number:
        factor, value = term
        return total - value if factor == -1 else total + (value if factor == 1 else value * factor)

    results = []
    for row in matrix.tolist():
        terms = sorted(
            (pair for pair in zip(row, values, strict=True) if pair[0]),
            key=lambda pair: pair[0] != 1,
        )
        (factor, first), *rest = terms
        results.append(reduce(add, rest, first if factor == 1 else first * factor))
    return results
