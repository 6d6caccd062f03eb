"""A graph with open sizes gets a second function, from which a caller learns what to allocate."""

from dataclasses import replace

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.interface import Interface, Role, Usage
from milliner.dialects.navigate import body, symbol_name
from milliner.dialects.nest import ops
from milliner.dialects.nest.number import Number
from milliner.dialects.nest.open_sizes import repeat_entry_tests
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.passes import module_pass
from milliner.lowering.llvm import abi


@module_pass("llvm-add-shapes")
def add_shapes(module: ir.Operation) -> None:
    """Add `NAME_shapes` for each graph whose inputs or outputs have open sizes."""
    symbols = abi.Symbols(module)
    found = {symbol_name(x): (x, Interface.of(x)) for x in abi.defined_functions(module)}
    served = {name for name, (_, each) in found.items() if each and each.role is Role.shapes}
    for name, (graph, interface) in found.items():
        if not interface or not interface.is_open or {name, Role.shapes.after(name)} & served:
            continue
        with ir.InsertionPoint(body(module)), graph.location:
            helper = symbols.exactly(Role.shapes.after(name))
            _add(helper, graph, replace(interface, role=Role.shapes))


def _add(name: str, graph: ir.Operation, interface: Interface) -> None:
    outputs = [each.shape for each in interface.parameters if each.usage is Usage.output]
    sizes = [ir.IndexType.get()] * len(interface.sizes)
    lists = [ir.MemRefType.get([len(shape)], abi.integer(64)) for shape in outputs]
    function = emit.function(name, [*sizes, *lists], public=True)
    interface.attach(function)
    arguments = list(body(function).arguments)
    with ir.InsertionPoint(body(function)):
        repeat_entry_tests(graph, arguments[: len(sizes)])
        for shape, target in zip(outputs, arguments[len(sizes) :], strict=True):
            for axis, size in enumerate(shape):
                assert not isinstance(size, str)
                length = ops.OpenSize(-1 if interface.data_decides(size) else size).value
                wide = Number(length, ScalarType.index).cast(ScalarType.int64)
                wide.store(target, [emit.index_constant(axis)])
        emit.operation("func.return")
