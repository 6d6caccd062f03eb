"""The corners of the ops on few bits, by NumPy and compiled."""

import numpy as np
import pytest
from ml_dtypes import bfloat16
from support.graphs import compiled, traced

from milliner import InputError, es
from milliner.dialects.es.ops.quantization import packed

NAN, INF = np.nan, np.inf
SPECIAL, TIES = [NAN, INF, -INF, 6e4, -6e4, -0.0], [-2.5, -1.5, -0.5, 0.5, 1.5, 2.5]


def quantize(scale, zero_point, **limits):
    return lambda x: es.Quantize(x, scale, zero_point, **limits)


def dequantize(scale, zero_point=None):
    return lambda x: es.Dequantize(x, x.builder.constant(scale), zero_point)


CASES = [
    (quantize(1, np.int8(0)), np.float32(TIES), [-2, -2, 0, 0, 2, 2]),
    (quantize(1, np.uint8(3)), np.float32(TIES), [1, 1, 3, 3, 5, 5]),  # Rounds, and then adds.
    (quantize(1, np.int8(1)), np.float64(TIES) + 1e-12, [-1, 0, 1, 2, 3, 4]),
    (quantize(1, np.int8(-7)), np.float32(SPECIAL), [-128, 127, -128, 127, -128, -7]),
    (quantize(1e-30, np.uint8(255)), np.float32(SPECIAL), [0, 255, 0, 255, 0, 255]),
    (quantize(1, np.int8(1), limits=(-8, 7)), np.float32(SPECIAL), [-8, 7, -8, 7, -8, 1]),
    (quantize(1, np.int8(100), limits=(-8, 7)), np.float32([0, -95, -200]), [7, 5, -8]),
    (quantize(1, np.uint16(5535)), np.float16(SPECIAL), [0, 65535, 0, 65535, 0, 5535]),
    (quantize(0.5, np.int16(-1)), np.float32([16384, 16383.75, -16384]), [32767, 32767, -32768]),
    (quantize(3, np.int16(0)), np.float16([10_000]), [3334]),  # The quotient is a float16.
    (quantize(3, np.int16(0)), np.array([1000], bfloat16), [334]),
    (quantize(0, np.uint8(9)), np.float32([0, 1, -1]), [0, 255, 0]),
    (dequantize(np.float32(2), np.int8(127)), np.int8([-128, 127]), [-510, 0]),
    (dequantize(np.int32(1), np.uint8(255)), np.uint8([0, 255]), [-255, 0]),
    (dequantize(np.float32(1), np.uint16(65535)), np.uint16([0, 65535]), [-65535, 0]),
    (dequantize(np.float16(0.5)), np.uint16([65535, 3]), [32768, 1.5]),
    (dequantize(np.float32(1), np.int32(2**31 - 1)), np.int32([-(2**31)]), [-(2**32)]),
    (dequantize(np.float32(2), np.float32(7.5)), np.uint8([0, 15]), [-15, 15]),
    (dequantize(np.float32(1)), np.float16([NAN, -INF, 2**-24]), [NAN, -INF, 2**-24]),
    (lambda x: es.Unpack(x, 4), np.int8([-120, 0x7F]), [[-8, -8], [-1, 7]]),
    (lambda x: es.Unpack(x, 2), np.uint8([0b11100100]), [[0, 1, 2, 3]]),
    (lambda x: es.Unpack(x, 1), np.int8([-127]), [[-1, 0, 0, 0, 0, 0, 0, -1]]),
    (lambda x: es.Bitcast(x, "uint32"), np.float32([-0.0, 1]), [2**31, 0x3F800000]),
    (lambda x: es.Bitcast(x, "float16"), np.array([1, -2], bfloat16), [1.875, -2]),
    (lambda x: es.Bitcast(x, "bfloat16"), np.int16([0x7F80, 0x3F80]), [INF, 1]),
    (lambda x: es.Bitcast(x, "int8"), np.uint8([255]), [-1]),
]


def test_corner_cases(tmp_path):
    """Each case is repeated, so that it meets whole vectors and a partial one."""
    arrays = [np.tile(x, 19) for _, x, _ in CASES]
    graph = traced(lambda *xs: [case[0](x) for case, x in zip(CASES, xs, strict=True)], *arrays)
    for function in graph.evaluate, compiled(graph, tmp_path):
        for at, (found, (_, _, expected)) in enumerate(zip(function(*arrays), CASES, strict=True)):
            np.testing.assert_equal(found.tolist(), expected * 19, f"case {at}")


@pytest.mark.parametrize("bits", [1, 2, 4])
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_packing_undoes_unpacking(bits, dtype):
    every_byte = np.arange(256).astype(dtype)
    fields = traced(lambda x: es.Unpack(x, bits), every_byte).evaluate(every_byte)
    np.testing.assert_array_equal(packed(fields, bits), every_byte, strict=True)


@pytest.mark.parametrize(
    ("function", "dtype", "message"),
    [
        (quantize(1, np.int8(0), limits=(0, 200)), "float32", "two values of int8"),
        (quantize(1, np.int8(0), limits=(3, 1)), "float32", "the lower first"),
        (quantize(1, np.int32(0)), "float32", "integers of 8 or 16 bits"),
        (dequantize(np.int32(1)), "float16", "cannot make int32 from float16"),
        (dequantize(np.float32(1), np.int8(0)), "uint8", "must be uint8 or float32"),
        (lambda x: es.Unpack(x, 3), "uint8", "must be 1, 2 or 4"),
        (lambda x: es.Bitcast(x, "float16"), "float32", "bits of float32 as float16"),
    ],
)
def test_mistakes(function, dtype, message):
    with pytest.raises(InputError, match=message):
        traced(function, np.zeros(2, dtype))
