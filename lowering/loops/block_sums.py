"""Cuts long float32 sums into blocks, since the error of a running sum grows with its length.

After each block the running sums move into a buffer of totals, and start again from zero. The
error is then that of one block, however many there are.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.facts import Facts
from milliner.dialects.analysis.index import Atom, Index
from milliner.dialects.navigate import ancestors, defining_op, descendants
from milliner.dialects.nest import marks
from milliner.dialects.nest.accesses import LOAD, STORE, Access, accesses
from milliner.dialects.nest.number import Number
from milliner.dialects.nest.scf import ForLoop, emit_loop, strip_mine
from milliner.dialects.program import machine_of
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.passes import module_pass
from milliner.lowering.loops.buffers import temporary
from milliner.lowering.loops.dependence import LoopReduction
from milliner.lowering.loops.footprint import footprint, outside_of, volume
from milliner.lowering.loops.terms import dot_product_in
from milliner.lowering.loops.varying import Varying

# With this many terms in a block, and blocks in a float32 total, a sum is within 160 roundings of
# exact, which is under 1e-5. More blocks get a float64 total.
_BLOCK, _FEW_BLOCKS = 128, 32
# A matrix product runs at the core's peak, and would be slowed by blocks as short as those.
_PRODUCT_BLOCK, _LONG_PRODUCT = 512, 4096
_MAX_TOTALS = 2**18

_FLOAT = ScalarType.float32


@module_pass("nest-block-sums")
def block_sums(module: ir.Operation) -> None:
    """Add up long float32 sums in blocks."""
    for store in descendants(module, STORE):
        if store.operands[0].type != _FLOAT.in_memory or marks.is_precise(store):
            continue
        reduction = LoopReduction.around(store)
        if reduction and reduction.combiner == "arith.addf":
            with store.location:
                _Sum.of(reduction).cut_into_blocks()


@dataclass
class _Sum:
    """`loops` are those around it that could be cut, innermost first."""

    reduction: LoopReduction
    access: Access
    loops: list[ForLoop]
    moving: list[ForLoop]  # Those of `loops` that lead to other elements.

    @staticmethod
    def of(reduction: LoopReduction) -> _Sum:
        (access,) = accesses(reduction.store)
        found = _Sum(reduction, access, [], [])
        needed = set(Facts(access.subscripts).variables())
        for operation in ancestors(reduction.store) if access.is_direct else ():
            if operation.name != "scf.for" or not (loop := ForLoop.of(operation)).is_plain:
                break
            if loop.counter in needed:
                needed.remove(loop.counter)
                needed.update(Facts([*loop.lower, *loop.upper]).variables())
                found.moving.append(loop)
            if not all(map(outside_of(operation), [access.root, *needed])):
                break
            found.loops.append(loop)
        return found

    def cut_into_blocks(self) -> None:
        carriers = list(self._carriers())
        length = math.prod(loop.most_trips() / _ways(loop) for loop in carriers)
        is_product = bool(carriers) and self._is_product(carriers[0])
        if length <= (_LONG_PRODUCT if is_product else _BLOCK):
            return
        block, terms = _PRODUCT_BLOCK if is_product else _BLOCK, 1.0
        for loop in carriers:
            if terms * loop.most_trips() / _ways(loop) > block and _can_cut(loop):
                steps = max(int(block / terms), 1)
                dtype = _FLOAT if length / (steps * terms) <= _FEW_BLOCKS else ScalarType.float64
                self._cut(loop, steps * _ways(loop), carriers[-1], dtype)
                return
            terms *= loop.most_trips() / _ways(loop)

    def _carriers(self) -> Iterator[ForLoop]:
        """The loops that add to the same elements, while nothing else reads those."""
        for loop in self.loops:
            if loop not in self.moving and loop.most_trips() > 1 and not dot_product_in(loop):
                alike = [a for a in accesses(loop.operation) if a.root == self.access.root]
                box = footprint(alike, outside_of(loop.operation))
                if len(alike) > 2 or volume(box) > _MAX_TOTALS:
                    return
                yield loop

    def _is_product(self, innermost: ForLoop) -> bool:
        """Whether a tile of sums uses each element that it loads several times."""
        tile = {loop.counter for loop in self._moving_within(innermost)}
        loads = (a for load in _loads_behind(self.reduction.operand) for a in accesses(load))
        return len(tile) > 1 and not any(tile <= {*Facts(a.subscripts).variables()} for a in loads)

    def _cut(self, loop: ForLoop, size: int, outermost: ForLoop, dtype: ScalarType) -> None:
        box = footprint([self.access], outside_of(outermost.operation))
        position = [at - span.origin for at, span in zip(self.access.subscripts, box, strict=True)]
        with ir.InsertionPoint(outermost.operation):
            buffer = temporary([Index(span.extent or 0) for span in box], dtype.in_memory)
        sums = _Place(self.access.root, self.access.subscripts, _FLOAT)
        totals = _Place(buffer, position, dtype)
        with ir.InsertionPoint(outermost.operation):
            self._sweep(outermost, totals.clear)
        with ir.InsertionPoint.after(outermost.operation):
            self._sweep(outermost, lambda at: totals.move_into(sums, at))
        with emit.inside(loop.body if size == 1 else strip_mine(loop, size).body):
            self._sweep(loop, lambda at: sums.move_into(totals, at))

    def _sweep(self, scope: ForLoop, visit: Callable[[dict[Atom, Index]], None]) -> None:
        """Visit the elements that one run of `scope` adds to, by copies of the same loops."""
        counters: dict[Atom, Index] = {}
        with ExitStack() as stack:
            for loop in reversed(self._moving_within(scope)):
                bounds = ([x.substitute(counters) for x in xs] for xs in (loop.lower, loop.upper))
                counters[loop.counter] = stack.enter_context(emit_loop(*bounds, **loop.marks))
            visit(counters)

    def _moving_within(self, scope: ForLoop) -> list[ForLoop]:
        return [loop for loop in self.loops[: self.loops.index(scope)] if loop in self.moving]


@dataclass
class _Place:
    buffer: ir.Value
    subscripts: Sequence[Index]
    dtype: ScalarType

    def at(self, counters: dict[Atom, Index]) -> list[ir.Value]:
        return [each.substitute(counters).emit() for each in self.subscripts]

    def clear(self, counters: dict[Atom, Index]) -> None:
        Number.constant(-0.0, self.dtype).store(self.buffer, self.at(counters))

    def move_into(self, target: _Place, counters: dict[Atom, Index]) -> None:
        """A second call changes nothing, so a sweep may visit an element twice."""
        wide = max(self.dtype, target.dtype, key=lambda dtype: dtype.bytes)
        old, new = (
            Number.load(each.buffer, each.at(counters), each.dtype).cast(wide)
            for each in (target, self)
        )
        (old + new).cast(target.dtype).store(target.buffer, target.at(counters))
        self.clear(counters)


def _ways(loop: ForLoop) -> int:
    """The fewest partial sums among which a loop divides its terms."""
    if not loop.has(marks.VECTORIZE) or not (varying := Varying(loop.counter)).fits_lanes:
        return 1
    return machine_of(loop.operation).lanes(varying.widest_bytes)


def _can_cut(loop: ForLoop) -> bool:
    is_in_lanes = any(marks.VECTORIZE in each.attributes for each in ancestors(loop.operation))
    return not is_in_lanes and not loop.has(marks.UNROLL)


def _loads_behind(term: ir.Value) -> list[ir.Operation]:
    loads, pending, seen = [], [term], set()
    while pending:
        if (value := pending.pop()) not in seen and (source := defining_op(value)):
            seen.add(value)
            if source.name == LOAD:
                loads.append(source)
            else:
                pending += source.operands
    return loads
