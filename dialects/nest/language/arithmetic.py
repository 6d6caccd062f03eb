"""What each operator computes, on operands of one type. None has undefined behaviour."""

from collections.abc import Callable, Sequence
from functools import partial

from milliner.dialects.analysis.index import Index
from milliner.dialects.errors import MillinerError
from milliner.dialects.navigate import defining_op
from milliner.dialects.nest.language.sites import TraceTypeError
from milliner.dialects.nest.language.trace import current_trace
from milliner.dialects.nest.number import Number
from milliner.dialects.scalar_type import ScalarType

Binary = Callable[[Number, Number], Number]

_MAX_COEFFICIENT = 2**31  # Beyond this a sum may be meant to wrap, which an affine one must not.


class DivisionByZeroError(MillinerError, ZeroDivisionError):
    """An integer is divided by the constant zero."""


def constant_of(number: Number) -> int | None:
    """The value of an integer that is known while tracing."""
    if number.dtype is ScalarType.index:
        index = Index.of(number.value)
        return index.constant if index.is_constant else None
    source = None if number.dtype.is_float else defining_op(number.value, "arith.constant")
    if source is None:
        return None
    value = int(source.attributes["value"].value)
    return value % 2 ** _bits(number.dtype) if number.dtype.is_unsigned else value


def never_negative(number: Number) -> bool:
    known = constant_of(number)
    return number.value in current_trace().never_negative if known is None else known >= 0


def _keeping_sign(function: Binary) -> Binary:
    """Mark an operator that gives no negative index unless it is given one."""

    def compute(left: Number, right: Number) -> Number:
        result = function(left, right)
        if result.dtype is ScalarType.index and never_negative(left) and never_negative(right):
            current_trace().never_negative.add(result.value)
        return result

    return compute


def _sum(left: Number, right: Number, sign: int) -> Number:
    """A sum of indices is one flat affine expression, so a long chain does not nest."""
    if left.dtype is ScalarType.index:
        total = Index.of(left.value) + Index.of(right.value) * sign
        if all(abs(n) < _MAX_COEFFICIENT for n in (total.constant, *total.terms.values())):
            return Number(total.emit(), left.dtype)
    return left + right if sign > 0 else left - right


add = _keeping_sign(partial(_sum, sign=1))
subtract = partial(_sum, sign=-1)
multiply = _keeping_sign(Number.__mul__)


@_keeping_sign
def divide(left: Number, right: Number) -> Number:
    """Integers truncate. As in NumPy, dividing by zero gives zero, and overflow wraps."""
    if left.dtype.is_float:
        return left / right
    if divisor := _affine_divisor(left, right):
        return Number((Index.of(left.value) // divisor).emit(), left.dtype)
    harmless = _harmless_divisor(right)
    if harmless is right:
        return left / right
    # Where the divisor was replaced it is 0 or -1, and so the quotient is the product.
    return harmless.compare("==", right).select(left / harmless, left * right)


@_keeping_sign
def remainder(left: Number, right: Number) -> Number:
    """It has the sign of the dividend. That of an integer divided by zero is zero."""
    if divisor := _affine_divisor(left, right):
        return Number((Index.of(left.value) % divisor).emit(), left.dtype)
    return left.binary("rem", right if left.dtype.is_float else _harmless_divisor(right))


def floor_divide(left: Number, right: Number) -> Number:
    quotient = divide(left, right)
    return float_function("floor", quotient) if left.dtype.is_float else quotient


def _affine_divisor(left: Number, right: Number) -> int | None:
    """The divisor, if rounding down gives the same result; the analyses can follow that."""
    divisor = constant_of(right) if left.dtype is ScalarType.index else None
    return divisor if divisor and divisor > 0 and never_negative(left) else None


def _harmless_divisor(divisor: Number) -> Number:
    """The divisor, with 1 in place of the values on which a processor traps."""
    known = constant_of(divisor)
    if known == 0:
        raise DivisionByZeroError("integer division by zero")
    return divisor.as_divisor() if known in (None, -1) else divisor


def nearest_remainder(left: Number, right: Number) -> Number:
    """C's `remainder`: what is left after the nearest quotient, the even one in a tie."""
    period = abs(right)
    rest = abs(left).binary("rem", period + period)
    once = rest - period
    twice = (once + once).compare(">=", period).select(once - period, once)
    nearest = (rest + rest).compare(">", period).select(twice, rest)
    return float_function("copysign", left.like(1), left) * nearest


def power(base: Number, exponent: Number) -> Number:
    if base.dtype.is_float:
        literal = defining_op(exponent.value, "arith.constant")
        if literal is not None and literal.attributes["value"].value == 2:
            return base * base  # The same number, and it can join a multiply-add.
        return float_function("powf", base, exponent)
    known = constant_of(exponent)
    if known is not None and known >= 0:
        return _by_squaring(base, [bool(known >> n & 1) for n in range(known.bit_length())])
    bits = [((exponent >> n) & 1).cast(ScalarType.bool) for n in range(_bits(base.dtype))]
    result = _by_squaring(base, bits)
    if base.dtype.is_unsigned:
        return result
    # A reciprocal truncates as `/` does, so only 1 and -1 have one that is not zero.
    return (exponent.compare(">=", 0) | abs(base).compare("==", 1)).select(result, 0)


def _by_squaring(base: Number, bits: Sequence[Number | bool]) -> Number:
    """The power whose exponent has these bits, the lowest first."""
    result = base.like(1)
    for place, bit in enumerate(bits):
        base = base * base if place else base
        if isinstance(bit, Number):
            result = bit.select(result * base, result)
        elif bit:
            result = result * base
    return result


def float_function(name: str, first: Number, *others: Number) -> Number:
    """An op of the `math` dialect. The C library has nothing narrower than float32."""
    wide = first.dtype if first.dtype.bytes >= 4 else ScalarType.float32
    return first.cast(wide).math(name, *(each.cast(wide) for each in others)).cast(first.dtype)


def bitwise(name: str) -> Binary:
    def compute(left: Number, right: Number) -> Number:
        if left.dtype.is_float:
            raise TraceTypeError(f"bit operators take integers, not {left.dtype.name}")
        if name in ("shl", "shr") and constant_of(right) not in range(_bits(left.dtype)):
            return left.shift(name, right)
        return left.binary(name, right)

    return compute


def invert(number: Number) -> Number:
    return bitwise("xor")(number, number.like(-1))


def _bits(dtype: ScalarType) -> int:
    return 1 if dtype is ScalarType.bool else 8 * dtype.bytes
