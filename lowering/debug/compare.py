"""The last step of a debug build: run both versions of a function, and compare what they write."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.attributes import encode, lookup
from milliner.dialects.interface import INTERFACE, Form, Interface, Parameter, Usage
from milliner.dialects.navigate import body, callee_name, descendants, find_all, symbol_name
from milliner.dialects.nest import marks, ops
from milliner.dialects.nest.memrefs import memref_type
from milliner.dialects.nest.number import Number
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import from_text, symbols_in
from milliner.lowering.debug.clone import PLAIN_SUFFIX, ROUNDING, DebugMode
from milliner.lowering.framework.passes import module_pass
from milliner.lowering.llvm import abi
from milliner.lowering.llvm.size_arithmetic import SizeArithmetic


class _Shadow(NamedTuple):
    """An array that a function writes, and the copy that its plain version gets."""

    parameter: Parameter
    copy: ir.Value
    operands: Sequence[ir.Value]  # For the runtime: the layout, then the two addresses.


@module_pass("debug-compare")
def compare_versions(module: ir.Operation) -> None:
    """Wrap each public function that has a plain copy in one that runs and compares both."""
    mode = DebugMode.of(module)
    if mode is None:
        return
    symbols = abi.Symbols(module)
    functions = {symbol_name(function): function for function in abi.defined_functions(module)}
    renamed, wrappers = {}, []
    for name, function in functions.items():
        plain, interface = functions.get(name + PLAIN_SUFFIX), Interface.of(function)
        if plain is not None and interface is not None and abi.is_public(plain):
            renamed[name] = symbols.fresh(f"{name}.checked")
            rounding = lookup(plain, ROUNDING, float) if mode.is_default else None
            wrappers.append((name, function, _with_conditions_of(plain, interface), rounding))
            for version in (function, plain):
                del version.attributes[INTERFACE]
                version.attributes["sym_visibility"] = encode("private")
    for call in descendants(module, "func.call"):
        if callee := renamed.get(callee_name(call)):
            call.attributes["callee"] = ir.FlatSymbolRefAttr.get(callee)
    for name, function, interface, rounding in wrappers:
        function.attributes["sym_name"] = encode(renamed[name])
        with ir.InsertionPoint(function), function.location:
            _wrap(name, function, interface, mode.tolerance, rounding, symbols)


def _with_conditions_of(plain: ir.Operation, interface: Interface) -> Interface:
    """The plain version stores tensors that the other does not, and their sizes must fit too."""
    if not (others := Interface.required(plain).conditions):
        return interface
    both = {each.size: each for each in (*(interface.conditions or ()), *others)}
    return replace(interface, conditions=tuple(both.values()))


def _wrap(
    name: str,
    checked: ir.Operation,
    interface: Interface,
    tolerance: float,
    rounding: float | None,
    symbols: abi.Symbols,
) -> None:
    signature = checked.attributes["function_type"].value
    wrapper = emit.function(name, signature.inputs, signature.results, public=True)
    interface.attach(wrapper)
    wrapper.attributes[marks.PLAIN] = ir.UnitAttr.get()  # No plugin may change the check itself.
    arguments = list(body(wrapper).arguments)

    def compare(parameter: Parameter, operands: Sequence[ir.Value]) -> None:
        rounds = rounding is not None and parameter.dtype.is_float
        allowed = max(tolerance, rounding) if rounding and rounds else tolerance
        if parameter.size:  # A size is right only if it is equal.
            allowed = 0
        limit = emit.value("arith.constant", ir.F64Type.get(), value=float(allowed))
        scaled = abi.constant(rounds, 32)
        names = [symbols.text(name), symbols.text(parameter.name)]
        kind = abi.constant(ord(_kind(parameter.dtype)), 32)
        symbols.call_runtime("compare", [*operands, kind, limit, scaled, *names])

    with ir.InsertionPoint(body(wrapper)):
        shadows = {
            argument: _shadow(parameter, argument, symbols)
            for parameter, argument in zip(interface.parameters, arguments, strict=True)
            if not parameter.by_value
            and (parameter.usage is not Usage.input or not parameter.read_only)
        }
        copies = [shadows[each].copy if each in shadows else each for each in arguments]
        emit.call(name + PLAIN_SUFFIX, copies, signature.results)
        results = emit.call(symbol_name(checked), arguments, signature.results).results
        with ExitStack() as tests:
            if interface.conditions is not None:  # Each version may have stopped at another place.
                tests.enter_context(emit.when(ops.IsWell().value))
            for shadow in shadows.values():
                if shadow.parameter.form is not Form.allocated:
                    compare(shadow.parameter, shadow.operands)
            for parameter, operands in _allocated(interface, arguments, copies):
                compare(parameter, operands)
        for shadow in shadows.values():
            if shadow.parameter.form is Form.allocated:
                symbols.call_runtime("take_back", [abi.address_of_buffer(shadow.copy)])
        emit.operation("func.return", list(results))
    if interface.conditions is not None:  # No bound is worked out for the copies.
        for temp in find_all(wrapper, ops.Temp):
            temp.operation.attributes[marks.MOST_BYTES] = encode(math.inf)


def _allocated(
    interface: Interface, arguments: Sequence[ir.Value], copies: Sequence[ir.Value]
) -> Iterator[tuple[Parameter, list[ir.Value]]]:
    """Each output that the versions allocated. It counts as empty if their shapes differ."""
    known = interface.given_sizes
    wide = (abi.cast(each, abi.integer(64)) for each in arguments[: len(known)])
    sizes = SizeArithmetic(dict(zip(known, wide, strict=True)))
    for at, parameter in enumerate(interface.parameters):
        if parameter.form is not Form.allocated:
            continue
        measured, shape = zip(arguments[at + 1 :], copies[at + 1 :], strict=True), []
        for size in (from_text(x) if isinstance(x, str) else x for x in parameter.shape):
            if {*symbols_in(size)} <= {*known}:
                shape.append(sizes.value(size).value)
                continue
            ours, theirs = (Number.load(each, [], ScalarType.index) for each in next(measured))
            agreed = ours.compare("==", theirs).select(ours, 0)
            shape.append(agreed.cast(ScalarType.int64).value)
        layout = _layout(parameter.dtype.bytes, abi.constant(0), *shape, *abi.dense_strides(shape))
        slots = map(abi.address_of_buffer, (arguments[at], copies[at]))
        yield parameter, [layout, *(emit.value("llvm.load", abi.pointer(), x) for x in slots)]


def _kind(dtype: ScalarType) -> str:
    if dtype is ScalarType.bfloat16:
        return "b"
    return "f" if dtype.is_float else "u" if dtype.is_unsigned else "i"


def _shadow(parameter: Parameter, array: ir.Value, symbols: abi.Symbols) -> _Shadow:
    """Copy `array` with its strides, which its type may fix."""
    buffer, index = array.type, ir.IndexType.get()
    base = ir.MemRefType.get([], buffer.element_type)
    types = [base, *[index] * (1 + 2 * buffer.rank)]
    _, offset, *axes = emit.operation("memref.extract_strided_metadata", [array], types).results
    sizes, strides = axes[: buffer.rank], axes[buffer.rank :]

    span = Number(offset, ScalarType.index) + 1
    for size, stride in zip(sizes, strides, strict=True):
        reach = (Number(size, ScalarType.index) - 1) * Number(stride, ScalarType.index)
        span += reach.binary("max", 0)
    storage = ops.Temp(memref_type([None], buffer.element_type), [span.value])
    address = abi.address_of_buffer(storage.buffer)
    wide = [abi.cast(each, abi.integer(64)) for each in (offset, *axes)]
    copy = abi.memref_at(
        address, buffer, wide[1 : 1 + buffer.rank], wide[1 + buffer.rank :], wide[0]
    )

    operands = [_layout(abi.element_bytes(buffer), *wide), abi.address_of_buffer(array), address]
    symbols.call_runtime("copy", operands)
    return _Shadow(parameter, copy, operands)


def _layout(element_bytes: int, offset: ir.Value, *axes: ir.Value) -> ir.Value:
    """The address of the runtime's `struct layout`. `axes` has the sizes, then the strides."""
    fields = [abi.constant(len(axes) // 2), abi.constant(element_bytes), offset, *axes]
    layout = ops.Temp(ir.MemRefType.get([len(fields)], abi.integer(64))).buffer
    for position, field in enumerate(fields):
        emit.operation("memref.store", [field, layout, emit.index_constant(position)])
    return abi.address_of_buffer(layout)
