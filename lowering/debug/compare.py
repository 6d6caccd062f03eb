"""The last step of a debug build: run both versions of a function, and compare what they write."""

from collections.abc import Sequence
from typing import NamedTuple

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.attributes import encode, lookup
from milliner.dialects.interface import INTERFACE, Interface, Parameter, Usage
from milliner.dialects.navigate import body, callee_name, descendants, symbol_name
from milliner.dialects.nest import marks, ops
from milliner.dialects.nest.memrefs import memref_type
from milliner.dialects.nest.number import Number
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.debug.clone import PLAIN_SUFFIX, ROUNDING, DebugMode
from milliner.lowering.framework.passes import module_pass
from milliner.lowering.llvm import abi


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
            wrappers.append((name, function, interface, rounding))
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
        for shadow in shadows.values():
            rounds = rounding is not None and shadow.parameter.dtype.is_float
            allowed = max(tolerance, rounding) if rounding and rounds else tolerance
            limit = emit.value("arith.constant", ir.F64Type.get(), value=float(allowed))
            scaled = abi.constant(rounds, 32)
            names = [symbols.text(name), symbols.text(shadow.parameter.name)]
            kind = abi.constant(ord(_kind(shadow.parameter.dtype)), 32)
            symbols.call_runtime("compare", [*shadow.operands, kind, limit, scaled, *names])
        emit.operation("func.return", list(results))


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

    fields = [abi.constant(buffer.rank), abi.constant(abi.element_bytes(buffer)), *wide]
    layout = ops.Temp(ir.MemRefType.get([len(fields)], abi.integer(64))).buffer
    for position, field in enumerate(fields):
        emit.operation("memref.store", [field, layout, emit.index_constant(position)])
    operands = [abi.address_of_buffer(layout), abi.address_of_buffer(array), address]
    symbols.call_runtime("copy", operands)
    return _Shadow(parameter, copy, operands)
