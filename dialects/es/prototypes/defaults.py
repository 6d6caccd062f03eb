"""The default of an attribute: a C++ constant expression, read as the attribute's kind."""

import math
import operator
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from milliner.dialects.es.prototypes.dtypes import BY_SPELLING, CODES
from milliner.dialects.es.prototypes.model import AttributeKind
from milliner.dialects.es.prototypes.tokens import Cursor, Token

_MAX_DEPTH = 40


@dataclass(frozen=True)
class _DType:
    name: str


_NAMED: dict[str, Any] = {
    "true": True,
    "false": False,
    "UNKNOWN_SHAPE": (-1,),
    "UNKNOWN_RANK": (-2,),
    "UNKNOWN_DIM": -1,
    "INFINITY": math.inf,
    "NAN": math.nan,
    "M_PI": math.pi,
    "INT_MAX": 2**31 - 1,
    "INT32_MAX": 2**31 - 1,
    "INT64_MAX": 2**63 - 1,
    "INT_MIN": -(2**31),
    "INT32_MIN": -(2**31),
    "INT64_MIN": -(2**63),
    "FLT_MAX": (2 - 2**-23) * 2**127,
    "FLT_MIN": 2**-126,
    "FLT_EPSILON": 2**-23,
    "DBL_MAX": sys.float_info.max,
    "DBL_MIN": sys.float_info.min,
    "DBL_EPSILON": 2**-52,
    **{word: _DType(name) for word, name in BY_SPELLING.items()},
}
# `std::numeric_limits`, for each type that a default may also be cast to.
_LIMITS: dict[str, dict[str, Any]] = {
    **{
        name: {"max": 2 ** (bits - 1) - 1, "min": -(2 ** (bits - 1)), "lowest": -(2 ** (bits - 1))}
        for name, bits in {"int": 32, "int32_t": 32, "int64_t": 64}.items()
    },
    **{
        name: {limit: _NAMED[f"{prefix}_{limit.upper()}"] for limit in ("max", "min", "epsilon")}
        | {"lowest": -_NAMED[f"{prefix}_MAX"], "infinity": math.inf, "quiet_NaN": math.nan}
        for name, prefix in {"float": "FLT", "double": "DBL"}.items()
    },
}
_ZEROS = {"Int": 0, "Float": 0.0, "Bool": False, "String": "", "Type": "float32", "Tensor": None}
_ESCAPES = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]+|[0-7]{1,3}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)")


def _divide(a: Any, b: Any) -> Any:
    if isinstance(a, float) or isinstance(b, float):
        return a / b
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


# From the loosest to the tightest.
_LEVELS: list[dict[str, Callable[[Any, Any], Any]]] = [
    {"|": operator.or_},
    {"&": operator.and_},
    {"<<": lambda a, b: a << min(b, 65), ">>": operator.rshift},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": _divide, "%": lambda a, b: a - _divide(operator.index(a), b) * b},
]
_PREFIXES: dict[str, Callable[[Any], Any]] = {
    "-": operator.neg,
    "+": operator.pos,
    "~": lambda a: ~operator.index(a),
    "!": operator.not_,
}


def read_default(cursor: Cursor, kind: AttributeKind, name: str) -> Any:
    first = cursor.peek()
    try:
        value = _expression(cursor, 0)
        cursor.expect_end(f"in the default of '{name}'")
        return _as_kind(value, kind)
    except _Invalid as error:
        message = f"the default of '{name}' is not a valid {kind.value}: {error}"
        raise cursor.error(message, first) from None


class _Invalid(Exception):
    pass


def _expression(cursor: Cursor, depth: int, level: int = 0) -> Any:
    if level == len(_LEVELS):
        return _operand(cursor, depth)
    value = _expression(cursor, depth, level + 1)
    while cursor.peek().text in _LEVELS[level]:
        mark = cursor.take().text
        value = _computed(mark, _LEVELS[level][mark], value, _expression(cursor, depth, level + 1))
    return value


def _computed(mark: str, compute: Callable[..., Any], *operands: Any) -> Any:
    if not all(isinstance(each, int | float) for each in operands):
        raise _Invalid(f"'{mark}' takes numbers")
    try:
        return compute(*operands)
    except (ArithmeticError, TypeError, ValueError) as error:
        raise _Invalid(f"cannot compute '{mark}' ({error})") from None


def _operand(cursor: Cursor, depth: int) -> Any:
    if depth > _MAX_DEPTH:
        raise _Invalid(f"it nests more than {_MAX_DEPTH} deep")
    token = cursor.take()
    if token.text in _PREFIXES:
        return _computed(token.text, _PREFIXES[token.text], _operand(cursor, depth + 1))
    if token.text == "(" and cursor.peek().text in _LIMITS and cursor.peek(1).text == ")":
        name, _ = cursor.take().text, cursor.take()
        return _cast(name, _operand(cursor, depth + 1))
    if token.text in _LIMITS or token.text == "static_cast":
        name = token.text if token.text in _LIMITS else _type_argument(cursor)
        return _cast(name, _operand(cursor, depth + 1))
    if token.text == "numeric_limits":
        return _limit(cursor)
    if token.text == "(":
        value = _expression(cursor, depth + 1)
        cursor.expect(")", "in a default")
        return value
    if token.text == "{":
        items = []
        while not cursor.accept("}"):
            items.append(_expression(cursor, depth + 1))
            if cursor.peek().text != "}":
                cursor.expect(",", "or '}' in a list")
        return tuple(items)
    if token.kind == "number":
        return _number(token.text)
    if token.kind in ("string", "raw"):
        text = string_in(token)
        while cursor.peek().kind in ("string", "raw"):
            text += string_in(cursor.take())
        return text
    if token.text == "::" or (token.kind == "word" and cursor.accept("::")):
        return _operand(cursor, depth + 1)
    if token.text == "Tensor" and cursor.accept("(") and cursor.accept(")"):
        return None
    if token.text not in _NAMED:
        raise _Invalid(f"{token} is not a constant")
    return _NAMED[token.text]


def _type_argument(cursor: Cursor) -> str:
    cursor.expect("<", "and a type in a default")
    if cursor.accept("std"):
        cursor.expect("::", "after std")
    if (token := cursor.take()).text not in _LIMITS:
        raise _Invalid(f"{token} is not one of the types {', '.join(_LIMITS)}")
    cursor.expect(">", f"after {token}")
    return token.text


def _limit(cursor: Cursor) -> Any:
    limits = _LIMITS[_type_argument(cursor)]
    cursor.expect("::", "after numeric_limits")
    if (token := cursor.take()).text not in limits:
        raise _Invalid(f"{token} is not one of the limits {', '.join(limits)}")
    for mark in "()":
        cursor.expect(mark, f"after {token}")
    return limits[token.text]


def _cast(name: str, value: Any) -> Any:
    limits = _LIMITS[name]
    convert = type(limits["max"])
    number = _computed(name, convert, CODES[value.name] if isinstance(value, _DType) else value)
    if convert is int and not limits["min"] <= number <= limits["max"]:
        raise _Invalid(f"it is out of the range of {name}")
    return number


def _number(text: str) -> int | float:
    digits = text.replace("'", "").lower()
    try:
        if re.fullmatch(r"(0x[0-9a-f]+|0b[01]+|[0-9]+)[ul]{0,3}", digits):
            digits = digits.rstrip("ul")
            return int(digits, 8 if digits.isdecimal() and digits[0] == "0" else 0)
        if "_" not in digits:
            digits = re.sub(r"[fl]$", "", digits)
            return float.fromhex(digits) if digits.startswith("0x") else float(digits)
    except (ValueError, OverflowError):
        pass
    raise _Invalid(f"{text[:40]!r} is not a number")


def string_in(token: Token) -> str:
    """What a string literal holds. What is not UTF-8 becomes the replacement character."""
    inner = token.text[token.text.index('"') + 1 : -1]
    if token.kind == "raw":
        return inner[inner.index("(") + 1 : inner.rindex(")")]
    data = bytearray()
    for position, part in enumerate(_ESCAPE.split(inner)):
        if position % 2 and part[0] in "uU" and part[1:]:
            data += chr(min(int(part[1:], 16), sys.maxunicode)).encode(errors="replace")
        elif position % 2 and (part[1:] or part in "01234567"):
            data.append((int(part[1:], 16) if part[0] == "x" else int(part, 8)) % 256)
        else:
            data += (_ESCAPES.get(part, part) if position % 2 else part).encode(errors="replace")
    return data.decode(errors="replace")


def _as_kind(value: Any, kind: AttributeKind) -> Any:
    if element := kind.element:
        items = value if isinstance(value, tuple) else (value,)
        if len(items) == 1 and isinstance(items[0], tuple) and items[0] and not element.element:
            items = items[0]  # C++ lets a list have spare braces.
        return tuple(_as_kind(item, element) for item in items)
    if isinstance(value, tuple) and len(value) < 2 and kind.value in _ZEROS:
        return _as_kind(value[0], kind) if value else _ZEROS[kind.value]
    match kind, value:
        case AttributeKind.INT, _DType(name):
            return CODES[name]
        case AttributeKind.INT, int() | float() if -(2**63) <= value < 2**63 and value % 1 == 0:
            return int(value)
        case AttributeKind.FLOAT, int() | float():
            return _computed("float", float, value)
        case AttributeKind.BOOL, int():
            return bool(value)
        case AttributeKind.STRING, str() if "\0" not in value:
            return value
        case AttributeKind.TYPE, _DType(name):
            return name
        case AttributeKind.TYPE, int() if value in CODES.values():
            return next(name for name, code in CODES.items() if code == value)
        case AttributeKind.TENSOR, None:
            return None
    raise _Invalid("it is of another kind, or out of range")
