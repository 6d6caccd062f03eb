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
    Range,
    dot_instruction,
    largest_product,
)

MOST_TERMS = 32  # Of a sum that is formed in integers and then scaled.

_SCALING = ("arith.mulf", "arith.addf", "arith.subf")
_DEEPEST = 8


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
        largest = largest_product(*factors)
        if instruction is None or (scaling and largest * MOST_TERMS >= 2**31):
            return None
        left, right = values if instruction.takes(*factors) else values[::-1]
        return DotProduct(instruction, left, right, largest, scaling)


def _factor(value: ir.Value) -> Factor:
    if isinstance(value.type, ir.IntegerType):
        return _range(value)
    widening = defining_op(value, "arith.extf")
    return ScalarType.from_mlir((widening.operands[0] if widening else value).type)


def _range(value: ir.Value, depth: int = 0) -> Range:
    """Of an integer, read as signed."""
    half = 1 << value.type.width - 1
    source = defining_op(value) if depth < _DEEPEST else None
    found = None if source is None else _range_of_result(source, depth + 1)
    return found if found and -half <= found[0] and found[1] < half else (-half, half - 1)


def _range_of_result(source: ir.Operation, depth: int) -> Range | None:
    if known := lookup(source, marks.RANGE, Sequence[int]):
        return known[0], known[1]
    match source.name:
        case "arith.constant":
            return (int(source.attributes["value"].value),) * 2
        case "arith.extsi" | "arith.trunci":
            return _range(source.operands[0], depth)
        case "arith.extui":
            low, high = _range(narrow := source.operands[0], depth)
            return (low, high) if low >= 0 else (0, (1 << narrow.type.width) - 1)
        case "arith.andi":
            masks = [high for low, high in (_range(x, depth) for x in source.operands) if low >= 0]
            return (0, min(masks)) if masks else None
        case "arith.addi" | "arith.subi":
            (a, b), (c, d) = (_range(each, depth) for each in source.operands)
            return (a + c, b + d) if source.name == "arith.addi" else (a - d, b - c)
    return None
