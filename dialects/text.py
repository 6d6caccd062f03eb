"""Text from a user's system: the contents of files, and their names."""

import os

from milliner.dialects.errors import InputError


def decode(data: bytes, file: str) -> str:
    """UTF-8, with or without a byte-order mark. UTF-16 that has none shows by its zero bytes."""
    try:
        return data.replace(b"\0", b"\xff").decode("utf-8-sig")
    except UnicodeDecodeError as error:
        before = error.object[: error.start]
        line, column = before.count(b"\n") + 1, len(before) - before.rfind(b"\n")
        advice = "if it is in UTF-16 or Windows-1252, save it as UTF-8"
        raise InputError(f"this is not UTF-8 text; {advice}", f"{file}:{line}:{column}") from None


def printable(name: str | os.PathLike[str]) -> str:
    """A file's name as MLIR can hold it, with escapes for the bytes that are not UTF-8."""
    return os.fspath(name).encode(errors="surrogateescape").decode(errors="backslashreplace")
