"""The first step of a debug build: a plain copy of everything, before any pass has changed it."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.attributes import encode, lookup
from milliner.dialects.es.ops import Quantize, RandomState
from milliner.dialects.interface import Form, Interface, Usage
from milliner.dialects.locations import warn
from milliner.dialects.navigate import (
    body,
    callee_name,
    descendants,
    find_all,
    operations,
    symbol_name,
)
from milliner.dialects.nest import marks, ops
from milliner.lowering.framework.passes import module_pass
from milliner.lowering.llvm import abi

PLAIN_SUFFIX = ".plain"
ROUNDING = "milliner.rounding"  # On the copy of a graph: the tolerance that its types call for.
_DEBUG = "milliner.debug"
_ROUNDING_BY_TYPE = {"f32": 1e-4, "f16": 1e-2, "bf16": 5e-2}
# A reordered sum may round to the next code, and each layer after it then rounds otherwise too.
_QUANTISED_ROUNDING = 0.5


class DefaultTolerance(float):
    """A tolerance that nobody asked for, which therefore allows for a graph's rounding."""


DEFAULT_TOLERANCE = DefaultTolerance(1e-5)


@dataclass(frozen=True)
class DebugMode:
    """A module that carries this is built for debugging."""

    tolerance: float
    cloned: bool = False
    is_default: bool = False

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
    copies = []
    for function in functions:
        with ir.InsertionPoint.after(function):
            copies.append(copy := emit.clone(function, {}))
        if (interface := Interface.of(copy)) and interface.is_graph:
            copy.attributes[ROUNDING] = encode(_rounding(copy))
    make_plain(copies)


def make_plain(functions: Collection[ir.Operation]) -> None:
    """Mark and rename some functions, and the calls among them, and drop their schedules."""
    names = {symbol_name(function) for function in functions}
    for function in functions:
        function.attributes["sym_name"] = encode(symbol_name(function) + PLAIN_SUFFIX)
        function.attributes[marks.PLAIN] = ir.UnitAttr.get()
        for call in descendants(function, "func.call"):
            if (callee := callee_name(call)) in names:
                call.attributes["callee"] = ir.FlatSymbolRefAttr.get(callee + PLAIN_SUFFIX)
        for schedule in find_all(function, ops.Schedule):
            schedule.drop_transformations()


@contextmanager
def keeping_plain(module: ir.Operation) -> Iterator[None]:
    """Undo whatever a block does to the plain versions."""
    if DebugMode.of(module) is None:
        yield
        return
    saved = ir.Module.create()
    with ir.InsertionPoint(saved.body):
        for function in _plain_functions(module):
            emit.clone(function, {})
    yield
    for function in _plain_functions(module):
        function.erase()
    with ir.InsertionPoint(body(module)):
        for function in operations(saved.body):
            emit.clone(function, {})


def _plain_functions(module: ir.Operation) -> list[ir.Operation]:
    return [each for each in operations(body(module)) if marks.PLAIN in each.attributes]


def _rounding(graph: ir.Operation) -> float:
    """That of the coarsest type in which it computes."""
    if descendants(graph, Quantize.NAME):
        return _QUANTISED_ROUNDING
    results = (x for op in descendants(graph) if op.name != "es.constant" for x in op.results)
    types = {str(x.type.element_type) for x in results if isinstance(x.type, ir.ShapedType)}
    return max((_ROUNDING_BY_TYPE.get(each, 0.0) for each in types), default=0.0)


def _is_checkable(function: ir.Operation) -> bool:
    parameters = interface.parameters if (interface := Interface.of(function)) else ()
    unknown = {p.name for p in parameters if p.form is Form.dimension and p.usage is Usage.output}
    if any(pack.pack_function for pack in find_all(function, ops.Pack)):
        reason = "it takes an array that is already packed"
    elif descendants(function, RandomState.NAME, ops.NextRandomState.NAME):
        reason = "each run of it draws new random numbers"
    elif any(size in unknown for parameter in parameters for size in parameter.shape):
        reason = "the size of one of its arrays is an output"
    else:
        return True
    warn(function.location, f"debug mode cannot check '{symbol_name(function)}': {reason}")
    return False
