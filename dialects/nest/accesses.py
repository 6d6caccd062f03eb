"""Which elements of which buffer an operation reads or writes."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.facts import Facts
from milliner.dialects.analysis.index import Index
from milliner.dialects.attributes import lookup
from milliner.dialects.interface import Interface
from milliner.dialects.locations import describe
from milliner.dialects.navigate import ancestors, callee_name, defining_op, descendants, users
from milliner.dialects.nest import marks, ops
from milliner.dialects.nest.scf import facts_at
from milliner.dialects.size import evaluate

LOAD, STORE = "memref.load", "memref.store"
VIEWS = (
    "memref.cast",
    "memref.collapse_shape",
    "memref.expand_shape",
    "memref.extract_strided_metadata",
    "memref.reinterpret_cast",
    "memref.subview",
    "memref.transpose",
    "memref.view",
    ops.Window.NAME,
)


class Anywhere:
    """The atom for a subscript that takes many values in one run of its operation."""


@dataclass
class Access:
    operation: ir.Operation
    operand: ir.Value  # The buffer as the operation names it, which may be a view.
    root: ir.Value
    subscripts: list[Index]  # Into `root`.
    writes: bool
    region: tuple[Index, ...] = ()  # Conditions on the `Anywhere` atoms.
    surroundings: dict[ir.Block, Facts] = field(default_factory=dict)  # Shared with its like.

    @property
    def is_direct(self) -> bool:
        """Whether it is a load or store of one element of `root` itself."""
        return self.operation.name in (LOAD, STORE) and self.operand == self.root

    @cached_property
    def facts(self) -> Facts:
        return facts_at(self.operation, self.surroundings).assuming(self.region)

    def describe(self) -> str:
        where = describe(self.operation.location)
        verb = "write to" if self.writes else "read of"
        return f"the {verb} {buffer_name(self.root)}" + (f" at {where}" if where else "")


def accesses(scope: ir.Operation) -> list[Access]:
    """Every load and store within `scope`, and every buffer that it passes to a call."""
    return _together(descendants(scope, LOAD, STORE, "func.call"))


def accesses_of(operation: ir.Operation) -> Iterator[Access]:
    operands = list(operation.operands)
    if operation.name == "func.call":
        interface = _callee_interface(operation)
        for position, operand in enumerate(operands):
            if ops.BUFFER.accepts(operand.type):
                writes = interface is None or not interface.parameters[position].read_only
                yield _anywhere_in(operation, operand, writes)
        return
    writes = operation.name == STORE
    buffer, *subscripts = operands[writes:]
    if defining_op(buffer, *VIEWS):
        yield _anywhere_in(operation, buffer, writes)
    else:
        yield Access(operation, buffer, buffer, [Index.of(each) for each in subscripts], writes)


def direct_accesses(buffer: ir.Value, *passed_over: str) -> list[Access] | None:
    """The loads and stores of `buffer`; None if any other op uses it, but for those named."""
    using = [user for user in users(buffer) if user.name not in passed_over]
    if any(user.name not in (LOAD, STORE) for user in using):
        return None
    return _together(using)


def _together(operations: Iterable[ir.Operation]) -> list[Access]:
    found = [access for operation in operations for access in accesses_of(operation)]
    for access in found:
        access.surroundings = found[0].surroundings
    return found


def root_of(buffer: ir.Value) -> ir.Value:
    """The buffer that `buffer` is a view of, or itself."""
    while view := defining_op(buffer, *VIEWS):
        buffer = view.operands[0]
    return buffer


def size_of(buffer: ir.Value, axis: int) -> Index | None:
    """The length of an axis, as the value that the logic knows it by."""
    shape = buffer.type.shape
    if shape[axis] >= 0:
        return Index(shape[axis])
    if temp := ops.Temp.match(defining_op(buffer)):
        return Index.of(temp.sizes[sum(size < 0 for size in shape[:axis])])
    interface = _interface_around(buffer)
    if not interface or not (size := interface.parameters[buffer.arg_number].shape[axis]):
        return None
    arguments = zip(interface.parameters, buffer.owner.arguments, strict=False)
    known = {x.name: Index.variable(v) for x, v in arguments if ops.INDEX.accepts(v.type)}
    if size in known or interface.is_graph:
        return known.get(str(size))
    try:
        found: Index = evaluate(
            interface.formula(size), lambda symbol: known[symbol.name], {"//": operator.floordiv}
        )
    except (KeyError, TypeError):  # A dimension that is written, or a product of two.
        return None
    return found


def axis_size(buffer: ir.Value, axis: int) -> Index:
    """The length of an axis; asks the buffer only if no other value is known to hold it."""
    if (size := size_of(buffer, axis)) is not None:
        return size
    position = emit.index_constant(axis)
    return Index.variable(emit.value("memref.dim", position.type, buffer, position))


def buffer_name(buffer: ir.Value) -> str:
    if interface := _interface_around(buffer):
        return interface.parameters[int(buffer.arg_number)].name
    if source := defining_op(buffer):
        return str(lookup(source, marks.NAME, str) or "a local array")
    return f"argument {buffer.arg_number}"


def _interface_around(value: ir.Value) -> Interface | None:
    """The interface that describes `value`, if it is an argument of a function that has one."""
    return Interface.of(value.owner.owner.operation) if isinstance(value.owner, ir.Block) else None


def _callee_interface(call: ir.Operation) -> Interface | None:
    module = list(ancestors(call))[-1]
    return Interface.of(ir.SymbolTable(module)[callee_name(call)].operation)


def _anywhere_in(operation: ir.Operation, operand: ir.Value, writes: bool) -> Access:
    """An access to all of a view. Only the view taken of the root itself narrows it."""
    root, window = operand, None
    while view := defining_op(root, *VIEWS):
        root, window = view.operands[0], view
    subscripts = [Index.variable(Anywhere()) for _ in root.type.shape]
    region: list[Index] = []
    if window is not None and window.name == "memref.subview":
        dynamic = iter(list(window.operands)[1:])
        offsets, sizes, strides = (
            [
                Index.of(next(dynamic)) if n == emit.DYNAMIC else Index(n)
                for n in window.attributes[name]
            ]
            for name in ("static_offsets", "static_sizes", "static_strides")
        )
        for axis, step in enumerate(list(subscripts)):
            if strides[axis].is_constant:
                subscripts[axis] = offsets[axis] + step * strides[axis].constant
                region += [step, sizes[axis] - 1 - step]
    return Access(operation, operand, root, subscripts, writes, tuple(region))
