"""The user's source line: on errors, on ops that are built later, and as a source of names."""

import bisect
import dis
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

from milliner.dialects.errors import MillinerError, ScheduleWarning
from milliner.dialects.locations import file_location, is_users, user_line


class TraceTypeError(MillinerError, TypeError):
    """An operation was given the wrong kind of thing."""


class TraceError(MillinerError, RuntimeError):
    """An operation is not allowed on these values, or in this place."""


class Site(NamedTuple):
    file: str
    line: int

    @staticmethod
    def here() -> "Site":
        return Site(*user_line())

    def warn(self, message: str) -> None:
        warnings.warn_explicit(message, ScheduleWarning, self.file, self.line)

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Use this line as the location of a block's ops, and of errors with no better one."""
        try:
            with file_location(self.file, self.line):
                yield
        except MillinerError as error:
            frames = traceback.walk_tb(error.__traceback__)
            users = [(frame.f_code.co_filename, line) for frame, line in frames if is_users(frame)]
            error.locate("{}:{}".format(*(users[-1] if users else self)))
            raise


class Targets(NamedTuple):
    """The left side of an assignment. A target that is not a plain name or attribute has ""."""

    names: list[str]
    unpacked: bool


def one_for_each_target(make: Callable[[str], object], example: str) -> object:
    """`make(name)` for each variable that the result of the caller is assigned to."""
    if (targets := assignment_targets(depth=3)) is None:
        raise TraceError(f"assign the result directly, as in `{example}`")
    made = tuple(map(make, targets.names))
    return made if targets.unpacked else made[0]


def assignment_targets(depth: int = 2) -> Targets | None:
    """What the result of a call is assigned to. Call this directly from the function called."""
    frame = sys._getframe(depth)
    code = _instructions(frame.f_code)
    following = iter(code[bisect.bisect(code, frame.f_lasti, key=lambda each: each.offset) :])
    while (first := next(following)).opname == "COPY":  # Each but the last of `a = b = ...`.
        if (chained := _target(next(following), following)) is None or chained.unpacked:
            return chained
    return _target(first, following)


def _target(first: dis.Instruction, following: Iterator[dis.Instruction]) -> Targets | None:
    if first.opname == "UNPACK_SEQUENCE":
        names: list[str] = []
        while len(names) < first.argval:
            names += _stored(next(following), following) or [""] * first.argval
        return Targets(names[: first.argval], unpacked=True)
    names = _stored(first, following)
    return Targets(names[:1], unpacked=False) if names else None


def _stored(first: dis.Instruction, following: Iterator[dis.Instruction]) -> list[str]:
    if first.opname == "STORE_FAST_STORE_FAST":
        return list(first.argval)
    if first.opname == "STORE_FAST_LOAD_FAST":
        return [first.argval[0]]
    if first.opname in ("STORE_FAST", "STORE_NAME", "STORE_GLOBAL", "STORE_DEREF"):
        return [first.argval]
    if first.opname.startswith("LOAD_") and (second := next(following)).opname == "STORE_ATTR":
        return [second.argval]
    return []


@lru_cache(maxsize=16)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
