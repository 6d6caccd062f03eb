"""Ops that each have a kernel of their own."""

from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from mlir.ir import Value

from milliner.dialects.errors import InputError
from milliner.dialects.es import numerics, shapes
from milliner.dialects.es.conditions import demand
from milliner.dialects.es.numerics import wide
from milliner.dialects.es.ops.base import TensorOp
from milliner.dialects.es.shapes import Shape
from milliner.dialects.es.types import (
    ANY_TENSOR,
    CONDITION,
    FLOATS,
    INDICES,
    NUMBERS,
    TENSOR,
    Array,
    dtype_of,
    rank_of,
    shape_of,
)
from milliner.dialects.kit import op, operand
from milliner.dialects.scalar_type import ScalarType


@op("es", "matmul")
class MatMul(TensorOp):
    """`a @ b`, by NumPy's rules for vectors and for stacks of matrices."""

    TAKES = NUMBERS

    a: Value = operand(TENSOR)
    b: Value = operand(TENSOR)

    def result_shape(self) -> Shape:
        return shapes.matmul(shape_of(self.a), shape_of(self.b))

    def evaluate(self, a: Array, b: Array) -> Any:
        return wide(a) @ wide(b)


@op("es", "block_matmul")
class BlockMatMul(TensorOp):
    """The product of the integers `a`, [..., K], and `b`, [K, N], which are scaled in blocks of K.

    A term is `(a * b - a_means * b_zeros) * a_scales * b_scales`, where each of those four has
    one element for a whole block. `b_zeros` is 1 if it is left out.
    """

    TAKES = FLOATS

    a: Value = operand(INDICES)
    b: Value = operand(INDICES)
    a_scales: Value = operand(TENSOR)
    b_scales: Value = operand(TENSOR)
    a_means: Value = operand(TENSOR)
    b_zeros: Value | None = operand(ANY_TENSOR, default=None)

    @property
    def block(self) -> int:
        return int(shape_of(self.b)[0]) // int(shape_of(self.b_scales)[0])

    def result_dtype(self) -> ScalarType:
        return dtype_of(self.a_scales)

    def result_shape(self) -> Shape:
        a, b, scales = map(shape_of, (self.a, self.b, self.b_scales))
        is_cut = len(b) == len(scales) == 2 and scales[0] != 0 and b[0] % scales[0] == 0
        if not is_cut or scales[1] != b[1] or shape_of(self.b_zeros or self.b_scales) != scales:
            raise InputError(f"{list(scales)} are not the blocks of the weights {list(b)}")
        if {shape_of(self.a_scales), shape_of(self.a_means)} != {(*a[:-1], scales[0])}:
            raise InputError(f"each row needs {scales[0]} scales and means")
        return shapes.matmul(a, b)

    def evaluate(self, a: Array, b: Array, *by_block: Any) -> Any:
        a_scales, b_scales, a_means, b_zeros = by_block
        rows = wide(a_scales).repeat(self.block, -1) * a
        offsets = wide(b_scales) * (1 if b_zeros is None else b_zeros)
        columns = wide(b_scales).repeat(self.block, 0) * b
        return rows @ columns - wide(a_scales) * a_means * self.block @ offsets


@op("es")
class Softmax(TensorOp):
    """`exp(x)`, scaled so that each slice along `axis` sums to one."""

    TAKES = FLOATS

    x: Value = operand(TENSOR)
    axis: int = -1

    def result_shape(self) -> Shape:
        shapes.axis(self.axis, rank_of(self.x))
        return shape_of(self.x)

    def evaluate(self, x: Array) -> Any:
        return numerics.softmax(wide(x), self.axis)


@op("es")
class LayerNorm(TensorOp):
    """`(x - mean) / sqrt(variance + epsilon) * scale + bias`, over the axes from `axis` on.

    `scale` and `bias` broadcast to `x`.
    """

    TAKES = FLOATS

    x: Value = operand(TENSOR)
    scale: Value | None = operand(TENSOR, default=None)
    bias: Value | None = operand(TENSOR, default=None)
    axis: int = -1
    epsilon: float = 1e-5

    def result_shape(self) -> Shape:
        shapes.axis(self.axis, rank_of(self.x))
        for value in self.inputs():
            shapes.fitted(shape_of(value), shape_of(self.x))
        return shape_of(self.x)

    def evaluate(self, x: Array, scale: Array | None, bias: Array | None) -> Any:
        axes = tuple(range(self.axis % x.ndim, x.ndim))
        x = wide(x)
        x = x - numerics.mean(x, axes, keepdims=True)
        x = x / np.sqrt(numerics.mean(x * x, axes, keepdims=True) + self.epsilon)
        x = x if scale is None else x * wide(scale)
        return x if bias is None else x + wide(bias)


@op("es")
class RmsNorm(TensorOp):
    """`x / sqrt(mean(x * x) + epsilon) * scale`, over the axes from `axis` on."""

    TAKES = FLOATS

    x: Value = operand(TENSOR)
    scale: Value | None = operand(TENSOR, default=None)
    axis: int = -1
    epsilon: float = 1e-5

    def result_shape(self) -> Shape:
        shapes.axis(self.axis, rank_of(self.x))
        return shapes.fitted(shape_of(self.scale or self.x), shape_of(self.x))

    def evaluate(self, x: Array, scale: Array | None) -> Any:
        axes, x = tuple(range(self.axis % x.ndim, x.ndim)), wide(x)
        x = x / np.sqrt(numerics.mean(x * x, axes, keepdims=True) + self.epsilon)
        return x if scale is None else x * wide(scale)


@op("es")
class Attention(TensorOp):
    """`softmax(q @ k^T * scale + mask) @ v`.

    `q` is [..., Sq, D], `k` is [..., Sk, D] and `v` is [..., Sk, Dv], with equal leading sizes.
    `mask` and `shown` broadcast to the scores, [..., Sq, Sk]. Where `shown` is false, the mask
    alone is the score. With `zero_nan_rows`, weights that are NaN, as those of a row masked wholly
    by minus infinity are, count as zero. With `causal`, the last query sees every key, and each
    before it one fewer; the values of the others may be left unread. A `cap` turns each scaled
    product `x` into `cap * tanh(x / cap)`.
    """

    TAKES = FLOATS

    q: Value = operand(TENSOR)
    k: Value = operand(TENSOR)
    v: Value = operand(TENSOR)
    mask: Value | None = operand(TENSOR, default=None)
    shown: Value | None = operand(CONDITION, default=None)
    _: KW_ONLY
    scale: float
    zero_nan_rows: bool = False
    causal: bool = False
    cap: float = 0.0

    def result_shape(self) -> Shape:
        if self.causal and min(rank_of(self.q), rank_of(self.k)) >= 2:
            spare = shape_of(self.k)[-2] - shape_of(self.q)[-2]
            demand(lambda: "causal attention needs a key for each query", spare)
        return shapes.attention(*map(shape_of, self.inputs()))

    def evaluate(
        self, q: Array, k: Array, v: Array, mask: Array | None, shown: Array | None
    ) -> Any:
        scores = wide(q) @ wide(k).swapaxes(-1, -2) * self.scale
        scores = np.tanh(scores / self.cap) * self.cap if self.cap else scores
        scores = scores if shown is None else np.where(shown, scores, 0)
        if mask is not None:
            # A mask of -3e38 absorbs a float32 score, and a fully masked row comes out uniform.
            scores = wide(scores.astype(np.promote_types(q.dtype, np.float32)) + mask)
        if self.causal:
            queries, keys = scores.shape[-2:]
            scores = np.where(np.tri(queries, keys, keys - queries, bool), scores, -np.inf)
        weights = numerics.softmax(scores, -1)
        return (np.nan_to_num(weights) if self.zero_nan_rows else weights) @ wide(v)
