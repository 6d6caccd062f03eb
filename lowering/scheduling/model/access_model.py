"""A nest as the scheduler reads it: how each loop moves through memory, and what a step costs.

Loops go by their position in the nest. Costs are in cycles, very roughly.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

from mlir import ir

from milliner.dialects.analysis.index import Index, dot
from milliner.dialects.analysis.size_arguments import typical_arguments
from milliner.dialects.machine import Machine
from milliner.dialects.navigate import (
    blocks,
    defined_within,
    descendants,
    enclosing,
    operations,
    users,
)
from milliner.dialects.nest import ops
from milliner.dialects.nest.accesses import STORE, Access, accesses, size_of
from milliner.dialects.nest.clamps import unclamped
from milliner.dialects.nest.scf import ForLoop
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.loops.dependence import LoopReduction, sole_combiner
from milliner.lowering.loops.dot_products import DotProduct
from milliner.lowering.loops.lanes import PICKED
from milliner.lowering.loops.varying import Varying
from milliner.lowering.scheduling.model.loop_legality import freedom_of

# Stands in for a size that is known only at run time.
NOMINAL = 1024

LIGHT = 16  # Instructions.

_SLOW = {"math.sqrt": 10, "math.abs": 1, "math.": 16, "arith.div": 8, "arith.rem": 8, "func.": 200}


@dataclass(frozen=True)
class Stream:
    """The elements that the loads and stores with one set of subscripts visit."""

    buffer: ir.Value
    subscripts: tuple[Index, ...]  # With a loop's position for its counter.
    address: Index  # In elements.
    loops: frozenset[int]  # Those that move it.
    scattering: frozenset[int]  # Those that move it in ways that only the data or a run will tell.
    is_regular: bool  # Whether its subscripts are known before the nest runs, but for the counters.
    buffer_elements: int
    writes: bool

    def stride(self, loop: int, steps: int = 1) -> float:
        """How far the first `steps` of a loop take it."""
        if loop in self.scattering:
            return math.inf
        end = self.address.evaluate(lambda atom: steps * (isinstance(atom, int) and atom == loop))
        return int(end - self._start)

    @cached_property
    def _start(self) -> int:
        return int(self.address.evaluate(lambda atom: 0))

    @property
    def dtype(self) -> ScalarType:
        return ScalarType.from_mlir(self.buffer.type.element_type)

    @property
    def buffer_bytes(self) -> int:
        return self.buffer_elements * self.dtype.bytes

    @property
    def is_affine(self) -> bool:
        return self.is_regular and all(each.is_affine for each in self.subscripts)

    def is_linear_in(self, loop: int) -> bool:
        return all(each.is_linear_in(loop) for each in self.subscripts)

    def is_strided(self, loop: int) -> bool:
        """Whether a vector along `loop` has to be put together from scattered elements."""
        return loop in self.loops and self.stride(loop) != 1

    def loads(self, loop: int, lanes: int) -> float:
        """What it takes to read a vector along `loop`, counted in loads."""
        if not self.is_strided(loop):
            return 1
        return 3 if self.stride(loop) in PICKED else 2.0 * lanes

    def runs_along(self, loop: int) -> bool:
        """Whether `loop` steps from each element to the next throughout."""
        return self.stride(loop) == 1 and self.is_linear_in(loop)


class Arithmetic(NamedTuple):
    loops: frozenset[int]  # Those on which its result depends.
    instructions: float


class NestModel:
    """The first `asserted` loops are known to be independent."""

    def __init__(self, nest: ops.Nest, asserted: int, machine: Machine) -> None:
        self.nest, self.loops, self.asserted, self.machine = nest, nest.loops, asserted, machine
        sizes = [Index.of(extent) for extent in nest.extents]
        self.is_fixed = [size.is_constant for size in sizes]
        function = enclosing(nest.operation, "func.func")
        self._typical = typical_arguments(function) if function is not None else {}
        self.extents = [max(self._usual(size), 1) for size in sizes]
        self._positions = {counter: n for n, counter in enumerate(nest.body.arguments)}
        self._moved_by = {counter: frozenset([n]) for counter, n in self._positions.items()}
        self.arithmetic = list(self._arithmetic(nest.body, repeats=1))
        self.streams = self._streams()
        self.freedom = freedom_of(nest, asserted)
        self.varying = cache(lambda loop: Varying(nest.body.arguments[loop]))

    @property
    def reads(self) -> list[Stream]:
        return [each for each in self.streams if not each.writes]

    @property
    def writes(self) -> list[Stream]:
        return [each for each in self.streams if each.writes]

    @property
    def instructions(self) -> float:
        return sum(each.instructions for each in self.arithmetic)

    @property
    def is_light(self) -> bool:
        """Whether the body is short enough to gain from unrolling."""
        return self.instructions <= LIGHT

    @property
    def has_two_arms(self) -> bool:
        branches = descendants(self.nest.operation, "scf.if")
        return any(len(each.regions[1].blocks) for each in branches)

    def is_alone(self, stream: Stream) -> bool:
        """Whether no other stream is in its buffer."""
        return sum(each.buffer == stream.buffer for each in self.streams) == 1

    def extent(self, loop: int | None) -> Index:
        return Index(1) if loop is None else Index.of(self.nest.extents[loop])

    def size(self, loops: Iterable[int | None]) -> int:
        return math.prod(self.extents[loop] for loop in loops if loop is not None)

    def lanes(self, loop: int | None) -> int:
        """How many iterations of `loop` fill a vector; one, if it cannot be vectorized."""
        if loop is None or not self.varying(loop).fits_lanes:
            return 1
        return self.machine.lanes(self.varying(loop).widest_bytes)

    def can_sum_lanes(self, loop: int) -> bool:
        """Whether a vector may lie along a loop that is bound."""
        still = all(loop not in each.loops or each.runs_along(loop) for each in self.writes)
        return self.freedom.commutes and still and self.varying(loop).fits_lanes

    @cached_property
    def only_reduces(self) -> bool:
        """Whether threads and lanes could each keep partial results of all that it writes."""
        if self.asserted or self.freedom.pinned or not self.freedom.commutes:
            return False
        found = accesses(self.nest.operation)
        return all(sole_combiner(x for x in found if x.root == s.buffer) for s in self.writes)

    def can_count_in_lanes(self, loop: int) -> bool:
        """Whether a vector may lie along a loop whose data picks what to update."""
        varying, writes = self.varying(loop), self.writes
        is_picked = all(
            loop in each.scattering or (loop not in each.loops and self.is_alone(each))
            for each in writes
        )
        return is_picked and self.only_reduces and varying.fits_lanes and not varying.has_inner_loop

    def dot_product(self, loop: int) -> DotProduct | None:
        """Its one update, if a dot instruction can add up that update's terms along `loop`."""
        stores = descendants(self.nest.operation, STORE)
        reduction = LoopReduction.around(stores[0]) if len(stores) == 1 else None
        if reduction is None or reduction.store.block != self.nest.body:
            return None
        return DotProduct.of(reduction, lambda value: loop in self._moved_by.get(value, ()))

    def in_memory_order(self, loops: Sequence[int]) -> list[int]:
        """The loop with the longest strides first. Stores count double."""

        def reach(loop: int) -> float:
            steps = ((min(abs(s.stride(loop)), NOMINAL**2), s.writes) for s in self.streams)
            moved = sum(math.log2(1 + step) * (1 + writes) for step, writes in steps)
            return math.inf if self.extents[loop] == 1 else moved

        return sorted(loops, key=reach, reverse=True)

    def cycles(self, vector: int | None) -> float:
        """For one iteration, with vectors along a loop."""
        lanes, length, costs = self.lanes(vector), self.size([vector]), self.machine.costs

        def moving(stream: Stream) -> float:
            if vector is None or lanes == 1 or not stream.is_strided(vector):
                return 1 + stream.writes
            if stream.writes:
                return 2.5 * min(lanes, length)
            transposes = any(map(stream.runs_along, self.freedom.free))
            return min(3 if transposes else math.inf, stream.loads(vector, min(lanes, length)))

        issued = self.instructions + sum(map(moving, self.streams))
        return (issued / costs.ports + costs.loop_step) * math.ceil(length / lanes) / length

    def _arithmetic(self, block: ir.Block, repeats: float) -> Iterator[Arithmetic]:
        """Also notes which loops each value depends on."""
        for operation in operations(block):
            loops = self._loops_of(operation.operands)
            self._moved_by.update(dict.fromkeys(operation.results, loops))
            if instructions := _instructions(operation, self.machine):
                yield Arithmetic(loops, instructions * repeats)
            trips = ForLoop.of(operation).trips() if operation.name == "scf.for" else 1
            for inner in blocks(operation):
                self._moved_by.update(dict.fromkeys(inner.arguments, loops))
                yield from self._arithmetic(inner, repeats * (trips or NOMINAL))

    def _loops_of(self, atoms: Iterable[object]) -> frozenset[int]:
        return frozenset().union(*(self._moved_by.get(atom, ()) for atom in atoms))

    def _streams(self) -> list[Stream]:
        found: dict[object, Stream] = {}
        for access in accesses(self.nest.operation):
            if not defined_within(access.root, self.nest.operation):
                key = access.root, *access.subscripts
                stream = found.get(key) or self._stream(access)
                found[key] = replace(stream, writes=stream.writes or access.writes)
        return list(found.values())

    def _stream(self, access: Access) -> Stream:
        atoms = [atom for each in access.subscripts for atom in each.variables()]
        inside = [unclamped(each, self._loops_of) for each in access.subscripts]
        moving = (atom for each in inside for atom in each.variables())
        hidden = [atom for atom in moving if atom in self._moved_by and atom not in self._positions]
        computed = [a for a in atoms if a in self._moved_by and a not in self._positions]
        named = {counter: Index.variable(n) for counter, n in self._positions.items()}
        subscripts = tuple(each.substitute(named) for each in access.subscripts)
        shape = self._usual_shape(access.root)
        usual = (each.substitute(named).substitute(self._typical) for each in inside)
        return Stream(
            access.root,
            subscripts,
            dot(usual, _nominal_strides(access.root, shape)),
            self._loops_of(atoms),
            self._loops_of(computed if access.writes else hidden),
            not computed,
            math.prod(shape),
            access.writes,
        )

    def _usual(self, size: Index | None) -> int:
        size = size and size.substitute(self._typical)
        return size.constant if size and size.is_constant else NOMINAL

    def _usual_shape(self, buffer: ir.Value) -> list[int]:
        if buffer in self._typical:
            return [self._typical[buffer]]
        return [self._usual(size_of(buffer, axis)) for axis in range(buffer.type.rank)]


def _instructions(operation: ir.Operation, machine: Machine) -> float:
    """Subscripts and constants are free, and so is a product that is fused into a sum."""
    name = operation.name
    if not name.startswith(("arith.", "math.", "func.")) or name == "arith.constant":
        return 0
    if any(ops.INDEX.accepts(each.type) for each in operation.results):
        return 0
    if name == "arith.mulf" and machine.has_fma:
        return [user.name for user in users(operation.result)] not in (
            ["arith.addf"],
            ["arith.subf"],
        )
    return next((cost for prefix, cost in _SLOW.items() if name.startswith(prefix)), 1)


def _nominal_strides(buffer: ir.Value, shape: Sequence[int]) -> list[int]:
    strides, _ = buffer.type.get_strides_and_offset()
    dynamic, reach = ir.ShapedType.get_dynamic_stride_or_offset(), 1
    for axis in sorted(range(len(strides)), reverse=strides[:1] != [1]):
        strides[axis] = reach if strides[axis] == dynamic else strides[axis]
        reach = strides[axis] * shape[axis]
    return list(strides)
