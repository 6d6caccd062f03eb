"""Finds out whether each tensor that a graph carries to its next call keeps its shape, or grows."""

from collections.abc import Collection, Mapping, Sequence

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.es import ops
from milliner.dialects.es.knowledge import Knowledge
from milliner.dialects.es.narrowing import rename_sizes, settle_sizes
from milliner.dialects.es.size_names import as_symbol, input_symbols, symbols_of
from milliner.dialects.es.types import dtype_of, is_unshaped, rank_of, shape_of
from milliner.dialects.interface import Interface, Usage
from milliner.dialects.navigate import body
from milliner.dialects.size import Dim, Size, Symbol, symbols_in, value_at
from milliner.dialects.state import Carried


def carry(function: ir.Operation, pairs: Mapping[str, str]) -> tuple[Carried, ...]:
    """Give all that grow one length, and have the call test what the state needs of its sizes.

    `pairs` names an output for each carried input. The caller brings the signature up to date.
    """
    known = Knowledge().within(body(function))
    ends = ends_of(function, pairs)
    carried = tuple(
        Carried(name, output, _growing_axis(name, *ends[name], known, input_symbols(function)))
        for name, output in pairs.items()
    )
    if renamed := _shared_names(function, carried, known):
        rename_sizes(function, renamed)
    _require_fit(function, carried)
    settle_sizes(function)
    return carried


def ends_of(
    function: ir.Operation, pairs: Mapping[str, str]
) -> dict[str, tuple[ir.Value, ir.Value]]:
    """For each input in `pairs`: its argument, and the result that is its next value."""
    parameters, block = Interface.required(function).parameters, body(function)
    inputs = [each.name for each in parameters if each.usage is not Usage.output]
    outputs = [each.name for each in parameters if each.usage is Usage.output]
    if lacking := [*({*pairs} - {*inputs}), *({*pairs.values()} - {*outputs})]:
        raise InputError(f"its state names {lacking[0]!r}, which its interface lacks")
    results = block.operations[-1].operands
    return {
        name: (block.arguments[inputs.index(name)], results[outputs.index(output)])
        for name, output in pairs.items()
    }


def _misfit(name: str, old: ir.Value, new: ir.Value) -> str:
    before, after = (f"{dtype_of(x).name}{list(shape_of(x))}" for x in (old, new))
    return f"the state {name!r} is {before} before a call, and {after} after it"


def _growing_axis(
    name: str, old: ir.Value, new: ir.Value, known: Knowledge, given: Collection[Symbol]
) -> int | None:
    if is_unshaped(new.type):
        raise InputError(f"the next value of the state {name!r} has no known shape")
    if dtype_of(old) is not dtype_of(new) or rank_of(old) != rank_of(new):
        raise InputError(_misfit(name, old, new))
    axes = []
    for axis, (before, after) in enumerate(zip(shape_of(old), shape_of(new), strict=True)):
        spellings = [after, *(after - zero for zero in known.zeros)]
        if not isinstance(before, Size) or before in spellings:
            continue
        if not {*symbols_in(after)} <= {*given}:
            raise UnsupportedError(
                f"{_misfit(name, old, new)}, where the data decides {after}: make the input that "
                "decides it a constant, or fix the state's shape"
            )
        if any(_grows(as_symbol(before), each) for each in spellings):
            axes.append(axis)
    if axes[1:]:
        raise UnsupportedError(f"{_misfit(name, old, new)}: a state may grow along only one axis")
    if axes and (length := as_symbol(shape_of(old)[axes[0]])).low:
        raise InputError(f"the state {name!r} starts empty, so {length.name} must be able to be 0")
    return axes[0] if axes else None


def _grows(length: Symbol, after: Dim) -> bool:
    """A size that only broadcasts with others has a formula too, but stays 0 if it is."""
    from_empty = value_at(after, lambda symbol: 0 if symbol == length else symbol.typical)
    return length in symbols_in(after) and from_empty > 0


def _shared_names(
    function: ir.Operation, carried: Sequence[Carried], known: Knowledge
) -> dict[Symbol, Symbol]:
    """A file may name each axis apart, and a caller would have to give them all."""
    ends = ends_of(function, {each.input: each.output for each in carried})
    held = [old for old, _ in ends.values()]
    lengths = [as_symbol(shape_of(ends[x.input][0])[x.axis]) for x in carried if x.axis is not None]
    for each in carried:
        for axis, size in enumerate(shape_of(ends[each.input][0])):
            if axis != each.axis and isinstance(size, Size) and size.atom in lengths:
                raise InputError(
                    f"{size} grows, but not as axis {axis} of the state {each.input!r}"
                )
    passed = [x for x in body(function).arguments if x not in held]
    outer = [symbol for x in passed for symbol in symbols_of(x.type)]
    names = [x for x in dict.fromkeys([*outer, *input_symbols(function)]) if x not in lengths]
    renamed = {symbol: lengths[0] for symbol in lengths if symbol != lengths[0]}
    zeros = set(known.zeros)
    for at, symbol in enumerate(names):
        equal = (x for x in names[:at] if Size.of(x) - Size.of(symbol) in zeros)
        if symbol not in outer and (first := next(equal, None)):
            renamed[symbol] = renamed.get(first, first)
    return renamed


def _require_fit(function: ir.Operation, carried: Sequence[Carried]) -> None:
    ends = ends_of(function, {each.input: each.output for each in carried})
    known = Knowledge().within(body(function))
    lengths = [shape_of(ends[x.input][1])[x.axis] for x in carried if x.axis is not None]
    for each in carried:
        old, new = ends[each.input]
        for axis, (before, after) in enumerate(zip(shape_of(old), shape_of(new), strict=True)):
            wanted, message = before, _misfit(each.input, old, new)
            advice = "it must keep its shape, or grow along an axis that stays open"
            if axis == each.axis:
                wanted, advice = lengths[0], f"all that grow must reach one length, {lengths[0]}"
            for condition in after - wanted, wanted - after:
                if known.refutes(condition):
                    raise InputError(f"{message}: {advice}")
                if not known.holds(condition):
                    with emit.inside(body(function)):
                        ops.Require(condition, message)
