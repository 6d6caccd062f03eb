"""Which loops hold only what a nest's logic may, so that all their accesses are known."""

from mlir import ir

from milliner.dialects.analysis.index import Index
from milliner.dialects.navigate import body, defining_op, descendants, enclosing, operations
from milliner.dialects.nest import ops
from milliner.dialects.nest.accesses import LOAD, STORE, accesses, root_of
from milliner.dialects.nest.scf import ForLoop, is_pure
from milliner.dialects.scalar_type import ScalarType

_LOGIC = ("arith.", "math.", "affine.", "scf.for", "scf.if", "scf.yield", "memref.dim", LOAD, STORE)
_OWN = ops.Temp.NAME, ops.Constant.NAME
_SCALARS = {each.value for each in ScalarType}


def is_logic(loop: ir.Operation) -> bool:
    """Scalar code, on buffers that overlap no other, which no nest holds yet."""
    if enclosing(loop, ops.Schedule.NAME) is not None:
        return False
    for each in descendants(loop):
        if each.name not in (ops.Temp.NAME, ops.Require.NAME) and not (
            each.name.startswith(_LOGIC) and all(str(x) in _SCALARS for x in each.results.types)
        ):
            return False
    return all(_is_distinct(root_of(each.operand)) for each in accesses(loop))


def is_counted(loop: ir.Operation) -> bool:
    """Whether it is an `scf.for` that counts from zero in ones, and carries no values."""
    if loop.name != "scf.for" or "unsignedCmp" in loop.attributes:
        return False
    return (found := ForLoop.of(loop)).is_plain and found.lower == [Index()]


def has_loops(operation: ir.Operation) -> bool:
    return bool(descendants(operation, "scf.for"))


def movable_in(loop: ir.Operation, within: ir.Operation) -> list[ir.Operation]:
    """The ops of a loop's body that give the same whenever they run during `within`."""
    written = {each.root for each in accesses(within) if each.writes}
    return [
        each
        for each in operations(body(loop))
        if is_pure(each) or (each.name == LOAD and root_of(each.operands[0]) not in written)
    ]


def _is_distinct(root: ir.Value) -> bool:
    """One that a loop carries, or that a branch chooses, may be any other."""
    source = defining_op(root)
    is_known = (
        root.owner.owner.operation.name == "func.func" if source is None else source.name in _OWN
    )
    return is_known and str(root.type.element_type) in _SCALARS
