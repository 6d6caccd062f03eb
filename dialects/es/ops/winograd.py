"""A 3x3 convolution by Winograd's minimal filtering, as `es-use-winograd` rewrites one."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from mlir.ir import Value

from milliner.dialects.errors import InputError
from milliner.dialects.es.numerics import wide
from milliner.dialects.es.ops.base import TensorOp
from milliner.dialects.es.shapes import Shape, alike
from milliner.dialects.es.types import FLOATS, TENSOR, Array, shape_of
from milliner.dialects.kit import op, operand
from milliner.dialects.size import Dim, always, ceil_divide

TAPS = 3
# Where the polynomials are evaluated, for each tile size. Points near one lose the fewest digits.
POINTS = {2: (0, 1, -1), 4: (0, 0.625, -0.625, 1.5, -1.5)}


class Transforms(NamedTuple):
    """Along one axis, a tile of results is `output @ ((filter @ taps) * (input @ patch))`."""

    input: Array
    filter: Array
    output: Array


@cache
def transforms(tile: int) -> Transforms:
    """Toom-Cook's matrices, with infinity as the last point."""
    points = POINTS[tile]

    def powers(count: int) -> Array:
        return np.vstack(
            [np.vander(np.array(points, float), count, increasing=True), np.eye(count)[-1]]
        )

    basis = np.zeros((len(points) + 1,) * 2)
    for row in range(len(basis)):
        coefficients = np.poly([point for n, point in enumerate(points) if n != row])[::-1]
        basis[row, : len(coefficients)] = coefficients
    scales = np.diag(basis @ powers(len(basis)).T)
    return Transforms(basis, powers(TAPS) / scales[:, None], powers(tile).T)


@op("es")
class WinogradConv(TensorOp):
    """The first `size` rows and columns of a 3x3 convolution of `x`, which covers whole tiles.

    `u` holds the transformed filters: [tile + 2, tile + 2, channels, filters].
    """

    TAKES = FLOATS

    x: Value = operand(TENSOR)
    u: Value = operand(TENSOR)
    size: Sequence[Dim]

    @property
    def tile(self) -> int:
        return int(shape_of(self.u)[0]) - TAPS + 1

    @property
    def tiles(self) -> list[Dim]:
        return [ceil_divide(length, self.tile) for length in self.size]

    def result_shape(self) -> Shape:
        x, u = shape_of(self.x), shape_of(self.u)
        if (
            len(u) != 4
            or u[0] != u[1]
            or self.tile not in POINTS
            or len(self.size) != 2
            or any(always(-length) for length in self.size)
        ):
            raise InputError("takes filters for tiles of 2 or 4, and a positive height and width")
        needed = (*x[:1], u[2], *(count * self.tile + TAPS - 1 for count in self.tiles))
        alike(lambda: f"'x' must have the shape {needed}, not {x}", x, needed)
        return x[0], u[3], *self.size

    def evaluate(self, x: Array, u: Array) -> Any:
        (before, _, after), (height, width) = transforms(self.tile), self.size
        windows = np.lib.stride_tricks.sliding_window_view(wide(x), u.shape[:2], axis=(2, 3))
        patches = before @ windows[:, :, :: self.tile, :: self.tile] @ before.T
        tiles = after @ np.einsum("nchwij,ijcm->nmhwij", patches, wide(u), optimize=True) @ after.T
        whole = tiles.swapaxes(3, 4).reshape(*tiles.shape[:2], *(n * self.tile for n in self.tiles))
        return whole[:, :, :height, :width]
