"""The functions that C calls."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.errors import InputError, MillinerError, UnsupportedError
from milliner.dialects.interface import (
    INTERFACE,
    Form,
    Interface,
    Parameter,
    Status,
    Usage,
    interface_from_types,
)
from milliner.dialects.navigate import body, callee_name, descendants, functions_in, symbol_name
from milliner.dialects.nest import marks
from milliner.dialects.program import blaming, machine_of
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import Dim, Symbol, from_text, symbols_in
from milliner.lowering.framework.passes import module_pass
from milliner.lowering.llvm import abi, state
from milliner.lowering.llvm.instructions import feature_masks
from milliner.lowering.llvm.place_constants import has_external_weights
from milliner.lowering.llvm.size_arithmetic import SizeArithmetic

_RETURNED = ("i32", "i64", "f32", "f64")
_C_WRAPPER = "llvm.emit_c_interface"  # Asks upstream's conversion for `_mlir_ciface_<name>`.


@module_pass("llvm-add-entries")
def add_entries(module: ir.Operation) -> None:
    """Give each public function an entry for C, and every function the call's status."""
    symbols = abi.Symbols(module)
    functions = [
        function
        for function in abi.defined_functions(module)
        if abi.TAKES_STATUS not in function.attributes and abi.MLIR_ENTRY not in function.attributes
    ]
    # No C name has a dot, so none of these can shadow a function of the C library.
    renamed = {name: symbols.fresh(f"{name}.body") for name in map(symbol_name, functions)}
    separate = [each for each in functions_in(module) if marks.SEPARATE in each.attributes]
    renamed |= {name: name for name in map(symbol_name, separate)}
    functions += [each for each in separate if not len(each.regions[0].blocks)]
    for function in functions:
        name = symbol_name(function)
        with function.location, blaming(function):
            if abi.is_public(function) and marks.SEPARATE not in function.attributes:
                with ir.InsertionPoint(function):
                    if interface := Interface.of(function) or _implied_interface(function):
                        _entry(function, interface, renamed[name], symbols)
                        if interface.conditions is not None:
                            _shapes_entry(name, state.as_called(interface))
                        if interface.state:
                            state.add_functions(name, interface, interface.state, symbols)
                    else:
                        _mlir_entry(function, renamed[name], symbols)
            if INTERFACE in function.attributes:
                del function.attributes[INTERFACE]
            _take_status(function, renamed)


def _implied_interface(function: ir.Operation) -> Interface | None:
    """The one that `milliner compile` would give it, if its types are enough for C."""
    signature = function.attributes["function_type"].value
    results = [str(abi.llvm_type(each)) for each in signature.results]
    if results[1:] or {*results} - {*_RETURNED} or _C_WRAPPER in function.attributes:
        return None
    if any(isinstance(each, ir.RankedTensorType) for each in signature.inputs):
        return None
    try:
        return interface_from_types(function)
    except MillinerError:
        return None


def _mlir_entry(function: ir.Operation, callee: str, symbols: abi.Symbols) -> None:
    name, signature = symbol_name(function), function.attributes["function_type"].value
    if has_external_weights(function.parent):
        raise UnsupportedError(f"'{name}' needs a C interface to have external weights")
    entry = emit.function(name, signature.inputs, signature.results, public=True)
    entry.attributes[abi.MLIR_ENTRY] = ir.UnitAttr.get()
    if _C_WRAPPER in function.attributes:
        entry.attributes[_C_WRAPPER] = ir.UnitAttr.get()
        del function.attributes[_C_WRAPPER]
    status = abi.stack_slot(entry, abi.integer(32), 4)
    with ir.InsertionPoint(body(entry)):
        emit.operation("llvm.store", [abi.constant(Status.OK, 32), status])
        call = emit.call(callee, [*body(entry).arguments, status], signature.results)
        _abort_unless_ok(name, emit.value("llvm.load", abi.integer(32), status), symbols)
        emit.operation("func.return", list(call.results))


def _abort_unless_ok(name: str, code: ir.Value, symbols: abi.Symbols) -> None:
    with emit.when(abi.compare("ne", code, abi.constant(Status.OK, 32))):
        symbols.call_runtime("abort", [symbols.text(name), code])


def _take_status(function: ir.Operation, renamed: dict[str, str]) -> None:
    signature, attributes = function.attributes["function_type"].value, function.attributes
    signature = ir.FunctionType.get([*signature.inputs, abi.pointer()], signature.results)
    attributes["function_type"] = ir.TypeAttr.get(signature)
    attributes["sym_name"] = ir.StringAttr.get(renamed[symbol_name(function)])
    if not len(function.regions[0].blocks):
        return
    if marks.SEPARATE not in attributes:
        attributes["sym_visibility"] = ir.StringAttr.get("private")
    status = body(function).add_argument(abi.pointer(), function.location)
    attributes[abi.TAKES_STATUS] = ir.UnitAttr.get()
    if "arg_attrs" in attributes:
        del attributes["arg_attrs"]
    for call in descendants(function, "func.call"):
        if callee := renamed.get(callee_name(call)):
            with ir.InsertionPoint(call), call.location:
                longer = emit.call(callee, [*call.operands, status], call.results.types)
            if "no_inline" in call.attributes:
                longer.attributes["no_inline"] = ir.UnitAttr.get()
            for old, new in zip(call.results, longer.results, strict=True):
                old.replace_all_uses_with(new)
            call.erase()


def _entry(function: ir.Operation, interface: Interface, callee: str, symbols: abi.Symbols) -> None:
    name, signature = symbol_name(function), function.attributes["function_type"].value
    if len(signature.inputs) != len(interface.parameters):
        raise InputError(f"the interface of '{name}' must have one parameter for each argument")
    results = list(signature.results)
    if results != ([interface.result.in_register] if interface.result else []):
        raise InputError(f"'{name}' does not return what its interface says")
    returned = abi.llvm_type(results[0]) if results else None
    if results and str(returned) not in _RETURNED:
        raise UnsupportedError(f"'{name}' cannot return {returned} to C")
    result = abi.integer(32) if interface.is_graph else returned
    outer = state.as_called(interface)
    entry = abi.llvm_function(name, [_c_type(each) for each in outer.parameters], result)
    outer.attach(entry)
    status = abi.stack_slot(entry, abi.integer(32), 4)
    with ir.InsertionPoint(body(entry)):
        passed = list(body(entry).arguments)
        pairs = list(zip(outer.parameters, passed, strict=True))
        answer = abi.stack_slot(entry, returned, 8) if results else None
        with ExitStack() as tests:
            sizes = tests.enter_context(_with_sizes(outer, passed, status))
            slots = [x for each, x in pairs if each.form is Form.allocated]
            tests.enter_context(_freeing_on_failure(slots, status, symbols))
            if kept := interface.state:
                tests.enter_context(state.stepping(kept, passed[0], sizes, status))
                passed = state.spread(interface, kept, passed, sizes)
            suffices = _cpu_suffices(function, symbols)
            tests.enter_context(abi.requiring(suffices, Status.UNSUPPORTED_CPU, status))
            tests.enter_context(_with_weights(function, status, symbols))
            arguments = _arguments(interface, passed, signature.inputs, sizes)
            call = emit.call(callee, [*arguments, status], results)
            if answer is not None:
                emit.operation("llvm.store", [abi.cast(call.result, returned), answer])
        code = emit.value("llvm.load", abi.integer(32), status)
        if interface.is_graph:
            emit.operation("llvm.return", [code])
            return
        _abort_unless_ok(name, code, symbols)
        values = [] if answer is None else [emit.value("llvm.load", returned, answer)]
        emit.operation("llvm.return", values)


@contextmanager
def _freeing_on_failure(
    slots: Sequence[ir.Value], status: ir.Value, symbols: abi.Symbols
) -> Iterator[None]:
    """A call that fails leaves a null pointer for each output that the library allocates."""
    for slot in slots:
        emit.operation("llvm.store", [emit.value("llvm.mlir.zero", abi.pointer()), slot])
    yield
    for slot in slots:
        code = emit.value("llvm.load", abi.integer(32), status)
        with emit.when(abi.compare("ne", code, abi.constant(Status.OK, 32))):
            symbols.call_runtime("take_back", [slot])


@contextmanager
def _with_weights(function: ir.Operation, status: ir.Value, symbols: abi.Symbols) -> Iterator[None]:
    """The block runs only if there are weights, and they stay until it ends."""
    if not has_external_weights(function.parent):
        yield
        return
    found = symbols.call_runtime("hold_weights", [], abi.integer(32)).result
    with abi.requiring(abi.compare("ne", found, abi.constant(0, 32)), Status.BAD_WEIGHTS, status):
        yield
    symbols.call_runtime("drop_weights", [])


@contextmanager
def _with_sizes(
    interface: Interface, passed: Sequence[ir.Value], status: ir.Value
) -> Iterator[SizeArithmetic]:
    """The block runs only if the sizes that C passes fit the graph, with those in its state."""
    with ExitStack() as tests:
        values = passed[1:] if interface.state else passed
        given = dict(zip(interface.given_sizes, values, strict=False))
        if interface.state:
            given |= tests.enter_context(state.opened(interface.state, passed[0], status))
        if interface.conditions is not None:
            checked = SizeArithmetic(given, is_checked=True)
            for symbol in given:
                checked.require_bounds(symbol)
            for condition in interface.conditions:
                checked.require(from_text(condition.size))
            tests.enter_context(abi.requiring(checked.verdict(), Status.BAD_SIZE, status))
        yield SizeArithmetic(given)


def _shapes_entry(graph: str, interface: Interface) -> None:
    """`int32_t f_shapes(sizes..., int64_t* y_shape, ...)`. A size that the data decides is -1."""
    outputs = [
        x for x in interface.parameters if x.usage is Usage.output and x.form is not Form.dimension
    ]
    shapes = (
        Parameter(
            f"{x.name}_shape",
            ScalarType.int64,
            Usage.output,
            shape=(len(x.shape),),
            read_only=False,
        )
        for x in outputs
    )
    leading = [
        replace(x, usage=Usage.input, read_only=True)
        for x in interface.parameters
        if x.by_value or x.form is Form.state
    ]
    parameters = (*leading, *shapes)
    entry = abi.llvm_function(f"{graph}_shapes", [*map(_c_type, parameters)], abi.integer(32))
    alias = interface.base_name and f"{interface.base_name}_shapes"
    Interface(parameters, True, alias, shapes_of=graph).attach(entry)
    status = abi.stack_slot(entry, abi.integer(32), 4)
    with ir.InsertionPoint(body(entry)):
        passed = list(body(entry).arguments)
        with _with_sizes(interface, passed, status) as sizes:
            for output, address in zip(outputs, passed[len(leading) :], strict=True):
                shape = abi.memref_at(
                    address, ir.MemRefType.get([len(output.shape)], abi.integer(64))
                )
                for axis, size in enumerate(map(_formula, output.shape)):
                    is_known = {*symbols_in(size)} <= {*sizes.given}
                    sizes.value(size if is_known else -1).store(shape, [emit.index_constant(axis)])
        emit.operation("llvm.return", [emit.value("llvm.load", abi.integer(32), status)])


def _formula(size: int | str) -> Dim:
    return from_text(size) if isinstance(size, str) else size


def _cpu_suffices(function: ir.Operation, symbols: abi.Symbols) -> ir.Value:
    suffices = abi.constant(1, 32)
    for word, mask in feature_masks(machine_of(function)).items():
        question = [abi.constant(word, 32), abi.constant(mask, 32)]
        has = symbols.call_runtime("cpu_has", question, abi.integer(32)).result
        suffices = emit.value("arith.andi", has.type, suffices, has)
    return abi.compare("ne", suffices, abi.constant(0, 32))


def _c_type(parameter: Parameter) -> ir.Type:
    if not parameter.by_value:
        return abi.pointer()
    if parameter.dtype in (ScalarType.float16, ScalarType.bfloat16):  # C has them as uint16_t.
        return abi.integer(16)
    return abi.llvm_type(parameter.dtype.in_memory)


def _arguments(
    interface: Interface, given: Sequence[ir.Value], types: Sequence[ir.Type], sizes: SizeArithmetic
) -> list[ir.Value]:
    """The values that the function takes, from those that C passes."""
    parameters = interface.parameters
    if interface.is_graph:
        axes = (size for x in parameters if x.form is not Form.allocated for size in x.shape)
        dimensions = {x: sizes.value(from_text(x)).value for x in axes if isinstance(x, str)}
    else:
        dimensions = {
            each.name: value if each.by_value else emit.value("llvm.load", abi.integer(64), value)
            for each, value in zip(parameters, given, strict=True)
            if each.form is Form.dimension
        }
        formulas = SizeArithmetic({Symbol(name): value for name, value in dimensions.items()})
        axes = (size for x in parameters for size in x.shape)
        for size in axes if interface.has_formulas else ():
            if isinstance(size, str) and size not in dimensions:
                dimensions[size] = formulas.value(from_text(size)).binary("max", 0).value
    return [
        _scalar(value, wanted) if each.by_value else _array(each, value, wanted, dimensions)
        for each, value, wanted in zip(parameters, given, types, strict=True)
    ]


def _scalar(value: ir.Value, wanted: ir.Type) -> ir.Value:
    if wanted == abi.integer(1):
        return abi.compare("ne", value, abi.constant(0, 8))
    if value.type == abi.integer(16) and wanted != value.type:
        return emit.value("arith.bitcast", wanted, value)
    return abi.cast(value, wanted)


def _array(
    parameter: Parameter, address: ir.Value, buffer: ir.Type, dimensions: dict[str, ir.Value]
) -> ir.Value:
    shape = parameter.shape
    if parameter.form is Form.allocated:
        return abi.memref_at(address, buffer)
    if (
        not isinstance(buffer, ir.MemRefType)
        or buffer.rank != len(shape)
        or buffer.element_type != parameter.dtype.in_memory
        or any(size not in dimensions for size in shape if isinstance(size, str))
        or any(
            fixed >= 0 and fixed != size for fixed, size in zip(buffer.shape, shape, strict=True)
        )
    ):
        raise InputError(f"the parameter '{parameter.name}' does not describe {buffer}")
    sizes = [dimensions[size] if isinstance(size, str) else abi.constant(size) for size in shape]
    if parameter.strides is not None:
        strides = [abi.constant(stride) for stride in parameter.strides]
    elif parameter.column_major:
        strides = abi.dense_strides(sizes[::-1])[::-1]
    else:
        strides = abi.dense_strides(sizes)
    return abi.memref_at(address, buffer, sizes, strides, abi.constant(parameter.offset))
