"""Makes calls well typed. A callee that expects other strides is copied, to take those given."""

from collections.abc import Sequence

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.attributes import encode
from milliner.dialects.naming import name_by_hash
from milliner.dialects.navigate import body, callee_name, defining_op, descendants, symbol_name
from milliner.dialects.nest import memrefs
from milliner.dialects.program import Program


def retype(function: ir.Operation, arguments: Sequence[ir.Type], program: Program) -> None:
    """Give a function's arrays other sizes or strides, and update its views and calls."""
    for argument, wanted in zip(body(function).arguments, arguments, strict=True):
        argument.set_type(wanted)
    function.attributes["function_type"] = encode(ir.FunctionType.get(list(arguments), []))
    for view in descendants(function, "memref.subview", "memref.transpose"):
        memrefs.update_type(view)
    for call in descendants(function, "func.call"):
        _fit(call, program)


def _fit(call: ir.Operation, program: Program) -> None:
    for position, operand in enumerate(call.operands):
        if cast := defining_op(operand, "memref.cast"):
            call.operands[position] = cast.operands[0]
            cast.erase()
    callee = program.functions()[callee_name(call)]
    declared = list(body(callee).arguments.types)
    wanted = [_accepting(a.type, d) for a, d in zip(call.operands, declared, strict=True)]
    if wanted != declared:
        call.attributes["callee"] = ir.FlatSymbolRefAttr.get(_copy(callee, wanted, program))
    with ir.InsertionPoint(call), call.location:
        for position, operand in enumerate(call.operands):
            if operand.type != wanted[position]:
                call.operands[position] = emit.value("memref.cast", wanted[position], operand)


def _accepting(given: ir.Type, declared: ir.Type) -> ir.Type:
    """The declared shape with the given layout. A cast between layouts would only assert one."""
    if not isinstance(given, ir.MemRefType):
        return declared
    shape = memrefs.shape_of(declared)
    if not isinstance(given.layout, ir.StridedLayoutAttr):
        return memrefs.memref_type(shape, given.element_type)
    return memrefs.memref_type(shape, given.element_type, *memrefs.layout_of(given))


def _copy(callee: ir.Operation, arguments: Sequence[ir.Type], program: Program) -> str:
    with ir.InsertionPoint(program.module.body):
        copy = emit.clone(callee, {})
    copy.attributes["sym_name"] = encode("")
    copy.attributes["sym_visibility"] = encode("private")
    retype(copy, arguments, program)
    present = program.functions()
    name = name_by_hash(copy, symbol_name(callee))
    if name in present:
        copy.erase()
    return name
