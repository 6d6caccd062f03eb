"""A product whose operands both have a scale for each short block of its sums."""

from typing import Any

import numpy as np

from milliner.dialects.es import numerics, ops
from milliner.dialects.es.narrow_weights import NarrowWeights, block_length
from milliner.dialects.es.tensor import Tensor
from milliner.dialects.es.types import Array
from milliner.dialects.program import machine_of
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import Dim
from milliner.lowering.framework.rules import rule
from milliner.lowering.framework.scope import Node, es, producer
from milliner.lowering.loops.dot_instructions import factor_of, stored_terms
from milliner.lowering.narrow.codes import INT32, cast, integers_in, is_all, widened

_FLOAT = ScalarType.float32
_UNIT = 16  # A block is a multiple of this, and so of the terms of any instruction.


@rule(es.MatMul)
def multiply_blocks(op: Node) -> Tensor | None:
    """The weights' codes are made unsigned, and their zero points meet the means of the rows'."""
    rows = _in_blocks(op.a) if op.b.ndim == 2 and op.y.dtype is not ScalarType.float64 else None
    weights = rows and NarrowWeights.of(op.b.ir_value)
    if not rows or not weights or weights.codes.itemsize > 1:
        return None
    blocks, block = map(int, rows.x.shape[-2:])
    if block_length(weights.scale, weights.zero_point) % block:
        return None
    least = min(int(weights.codes.min()), 0)
    shift = 0 if not least else 8 if least >= -8 and weights.codes.max() < 8 else 128
    codes = (
        weights.codes.view(np.uint8) + np.uint8(shift) if shift else weights.codes.view(np.uint8)
    )
    if spare := blocks * block - len(codes):  # The rows are padded with zeros.
        codes = np.pad(codes, [(0, spare), (0, 0)])
    factor, machine = integers_in(codes, 0), machine_of(op.y.ir_value.owner.operation)
    if stored_terms(machine, factor_of(ScalarType.int8), factor) == 1:
        return None

    def by_block(array: Array, dtype: Any = None) -> Tensor:
        firsts = np.broadcast_to(array, weights.codes.shape)[::block]
        return op.y.builder.constant(np.ascontiguousarray(firsts, dtype))

    zeros, outer = weights.zero_point, op.a.shape[:-1]
    zeros = zeros.astype(np.float32) + shift if numerics.is_float(zeros) or shift else zeros
    means = es.ReduceSum(rows.x.astype(INT32), [-1]).astype(_FLOAT)
    means *= (zeros.item() if zeros.size == 1 else 1) / block
    made = op.y.emitter.apply(
        ops.BlockMatMul,
        a=widened(rows.x.reshape(*outer, blocks * block), INT32),
        b=widened(op.y.builder.constant(codes), INT32, factor),
        a_scales=cast(rows.scale, _FLOAT).reshape(*outer, blocks),
        b_scales=by_block(weights.scale, np.float32),
        a_means=means.reshape(*outer, blocks),
        b_zeros=None if zeros.size == 1 else by_block(zeros),
    )
    return cast(made, op.y.dtype)


def _in_blocks(a: Tensor) -> Node | None:
    """The op that dequantises the rows `a`, as [..., blocks, block]. Zeros may fill the last."""
    length = a.shape[-1]
    if cut := producer(a, es.Slice):
        if any(cut.starts) or {*cut.steps} != {1} or cut.x.shape[:-1] != a.shape[:-1]:
            return None
        a = cut.x
    joined = producer(a, es.Reshape)
    op = joined and producer(joined.x, es.Dequantize)
    if not op or op.x.ndim < 2 or op.x.dtype is not ScalarType.int8 or op.zero_point is not None:
        return None
    *_, blocks, block = op.x.shape
    if not op.y.dtype.is_float or op.scale.shape != (*op.x.shape[:-1], 1) or block % _UNIT:
        return None
    is_whole = blocks * block == a.shape[-1] and a.shape[-1] - length < block
    return op if is_whole and (not cut or _ends_in_zeros(op, length)) else None


def _ends_in_zeros(op: Node, length: Dim) -> bool:
    source = producer(op.x, es.Quantize)
    split = source and is_all(source.zero_point, 0) and producer(source.x, es.Reshape)
    pad = split and producer(split.x, es.Pad)
    return bool(pad and pad.value == 0 and not any(pad.before) and pad.x.shape[-1] == length)
