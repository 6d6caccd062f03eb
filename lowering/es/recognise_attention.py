"""Scaled dot-product attention.

A mask applied by `Where` is left alone: it hides a NaN or infinite score, and a sum does not.
"""

from collections.abc import Iterator

from mlir import ir
from mlir.ir import Value

from milliner.dialects.es import ops, shapes
from milliner.dialects.es.values import rank_of, shape_of
from milliner.lowering.es.dce import rewrite_graphs
from milliner.lowering.es.matching import either_order, private, scalar
from milliner.lowering.passes import module_pass
from milliner.lowering.rewrite import rule

# A factor further than this from 1 may be there to keep a product from overflowing.
_MAX_FACTOR = 2**10


@rule(ops.MatMul)
def attention(op: ops.MatMul) -> Value | None:
    """`softmax(q @ k^T * scale + mask) @ v`, with the scale on the scores, on q or on k."""
    softmax, v, rank = private(op.a, ops.Softmax), op.b, rank_of(op.b)
    if not softmax or rank < 2 or softmax.axis not in (-1, rank - 1) or v == op.a:
        return None
    for scaled, mask in _without_mask(softmax.x):
        scores, scale = _without_scale(scaled)
        product = private(scores, ops.MatMul)
        if not product or scores.type != softmax.x.type or (mask is not None and mask == scaled):
            continue
        (q, q_scale), (keys, k_scale) = _without_scale(product.a), _without_scale(product.b)
        if all(rank_of(x) == rank and shape_of(x)[:-2] == shape_of(v)[:-2] for x in (q, keys)):
            k = ops.Transpose(keys, shapes.swap_last_axes(rank)).y
            return ops.Attention(q, k, v, mask, scale=scale * q_scale * k_scale).y
    return None


def _without_mask(value: Value) -> Iterator[tuple[Value, Value | None]]:
    if masked := private(value, ops.Add):
        yield from either_order(masked)
    else:
        yield value, None


def _without_scale(value: Value) -> tuple[Value, float]:
    """`value` as another of the same type, times a number."""
    if scaling := private(value, ops.Mul) or private(value, ops.Div):
        for x, other in either_order(scaling):
            factor = scalar(other)
            if factor and 1 / _MAX_FACTOR <= factor <= _MAX_FACTOR and x.type == value.type:
                return x, 1 / factor if isinstance(scaling, ops.Div) else factor
    return value, 1.0


@module_pass("es-recognise-attention")
def recognise_attention(module: ir.Operation) -> None:
    """Replace two matrix products with a softmax between them by es.attention."""
    rewrite_graphs(module, [attention])
