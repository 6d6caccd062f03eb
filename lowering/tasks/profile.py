"""Gives each graph a twin, `NAME_profile`, with one more output: each kernel's nanoseconds."""

import json
from dataclasses import replace

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.attributes import encode, lookup
from milliner.dialects.interface import Interface, Parameter, Usage
from milliner.dialects.locations import describe
from milliner.dialects.navigate import body, callee_name, functions_in, symbol_name
from milliner.dialects.nest import marks
from milliner.dialects.nest.number import Number
from milliner.dialects.program import Program
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.llvm.abi import Symbols
from milliner.lowering.passes import module_pass
from milliner.lowering.tasks.calls import kernel_calls

_REQUEST = "milliner.profile"
_SUFFIX = "_profile"
_TICKS = ScalarType.int64


def request_profile(program: Program) -> None:
    with program.active():
        program.operation.attributes[_REQUEST] = ir.UnitAttr.get()


@module_pass("nest-profile")
def add_profiles(module: ir.Operation) -> None:
    """In a profile build, add a version of each graph that times its kernels one by one."""
    if _REQUEST not in module.attributes:
        return
    del module.attributes[_REQUEST]
    symbols = Symbols(module)
    for function in functions_in(module):
        interface = Interface.of(function)
        if interface and interface.is_graph and marks.PLAIN not in function.attributes:
            with ir.InsertionPoint.after(function), function.location:
                _instrument(emit.clone(function, {}), interface, symbols)


def _instrument(twin: ir.Operation, interface: Interface, symbols: Symbols) -> None:
    def now() -> Number:
        return Number(symbols.call_runtime("nanoseconds", [], _TICKS.in_register).result, _TICKS)

    calls = [call.operation for call in kernel_calls(twin)]
    times = body(twin).add_argument(
        ir.MemRefType.get([len(calls)], _TICKS.in_memory), twin.location
    )
    twin.attributes["sym_name"] = encode(symbol_name(twin) + _SUFFIX)
    twin.attributes["function_type"] = encode(
        ir.FunctionType.get([*body(twin).arguments.types], [])
    )
    for number, call in enumerate(calls):
        if marks.PHASE in call.attributes:
            del call.attributes[marks.PHASE]
        with ir.InsertionPoint(call):
            start = now()
        with ir.InsertionPoint.after(call):
            (now() - start).store(times, [emit.index_constant(number)])
    name = "nanoseconds"
    while any(parameter.name == name for parameter in interface.parameters):
        name += "_"
    replace(
        interface,
        parameters=(
            *interface.parameters,
            Parameter(name, _TICKS, Usage.output, shape=(len(calls),), read_only=False),
        ),
        base_name=interface.base_name and interface.base_name + _SUFFIX,
        auxiliary=json.dumps({"profile": [*map(_entry, calls)]}),
    ).attach(twin)


def _entry(call: ir.Operation) -> dict[str, object]:
    work = lookup(call, marks.WORK, marks.Work) or marks.Work(0, 0)
    source = call.location.name_str if call.location.is_a_name() else describe(call.location)
    return {"source": source, "kernel": callee_name(call), **vars(work)}
