"""Ops in which each element of the result depends on those before it."""

from typing import Any

import numpy as np
from mlir.ir import Value

from milliner.dialects.errors import InputError
from milliner.dialects.es import numerics, shapes
from milliner.dialects.es.ops.base import TensorOp
from milliner.dialects.es.shapes import Shape
from milliner.dialects.es.types import FLOATS, INDICES, NUMBERS, TENSOR, Array, rank_of, shape_of
from milliner.dialects.kit import op, operand
from milliner.dialects.scalar_type import ScalarType

_REDUCTIONS = {"add": np.add, "mul": np.multiply}


@op("es")
class Accumulate(TensorOp):
    """The running sums along `axis`, or with a `reduction` of "mul" the running products."""

    TAKES = NUMBERS

    x: Value = operand(TENSOR)
    axis: int
    reduction: str = "add"

    def check(self) -> None:
        super().check()
        if self.reduction not in _REDUCTIONS:
            raise InputError(f"'reduction' cannot be {self.reduction!r}")

    def result_shape(self) -> Shape:
        shapes.axis(self.axis, rank_of(self.x))
        return shape_of(self.x)

    def evaluate(self, x: Array) -> Any:
        wide = x.astype(np.float64) if numerics.is_float(x) else x
        return _REDUCTIONS[self.reduction].accumulate(wide, self.axis)


@op("es")
class Suppress(TensorOp):
    """Which of `boxes` greedy non-maximum suppression keeps, taking them in order.

    A box is its two least coordinates, and then its two greatest. Each run of equal `groups` keeps
    at `most` so many, and none whose intersection over union with a kept one passes `overlap`.
    """

    TAKES = FLOATS

    boxes: Value = operand(TENSOR)
    groups: Value = operand(INDICES)
    most: Value = operand(INDICES)
    overlap: Value = operand(TENSOR)

    def result_shape(self) -> Shape:
        def complaint() -> str:
            return "needs boxes [n, 4], groups [n], and one number each for the two limits"

        shapes.alike(complaint, shape_of(self.boxes), (*shape_of(self.groups), 4))
        shapes.alike(complaint, shape_of(self.boxes)[2:], *map(shape_of, (self.most, self.overlap)))
        return shape_of(self.boxes)[:1]

    def result_dtype(self) -> ScalarType:
        return ScalarType.bool

    def evaluate(self, boxes: Array, groups: Array, most: Array, overlap: Array) -> Array:
        is_kept, kept = np.zeros(len(boxes), bool), list[int]()
        areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
        for at, box in enumerate(boxes):
            if at and groups[at] != groups[at - 1]:
                kept = []
            if len(kept) < most:
                sides = np.minimum(boxes[kept, 2:], box[2:]) - np.maximum(boxes[kept, :2], box[:2])
                shared = np.maximum(sides, 0).prod(1)
                if not (shared / (areas[kept] + areas[at] - shared) > overlap).any():
                    is_kept[at] = True
                    kept.append(at)
        return is_kept
