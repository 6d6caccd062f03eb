"""Turns each function on tensors into a graph."""

from collections.abc import Iterator

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.context import setting
from milliner.dialects.errors import MillinerError, UnsupportedError
from milliner.dialects.es.conditions import equality
from milliner.dialects.es.draft import parameter_for, typical_size, update_signature
from milliner.dialects.es.knowledge import Knowledge
from milliner.dialects.es.liveness import erase_dead_ops, is_pure, is_used
from milliner.dialects.es.narrowing import rename_sizes, settle_sizes
from milliner.dialects.es.size_names import input_symbols
from milliner.dialects.es.types import TENSOR, tensor_type
from milliner.dialects.extensions import active
from milliner.dialects.interface import Interface, Usage
from milliner.dialects.navigate import body, operations
from milliner.dialects.program import blaming
from milliner.dialects.size import Size, Symbol, symbols_in
from milliner.lowering.framework.passes import Pass
from milliner.lowering.framework.rules import apply_rules
from milliner.lowering.upstream.elements import dtype_in
from milliner.lowering.upstream.functions import (
    LEVEL,
    TENSORS,
    is_buffer,
    names_of,
    refuse,
    taken,
    update_type,
)
from milliner.lowering.upstream.tensors import (
    broadcasts,
    linalg_ops,
    outline,
    scalars,
    sizes,
    tensor_ops,
)
from milliner.lowering.upstream.tensors.conversion import POSES, Lowering, Source, pose, tested


def _to_es(module: ir.Operation) -> None:
    rules = [*(each.rule for each in active(Lowering)), *_RULES]
    for function in taken(module, TENSORS):
        with function.location, setting(tested, Knowledge().within(body(function))):
            inputs, outputs = names_of(function)
            _enclose_effects(function)
            with blaming(function):
                _name_sizes(function, inputs)
            apply_rules(function, rules)
            _return_tensors(function)
            _share_names(function)
            settle_sizes(function)
            _describe(function, inputs, outputs)
        del function.attributes[LEVEL]


def _enclose_effects(function: ir.Operation) -> None:
    """Ops on buffers must keep their order, so a body that has any is one kernel."""
    *children, end = operations(body(function))
    if any(is_buffer(found) for each in children for found in each.results.types):
        with ir.InsertionPoint(end):
            whole = emit.operation("scf.execute_region", (), [x.type for x in end.operands], 1)
        with ir.InsertionPoint(whole.regions[0].blocks.append()):
            last = emit.operation("scf.yield", list(end.operands))
        for child in children:
            child.move_before(last)
        for number, result in enumerate(whole.results):
            end.operands[number] = result


def _name_sizes(function: ir.Operation, names: list[str]) -> None:
    """Each `?` of an input gets a name of its own."""
    block = body(function)
    for argument, name in zip(block.arguments, names, strict=True):
        old = argument.type
        if isinstance(old, ir.UnrankedTensorType):
            raise UnsupportedError(f"the rank of '{name}' is not known: give it one")
        if isinstance(old, ir.VectorType) or (getattr(old, "encoding", None) and not _is_own(old)):
            raise UnsupportedError(f"C cannot pass a {old}")
        if _is_own(old):
            continue
        shape = getattr(old, "shape", ())
        sizes = [
            Size.named(f"{name}_{axis}", typical=typical_size(axis, len(shape)))
            if n == emit.DYNAMIC
            else n
            for axis, n in enumerate(shape)
        ]
        argument.set_type(tensor_type(sizes, dtype_in(old)))
        with ir.InsertionPoint.at_block_begin(block):
            posing = pose(argument, old)
        argument.replace_all_uses_except(posing, posing.owner.operation)


def _is_own(found: ir.Type) -> bool:
    try:
        return TENSOR.accepts(found)
    except MillinerError:
        return False


def _return_tensors(function: ir.Operation) -> None:
    """Also erases what the rules left unused, and names any other op."""
    end = operations(body(function))[-1]
    for operation in operations(body(function))[:-1]:
        if not (is_pure(operation) or POSES in operation.attributes or _is_constant(operation)):
            refuse(operation)
    with blaming(end):
        for number, value in enumerate(end.operands):
            end.operands[number] = Source(end)[value].ir_value
    for operation in reversed(operations(body(function))[:-1]):
        if not is_pure(operation) and not is_used(operation):
            operation.erase()
    erase_dead_ops(function)


def _is_constant(operation: ir.Operation) -> bool:
    return operation.name == "arith.constant" and not isinstance(
        operation.result.type, ir.VectorType
    )


def _share_names(function: ir.Operation) -> None:
    """Axes that must be equal get one name, so that C passes it once."""
    order = input_symbols(function)
    first = {symbol: symbol for symbol in order}
    for a, b in _equal_symbols(Knowledge().within(body(function))):
        if a in first and b in first:
            kept, dropped = sorted([first[a], first[b]], key=order.index)
            first = {symbol: kept if own == dropped else own for symbol, own in first.items()}
    if renamed := {old: new for old, new in first.items() if old != new}:
        rename_sizes(function, renamed)


def _equal_symbols(known: Knowledge) -> Iterator[list[Symbol]]:
    for condition in known.tested:
        if len(pair := symbols_in(condition)) == 2:
            a, b = map(Size.of, pair)
            if known.are_equal(a, b) or equality(a, b) == condition:
                yield pair


def _describe(function: ir.Operation, inputs: list[str], outputs: list[str]) -> None:
    if Interface.of(function):
        update_signature(function)
        return
    update_type(function)
    block = body(function)
    ends = (
        (inputs, block.arguments, Usage.input),
        (outputs, block.operations[-1].operands, Usage.output),
    )
    parameters = [
        parameter_for(name, value, usage)
        for names, values, usage in ends
        for name, value in zip(names, values, strict=True)
    ]
    Interface(tuple(parameters), is_graph=True).attach(function)


_RULES = (
    sizes.dim_to_size,
    sizes.arithmetic_to_size,
    sizes.map_to_size,
    sizes.comparison_to_condition,
    sizes.choice_to_size,
    sizes.assertion_to_requirement,
    scalars.arithmetic_to_es,
    tensor_ops.constant_to_es,
    tensor_ops.fill_to_es,
    tensor_ops.cast_to_es,
    tensor_ops.reshape_to_es,
    tensor_ops.elements_to_es,
    tensor_ops.extract_to_es,
    tensor_ops.slice_to_es,
    tensor_ops.insertion_to_es,
    tensor_ops.pad_to_es,
    tensor_ops.concat_to_es,
    linalg_ops.generic_to_es,
    linalg_ops.softmax_to_es,
    broadcasts.branch_to_broadcast,
    outline.outline_kernel,
)
Pass("upstream-to-es", "Turn each function on tensors into a graph.", _to_es, True, _RULES)
