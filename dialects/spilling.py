"""Keeps a large model's constants out of memory.

Past a budget, each new constant moves to a temporary file with no name, and is mapped from there.
Its pages are given up soon after they are read, and the system brings them back on demand.
"""

import ctypes
import mmap
import tempfile
import time
import weakref
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Bytes: TypeAlias = NDArray[np.uint8]

BUDGET_BYTES = 5 * 2**28  # For all the programs of a process.
LEAST_BYTES = 2**18  # A process may have only so many mappings.
PIECE_BYTES = 2**26
_RELEASE_SECONDS = 0.02  # Rules look at constants far more often than they read them.

_libc = ctypes.CDLL(None)
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
_libc.mmap.restype = ctypes.c_ssize_t
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
_libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]

_large: weakref.WeakValueDictionary[str, Bytes] = weakref.WeakValueDictionary()
_mappings: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_last_release = 0.0


def kept(digest: str, data: Bytes) -> Bytes:
    """`data`, or the same bytes where they take less memory."""
    if data.size < LEAST_BYTES:
        return data
    if (earlier := _large.get(digest)) is not None:
        return earlier
    held = (each() for each in _large.valuerefs())
    if data.size + sum(each.size for each in held if each is not None) > BUDGET_BYTES:
        release_pages()
        with suppress(OSError):  # With no room on the disk, memory may still do.
            data = _spilled(data)
    _large[digest] = data
    return data


def release_pages() -> None:
    """Give up what has been read of the constants that are in files."""
    global _last_release
    if _mappings and time.monotonic() > _last_release + _RELEASE_SECONDS:
        for reference in _mappings.valuerefs():
            if (mapping := reference()) is not None:
                _libc.madvise(ctypes.addressof(mapping), len(mapping), mmap.MADV_DONTNEED)
        _last_release = time.monotonic()


def pieces(data: Bytes) -> Iterator[memoryview]:
    """All of `data`, of which little is in memory at once."""
    for start in range(0, data.size, PIECE_BYTES):
        release_pages()
        yield data[start : start + PIECE_BYTES].data


def contiguous(view: NDArray[Any]) -> NDArray[Any]:
    """As NumPy's `ascontiguousarray`, but it reads its source a piece at a time."""
    if view.nbytes <= PIECE_BYTES or view.flags.c_contiguous:
        return np.ascontiguousarray(view)
    copy = np.empty(view.shape, view.dtype)
    axis = max(range(view.ndim), key=lambda axis: view.strides[axis] * (view.shape[axis] > 1))
    source, target = np.moveaxis(view, axis, 0), np.moveaxis(copy, axis, 0)
    step = max(PIECE_BYTES * len(source) // view.nbytes, 1)
    for start in range(0, len(source), step):
        release_pages()
        target[start : start + step] = source[start : start + step]
    return copy


def _spilled(data: Bytes) -> Bytes:
    """Python's own `mmap` would keep a file open for each, of which a process has few."""
    with tempfile.TemporaryFile(prefix="milliner-") as file:
        file.writelines(pieces(data))
        file.flush()
        address = _libc.mmap(None, data.size, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), 0)
    if address == -1:
        return data
    _mappings[address] = mapping = (ctypes.c_uint8 * data.size).from_address(address)
    weakref.finalize(mapping, _libc.munmap, address, data.size).atexit = False
    return np.frombuffer(memoryview(mapping).toreadonly(), np.uint8)
