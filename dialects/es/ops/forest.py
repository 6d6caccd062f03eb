"""An ensemble of decision trees, as tables."""

import numpy as np
from mlir.ir import Value

from milliner.dialects.errors import InputError
from milliner.dialects.es import shapes
from milliner.dialects.es.ops.base import TensorOp
from milliner.dialects.es.shapes import Shape
from milliner.dialects.es.types import FLOATS, INDICES, TENSOR, Array, dtype_of, shape_of
from milliner.dialects.kit import op, operand

REDUCTIONS = {"add": (np.add, 0.0), "max": (np.maximum, -np.inf), "min": (np.minimum, np.inf)}


@op("es")
class Forest(TensorOp):
    """For each row of integer `keys`, the `reduction` of the leaves that it reaches in `trees`.

    A node is a column, a `low`, a `span` and a `next`. A row goes on to node `next + 1` if its key
    in that column is from `low` to `low + span`, wrapping around, and otherwise to node `next`. A
    leaf is a node that leads to itself; its `low` is a row of `leaves`. A tree is its first node,
    its depth, and the first of the `targets` that its leaves are for. Trees come in groups.
    """

    TAKES = FLOATS

    keys: Value = operand(INDICES)
    nodes: Value = operand(INDICES)
    trees: Value = operand(INDICES)
    leaves: Value = operand(TENSOR)
    targets: int
    reduction: str = "add"

    def check(self) -> None:
        super().check()
        if self.reduction not in REDUCTIONS:
            raise InputError(f"'reduction' cannot be {self.reduction!r}")
        if dtype_of(self.keys) is not dtype_of(self.nodes):
            raise InputError("the keys and the nodes must have one element type")

    def result_shape(self) -> Shape:
        keys, *tables = map(shape_of, (self.keys, self.nodes, self.trees, self.leaves))
        match keys, *map(shapes.fixed, tables):
            case (rows, int()), (_, 4), (_, _, 3), (_, width) if width <= self.targets:
                return rows, self.targets
        raise InputError("needs keys [n, f], nodes [m, 4], trees [g, t, 3] and leaves [l, w]")

    def check_tables(self, nodes: Array, trees: Array) -> None:
        """No walk may leave the tables, so that the kernel need not test its steps."""
        count, width = shapes.fixed(shape_of(self.leaves))
        column, _, _, following = nodes.T
        limits = [
            (column, 0, int(shape_of(self.keys)[1]) - 1),
            (following, np.where(nodes[:, 2] == -1, -1, 0), len(nodes) - 2),
            (trees[..., 0], 0, len(nodes) - 1),
            (trees[..., 2], 0, self.targets - width),
        ]
        if not count or any(((x < low) | (x > high)).any() for x, low, high in limits):
            raise InputError("a tree leads out of its tables")

    def evaluate(self, keys: Array, nodes: Array, trees: Array, leaves: Array) -> Array:
        self.check_tables(nodes, trees)
        combine, start = REDUCTIONS[self.reduction]
        y, rows = np.full((len(keys), self.targets), start, leaves.dtype), np.arange(len(keys))
        unsigned = f"u{keys.itemsize}"
        for root, depth, first in trees.reshape(-1, 3):
            at = np.full(len(keys), root)
            for _ in range(depth):
                column, low, span, following = nodes[at].T
                at = following + ((keys[rows, column] - low).view(unsigned) <= span.view(unsigned))
            part = y[:, first : first + leaves.shape[1]]
            reached = np.minimum(nodes[at, 1].view(unsigned), len(leaves) - 1)
            combine(part, leaves[reached], out=part)
        return y
