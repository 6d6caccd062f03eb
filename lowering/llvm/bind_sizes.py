"""Open sizes become arithmetic and tests, each as early in its block as its sizes are known."""

from collections.abc import Sequence
from typing import NamedTuple

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.size import Dim
from milliner.dialects.errors import InputError
from milliner.dialects.interface import Status
from milliner.dialects.navigate import blocks, body, operations
from milliner.dialects.nest import ops
from milliner.dialects.nest.number import Number
from milliner.dialects.nest.open_sizes import Epochs, has_open_sizes
from milliner.dialects.program import blaming
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.passes import module_pass
from milliner.lowering.llvm import abi
from milliner.lowering.llvm.formulas import Formulas
from milliner.lowering.llvm.guards import guard_rest


class _Test(NamedTuple):
    fails: Number
    reason: str


@module_pass("llvm-bind-sizes")
def bind_sizes(module: ir.Operation) -> None:
    """Compute and test each graph's open sizes, and stop at the first that does not fit."""
    symbols = abi.Symbols(module)
    for function in filter(has_open_sizes, abi.defined_functions(module)):
        with function.location, blaming(function):
            if abi.TAKES_STATUS not in function.attributes:
                raise InputError("has no status to write to: run llvm-add-entries first")
            _lower(body(function), Formulas(), symbols)


def _lower(block: ir.Block, formulas: Formulas, symbols: abi.Symbols) -> None:
    children, epochs = operations(block), Epochs(block)
    wanted: list[list[ops.Expect | ops.OpenSize]] = [[] for _ in epochs.starts]
    for kind in (ops.Expect, ops.OpenSize):  # A stated reason is better than an overflow.
        for op in filter(None, map(kind.match, children)):
            wanted[epochs.first_with(op.size)].append(op)
    starts = [children.index(start) for start in epochs.starts]
    stops: list[ir.Operation] = []
    done: list[ir.Operation] = []
    for position, child in enumerate(children):
        with ir.InsertionPoint(child), child.location:
            if position in starts:
                due = wanted[starts.index(position)]
                done += [each.operation for each in due]
                tests = _compute(due, formulas)
                if tests:
                    _record_first_failure(tests, child, symbols)
                if tests or block.owner.operation.name == "scf.while":
                    stops.append(_is_going())
            if bind := ops.Bind.match(child):
                formulas.bind(bind.symbol, bind.value)
                done.append(child)
            elif allocation := ops.Allocate.match(child):
                _allocate(allocation, symbols)
                done.append(child)
                stops.append(_is_going())
        if child.name == "scf.while" or (len(child.regions) and has_open_sizes(child)):
            for inner in blocks(child):
                _lower(inner, Formulas(formulas), symbols)
            with ir.InsertionPoint.after(child):
                stops.append(_is_going())
    for operation in done:
        operation.erase()
    for stop in reversed(stops):
        guard_rest(stop, stop.result)


def _compute(due: Sequence[ops.Expect | ops.OpenSize], formulas: Formulas) -> list[_Test]:
    tests: dict[tuple[type, Dim], _Test] = {}
    values: dict[Dim, ir.Value] = {}
    for op in due:
        with blaming(op.operation):
            number, overflowed = formulas[op.size]
        if isinstance(op, ops.OpenSize):
            if op.size not in values:
                values[op.size] = number.cast(ScalarType.index).value
            op.value.replace_all_uses_with(values[op.size])
            if overflowed is not None:
                tests[ops.OpenSize, op.size] = _Test(overflowed, "a size does not fit in 64 bits")
        elif (ops.Expect, op.size) not in tests:
            is_negative = number.compare("<", 0)
            fails = is_negative if overflowed is None else is_negative | overflowed
            tests[ops.Expect, op.size] = _Test(fails, op.reason)
    return list(tests.values())


def _record_first_failure(
    tests: Sequence[_Test], place: ir.Operation, symbols: abi.Symbols
) -> None:
    """An earlier failure stands, since the sizes that data gave after it mean nothing."""
    texts = {text: symbols.text(text) for text in dict.fromkeys(each.reason for each in tests)}
    fails, reason = tests[-1].fails, texts[tests[-1].reason]
    for test in reversed(tests[:-1]):
        fails |= test.fails
        reason = emit.value(
            "llvm.select", reason.type, test.fails.value, texts[test.reason], reason
        )
    with emit.when((fails & Number(_is_going().result, ScalarType.bool)).value):
        fields = [([0], abi.constant(Status.BAD_SIZE, 32)), ([1], reason)]
        status = abi.status_pointer(place)
        emit.operation("llvm.store", [abi.pack(abi.explained_status(), fields), status])


def _is_going() -> ir.Operation:
    return ops.Going().operation


def _allocate(op: ops.Allocate, symbols: abi.Symbols) -> None:
    count = Number(op.count, ScalarType.index).cast(ScalarType.int64)
    size = count * abi.element_bytes(op.type)
    address = symbols.call_runtime("allocate", [size.value], abi.pointer()).result
    emit.operation("llvm.store", [address, op.slot])
    ops.Require(abi.is_present(address), Status.OUT_OF_MEMORY)
    op.buffer.replace_all_uses_with(abi.memref_at(address, op.type, [count.value]))
