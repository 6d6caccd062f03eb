"""The first step of a debug build: a plain copy of everything, before any pass has changed it."""

from __future__ import annotations

from dataclasses import dataclass, replace

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.attributes import encode, lookup
from milliner.dialects.interface import Form, Interface, Usage
from milliner.dialects.locations import warn
from milliner.dialects.navigate import callee_name, descendants, find_all, symbol_name
from milliner.dialects.nest import marks, ops
from milliner.lowering.llvm import abi
from milliner.lowering.passes import module_pass

PLAIN_SUFFIX = ".plain"
_DEBUG = "milliner.debug"


@dataclass(frozen=True)
class DebugMode:
    """A module that carries this is built for debugging."""

    tolerance: float
    cloned: bool = False

    @staticmethod
    def of(module: ir.Operation) -> DebugMode | None:
        mode: DebugMode | None = lookup(module, _DEBUG, DebugMode)
        return mode

    def attach(self, module: ir.Operation) -> None:
        module.attributes[_DEBUG] = encode(self)


@module_pass("debug-clone")
def clone_functions(module: ir.Operation) -> None:
    """In a debug build, give each function a copy that has no schedule and stays plain."""
    mode = DebugMode.of(module)
    if mode is None or mode.cloned:
        return
    replace(mode, cloned=True).attach(module)
    functions = [function for function in abi.defined_functions(module) if _is_checkable(function)]
    copied = {symbol_name(function) for function in functions}
    for function in functions:
        with ir.InsertionPoint.after(function):
            copy = emit.clone(function, {})
        copy.attributes["sym_name"] = encode(symbol_name(function) + PLAIN_SUFFIX)
        copy.attributes[marks.PLAIN] = ir.UnitAttr.get()
        for call in descendants(copy, "func.call"):
            if (callee := callee_name(call)) in copied:
                call.attributes["callee"] = ir.FlatSymbolRefAttr.get(callee + PLAIN_SUFFIX)
        for schedule in find_all(copy, ops.Schedule):
            schedule.drop_transformations()


def _is_checkable(function: ir.Operation) -> bool:
    parameters = interface.parameters if (interface := Interface.of(function)) else ()
    unknown = {p.name for p in parameters if p.form is Form.dimension and p.usage is Usage.output}
    if any(pack.pack_function for pack in find_all(function, ops.Pack)):
        reason = "it takes an array that is already packed"
    elif any(size in unknown for parameter in parameters for size in parameter.shape):
        reason = "the size of one of its arrays is an output"
    else:
        return True
    warn(function.location, f"debug mode cannot check '{symbol_name(function)}': {reason}")
    return False
