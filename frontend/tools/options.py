"""Kinds of option that several commands take."""

import argparse
import math
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NoReturn, TypeVar

from milliner.dialects.errors import InputError

_T = TypeVar("_T")


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """A wrong option ends with status 1, like any other bad input."""
        self.exit(1, f"{self.prog}: error: {message}; see {self.prog} --help\n")


def named_size(text: str) -> tuple[str, int]:
    if not (match := re.fullmatch(r"(.+)=(\d+)", text)):
        raise argparse.ArgumentTypeError(f"expected a form such as batch_size=1, not {text!r}")
    return match[1], int(match[2])


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number, 1 or more, not {text!r}")
    return int(text)


def seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a number of seconds, 0 or more, not {text!r}")


def unique(pairs: Iterable[tuple[str, _T]], flag: str) -> dict[str, _T]:
    found: dict[str, _T] = {}
    for name, value in pairs:
        if found.setdefault(name, value) != value:
            raise InputError(f"{flag} gives '{name}' two different values")
    return found
