"""Building the upstream operations that every level needs, at the current insertion point."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from mlir import ir

from milliner.dialects.attributes import encode
from milliner.dialects.navigate import body, descendants

DYNAMIC = ir.ShapedType.get_dynamic_size()  # Among static sizes or offsets: known only at run time.


def operation(
    name: str,
    operands: Sequence[ir.Value] = (),
    results: Sequence[ir.Type] = (),
    regions: int = 0,
    **attributes: Any,
) -> ir.Operation:
    encoded = {key: encode(item) for key, item in attributes.items()} if attributes else None
    return ir.Operation.create(
        name, list(results), list(operands), encoded, None, regions
    ).operation


def value(name: str, result: ir.Type, *operands: ir.Value, **attributes: Any) -> ir.Value:
    """Build an operation that has one result."""
    return operation(name, operands, [result], **attributes).result


def index_constant(number: int) -> ir.Value:
    index = ir.IndexType.get()
    return value("arith.constant", index, value=ir.IntegerAttr.get(index, number))


def inside(block: ir.Block) -> ir.InsertionPoint:
    """Build at the end of `block`, before its terminator."""
    return ir.InsertionPoint(block.operations[-1])


@contextmanager
def loop(
    start: ir.Value, stop: ir.Value, step: ir.Value | None = None, **attributes: Any
) -> Iterator[ir.Value]:
    """Build the body of an `scf.for`, given its counter."""
    bounds = [start, stop, index_constant(1) if step is None else step]
    made = operation("scf.for", bounds, regions=1, **attributes)
    block = made.regions[0].blocks.append(start.type)
    with _terminated(block):
        yield block.arguments[0]


@contextmanager
def when(condition: ir.Value) -> Iterator[ir.Operation]:
    """Build the `then` block of an `scf.if`, which `otherwise` can continue."""
    branch = operation("scf.if", [condition], regions=2)
    with _terminated(branch.regions[0].blocks.append()):
        yield branch


def otherwise(branch: ir.Operation) -> ir.InsertionPoint:
    """Add the `else` block of an `scf.if`."""
    return _terminated(branch.regions[1].blocks.append())


def _terminated(block: ir.Block) -> ir.InsertionPoint:
    return ir.InsertionPoint(ir.Operation.create("scf.yield", ip=ir.InsertionPoint(block)))


def function(
    name: str, arguments: Sequence[ir.Type], results: Sequence[ir.Type] = (), *, public: bool
) -> ir.Operation:
    """A `func.func` with an empty block; the caller adds the `func.return`."""
    signature = ir.FunctionType.get(list(arguments), list(results))
    visibility = {} if public else {"sym_visibility": "private"}
    made = operation("func.func", (), (), 1, sym_name=name, function_type=signature, **visibility)
    made.regions[0].blocks.append(*arguments)
    return made


def call(
    callee: str, operands: Sequence[ir.Value], results: Sequence[ir.Type] = ()
) -> ir.Operation:
    return operation("func.call", operands, results, callee=ir.FlatSymbolRefAttr.get(callee))


def prefetch(buffer: ir.Value, *subscripts: ir.Value, cache: int = 2) -> None:
    """Prefetch an element into the L1 or L2 cache. It may lie outside the buffer."""
    level = ir.IntegerAttr.get(ir.IntegerType.get_signless(32), 4 - cache)
    operands = [buffer, *subscripts]
    operation("memref.prefetch", operands, isWrite=False, isDataCache=True, localityHint=level)


def reinterpret(buffer: ir.Value, shape: Sequence[int]) -> ir.Value:
    """A dense buffer's elements in another shape."""
    return value(
        "memref.reinterpret_cast",
        ir.MemRefType.get(list(shape), buffer.type.element_type),
        buffer,
        operandSegmentSizes=ir.DenseI32ArrayAttr.get([1, 0, 0, 0]),
        static_offsets=ir.DenseI64ArrayAttr.get([0]),
        static_sizes=ir.DenseI64ArrayAttr.get(list(shape)),
        static_strides=ir.DenseI64ArrayAttr.get(
            [math.prod(shape[n + 1 :]) for n in range(len(shape))]
        ),
    )


def clone(original: ir.Operation, mapping: dict[ir.Value, ir.Value]) -> ir.Operation:
    """Copy an operation with its operands replaced by `mapping`, which gains its results."""
    copy = original.clone(ir.InsertionPoint.current).operation
    for child in descendants(copy) if mapping and len(copy.regions) else [copy]:
        operands = child.operands
        for position, used in enumerate(operands):
            if used in mapping:
                operands[position] = mapping[used]
    mapping.update(zip(original.results, copy.results, strict=True))
    return copy


def clone_body(block: ir.Block, mapping: Mapping[ir.Value, ir.Value]) -> list[ir.Value]:
    """Copy all of a block but its terminator, and return what that would have yielded."""
    values = dict(mapping)
    *children, terminator = block.operations
    for child in children:
        clone(child.operation, values)
    return [values.get(used, used) for used in terminator.operands]


def inline_body(holder: ir.Operation, region: int = 0) -> None:
    """Move all of a region but its terminator to just before the operation that holds it."""
    for child in list(body(holder, region).operations)[:-1]:
        child.move_before(holder)
