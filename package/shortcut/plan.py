"""Telling the C extension about a call that has passed its checks. See `shortcut.c`."""

import ctypes
import struct
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

import numpy as np

from milliner.package.converters import Given, Layout, limits_of
from milliner.package.manifest import Argument, Signature

EXTENSION = "_shortcut.abi3.so"

_MOST_WORDS, _MOST_FLOATS = 256, 8
_WORD_REGISTERS = 8  # Past these, Apple packs narrow integers where others give each a word.
_ARRAY, _ELEMENT, _INTEGER, _FLOAT, _DOUBLE, _STATE = range(6)
_FLOAT_KINDS = {"float": _FLOAT, "double": _DOUBLE}
_ALIGNED, _WRITEABLE = 0x100, 0x400  # NumPy's flags.


def import_shortcut(file: Path) -> type | None:
    """The extension's class, unless this Python has no stable ABI."""
    if sys.implementation.name != "cpython" or "t" in sys.abiflags:
        return None
    spec = spec_from_file_location("_shortcut", file)
    assert spec
    shortcut: type = module_from_spec(spec).Shortcut
    return shortcut


@cache
def with_shortcut(kind: type, shortcut: type | None) -> type:
    """A kind of function whose calls go to the extension first, with no Python frame between."""
    if shortcut is None:
        return kind
    return type(kind.__name__, (shortcut, kind), {"__module__": kind.__module__})


def plan_for(
    signature: Signature,
    given: Given,
    sizes: Mapping[str, int],
    layouts: Mapping[str, Layout],
    symbols: tuple[Any, Any],
) -> tuple[Any, ...] | None:
    """As `read_plan` takes it, or None if the extension cannot make this call.

    `sizes` has the arguments that the shapes fix, and `layouts` a graph's outputs, by C name.
    `symbols` are the function and its `free`.
    """
    if not signature.is_graph and signature.result != "void":
        return None
    inputs: list[Any] = [None] * len(given.everything)
    names = [None] * len(given.values) + [*given.named]
    words, floats, outputs = list[int](), 0, []
    for argument in signature.arguments:
        is_float = not argument.pointers and argument.element in _FLOAT_KINDS
        slot = floats if is_float else len(words)
        if (place := given.places.get(argument.name)) is not None:
            value = given.everything[place]
            if not (facts := _input(argument, slot, value, sizes.get(argument.name))):
                return None
            inputs[place] = names[place], type(value), *facts
        elif argument.name in layouts:
            shape, dtype = layouts[argument.name]
            axes = _packed([-1 if size is None else size for size in shape])
            outputs.append((slot, len(shape), dtype.itemsize, None in shape, dtype, axes))
        floats += is_float
        words += [sizes.get(argument.name, 0)] * (not is_float)
    if len(words) > _MOST_WORDS or floats > _MOST_FLOATS:
        return None
    addresses = (ctypes.c_void_p.from_buffer(each).value if each else 0 for each in symbols)
    counts = len(given.values), len(words)
    return *addresses, signature.is_graph, *counts, _packed(words), (*inputs,), (*outputs,)


def _input(argument: Argument, slot: int, value: Any, size: int | None) -> tuple[Any, ...] | None:
    def described(
        kind: int, limits: tuple[int, int] = (0, 0), detail: object = None
    ) -> tuple[Any, ...]:
        return kind, slot, 0, 0, *limits, 0, detail, b""

    if argument.pointers:
        if size is not None:  # What it holds must be checked in each call.
            return None
        if isinstance(value, np.generic):
            return None if argument.offset else described(_ELEMENT)
        if not isinstance(value, np.ndarray):
            return described(_STATE, detail=value._handle[0])
        flags, offset = _ALIGNED | _WRITEABLE * argument.written, argument.offset * value.itemsize
        axes = _packed([*value.shape, *value.strides])
        return _ARRAY, slot, value.ndim, flags, 0, 0, offset, value.dtype, axes
    if not isinstance(value, int | float | np.generic) or argument.element.endswith("float16_t"):
        return None
    if argument.element in _FLOAT_KINDS:
        return described(_FLOAT_KINDS[argument.element])
    if slot >= _WORD_REGISTERS and argument.dtype.itemsize < 8:
        return None
    low, high = limits_of(argument.dtype) if size is None else (size, size)
    return described(_INTEGER, (low, min(high, 2**63 - 1)))


def _packed(numbers: Sequence[int]) -> bytes:
    return struct.pack(f"{len(numbers)}q", *numbers)
