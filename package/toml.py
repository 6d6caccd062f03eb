"""Writing TOML that a C preprocessor can skip.

No TOML library lets its caller choose the escapes. Here every string stays on one line, in ASCII,
with no trigraph, so that C reads it as one string literal whatever it holds.
"""

import datetime
import re
from collections.abc import Mapping
from enum import Enum
from numbers import Integral, Real
from pathlib import PurePath
from typing import Any

from milliner.dialects.errors import InputError

_ESCAPED = re.compile(r'[^ -~]|["\\]|(?<=\?)\?')
_SHORT = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t"}


def table(path: list[str], entries: Mapping[str, Any]) -> str:
    """A `[table]`. A list of tables gets a line for each; None is left out."""
    lines = [f"[{'.'.join(map(_key, path))}]"]
    for key, item in entries.items():
        if isinstance(item, list) and item and all(isinstance(each, Mapping) for each in item):
            lines += [f"{_key(key)} = [", *(f"    {value(each)}," for each in item), "]"]
        elif item is not None:
            lines.append(f"{_key(key)} = {value(item)}")
    return "\n".join(lines) + "\n"


def value(item: Any) -> str:
    match item:
        case Enum():
            return value(item.name)
        case str() | PurePath():
            return '"' + _ESCAPED.sub(_escape, str(item)) + '"'
        case bool():
            return str(item).lower()
        case Integral() if -(2**63) <= int(item) < 2**63:
            return str(int(item))
        case Real() if not isinstance(item, Integral):
            return repr(float(item))
        case datetime.date():
            return item.isoformat()
        case Mapping():
            pairs = (f"{_key(key)} = {value(v)}" for key, v in item.items() if v is not None)
            return "{" + ", ".join(pairs) + "}"
        case list() | tuple():
            return "[" + ", ".join(map(value, item)) + "]"
        case _ if hasattr(item, "tolist"):
            return value(item.tolist())
    raise InputError(f"a HAT file cannot hold {item!r}: give text, numbers, lists or dictionaries")


def _key(key: object) -> str:
    return str(key) if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", str(key)) else value(str(key))


def _escape(match: re.Match[str]) -> str:
    code = ord(match[0])
    if 0xD800 <= code < 0xE000:
        raise InputError(f"{match.string!r} is not valid Unicode, so a HAT file cannot hold it")
    return _SHORT.get(match[0]) or (f"\\u{code:04X}" if code < 0x10000 else f"\\U{code:08X}")
