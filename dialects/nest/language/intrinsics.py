"""The functions that logic can call. Several have the names of Python's own."""

import builtins
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from milliner.dialects.nest.language import arithmetic, conversions, ranges
from milliner.dialects.nest.language.parameters import delay
from milliner.dialects.nest.language.scalar import (
    Scalar,
    as_scalar,
    cast,
    combine,
    common_type,
    range_of,
)
from milliner.dialects.nest.language.sites import TraceTypeError
from milliner.dialects.nest.language.storage import Untyped
from milliner.dialects.nest.language.trace import traced
from milliner.dialects.nest.number import Number
from milliner.dialects.scalar_type import ScalarType


def _as_float(value: Any) -> Scalar:
    source = as_scalar(value)
    if source.type.is_float:
        return source
    if source.untyped and source.untyped.literal is not None:
        return as_scalar(float(source.untyped.literal))
    if source.untyped:
        return cast(source, ScalarType.float32)
    return Scalar.computed(traced(source.implicitly)(ScalarType.float32))


def _float_function(name: str, summary: str) -> Callable[[Any], Scalar]:
    def function(x: Any) -> Scalar:
        return combine(partial(arithmetic.float_function, name), _as_float(x))

    function.__name__ = function.__qualname__ = name
    function.__doc__ = summary
    return function


sqrt = _float_function("sqrt", "The square root.")
exp = _float_function("exp", "e to the power `x`.")
log = _float_function("log", "The natural logarithm.")
log2 = _float_function("log2", "The logarithm to base 2.")
log10 = _float_function("log10", "The logarithm to base 10.")
sin = _float_function("sin", "The sine.")
cos = _float_function("cos", "The cosine.")
tan = _float_function("tan", "The tangent.")
sinh = _float_function("sinh", "The hyperbolic sine.")
cosh = _float_function("cosh", "The hyperbolic cosine.")
tanh = _float_function("tanh", "The hyperbolic tangent.")
erf = _float_function("erf", "The error function.")
fast_exp = fast_exp_mlas = exp  # That is a vector polynomial already.


def remainderf(x: Any, y: Any) -> Scalar:
    """`x - n * y`, where `n` is the whole number nearest to `x / y`."""
    return combine(arithmetic.nearest_remainder, _as_float(x), _as_float(y))


def floor(x: Any) -> Scalar:
    """Round down, keeping the type."""
    return combine(partial(_rounded, "floor"), x)


def ceil(x: Any) -> Scalar:
    """Round up, keeping the type."""
    return combine(partial(_rounded, "ceil"), x)


def _rounded(name: str, number: Number) -> Number:
    return arithmetic.float_function(name, number) if number.dtype.is_float else number


def _or_pythons(function: Callable[..., Scalar]) -> Callable[..., Any]:
    """`from milliner import *` hides a built-in function, which must go on working."""

    def either(*values: Any, **options: Any) -> Any:
        if any(isinstance(value, Scalar) for value in values):
            return function(*values, **options)
        return delay(partial(getattr(builtins, function.__name__), **options), *values)

    either.__name__ = either.__qualname__ = function.__name__
    either.__doc__ = function.__doc__
    return either


@_or_pythons
def round(x: Any) -> Scalar:
    """The nearest integer, of the same width as `x`. Ties go to the even one."""
    nearest = combine(partial(_rounded, "roundeven"), x)
    if not nearest.type.is_float:
        return nearest
    return cast(nearest, conversions.SIGNED_BY_BYTES[nearest.type.bytes])


@_or_pythons
def abs(x: Any) -> Scalar:
    """The absolute value."""
    return combine(Number.__abs__, x)


@_or_pythons
def max(*values: Any) -> Scalar:
    """The greatest of the values; NaN if any is."""
    return combine(partial(_extreme, "max"), *values, rule=ranges.hull)


@_or_pythons
def min(*values: Any) -> Scalar:
    """The least of the values; NaN if any is."""
    return combine(partial(_extreme, "min"), *values, rule=ranges.hull)


def _extreme(name: str, *numbers: Number) -> Number:
    return reduce(lambda left, right: left.binary(name, right), numbers)


@traced
def logical_and(a: Any, b: Any) -> Scalar:
    """1 if neither is zero, else 0, in the type of `a`. Both are always computed."""
    return Scalar.computed((truth(a) & truth(b)).cast(as_scalar(a).type))


@traced
def logical_or(a: Any, b: Any) -> Scalar:
    """0 if both are zero, else 1, in the type of `a`. Both are always computed."""
    return Scalar.computed((truth(a) | truth(b)).cast(as_scalar(a).type))


@traced
def logical_not(a: Any) -> Scalar:
    """1 if an integer or bool is zero, else 0, in its type."""
    dtype = as_scalar(a).type
    if dtype.is_float:
        raise TraceTypeError("logical_not takes an integer or a bool; write `x == 0` for a float")
    return Scalar.computed((truth(a) ^ 1).cast(dtype))


@traced
def where(condition: Any, a: Any, b: Any) -> Scalar:
    """`a` where the condition is not zero, else `b`. Both are always computed."""
    flag, choices = Scalar.computed(truth(condition)), [as_scalar(a), as_scalar(b)]
    dtype = common_type(*choices)

    def choose(wanted: ScalarType) -> Number:
        is_cast = dtype.is_float and not wanted.is_float
        read = Scalar.read if is_cast else Scalar.implicitly
        return flag.read().select(*(read(each, wanted) for each in choices))

    if all(each.untyped for each in choices):
        return Scalar.held_in(Untyped(dtype, choose), dtype)
    return Scalar.computed(choose(dtype), range_of(ranges.hull, dtype, choices))


def truth(value: Any) -> Number:
    return as_scalar(value).read(ScalarType.bool)
