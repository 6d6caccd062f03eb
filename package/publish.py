"""Putting a package's files in place: all of them, or none.

No system call replaces two files at once. So the old ones are first linked into an undo folder,
which goes only when every new one is in place. A process that finds it restores the old ones.
"""

import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeAlias

from milliner.package.settle import ABSENT, SLASH, roll_back, settled, undo_folder


class Symlink(NamedTuple):
    target: str


# A file's contents, a file to copy, a link, or that there must be nothing.
Entry: TypeAlias = bytes | Path | Symlink | None


def publish(
    files: Sequence[Path],
    folder: Path,
    name: str,
    trees: Mapping[Path, Path],
    others: Mapping[str, Entry] = {},
) -> None:
    """Copy `files` into `folder`, and each of `trees` to its place, in place of older ones.

    `others` go by their paths within `folder`. A second copy of a file takes no more room.
    """
    entries = {**others, **{file.name: file for file in files}}
    staging = folder / f".{name}.staging"
    with settled(folder, name):
        shutil.rmtree(staging, ignore_errors=True)
        try:
            (staging / "old").mkdir(parents=True)
            staged = {folder / path: staging / path.replace("/", SLASH) for path in entries}
            copies: dict[Path, Path] = {}
            for entry, (place, file) in zip(entries.values(), staged.items(), strict=True):
                _stage(entry, file, copies)
                _remember(place, staging / "old" / file.name)
                place.parent.mkdir(parents=True, exist_ok=True)
            for tree, place in trees.items():
                shutil.copytree(tree, staging / tree.name, copy_function=shutil.copy)
                place.parent.mkdir(exist_ok=True)
            (staging / "old").rename(undo_folder(folder, name))
            for place, file in staged.items():
                if os.path.lexists(file):
                    file.replace(place)
                else:
                    place.unlink(missing_ok=True)
            undo_folder(folder, name).rename(staging / "old")
            for tree, place in trees.items():
                with suppress(FileNotFoundError):
                    shutil.move(place, staging / "old" / tree.name)
                shutil.move(staging / tree.name, place)
        finally:
            roll_back(folder, name)
            shutil.rmtree(staging, ignore_errors=True)


def _stage(entry: Entry, file: Path, copies: dict[Path, Path]) -> None:
    match entry:
        case Symlink(target):
            with suppress(PermissionError):  # As FAT answers, which has none.
                file.symlink_to(target)
            return
        case None:
            return
        case bytes():
            file.write_bytes(entry)
        case _ if entry in copies:
            _link_or_copy(copies[entry], file)
        case _:
            copies[entry] = Path(shutil.copy(entry, file))
    with file.open("rb") as written:  # A full disk may not show until now.
        os.fsync(written.fileno())


def _remember(file: Path, kept: Path) -> None:
    if file.is_symlink():
        kept.symlink_to(file.readlink())
    elif file.exists():
        _link_or_copy(file, kept)
    else:
        kept.with_name(kept.name + ABSENT).touch()


def _link_or_copy(file: Path, copy: Path) -> None:
    try:
        copy.hardlink_to(file)
    except OSError:
        shutil.copy(file, copy)
