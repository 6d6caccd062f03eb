"""Branches and loops on tensors become ones on buffers, which carry no values."""

from collections.abc import Sequence

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.errors import UnsupportedError
from milliner.dialects.es import ops
from milliner.dialects.navigate import body, defining_op, operations, producer
from milliner.dialects.nest import marks
from milliner.dialects.nest.number import Number
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.graphs import GROUP
from milliner.lowering.framework.rules import Replacement, rule
from milliner.lowering.kernels.bufferize import as_tensor, buffer_of, new_buffer

CONTROL = ("scf.if", "scf.while")


def is_on_tensors(operation: ir.Operation) -> bool:
    types = operation.results.types
    return operation.name in CONTROL and any(isinstance(x, ir.RankedTensorType) for x in types)


@rule(ops.Truth)
def load_condition(op: ops.Truth) -> Replacement:
    """A condition is read from its buffer."""
    if (buffer := buffer_of(op.x)) is None:
        return None
    return Number.load(buffer, [emit.index_constant(0)], ScalarType.bool).value


@rule("scf.if")
def branch_on_buffers(branch: ir.Operation) -> Replacement:
    """Both branches fill one buffer for each result."""
    if not is_on_tensors(branch):
        return None
    results = _buffers_for(branch)
    made = emit.operation("scf.if", list(branch.operands), regions=2)
    for number, region in enumerate(made.regions):
        _move(body(branch, number), region, results)
    return list(map(as_tensor, results, branch.results.types))


@rule("scf.while")
def loop_on_buffers(loop: ir.Operation) -> Replacement:
    """The state lives in buffers, which each step ends by overwriting."""
    if not is_on_tensors(loop):
        return None
    before, after = body(loop, 0), body(loop, 1)
    if list(before.operations[-1].operands)[1:] != list(before.arguments):
        raise UnsupportedError("the condition of a loop on tensors must pass its state on as it is")
    state = _buffers_for(loop)
    _copy(list(loop.operands), state)
    for held, following in zip(after.arguments, after.operations[-1].operands, strict=True):
        if scatter := _updates_only(following, held):
            scatter.operation.attributes[marks.OVERWRITES] = ir.UnitAttr.get()
    made = emit.operation("scf.while", regions=2)
    for block in before, after:
        with ir.InsertionPoint.at_block_begin(block):
            for argument, buffer in zip(block.arguments, state, strict=True):
                argument.replace_all_uses_with(as_tensor(buffer, argument.type))
    _move(before, made.regions[0], [])
    _move(after, made.regions[1], state)
    return list(map(as_tensor, state, loop.results.types))


@rule("memref.copy")
def copy_buffers(copy: ir.Operation) -> Replacement:
    """A tensor is copied from its buffer, unless that is the target or is empty."""
    tensor, target = copy.operands
    if (source := buffer_of(tensor)) is None:
        return None
    if source != target and 0 not in target.type.shape:
        emit.operation("memref.copy", [source, target])
    return []


def _buffers_for(holder: ir.Operation) -> list[ir.Value]:
    if not all(isinstance(x, ir.RankedTensorType) for x in holder.results.types):
        raise UnsupportedError("a branch or loop that gives tensors can give nothing else")
    return list(map(new_buffer, holder.results.types))


def _move(block: ir.Block, region: ir.Region, targets: Sequence[ir.Value]) -> None:
    """Move a block's ops into `region`, where what it yielded is copied into `targets`."""
    *children, old = operations(block)
    operands = list(old.operands)
    with ir.InsertionPoint(region.blocks.append()):
        end = emit.operation(old.name, [] if targets else operands[:1])
    for child in children:
        child.move_before(end)
    with ir.InsertionPoint(end):
        _copy(operands if targets else [], targets)


def _copy(tensors: Sequence[ir.Value], targets: Sequence[ir.Value]) -> None:
    for tensor, target in zip(tensors, targets, strict=True):
        emit.operation("memref.copy", [tensor, target])


def _updates_only(following: ir.Value, held: ir.Value) -> ops.Scatter | None:
    """The scatter that makes `following`, if it is into `held`, which nothing else reads."""
    if (group := defining_op(following, GROUP)) is None:
        return None
    scatter = producer(body(group).operations[-1].operands[0], ops.Scatter)
    return scatter if scatter and scatter.x == held and len(list(held.uses)) == 1 else None
