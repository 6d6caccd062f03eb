"""One wide matrix product in place of several that read the same rows, as Q, K and V do."""

from dataclasses import dataclass

import numpy as np
from mlir import ir

from milliner.dialects.es import ops
from milliner.dialects.es.slicing import Span, window_of
from milliner.dialects.es.types import Array
from milliner.dialects.es.values import constant, constant_value, shape_of
from milliner.dialects.navigate import users
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import erase, rule
from milliner.lowering.framework.scope import is_private

_MOST_BYTES = 2**29  # Larger products gain nothing, and their weights are all in memory at once.


@dataclass(frozen=True, eq=False)
class _Layer:
    """A product with constant weights, and the sum with a constant row that follows it, if any."""

    product: ops.MatMul
    weights: Array
    add: ops.Add | None
    bias: Array

    def __lt__(self, other: "_Layer") -> bool:
        return bool(self.product.operation.is_before_in_block(other.product.operation))


@rule(ops.MatMul)
def merge_siblings(op: ops.MatMul) -> ir.Value | None:
    """Join the weights and the biases side by side, and slice the result."""
    if not _layer(op):
        return None
    layers = [
        layer
        for user in dict.fromkeys(users(op.a))
        if (sibling := ops.MatMul.match(user))
        and sibling.a == op.a
        and user.block == op.operation.block
        and (layer := _layer(sibling))
    ]
    if len(layers) < 2 or sum(layer.weights.nbytes for layer in layers) > _MOST_BYTES:
        return None
    layers.sort()
    with ir.InsertionPoint(layers[0].product.operation):
        parts = _merged(op.a, layers)
    own = None
    for layer, part in zip(layers, parts, strict=True):
        (layer.add or layer.product).y.replace_all_uses_with(part)
        if layer.add:
            erase(layer.add.operation)
        if layer.product.operation == op.operation:
            own = part
        else:
            erase(layer.product.operation)
    return own


def _layer(product: ops.MatMul) -> _Layer | None:
    weights = constant_value(product.b)
    if weights is None or weights.ndim != 2:
        return None
    row = weights.shape[1:]
    add = ops.Add.match(users(product.y)[0]) if is_private(product.y) else None
    if add and add.y.type == product.y.type:
        for other in (add.b, add.a):
            bias = constant_value(other)
            if bias is not None and all(size == 1 for size in bias.shape[:-1]):
                return _Layer(product, weights, add, np.broadcast_to(bias.reshape(-1), row))
    return _Layer(product, weights, None, -np.zeros(row, weights.dtype))  # x + -0 is x, even at -0.


def _merged(a: ir.Value, layers: list[_Layer]) -> list[ir.Value]:
    whole = ops.MatMul(a, constant(np.concatenate([layer.weights for layer in layers], 1))).y
    if any(layer.add for layer in layers):
        whole = ops.Add(whole, constant(np.concatenate([layer.bias for layer in layers]))).y
    rows, parts, start = [Span(0, size) for size in shape_of(whole)[:-1]], [], 0
    for layer in layers:
        columns = range(start, start := start + len(layer.bias))
        parts.append(ops.Slice(whole, *window_of([*rows, columns])).y)
    return parts


rule_pass(
    "es-merge-matmuls",
    "Merge the matrix products of one value with several constant matrices.",
    merge_siblings,
)
