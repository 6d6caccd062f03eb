"""No input takes a graph out of bounds, so its kernels check what cannot be proved."""

from functools import reduce

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.index import Index
from milliner.dialects.interface import Status
from milliner.dialects.nest import ops
from milliner.dialects.nest.accesses import LOAD, STORE, Access, accesses, size_of
from milliner.dialects.nest.number import Number
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.upstream.buffers.signature import Lengths, dim


def check_subscripts(function: ir.Operation, lengths: Lengths) -> None:
    """A load or store that is out of range fails the call, and is skipped."""
    doubts = []
    for access in accesses(function):
        if (operation := access.operation).name in (LOAD, STORE):
            with ir.InsertionPoint(operation), operation.location:
                doubts.append((operation, _tests(access, lengths)))
    for operation, tests in doubts:  # After all the look-ups, since this erases loads.
        if tests:
            with ir.InsertionPoint(operation), operation.location:
                ops.Require(fits := reduce(Number.__and__, tests).value, Status.INDEX_OUT_OF_RANGE)
                _guard(operation, fits)


def _tests(access: Access, lengths: Lengths) -> list[Number]:
    buffer, operands, tests = access.operand, list(access.operation.operands), []
    for axis, subscript in enumerate(operands[len(operands) - buffer.type.rank :]):
        known = size_of(buffer, axis)
        length = lengths.get((buffer, axis)) or (known.emit() if known else dim(buffer, axis))
        at = Index.of(subscript)
        if not all(map(access.facts.implies, [at, Index.of(length) - 1 - at])):
            given, end = (
                Number(x, ScalarType.index).cast(ScalarType.uint64) for x in (subscript, length)
            )
            tests.append(given.compare("<", end))
    return tests


def _guard(operation: ir.Operation, condition: ir.Value) -> None:
    """A load that is skipped gives zero."""
    types = list(operation.results.types)
    branch = emit.operation("scf.if", [condition], types, 2)
    with ir.InsertionPoint(branch.regions[0].blocks.append()):
        emit.operation("scf.yield", list(emit.clone(operation, {}).results))
    with ir.InsertionPoint(branch.regions[1].blocks.append()):
        zeros = [Number.constant(0, ScalarType.from_mlir(each)).value for each in types]
        emit.operation("scf.yield", zeros)
    for old, new in zip(operation.results, branch.results, strict=True):
        old.replace_all_uses_with(new)
    operation.erase()
