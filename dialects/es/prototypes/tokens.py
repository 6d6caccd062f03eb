"""C++ text as tokens, with their lines."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from milliner.dialects.errors import InputError

_TOKEN = re.compile(
    r"""
      (?P<comment> //[^\n]* | /\*.*?\*/ )
    | (?P<unclosed> /\* )
    | (?P<directive> \# (?: [^\n/"]++ | "[^"\n]*+" | " | //[^\n]* | /\*.*?\*/ | /(?!\*) )*+ )
    | (?P<raw> (?:u8)?R"(?P<fence>\w{0,16})\(.*?\)(?P=fence)" )
    | (?P<string> (?:u8)?" (?: [^"\\\n]++ | \\[^\n] )*+ " )
    | (?P<character> ' (?: [^'\\\n] | \\[^\n]\w* ) ' )
    | (?P<number> \.?[0-9] (?: [eEpP][-+] | [\w.'] )* )
    | (?P<word> \w+ )
    | (?P<mark> :: | << | >> | \S )
    """,
    re.VERBOSE | re.DOTALL,
)
_FULL_WIDTH_COMMA = "\uff0c"


class Token(NamedTuple):
    kind: str  # The name of a group of `_TOKEN`, or "end".
    text: str
    line: int

    def __str__(self) -> str:
        return "the end" if self.kind == "end" else repr(self.text[:40])


def tokens_in(text: str, file: str) -> Iterator[Token]:
    lines = re.split(r"\r\n?|\n", text.replace("\ufeff", ""))
    pieces = [x.rstrip()[:-1] if x.rstrip().endswith("\\") else x + "\n" for x in lines]
    ends = list(accumulate(map(len, pieces)))
    for match in _TOKEN.finditer("".join(pieces)):
        kind, line = match.lastgroup or "", bisect_right(ends, match.start()) + 1
        if kind == "unclosed":
            raise InputError("this comment is never closed", f"{file}:{line}")
        yield Token(kind, "," if match[0] == _FULL_WIDTH_COMMA else match[0], line)


class Cursor:
    """Reads tokens one by one. Past the last there is always one of the kind "end"."""

    def __init__(self, tokens: Sequence[Token], file: str, last_line: int) -> None:
        self.tokens, self.file, self.position = tokens, file, 0
        self._end = Token("end", "", last_line)

    def peek(self, ahead: int = 0) -> Token:
        at = self.position + ahead
        return self.tokens[at] if at < len(self.tokens) else self._end

    def take(self) -> Token:
        token = self.peek()
        self.position += 1
        return token

    def accept(self, text: str) -> bool:
        found = self.peek().text == text
        self.position += found
        return found

    def expect(self, text: str, context: str) -> None:
        if not self.accept(text):
            raise self.error(f"expected '{text}' {context}, not {self.peek()}")

    def expect_end(self, context: str) -> None:
        if self.peek().kind != "end":
            raise self.error(f"unexpected {self.peek()} {context}")

    def name(self, what: str) -> str:
        if not (self.peek().kind == "word" and self.peek().text.isascii()):
            raise self.error(f"expected {what}, in ASCII letters and digits, not {self.peek()}")
        return self.take().text

    def rest(self) -> Sequence[Token]:
        rest, self.position = self.tokens[self.position :], len(self.tokens)
        return rest

    def where(self, token: Token | None = None) -> str:
        return f"{self.file}:{(token or self.peek()).line}"

    def error(self, message: str, token: Token | None = None) -> InputError:
        return InputError(message, self.where(token))
