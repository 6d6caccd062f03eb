"""Ensembles of decision trees."""

import math

import numpy as np

from milliner import es
from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.es.types import Array
from milliner.es import Tensor
from milliner.onnx.node import Node, converts
from milliner.onnx.operators.ml import scores
from milliner.onnx.operators.ml.scores import TRANSFORMS, numbers, transformed
from milliner.onnx.operators.ml.tree_tables import Mode, Trees, forest

_AGGREGATES = {"AVERAGE": "add", "SUM": "add", "MIN": "min", "MAX": "max"}
_LEAF = -1
_MODES = {b"LEAF": _LEAF} | {x.name.encode(): x.value for x in Mode if x is not Mode.BRANCH_MEMBER}


@converts("ai.onnx.ml.TreeEnsembleRegressor")
def tree_ensemble_regressor(node: Node) -> Tensor:
    aggregate = node.choice("aggregate_function", *_AGGREGATES)
    y = _aggregated(node, _read_named(node, "target"), node.attribute("n_targets", 0), aggregate)
    y = scores.offset(node, y, "base_values", _floats(node, "base_values"))
    return transformed(y, node.choice("post_transform", *TRANSFORMS)).astype("float32")


@converts("ai.onnx.ml.TreeEnsembleClassifier")
def tree_ensemble_classifier(node: Node) -> list[Tensor]:
    """With two classes, the weights of "class 0" alone are those of the second class."""
    labels, trees = scores.class_labels(node, "classlabels_int64s"), _read_named(node, "class")
    classes, transform = int(labels.shape[0]), node.choice("post_transform", *TRANSFORMS)
    base = _floats(node, "base_values")
    if classes == 2 and len(np.unique(trees.targets)) == 1:
        if trees.targets.any() or len(np.unique(base)) > 1 or "SOFTMAX" in transform:
            raise UnsupportedError("runtimes disagree on this form of one score for two classes")
        is_chance = transform != "LOGISTIC" and trees.weights.min() >= 0
        y = scores.offset(node, _aggregated(node, trees, 1, "SUM"), "base_values", base[:1])
        chosen = (y[:, 0] > is_chance / 2).astype("int64")
        y = scores.both_sides(y, float(is_chance))
    else:
        y = scores.offset(node, _aggregated(node, trees, classes, "SUM"), "base_values", base)
        chosen = scores.best(y)
    return [scores.looked_up(labels, chosen), transformed(y, transform).astype("float32")]


@converts("ai.onnx.ml.TreeEnsemble")
def tree_ensemble(node: Node) -> Tensor:
    aggregate = [*_AGGREGATES][node.choice("aggregate_function", *range(len(_AGGREGATES)))]
    y = _aggregated(node, _read_numbered(node), node.attribute("n_targets", 0), aggregate)
    transform = TRANSFORMS[node.choice("post_transform", *range(len(TRANSFORMS)))]
    return transformed(y, transform).astype(node[0].dtype)


def _aggregated(node: Node, trees: Trees, targets: int, aggregate: str) -> Tensor:
    node.ignore("nodes_hitrates", "nodes_hitrates_as_tensor")
    if not len(trees.roots):
        raise InputError("it has no trees")
    y = forest(scores.rows_of(node[0]), trees, targets, _AGGREGATES[aggregate])
    if aggregate in ("MIN", "MAX"):
        return es.Where(y == (math.inf if aggregate == "MIN" else -math.inf), 0, y)
    return y / len(trees.roots) if aggregate == "AVERAGE" else y


def _floats(node: Node, name: str) -> Array:
    listed, tensor = (numbers(node, each, np.float64) for each in (name, f"{name}_as_tensor"))
    return tensor if tensor.size else listed


def _columns(node: Node, like: Array, *names: str) -> list[Array]:
    """Lists of integers, as long as `like`."""
    columns = [numbers(node, name, np.int64) for name in names]
    for name, column in zip(names, columns, strict=True):
        if len(column) != len(like):
            raise InputError(f"'{name}' has {len(column)} numbers, not {len(like)}")
    return columns


def _takes_nan(node: Node, like: Array) -> Array:
    name = "nodes_missing_value_tracks_true"
    return _columns(node, like, name)[0] != 0 if node.attribute(name) else np.zeros(len(like), bool)


def _read_named(node: Node, prefix: str) -> Trees:
    """The older form: a node has a tree's number and its own, and a tree starts with its root."""
    splits, weights = _floats(node, "nodes_values"), _floats(node, f"{prefix}_weights")
    names = (f"nodes_{x}ids" for x in ("tree", "node", "feature", "truenode", "falsenode"))
    tree, own, features, yes, no = _columns(node, splits, *names)
    names = (f"{prefix}_{x}ids" for x in ("tree", "node", ""))
    leaf_tree, leaf, targets = _columns(node, weights, *names)
    modes = np.array([_MODES.get(x, len(Mode)) for x in node.attribute("nodes_modes", [])])
    if len(modes) != len(splits) or not len(modes) or modes.max() == len(Mode):
        raise InputError("'nodes_modes' must name a comparison, or LEAF, for each node")
    is_test = modes != _LEAF
    links = np.where(is_test, np.cumsum(is_test) - 1, -np.cumsum(~is_test))
    ids = tree + 1j * own  # Complex numbers sort as pairs.
    order = np.argsort(ids)
    if (np.diff(ids[order]) == 0).any():
        raise InputError("two nodes of a tree have one number")

    def link(tree: Array, number: Array) -> Array:
        found = order[np.searchsorted(ids[order], wanted := tree + 1j * number) % len(ids)]
        if (ids[found] != wanted).any():
            raise InputError("it refers to a node that is not in the tree")
        return np.asarray(links[found])

    leaves = ~link(leaf_tree, leaf)
    is_used = leaves >= 0  # Some converters give weights to tests too.
    return Trees(
        links[np.sort(np.unique(tree, return_index=True)[1])],
        *(each[is_test] for each in (features, modes, splits, _takes_nan(node, splits))),
        *(link(tree[is_test], each[is_test]) for each in (yes, no)),
        *(each[is_used] for each in (leaves, targets, weights)),
    )


def _read_numbered(node: Node) -> Trees:
    """The form of opset 5, in which tests and leaves are in two lists."""
    splits, weights = (numbers(node, x, np.float64) for x in ("nodes_splits", "leaf_weights"))
    features, modes = _columns(node, splits, "nodes_featureids", "nodes_modes")
    if ((modes < 0) | (modes >= len(Mode))).any():
        raise InputError(f"'nodes_modes' must be below {len(Mode)}")

    def links(at: Array, is_leaf: Array) -> Array:
        if ((at < 0) | (at >= np.where(is_leaf, len(weights), len(splits)))).any():
            raise InputError("it refers to a node that is not in the tree")
        return np.where(is_leaf, ~at, at)

    roots = numbers(node, "tree_roots", np.int64)
    yes, no = (
        links(*_columns(node, splits, f"nodes_{side}nodeids", f"nodes_{side}leafs"))
        for side in ("true", "false")
    )
    tests = features, modes, splits, _takes_nan(node, splits), yes, no
    (targets,) = _columns(node, weights, "leaf_targetids")
    trees = Trees(links(roots, roots * 0), *tests, np.arange(len(weights)), targets, weights)
    _chain_members(trees, numbers(node, "membership_values", np.float64))
    return trees


def _chain_members(trees: Trees, members: Array) -> None:
    """A test for a set becomes a test for each member in turn. NaN ends each set."""
    (tests,), is_end = np.nonzero(trees.modes == Mode.BRANCH_MEMBER), np.isnan(members)
    if len(members) and not is_end[-1]:
        members, is_end = np.append(members, np.nan), np.append(is_end, True)
    if is_end.sum() != len(tests):
        raise InputError(f"'membership_values' must hold {len(tests)} sets, each ended by NaN")
    owners, count = tests[np.cumsum(is_end) - is_end], len(trees.no)
    starts = count + np.flatnonzero(np.roll(is_end, 1))
    trees.extend(
        owners, members, np.where(is_end, trees.no[owners], count + 1 + np.arange(len(owners)))
    )
    trees.takes_nan[count:] = False
    trees.splits[tests], trees.no[tests] = np.nan, starts
