"""Waiting for a folder's writers, and undoing what one of them left half done."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

ABSENT = ".absent"  # In the undo folder: there was no file of this name.
SLASH = "%"  # In the names there, since it has no subfolders.


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other writers out of `folder`."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # Some network file systems have no locks.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        with suppress(OSError):  # Closing would not do it while a forked child has a copy.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


@contextmanager
def settled(folder: Path, name: str) -> Iterator[None]:
    """Keep other builds out of `folder`, in which the package `name` is whole or absent."""
    with locked(folder):
        roll_back(folder, name)
        yield


def undo_folder(folder: Path, name: str) -> Path:
    return folder / f".{name}.undo"


def roll_back(folder: Path, name: str) -> None:
    undo = undo_folder(folder, name)
    if not undo.is_dir():
        return
    for old in undo.iterdir():
        place = folder / old.name.removesuffix(ABSENT).replace(SLASH, "/")
        if old.suffix == ABSENT:
            place.unlink(missing_ok=True)
        else:
            old.replace(place)
        old.unlink(missing_ok=True)  # Renaming a file to another of its own names leaves both.
    undo.rmdir()
