"""The meaning of the ops where NumPy, C and ONNX differ or are silent."""

import ml_dtypes  # noqa: F401  (it teaches NumPy the name bfloat16)
import numpy as np
import pytest
from support.graphs import traced

from milliner import InputError, es

NAN, INF, LEAST = np.nan, np.inf, -(2**31)


@pytest.mark.parametrize(
    ("function", "dtype", "operands", "expected"),
    [
        (es.Div, "int32", ([7, -7, 7, 5, LEAST], [2, 2, -2, 0, -1]), [3, -3, -3, 0, LEAST]),
        (es.Rem, "int32", ([7, -7, 7, 5, LEAST], [2, 2, -2, 0, -1]), [1, -1, 1, 0, 0]),
        (es.Div, "uint64", ([2**64 - 1, 3], [3, 0]), [(2**64 - 1) // 3, 0]),
        (es.Rem, "float32", ([-5.5, 1, 1], [2, 0, INF]), [-1.5, NAN, 1]),
        (es.Pow, "float32", ([-INF, -2, -2, NAN], [0.5, 3, 0.5, 0]), [INF, -8, NAN, 1]),
        (es.Max, "float32", ([NAN, 1], [1, NAN]), [NAN, NAN]),
        (es.Min, "bfloat16", ([NAN, 1, 2], [1, NAN, 3]), [NAN, NAN, 2]),
        (es.Relu, "float16", ([NAN, -1, 2],), [NAN, 0, 2]),
        (es.Round, "float32", ([0.5, 1.5, 2.5, -1.5],), [0, 2, 2, -2]),
        (es.Sigmoid, "float32", ([-INF, 0, INF],), [0, 0.5, 1]),
        (es.Abs, "int8", ([-128, -3],), [-128, 3]),
        (es.Not, "uint8", ([0, 15],), [255, 240]),
        (es.ShiftLeft, "int8", ([1, 1, 1], [7, 8, -1]), [-128, 0, 0]),
        (es.ShiftRight, "int8", ([-8, -8, 8, -8], [1, 8, 100, -1]), [-4, -1, 0, -1]),
        (lambda x: x.astype("int8"), "float32", ([NAN, INF, -200, -1.9],), [0, 127, -128, -1]),
        (lambda x: x.astype("uint64"), "float32", ([-1, 2.0**64],), [0, 2**64 - 1]),
        (lambda x: x.astype("int64"), "float64", (2.0**63,), 2**63 - 1),
        (lambda x: x.astype("bool"), "float32", ([NAN, -0.0, 0.1],), [True, False, True]),
        (lambda x: x.astype("uint8"), "int32", ([-1, 257],), [255, 1]),
        (lambda x: es.ReduceSum(x, 0), "int8", ([100, 100],), -56),
        (lambda x: es.ReduceMax(x, 0), "float32", ([],), -INF),
        (lambda x: es.ReduceMax(x, 0), "float32", ([1, NAN, 2],), NAN),
        (lambda x: es.ReduceMin(x, 0), "uint8", ([],), 255),
        (lambda x: es.ReduceMin(x, 0), "bool", ([],), True),
        (lambda x: es.ReduceMean(x, 0), "float32", ([],), NAN),
        (lambda x: es.ReduceProd(x, ()), "float32", ([2, 3],), [2, 3]),
        (es.Softmax, "float32", ([[1e30, -INF], [-INF, -INF]],), [[1, 0], [NAN, NAN]]),
        (lambda x: es.Gather(x, [-1, 0]), "int16", ([4, 5, 6],), [6, 4]),
    ],
)
def test_corner_cases(function, dtype, operands, expected):
    arrays = [np.array(operand, dtype) for operand in operands]
    found = traced(function, *arrays).evaluate(*arrays)
    np.testing.assert_equal(found.tolist(), expected)


@pytest.mark.parametrize("index", [3, -4])
def test_an_index_out_of_range_is_an_error(index):
    arrays = np.zeros(3), np.array([0, index])
    with pytest.raises(InputError, match=f"index {index} is out of range"):
        traced(es.Gather, *arrays).evaluate(*arrays)
