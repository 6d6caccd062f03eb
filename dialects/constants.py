"""Constant data. Small arrays sit in the IR; it names large ones by a hash of their bytes."""

import hashlib
import math
import re
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
from mlir import ir
from numpy.typing import NDArray

from milliner.dialects import spilling
from milliner.dialects.errors import InputError
from milliner.dialects.scalar_type import ScalarType

INLINE_ELEMENTS = 64
DIGEST = "milliner.digest"  # On the LLVM global that stands for a large constant.

_HASHED = re.compile("[0-9a-f]{32}")


class ConstantStore:
    """The bytes of large constants, by digest. Those it lacks are mapped from `folder`."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        self.has_grown = False  # Since `keep_only`, which is costly to prepare.
        self._bytes: dict[str, NDArray[np.uint8]] = {}

    def add(self, array: NDArray[Any]) -> str:
        """Keep `array`, which nobody may write to afterwards, and return its digest."""
        data = spilling.contiguous(array).reshape(-1).view(np.uint8)
        digest = _digest_of(data)
        if digest not in self._bytes:
            self._bytes[digest] = spilling.kept(digest, data)
        self.has_grown = True
        return digest

    def __getitem__(self, digest: str) -> NDArray[np.uint8]:
        if digest not in self._bytes:
            path = self.folder / f"{digest}.bin" if self.folder and digest.isalnum() else None
            if path is None or not path.is_file():
                raise InputError(f"the constant {digest} is missing: keep {path or 'its file'}")
            self._bytes[digest] = _mapped(path)
        spilling.release_pages()
        return self._bytes[digest]

    def share(self, other: "ConstantStore", digests: Iterable[str]) -> None:
        self._bytes.update({digest: other[digest] for digest in digests})

    def keep_only(self, digests: Iterable[str]) -> None:
        self._bytes = {digest: self._bytes[digest] for digest in digests if digest in self._bytes}
        self.has_grown = False


def _mapped(path: Path) -> NDArray[np.uint8]:
    """Map a file, and check its contents if its name is a digest."""
    data = np.memmap(path, np.uint8, "r") if path.stat().st_size else np.empty(0, np.uint8)
    if _HASHED.fullmatch(path.stem) and _digest_of(data) != path.stem:
        advice = "delete it and save the IR again, or rename it if the change is meant"
        raise InputError(f"this constant no longer matches its digest: {advice}", str(path))
    return data


def true_digest(name: str, data: NDArray[np.uint8]) -> str:
    """A constant's name, unless that is one that a user gave its file."""
    return name if _HASHED.fullmatch(name) else _digest_of(data)


def _digest_of(data: NDArray[np.uint8]) -> str:
    return hashlib.sha256(data.data).hexdigest()[:32]


active_store: ContextVar[ConstantStore] = ContextVar("active_store")


def constant_attribute(array: NDArray[Any]) -> ir.Attribute:
    """The `value` of an `es.constant` or `nest.constant`: the elements, or their digest."""
    dtype = ScalarType.from_numpy(array.dtype)
    if array.size > INLINE_ELEMENTS:
        return ir.StringAttr.get(active_store.get().add(array))
    if dtype is ScalarType.bfloat16:  # The bindings cannot read bf16 elements back.
        array = array.view(np.uint16)
    return ir.DenseElementsAttr.get(np.array(array, order="C"), signless=not dtype.is_unsigned)


def constant_array(value: ir.Attribute, shape: Sequence[int], dtype: ScalarType) -> NDArray[Any]:
    """Undo `constant_attribute`. The array is read-only."""
    if isinstance(value, ir.StringAttr):
        data = active_store.get()[value.value]
    elif isinstance(value, ir.DenseElementsAttr):
        elements = np.array(value, order="C").reshape(-1)
        if value.is_splat:  # The bindings unpack only the first byte of a splat of bools.
            elements[:] = elements[:1]
        data = elements.view(np.uint8)
    else:
        raise InputError(f"a constant holds dense elements or a digest, not {value}")
    if data.size != math.prod(shape) * dtype.bytes:
        raise InputError(f"{data.size} bytes cannot fill a {dtype.name} array of shape {shape}")
    array = np.asarray(data).view(dtype.numpy).reshape(tuple(shape))
    array.flags.writeable = False
    return array
