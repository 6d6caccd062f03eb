"""The keys of a model's random operators. Each node has a new one at each call and each step."""

import hashlib
import struct
from collections.abc import Sequence

from milliner import es
from milliner.dialects.es import ops
from milliner.dialects.es.emitter import Emitter
from milliner.es import Tensor


class RandomKeys:
    def __init__(self, emitter: Emitter) -> None:
        self._state = emitter.apply(ops.RandomState)  # Read once, outside any branch or loop.

    def key(self, path: Sequence[int], steps: Sequence[Tensor], seed: float | None) -> Tensor:
        """For the node at `path`. Its own `seed` takes the place of the path and the package's."""
        package_seed, call = self._state
        if seed is None:
            digest = hashlib.sha256(repr(tuple(path)).encode()).digest()
            key = es.Threefry(package_seed, int.from_bytes(digest[:8], "little"))
        else:
            key = call.builder.constant(int.from_bytes(struct.pack("<d", seed), "little"), "uint64")
        for counter in call, *steps:
            key = es.Threefry(key, counter.astype("uint64"))
        return key
