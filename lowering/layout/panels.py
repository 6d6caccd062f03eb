"""Matrices stored as a register tile reads them: a few columns at a time, from top to bottom."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from mlir import ir

from milliner.dialects.es import ops, shapes
from milliner.dialects.es.narrow_weights import NarrowWeights, block_length
from milliner.dialects.es.ops.quantization import packed
from milliner.dialects.es.types import Array
from milliner.dialects.es.values import constant, shape_of
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.spilling import contiguous

_LEAST_BLOCK = 8  # The scales of shorter blocks would take more room than their codes.


@dataclass(frozen=True)
class Panels:
    """Each method builds a view, of a new constant, that equals `[..., rows, columns]` arrays."""

    width: int
    terms: int = 1  # So many rows of a column lie together, for a dot instruction.

    def of(self, array: Array, bits: int = 8) -> ir.Value:
        """With fewer `bits`, a byte holds the same place in several groups of terms."""
        *outer, rows, columns = array.shape
        width, fields, rank = min(self.width, columns), 8 // bits, len(outer)
        steps, panels = math.ceil(rows / (fields * self.terms)), math.ceil(columns / width)
        whole = (*outer, steps * fields * self.terms, panels * width)
        if whole != array.shape:
            array = np.pad(
                array, [(0, new - old) for new, old in zip(whole, array.shape, strict=True)]
            )
        within = [size for size in (fields, self.terms) if size > 1]
        split = (*outer, steps, *within, panels, width)
        panel, column = len(split) - 2, len(split) - 1
        order = (*range(rank), panel, rank, column, *range(panel - 1, rank, -1))
        stored = contiguous(array.reshape(split).transpose(order))
        value = ops.Unpack(constant(packed(stored, bits)), bits).y if bits < 8 else constant(stored)
        restored = ops.Reshape(ops.Transpose(value, inverse(order)).y, whole).y
        return _cropped(restored, (*outer, rows, columns))

    def of_codes(self, codes: Array) -> ir.Value:
        return self.of(codes, bits_for(codes))

    def of_narrow(self, weights: NarrowWeights) -> ir.Value | None:
        shape, parts = weights.codes.shape, (weights.scale, weights.zero_point)
        if 0 < (block := block_length(*parts)) < _LEAST_BLOCK:
            return None

        def spread(array: Array) -> ir.Value:
            if array.shape[-2] == 1:
                return constant(np.ascontiguousarray(array))
            *outer, blocks, columns = (firsts := array[..., ::block, :]).shape
            each = ops.Reshape(self.of_blocks(firsts), (*outer, blocks, 1, columns)).y
            repeated = ops.Expand(each, (*outer, blocks, block, columns)).y
            rows = ops.Reshape(repeated, (*outer, blocks * block, columns)).y
            return _cropped(rows, (*outer, shape[-2], columns))

        zero_point = spread(weights.zero_point) if weights.zero_point.any() else None
        return ops.Dequantize(self.of_codes(weights.codes), spread(weights.scale), zero_point).y

    def of_blocks(self, array: Array) -> ir.Value:
        """What has one row for each block of rows. Scales that 16 bits hold are stored in those."""
        for half in (ScalarType.bfloat16, ScalarType.float16) if array.dtype == np.float32 else ():
            with np.errstate(over="ignore"):
                if all((part.astype(half.numpy) == part).all() for part in (array[..., :1], array)):
                    return ops.Widen(self.of_blocks(array.astype(half.numpy)), ScalarType.float32).y
        return replace(self, terms=1).of_codes(array)


def bits_for(codes: Array) -> int:
    """The fewest, of those that a byte can be cut into."""
    if codes.dtype.kind not in "iu" or codes.itemsize > 1:
        return 8
    reach = max(int(codes.max()), ~int(codes.min())) << (codes.dtype.kind == "i")
    return next((bits for bits in (2, 4) if reach < 1 << bits), 8)


def inverse(order: Sequence[int]) -> tuple[int, ...]:
    return tuple(map(order.index, range(len(order))))


def _cropped(value: ir.Value, shape: Sequence[int]) -> ir.Value:
    if shapes.fixed(shape_of(value)) == tuple(shape):
        return value
    return ops.Slice(value, (0,) * len(shape), shape, (1,) * len(shape)).y
