"""Turns decision trees into the tables of `es.forest`.

Features become integer keys in the order of the floats. The key of NaN is the greatest, and so, as
integers wrap around, lies next to both infinities. Every test is then one range of keys.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from milliner import es
from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.es import ops
from milliner.dialects.es.ops.forest import REDUCTIONS
from milliner.dialects.es.types import Array
from milliner.es import Tensor

MAX_DEPTH = 4096
MAX_WEIGHTS = 2**30
_SIDE_BY_SIDE = 8  # Enough walks to hide the latency of a step, and few enough for the registers.


class Mode(IntEnum):
    BRANCH_LEQ = 0
    BRANCH_LT = 1
    BRANCH_GTE = 2
    BRANCH_GT = 3
    BRANCH_EQ = 4
    BRANCH_NEQ = 5
    BRANCH_MEMBER = 6


@dataclass
class Trees:
    """In `roots`, `yes` and `no`, a number `~n` below zero is the leaf `n`."""

    roots: Array
    # For each test:
    features: Array
    modes: Array
    splits: Array
    takes_nan: Array
    yes: Array
    no: Array
    # For each weight, of which a leaf may have any number:
    leaves: Array
    targets: Array
    weights: Array

    def extend(self, tests: Array, splits: Array, no: Array) -> None:
        """Add copies of `tests` that look for `splits`, and go on to `no`."""
        for name in ("features", "modes", "takes_nan", "yes"):
            setattr(self, name, np.concatenate([x := getattr(self, name), x[tests]]))
        self.splits, self.no = np.concatenate([self.splits, splits]), np.concatenate([self.no, no])


def forest(x: Tensor, trees: Trees, targets: int, reduction: str) -> Tensor:
    """[rows, targets]. A target that no tree has a weight for is the reduction's identity."""
    features = int(x.shape[1])
    for name, used, count in (
        ("feature", trees.features, features),
        ("target", trees.targets, targets),
    ):
        if ((used < 0) | (used >= count)).any() or count < 1:
            raise InputError(f"a {name}'s number is not below {count}")
    dtype = x.dtype.numpy
    if not np.array_equal(trees.splits.astype(dtype), trees.splits, equal_nan=True):
        x = x.astype("float64")
    keys, leaves = _keys(x), int(max(~_links(trees).min(), trees.leaves.max(initial=0))) + 1
    tests = _ranges(trees, x.dtype.numpy, keys.dtype.numpy)
    depths, least, most = _survey(trees, leaves, targets)
    is_narrow = bool((least >= most).all())  # As in boosting, where a tree is for one class.
    if (leaves + 1) * (width := 1 if is_narrow else targets) > MAX_WEIGHTS:
        raise UnsupportedError("its leaves are past the limit of 2**30 weights")
    combine, identity = REDUCTIONS[reduction]
    weights = np.full((leaves + 1, width), identity, dtype)
    combine.at(
        weights, (trees.leaves, trees.targets * (not is_narrow)), trees.weights.astype(dtype)
    )
    side_by_side = min(_SIDE_BY_SIDE, len(trees.roots))
    spare = (0, -len(trees.roots) % side_by_side)
    roots = np.pad(trees.roots, spare, constant_values=~leaves)
    firsts = np.maximum(most, 0) * is_narrow
    listed = np.stack([np.arange(len(roots)), np.pad(depths, spare), np.pad(firsts, spare)], 1)
    return x.emitter.apply(
        ops.Forest,
        keys=keys,
        nodes=x.builder.constant(_nodes(trees, roots, tests)),
        trees=x.builder.constant(listed.astype(np.int32).reshape(-1, side_by_side, 3)),
        leaves=x.builder.constant(weights),
        targets=targets,
        reduction=reduction,
    )


def _links(trees: Trees) -> Array:
    return np.concatenate([trees.roots, trees.yes, trees.no])


def _keys(x: Tensor) -> Tensor:
    bits = es.Bitcast(x, f"int{8 * x.dtype.bytes}")
    limits = np.iinfo(bits.dtype.numpy)
    return es.Where(x != x, limits.max, es.Where(bits < 0, limits.min - bits, bits))


def _ranges(trees: Trees, floats: np.dtype[Any], integers: np.dtype[Any]) -> Array:
    """The column, `low` and `span` of each test. `trees` changes so that within them is `yes`."""

    def key(x: Array) -> Array:
        bits = x.astype(floats).view(integers)
        return np.where(bits < 0, unused - bits, bits)

    unused, nan = np.array([np.iinfo(integers).min, np.iinfo(integers).max], integers)[:, None]
    is_opposite = np.isin(trees.modes, [Mode.BRANCH_GTE, Mode.BRANCH_GT, Mode.BRANCH_NEQ])
    trees.yes, trees.no = np.where(is_opposite, [trees.no, trees.yes], [trees.yes, trees.no])
    trees.takes_nan = trees.takes_nan ^ is_opposite
    count, is_point = len(trees.no), trees.modes >= Mode.BRANCH_EQ
    is_strict = np.isin(trees.modes, [Mode.BRANCH_LT, Mode.BRANCH_GTE])
    no_number = np.where(is_opposite & ~is_point, nan - 1, unused)
    high = np.where(np.isnan(trees.splits), no_number, key(trees.splits) - is_strict)
    low = np.where(is_point, high, np.where(trees.takes_nan, nan, unused))
    (twice,) = np.nonzero(is_point & trees.takes_nan)  # One number or NaN is two ranges.
    trees.extend(twice, trees.splits[twice], trees.no[twice])
    trees.no[twice] = count + np.arange(len(twice))
    low, high = (np.concatenate([each, np.repeat(nan, len(twice))]) for each in (low, high))
    return np.stack([trees.features.astype(integers), low, high - low], 1)


def _survey(trees: Trees, leaves: int, targets: int) -> Array:
    """The depth of each tree, and its least and greatest target."""
    count = len(trees.no)
    found = np.tile([[0], [targets], [-1]], count + leaves)  # The leaves count from the end.
    np.minimum.at(found[1], ~trees.leaves, trees.targets)
    np.maximum.at(found[2], ~trees.leaves, trees.targets)
    is_done, pending = np.arange(count + leaves) >= count, np.arange(count)
    for _ in range(MAX_DEPTH + 1):
        if not len(pending):
            return found[:, trees.roots]
        is_ready = is_done[trees.yes[pending]] & is_done[trees.no[pending]]
        if not is_ready.any():
            raise InputError("a tree leads back to one of its own nodes")
        ready, pending = pending[is_ready], pending[~is_ready]
        below = found[:, [trees.yes[ready], trees.no[ready]]]
        found[:, ready] = below[0].max(0) + 1, below[1].min(0), below[2].max(0)
        is_done[ready] = True
    raise UnsupportedError(f"a tree is past the limit of {MAX_DEPTH} tests deep")


def _nodes(trees: Trees, roots: Array, tests: Array) -> Array:
    """The roots, and then side by side the two nodes that each test leads to."""
    links = np.concatenate([roots, np.stack([trees.no, trees.yes], 1).ravel()])
    nodes = np.stack(np.broadcast_arrays(0, ~links, -1, np.arange(len(links)) - 1), 1)
    inner = links[links >= 0]
    nodes[links >= 0] = np.column_stack([tests[inner], len(roots) + 2 * inner])
    return nodes.astype(tests.dtype)
