"""Quick refusals of IR that would overflow MLIR's stack or exhaust memory."""

import re
from typing import BinaryIO

from milliner.dialects.errors import InputError

MAX_BYTES = 2**28
MAX_NESTING = 500  # MLIR's parser and printer recurse, and overflow the stack at a few thousand.
MAX_AFFINE_TERMS = 2000  # Each operator of an affine expression nests once more.

_TOO_LARGE = f"the IR is larger than the limit of {MAX_BYTES >> 20} MB"
_TOKENS = re.compile(
    r'(?P<op>(?<![#!\w$-])(?:module|func\.func|"builtin\.module"))'
    r'|"(?:[^"\\\n]++|\\.)*+"|//.*|->|>=|<='
    r"|(?P<affine>(?:affine_map|affine_set)\s*<|affine\.\w+[^\[\n]*\[)"
    r"|(?P<open>[(\[{<])|(?P<close>[)\]}>])"
    r"|(?P<alias>[#!][\w$-]+)(?P<defined>\s*=)?"
)
_AFFINE_TOKENS = re.compile(r"->|>=|<=|([-+*]|floordiv|ceildiv|mod)|([\]>])")


def read_limited(stream: BinaryIO, file: str) -> bytes:
    too_long = stream.seekable() and stream.seek(0, 2) > MAX_BYTES
    if stream.seekable():
        stream.seek(0)
    if too_long or len(data := stream.read(MAX_BYTES + 1)) > MAX_BYTES:
        raise InputError(_TOO_LARGE, f"{file}:1:1")
    return data


def check_text(text: str, file: str) -> None:
    """Aliases count as expanded, since a few of them can make a huge or deep attribute."""

    def refusal(message: str, at: int) -> InputError:
        line, column = text.count("\n", 0, at) + 1, at - text.rfind("\n", 0, at)
        return InputError(message, f"{file}:{line}:{column}")

    aliases: dict[str, tuple[int, int]] = {}  # The depth and the length of each.
    depth, length, end = 0, len(text), 0
    defining = ""  # A definition lasts until the next, or until the first op's name.
    for token in _TOKENS.finditer(text):
        at, reach, growth = token.start(), 0, 0
        if token["affine"] and _count_terms(text, token.end()) > MAX_AFFINE_TERMS:
            raise refusal(f"an affine expression has more than {MAX_AFFINE_TERMS} terms", at)
        if token["open"] or token["affine"]:
            depth += 1
        elif token["close"]:
            depth = max(depth - 1, 0)
        elif depth == 0 and (token["defined"] or token["op"]):
            defining, end = token["alias"] or "", token.end()
        elif token["alias"] in aliases:
            reach, growth = aliases[token["alias"]]
        if defining:
            deepest, so_far = aliases.get(defining, (0, 0))
            aliases[defining] = max(deepest, depth + reach), so_far + token.end() - end + growth
        length, end = length + growth, token.end()
        if depth + reach > MAX_NESTING:
            raise refusal(f"brackets nest more than {MAX_NESTING} deep", at)
        if length > MAX_BYTES:
            raise refusal(_TOO_LARGE, at)


def _count_terms(text: str, start: int) -> int:
    count = 0
    for token in _AFFINE_TOKENS.finditer(text, start):
        count += bool(token[1])
        if token[2] or count > MAX_AFFINE_TERMS:
            break
    return count
