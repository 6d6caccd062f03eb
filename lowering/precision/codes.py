"""Choosing the integers and scales that stand for float32 weights."""

import numpy as np

from milliner.dialects.es.ops.quantization import packed
from milliner.dialects.es.quantizing import GREATEST_CODE, LEAST_SCALE, SAFE_PAIR
from milliner.dialects.es.types import Array

BLOCK = 32
ZERO_OF_4_BITS = 8

# Where a block's largest weight may land. The codes end at -8, so the last of these clip it.
_REACHES = (-7.0, -7.5, -8.0, -8.5, -9.0)
_BLOCKS_AT_ONCE = 2048  # So many stay in the cache throughout the search.


def in_8_bits(
    weights: Array, shared: tuple[int, ...], are_filters: bool = False
) -> tuple[Array, Array]:
    """Symmetric int8 codes, and scales that are the same along the axes `shared`.

    Neighbours along the first of those stay small enough for the quickest instruction of AVX2.
    """
    peaks = np.maximum(weights.max(shared, keepdims=True), -weights.min(shared, keepdims=True))
    terms = np.moveaxis(weights, shared[0], 0)
    means = np.moveaxis(np.abs(terms[1:] / 2 + terms[:-1] / 2), 0, shared[0])
    room = SAFE_PAIR / 2 - (0.5 if are_filters else 0.25)  # Rounding may take the rest.
    steps = means.max(shared, keepdims=True, initial=0) / np.float32(room)
    steps = np.maximum(np.maximum(peaks / GREATEST_CODE, steps), LEAST_SCALE)
    scales = np.where(peaks > 0, steps, np.float32(1))
    codes = weights / scales
    codes = _balanced(codes) if are_filters else np.rint(codes, out=codes)
    return codes.astype(np.int8, order="C"), scales


def _balanced(filters: Array) -> Array:
    """Round so that the errors cancel in each window, and in each filter.

    Neighbouring pixels are alike and most are positive, so errors that add up shift a channel.
    """
    windows = filters.reshape(*filters.shape[:2], -1).astype(np.float64)
    sums = windows.sum(-1)
    codes = _with_sums(windows, _with_sums(sums, np.rint(sums.sum(-1))))
    return codes.clip(-GREATEST_CODE, GREATEST_CODE).reshape(filters.shape)


def _with_sums(rows: Array, sums: Array) -> Array:
    """The nearest integers that add up to `sums`: those with the largest fractions go up."""
    if rows.shape[-1] == 1:
        return sums[..., None]
    floors = np.floor(rows)
    ranks = np.argsort(floors - rows, kind="stable").argsort()
    raised: Array = ranks < (sums - floors.sum(-1))[..., None]
    return floors + raised


def in_4_bits(rows: Array) -> tuple[Array, Array]:
    """Bytes [..., blocks, BLOCK / 2] and scales [..., blocks, 1], of either sign, for each row."""
    *outer, length = rows.shape
    blocks = np.zeros((*outer, -(-length // BLOCK), BLOCK), np.float32)
    blocks.reshape(*outer, -1)[..., :length] = rows
    flat = blocks.reshape(-1, BLOCK)
    codes, scales = np.empty(flat.shape, np.uint8), np.empty(len(flat), np.float32)
    for start in range(0, len(flat), _BLOCKS_AT_ONCE):
        part = slice(start, start + _BLOCKS_AT_ONCE)
        fitted, scales[part] = _fitted(np.ascontiguousarray(flat[part].T))
        codes[part] = fitted.T + ZERO_OF_4_BITS
    shape = blocks.shape[:-1]
    return packed(codes.reshape(*shape, -1, 2), 4), scales.reshape(*shape, 1)


def _fitted(columns: Array) -> tuple[Array, Array]:
    """For each column, the codes and the scale of least squared error, among a few roundings."""
    least, greatest = columns.min(0), columns.max(0)
    peaks = np.where(-least > greatest, least, greatest)
    unit = columns / np.where(peaks == 0, np.float32(1), peaks)

    def rounded(reach: Array | float) -> Array:
        codes: Array = np.rint(unit * reach)
        return codes.clip(-ZERO_OF_4_BITS, ZERO_OF_4_BITS - 1, out=codes)

    products, squares = np.empty((2, len(_REACHES), len(peaks)), np.float32)
    for number, codes in enumerate(map(rounded, _REACHES)):
        products[number] = np.einsum("ij,ij->j", codes, unit)
        squares[number] = np.einsum("ij,ij->j", codes, codes)
    steps = products / np.maximum(squares, 1)  # The best scale for each set of codes.
    best = (steps * products).argmax(0)
    scales = np.take_along_axis(steps, best[None], 0)[0] * peaks
    return rounded(np.array(_REACHES, np.float32)[best]), scales
