"""Tensors within a function become buffers, by upstream's analysis."""

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.errors import UnsupportedError
from milliner.dialects.navigate import body, descendants, operations
from milliner.lowering.upstream.functions import is_tensor, run_passes

_BUFFERIZE = (
    "convert-elementwise-to-linalg",
    "eliminate-empty-tensors",
    "one-shot-bufferize{unknown-type-conversion=identity-layout-map}",
    "convert-bufferization-to-memref",
    "canonicalize",
)


def bufferized(function: ir.Operation) -> ir.Module:
    """A module of a copy without tensors, and the constants that it has gained."""
    run_passes(function, "lower-affine")
    try:
        return _bufferized(function)
    except UnsupportedError:  # Perhaps a step of a loop cannot update its state in place.
        for loop in descendants(function, "scf.for", "scf.while"):
            _copy_state(loop)
        return _bufferized(function)


def _bufferized(function: ir.Operation) -> ir.Module:
    """The passes would take every function of a module."""
    module = ir.Module.create()
    with ir.InsertionPoint(module.body):
        emit.clone(function, {})
    run_passes(module.operation, *_BUFFERIZE, verify=False)
    return module


def _copy_state(loop: ir.Operation) -> None:
    """The state is a copy, and all of the next is set aside before the last is overwritten."""
    with ir.InsertionPoint(loop), loop.location:
        for number, first in enumerate(loop.operands):
            if is_tensor(first.type):
                loop.operands[number] = _copy_of(first)
    block = body(loop, len(loop.regions) - 1)
    end = operations(block)[-1]
    state = list(block.arguments)[len(block.arguments) - len(end.operands) :]
    with ir.InsertionPoint(end), end.location:
        copies = {n: _copy_of(x) for n, x in enumerate(end.operands) if is_tensor(x.type)}
        for number, copy in copies.items():
            name = "bufferization.materialize_in_destination"
            end.operands[number] = emit.value(name, copy.type, copy, state[number])


def _copy_of(tensor: ir.Value) -> ir.Value:
    segments = ir.DenseI32ArrayAttr.get([0, 1, 0])
    return emit.value(
        "bufferization.alloc_tensor", tensor.type, tensor, operandSegmentSizes=segments
    )
