"""Finds the sums of narrow products that one of the machine's dot instructions can form."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mlir import ir

from milliner.dialects.attributes import lookup
from milliner.dialects.navigate import defining_op
from milliner.dialects.nest import marks
from milliner.dialects.program import machine_of
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.loops.dependence import LoopReduction
from milliner.lowering.loops.dot_instructions import (
    DotInstruction,
    Factor,
    Integers,
    dot_instruction,
    largest_pair,
)

MOST_TERMS = 32  # Of a sum that is formed in integers and then scaled.

_SCALING = ("arith.mulf", "arith.addf", "arith.subf")
_BOUNDED = tuple(f"arith.{x}" for x in ("addi", "subi", "andi", "extsi", "extui", "trunci"))
_DEEPEST = 4


@dataclass(frozen=True)
class DotProduct:
    """A term that is `left * right`, or that integer made a float and then scaled and shifted."""

    instruction: DotInstruction
    left: ir.Value
    right: ir.Value
    largest: int
    scaling: Sequence[ir.Operation]  # From the product to the term.

    @staticmethod
    def of(reduction: LoopReduction, varies: Callable[[ir.Value], bool]) -> DotProduct | None:
        """`varies` says which values differ from term to term."""
        term, scaling = reduction.operand, list[ir.Operation]()
        is_sum = reduction.update.name in ("arith.addi", "arith.addf")
        is_rigid = str(term.type) == "f32" and marks.is_precise(reduction.store)
        if not is_sum or is_rigid or str(term.type) not in ("i32", "f32"):
            return None
        while (source := defining_op(term, *_SCALING, "arith.sitofp")) is not None:
            if len(moving := list(filter(varies, source.operands))) != 1:
                break
            term, scaling = moving[0], [source, *scaling]
        product = defining_op(term, "arith.muli", *(() if scaling else ["arith.mulf"]))
        if product is None or str(term.type)[1:] != "32" or not all(map(varies, product.operands)):
            return None
        values = list(product.operands)
        factors = [*map(_factor, values)]
        instruction = dot_instruction(machine_of(product), *factors)
        if instruction is None:
            return None
        order = slice(None, None, 1 if instruction.takes(*factors) else -1)
        (left, right), largest = values[order], largest_pair(*factors[order])
        overflows = scaling and largest * MOST_TERMS >= 2**31
        return None if overflows else DotProduct(instruction, left, right, largest, scaling)


def _factor(value: ir.Value) -> Factor:
    if isinstance(value.type, ir.IntegerType):
        return _integers(value)
    widening = defining_op(value, "arith.extf")
    return ScalarType.from_mlir((widening.operands[0] if widening else value).type)


def _integers(value: ir.Value, depth: int = 0) -> Integers:
    """Read as signed."""
    half = 1 << value.type.width - 1
    source = defining_op(value) if depth < _DEEPEST else None
    found = None if source is None else _results_of(source, depth + 1)
    fits = found is not None and -half <= found.least and found.greatest < half
    return found if found and fits else Integers.between(-half, half - 1)


def _results_of(source: ir.Operation, depth: int) -> Integers | None:
    if known := lookup(source, marks.BOUNDS, Sequence[int]):
        return Integers(*known)
    if source.name == "arith.constant":
        return Integers.between(number := int(source.attributes["value"].value), number)
    if source.name not in _BOUNDED:
        return None
    a, b = (_integers(source.operands[side], depth) for side in (0, len(source.operands) - 1))
    match source.name:
        case "arith.addi":
            return Integers.between(a.least + b.least, a.greatest + b.greatest)
        case "arith.subi":
            return Integers.between(a.least - b.greatest, a.greatest - b.least)
        case "arith.andi":
            masks = [each.greatest for each in (a, b) if each.least >= 0]
            return Integers.between(0, min(masks)) if masks else None
        case "arith.extui" if a.least < 0:
            return Integers.between(0, (1 << source.operands[0].type.width) - 1)
    return a
