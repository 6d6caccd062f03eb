"""The prototypes of some headers, and of those that they include."""

import codecs
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from os.path import isfile
from pathlib import Path

from milliner.dialects.errors import InputError
from milliner.dialects.es.prototypes.model import Prototype
from milliner.dialects.es.prototypes.parser import Header, parse_header
from milliner.dialects.text import decode

HEADER_SUFFIXES = ".h", ".hh", ".hpp", ".hxx"


@dataclass
class Headers:
    prototypes: list[Prototype] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)  # All that were read.
    warnings: list[tuple[str, str]] = field(default_factory=list)  # Where, and what.


def read_headers(
    paths: Sequence[Path], search: Sequence[Path] = (), excluded: Collection[str] = ()
) -> Headers:
    """Read each file once. A folder stands for every header within it."""
    found, seen = Headers(), set[Path]()
    pending = [file for path in reversed(paths) for file in reversed(_files_of(path))]
    while pending:
        if (resolved := (file := pending.pop()).resolve()) in seen:
            continue
        seen.add(resolved)
        header = _read(file)
        found.files.append(file)
        found.prototypes += header.prototypes
        found.warnings += header.warnings
        pending += reversed(list(_included(header.includes, file.parent, search)))
    require_distinct(each for each in found.prototypes if each.name not in excluded)
    return found


def require_distinct(prototypes: Iterable[Prototype]) -> None:
    first: dict[str, Prototype] = {}
    for each in prototypes:
        if (other := first.setdefault(each.name, each)) is not each:
            message = f"the operator '{each.name}' is already declared at {other.where}"
            raise InputError(message, each.where)


def _files_of(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(x for x in path.rglob("*") if x.suffix.lower() in HEADER_SUFFIXES and x.is_file())


def _included(includes: Iterable[str], beside: Path, search: Sequence[Path]) -> Iterator[Path]:
    for written in includes:
        folders = [beside, *search] if written.startswith('"') else search
        places = (folder / written[1:-1] for folder in folders)
        if place := next(filter(isfile, places), None):  # Unlike Path's, it takes any name.
            yield place


def _read(file: Path) -> Header:
    """Bytes that are not UTF-8 do no harm in a comment that no operator keeps."""
    try:
        data = file.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", str(file)) from None
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_wide else "utf-8", errors="replace")
    header = parse_header(text, str(file))
    if not is_wide and ("\0" in text or "\ufffd" in repr(header.prototypes)):
        decode(data, str(file))
    return header
