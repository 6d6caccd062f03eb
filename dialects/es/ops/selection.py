"""Ops that decide at run time where elements go, and which way the graph does."""

from typing import Any

import numpy as np
from mlir.ir import Type, Value

from milliner.dialects.errors import InputError
from milliner.dialects.es import numerics, shapes
from milliner.dialects.es.conditions import demand
from milliner.dialects.es.ops.base import TensorOp
from milliner.dialects.es.ops.movement import check_indices
from milliner.dialects.es.shapes import Shape
from milliner.dialects.es.types import (
    CONDITION,
    INDICES,
    NUMBERS,
    TENSOR,
    Array,
    dtype_of,
    shape_of,
)
from milliner.dialects.kit import Op, op, operand, result
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import Dim, product

_REDUCTIONS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


@op("es")
class Scatter(TensorOp):
    """`x`, with `x[indices[i]] = updates[i]` for each `i` in turn.

    A `reduction` of "add", "mul", "max" or "min" combines each update with what is there. Indices
    are read as `Gather` reads them.
    """

    x: Value = operand(TENSOR)
    indices: Value = operand(INDICES)
    updates: Value = operand(TENSOR)
    reduction: str = "none"

    def check(self) -> None:
        super().check()
        if self.reduction != "none" and self.reduction not in _REDUCTIONS:
            raise InputError(f"'reduction' cannot be {self.reduction!r}")
        if self.reduction != "none" and dtype_of(self.x) is ScalarType.bool:
            raise InputError(f"a reduction takes {NUMBERS.description}, not bool")

    def result_shape(self) -> Shape:
        wanted = shapes.gather(shape_of(self.x), shape_of(self.indices), 0)
        found = shape_of(self.updates)
        shapes.alike(
            lambda: f"needs updates of shape {list(wanted)}, not {list(found)}", wanted, found
        )
        return shape_of(self.x)

    def evaluate(self, x: Array, indices: Array, updates: Array) -> Array:
        check_indices(indices, len(x))
        y, rows = x.copy(), updates.reshape(indices.size, *x.shape[1:])
        if self.reduction == "none":
            y[indices.ravel()] = rows
        else:
            _REDUCTIONS[self.reduction].at(y, indices.ravel(), rows)
        return y


@op("es")
class ArgTopK(TensorOp):
    """The positions, as int64, of the `k` largest or else smallest along the last axis, in order.

    Of equal elements the earlier comes first. NaN is larger than any number.
    """

    TAKES = NUMBERS

    x: Value = operand(TENSOR)
    k: Dim
    largest: bool = True

    def result_shape(self) -> Shape:
        shape = shape_of(self.x)
        spare = shape[-1] - self.k if shape else -1
        demand(lambda: f"cannot take {self.k} along the last axis of {list(shape)}", self.k, spare)
        return (*shape[:-1], self.k)

    def result_dtype(self) -> ScalarType:
        return ScalarType.int64

    def evaluate(self, x: Array) -> Any:
        x = numerics.wide(x)
        if not self.largest:
            return np.argsort(x, kind="stable")[..., : self.k]
        backward = np.argsort(x[..., ::-1], kind="stable")
        return x.shape[-1] - 1 - backward[..., ::-1][..., : self.k]


@op("es")
class Truth(Op):
    """The one element of `x`, as the condition of an `scf.if` or an `scf.while`."""

    x: Value = operand(CONDITION)
    holds: Value = result()

    def check(self) -> None:
        if product(shape := shape_of(self.x)) != 1:
            raise InputError(f"a condition has one element, not the shape {list(shape)}")

    def infer(self) -> list[Type]:
        return [ScalarType.bool.in_register]
