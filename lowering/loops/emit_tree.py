"""Builds a loop tree as `scf` loops and branches."""

from collections.abc import Callable, Mapping, Sequence

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.index import Atom, Index, emit_extremum
from milliner.dialects.nest import marks, ops
from milliner.dialects.nest.loop_tree import Caching, For, Guard, Statement, Tree
from milliner.dialects.nest.scf import emit_condition, emit_loop
from milliner.dialects.nest.spaces import Longest

# Builds a statement, given its indices.
Leaf = Callable[[Statement, list[ir.Value]], None]


def emit_tree(nodes: Sequence[Tree], leaf: Leaf, counters: Mapping[Atom, Index] = {}) -> None:
    def bind(indices: Sequence[Index]) -> list[Index]:
        return [index.substitute({**counters, **_longest_in(index)}) for index in indices]

    for node in nodes:
        match node:
            case For(loop, lower, upper, body):
                edges = {marks.UNROLL_BELOW: loop.unroll_below} if loop.unroll_below else {}
                with (
                    loop.location or ir.Location.current,
                    emit_loop(bind(lower), bind(upper), **loop.marks, **edges) as counter,
                ):
                    emit_tree(body, leaf, {**counters, loop: counter})
            case Guard(conditions, body):
                with emit.when(emit_condition(bind(conditions))):
                    emit_tree(body, leaf, counters)
            case Caching(request, depth, body):
                with request.operation.location:
                    copied = ir.DictAttr.get(dict(request.operation.attributes))
                    cached = ops.Cached(request.array, copied, depth, isinstance(request, ops.Pack))
                with emit.inside(cached.body):
                    emit_tree(body, leaf, counters)
            case Statement():
                leaf(node, [index.emit() for index in bind(node.indices)])


def _longest_in(index: Index) -> dict[Atom, Index]:
    def value(atom: Longest) -> Index:
        extents = [extent.substitute(_longest_in(extent)) for extent in atom.extents]
        return Index.variable(emit_extremum(extents, "max"))

    return {atom: value(atom) for atom in index.variables() if isinstance(atom, Longest)}
