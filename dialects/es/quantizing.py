"""Rounding a tensor to 8 bits with scales that the call finds, so that no samples are needed."""

import numpy as np

from milliner.dialects.es import ops
from milliner.dialects.es.tensor import Tensor
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import ceil_divide

GREATEST_CODE = 127
SAFE_PAIR = 128  # Neighbouring weights that add up to no more, times any bytes, fit in 16 bits.
LEAST_SCALE = float(np.finfo(np.float32).smallest_normal)  # Its reciprocal is finite.


def by_rows(x: Tensor) -> Tensor:
    """`x` rounded to int8, with a scale for each row of its last axis.

    A row that holds a NaN or an infinity has no finite scale, and so no finite element.
    """
    if x.dtype.bytes < 4:  # A narrower float cannot hold every scale.
        return by_rows(x.astype(ScalarType.float32)).astype(x.dtype)
    apply, limits = x.emitter.apply, (-GREATEST_CODE, GREATEST_CODE)
    peak = apply(ops.ReduceMax, x=abs(x), axes=[x.ndim - 1], keepdims=True)
    scale = apply(ops.Max, a=peak / GREATEST_CODE, b=LEAST_SCALE)
    codes = apply(ops.Quantize, x=x, scale=scale, zero_point=np.int8(0), limits=limits)
    return apply(ops.Dequantize, x=codes, scale=scale)


def by_blocks(x: Tensor, block: int) -> Tensor:
    """As `by_rows`, with a scale for each `block` elements of a row. The last may have fewer."""
    *rows, length = x.shape
    blocks = ceil_divide(length, block)
    if (spare := blocks * block - length) != 0:
        none = [0] * len(rows)
        x = x.emitter.apply(ops.Pad, x=x, before=[*none, 0], after=[*none, spare])
    rounded = by_rows(x.reshape(*rows, blocks, block)).reshape(x.shape)
    return rounded[..., :length]
