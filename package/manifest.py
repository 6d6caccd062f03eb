"""Reading a HAT file, whichever tool wrote it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.text import decode
from milliner.package.formula import spelled

# Of what Milliner keeps under `auxiliary`. Only open sizes need the second, and states the third.
FORMAT_VERSION = 3

_HELPERS = "shapes", "state"  # Kinds of function that serve a graph.
_DTYPES = {
    "bool": "bool",
    "float": "float32",
    "double": "float64",
    "float16_t": "float16",
    **{f"{u}int{bits}_t": f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)},
}


class Argument(NamedTuple):
    name: str  # As in C, and as shapes have it.
    source_name: str
    element: str  # A C type.
    usage: str
    pointers: int  # 0 by value, 1 for an array or a written scalar, 2 if the callee allocates.
    is_array: bool
    written: bool
    shape: tuple[int | str, ...]
    strides: tuple[int, ...] | None  # In elements; None if dense with sizes known only in a call.
    column_major: bool
    offset: int

    @property
    def dtype(self) -> np.dtype[Any]:
        if self.element not in (*_DTYPES, "bfloat16_t"):
            raise UnsupportedError(f"the type {self.element!r} of '{self.name}' is not supported")
        return dtype_named(self.element)

    def __str__(self) -> str:
        shape = f"[{', '.join(map(str, self.shape))}]" if self.is_array else ""
        return f"{self.source_name}: {_DTYPES.get(self.element, self.element)}{shape}"


class Signature(NamedTuple):
    name: str
    base_name: str
    is_graph: bool
    arguments: tuple[Argument, ...]
    result: str  # A C type.
    scratch_bytes: int
    auxiliary: dict[str, Any]

    @property
    def own(self) -> dict[str, Any]:
        """What Milliner wrote beside HAT's own entries."""
        table: dict[str, Any] = self.auxiliary.get("milliner", {})
        return table

    @property
    def required(self) -> list[Argument]:
        """A nest's arguments, without the sizes that its arrays give."""
        named = {size for each in self.arguments for size in each.shape}
        return [each for each in self.arguments if each.pointers or each.name not in named]

    def __str__(self) -> str:
        if not self.is_graph:
            return f"{self.name}({', '.join(map(str, self.arguments))})"
        inputs, outputs = (
            ", ".join(str(each) for each in self.arguments if each.usage == usage and each.is_array)
            for usage in ("input", "output")
        )
        inputs = ", ".join(filter(None, ["state" * ("state" in self.own), inputs]))
        return f"{self.name}({inputs}) -> ({outputs})"


class Manifest(NamedTuple):
    library: Path
    functions: tuple[Signature, ...]
    os: str
    architecture: str
    extensions: tuple[str, ...]
    description: dict[str, Any]
    compiler: str
    build: dict[str, Any]  # Empty if another tool wrote the package.

    @staticmethod
    def read(path: Path) -> Manifest:
        import tomllib  # Bindings have theirs as Python, and so start sooner.

        try:
            return _manifest(tomllib.loads(decode(path.read_bytes(), str(path))), path)
        except InputError as error:
            raise InputError(f"this is not a HAT file: {error.message}", error.where) from None
        except OSError as error:
            raise InputError(f"cannot read it: {error.strerror}", str(path)) from None
        except KeyError as error:
            raise InputError(f"this is not a HAT file: it lacks {error}", str(path)) from None
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise InputError(f"this is not a HAT file: {error}", str(path)) from None


def dtype_named(element: str) -> np.dtype[Any]:
    """By its name in C."""
    if element == "bfloat16_t":
        from ml_dtypes import bfloat16

        dtype: np.dtype[Any] = np.dtype(bfloat16)
        return dtype
    return np.dtype(_DTYPES[element])


def dense_strides(shape: Sequence[int], column_major: bool) -> list[int]:
    return [math.prod(shape[:n] if column_major else shape[n + 1 :]) for n in range(len(shape))]


def _manifest(tables: dict[str, Any], path: Path) -> Manifest:
    build = tables["dependencies"].get("auxiliary", {}).get("milliner", {})
    if build.get("format", FORMAT_VERSION) > FORMAT_VERSION:
        raise UnsupportedError(
            f"package format {build['format']} needs a newer Milliner", str(path)
        )
    required, signatures = (
        tables["target"]["required"],
        map(_signature, tables["functions"].values()),
    )
    return Manifest(
        library=path.parent / tables["dependencies"]["link_target"],
        functions=tuple(each for each in signatures if each.own.get("kind") not in _HELPERS),
        os=required["os"],
        architecture=required["CPU"]["architecture"],
        extensions=tuple(required["CPU"]["extensions"]),
        description=tables["description"],
        compiler=tables.get("compiled_with", {}).get("compiler", ""),
        build=build,
    )


def _signature(entry: dict[str, Any]) -> Signature:
    name, auxiliary = entry["name"], entry.get("auxiliary", {})
    own = auxiliary.get("milliner", {})
    stem, _, suffix = name.rpartition("_")
    hashed = len(suffix) >= 8 and set(suffix) <= set("0123456789abcdef")
    return Signature(
        name=name,
        base_name=own.get("base_name", stem if hashed else ""),
        is_graph=own.get("kind") == "graph",
        arguments=tuple(_argument(n, each, own) for n, each in enumerate(entry["arguments"])),
        result=entry["return"]["declared_type"],
        scratch_bytes=own.get("scratch_bytes", 0),
        auxiliary=auxiliary,
    )


def _argument(position: int, entry: dict[str, Any], own: dict[str, Any]) -> Argument:
    name, declared = entry["name"] or f"arg{position}", entry["declared_type"]
    shape: tuple[int | str, ...] = ()
    strides = own.get("strides", {}).get(name)
    if entry["logical_type"] == "affine_array":
        shape, strides = tuple(map(int, entry["shape"])), entry["affine_map"]
        if len(shape) != len(strides) and shape:
            raise ValueError(f"'{name}' needs a stride for each axis")
    elif name in own.get("shapes", ()):
        shape = tuple(x if isinstance(x, int) else spelled(x) for x in own["shapes"][name])
    elif entry["logical_type"] == "runtime_array":
        sizes = (size.strip() for size in entry["size"].split("*"))
        shape = tuple(int(size) if size.isdecimal() else size for size in sizes)
    return Argument(
        name=name,
        source_name=own.get("source_names", {}).get(name, name),
        element=declared.replace("*", "").replace("const ", "").strip(),
        usage=entry["usage"],
        pointers=declared.count("*"),
        is_array=entry["logical_type"] != "element",
        written=entry["usage"] != "input" or name in own.get("written", ()),
        shape=shape,
        strides=None if strides is None else tuple(map(int, strides[: len(shape)])),
        column_major=name in own.get("column_major", ()),
        offset=own.get("offsets", {}).get(name, 0),
    )
