"""Constants that are stored in few bits, read as arrays in the shape in which they are used."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from mlir import ir

from milliner.dialects.es import ops, shapes
from milliner.dialects.es.types import Array
from milliner.dialects.es.values import (
    is_narrow_constant,
    is_open,
    known_value,
    shape_of,
    tensor_op,
)


@dataclass(frozen=True, eq=False)
class NarrowWeights:
    """`(codes - zero_point) * scale`. Those two have size 1 where they do not vary."""

    codes: Array
    scale: Array
    zero_point: Array

    @staticmethod
    def of(value: ir.Value) -> NarrowWeights | None:
        if not is_narrow_constant(value):
            return None
        views = []
        while isinstance(op := tensor_op(value), ops.View):
            views.append(op)
            value = op.x
        if not isinstance(op, ops.Dequantize) or any(map(is_open, [op, *views])):
            return None
        codes, scale = known_value(op.x, {}), known_value(op.scale, {})
        zero = None if op.zero_point is None else known_value(op.zero_point, {})
        if codes is None or scale is None or (zero is None) != (op.zero_point is None):
            return None

        def viewed(array: Array) -> Array:
            array = np.broadcast_to(array, shapes.fixed(shape_of(op.y)))
            for view in reversed(views):
                array = view.evaluate(array)
            return array

        zero = np.zeros((), codes.dtype) if zero is None else zero
        found = NarrowWeights(viewed(codes), compact(viewed(scale)), compact(viewed(zero)))
        return found if found.codes.size else None

    def arranged(self, arrange: Callable[[Array], Array]) -> NarrowWeights:
        """With each element moved as `arrange` moves those of a whole array."""
        spread = (np.broadcast_to(x, self.codes.shape) for x in (self.scale, self.zero_point))
        return NarrowWeights(arrange(self.codes), *(compact(arrange(each)) for each in spread))


def compact(array: Array) -> Array:
    """The least array that broadcasts to `array`."""
    for axis in range(array.ndim):
        first, last = (array[(slice(None),) * axis + (end,)] for end in (np.s_[:1], np.s_[-1:]))
        if array.strides[axis] == 0 or ((first == last).all() and (array == first).all()):
            array = first
    return array


def block_length(*arrays: Array) -> int:
    """The longest blocks of rows within which no array changes; 0, if none ever does."""
    length = 0
    for array in arrays:
        changes = array[..., 1:, :] != array[..., :-1, :]
        rows = changes.any(axis=(*range(array.ndim - 2), -1))
        length = math.gcd(length, *(np.flatnonzero(rows) + 1).tolist())
    return length
