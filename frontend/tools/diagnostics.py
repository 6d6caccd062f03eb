"""Errors and warnings in MLIR's form, and checking them against `expected-*` comments."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from milliner.dialects.errors import MillinerError, ScheduleWarning

_EXPECTED = re.compile(r"expected-(error|warning)\s*(?:@([+-]\d+|below|above))?\s*\{\{(.*)\}\}")
_OFFSETS = {None: 0, "below": 1, "above": -1}


class Diagnostic(NamedTuple):
    severity: str
    where: str  # MLIR calls the text that it was given "-".
    message: str

    def text(self, file: str) -> str:
        where = file + self.where[1:] if self.where.startswith("-:") else self.where or file
        return f"{where}: {self.severity}: {self.message}"

    def is_on(self, line: int) -> bool:
        return f"{self.where}:".startswith(f"-:{line}:")


@contextmanager
def collecting(found: list[Diagnostic]) -> Iterator[None]:
    """Add to `found` the schedule warnings of a block, and the error that ends it."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ScheduleWarning)
        errors = []
        try:
            yield
        except MillinerError as error:
            errors.append(Diagnostic("error", error.where, error.message))
    found += [Diagnostic("warning", f"{w.filename}:{w.lineno}", str(w.message)) for w in caught]
    found += errors


def mismatches(source: str, found: list[Diagnostic]) -> list[Diagnostic]:
    """An error for each expected diagnostic that is missing, and each other one."""
    unexpected, missing = list(found), []
    for number, line in enumerate(source.split("\n"), 1):
        if expected := _EXPECTED.search(line):
            severity, offset, text = expected.groups()
            target = number + (_OFFSETS[offset] if offset in _OFFSETS else int(offset))
            for diagnostic in unexpected:
                if (
                    diagnostic.severity == severity
                    and diagnostic.is_on(target)
                    and text in diagnostic.message
                ):
                    unexpected.remove(diagnostic)
                    break
            else:
                message = f'expected {severity} "{text}" was not produced'
                missing.append(Diagnostic("error", f"-:{number}", message))
    return missing + [
        Diagnostic("error", each.where, f"unexpected {each.severity}: {each.message}")
        for each in unexpected
    ]
