"""Moves each test of sizes up to where its sizes become known, to be made once and early."""

from collections.abc import Iterator
from dataclasses import replace

from mlir import ir

from milliner.dialects.es.shapes import MAX_ELEMENTS
from milliner.dialects.interface import Condition, Interface
from milliner.dialects.locations import describe
from milliner.dialects.navigate import body, find_all, functions_in
from milliner.dialects.nest import ops
from milliner.dialects.size import always, symbols_in, to_text
from milliner.lowering.framework.passes import module_pass


@module_pass("nest-gather-size-checks")
def gather_size_checks(module: ir.Operation) -> None:
    """Test a graph's sizes at its entry, or as soon as the data has decided them."""
    for function in functions_in(module):
        interface = Interface.of(function)
        if interface is None or not interface.is_graph:
            continue
        bindings = {op.size.atom: op for op in find_all(function, ops.BindSize)}
        required = [
            op for op in find_all(function, ops.RequireSize) if op.operation.block == body(function)
        ]
        tests = {op.size: (op.message, op.operation.location) for op in reversed(required)}
        for op in find_all(function, ops.OpenSize):
            if not always(room := MAX_ELEMENTS - op.size):
                tests.setdefault(
                    room, (f"{op.size} is past the limit of 2**40", op.operation.location)
                )
        conditions = list(interface.conditions or ())
        for size, (message, location) in tests.items():
            latest = [op for symbol, op in bindings.items() if symbol in symbols_in(size)]
            if not latest:
                conditions.append(Condition(to_text(size), message, describe(location)))
                continue
            with ir.InsertionPoint.after(latest[-1].operation), location:
                ops.RequireSize(size, message)
        for test in required:
            test.operation.erase()
        if conditions or interface.conditions is not None:
            later = tuple(dict.fromkeys(_tested_in(function))) or None
            replace(interface, conditions=tuple(conditions), later_conditions=later).attach(
                function
            )


def _tested_in(function: ir.Operation) -> Iterator[Condition]:
    """Lets a caller say what may have failed."""
    for test in find_all(function, ops.RequireSize):
        yield Condition(to_text(test.size), test.message, describe(test.operation.location))
    for binding in find_all(function, ops.BindSize):
        size, symbol = binding.size, binding.symbol
        node, limits = describe(binding.operation.location), f"{symbol.low} or more"
        if symbol.high is not None:
            limits = f"from {symbol.low} to {symbol.high}"
        yield Condition(to_text(size - symbol.low), f"{size} must be {limits}", node)
