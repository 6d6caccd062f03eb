"""The values that integer arithmetic could give if it never wrapped, to warn where it may."""

import operator
from collections.abc import Callable
from typing import TypeAlias

from milliner.dialects.nest.language.conversions import limits
from milliner.dialects.scalar_type import ScalarType

Range: TypeAlias = tuple[int, int]  # The least and the greatest.
Transfer: TypeAlias = Callable[..., Range]  # Takes the type, and the range of each operand.

_BEYOND_ANY_TYPE = 2**66  # Long chains of products stop growing here.
_MOST_PLACES = 66
# 32-bit sums and small multiples seldom wrap, so there only what goes this far beyond counts.
_SLACK_OF_32_BITS = 2**24


def fits(found: Range, dtype: ScalarType) -> bool:
    least, greatest = limits(dtype)
    return least <= found[0] and found[1] <= greatest


def wraps_before(found: Range, source: ScalarType, wanted: ScalarType) -> bool:
    """Whether a value that is computed in `source` may lose what `wanted` would have held."""
    if source is ScalarType.bool or wanted.bytes <= source.bytes or fits(found, source):
        return False
    if source.bytes < 4:
        return True
    is_large = max(-found[0], found[1]) > limits(source)[1] * _SLACK_OF_32_BITS
    return is_large and wanted is not ScalarType.index


def hull(_: ScalarType, *operands: Range) -> Range:
    return min(each[0] for each in operands), max(each[1] for each in operands)


def unknown(dtype: ScalarType, *operands: Range) -> Range:
    """An operator that cannot overflow still propagates its operands' overflow."""
    return hull(dtype, limits(dtype), *operands)


def _at_corners(function: Callable[[int, int], int]) -> Transfer:
    def rule(dtype: ScalarType, left: Range, right: Range) -> Range:
        values = [function(a, b) for a in left for b in right]
        return max(min(values), -_BEYOND_ANY_TYPE), min(max(values), _BEYOND_ANY_TYPE)

    return rule


def _places(count: int) -> int:
    return min(max(count, 0), _MOST_PLACES)


add = _at_corners(operator.add)
subtract = _at_corners(operator.sub)
multiply = _at_corners(operator.mul)
shift_left = _at_corners(lambda number, count: number << _places(count))


def _shrinking(rule: Transfer) -> Transfer:
    """Making a value smaller does not undo its wrapping."""
    return lambda dtype, left, right: rule(dtype, left, right) if fits(left, dtype) else left


shift_right = _shrinking(_at_corners(lambda number, count: number >> _places(count)))


@_shrinking
def divide(dtype: ScalarType, left: Range, right: Range) -> Range:
    if right[0] > 0:
        return _at_corners(operator.floordiv)(dtype, left, right)
    return unknown(dtype, left, right)


def remainder(dtype: ScalarType, left: Range, right: Range) -> Range:
    most = max(-right[0], right[1], 1) - 1
    return -most if left[0] < 0 and not dtype.is_unsigned else 0, most


def power(dtype: ScalarType, base: Range, exponent: Range) -> Range:
    most = min(max(-base[0], base[1], 1) ** _places(exponent[1]), _BEYOND_ANY_TYPE)
    return -most if base[0] < 0 else 0, most


def mask(dtype: ScalarType, *operands: Range) -> Range:
    """A mask keeps only low bits, which overflow does not change."""
    masks = [each[1] for each in operands if each[0] >= 0 and fits(each, dtype)]
    return (0, min(masks)) if masks else limits(dtype)


def negate(dtype: ScalarType, found: Range) -> Range:
    """Negating the least signed value overflows, but draws no warning."""
    if dtype.is_unsigned or not fits(found, dtype):
        return -found[1], -found[0]
    return -found[1], min(-found[0], limits(dtype)[1])
