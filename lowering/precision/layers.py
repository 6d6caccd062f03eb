"""The ops whose weights are worth fewer bits, and the names by which users leave them out."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import TypeAlias, cast

import numpy as np
from mlir import ir

from milliner.dialects.es import ops
from milliner.dialects.es.types import Array
from milliner.dialects.es.values import constant_value, dtype_of
from milliner.dialects.kit import view
from milliner.dialects.locations import node_name
from milliner.dialects.navigate import descendants

Weighted: TypeAlias = ops.MatMul | ops.Conv | ops.Gather

# Below these, rounding the operand costs as much as the product gains. Depthwise filters are too.
_LEAST_TERMS, _LEAST_OUTPUTS, _LEAST_WEIGHTS = 16, 8, 512
_LEAST_TABLE = 2**16  # A smaller one saves little room.
_GREATEST_BFLOAT16 = (2 - 2**-7) * 2.0**127


@dataclass(frozen=True, eq=False)
class Layer:
    """A product, a convolution or a look-up, with constant weights."""

    op: Weighted
    constant: ir.Value
    weights: Array
    summed: tuple[int, ...]  # The axes of the weights along which one scale serves.
    is_tied: bool = False  # A table that a product also uses.

    @property
    def name(self) -> str:
        return node_name(self.op.operation.location)

    def refreshed(self) -> "Layer":
        """With the operands that its op has now."""
        return replace(self, op=cast(Weighted, view(self.op.operation)))


def matches(name: str, pattern: str) -> bool:
    """A name matches itself, even if it has brackets."""
    return name == pattern or fnmatchcase(name, pattern)


def is_kept(operation: ir.Operation, keep: Collection[str]) -> bool:
    return any(matches(node_name(operation.location), pattern) for pattern in keep)


def layers_in(function: ir.Operation, keep: Collection[str] = ()) -> list[Layer]:
    """In the graph's order. Those in branches and loops count."""
    candidates = descendants(function, ops.MatMul.NAME, ops.Conv.NAME, ops.Gather.NAME)
    found = [layer for x in candidates if not is_kept(x, keep) and (layer := _layer(view(x)))]
    products = [each for each in found if isinstance(each.op, ops.MatMul)]
    tied = (_tied(x, products) if isinstance(x.op, ops.Gather) else x for x in found)
    return [layer for layer in tied if layer]


def _layer(op: object) -> Layer | None:
    assert isinstance(op, Weighted)
    places = (op.b, op.a) if isinstance(op, ops.MatMul) else (op.data()[-1],)
    known = [(x, array) for x in places if (array := constant_value(x)) is not None]
    if not dtype_of(op.y).is_float or not known:
        return None
    constant, weights = known[0]
    if weights.ndim < 2 or weights.size < _LEAST_WEIGHTS:
        return None
    summed: tuple[int, ...]
    if isinstance(op, ops.Gather):
        summed = tuple(axis for axis in range(weights.ndim) if axis != op.axis % weights.ndim)
        outputs = weights.shape[op.axis]
    elif isinstance(op, ops.Conv):
        summed, outputs = tuple(range(1, weights.ndim)), len(weights) // op.group
    else:
        along, across = (-2, -1) if constant == op.b else (-1, -2)
        summed, outputs = (weights.ndim + along,), weights.shape[across]
    terms = np.prod([weights.shape[axis] for axis in summed])
    if terms < _LEAST_TERMS or outputs < _LEAST_OUTPUTS:
        return None
    with np.errstate(invalid="ignore"):
        fits = all(abs(float(end)) <= _GREATEST_BFLOAT16 for end in (weights.min(), weights.max()))
    return Layer(op, constant, weights, summed) if fits else None


def _tied(table: Layer, products: list[Layer]) -> Layer | None:
    """A table is rounded as the product that shares it is, so that one copy can serve both."""
    if table.weights.ndim == 2:
        for product in products:
            (along,) = product.summed
            for weights, axis in (product.weights.T, 1 - along), (product.weights, along):
                if _are_equal(table.weights, weights):
                    return replace(table, summed=(axis,), is_tied=True)
    return table if table.weights.size >= _LEAST_TABLE else None


def _are_equal(a: Array, b: Array) -> bool:
    return a.shape == b.shape and np.array_equal(a[0], b[0]) and np.array_equal(a, b)
