"""Putting a module's files in place. Those that have not changed keep their times."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from milliner.dialects.errors import InputError
from milliner.generator.render import banner_of
from milliner.package.settle import locked

_NEW = ".new"


def write_module(files: Mapping[Path, str], folder: Path, module: str) -> None:
    """All are written beside their places first, so a failure leaves the earlier ones whole."""
    wanted = {folder / path: text.encode() for path, text in files.items()}
    staged: list[Path] = []
    try:
        for parent in sorted({path.parent for path in wanted}):
            parent.mkdir(parents=True, exist_ok=True)
        with locked(folder):
            changed = [path for path, data in wanted.items() if _differs(path, data, module)]
            for path in changed:
                staged.append(path.with_name(path.name + _NEW))
                staged[-1].write_bytes(wanted[path])
            for path in set(_written_for(folder, module)) - wanted.keys():
                path.unlink()
            for new, path in zip(staged, changed, strict=True):
                new.replace(path)
    except OSError as error:
        for path in filter(Path.exists, staged):
            path.unlink()
        raise InputError(
            f"cannot write it: {error.strerror}", str(error.filename or folder)
        ) from None


def _differs(path: Path, data: bytes, module: str) -> bool:
    if not path.exists():
        return True
    old, ours = path.read_bytes(), banner_of(module).encode()
    # The builder's own files have no banner, and keep their first line from release to release.
    first, wanted = _first_line(old), _first_line(data)
    if (ours not in first) if ours in wanted else (first != wanted):
        message = f"this file is not es_{module}'s: move it, or give that module its own folder"
        raise InputError(message, str(path))
    return old != data


def _first_line(data: bytes) -> bytes:
    return data.partition(b"\n")[0]


def _written_for(folder: Path, module: str) -> Iterator[Path]:
    ours = banner_of(module).encode()
    for path in *folder.glob("src/es_*.cpp"), *folder.glob(f"include/es_{module}/es_*.h"):
        if path.is_file() and ours in _first_line(path.read_bytes()):
            yield path
