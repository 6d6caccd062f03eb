"""The functions of a library that is open, as Python calls them."""

import _ctypes
import ctypes
import itertools
import operator
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from milliner.dialects.errors import InputError, UnsupportedError
from milliner.package.call import CallError, GraphFunction, NativeFunction, NestFunction
from milliner.package.manifest import Manifest, Signature
from milliner.package.open_graph import OpenGraphFunction
from milliner.package.shortcut.plan import EXTENSION, import_shortcut, with_shortcut
from milliner.package.stateful import StatefulFunction

_YIELDING = ("target", "load_weights")  # A function of the package hides such a method.


class Library:
    """The functions of a package, as attributes or items, by full name or base name.

    A base name stands for the first function that has it. Iterating gives the full names.
    """

    def __init__(
        self, manifest: Manifest, handle: ctypes.CDLL, shortcut: type | None = None
    ) -> None:
        self._manifest, self._handle, self._shortcut = manifest, handle, shortcut
        self._functions: dict[str, NativeFunction] = {}
        for each in manifest.functions:
            self._functions[each.name] = self._function(each)
        for each in manifest.functions:
            self._functions.setdefault(each.base_name or each.name, self._functions[each.name])
        if file := manifest.build.get("weights"):
            try:
                self.load_weights(manifest.library.parent / file)
            except CallError:  # A graph can say so when it is called, but a nest would abort.
                if not all(each.is_graph for each in manifest.functions):
                    raise
        free = [x for x in self._functions if x in _YIELDING or not hasattr(self, x)]
        vars(self).update({name: self._functions[name] for name in free})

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

    def target(self) -> str:
        """The version of a portable library that runs here, or else the CPU that it is for."""
        if "target" not in self._manifest.build:
            return str(self._manifest.build.get("cpu", ""))
        native = self._symbol(self._manifest.build["target"])
        native.restype = ctypes.c_char_p
        return str(native().decode())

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
        handle, free = self._handle, free and self._symbol(free)
        kind: type
        if "state" in signature.own:
            kind, *arguments = StatefulFunction, self._symbol, handle, free
        elif "conditions" in signature.own:
            kind, *arguments = OpenGraphFunction, symbol, handle, free
        else:
            kind, *arguments = GraphFunction if signature.is_graph else NestFunction, symbol, handle
        function: NativeFunction = with_shortcut(kind, self._shortcut)(signature, *arguments)
        return function

    def _lacks(self, name: str) -> str:
        known = ", ".join(itertools.islice(reversed(self._functions), 10))
        return f"the package has no function {name!r}; it has {known}"

    def _symbol(self, name: str) -> Any:
        if sys.platform == "win32":
            return self._handle[name]
        try:
            # The usual look-up makes a reference cycle, which would put off unloading.
            address = _ctypes.dlsym(self._handle._handle, name)
        except OSError:
            where = str(self._manifest.library)
            raise InputError(f"it lacks '{name}', which its HAT file lists", where) from None
        return ctypes.CFUNCTYPE(None)(address)


def open_installed(manifest: Manifest) -> Library:
    """For bindings, which have any C extension beside the library."""
    handle, extension = ctypes.CDLL(str(manifest.library)), manifest.library.with_name(EXTENSION)
    return Library(manifest, handle, import_shortcut(extension) if extension.exists() else None)
