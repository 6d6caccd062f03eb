"""Notices that weights have changed, without reading them all at each call.

A tensor's version counts changes in place, but not those through `.data` or in inference mode. So
its storage is also marked copy-on-write, and PyTorch clears that mark at any access that may write.
"""

import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch.utils.weak import WeakIdKeyDictionary

from milliner.pytorch.tensors import as_array

_PROBES = 4
_PRIVATE_FILE = re.compile(rb"^(\w+)-(\w+) rw-p \S+ \S+ [1-9]", re.MULTILINE)


@dataclass
class _Record:
    """All who watch one storage share this, since any of them may set its mark again."""

    is_marked: bool = False
    digests: dict[object, bytes] = field(default_factory=dict)  # Since it last lost the mark.
    mapping: object = None  # NumPy's arrays may still point into it.

    def take_over(self, storage: torch.UntypedStorage) -> None:
        """Move a mapped file, as checkpoints are loaded, into memory that can take the mark."""
        if _is_private_file(storage.data_ptr()):
            self.mapping = storage.clone()
            storage._swap_data_ptr_(self.mapping)


_records: dict[object, _Record] = WeakIdKeyDictionary()


class Watch:
    """Remembers the elements that an argument had when a graph took it as a constant."""

    _record: _Record

    def __init__(self, tensor: torch.Tensor) -> None:
        self._digest = self._follow(tensor)

    def still_is(self, tensor: torch.Tensor) -> bool:
        is_untouched = (
            _version(tensor) == self._version
            and (not self._record.is_marked or torch._C._is_cow_tensor(tensor))
            and self._record.digests.get(self._key) == self._digest
            and self._probes.tobytes() == self._probed
        )
        return is_untouched or self._follow(tensor) == self._digest

    def _follow(self, tensor: torch.Tensor) -> bytes:
        """Watch `tensor` from now on. Returns the digest of its elements."""
        self._record = _records.setdefault(tensor.untyped_storage(), _Record())
        if self._record.is_marked and not torch._C._is_cow_tensor(tensor):
            self._record.digests.clear()
        if not _mark(tensor):
            self._record.take_over(tensor.untyped_storage())
        array = as_array(tensor)
        # Memory that PyTorch does not own takes no mark, and NumPy may write to any that it lent.
        flat = array.ravel("K") if array.flags.forc else array[(slice(1),) * array.ndim]
        self._probes = flat[:: max(len(flat) // _PROBES, 1)]
        self._probed, self._version = self._probes.tobytes(), _version(tensor)
        self._key = self._version[0], array.shape, array.strides, array.dtype
        self._record.digests[self._key] = hashlib.sha256(array.ravel().view(np.uint8).data).digest()
        self._record.is_marked = _mark(tensor)
        return self._record.digests[self._key]


def _mark(tensor: torch.Tensor) -> bool:
    """Returns whether it took the mark. With the clone gone, losing it again copies nothing."""
    with suppress(RuntimeError):
        torch._lazy_clone(tensor)
    return bool(torch._C._is_cow_tensor(tensor))


def _is_private_file(address: int) -> bool:
    """Whether it lies in a mapping of a file that no other process can see written."""
    with suppress(OSError):
        ranges = _PRIVATE_FILE.findall(Path("/proc/self/maps").read_bytes())
        return any(int(start, 16) <= address < int(end, 16) for start, end in ranges)
    return False


def _version(tensor: torch.Tensor) -> tuple[int, int]:
    return tensor.const_data_ptr(), 0 if tensor.is_inference() else tensor._version
