"""Cuts each temporary down to the part that is used, and makes its zeroing explicit."""

import math

from milliner.dialects.analysis.index import Index
from milliner.dialects.nest import ops
from milliner.dialects.nest.accesses import axis_size, direct_accesses
from milliner.dialects.program import machine_of
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import IN_PLACE, Replacement, erase, rule
from milliner.lowering.loops.buffers import is_register_tile, redirect, temporary
from milliner.lowering.loops.emit_tree import clear
from milliner.lowering.loops.footprint import footprint, visible_in


@rule(ops.Temp)
def shrink(temp: ops.Temp) -> Replacement:
    """A temporary needs only the box that its accesses touch."""
    found = direct_accesses(temp.buffer)
    if found is None:
        return None
    if not found:
        erase(temp.operation)
        return IN_PLACE
    box = footprint(found, visible_in(temp.operation.block))
    sizes = [size if size >= 0 else math.inf for size in temp.type.shape]
    dtype = ScalarType.from_mlir(temp.type.element_type)
    lanes = machine_of(temp.operation).lanes(dtype.bytes)
    if box and (used := box[-1].extent or 1) > 1 and sizes[-1] in (used + -used % lanes, math.inf):
        box[-1].extent = used + -used % lanes  # With whole vectors, no store needs a mask.
    if not any(span.extent and span.extent < size for span, size in zip(box, sizes, strict=True)):
        return None
    kept = [(axis, span) for axis, span in enumerate(box) if span.extent != 1]
    shape = [axis_size(temp.buffer, a) if s.extent is None else Index(s.extent) for a, s in kept]
    smaller = temporary(shape, temp.type.element_type, temp.zeroed)
    positions = [[each.subscripts[axis] - span.origin for axis, span in kept] for each in found]
    redirect(found, smaller, positions, dtype, dtype)
    erase(temp.operation)
    return IN_PLACE


@rule(ops.Temp)
def fill_with_zeros(temp: ops.Temp) -> Replacement:
    """Zeroing becomes a loop, which later passes vectorize and unroll."""
    if not temp.zeroed:
        return None
    buffer = ops.Temp(temp.type, temp.sizes).buffer
    shape = [axis_size(buffer, axis) for axis in range(temp.type.rank)]
    found = direct_accesses(temp.buffer) or []
    in_registers = is_register_tile(found, shape, visible_in(temp.operation.block))
    clear(buffer, [Index()] * len(shape), shape, unroll=in_registers)
    return buffer


rule_pass(
    "nest-shrink-temporaries",
    "Cut temporaries down to the part that is used, and zero those that need it.",
    shrink,
    fill_with_zeros,
)
