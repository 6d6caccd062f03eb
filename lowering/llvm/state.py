"""A graph's state, as C sees it: one block of memory, and the functions that look after it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.es.shapes import MAX_ELEMENTS
from milliner.dialects.interface import Form, Interface, Parameter, Status, Usage
from milliner.dialects.naming import unused_name
from milliner.dialects.navigate import body
from milliner.dialects.nest.number import Number
from milliner.dialects.program import machine_of
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import Size, Symbol, from_text, to_text
from milliner.dialects.state import LENGTH_WORD, SIZE_WORDS, TAG_WORD, State
from milliner.lowering.llvm import abi
from milliner.lowering.llvm.size_arithmetic import SizeArithmetic

_WORD = ScalarType.int64


def as_called(interface: Interface) -> Interface:
    """One pointer takes the place of the state's parts, and of the sizes that it holds."""
    if interface.state is None:
        return interface
    held = {to_text(Size.of(symbol)) for symbol in interface.state.words}
    rest = [
        x
        for x in interface.parameters
        if x.form is not Form.state and not (x.by_value and x.size in held)
    ]
    name = unused_name("state", {each.name for each in rest}, "_", 1)
    return replace(interface, parameters=(_pointer(name, Usage.input_output), *rest))


def _pointer(name: str, usage: Usage) -> Parameter:
    return Parameter(name, ScalarType.uint8, usage, Form.state, read_only=usage is Usage.input)


@contextmanager
def opened(state: State, address: ir.Value, status: ir.Value) -> Iterator[dict[Symbol, ir.Value]]:
    """The block runs only for a state of this function, and gets the sizes that it holds."""
    with ExitStack() as tests:
        number = Number(emit.value("llvm.ptrtoint", abi.integer(64), address), _WORD)
        tests.enter_context(abi.requiring(number.compare("!=", 0).value, Status.BAD_STATE, status))
        is_ours = _load(address, TAG_WORD).compare("==", state.tag)
        tests.enter_context(abi.requiring(is_ours.value, Status.BAD_STATE, status))
        yield {symbol: _load(address, word).value for symbol, word in state.words.items()}


@contextmanager
def stepping(
    state: State, address: ir.Value, sizes: SizeArithmetic, status: ir.Value
) -> Iterator[None]:
    """The block runs only if there is room. What it appends counts only if it succeeds."""
    if state.growth is None:
        yield
        return
    length = sizes.value(from_text(state.growth.next_length))
    has_room = length.compare("<=", sizes.value(from_text(state.growth.capacity)))
    with abi.requiring(has_room.value, Status.STATE_FULL, status):
        yield
        with emit.when(abi.is_ok(status)):
            _store(address, LENGTH_WORD, length.value)


def spread(
    interface: Interface, state: State, passed: Sequence[ir.Value], sizes: SizeArithmetic
) -> list[ir.Value]:
    """A value for each of the graph's own parameters, from those that C passes."""
    (address, *rest), (offsets, _, _) = passed, state.layout()
    given = dict(zip((x.name for x in as_called(interface).parameters[1:]), rest, strict=True))

    def value(each: Parameter) -> ir.Value:
        if each.form is Form.state:  # The one that gives the length has no elements, and no place.
            return abi.shifted(address, sizes.value(offsets.get(each.name, 0)).value)
        return given.get(each.name) or sizes.value(from_text(each.size)).value

    return [*map(value, interface.parameters)]


def add_functions(graph: str, interface: Interface, state: State, symbols: abi.Symbols) -> None:
    """`f_state_bytes`, `f_state_init`, `f_state_length` and `f_state_rewind`."""
    named = {x.size: x for x in interface.parameters if x.size and x.by_value}
    sizes = [named[to_text(Size.of(symbol))] for symbol in state.sizes]
    name = unused_name("state", {each.name for each in sizes}, "_", 1)
    length = Parameter("length", _WORD, Usage.input, Form.scalar)
    table: list[tuple[str, Callable[..., ir.Value], list[Parameter], ScalarType]] = [
        ("bytes", _bytes, sizes, _WORD),
        ("init", partial(_init, symbols), [_pointer(name, Usage.output), *sizes], ScalarType.int32),
        ("length", _length, [_pointer("state", Usage.input)], _WORD),
        (
            "rewind",
            partial(_rewind, symbols),
            [_pointer("state", Usage.input_output), length],
            ScalarType.int32,
        ),
    ]
    for job, define, parameters, result in table:
        types = [abi.integer(64) if each.by_value else abi.pointer() for each in parameters]
        entry = abi.llvm_function(f"{graph}_state_{job}", types, result.in_register)
        alias = interface.base_name and f"{interface.base_name}_state_{job}"
        Interface(tuple(parameters), False, alias, result=result, state_of=graph).attach(entry)
        with ir.InsertionPoint(body(entry)):
            emit.operation("llvm.return", [define(entry, state, *body(entry).arguments)])


def _bytes(entry: ir.Operation, state: State, *given: ir.Value) -> ir.Value:
    sizes = SizeArithmetic(dict(zip(state.sizes, given, strict=True)), is_checked=True)
    for symbol in state.sizes:
        sizes.require_bounds(symbol)
    _, _, total = state.layout()
    is_narrow = machine_of(entry).architecture == "arm"  # Its addresses have 32 bits.
    sizes.require((2**31 - 1 if is_narrow else MAX_ELEMENTS) - total)
    count = sizes.value(total)
    return Number(sizes.verdict(), ScalarType.bool).select(count, -1).value


def _init(
    symbols: abi.Symbols, entry: ir.Operation, state: State, address: ir.Value, *given: ir.Value
) -> ir.Value:
    status = abi.stack_slot(entry, abi.integer(32), 4)
    number = emit.value("llvm.ptrtoint", abi.integer(64), address)
    fits = abi.compare("sge", _bytes(entry, state, *given), abi.constant(0))
    with (
        abi.requiring(fits, Status.BAD_SIZE, status),
        abi.requiring(abi.compare("ne", number, abi.constant(0)), Status.BAD_STATE, status),
    ):
        _clear(symbols, state, address, dict(zip(state.sizes, given, strict=True)))
    return emit.value("llvm.load", abi.integer(32), status)


def _clear(
    symbols: abi.Symbols, state: State, address: ir.Value, given: Mapping[Symbol, ir.Value]
) -> None:
    """The parts that grow are left alone, so that their pages stay untouched."""
    _, zeroed, _ = state.layout()
    symbols.call_runtime("clear", [address, SizeArithmetic(given).value(zeroed).value])
    _store(address, TAG_WORD, abi.constant(state.tag))
    for word, symbol in enumerate(state.sizes, SIZE_WORDS):
        _store(address, word, given[symbol])


def _length(entry: ir.Operation, state: State, address: ir.Value) -> ir.Value:
    status, answer = (abi.stack_slot(entry, abi.integer(bits), 8) for bits in (32, 64))
    emit.operation("llvm.store", [abi.constant(-1), answer])
    with opened(state, address, status):
        emit.operation("llvm.store", [_load(address, LENGTH_WORD).value, answer])
    return emit.value("llvm.load", abi.integer(64), answer)


def _rewind(
    symbols: abi.Symbols, entry: ir.Operation, state: State, address: ir.Value, wanted: ir.Value
) -> ir.Value:
    status, length = abi.stack_slot(entry, abi.integer(32), 4), Number(wanted, _WORD)
    with opened(state, address, status) as given:
        most = _load(address, LENGTH_WORD) if state.rewinds else 0
        fits = length.compare(">=", 0) & length.compare("<=", most)
        with abi.requiring(fits.value, Status.BAD_SIZE, status):
            if not state.rewinds:
                _clear(symbols, state, address, given)
            _store(address, LENGTH_WORD, wanted)
    return emit.value("llvm.load", abi.integer(32), status)


def _word(address: ir.Value, word: int) -> tuple[ir.Value, Sequence[ir.Value]]:
    header = abi.memref_at(address, ir.MemRefType.get([word + 1], abi.integer(64)))
    return header, [emit.index_constant(word)]


def _load(address: ir.Value, word: int) -> Number:
    return Number.load(*_word(address, word), _WORD)


def _store(address: ir.Value, word: int, value: ir.Value) -> None:
    Number(value, _WORD).store(*_word(address, word))
