"""The kernel that walks decision trees.

A step has no branch, so none is mispredicted, and a row walks the trees of a group side by side, so
that their loads overlap. A block of rows takes each group in turn, while it is in the cache.
"""

from functools import reduce

from milliner.dialects import emit
from milliner.dialects.analysis.index import Index, as_index
from milliner.dialects.errors import UnsupportedError
from milliner.dialects.es import ops, shapes
from milliner.dialects.es.ops.forest import REDUCTIONS
from milliner.dialects.es.values import dtype_of, shape_of
from milliner.dialects.nest.number import Number
from milliner.dialects.nest.scf import emit_loop
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import bounds
from milliner.lowering.kernels import nests
from milliner.lowering.kernels.anchor import anchor, never
from milliner.lowering.kernels.bufferize import constant_under
from milliner.lowering.kernels.kernel import Kernel
from milliner.lowering.kernels.nests import ONLY, Scratch, index_of, variable
from milliner.lowering.kernels.scalar_ops import working_type

_BLOCK = 256


@anchor(ops.Forest, reads_once=never)
def forest(kernel: Kernel, op: ops.Forest) -> None:
    _check_tables(kernel, op)
    rows, (groups, side_by_side, _) = shape_of(op.keys)[0], shapes.fixed(shape_of(op.trees))
    (count, width), dtype = shapes.fixed(shape_of(op.leaves)), working_type(dtype_of(op.y))
    unsigned = ScalarType.uint64 if dtype_of(op.keys).bytes == 8 else ScalarType.uint32
    size = int(min(_BLOCK, bounds(rows)[1]))

    def field(node: Number, number: int) -> Number:
        return kernel.read(op.nodes, [index_of(node), Index(number)]).cast(unsigned)

    def step(row: Index, node: Number) -> Number:
        key = kernel.read(op.keys, [row, index_of(field(node, 0))]).cast(unsigned)
        is_within = (key - field(node, 1)).compare("<=", field(node, 2))
        return field(node, 3) + is_within.cast(unsigned)

    def walk(row: Index, roots: list[Number], depth: Number) -> list[Number]:
        """The leaves. Most rows reach them long before the deepest."""
        places = [variable(root) for root in roots]
        moving = variable(Number.constant(1, unsigned))
        with (
            emit_loop([Index()], [index_of(depth)]),
            emit.when(moving[ONLY].compare("!=", 0).value),
        ):
            moves = []
            for place in places:
                old = place[ONLY]
                place[ONLY] = new = step(row, old)
                moves.append(old ^ new)
            moving[ONLY] = reduce(Number.__or__, moves)
        return [field(place[ONLY], 1).binary("min", count - 1) for place in places]

    def run(block: Index) -> None:
        totals, start = Scratch.here([size, op.targets], dtype), block * size
        ends = [Index(size), as_index(rows) - start]
        with emit_loop([Index()], ends) as row, emit_loop([Index()], [Index(op.targets)]) as target:
            totals[row, target] = REDUCTIONS[op.reduction][1]
        with emit_loop([Index()], [Index(groups)]) as group:
            roots, depths, firsts = (
                [kernel.read(op.trees, [group, Index(n), Index(k)]) for n in range(side_by_side)]
                for k in range(3)
            )
            depth = reduce(lambda a, b: a.binary("max", b), depths).binary("max", 0)
            with emit_loop([Index()], ends) as row:
                leaves = walk(start + row, [root.cast(unsigned) for root in roots], depth)
                with emit_loop([Index()], [Index(width)]) as column:
                    for leaf, first in zip(leaves, firsts, strict=True):
                        at = row, column if width == op.targets else column + index_of(first)
                        weight = kernel.read(op.leaves, [index_of(leaf), column])
                        totals[at] = totals[at].binary(op.reduction, weight)
        with emit_loop([Index()], ends) as row, emit_loop([Index()], [Index(op.targets)]) as target:
            kernel.write([start + row, target], totals[row, target])

    nests.auto(nests.nest([-(-rows // size)], run), shared=1)


def _check_tables(kernel: Kernel, op: ops.Forest) -> None:
    nodes, trees = (constant_under(x) if x in kernel.inputs else None for x in (op.nodes, op.trees))
    if nodes is None or trees is None:
        raise UnsupportedError("the nodes and the trees of a forest must be constants")
    op.check_tables(nodes.reshape(shape_of(op.nodes)), trees.reshape(shape_of(op.trees)))
