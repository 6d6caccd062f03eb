"""Opening a package from Python. This needs neither MLIR nor ONNX."""

import _ctypes
import ctypes
import itertools
import os
import sys
import weakref
from pathlib import Path

from milliner.dialects.errors import InputError
from milliner.package.library import Library as Library
from milliner.package.manifest import Manifest
from milliner.package.platform import Platform
from milliner.package.settle import settled
from milliner.package.shortcut.extension import host_shortcut

_openings = itertools.count(1)


def load(path: str | os.PathLike[str]) -> Library:
    """Open the package of a `.hat` file. After a rebuild, this gives the new code."""
    path = Path(path).absolute()
    try:
        with settled(path.parent, path.stem):
            manifest = Manifest.read(path)
            return Library(manifest, _open(manifest), host_shortcut())
    except OSError as error:
        raise InputError(f"cannot load it: {error.strerror or error}", str(path)) from None


def _open(manifest: Manifest) -> ctypes.CDLL:
    file, host = manifest.library, Platform.HOST
    if manifest.build and (manifest.os, manifest.architecture) != (host.os, host.architecture):
        built = f"{manifest.os} on {manifest.architecture}"
        raise InputError(f"it was built for {built}, not for this machine", str(file))
    if file.suffix.lower() in (".a", ".lib", ".o", ".obj"):
        raise InputError("a static library cannot be loaded: build with HAT_DYNAMIC", str(file))
    _check_whole(file)
    if sys.platform == "darwin":
        import shutil
        import tempfile

        with tempfile.TemporaryDirectory() as folder:
            handle = ctypes.CDLL(shutil.copy(file, folder))
    else:
        # dlopen returns the old code for a path that it has seen, so each call spells it anew.
        spelling = "".join(".//" if bit == "1" else "./" for bit in f"{next(_openings):b}")
        handle = ctypes.CDLL(f"{file.parent}/{spelling}{file.name}")
    if manifest.build:  # Other tools' libraries may not survive being unloaded.
        weakref.finalize(handle, _ctypes.dlclose, handle._handle).atexit = False
    return handle


def _check_whole(file: Path) -> None:
    """The loader crashes on a truncated ELF file, which ends with its section headers."""
    if not file.is_file():
        raise InputError("the package's library is missing", str(file))
    with file.open("rb") as opened:
        header = opened.read(64)
    if header.startswith(b"\x7fELF\x02\x01"):
        sections = int.from_bytes(header[40:48], "little")
        if file.stat().st_size < max(sections, 64):
            raise InputError("the package's library is truncated", str(file))
