"""Putting a package's files in place: all of them, or none.

No system call replaces two files at once. So the old ones are first linked into an undo folder,
which goes only when every new one is in place. A process that finds it restores the old ones.
"""

import fcntl
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

_ABSENT = ".absent"  # In the undo folder: there was no file of this name.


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
        _roll_back(folder, name)
        yield


def publish(files: Sequence[Path], folder: Path, name: str, trees: Mapping[Path, Path]) -> None:
    """Copy `files` into `folder`, and each of `trees` to its place, in place of older ones."""
    staging = folder / f".{name}.staging"
    with settled(folder, name):
        shutil.rmtree(staging, ignore_errors=True)
        try:
            (staging / "old").mkdir(parents=True)
            for file in files:
                _copy_durably(file, staging / file.name)
                _remember(folder / file.name, staging / "old")
            for tree, place in trees.items():
                shutil.copytree(tree, staging / tree.name, copy_function=shutil.copy)
                place.parent.mkdir(exist_ok=True)
            (staging / "old").rename(_undo_folder(folder, name))
            for file in files:
                (staging / file.name).replace(folder / file.name)
            _undo_folder(folder, name).rename(staging / "old")
            for tree, place in trees.items():
                with suppress(FileNotFoundError):
                    shutil.move(place, staging / "old" / tree.name)
                shutil.move(staging / tree.name, place)
        finally:
            _roll_back(folder, name)
            shutil.rmtree(staging, ignore_errors=True)


def _undo_folder(folder: Path, name: str) -> Path:
    return folder / f".{name}.undo"


def _copy_durably(source: Path, copy: Path) -> None:
    shutil.copy(source, copy)
    with copy.open("rb") as written:  # A full disk may not show until now.
        os.fsync(written.fileno())


def _remember(file: Path, undo: Path) -> None:
    if not file.exists():
        (undo / (file.name + _ABSENT)).touch()
        return
    try:
        (undo / file.name).hardlink_to(file)
    except OSError:
        shutil.copy(file, undo / file.name)


def _roll_back(folder: Path, name: str) -> None:
    undo = _undo_folder(folder, name)
    if not undo.is_dir():
        return
    for old in undo.iterdir():
        if old.suffix == _ABSENT:
            (folder / old.stem).unlink(missing_ok=True)
        else:
            old.replace(folder / old.name)
    shutil.rmtree(undo)
