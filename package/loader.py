"""Opening a package from Python. This needs neither MLIR nor ONNX."""

import _ctypes
import ctypes
import itertools
import operator
import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from milliner.dialects.errors import InputError, UnsupportedError
from milliner.package.call import CallError, GraphFunction, NativeFunction, NestFunction
from milliner.package.manifest import Manifest, Signature
from milliner.package.open_graph import OpenGraphFunction
from milliner.package.platform import Platform
from milliner.package.settle import settled
from milliner.package.stateful import StatefulFunction

_openings = itertools.count(1)


class Library:
    """The functions of a package, as attributes or items, by full name or base name.

    A base name stands for the first function that has it. Iterating gives the full names.
    """

    def __init__(self, manifest: Manifest, handle: ctypes.CDLL) -> None:
        self._manifest, self._handle = manifest, handle
        self._functions: dict[str, NativeFunction] = {}
        for each in manifest.functions:
            self._functions[each.name] = self._function(each)
        for each in manifest.functions:
            self._functions.setdefault(each.base_name or each.name, self._functions[each.name])
        vars(self).update(
            {name: f for name, f in self._functions.items() if not hasattr(self, name)}
        )

    def set_num_threads(self, threads: int) -> None:
        """Use this many threads from now on; 0 restores the default."""
        if not 0 <= operator.index(threads) < 2**31:
            raise InputError(f"the number of threads must be 0 or more, not {threads}")
        if "set_num_threads" not in self._manifest.build:
            raise UnsupportedError("another tool built this package, and its threads are its own")
        self._symbol(self._manifest.build["set_num_threads"])(int(threads))

    def set_seed(self, seed: int) -> None:
        """Start the random numbers again from `seed`. A package that draws none ignores it."""
        if not 0 <= operator.index(seed) < 2**64:
            raise InputError(f"a seed must be from 0 to 2**64 - 1, not {seed}")
        if "set_seed" in self._manifest.build:
            self._symbol(self._manifest.build["set_seed"])(ctypes.c_uint64(int(seed)))

    def load_weights(self, path: str | os.PathLike[str]) -> None:
        """Map external weights from this file, and not from the one beside the library."""
        if "load_weights" not in self._manifest.build:
            raise UnsupportedError("this package holds its weights: build with weights='external'")
        native = self._symbol(self._manifest.build["load_weights"])
        native.restype = ctypes.c_int32
        if status := native(os.fsencode(Path(path).absolute())):
            raise CallError(os.fspath(path), status)

    def __getitem__(self, name: str) -> NativeFunction:
        if name not in self._functions:
            raise KeyError(self._lacks(name))
        return self._functions[name]

    def __getattr__(self, name: str) -> NativeFunction:
        raise AttributeError(self._lacks(name) if "_functions" in vars(self) else name)

    def __contains__(self, name: object) -> bool:
        return name in self._functions

    def __iter__(self) -> Iterator[str]:
        return (each.name for each in self._manifest.functions)

    def __len__(self) -> int:
        return len(self._manifest.functions)

    def __repr__(self) -> str:
        return f"<Library {self._manifest.library.name}: {', '.join(self)}>"

    def _function(self, signature: Signature) -> NativeFunction:
        symbol, free = self._symbol(signature.name), self._manifest.build.get("free")
        if "state" in signature.own:
            return StatefulFunction(
                signature, self._symbol, self._handle, free and self._symbol(free)
            )
        if "conditions" in signature.own:
            return OpenGraphFunction(signature, symbol, self._handle, free and self._symbol(free))
        kind = GraphFunction if signature.is_graph else NestFunction
        return kind(signature, symbol, self._handle)

    def _lacks(self, name: str) -> str:
        known = ", ".join(itertools.islice(reversed(self._functions), 10))
        return f"the package has no function {name!r}; it has {known}"

    def _symbol(self, name: str) -> Any:
        try:
            # The usual look-up makes a reference cycle, which would put off unloading.
            address = _ctypes.dlsym(self._handle._handle, name)
        except OSError:
            where = str(self._manifest.library)
            raise InputError(f"it lacks '{name}', which its HAT file lists", where) from None
        return ctypes.CFUNCTYPE(None)(address)


def load(path: str | os.PathLike[str]) -> Library:
    """Open the package of a `.hat` file. After a rebuild, this gives the new code."""
    path = Path(path).absolute()
    try:
        with settled(path.parent, path.stem):
            manifest = Manifest.read(path)
            library = Library(manifest, _open(manifest))
            if file := manifest.build.get("weights"):
                try:
                    library.load_weights(path.parent / file)
                except CallError:  # A graph can say so when it is called, but a nest would abort.
                    if not all(each.is_graph for each in manifest.functions):
                        raise
            return library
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
