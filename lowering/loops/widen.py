"""Copies the body of a scalar loop as vector code, several vectors interleaved."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import reduce

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.navigate import blocks, body, operations
from milliner.dialects.nest import ops
from milliner.dialects.nest.accesses import LOAD, STORE
from milliner.dialects.nest.number import Number
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.loops.dependence import COMBINERS, LoopReduction
from milliner.lowering.loops.lanes import Lanes, shuffle
from milliner.lowering.loops.terms import widen_terms
from milliner.lowering.loops.varying import PREFETCH


@dataclass
class Widener:
    """`partials` holds, for some reductions' stores, a buffer for each vector to accumulate in."""

    partials: dict[ir.Operation, list[ir.Value]] = field(default_factory=dict)

    def widen(self, block: ir.Block, group: Sequence[Lanes]) -> None:
        in_turn = group[0].varying.in_turn
        reductions = [*group[0].varying.reductions, *in_turn]
        deferred = [part for found in reductions for part in (found.load, found.update)]
        ending = {found.store: found for found in reductions}
        for operation in operations(block)[:-1]:
            with operation.location:
                if operation in ending and ending[operation] in in_turn:
                    for lanes in group:
                        lanes.update(ending[operation])
                elif operation in ending:
                    self._reduce(ending[operation], group)
                elif operation not in deferred:
                    self._widen(operation, group)

    def _widen(self, operation: ir.Operation, group: Sequence[Lanes]) -> None:
        name, operands = operation.name, list(operation.operands)
        varying, scalars = group[0].varying, group[0].scalars
        varies = not varying.values.isdisjoint([*operands, *operation.results])
        if name == "scf.if" and varies:
            for holds, arm in zip((True, False), blocks(operation), strict=False):
                self.widen(arm, [_narrowed(lanes, operands[0], holds) for lanes in group])
        elif name == "scf.for" and widen_terms(operation, group, self._widen):
            pass
        elif name in ("scf.for", "scf.if"):
            self._keep_control(operation, group)
        elif name == STORE:
            for lanes in group:
                lanes.store(lanes.vector(operands[0]), operands[1], operands[2:])
        elif name == ops.Require.NAME:
            for lanes in group:
                holds = _across(_masked(lanes, lanes.vector(operands[0]), "andi"), "andi")
                emit.clone(operation, {operands[0]: holds})
        elif not varies:
            emit.clone(operation, scalars)
        elif name == LOAD:
            for lanes in group:
                lanes.vectors[operation.result] = lanes.load(operands[0], operands[1:])
        elif name == PREFETCH:
            for lanes in group[::2]:  # A cache line holds at least two vectors, as a rule.
                emit.clone(operation, {used: lanes.first(used) for used in operands})
        elif name != "affine.apply":  # That is spread over the lanes only where it is used.
            attributes = dict(operation.attributes.items())
            for lanes in group:
                types = map(lanes.type_for, operation.results.types)
                wide = emit.operation(name, [*map(lanes.vector, operands)], [*types], **attributes)
                lanes.vectors.update(zip(operation.results, wide.results, strict=True))

    def _keep_control(self, operation: ir.Operation, group: Sequence[Lanes]) -> None:
        scalars = group[0].scalars
        operands = [scalars.get(used, used) for used in operation.operands]
        if operation.name == "scf.for":
            with emit.loop(*operands, **dict(operation.attributes)) as counter:
                scalars[body(operation).arguments[0]] = counter
                self.widen(body(operation), group)
            return
        with emit.when(operands[0]) as branch:
            self.widen(body(operation), group)
        for arm in operation.regions[1].blocks:
            with emit.otherwise(branch):
                self.widen(arm, group)

    def _reduce(self, found: LoopReduction, group: Sequence[Lanes]) -> None:
        operands = [lanes.vector(found.operand) for lanes in group]
        if found.store not in self.partials:
            reduce_lanes(found, group, operands)
            return
        for partial, operand in zip(self.partials[found.store], operands, strict=True):
            at = [partial, emit.index_constant(0)]
            so_far = emit.value("vector.load", operand.type, *at)
            total = emit.value(found.combiner, operand.type, so_far, operand)
            emit.operation("vector.store", [total, *at])


def reduce_lanes(found: LoopReduction, group: Sequence[Lanes], vectors: Sequence[ir.Value]) -> None:
    """Carry out a reduction's update once, with all the lanes of `vectors` as its operand."""
    name = found.combiner.removeprefix("arith.")
    by_type: dict[ir.Type, list[ir.Value]] = {}
    for lanes, vector in zip(group, vectors, strict=True):
        by_type.setdefault(vector.type, []).append(_masked(lanes, vector, name))
    total = _fold([_across(_fold(alike, name), name) for alike in by_type.values()], name)
    masks = [_across(lanes.mask, "ori") for lanes in group if lanes.mask is not None]
    with emit.when(_fold(masks, "ori")) if len(masks) == len(group) else nullcontext():
        values = dict(group[0].scalars)
        old = emit.clone(found.load, values).result
        values[found.update.result] = emit.value(found.update.name, old.type, old, total)
        emit.clone(found.store, values)


def identity(name: str, element: ir.Type) -> ir.Value:
    dtype, number = ScalarType.from_mlir(element), COMBINERS[name.removeprefix("arith.")][1]
    if isinstance(number, str):
        number = 2 ** (8 * dtype.bytes - 1) - (number == "greatest")
    return Number.constant(number, dtype).value


def _narrowed(lanes: Lanes, condition: ir.Value, holds: bool) -> Lanes:
    flags = Number(lanes.vector(condition), ScalarType.bool)
    flags = flags if holds else flags ^ True
    if lanes.mask is not None:  # A select, since a lane that is off may hold poison.
        flags = Number(lanes.mask, ScalarType.bool).select(flags, False)
    return replace(lanes, mask=flags.value, stop=None)


def _masked(lanes: Lanes, vector: ir.Value, name: str) -> ir.Value:
    if lanes.mask is None:
        return vector
    idle = lanes.splat(identity(name, vector.type.element_type))
    return emit.value("arith.select", vector.type, lanes.mask, vector, idle)


def _fold(values: Sequence[ir.Value], name: str) -> ir.Value:
    return reduce(lambda left, right: emit.value(f"arith.{name}", left.type, left, right), values)


def _across(vector: ir.Value, name: str) -> ir.Value:
    # LLVM would take the lanes of a float maximum one by one.
    while name.startswith(("max", "min")) and name.endswith("f") and vector.type.shape[0] % 2 == 0:
        half = vector.type.shape[0] // 2
        halves = [shuffle(vector, vector, range(at, at + half)) for at in (0, half)]
        vector = _fold(halves, name)
    kind = ir.Attribute.parse(f"#vector.kind<{COMBINERS[name][0]}>")
    regroup = ir.Attribute.parse(
        f"#arith.fastmath<{'reassoc' if name in ('addf', 'mulf') else 'none'}>"
    )
    return emit.value(
        "vector.reduction", vector.type.element_type, vector, kind=kind, fastmath=regroup
    )
