"""A product of dequantised tensors, as a product of their codes that is corrected and scaled after.

sum((a - za) * (b - zb)) is sum(a * b) - za * sum(b - zb) - zb * sum(a), and integers make it exact.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from milliner.dialects.es import shapes
from milliner.dialects.es.tensor import Tensor
from milliner.dialects.es.values import is_narrow_constant
from milliner.dialects.machine import Machine
from milliner.dialects.navigate import defining_op
from milliner.dialects.program import machine_of
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import Dim, bounds, product
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import rule
from milliner.lowering.framework.scope import Node, constant_of, es, producer
from milliner.lowering.loops.dot_instructions import Integers, factor_of, stored_terms
from milliner.lowering.narrow.blocks import multiply_blocks
from milliner.lowering.narrow.codes import (
    INT32,
    VIEWS,
    Codes,
    activation_type,
    cast,
    is_all,
    reshaped,
    times,
    total,
    viewed,
    widened,
)

_FLOAT = ScalarType.float32
_EXACT = {INT32: 2**31, _FLOAT: 2**24}  # Whole numbers below these.


@rule(es.MatMul)
def multiply_codes(op: Node) -> Tensor | None:
    """The scales and zero points may differ from row to row of `a`, and column to column of `b`."""
    found = _operands(op.a, op.b, [-1], [-2]) if min(op.a.ndim, op.b.ndim) > 1 else None
    if not found or not (found := _prepared(*found, op.a.shape[-1], op.y)):
        return None
    a, b = found
    dtype = _FLOAT if a.codes.dtype.is_float else INT32
    sums = widened(a.codes, dtype) @ widened(b.codes, dtype, b.factor)
    if not is_all(a.zero, 0):
        sums -= times(a.zero, _centred_total(b, [-2], op.a.shape[-1]))
    if not is_all(b.zero, 0):
        sums -= times(total(a.codes, [-1]), b.zero)
    return _scaled(sums, a.scale, b.scale, op.y.dtype)


@rule(es.Conv)
def convolve_codes(op: Node) -> Tensor | None:
    """They may differ from image to image, and filter to filter."""
    within = range(1, op.x.ndim)
    _, channels, *window = op.w.shape
    depth, found = product(op.w.shape[1:]), _operands(op.x, op.w, within, within)
    is_depthwise = op.group > 1 and channels == 1
    if not found or not (found := _prepared(*found, depth, op.y, op.group, is_depthwise)):
        return None
    x, w = found
    is_exact = is_depthwise and _is_exact(x, w, depth, _FLOAT)  # Floats multiply sooner.
    dtype = _FLOAT if x.codes.dtype.is_float or is_exact else INT32
    terms = stored_terms(_machine(op.y), factor_of(x.codes.dtype), w.factor)
    spare = -channels % terms if op.group == 1 else 0
    before, after = shapes.image_pads(op.pads)
    image = _padded(x, before, shapes.resized(after, 1, spare))
    none = (0,) * op.w.ndim
    if defining_op(image.ir_value) is None:  # Only a kernel's result can be given another layout.
        image = es.Pad(image, none, none)
    weights = _padded(
        replace(w, zero=w.zero.builder.constant(0, INT32)), none, (0, spare, *none[2:])
    )
    steps = op.strides, op.dilations
    known = None if is_depthwise else w.factor  # It tells of neighbouring channels.
    sums = es.Conv(widened(image, dtype), widened(weights, dtype, known), *steps, group=op.group)

    def by_channel(each: Tensor) -> Tensor:
        return reshaped(each, -1, *[1] * len(window))

    if not is_all(x.zero, 0):
        sums -= cast(times(x.zero, by_channel(_centred_total(w, within, depth))), dtype)
    if not is_all(w.zero, 0):
        pixels = total(_padded(x, before, after), [1])
        sums -= es.SumPool(pixels, window, *steps) * by_channel(w.zero)
    return _scaled(sums, x.scale, by_channel(w.scale), op.y.dtype)


@rule(es.MatMul)
def multiply_in_float32(op: Node) -> Tensor | None:
    """Rows of float16 are widened once, and their weights are not rounded to it on the way."""
    is_stored = constant_of(op.b) is not None or is_narrow_constant(op.b.ir_value)
    b = _in_float32(op.b) if is_stored and op.y.dtype is ScalarType.float16 else None
    return None if b is None else (op.a.astype(_FLOAT) @ b).astype(op.y.dtype)


def _in_float32(weights: Tensor) -> Tensor | None:
    if view := producer(weights, *VIEWS):
        inner = _in_float32(view.x)
        return None if inner is None else viewed(inner, view)
    if op := producer(weights, es.Dequantize):
        zero = op.zero_point
        is_code = zero is None or zero.dtype is op.x.dtype
        return es.Dequantize(op.x, cast(op.scale, _FLOAT), zero if is_code else cast(zero, _FLOAT))
    return None if constant_of(weights) is None else es.Dequantize(weights, np.float32(1))


def _operands(
    left: Tensor, right: Tensor, left_axes: Sequence[int], right_axes: Sequence[int]
) -> tuple[Codes, Codes] | None:
    """If both are dequantised, and alike along the axes that are summed."""
    if 0 in (*left.shape, *right.shape) or left.dtype is ScalarType.float64:
        return None
    a = Codes.of(left, left_axes[0])
    b = a and a.is_alike_along(left_axes) and Codes.of(right, right_axes[0])
    return (a, b) if a and b and b.is_alike_along(right_axes) else None


def _prepared(
    a: Codes, b: Codes, depth: Dim, y: Tensor, groups: int = 1, is_depthwise: bool = False
) -> tuple[Codes, Codes] | None:
    """In the types that the machine's instruction takes. None, if floats would do better."""
    machine = _machine(y)
    if a.codes.dtype.is_float or b.codes.dtype.is_float:
        has_instruction = stored_terms(machine, a.factor, b.factor) > 1 and not is_depthwise
        return (a, b) if has_instruction else None
    if y.dtype.is_float and not _is_exact(a, b, depth, INT32):
        return None
    narrow = ScalarType.int8 if b.codes.dtype.bytes == 1 else ScalarType.int16
    centred = b.centred(narrow) or (b.centred(ScalarType.int16) if groups > 1 else None)
    if groups > 1 and not centred:
        return None
    b = centred or b.recoded(narrow)
    if is_depthwise:
        return a, b
    assert isinstance(b.factor, Integers)
    wanted = activation_type(machine, b.factor)
    if wanted is None:
        is_stored_as_codes = stored_terms(machine, a.factor, b.factor) > 1 and machine.family
        return (a, b) if is_stored_as_codes or not y.dtype.is_float else None
    return a.recoded(wanted if a.codes.dtype.bytes == 1 else ScalarType.int16), b


def _is_exact(a: Codes, b: Codes, depth: Dim, dtype: ScalarType) -> bool:
    """Whether `dtype` holds any sum of so many products."""

    def reach(each: Codes) -> int:
        factor, zero = each.factor, constant_of(each.zero)
        assert isinstance(factor, Integers)
        zeros = factor[:2] if zero is None else (int(zero.min()), int(zero.max()))
        return max(abs(code - zero) for code in factor[:2] for zero in (*zeros, 0))

    return bounds(depth)[1] * reach(a) * reach(b) < _EXACT[dtype]


def _centred_total(b: Codes, axes: Sequence[int], count: Dim) -> Tensor:
    sums = total(b.codes, axes)
    return sums if is_all(b.zero, 0) else sums - times(b.zero, sums.builder.constant(count, INT32))


def _padded(x: Codes, before: Sequence[Dim], after: Sequence[Dim]) -> Tensor:
    """The codes, within a frame of zero points."""
    if not any((*before, *after)):
        return x.codes
    codes, zero = constant_of(x.codes), constant_of(x.zero)
    if zero is None or zero.size > 1:
        fill = cast(x.zero, x.codes.dtype)
        return es.Pad(x.codes ^ fill, before, after) ^ fill
    if codes is None:
        return es.Pad(x.codes, before, after, zero.item())
    ends = np.transpose([before, after])
    return x.codes.builder.constant(np.pad(codes, ends, constant_values=zero.item()))


def _scaled(sums: Tensor, left: Tensor, right: Tensor, dtype: ScalarType) -> Tensor:
    working = _FLOAT if dtype.is_float else INT32
    sums, left, right = (cast(each, working) for each in (sums, left, right))
    if constant_of(left) is None or constant_of(right) is None:
        return cast(times(times(sums, right), left), dtype)
    return cast(times(sums, times(left, right)), dtype)


def _machine(x: Tensor) -> Machine:
    return machine_of(x.ir_value.owner.operation)


rule_pass(
    "es-multiply-codes",
    "Multiply quantised tensors as they are stored, and scale the sums.",
    multiply_codes,
    convolve_codes,
    multiply_blocks,
    multiply_in_float32,
)
