"""Making scratch buffers, and pointing loads and stores at them."""

import math
from collections.abc import Iterator, Sequence

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.index import Index
from milliner.dialects.navigate import defining_op, users
from milliner.dialects.nest import marks, ops
from milliner.dialects.nest.accesses import Access
from milliner.dialects.nest.loop_tree import Loop
from milliner.dialects.nest.memrefs import constants, memref_type
from milliner.dialects.nest.number import Number
from milliner.dialects.program import machine_of
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.rules import erase
from milliner.lowering.loops.footprint import IsOuter


def temporary(shape: Sequence[Index], element: ir.Type, zeroed: bool = False) -> ir.Value:
    zero = emit.index_constant(0)  # An empty loop may have a negative extent.
    sizes = [emit.value("arith.maxsi", zero.type, n.emit(), zero) for n in shape if n.terms]
    return ops.Temp(memref_type(constants(shape), element), sizes, zeroed).buffer


def redirect(
    found: Sequence[Access],
    buffer: ir.Value,
    positions: Sequence[Sequence[Index]],
    array_type: ScalarType,
    buffer_type: ScalarType,
) -> None:
    """Replace loads and stores with their like on `buffer`, which may hold a wider type."""
    replaced = []
    for access, position in zip(found, positions, strict=True):
        old = access.operation
        with ir.InsertionPoint(old), old.location:
            subscripts = [index.emit() for index in position]
            if access.writes:
                Number(old.operands[0], array_type).cast(buffer_type).store(buffer, subscripts)
            else:
                held = Number.load(buffer, subscripts, buffer_type)
                replaced.append((old.result, held.cast(array_type).value))
                if array_type is not buffer_type and not any(each.writes for each in found):
                    replaced += _widened_from(held, old.result, array_type)
    # Only now, since what one access loads may be a subscript of another.
    for result, value in replaced:
        result.replace_all_uses_with(value)
    for access in found:
        erase(access.operation)


def _widened_from(
    held: Number, loaded: ir.Value, dtype: ScalarType
) -> Iterator[tuple[ir.Value, ir.Value]]:
    """What widens an integer further can start from the wider copy of it."""
    name = "arith.extui" if dtype.is_unsigned else "arith.extsi"
    for user in users(loaded) if not held.dtype.is_float else ():
        if user.name == name and user.result.type.width >= held.value.type.width:
            yield user.result, held.cast(ScalarType.from_mlir(user.result.type)).value


def is_register_tile(found: Sequence[Access], shape: Sequence[Index], is_outer: IsOuter) -> bool:
    """Whether a buffer fits the registers, and unrolling makes each subscript a constant."""
    if not found or not all(size.is_constant for size in shape):
        return False
    machine = machine_of(found[0].operation)
    lanes = machine.lanes(ScalarType.from_mlir(found[0].root.type.element_type).bytes)
    atoms = (atom for access in found for each in access.subscripts for atom in each.variables())
    return math.prod(size.constant for size in shape) <= machine.vector_registers * lanes and all(
        is_outer(atom) or counts(atom, marks.UNROLL, marks.VECTORIZE) for atom in atoms
    )


def counts(value: ir.Value, *wanted: str) -> bool:
    """Whether `value` is the counter of a loop with one of the marks `wanted`."""
    return defining_op(value) is None and any(m in value.owner.owner.attributes for m in wanted)


def plan_sweep(loops: Sequence[Loop], *, unroll: bool, vectorize: bool = True) -> None:
    """Mark the loops that fill or drain a buffer."""
    for loop in loops:
        if vectorize and loop is loops[-1]:
            loop.marks = dict.fromkeys([marks.VECTORIZE, marks.INDEPENDENT], ir.UnitAttr.get())
        elif unroll:
            loop.marks = {marks.UNROLL: ir.UnitAttr.get()}
