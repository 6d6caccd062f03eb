"""Between float32 and the floats of 8 bits or fewer."""

import ml_dtypes
import numpy as np

from milliner import es
from milliner.dialects.scalar_type import ScalarType
from milliner.es import Tensor
from milliner.onnx.narrow import NarrowTensor, NarrowType, typed

_BITS = {ScalarType.float32: ScalarType.int32, ScalarType.float64: ScalarType.int64}


def decoded(x: Tensor) -> Tensor:
    """The values of `x`, in a type that `es` has."""
    if not (isinstance(x, NarrowTensor) and x.kind.is_float):
        return typed(x, x.dtype)
    values = np.arange(2**x.kind.bits, dtype=np.uint8).view(x.kind.numpy).astype(np.float32)
    # Unlike a cast, this leaves weights narrow.
    positions = es.Dequantize(x, x.builder.constant(1, "int32"))
    return es.Gather(x.builder.constant(values), positions)


def encoded(x: Tensor, kind: NarrowType, saturates: bool, opset: int) -> Tensor:
    """`x` rounded to the nearest of `kind`, with ties to even."""
    is_short = x.dtype is ScalarType.float32 or x.dtype.bytes < 4
    x = x.astype(ScalarType.float32 if is_short else ScalarType.float64)
    own, word = np.finfo(x.dtype.numpy), _BITS[x.dtype]
    wanted = ml_dtypes.finfo(kind.numpy)  # type: ignore[no-untyped-call]

    def code_of(number: float) -> int:
        return int(np.float32(number).astype(kind.numpy).view(np.uint8))

    size = es.Where(abs(x) < 2 * float(wanted.max), abs(x), 2 * float(wanted.max))
    bits, dropped = es.Bitcast(size, word), own.nmant - wanted.nmant
    rounded = bits + (2 ** (dropped - 1) - 1) + (bits >> dropped & 1) >> dropped
    normal = rounded - (wanted.minexp - own.minexp << wanted.nmant)
    subnormal = es.Round(size / float(wanted.smallest_subnormal)).astype(word)
    code = es.Where(size < float(wanted.smallest_normal), subnormal, normal)
    greatest, sign = code_of(float(wanted.max)), 1 << kind.bits - 1
    code = es.Where(code <= greatest, code, greatest if saturates else code_of(np.inf))
    is_negative, is_nan = es.Bitcast(x, word) < 0, x != x
    if code_of(-0.0) == 0:  # The code of -0 stands for NaN.
        is_negative &= code != 0
        if opset < 24:
            is_nan |= abs(x) == np.inf
    code = es.Where(is_nan, code_of(np.nan), code)
    return typed(es.Where(is_negative, code | sign, code).astype(ScalarType.uint8), kind)


def power_of_two(x: Tensor, kind: NarrowType, saturates: bool, rounding: str) -> Tensor:
    """`|x|` as a float that has only an exponent."""
    size, own = abs(x.astype(ScalarType.float64)), np.finfo(np.float64)
    carry = {"up": 2**own.nmant - 1, "nearest": 2 ** (own.nmant - 1), "down": 0}[rounding]
    bias, not_a_number = 127, 255
    kept = es.Min(es.Max(size, 2.0**-bias), 2.0**bias)
    code = (es.Bitcast(kept, ScalarType.int64) + carry >> own.nmant) - (own.maxexp - 1 - bias)
    is_number = size == size if saturates else size == kept
    return typed(es.Where(is_number, code, not_a_number).astype(ScalarType.uint8), kind)
