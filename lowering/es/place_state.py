"""Gives each part of a graph's state its room. One that grows is appended to where it lies."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from typing import TypeAlias

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.es import ops, shapes
from milliner.dialects.es.carrying import ends_of
from milliner.dialects.es.draft import parameter_for, update_signature
from milliner.dialects.es.knowledge import Knowledge
from milliner.dialects.es.liveness import erase_dead_ops
from milliner.dialects.es.size_names import input_symbols
from milliner.dialects.es.values import dtype_of, rank_of, retyped, shape_of, tensor_op, tensor_type
from milliner.dialects.interface import Form, Interface, Usage
from milliner.dialects.locations import warn
from milliner.dialects.naming import unused_name
from milliner.dialects.navigate import body, find_all
from milliner.dialects.nest import marks
from milliner.dialects.program import blaming
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import Dim, Size, named, to_text
from milliner.dialects.state import Carried, Growth, Part, State
from milliner.lowering.framework.graphs import graphs_in
from milliner.lowering.framework.passes import module_pass

_TYPICAL_CAPACITY = 2048

_Axes: TypeAlias = Sequence[int | None]  # Another tensor's axis for each; None for one of size 1.


@module_pass("es-place-state")
def place_state(module: ir.Operation) -> None:
    """Keep a state that grows in a buffer of its capacity, and write only what a call adds."""
    for function in graphs_in(module):
        if (interface := Interface.of(function)) and interface.carried:
            with blaming(function), function.location:
                _place(function, interface, interface.carried)


def _place(function: ir.Operation, interface: Interface, carried: Sequence[Carried]) -> None:
    """Afterwards the graph returns its outputs, and then what is to become of each part."""
    block, tag = body(function), _tag(function)
    pairs = {each.input: each.output for each in carried}
    ends, end = ends_of(function, pairs), block.operations[-1].operation
    inputs = [each for each in interface.parameters if each.usage is not Usage.output]
    outputs = [each for each in interface.parameters if each.usage is Usage.output]
    kept = [n for n, each in enumerate(outputs) if each.name not in pairs.values()]
    with ir.InsertionPoint(end):
        results = [*(end.operands[n] for n in kept), *(new for _, new in ends.values())]
        old_end, end = end, emit.operation("func.return", results)
    old_end.erase()

    taken = {*(x.name for x in input_symbols(function)), *(x.name for x in interface.parameters)}
    taken.update(op.symbol.name for op in find_all(function, ops.Measure))
    capacity = named(unused_name("capacity", taken, "_", 1), typical=_TYPICAL_CAPACITY)
    known, growth, copied = Knowledge().within(block), None, list[str]()
    for number, each in enumerate(carried, len(kept)):
        if each.axis is None:
            continue
        room, following = ends[each.input][0], end.operands[number]
        length, next_length = (shape_of(x)[each.axis] for x in (room, following))
        if growth is None:
            growth = Growth(to_text(length), to_text(next_length), to_text(capacity))
            # Only an input's axis can give a size, so an input with no elements gives this one.
            holder = block.add_argument(tensor_type([length, 0], ScalarType.int8), end.location)
            name = unused_name("length", taken, "_", 1)
            inputs.append(replace(parameter_for(name, holder, Usage.input), form=Form.state))
        past = _widen(room, each.axis, capacity)
        if marks.PLAIN not in function.attributes:
            if appended := _append(room, past, following, each.axis, known):
                end.operands[number] = appended
            else:
                copied.append(each.input)
    if copied:
        cause = "its next value is not itself with more joined on at the end"
        warn(function.location, f"each call copies all of the state {copied[0]!r}: {cause}")

    rooms = {
        name: replace(parameter_for(name, room, Usage.input_output), form=Form.state)
        for name, (room, _) in ends.items()
    }
    parts = (Part(x.input, rooms[x.input].dtype, rooms[x.input].shape, x.axis) for x in carried)
    rewinds = not copied and all(each.axis is not None for each in carried)
    replace(
        interface,
        parameters=(*(rooms.get(x.name, x) for x in inputs), *(outputs[n] for n in kept)),
        carried=None,
        state=State(tuple(parts), tag, growth, rewinds),
    ).attach(function)
    erase_dead_ops(function)
    update_signature(function)


def _tag(function: ir.Operation) -> int:
    """Weights count through their digests. The module has the machine and the build's options."""
    text = function.get_asm(print_generic_op_form=True, use_local_scope=True)
    options = [f"{name} = {value}" for name, value in function.parent.attributes.items()]
    digest = hashlib.sha256(f"{text}{options}{version('milliner')}".encode()).digest()
    return int.from_bytes(digest[:8], signed=True)


def _widen(argument: ir.Value, axis: int, capacity: Size) -> ir.Value:
    """Give `argument` the capacity along `axis`. Returns the view of it that its users now take."""
    shape, uses = shape_of(argument), [(x.owner.operation, x.operand_number) for x in argument.uses]
    argument.set_type(tensor_type(shapes.resized(shape, axis, capacity), dtype_of(argument)))
    with ir.InsertionPoint.at_block_begin(argument.owner):
        past = _start_of(argument, axis, shape[axis])
    for user, number in uses:
        user.operands[number] = past
    return past


def _append(
    room: ir.Value, past: ir.Value, following: ir.Value, axis: int, known: Knowledge
) -> ir.Value | None:
    """`room` with the new elements in it, if `following` is `past` with those joined on."""
    joined, outward = _unpermuted(following, known)
    join = tensor_op(joined)
    if not isinstance(join, ops.Concat) or len(join.xs) < 2:
        return None
    source, inward = _unpermuted(join.xs[0], known)
    along = shapes.axis(join.axis, rank_of(joined))
    round_trip = [None if each is None else inward[each] for each in outward]
    is_in_order = all(each in (at, None) for at, each in enumerate(round_trip))
    if source != past or outward[axis] != along or not is_in_order:
        return None
    with ir.InsertionPoint(join.operation), join.operation.location:
        new = ops.Concat(join.xs[1:], along).y if join.xs[2:] else join.xs[1]
        appended = ops.Append(room, _permuted(new, outward), axis, shape_of(past)[axis]).y
        whole = _permuted(_start_of(appended, axis, shape_of(joined)[along]), inward)
        joined.replace_all_uses_with(retyped(whole, shape_of(joined)))
    return appended


def _start_of(room: ir.Value, axis: int, length: Dim) -> ir.Value:
    return retyped(room, shapes.resized(shape_of(room), axis, length))


def _unpermuted(value: ir.Value, known: Knowledge) -> tuple[ir.Value, _Axes]:
    """The tensor of which `value` is a view that only moves axes, or adds or drops those of 1."""
    axes: _Axes = [None if size == 1 else axis for axis, size in enumerate(shape_of(value))]
    while isinstance(op := tensor_op(value), ops.View) and (step := _axes_of(op, known)):
        value, axes = op.x, [None if each is None else step[each] for each in axes]
    return value, axes


def _axes_of(op: ops.View, known: Knowledge) -> _Axes | None:
    if isinstance(op, ops.Transpose):
        return op.perm
    if isinstance(op, ops.Slice) and ({*op.starts} != {0} or {*op.steps} != {1}):
        return None
    old, new = ({n: x for n, x in enumerate(shape_of(each)) if x != 1} for each in (op.x, op.y))
    if len(old) != len(new) or not all(map(known.are_equal, old.values(), new.values())):
        return None
    return [*map(dict(zip(new, old, strict=True)).get, range(rank_of(op.y)))]


def _permuted(value: ir.Value, axes: _Axes) -> ir.Value:
    moved = [axis for axis in axes if axis is not None]
    shape = tuple(1 if axis is None else shape_of(value)[axis] for axis in axes)
    if moved != sorted(moved):
        value = ops.Transpose(value, [*moved, *sorted({*range(rank_of(value))} - {*moved})]).y
    return value if shape_of(value) == shape else ops.Reshape(value, shape).y
