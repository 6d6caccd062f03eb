"""Parallel loops become calls to the thread pool."""

from collections.abc import Sequence

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.attributes import lookup
from milliner.dialects.errors import InputError
from milliner.dialects.navigate import body, defining_op, descendants, operations, symbol_name
from milliner.dialects.nest import marks
from milliner.dialects.nest.accesses import VIEWS
from milliner.dialects.program import blaming
from milliner.lowering.llvm import abi
from milliner.lowering.llvm.overlaps import OVERLAPPING, may_overlap
from milliner.lowering.passes import module_pass

# These are made again in the task, so that LLVM sees constants, and which buffers are one.
_REPEATED = ("arith.constant", "nest.constant", "ub.poison", "vector.broadcast", *VIEWS)
_CONTEXT_ALIGNMENT = 8
_ANY_THREADS = 2**31 - 1


@module_pass("llvm-outline-parallel")
def outline_parallel(module: ir.Operation) -> None:
    """Move each parallel loop into a function of its range, and hand that to the thread pool."""
    symbols = abi.Symbols(module)
    pending = abi.defined_functions(module)
    while pending:
        function = pending.pop()
        for loop in _outermost_parallel_loops(function):
            with loop.location, blaming(loop):
                pending.append(_outline(loop, function, symbols))


def _outermost_parallel_loops(function: ir.Operation) -> list[ir.Operation]:
    loops, nested = [], set()
    for loop in descendants(function, "scf.for"):
        if marks.PARALLEL in loop.attributes and loop not in nested:
            loops.append(loop)
            nested.update(descendants(loop, "scf.for"))
    return loops


def _outline(loop: ir.Operation, function: ir.Operation, symbols: abi.Symbols) -> ir.Operation:
    sharing: marks.Sharing = lookup(loop, marks.PARALLEL, marks.Sharing)
    start, stop, step, *carried = loop.operands
    one = defining_op(step, "arith.constant")
    if (
        carried
        or one is None
        or one.attributes["value"] != ir.IntegerAttr.get(ir.IndexType.get(), 1)
    ):
        raise InputError("a parallel loop counts an index in steps of one, and carries no values")
    del loop.attributes[marks.PARALLEL]
    repeated, captured = _surroundings(loop)
    if (status := abi.status_pointer(loop)) is not None:
        captured = [*(value for value in captured if value != status), status]
    fields = ", ".join(str(abi.llvm_type(value.type)) for value in captured)
    context_type = ir.Type.parse(f"!llvm.struct<({fields})>")

    name = symbols.fresh(f"{symbol_name(function)}.range")
    types = [start.type, stop.type, *(value.type for value in captured)]
    with ir.InsertionPoint(function):
        ranged = emit.function(name, types, public=False)
        task = _task(symbols.fresh(f"{name}.task"), name, context_type, types)
    if status is not None:
        ranged.attributes[abi.TAKES_STATUS] = ir.UnitAttr.get()
    if may_overlap(captured, function):
        ranged.attributes[OVERLAPPING] = ir.UnitAttr.get()
    with ir.InsertionPoint(body(ranged)):
        first, last, *arguments = body(ranged).arguments
        mapping = dict(zip(captured, arguments, strict=True))
        for operation in repeated:
            emit.clone(operation, mapping)
        copy = emit.clone(loop, mapping)
        copy.operands[0], copy.operands[1] = first, last
        emit.operation("func.return")

    context = abi.stack_slot(function, context_type, _CONTEXT_ALIGNMENT)
    with ir.InsertionPoint(loop):
        lowered = [abi.cast(value, abi.llvm_type(value.type)) for value in captured]
        packed = abi.pack(context_type, [([n], value) for n, value in enumerate(lowered)])
        emit.operation("llvm.store", [packed, context], alignment=_CONTEXT_ALIGNMENT)
        threads = min(sharing.max_threads or _ANY_THREADS, _ANY_THREADS)
        policy = [abi.constant(sharing.dynamic, 32), abi.constant(threads, 32)]
        symbols.call_runtime("parallel", [abi.address_of(task), context, start, stop, *policy])
    loop.erase()
    return ranged


def _surroundings(loop: ir.Operation) -> tuple[list[ir.Operation], list[ir.Value]]:
    """What the loop's body needs from outside: operations to repeat, and values to pass."""
    inner = [each for child in operations(body(loop)) for each in descendants(child)]
    known = {result for each in inner for result in each.results}
    for each in (loop, *inner):
        known.update(a for region in each.regions for block in region for a in block.arguments)
    repeated, captured = [], []

    def need(value: ir.Value) -> None:
        if value in known:
            return
        if (maker := defining_op(value, *_REPEATED)) is None:
            known.add(value)
            captured.append(value)
            return
        known.update(maker.results)
        for operand in maker.operands:
            need(operand)
        repeated.append(maker)

    need(loop.operands[2])
    for each in inner:
        for operand in each.operands:
            need(operand)
    return repeated, captured


def _task(name: str, ranged: str, context_type: ir.Type, types: Sequence[ir.Type]) -> str:
    """Build `void task(void *context, int64_t start, int64_t stop)`, which the pool calls."""
    task = abi.llvm_function(name, [abi.pointer(), abi.integer(64), abi.integer(64)], None)
    with ir.InsertionPoint(body(task)):
        context, *values = body(task).arguments
        packed = emit.value("llvm.load", context_type, context, alignment=_CONTEXT_ALIGNMENT)
        for n, field in enumerate(types[2:]):
            position = ir.DenseI64ArrayAttr.get([n])
            lowered = abi.llvm_type(field)
            values.append(emit.value("llvm.extractvalue", lowered, packed, position=position))
        emit.call(ranged, [abi.cast(*pair) for pair in zip(values, types, strict=True)])
        emit.operation("llvm.return")
    return name
