"""The formulas for sizes in a HAT file, as a call needs them.

The compiler's `Size` reads the same text, but simplifies it, for which it may need isl.
"""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from milliner.dialects.errors import InputError

Formula: TypeAlias = int | str

_SYMBOL = re.compile(
    r"""('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\b[A-Za-z_]\w*\b(?!\())(?:\[(-?\d*):(-?\d*):-?\d*\])?"""
)
_FUNCTIONS: Mapping[object, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: lambda a, b: b and a // b,
    "min": min,
    "max": max,
}


class Symbol(NamedTuple):
    """A named size from `low` to `high`."""

    name: str
    low: int
    high: int | None


def symbols_in(*formulas: Formula) -> list[Symbol]:
    return [*dict.fromkeys(x for each in formulas if isinstance(each, str) for x in _symbols(each))]


def spelled(formula: str) -> str:
    """For people: with bare names."""
    return _SYMBOL.sub(lambda match: _unquoted(match[1]), formula)


def value_of(formula: Formula, sizes: Mapping[str, int]) -> int:
    def value(node: Any) -> int:
        match node:
            case ast.Constant(int(number)):
                return number
            case ast.Name(name) | ast.Constant(str(name)):
                return sizes[name]
            case ast.Subscript(symbol):
                return value(symbol)
            case ast.UnaryOp(ast.USub(), operand):
                return -value(operand)
            case ast.BinOp(left, function, right) if type(function) in _FUNCTIONS:
                return _FUNCTIONS[type(function)](value(left), value(right))
            case ast.Call(ast.Name(name), [left, right], []) if name in _FUNCTIONS:
                return _FUNCTIONS[name](value(left), value(right))
        raise SyntaxError

    try:
        return value(_parsed(formula)) if isinstance(formula, str) else formula
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(f"{formula!r:.80} is not a formula for a size") from None


@lru_cache(maxsize=4096)
def _symbols(formula: str) -> list[Symbol]:
    found = _SYMBOL.findall(formula)
    return [
        Symbol(_unquoted(x), int(low or 0), int(high) if high else None) for x, low, high in found
    ]


@lru_cache(maxsize=4096)
def _parsed(formula: str) -> ast.expr:
    return ast.parse(formula, mode="eval").body


def _unquoted(name: str) -> str:
    return str(ast.literal_eval(name)) if name[0] in "'\"" else name
