"""What random operators are made of: a counter-based generator, and the state that keys it."""

from typing import Any, TypeVar

import numpy as np

from milliner.dialects.es.ops.base import TensorOp
from milliner.dialects.es.ops.binary import Binary
from milliner.dialects.es.shapes import Shape
from milliner.dialects.es.types import Array, DTypes
from milliner.dialects.kit import op
from milliner.dialects.scalar_type import ScalarType

_Word = TypeVar("_Word", bound=Any)

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_PARITY = 0x1BD11BDA


def threefry(key: tuple[_Word, _Word], counter: tuple[_Word, _Word]) -> tuple[_Word, _Word]:
    """Threefry-2x32 with 20 rounds, on any kind of unsigned 32-bit word."""
    keys = *key, key[0] ^ key[1] ^ _PARITY
    x, y = counter[0] + keys[0], counter[1] + keys[1]
    for block in range(1, 6):
        for bits in _ROTATIONS[(block - 1) % 2]:
            x = x + y
            y = (y << bits | y >> 32 - bits) ^ x
        x, y = x + keys[block % 3], y + keys[(block + 1) % 3] + block
    return x, y


@op("es")
class Threefry(Binary):
    """The random bits for the key `a` and the counter `b`. Each is two words, the first lowest."""

    TAKES = DTypes("uint64", frozenset([ScalarType.uint64]))

    def evaluate(self, a: Array, b: Array) -> Any:
        key, counter = ((x.astype(np.uint32), (x >> 32).astype(np.uint32)) for x in (a, b))
        low, high = threefry(key, counter)
        return low.astype(np.uint64) | high.astype(np.uint64) << 32


@op("es", "random_state")
class RandomState(TensorOp):
    """The package's seed, and how many calls have read it since it was set.

    Evaluation gives those of a package's first call.
    """

    def result_shape(self) -> Shape:
        return (2,)

    def result_dtype(self) -> ScalarType:
        return ScalarType.uint64

    def evaluate(self) -> Array:
        return np.zeros(2, np.uint64)
