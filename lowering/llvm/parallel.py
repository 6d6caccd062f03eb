"""Parallel loops become calls to the thread pool."""

import math
from collections.abc import Sequence

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.size_arguments import typical_arguments
from milliner.dialects.attributes import lookup
from milliner.dialects.errors import InputError
from milliner.dialects.navigate import blocks, body, defining_op, descendants, symbol_name
from milliner.dialects.nest import marks
from milliner.dialects.nest.accesses import VIEWS
from milliner.dialects.nest.number import Number
from milliner.dialects.program import blaming, machine_of
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.passes import module_pass
from milliner.lowering.llvm import abi
from milliner.lowering.llvm.overlaps import OVERLAPPING, may_overlap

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
    uses = _outside_uses(loop)
    repeated, captured = _sort_out([step, *(value for value, _, _ in uses)])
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
        end = emit.operation("func.return")

    context = abi.stack_slot(function, context_type, _CONTEXT_ALIGNMENT)
    with ir.InsertionPoint(loop):
        lowered = [abi.cast(value, abi.llvm_type(value.type)) for value in captured]
        packed = abi.pack(context_type, [([n], value) for n, value in enumerate(lowered)])
        emit.operation("llvm.store", [packed, context], alignment=_CONTEXT_ALIGNMENT)
        threads = min(sharing.max_threads or _ANY_THREADS, _ANY_THREADS)
        policy = [abi.constant(sharing.dynamic, 32), _threads_now(function, threads)]
        symbols.call_runtime("parallel", [abi.address_of(task), context, start, stop, *policy])
    loop.move_before(end)
    for position, bound in enumerate((first, last, mapping[step])):
        loop.operands[position] = bound
    for value, user, position in uses:
        user.operands[position] = mapping[value]
    return ranged


def _threads_now(function: ir.Operation, threads: int) -> ir.Value:
    """A kernel of open sizes keeps to one thread if its largest buffer shows little work."""
    most, estimate = (
        Number.constant(threads, ScalarType.int32),
        lookup(function, marks.ESTIMATE, marks.Estimate),
    )
    usual = typical_arguments(function)
    buffers = [
        x for x in usual if isinstance(x.type, ir.MemRefType) and not x.type.has_static_shape
    ]
    if marks.OVERWRITES in function.attributes and buffers:  # It touches little of its result.
        buffers = [
            x for x in buffers if usual[x] != usual[body(function).arguments[len(usual) - 1]]
        ]
    if not buffers or not estimate:
        return most.value
    buffer, costs = max(buffers, key=usual.__getitem__), machine_of(function).costs
    is_awake = marks.REPEATED in function.attributes
    cycles = costs.task if is_awake else costs.wake_pool
    if is_awake and _fixed_bytes(function) * costs.memory_byte >= cycles:
        return most.value
    count = emit.value("memref.dim", ir.IndexType.get(), buffer, emit.index_constant(0))
    enough = usual[buffer] * cycles / max(estimate.cycles, 1)
    return Number(count, ScalarType.index).compare(">=", enough).select(most, 1).value


def _fixed_bytes(function: ir.Operation) -> int:
    """What it reads however small its sizes are, as weights."""
    found = [x for x in body(function).arguments.types if isinstance(x, ir.MemRefType)]
    fixed = [x for x in found if x.has_static_shape]
    return sum(math.prod(x.shape) * ScalarType.from_mlir(x.element_type).bytes for x in fixed)


def _outside_uses(loop: ir.Operation) -> list[tuple[ir.Value, ir.Operation, int]]:
    """Each operand in the loop's body that comes from outside it, with its user and position."""
    inside, uses = set(body(loop).arguments), []
    for user in descendants(loop)[1:]:
        uses += [(value, user, n) for n, value in enumerate(user.operands) if value not in inside]
        inside.update(user.results)
        for block in blocks(user):
            inside.update(block.arguments)
    return uses


def _sort_out(needed: Sequence[ir.Value]) -> tuple[list[ir.Operation], list[ir.Value]]:
    """The operations to repeat in a task, and the values to pass to it."""
    known: set[ir.Value] = set()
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

    for value in needed:
        need(value)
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
