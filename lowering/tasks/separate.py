"""A kernel can be compiled apart from its callers. They then need only its declaration."""

import hashlib
import re
from collections.abc import Iterator, Mapping

from mlir import ir
from mlir.passmanager import PassManager

from milliner.dialects import emit
from milliner.dialects.attributes import encode, lookup
from milliner.dialects.interface import INTERFACE, Interface
from milliner.dialects.navigate import body, callee_name, descendants, functions_in, symbol_name
from milliner.dialects.nest import marks, ops
from milliner.dialects.program import Program, machine_of
from milliner.lowering.debug.clone import DebugMode
from milliner.lowering.llvm import abi
from milliner.lowering.llvm.overlaps import find_overlaps
from milliner.lowering.llvm.temps import SCRATCH_BYTES, STACK_BYTES

# With fewer operations and bytes than this, a kernel does better inlined in its caller.
_LEAST_WORK = 2**12
_TIED_TO_OTHERS = ("func.call", ops.Pack.NAME, ops.OpenSize.NAME)
_FOR_ENTRIES = (INTERFACE, "sym_visibility", "arg_attrs", "llvm.emit_c_interface")
_FOR_CALLERS = (marks.ESTIMATE, marks.THREADED, marks.TASKS, STACK_BYTES, SCRATCH_BYTES)


def kernels_of(program: Program) -> Iterator[tuple[str, Program]]:
    """The name of each function that is worth compiling apart, and a program of it alone.

    That has no source locations, so equal kernels of different models give equal bytes.
    """
    if DebugMode.of(program.operation):
        return
    find_overlaps.run(program.operation)  # Only callers can tell, and the arena will add none.
    small = {
        callee_name(call)
        for call in descendants(program.operation, "func.call")
        if (work := lookup(call, marks.WORK, marks.Work))
        and not work.formulas
        and work.flops + work.bytes < _LEAST_WORK
    }
    for function in functions_in(program.operation):
        if (name := symbol_name(function)) not in small and _stands_alone(function):
            yield name, _alone(function)


def _stands_alone(function: ir.Operation) -> bool:
    interface = Interface.of(function)
    if interface and interface.is_graph:
        return False
    found = descendants(function, ops.Schedule.NAME, ops.Constant.NAME, *_TIED_TO_OTHERS)
    names = {each.name for each in found}
    constants = (each.attributes["value"] for each in found if each.name == ops.Constant.NAME)
    is_weighty = any(isinstance(each, ir.StringAttr) for each in constants)
    return ops.Schedule.NAME in names and names.isdisjoint(_TIED_TO_OTHERS) and not is_weighty


def _alone(function: ir.Operation) -> Program:
    unit, name = Program(), symbol_name(function)
    unit.machine = machine_of(function)
    with ir.InsertionPoint(unit.module.body):
        kernel = emit.clone(function, {})
    for attribute in _FOR_ENTRIES:
        if attribute in kernel.attributes:
            del kernel.attributes[attribute]
    kernel.attributes[marks.SEPARATE] = ir.UnitAttr.get()
    stem = re.sub(r"[^A-Za-z0-9]", "_", name)[:100]  # It will name a file.
    digest = hashlib.sha256(repr((name, unit.machine)).encode()).hexdigest()[:16]
    kernel.attributes["sym_name"] = encode(f"{stem}.kernel_{digest}")
    PassManager.parse("builtin.module(strip-debuginfo)").run(unit.operation)
    return unit


def summary(lowered: Program) -> str:
    """What the passes on a kernel's callers need to know of it."""
    with lowered.active():
        every = (each.attributes for each in lowered.functions().values())
        found = next(attributes for attributes in every if marks.SEPARATE in attributes)
        return str(encode({x: found[x] for x in (marks.SEPARATE, *_FOR_CALLERS) if x in found}))


def declare(program: Program, compiled: Mapping[str, tuple[str, str]]) -> None:
    """Leave the work of some functions to the kernels with these symbols and summaries."""
    functions, bypassed = program.functions(), set()
    for call in descendants(program.operation, "func.call"):
        if marks.WORK in call.attributes and (name := callee_name(call)) in compiled:
            call.attributes["callee"] = ir.FlatSymbolRefAttr.get(compiled[name][0])
            bypassed.add(name)
    named = {callee_name(call) for call in descendants(program.operation, "func.call")}
    for name, (symbol, facts) in compiled.items():
        function = functions[name]
        with ir.InsertionPoint(function), function.location:
            kernel = emit.operation("func.func", regions=1, sym_name=symbol)
            kernel.attributes["sym_visibility"] = encode("private")
            kernel.attributes["function_type"] = function.attributes["function_type"]
            for each in ir.DictAttr(ir.Attribute.parse(facts)):
                kernel.attributes[each.name] = each.attr
            if name not in bypassed or name in named or abi.is_public(function):
                _forward(function, symbol)
        function.erase()


def _forward(function: ir.Operation, symbol: str) -> None:
    """Build a function like this one, that only calls `symbol`."""
    signature = function.attributes["function_type"].value
    stub = emit.function(symbol, signature.inputs, public=True)
    for name in function.attributes:
        stub.attributes[name] = function.attributes[name]
    with ir.InsertionPoint(body(stub)):
        call = emit.call(symbol, [*body(stub).arguments], signature.results)
        emit.operation("func.return", [*call.results])
