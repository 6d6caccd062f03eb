"""Source locations: taking them from the user's Python line, and printing them."""

import sys
import warnings
from types import FrameType

from mlir import ir

from milliner.dialects.errors import ScheduleWarning
from milliner.dialects.text import printable


def is_users(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] not in ("milliner", "contextlib")


def user_line() -> tuple[str, int]:
    """The file and line of the nearest caller outside Milliner."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if is_users(frame):
            return frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back
    return "<unknown>", 0


def user_location() -> ir.Location:
    return file_location(*user_line())


def file_location(file: str, line: int, column: int = 0) -> ir.Location:
    return ir.Location.file(printable(file), line, column)


def describe(location: ir.Location) -> str:
    """`file:line[:column]` or `node 'name'`; empty when the location is unknown."""
    if location.is_a_file():
        column = f":{location.start_col}" if location.start_col else ""
        return f"{location.filename}:{location.start_line}{column}"
    if location.is_a_name():
        return f"node {location.name_str!r}"
    if location.is_a_fused():
        return describe(location.locations[0])
    return ""


def node_name(location: ir.Location) -> str:
    """The name that a model or a builder gave, or else the place in a file."""
    return str(location.name_str) if location.is_a_name() else describe(location)


def warn(location: ir.Location, message: str) -> None:
    """Raise a `ScheduleWarning` that points at `location` and not at the compiler."""
    if location.is_a_file():
        file, line = location.filename, location.start_line
    else:
        file, line = describe(location) or "<unknown>", 0
    warnings.warn_explicit(message, ScheduleWarning, file, line)
