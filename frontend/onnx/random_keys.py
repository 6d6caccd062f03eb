"""The keys of a model's random operators. Each node has a new one at each call and each step."""

import hashlib
from collections.abc import Sequence

import numpy as np

from milliner.dialects.es import ops
from milliner.dialects.es.emitter import Emitter
from milliner.es import Tensor


def scrambled(key: Tensor, counter: Tensor | int) -> Tensor:
    """64 random bits for each counter."""
    return key.emitter.apply(ops.Threefry, a=key, b=counter)


class RandomKeys:
    def __init__(self, emitter: Emitter) -> None:
        self._state = emitter.apply(ops.RandomState)  # Read once, outside any branch or loop.

    def key(self, path: Sequence[int], steps: Sequence[Tensor], seed: float | None) -> Tensor:
        """For the node at `path`. Its own `seed` takes the place of the path and the package's."""
        package_seed, call = self._state
        if seed is None:
            digest = hashlib.sha256(repr(tuple(path)).encode()).digest()
            key = scrambled(package_seed, int.from_bytes(digest[:7], "little"))
        else:
            key = call.builder.constant(np.array(seed, np.float64).view(np.uint64))
        for counter in call, *steps:
            key = scrambled(key, counter.astype("uint64"))
        return key
