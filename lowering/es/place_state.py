"""Gives each part of a graph's state its room. One that grows is appended to where it lies."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.es import ops
from milliner.dialects.es.carrying import ends_of
from milliner.dialects.es.draft import parameter_for, spelled_shape, update_signature
from milliner.dialects.es.knowledge import Knowledge
from milliner.dialects.es.liveness import erase_dead_ops
from milliner.dialects.es.size_names import input_symbols
from milliner.dialects.es.values import dtype_of, shape_of, tensor_type
from milliner.dialects.interface import Form, Interface, Usage
from milliner.dialects.locations import warn
from milliner.dialects.naming import unused_name
from milliner.dialects.navigate import body, find_all
from milliner.dialects.nest import marks
from milliner.dialects.program import blaming
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import named, to_text
from milliner.dialects.state import Carried, Growth, Part, State, Update
from milliner.lowering.es.state_updates import Growing, scatter_in_place
from milliner.lowering.framework.graphs import graphs_in
from milliner.lowering.framework.passes import module_pass

_TYPICAL_CAPACITY = 2048


@module_pass("es-place-state")
def place_state(module: ir.Operation) -> None:
    """Keep a state that grows in a buffer of its capacity, and write only what a call adds."""
    for function in graphs_in(module):
        if (interface := Interface.of(function)) and interface.carried:
            with blaming(function), function.location:
                _place(function, interface, interface.carried)


def _place(function: ir.Operation, interface: Interface, carried: Sequence[Carried]) -> None:
    """Afterwards it returns its outputs, each part's next value, and what undoes each scatter."""
    block, tag = body(function), _tag(function)
    pairs = {each.input: each.output for each in carried}
    ends, end = ends_of(function, pairs), block.operations[-1].operation
    inputs = [each for each in interface.parameters if each.usage is not Usage.output]
    outputs = [each for each in interface.parameters if each.usage is Usage.output]
    kept = [n for n, each in enumerate(outputs) if each.name not in pairs.values()]
    end = _return(block, [*(end.operands[n] for n in kept), *(new for _, new in ends.values())])

    taken = {*(x.name for x in input_symbols(function)), *(x.name for x in interface.parameters)}
    taken.update(op.symbol.name for op in find_all(function, ops.Measure))
    capacity = named(unused_name("capacity", taken, "_", 1), typical=_TYPICAL_CAPACITY)
    growth = None
    if growing := next((each for each in carried if each.axis is not None), None):
        length, next_length = (shape_of(x)[growing.axis or 0] for x in ends[growing.input])
        growth = Growth(to_text(length), to_text(next_length), to_text(capacity))
        # Only an input's axis can give a size, so an input with no elements gives this one.
        holder = block.add_argument(tensor_type([length, 0], ScalarType.int8), end.location)
        name = unused_name("length", taken, "_", 1)
        inputs.append(replace(parameter_for(name, holder, Usage.input), form=Form.state))

    known, parts, undoing = Knowledge().within(block), list[Part](), list[ir.Value]()
    for number, each in enumerate(carried, len(kept)):
        room, update = ends[each.input][0], Update.copy
        part = None if each.axis is None else Growing.widen(room, each.axis, capacity)
        if marks.PLAIN in function.attributes:
            pass
        elif part and part.is_appended_to(end.operands[number], block, known):
            end.operands[number], update = part.append(end.operands[number], known).y, Update.append
        elif not part and (found := scatter_in_place(room, end.operands[number])):
            end.operands[number], update = found[0], Update.scatter
            undoing += found[1:]
        parts.append(Part(each.input, dtype_of(room), spelled_shape(room), each.axis, update))
    _return(block, [*end.operands, *undoing])
    copied = [x.name for x in parts if x.axis is not None and x.update is Update.copy]
    if copied and marks.PLAIN not in function.attributes:
        cause = "its next value is not itself with more joined on at the end"
        warn(function.location, f"each call copies all of the state {copied[0]!r}: {cause}")

    rooms = {
        name: replace(parameter_for(name, room, Usage.input_output), form=Form.state)
        for name, (room, _) in ends.items()
    }
    replace(
        interface,
        parameters=(*(rooms.get(x.name, x) for x in inputs), *(outputs[n] for n in kept)),
        carried=None,
        state=State(tuple(parts), tag, growth),
    ).attach(function)
    if growth:
        function.attributes[marks.STEPS] = ir.UnitAttr.get()
    erase_dead_ops(function)
    update_signature(function)


def _return(block: ir.Block, results: Sequence[ir.Value]) -> ir.Operation:
    old = block.operations[-1].operation
    with ir.InsertionPoint(old):
        new = emit.operation("func.return", results)
    old.erase()
    return new


def _tag(function: ir.Operation) -> int:
    """Weights count through their digests. The module has the machine and the build's options."""
    text = function.get_asm(print_generic_op_form=True, use_local_scope=True)
    options = [f"{name} = {value}" for name, value in function.parent.attributes.items()]
    digest = hashlib.sha256(f"{text}{options}{version('milliner')}".encode()).digest()
    return int.from_bytes(digest[:8], signed=True)
