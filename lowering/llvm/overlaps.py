"""Which functions may be given the same memory twice. LLVM is told that the others are not."""

import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

from mlir import ir

from milliner.dialects.navigate import callee_name, defining_op, descendants, symbol_name
from milliner.dialects.nest import marks
from milliner.dialects.nest.accesses import VIEWS
from milliner.lowering.framework.passes import module_pass
from milliner.lowering.llvm import abi

OVERLAPPING = "milliner.overlapping"


class _Extent(NamedTuple):
    """Bytes of an argument or a temporary. The root is None where it could be either."""

    root: ir.Value | None
    start: float = 0
    end: float = math.inf

    def meets(self, other: "_Extent") -> bool:
        if self.root is None or other.root is None:
            return True
        return bool(self.root == other.root) and self.start < other.end and other.start < self.end


@module_pass("llvm-find-overlaps")
def find_overlaps(module: ir.Operation) -> None:
    """Mark the functions that some call passes overlapping buffers."""
    functions = {symbol_name(function): function for function in abi.defined_functions(module)}
    pending = list(functions.values())
    while pending:
        caller = pending.pop()
        for call in descendants(caller, "func.call"):
            callee = functions.get(callee_name(call))
            if (
                callee
                and OVERLAPPING not in callee.attributes
                and may_overlap(call.operands, caller)
            ):
                callee.attributes[OVERLAPPING] = ir.UnitAttr.get()
                pending.append(callee)


def may_overlap(values: Iterable[ir.Value], function: ir.Operation) -> bool:
    """Whether two of the buffers among `values`, all in `function`, may share writable memory."""
    if OVERLAPPING in function.attributes:
        return True
    extents = [_extent(value) for value in values if isinstance(value.type, ir.MemRefType)]
    writable = [extent for extent in extents if extent is not None]
    return any(first.meets(second) for first, second in itertools.combinations(writable, 2))


def _extent(buffer: ir.Value) -> _Extent | None:
    maker = defining_op(buffer)
    if maker is None:
        return _Extent(buffer if buffer.owner.owner.operation.name == "func.func" else None)
    if maker.name == "nest.constant":
        return None
    if marks.DISJOINT in maker.attributes:
        return _Extent(buffer)
    if maker.name not in VIEWS:
        return _Extent(buffer if maker.name == "nest.temp" else None)
    source = maker.operands[0]
    if maker.name == "memref.view" and defining_op(source, "nest.temp") is not None:
        shift = defining_op(maker.operands[1], "arith.constant")
        if shift is not None and buffer.type.has_static_shape:
            start = shift.attributes["value"].value
            size = math.prod(buffer.type.shape) * abi.element_bytes(buffer.type)
            return _Extent(source, start, start + size)
    return _extent(source)
