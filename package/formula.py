"""The formulas for sizes in a HAT file, as a call needs them.

The compiler's `Size` reads the same text, but simplifies it, for which it may need isl.
"""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from milliner.dialects.errors import InputError

Formula: TypeAlias = int | str
_Evaluator: TypeAlias = Callable[[Mapping[str, int]], int]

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
    return _compiled(formula)(sizes) if isinstance(formula, str) else formula


@lru_cache(maxsize=4096)
def _symbols(formula: str) -> list[Symbol]:
    found = _SYMBOL.findall(formula)
    return [
        Symbol(_unquoted(x), int(low or 0), int(high) if high else None) for x, low, high in found
    ]


@lru_cache(maxsize=4096)
def _compiled(formula: str) -> _Evaluator:
    try:
        return _evaluator(ast.parse(formula, mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(f"{formula!r:.80} is not a formula for a size") from None


def _evaluator(node: ast.expr) -> _Evaluator:
    match node:
        case ast.Constant(int(number)):
            return lambda _: number
        case ast.Name(name) | ast.Constant(str(name)):
            return operator.itemgetter(name)
        case ast.Subscript(symbol):
            return _evaluator(symbol)
        case ast.UnaryOp(ast.USub(), operand):
            return _applied(operator.sub, ast.Constant(0), operand)
        case ast.BinOp(left, function, right) if type(function) in _FUNCTIONS:
            return _applied(_FUNCTIONS[type(function)], left, right)
        case ast.Call(ast.Name(name), [left, right], []) if name in _FUNCTIONS:
            return _applied(_FUNCTIONS[name], left, right)
    raise SyntaxError


def _applied(function: Callable[[int, int], int], left: ast.expr, right: ast.expr) -> _Evaluator:
    first, second = _evaluator(left), _evaluator(right)
    return lambda sizes: function(first(sizes), second(sizes))


def _unquoted(name: str) -> str:
    return str(ast.literal_eval(name)) if name[0] in "'\"" else name
