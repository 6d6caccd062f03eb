"""A layer at each precision, in the forms that the kernels' passes know."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import TypeAlias

import numpy as np
from mlir import ir

from milliner.dialects.errors import InputError
from milliner.dialects.es import ops, shapes
from milliner.dialects.es.quantizing import GREATEST_CODE, LEAST_SCALE, by_blocks, by_rows
from milliner.dialects.es.tensor import Tensor
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.scope import Scope, es
from milliner.lowering.precision import codes
from milliner.lowering.precision.images import is_never_negative
from milliner.lowering.precision.layers import Layer

Range: TypeAlias = tuple[float, float]  # The least and the greatest element in the samples.

_FLOAT32 = ScalarType.float32
_GREATEST_BYTE = 255


class Precision(StrEnum):
    float32 = "float32"
    bfloat16 = "bfloat16"
    int8 = "int8"
    int4 = "int4"

    @staticmethod
    def named(name: object) -> "Precision":
        """A NumPy type or a `ScalarType` may stand for its name."""
        text = getattr(name, "name", getattr(name, "__name__", name))
        if not isinstance(text, str) or text not in Precision.__members__:
            raise InputError(f"the precision is one of {', '.join(Precision)}; not {name!r}")
        return Precision(text)

    @property
    def is_integer(self) -> bool:
        return self in (Precision.int8, Precision.int4)


@contextmanager
def building_at(operation: ir.Operation) -> Iterator[Scope]:
    """Build before `operation`, under its name."""
    with ir.InsertionPoint(operation), operation.location:
        yield Scope(operation)


@contextmanager
def building_after(value: ir.Value) -> Iterator[Scope]:
    """Build as soon as `value` exists, under the name of the op that makes it, if one does."""
    if isinstance(owner := value.owner, ir.Block):
        with building_at(owner.operations[0].operation) as scope:
            yield scope
    else:
        with ir.InsertionPoint.after(owner), owner.location:
            yield Scope(owner.operation)


def rounded_layer(
    scope: Scope, layer: Layer, precision: Precision, image: Tensor | None = None
) -> Tensor:
    """What stands for the layer's result. A convolution reads `image`, which is rounded already."""
    op = layer.op
    if isinstance(op, ops.MatMul):
        y = _product(scope, layer, op, precision)
    elif isinstance(op, ops.Conv):
        x = scope.borrowed(op.x).astype(_FLOAT32)
        if image is None:
            image = _by_images(x) if precision.is_integer else _in_bfloat16(x)
        filters = _weights(scope, layer, precision)
        y = es.Conv(image, filters, op.strides, op.dilations, op.pads, op.group)
    else:
        y = es.Gather(_weights(scope, layer, precision), scope.borrowed(op.indices), op.axis)
    return y.astype(scope.borrowed(op.y).dtype)


def by_range(x: Tensor, seen: Range) -> Tensor:
    """`x` rounded to 256 steps that span `seen`, and among which is zero."""
    least, greatest = min(seen[0], 0), max(seen[1], 0)
    scale = np.float32(max((greatest - least) / _GREATEST_BYTE, LEAST_SCALE))
    return _through_bytes(x.astype(_FLOAT32), scale, round(-least / float(scale)))


def _product(scope: Scope, layer: Layer, op: ops.MatMul, precision: Precision) -> Tensor:
    def swapped(x: Tensor) -> Tensor:
        return x.transpose(shapes.swap_last_axes(x.ndim)) if x.ndim > 1 else x

    is_right = layer.constant == op.b
    x = scope.borrowed(op.a if is_right else op.b).astype(_FLOAT32)
    x = x if is_right else swapped(x)
    if precision is Precision.int4:
        rows = by_blocks(x, codes.BLOCK)
    else:
        rows = by_rows(x) if precision.is_integer else _in_bfloat16(x)
    y = rows @ _weights(scope, layer, precision, turned=not is_right)
    return y if is_right or x.ndim == 1 else swapped(y)


def _weights(scope: Scope, layer: Layer, precision: Precision, turned: bool = False) -> Tensor:
    weights, summed = layer.weights.astype(np.float32, copy=False), layer.summed
    if turned:
        weights, summed = weights.swapaxes(-1, -2), (weights.ndim - 2,)
    if precision is Precision.bfloat16:
        return es.Dequantize(scope.constant(weights, ScalarType.bfloat16), np.float32(1))
    if precision is Precision.int8 or not (isinstance(layer.op, ops.MatMul) or layer.is_tied):
        whole, scales = codes.in_8_bits(weights, summed, isinstance(layer.op, ops.Conv))
        return es.Dequantize(scope.constant(whole), scales)
    is_along_rows = summed == (weights.ndim - 1,)
    rows = weights if is_along_rows else weights.swapaxes(-1, -2)
    pairs, scales = codes.in_4_bits(rows)
    fields = es.Unpack(scope.constant(pairs), 4).reshape(*pairs.shape[:-1], codes.BLOCK)
    blocks = es.Dequantize(fields, scales, np.uint8(codes.ZERO_OF_4_BITS))
    made = blocks.reshape(*rows.shape[:-1], -1)[..., : rows.shape[-1]]
    return made if is_along_rows else made.transpose(shapes.swap_last_axes(made.ndim))


def _in_bfloat16(x: Tensor) -> Tensor:
    return es.Dequantize(x.astype(ScalarType.bfloat16), np.float32(1))


def _by_images(x: Tensor) -> Tensor:
    """Each image has its own scale, so that its result does not depend on the rest of the batch."""
    is_signed = not is_never_negative(x.ir_value)
    peak = es.ReduceMax(abs(x) if is_signed else x, range(1, x.ndim), keepdims=True)
    scale = es.Max(peak / (GREATEST_CODE if is_signed else _GREATEST_BYTE), LEAST_SCALE)
    return _through_bytes(x, scale, GREATEST_CODE + 1 if is_signed else 0)


def _through_bytes(x: Tensor, scale: Tensor | np.float32, zero_point: int) -> Tensor:
    zero = np.uint8(zero_point)
    return es.Dequantize(es.Quantize(x, scale, zero), scale, zero)
