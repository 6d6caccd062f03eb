"""Arrays that show when code strays outside them."""

import ctypes
import mmap

import numpy as np

GUARD = 0xA5
_libc = ctypes.CDLL(None)


class Guarded:
    """A copy of some values with a forbidden page against one end and guard bytes at the other."""

    def __init__(self, values, order="C", flush_with_end=True):
        page = mmap.PAGESIZE
        room = (values.nbytes // page + 2) * page
        memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
        for start in (0, page + room):
            assert _libc.mprotect(ctypes.c_void_p(memory.ctypes.data + start), page, 0) == 0
        usable = memory[page : page + room]
        usable[:] = GUARD
        start = room - values.nbytes if flush_with_end else 0
        end = start + values.nbytes
        self._guards = usable[:start], usable[end:]
        self.array = usable[start:end].view(values.dtype).reshape(values.shape, order=order)
        self.array[...] = values

    @property
    def is_intact(self):
        return all((guard == GUARD).all() for guard in self._guards)
