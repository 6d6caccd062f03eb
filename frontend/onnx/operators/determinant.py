"""The determinant."""

from milliner import es
from milliner.es import Tensor
from milliner.importing.common import filled, positions, shaped, with_rank
from milliner.importing.indexing import position_of
from milliner.onnx.node import Node, converts
from milliner.onnx.operators.control import repeat


@converts("Det")
def det(node: Node) -> Tensor:
    """Gaussian elimination with partial pivoting, in float64. Rows are marked, and never moved."""
    *outer, n, _ = with_rank(node[0], 2).shape
    x = shaped(node[0], (*outer, n, n), "its matrices must be square").astype("float64")
    rows, one = positions(x, -2), filled(x, (*outer, 1, 1), 1)

    def eliminate(column: Tensor, a: Tensor, is_left: Tensor, product: Tensor) -> list[Tensor]:
        entries = es.Gather(a, column[None], -1)
        sizes = es.Where(is_left, abs(entries), -1)
        chosen = position_of(es.ReduceMax(sizes, -2, keepdims=True), sizes, x.ndim - 2)
        pivot, row = (es.ReduceSum(es.Where(rows == chosen, y, 0), -2, True) for y in (entries, a))
        swaps = es.ReduceSum((is_left & (rows < chosen)).astype("int64"), -2, keepdims=True)
        a -= es.Where(pivot == 0, 0, entries / pivot) * row
        return [a, is_left & (rows != chosen), product * es.Where(swaps & 1 == 1, -pivot, pivot)]

    if n != 0:
        one = repeat(node, n, eliminate, [x, filled(x, (*outer, n, 1)) == 0, one])[2]
    return one.reshape(outer).astype(node[0].dtype)
