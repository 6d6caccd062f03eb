import math
import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.loop_language import (
    compiled,
    elementwise,
    like,
    nest_of,
    numbers,
    traced,
)

import milliner as acc
from milliner import ScalarType

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
RELATIONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]


def pairs(values, dtype):
    return [each.ravel() for each in np.meshgrid(*[np.array(values, dtype)] * 2)]


def truncated(a, b):
    return 0 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_operators(dtype):
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    a, b = pairs([low, high, 0, 1, 2, 7, 70, *([-1, -7] if low else [high - 6])], dtype)
    shared = [operator.add, operator.sub, operator.mul, operator.and_, operator.or_, operator.xor]
    shared += [operator.lshift, operator.rshift, *RELATIONS]
    shared += [lambda a, b: -a, lambda a, b: ~a, lambda a, b: abs(a), lambda a, b: 100 - a]
    wrapped = [truncated(int(x), int(y)) % 2**64 for x, y in zip(a, b, strict=True)]
    quotient = np.array(wrapped, np.uint64).astype(dtype)
    cases = {
        **{each: each(a, b) for each in shared},
        operator.truediv: quotient,
        operator.floordiv: quotient,
        operator.mod: np.where(b == 0, 0, a - quotient * b).astype(dtype),
        acc.max: np.maximum(a, b),
        acc.min: np.minimum(a, b),
        acc.logical_and: np.logical_and(a, b).astype(dtype),
        acc.logical_or: np.logical_or(a, b).astype(dtype),
        lambda a, b: acc.logical_not(a): (a == 0).astype(dtype),
    }
    found = elementwise(cases, a, b, vectorize=dtype in ("int32", "uint8"))
    for number, (result, expected) in enumerate(zip(found, cases.values(), strict=True)):
        assert_array_equal(result, expected, f"operator {number}", strict=True)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_float_operators(dtype):
    values = [-7.5, -2, -0.5, 0, 0.25, 1.5, 2.5, 3, np.inf, np.nan]
    a, b = pairs(values, ScalarType[dtype].numpy)
    shared = [operator.add, operator.sub, operator.mul, operator.truediv, *RELATIONS]
    with np.errstate(all="ignore"):
        cases = {
            **{each: each(a, b) for each in shared},
            operator.floordiv: np.floor(a / b),
            operator.mod: np.fmod(a, b),
            acc.max: np.maximum(a, b),
            acc.min: np.minimum(a, b),
            lambda a, b: acc.floor(a): np.floor(a),
            lambda a, b: acc.ceil(a): np.ceil(a),
            lambda a, b: acc.abs(-a): np.abs(a),
            lambda a, b: 3 % a: np.fmod(np.full_like(a, 3), a),
            lambda a, b: np.float32(2) * a: a + a,
            lambda a, b: acc.where(a < b, a, 1): np.where(a < b, a, np.ones_like(a)),
        }
    for result, expected in zip(elementwise(cases, a, b), cases.values(), strict=True):
        assert result.dtype == expected.dtype
        assert_array_equal(result.astype(float), expected.astype(float))


@pytest.mark.parametrize("vectorize", [False, True])
@pytest.mark.parametrize(
    ("dtype", "error"), [("float16", 1e-3), ("float32", 1e-6), ("float64", 1e-14)]
)
def test_math_functions(dtype, error, vectorize):
    x = np.linspace(0.1, 3, 19).astype(dtype)
    names = [
        "sqrt",
        "exp",
        "log",
        "log2",
        "log10",
        "sin",
        "cos",
        "tan",
        "sinh",
        "cosh",
        "tanh",
        "erf",
    ]
    cases = {getattr(acc, name): getattr(math, name) for name in names}
    cases |= {acc.fast_exp: math.exp, acc.fast_exp_mlas: math.exp}
    cases |= {each: each for each in (lambda x: x**1.5, lambda x: 2**x, lambda x: x**2)}
    for found, exact in zip(
        elementwise(cases, x, vectorize=vectorize), cases.values(), strict=True
    ):
        assert found.dtype == dtype
        assert_allclose(found, [exact(float(each)) for each in x], rtol=error)


def test_remainderf_is_cs():
    a, b = pairs([-7, -2.5, -1, 0.3, 1, 2, 3, 5, 1e30, 3e38], np.float32)
    (found,) = elementwise([acc.remainderf], a, b)
    assert_array_equal(found, np.float32(list(map(math.remainder, a.tolist(), b.tolist()))))


def test_round_and_casts():
    x = np.array([-2.5, -0.7, 0.5, 1.5, 2.5, 300, -1e20, np.nan], np.float32)
    casts = [lambda x, t=t: acc.cast(x, ScalarType[t]) for t in ("uint8", "index", "bool")]
    rounded, byte, index, flag = elementwise([acc.round, *casts], x)
    assert_array_equal(rounded, np.int32([-2, -1, 0, 2, 2, 300, -(2**31), 0]), strict=True)
    assert_array_equal(byte, [0, 0, 0, 1, 2, 255, 0, 0])
    assert_array_equal(index, [-2, 0, 0, 1, 2, 300, -(2**63), 0])
    assert flag.all()


@pytest.mark.filterwarnings("ignore::milliner.ScheduleWarning")
def test_types_meet_without_promotion_and_literals_adopt():
    byte, word, real = np.uint8([200, 3]), np.int32([1, -5]), np.float64([1, 3])
    cases = {
        lambda b, w, r: w + b * b: word + byte * byte,
        lambda b, w, r: w * 0.5: word * 0,
        lambda b, w, r: w**2: word * word,
        lambda b, w, r: r * 0.1: real * 0.1,
        lambda b, w, r: r * acc.where(w > 0, 0.1, 0.7): real * [0.1, 0.7],
        lambda b, w, r: w * acc.where(w > 0, 0.5, 1.5): np.float32([0.5, -7.5]),
        lambda b, w, r: r * acc.sqrt(2): real * math.sqrt(2),
        lambda b, w, r: w + r: word + real,
        lambda b, w, r: b < 256: np.array([True, True]),
        lambda b, w, r: (w > 0) * 2.5: np.float32([2.5, 0]),
        lambda b, w, r: acc.max(w, 0): np.int32([1, 0]),
    }
    for found, expected in zip(elementwise(cases, byte, word, real), cases.values(), strict=True):
        assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64", "uint64"])
def test_integer_powers_are_exact(dtype):
    high, signed = int(np.iinfo(dtype).max), dtype[0] == "i"
    a, b = pairs([0, 1, 2, 3, 7, 39, min(4097, high), high, *[-1, -2, -3] * signed], dtype)

    def exact(x, y):
        return (pow(x, y, 2**64) if y >= 0 else x ** (y % 2) * (abs(x) == 1)) % 2**64

    exponents = [0, 1, 2, 5, 39, *[-3] * signed]
    cases = [operator.pow, *(lambda a, b, n=n: a**n for n in exponents)]
    found = elementwise(cases, a, b, vectorize=dtype == "int32")
    for result, powers in zip(found, [b, *(np.full_like(b, n) for n in exponents)], strict=True):
        expected = np.array([*map(exact, a.tolist(), powers.tolist())], np.uint64).astype(dtype)
        assert_array_equal(result, expected, strict=True)


def trace_on_each_type(logic):
    """The logic takes an element of uint8, int8, int32, int64, float16 and float32."""
    arrays = [like(numbers(4, dtype=each)) for each in ("u1", "i1", "i4", "i8", "f2", "f4")]
    traced(lambda i: [logic(*(A[i] for A in arrays)) for _ in range(2)], *arrays)


def wide(value):
    return acc.cast(value, ScalarType.int32)


@pytest.mark.parametrize(
    ("logic", "message"),
    [
        (lambda u, s, w, q, h, f: u * 0.5, r"0.5 .* uint8 .* becomes 0; .*ScalarType.float32"),
        (lambda u, s, w, q, h, f: w < 0.5, "becomes 0"),
        (lambda u, s, w, q, h, f: 2.5 - w, "becomes 2"),
        (lambda u, s, w, q, h, f: acc.max(w, 0.5), "becomes 0"),
        (lambda u, s, w, q, h, f: acc.where(f > 0, w, 1.5), "becomes 1"),
        (lambda u, s, w, q, h, f: u / 300, r"becomes 44; .*ScalarType.int32"),
        (lambda u, s, w, q, h, f: u * acc.where(f > 0, 256, 1), "becomes 0"),
        (lambda u, s, w, q, h, f: h + 1e-12, "becomes 0"),
        (lambda u, s, w, q, h, f: h.set(1e5), "becomes inf"),
        (lambda u, s, w, q, h, f: f * 1e-60, "ScalarType.float64"),
        (lambda u, s, w, q, h, f: operator.iadd(w, u * u), r"in uint8.*ScalarType.int32"),
        (lambda u, s, w, q, h, f: w + u * s, "in int8"),
        (lambda u, s, w, q, h, f: w.set((u + u) / 2), "in uint8"),
        (lambda u, s, w, q, h, f: f * (u - 128), r"ScalarType.float32"),
        (lambda u, s, w, q, h, f: acc.sqrt(s**2), "in int8"),
        (lambda u, s, w, q, h, f: w.set(acc.max(u << 1, 3)), "in uint8"),
        (lambda u, s, w, q, h, f: q.set(w * w), r"in int32.*ScalarType.int64"),
    ],
)
def test_a_silent_loss_draws_one_warning_at_its_line(logic, message):
    with pytest.warns(acc.ScheduleWarning, match=message) as caught:
        trace_on_each_type(logic)
    assert [(x.filename, x.lineno) for x in caught] == [(__file__, logic.__code__.co_firstlineno)]


def test_what_is_safe_or_spelled_out_draws_no_warning(recwarn):
    def logic(u, s, w, q, h, f):
        short = ScalarType.int16
        total = w.copy()
        total += wide(u) * wide(u) + acc.cast(u, short) * acc.cast(s, short)
        total += acc.cast(u * u, ScalarType.uint8)
        w.set((u & 15) * (u >> 4))
        q.set(wide(u) * wide(u))
        f.set(2 * w + 1)
        u.set((u * u + 1) & ~1)
        u.set(-1)
        w.set(w * 2.0 ^ 0xFFFFFFFF)
        w.set(w * wide(0.5) + wide(acc.where(u < 300, 0.5, 1.5)))
        h.set(h * 0.1 + math.inf)

    trace_on_each_type(logic)
    assert not recwarn


def test_bools_are_stored_as_numbers():
    A, Flags = like(a := np.float32([-1, 0, 2, 5])), like(flags := np.array([True, False] * 2))

    def logic(i):
        Flags[i] |= A[i] > 3
        A[i] = Flags[i]

    compiled(nest_of((4,), logic), [A, Flags])(a, flags)
    assert_array_equal([a, flags], [[1, 0, 1, 1]] * 2)


def test_index_division_truncates_on_both_sides_of_zero():
    A = like(a := np.zeros((4, 9), np.int64))

    def logic(i):
        for row, value in enumerate([i / 2, i % 4, (i - 4) / 3, (i - 4) % 3]):
            A[row, i] = acc.cast(value, int)

    compiled(nest_of((9,), logic), [A])(a)
    i = np.arange(9)
    assert_array_equal(a, [i // 2, i % 4, np.trunc((i - 4) / 3), np.fmod(i - 4, 3)])


@pytest.mark.parametrize(
    ("logic", "error"),
    [
        (lambda W, R, i: W[i].set(R[i]), RuntimeError),
        (lambda W, R, i: W[i].set(0.5), RuntimeError),
        (lambda W, R, i: W[i].set(2**40), RuntimeError),
        (lambda W, R, i: W[i].set(i), RuntimeError),
        (lambda W, R, i: R[i].set(acc.cast(R[i], ScalarType.float64)), RuntimeError),
        (lambda W, R, i: R[i] * i, RuntimeError),
        (lambda W, R, i: R[i] & 1, TypeError),
        (lambda W, R, i: R[i] + "1", TypeError),
        (lambda W, R, i: acc.logical_not(R[i]), TypeError),
        (lambda W, R, i: W[i] / 0, ZeroDivisionError),
    ],
)
def test_refusals_name_the_line(logic, error):
    W, R = like(numbers(4, dtype=np.int32)), like(numbers(4))
    with pytest.raises(error, match=f"test_arithmetic.py:{logic.__code__.co_firstlineno}: "):
        traced(lambda i: logic(W, R, i), W, R)


def test_functions_that_hide_pythons_still_do_its_work():
    found = acc.max(2, 3), acc.min([4, 1]), acc.abs(-2), acc.round(2.567, 1)
    assert found == (3, 1, 2, 2.6)


def test_a_long_chain_of_index_arithmetic():
    A = like(a := np.zeros(2003, np.int32))

    def logic(i):
        for _ in range(2000):
            i = i + 1
        A[i] = 1

    compiled(nest_of((3,), logic), [A])(a)
    assert_array_equal(a.nonzero()[0], [2000, 2001, 2002])
