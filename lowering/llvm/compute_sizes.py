"""A graph's open sizes become arithmetic, and a test that fails skips the rest of the call."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby

from mlir import ir

from milliner.dialects.analysis.facts import Facts
from milliner.dialects.analysis.index import Index
from milliner.dialects.analysis.size_arguments import largest_arguments
from milliner.dialects.attributes import encode
from milliner.dialects.interface import Interface, Status
from milliner.dialects.navigate import (
    blocks,
    body,
    defining_op,
    descendants,
    find_all,
    functions_in,
    operations,
    producer,
)
from milliner.dialects.nest import marks, ops
from milliner.dialects.nest.number import Number
from milliner.dialects.program import blaming
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import Symbol, bounds
from milliner.lowering.framework.passes import module_pass
from milliner.lowering.llvm import abi
from milliner.lowering.llvm.size_arithmetic import SizeArithmetic

_TESTS = ops.BindSize.NAME, ops.RequireSize.NAME


@module_pass("llvm-compute-sizes")
def compute_sizes(module: ir.Operation) -> None:
    """Compute a graph's open sizes, and test those that only its data decides."""
    for function in functions_in(module):
        _bound_temporaries(function)
        if not descendants(function, ops.OpenSize.NAME, *_TESTS):
            continue
        interface, block = Interface.of(function), body(function)
        with ir.InsertionPoint.at_block_begin(block), function.location, blaming(function):
            pairs = zip(interface.given_sizes if interface else (), block.arguments, strict=False)
            given = {s: Number(x, ScalarType.index).cast(ScalarType.int64).value for s, x in pairs}
            lowering = _Lowering(ops.Temp(ir.MemRefType.get([], ScalarType.bool.in_memory)).buffer)
            lowering.note(Number.constant(True, ScalarType.bool))
            lowering.visit(block, given)


def _bound_temporaries(function: ir.Operation) -> None:
    """Note the most that each temporary of an open size takes, while its formula is known."""
    largest = largest_arguments(function)

    def most(size: ir.Value) -> float | None:
        if op := producer(size, ops.OpenSize):
            return bounds(op.size)[1]
        if (clamped := defining_op(size, "arith.maxsi")) is not None:
            size = clamped.operands[0]
        known = Facts(high - Index.variable(x) for x, high in largest.items() if high >= 0)
        return known.range(Index.of(size))[1] if largest else None

    for temp in find_all(function, ops.Temp):
        sizes = [*map(most, temp.sizes)]
        if sizes and None not in sizes and marks.MOST_BYTES not in temp.operation.attributes:
            lengths = filter(None, [*sizes, *(size for size in temp.type.shape if size >= 0)])
            total = math.prod(lengths) * abi.element_bytes(temp.type)
            temp.operation.attributes[marks.MOST_BYTES] = encode(float(total))


@dataclass
class _Lowering:
    is_well: ir.Value  # A buffer of one bool, which carries a failure out of branches and loops.

    def note(self, holds: Number) -> None:
        holds.store(self.is_well, [])

    def visit(self, block: ir.Block, outer: Mapping[Symbol, ir.Value]) -> None:
        given = dict(outer)
        sizes, guards = SizeArithmetic(given), list[ir.Value]()
        for is_test, run in groupby(operations(block), lambda each: each.name in _TESTS):
            if is_test:
                guards.append(self._test(list(run), given))
                continue
            for operation in run:
                if op := ops.OpenSize.match(operation):
                    with ir.InsertionPoint(operation), operation.location:
                        op.value.replace_all_uses_with(
                            sizes.value(op.size).cast(ScalarType.index).value
                        )
                    operation.erase()
                elif len(operation.regions):
                    guards += self._visit_within(operation, given)
        for holds in reversed(guards):
            abi.guard_rest_of_block(holds)

    def _test(self, run: list[ir.Operation], given: dict[Symbol, ir.Value]) -> ir.Value:
        checked = SizeArithmetic(given, is_checked=True)
        with ir.InsertionPoint(run[0]), run[0].location:
            for operation in run:
                if binding := ops.BindSize.match(operation):
                    given[binding.symbol] = binding.value
                    checked.require_bounds(binding.symbol)
                elif test := ops.RequireSize.match(operation):
                    checked.require(test.size)
            ops.Require(holds := checked.verdict(), Status.BAD_SIZE)
            self.note(Number(holds, ScalarType.bool))
            holds = self._so_far()
        for operation in run:
            operation.erase()
        return holds

    def _visit_within(
        self, holder: ir.Operation, given: Mapping[Symbol, ir.Value]
    ) -> list[ir.Value]:
        """Returns whether to go on after `holder`, if it may fail."""
        may_fail = bool(descendants(holder, *_TESTS))
        for block in blocks(holder):
            self.visit(block, given)
        if not may_fail:
            return []
        if holder.name == "scf.while":  # A skipped condition is false, and so ends the loop.
            with ir.InsertionPoint.at_block_begin(body(holder)), holder.location:
                holds = self._so_far()
            abi.guard_rest_of_block(holds)
        with ir.InsertionPoint.after(holder), holder.location:
            return [self._so_far()]

    def _so_far(self) -> ir.Value:
        return Number.load(self.is_well, [], ScalarType.bool).value
