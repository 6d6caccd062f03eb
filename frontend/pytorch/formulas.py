"""PyTorch's formulas for sizes, and its conditions on them, read from their text."""

import ast
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

from milliner.dialects.errors import UnsupportedError
from milliner.dialects.es.conditions import equality
from milliner.dialects.size import Dim, always, maximum, minimum, product

_MOST_FRACTION = 2**10  # A size times a float with more digits would be rounded.
_MOST_POWER = 8


class Truth(NamedTuple):
    """It holds where `margin` is not negative."""

    margin: Dim


class _Ratio(NamedTuple):
    top: Dim
    bottom: Dim = 1  # It is positive.


def _difference(a: _Ratio, b: _Ratio) -> Dim:
    """It has the sign of `a - b`."""
    return a.top * b.bottom - b.top * a.bottom


def _quotient(a: _Ratio, b: _Ratio) -> _Ratio:
    if not always(b.top):
        raise SyntaxError
    return _Ratio(a.top * b.bottom, a.bottom * b.top)


def _whole(a: _Ratio) -> Dim:
    if a.bottom != 1:
        raise SyntaxError
    return a.top


def _power(a: _Ratio, b: _Ratio) -> _Ratio:
    if not isinstance(count := _whole(b), int) or not 0 <= count <= _MOST_POWER:
        raise SyntaxError
    return _Ratio(product([a.top] * count), product([a.bottom] * count))


def _truncated(a: _Ratio) -> _Ratio:
    return _Ratio(maximum(a.top, 0) // a.bottom - maximum(-a.top, 0) // a.bottom)


# Each under the names that SymPy, PyTorch and Python's syntax tree have for it.
_MEANINGS: dict[str, Callable[..., _Ratio | Truth]] = {
    "Add": lambda a, b: _Ratio(a.top * b.bottom + b.top * a.bottom, a.bottom * b.bottom),
    "Sub": lambda a, b: _Ratio(_difference(a, b), a.bottom * b.bottom),
    "USub": lambda a: _Ratio(-a.top, a.bottom),
    "Mult": lambda a, b: _Ratio(a.top * b.top, a.bottom * b.bottom),
    "Div IntTrueDiv FloatTrueDiv": _quotient,
    "FloorDiv": lambda a, b: _Ratio(_whole(a) // _whole(b)),
    "Mod PythonMod": lambda a, b: _Ratio(_whole(a) % _whole(b)),
    "Pow PowByNatural": _power,
    "Max max sym_max": lambda *xs: _Ratio(maximum(*map(_whole, xs))),
    "Min min sym_min": lambda *xs: _Ratio(minimum(*map(_whole, xs))),
    "Abs abs": lambda a: _Ratio(maximum(a.top, -a.top), a.bottom),
    "ToFloat Identity float sym_float": lambda a: a,
    "FloorToInt floor": lambda a: _Ratio(a.top // a.bottom),
    "CeilToInt ceiling ceil": lambda a: _Ratio(-(-a.top // a.bottom)),
    "TruncToInt trunc": _truncated,
    "Eq": lambda a, b: Truth(equality(_difference(a, b), 0)),
    "Ne NotEq": lambda a, b: Truth(-1 - equality(_difference(a, b), 0)),
    "Lt": lambda a, b: Truth(_difference(b, a) - 1),
    "LtE": lambda a, b: Truth(_difference(b, a)),
    "Gt": lambda a, b: Truth(_difference(a, b) - 1),
    "GtE": lambda a, b: Truth(_difference(a, b)),
    "And BitAnd": lambda a, b: Truth(minimum(a.margin, b.margin)),
    "Or BitOr": lambda a, b: Truth(maximum(a.margin, b.margin)),
    "Not Invert": lambda a: Truth(-1 - a.margin),
}
_FUNCTIONS = {name: meaning for names, meaning in _MEANINGS.items() for name in names.split()}


def read_formula(text: str, size_named: Callable[[str], Dim | None]) -> Dim | Truth:
    """`size_named` is asked about each name, and each subscript such as `L['x'].size()[0]`."""

    def apply(function: str | ast.AST, *operands: ast.expr) -> Any:
        name = function if isinstance(function, str) else type(function).__name__
        return _FUNCTIONS[name](*map(read, operands))

    def read(node: ast.expr) -> Any:
        match node:
            case ast.Constant(bool(truth)):
                return Truth(truth - 1)
            case ast.Constant(int(x) | float(x)) if x.as_integer_ratio()[1] <= _MOST_FRACTION:
                return _Ratio(*x.as_integer_ratio())
            case ast.Name() | ast.Subscript() if (n := size_named(ast.unparse(node))) is not None:
                return _Ratio(n)
            case ast.UnaryOp(function, operand):
                return apply(function, operand)
            case ast.BinOp(left, function, right):
                return apply(function, left, right)
            case ast.Compare(left, relations, rights):
                return reduce(_FUNCTIONS["And"], map(apply, relations, [left, *rights], rights))
            case ast.BoolOp(function, operands):
                return reduce(_FUNCTIONS[type(function).__name__], map(read, operands))
            case ast.Call(ast.Name(name) | ast.Attribute(attr=name), operands, []):
                return apply(name, *operands)
        raise SyntaxError

    try:
        found = read(ast.parse(text, mode="eval").body)
        return found if isinstance(found, Truth) else _whole(found)
    except (SyntaxError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
        raise UnsupportedError(f"the formula {text:.200} for a size is not supported") from None
