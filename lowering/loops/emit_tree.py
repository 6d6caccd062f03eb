"""Builds a loop tree as `scf` loops and branches."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.facts import Facts
from milliner.dialects.analysis.index import Atom, Index, emit_extremum
from milliner.dialects.attributes import encode
from milliner.dialects.navigate import enclosing, users
from milliner.dialects.nest import marks, ops
from milliner.dialects.nest.accesses import LOAD, STORE, accesses_of, buffer_name
from milliner.dialects.nest.loop_tree import (
    Caching,
    Clearing,
    For,
    Guard,
    Keeping,
    Loop,
    Statement,
    Tree,
    Window,
    scan,
)
from milliner.dialects.nest.number import Number
from milliner.dialects.nest.scf import emit_condition, emit_loop
from milliner.dialects.nest.spaces import Longest
from milliner.dialects.program import machine_of
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.loops.buffers import plan_sweep, redirect, temporary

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
            case Keeping(window, body):
                origin = [Index() if n == window.folded else x for n, x in enumerate(window.origin)]
                bound = replace(window, origin=bind(origin))
                with _standing_in(bound):
                    emit_tree(body, leaf, counters)
            case Clearing(window):
                clear(window.buffer, bind(window.origin), window.shape)
            case Statement():
                leaf(node, [index.emit() for index in bind(node.indices)])


def clear(
    buffer: ir.Value, origin: Sequence[Index], shape: Sequence[Index], *, unroll: bool = False
) -> None:
    """Store zeros in a box."""
    loops = tuple(map(Loop, shape))
    plan_sweep(loops, unroll=unroll)
    zero = Number.constant(0, ScalarType.from_mlir(buffer.type.element_type))
    sweep = Statement(loops, tuple(x + loop.index for x, loop in zip(origin, loops, strict=True)))
    emit_tree(scan(loops, [sweep], Facts()), lambda _, point: zero.store(buffer, point))


@contextmanager
def _standing_in(window: Window) -> Iterator[None]:
    """What is built meanwhile uses a buffer for the window, in place of the whole temporary."""
    whole, shape = window.buffer, list(window.shape)
    dtype = ScalarType.from_mlir(whole.type.element_type)
    if (
        shape
        and shape[-1].is_constant
        and shape[-1] != Index(1)
        and window.folded != len(shape) - 1
    ):
        shape[-1] += -shape[-1].constant % machine_of(whole.owner).lanes(dtype.bytes)
    part = temporary(shape, dtype.in_memory, window.zeroed)
    part.owner.attributes[marks.NAME] = encode(buffer_name(whole))
    yield
    built = [x for x in users(whole) if enclosing(x, ops.Schedule.NAME) is None]
    found = [access for x in built if x.name in (LOAD, STORE) for access in accesses_of(x)]
    positions = [[at - x for at, x in zip(a.subscripts, window.origin, strict=True)] for a in found]
    for position in positions:
        if window.folded is not None:
            position[window.folded] %= shape[window.folded].constant
    redirect(found, part, positions, dtype, dtype)


def _longest_in(index: Index) -> dict[Atom, Index]:
    def value(atom: Longest) -> Index:
        extents = [extent.substitute(_longest_in(extent)) for extent in atom.extents]
        return Index.variable(emit_extremum(extents, "max"))

    return {atom: value(atom) for atom in index.variables() if isinstance(atom, Longest)}
