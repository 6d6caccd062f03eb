"""A dequantised tensor, taken apart, and the integer types that suit the machine's instructions."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from milliner.dialects.es import ops, shapes
from milliner.dialects.es.narrow_weights import NarrowWeights
from milliner.dialects.es.quantizing import SAFE_PAIR
from milliner.dialects.es.tensor import Tensor
from milliner.dialects.es.types import Array
from milliner.dialects.es.values import dtype_of, tensor_op
from milliner.dialects.machine import Machine
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import Dim
from milliner.lowering.framework.scope import Node, constant_of, es, producer
from milliner.lowering.loops.dot_instructions import Factor, Integers, dot_instruction, factor_of

INT32 = ScalarType.int32
VIEWS = es.Reshape, es.Transpose, es.Slice, es.Expand

_NIBBLES = Integers.between(0, 15), Integers.between(-8, 7)


@dataclass(frozen=True, eq=False)
class Codes:
    """`(codes - zero) * scale`. Those two have the rank of `codes`, and `zero` is an int32."""

    codes: Tensor
    scale: Tensor
    zero: Tensor
    summed: int  # The axis of neighbouring terms.

    @staticmethod
    def of(x: Tensor, summed: int) -> Codes | None:
        if weights := NarrowWeights.of(x.ir_value):
            codes, scale, zero = map(
                x.builder.constant, (weights.codes, weights.scale, weights.zero_point)
            )
        elif (op := producer(x, es.Dequantize)) and op.x.shape == x.shape:
            codes, scale = op.x, op.scale
            zero = x.builder.constant(0, codes.dtype) if op.zero_point is None else op.zero_point
        else:
            return None
        if codes.dtype.is_float:
            if codes.dtype is not ScalarType.bfloat16 or not is_all(zero, 0):
                return None
        elif codes.dtype.bytes > 2 or zero.dtype is not codes.dtype:
            return None
        return Codes(
            codes, _with_rank(scale, x.ndim), _with_rank(cast(zero, INT32), x.ndim), summed
        )

    @cached_property
    def factor(self) -> Factor:
        """The values that the codes can have."""
        if (array := constant_of(self.codes)) is not None and not self.codes.dtype.is_float:
            return integers_in(array, self.summed)
        value = self.codes.ir_value
        while isinstance(op := tensor_op(value), ops.View | ops.MaxPool):
            value = op.x
        if isinstance(op, ops.Quantize):
            return Integers.between(*op.limits)
        return factor_of(dtype_of(value))

    def is_alike_along(self, axes: Iterable[int]) -> bool:
        return all(each.shape[axis] == 1 for axis in axes for each in (self.scale, self.zero))

    def recoded(self, dtype: ScalarType) -> Codes:
        """The same numbers, from codes of a type that is at least as wide."""
        shift = shift_between(self.codes.dtype, dtype)
        codes = plus(cast(self.codes, dtype), np.array(shift).astype(dtype.numpy))
        return replace(self, codes=codes, zero=plus(self.zero, np.int32(shift)))

    def centred(self, dtype: ScalarType) -> Codes | None:
        """With no zero point, if `dtype` holds the differences."""
        codes, zero = constant_of(self.codes), constant_of(self.zero)
        none = self.zero.builder.constant(np.zeros([1] * self.zero.ndim, np.int32))
        if codes is None or zero is None:
            if dtype.bytes <= self.codes.dtype.bytes:
                return None
            return replace(self, codes=cast(self.codes, dtype) - cast(self.zero, dtype), zero=none)
        centred = fitted(np.subtract(codes, zero, dtype=np.int32) if zero.any() else codes, dtype)
        return (
            None
            if centred is None
            else replace(self, codes=none.builder.constant(centred), zero=none)
        )


def integers_in(weights: Array, summed: int) -> Integers:
    """Told no more exactly than instructions need, so that layers still share their kernels."""
    least, greatest = int(weights.min()), int(weights.max())
    for known in _NIBBLES:
        if known.least <= least and greatest <= known.greatest:
            return known
    if least < -SAFE_PAIR or greatest >= SAFE_PAIR:
        limits = np.iinfo(weights.dtype)
        return Integers.between(int(limits.min), int(limits.max))
    terms = np.moveaxis(weights, summed, 0)
    pairs = np.abs(np.add(terms[1:], terms[:-1], dtype=np.int16)).max(initial=0)
    return Integers(-128, 127, SAFE_PAIR if pairs <= SAFE_PAIR else 256)


def widened(x: Tensor, dtype: ScalarType, factor: Factor | None = None) -> Tensor:
    bounds = factor if isinstance(factor, Integers) and not dtype.is_float else ()
    return x.emitter.apply(ops.Widen, x=x, to=dtype, bounds=bounds)


def fitted(array: Array, dtype: ScalarType) -> Array | None:
    """`array` as `dtype`, if that holds all its values."""
    limits = np.iinfo(dtype.numpy)
    fits = limits.min <= array.min() and array.max() <= limits.max
    return array.astype(dtype.numpy, copy=False) if fits else None


def activation_type(machine: Machine, weights: Integers) -> ScalarType | None:
    """The type in which 8-bit codes meet such weights soonest, if any instruction takes them."""
    costs = {
        dtype: instruction.cost
        + (instruction.left.bytes != dtype.bytes)  # To widen them each time.
        for dtype in (ScalarType.uint8, ScalarType.int8, ScalarType.int16)
        if (instruction := dot_instruction(machine, factor_of(dtype), weights))
    }
    return min(costs, key=costs.__getitem__, default=None)


def shift_between(old: ScalarType, new: ScalarType) -> int:
    """What to add to the codes of one type so that another, no narrower, holds them."""
    half = 1 << 8 * old.bytes - 1
    return half * (new.is_unsigned - old.is_unsigned) if new.bytes == old.bytes else 0


def viewed(x: Tensor, view: Node) -> Tensor:
    """`x` as `view` sees its own operand."""
    return view.function(
        x, **{k: v for k, v in vars(view).items() if k not in ("function", "x", "y")}
    )


def is_all(x: Tensor, number: float) -> bool:
    return (array := constant_of(x)) is not None and bool((array == number).all())


# These compute at once what is constant, which would otherwise be weights that stay narrow.


def cast(x: Tensor, dtype: ScalarType) -> Tensor:
    if x.dtype is dtype or (array := constant_of(x)) is None:
        return x if x.dtype is dtype else x.astype(dtype)
    return x.builder.constant(array.astype(dtype.numpy))


def plus(x: Tensor, other: Array | np.generic) -> Tensor:
    if not other.any():
        return x
    array = constant_of(x)
    return x + x.builder.constant(other) if array is None else x.builder.constant(array + other)


def times(a: Tensor, b: Tensor) -> Tensor:
    left, right = constant_of(a), constant_of(b)
    if left is not None and right is not None:
        return a.builder.constant(left * right)
    return a if right is not None and right.size == 1 and right.item() == 1 else a * b


def total(x: Tensor, axes: Iterable[int]) -> Tensor:
    """The sum as an int32, which keeps its axes."""
    if (array := constant_of(x)) is None:
        return es.ReduceSum(x.astype(INT32), [*axes], keepdims=True)
    return x.builder.constant(array.sum(tuple(axes), np.int32, keepdims=True))


def reshaped(x: Tensor, *shape: Dim) -> Tensor:
    if (array := constant_of(x)) is None:
        return x.reshape(shape)
    return x.builder.constant(array.reshape(shapes.fixed(shape)))


def _with_rank(x: Tensor, rank: int) -> Tensor:
    return x if x.ndim == rank else reshaped(x, *[1] * (rank - x.ndim), *x.shape)
