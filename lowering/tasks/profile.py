"""Gives each graph a twin, `NAME_profile`, with one more output: each kernel's nanoseconds.

Where kernels are in loops or branches, a second twin, `NAME_runs`, says how often each ran.
"""

import json
import math
from dataclasses import replace

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.attributes import encode, lookup
from milliner.dialects.interface import Interface, Parameter, Usage
from milliner.dialects.locations import node_name
from milliner.dialects.navigate import body, callee_name, descendants, functions_in, symbol_name
from milliner.dialects.nest import marks
from milliner.dialects.nest.number import Number
from milliner.dialects.program import Program
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.passes import module_pass
from milliner.lowering.llvm.abi import Symbols, element_bytes
from milliner.lowering.tasks.kernel_calls import KernelCall

_REQUEST = "milliner.profile"
_COPY = "memref.copy"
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
            if any(step.parent != function for step in _steps(function)):
                _add_counter(function, interface)
            _add_timer(function, interface, symbols)


def _steps(function: ir.Operation) -> list[ir.Operation]:
    """The kernel calls, and the copies by which loops and branches pass their values on."""
    found = descendants(function, "func.call", _COPY)
    return [each for each in found if each.name == _COPY or KernelCall.of(each)]


def _add_timer(function: ir.Operation, interface: Interface, symbols: Symbols) -> None:
    def now() -> Number:
        return Number(symbols.call_runtime("nanoseconds", [], _TICKS.in_register).result, _TICKS)

    notes = {"profile": [*map(_entry, _steps(function))]}
    twin = _twin(function, interface, "_profile", "nanoseconds", notes)
    for number, step in enumerate(_steps(twin)):
        with ir.InsertionPoint(step), step.location:
            start = now()
        with ir.InsertionPoint.after(step), step.location:
            _accumulate(twin, number, now() - start)


def _add_counter(function: ir.Operation, interface: Interface) -> None:
    twin = _twin(function, interface, "_runs", "runs", {"runs_of": symbol_name(function)})
    for number, step in enumerate(_steps(twin)):
        with ir.InsertionPoint(step), step.location:
            _accumulate(twin, number, Number.constant(1, _TICKS))


def _twin(
    function: ir.Operation, interface: Interface, suffix: str, output: str, notes: object
) -> ir.Operation:
    """A copy whose steps run one by one, with a last `output` that holds a zero for each."""
    with ir.InsertionPoint.after(function), function.location:
        twin = emit.clone(function, {})
        steps = _steps(twin)
        totals = body(twin).add_argument(
            ir.MemRefType.get([len(steps)], _TICKS.in_memory), twin.location
        )
    twin.attributes["sym_name"] = encode(symbol_name(twin) + suffix)
    twin.attributes["function_type"] = encode(
        ir.FunctionType.get([*body(twin).arguments.types], [])
    )
    with ir.InsertionPoint.at_block_begin(body(twin)), twin.location:
        for number, step in enumerate(steps):
            Number.constant(0, _TICKS).store(totals, [emit.index_constant(number)])
            if marks.PHASE in step.attributes:
                del step.attributes[marks.PHASE]
    while any(parameter.name == output for parameter in interface.parameters):
        output += "_"
    replace(
        interface,
        parameters=(
            *interface.parameters,
            Parameter(output, _TICKS, Usage.output, shape=(len(steps),), read_only=False),
        ),
        base_name=interface.base_name and interface.base_name + suffix,
        auxiliary=json.dumps(notes),
    ).attach(twin)
    return twin


def _accumulate(twin: ir.Operation, number: int, amount: Number) -> None:
    totals, at = [*body(twin).arguments][-1], [emit.index_constant(number)]
    (Number.load(totals, at, _TICKS) + amount).store(totals, at)


def _entry(step: ir.Operation) -> dict[str, object]:
    source = node_name(step.location)
    if step.name == _COPY:
        copied = step.operands[1].type
        size = math.prod(copied.shape) * element_bytes(copied) if copied.has_static_shape else 0
        kernel, work = "copy", marks.Work(0, 2 * size)
    else:
        kernel = callee_name(step).partition(".")[0]  # As it was before it was compiled apart.
        work = lookup(step, marks.WORK, marks.Work) or marks.Work(0, 0)
    flops, traffic = work.formulas or (work.flops, work.bytes)
    return {"source": source, "kernel": kernel, "flops": flops, "bytes": traffic}
