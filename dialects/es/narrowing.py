"""Simplifying a graph's sizes by the conditions that it tests."""

from collections.abc import Callable, Mapping
from functools import cache

from mlir import ir

from milliner.dialects.attributes import encode
from milliner.dialects.es import ops
from milliner.dialects.es.conditions import complexity
from milliner.dialects.es.knowledge import Knowledge
from milliner.dialects.es.size_names import (
    attribute_sizes,
    check_names,
    hoist_requirements,
    input_symbols,
    symbols_of,
)
from milliner.dialects.es.types import shape_in, tensor_type, types_in
from milliner.dialects.es.values import retyped
from milliner.dialects.kit import PACK, view
from milliner.dialects.navigate import blocks, body, descendants, enclosing, find_all, operations
from milliner.dialects.program import OPEN_SIZES_VERSION, blaming, require_version
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import Dim, Size, Symbol, always, evaluate, symbols_in


def settle_sizes(function: ir.Operation) -> None:
    """Check its names, and simplify its formulas. An input's size that has one value becomes it.

    The caller brings the function's signature up to date.
    """
    check_names(function)
    if descendants(function, ops.Require.NAME):
        _narrow(function)
    if input_symbols(function) or descendants(function, ops.Measure.NAME):
        require_version(function.parent, OPEN_SIZES_VERSION)


def _narrow(function: ir.Operation) -> None:
    block, inputs = body(function), set(input_symbols(function))
    hoist_requirements(block)
    known = Knowledge().within(block)
    forced = {
        x: size for x, size in known.narrower.items() if x in inputs and isinstance(size, int)
    }
    for op in find_all(function, ops.Require):
        size = evaluate(op.size, lambda symbol: forced.get(symbol, Size.of(symbol)))
        op.operation.attributes["size"] = encode(size)
    _drop_repeats(block, set())
    simplified = _simplifier(known, inputs)
    if descendants(function, "scf.if") or _changes_any(function, simplified):
        _retype(block, simplified, {})


def _changes_any(function: ir.Operation, change: Callable[[Dim], Dim]) -> bool:
    """A quick look, since most graphs are settled already."""
    types, sizes = set(body(function).arguments.types), set[Dim]()
    for operation in descendants(function):
        types.update(operation.results.types)
        sizes.update(attribute_sizes(operation))
    return any(_changed(x, change) != x for x in types) or any(change(x) != x for x in sizes)


def rename_sizes(function: ir.Operation, names: Mapping[Symbol, Symbol]) -> None:
    """Put other names for some of the inputs' sizes. The old ones' bounds are still tested."""

    @cache
    def renamed(size: Dim) -> Dim:
        changed: Dim = evaluate(size, lambda symbol: Size.of(names.get(symbol, symbol)))
        return changed

    for op in find_all(function, ops.Require):
        op.operation.attributes["size"] = encode(renamed(op.size))
    _retype(body(function), renamed, {})
    with ir.InsertionPoint.at_block_begin(body(function)):
        for old, new in names.items():
            ops.Require(Size.of(new) - old.low, f"{old.name} must be {old.low} or more")
            if old.high is not None:
                ops.Require(old.high - Size.of(new), f"{old.name} must be {old.high} or less")


def respell_sizes(function: ir.Operation) -> None:
    """Types are equal only if their text is, and a file may spell a formula in its own way."""
    for argument in body(function).arguments:
        argument.set_type(_changed(argument.type, lambda size: size))
    for op in find_all(function, ops.SizeValue):
        op.operation.attributes["size"] = encode(op.size)


def _drop_repeats(block: ir.Block, tested: set[Dim]) -> None:
    for operation in operations(block):
        for inner in blocks(operation):
            _drop_repeats(inner, set(tested))
        if op := ops.Require.match(operation):
            if op.size in tested or always(op.size):
                operation.erase()
            tested.add(op.size)


def _simplifier(known: Knowledge, inputs: set[Symbol]) -> Callable[[Dim], Dim]:
    """A formula gives way to a simpler one that must equal it, and needs no later name."""
    differences = known.zeros

    @cache
    def simplified(size: Dim) -> Dim:
        if not isinstance(size, Size) or isinstance(size.atom, Symbol):
            return known.simplified(size)
        ready = inputs.union(symbols_in(size))
        equals = [size - each for each in differences if ready.issuperset(symbols_in(each))]
        return min(map(known.simplified, [size, *equals]), key=complexity)

    return simplified


def _changed(found: ir.Type, change: Callable[[Dim], Dim]) -> ir.Type:
    if not symbols_of(found):
        return found
    if isinstance(found, ir.TupleType):
        return ir.TupleType.get_tuple([_changed(each, change) for each in types_in(found)])
    return tensor_type([*map(change, shape_in(found))], ScalarType.from_mlir(found.element_type))


def _in_branch(block: ir.Block, change: Callable[[Dim], Dim]) -> Callable[[Dim], Dim]:
    """What follows from the sizes that only this branch needs to be equal, and then `change`."""
    function = enclosing(block.owner.operation, "func.func")
    assert function
    own = _simplifier(Knowledge({*Knowledge().within(block).zeros}), {*input_symbols(function)})
    return lambda size: change(own(size))


def _retype(
    block: ir.Block,
    change: Callable[[Dim], Dim],
    was: dict[ir.Value, ir.Type],
    outside: Callable[[Dim], Dim] | None = None,
) -> None:
    """Ops infer their types again. What goes round a loop or out of a branch is made to match."""
    for argument in block.arguments:
        was[argument] = argument.type
        argument.set_type(_changed(argument.type, change))
    for operation in operations(block):
        was.update((result, result.type) for result in operation.results)
        op = view(operation)
        with blaming(operation):
            if operation.name == PACK:
                types = [ir.TupleType.get_tuple([each.type for each in operation.operands])]
            elif isinstance(op, ops.TensorOp) and not isinstance(op, ops.Custom):
                types = _inferred_again(op, change, was)
            elif isinstance(op, ops.Output):
                types = op.infer()
            else:
                types = [_changed(each, change) for each in operation.results.types]
        for result, each in zip(operation.results, types, strict=True):
            result.set_type(each)
        if op is None and operation.name not in (PACK, "func.return"):
            seen_as = outside if outside and operation.name == "scf.yield" else change
            for number, value in enumerate(operation.operands):
                if (wanted := _changed(was.get(value, value.type), seen_as)) != value.type:
                    with ir.InsertionPoint(operation), operation.location:
                        operation.operands[number] = retyped(value, shape_in(wanted))
        for inner in blocks(operation):
            own = _in_branch(inner, change) if operation.name == "scf.if" else change
            _retype(inner, own, was, change)


def _inferred_again(
    op: ops.TensorOp, change: Callable[[Dim], Dim], was: dict[ir.Value, ir.Type]
) -> list[ir.Type]:
    changed = op.with_sizes(change)
    has_same_operands = all(was.get(x, x.type) == x.type for x in op.inputs())
    if has_same_operands and changed.attribute_sizes() == op.attribute_sizes():
        return [op.y.type]
    for field in op.size_fields():
        op.operation.attributes[field.name] = encode(getattr(changed, field.name))
    return changed.infer()
