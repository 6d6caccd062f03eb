"""Evaluates `es` with NumPy: the meaning that every pass must keep."""

from collections.abc import Sequence

from mlir import ir

from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.es import ops
from milliner.dialects.es.custom.meanings import run_kernel
from milliner.dialects.es.expansion import expand_operators
from milliner.dialects.es.inference import lacks_shapes
from milliner.dialects.es.liveness import is_graph
from milliner.dialects.es.types import Array
from milliner.dialects.es.values import dtype_of, shape_of
from milliner.dialects.kit import PACK, view
from milliner.dialects.navigate import body, descendants, operations
from milliner.dialects.program import Program, blaming


def interpret(program: Program, inputs: Sequence[Array], function: str = "") -> list[Array]:
    """The results of `function`, or of the program's first."""
    with (program := _expanded(program)).active():
        functions = program.functions()
        block = body(functions[function or next(iter(functions))])
        if len(inputs) != len(block.arguments):
            raise InputError(f"expected {len(block.arguments)} inputs, not {len(inputs)}")
        for position, (argument, array) in enumerate(zip(block.arguments, inputs, strict=True)):
            shape, dtype = shape_of(argument), dtype_of(argument)
            if array.shape != shape or array.dtype != dtype.numpy:
                wanted, found = f"{dtype.name} {list(shape)}", f"{array.dtype} {list(array.shape)}"
                raise InputError(f"input {position} must be {wanted}, not {found}")
        arrays = dict(zip(block.arguments, inputs, strict=True))
        return [array.copy() for array in _run(block, arrays)]


def _expanded(program: Program) -> Program:
    with program.active():
        if not descendants(program.operation, ops.Custom.NAME) and not lacks_shapes(
            program.operation
        ):
            return program
    copy = Program()
    copy.merge(program)
    with copy.active():
        for function in filter(is_graph, copy.functions().values()):
            expand_operators(function, plainly=True)
    return copy


def _run(block: ir.Block, arrays: dict[ir.Value, Array]) -> list[Array]:
    *children, terminator = operations(block)
    for child in children:
        with blaming(child):
            if isinstance(typed := view(child), ops.Custom):
                results = run_kernel(typed, [arrays[x] for x in typed.xs])
                arrays.update((value, results[index]) for index, value in typed.outputs())
            elif isinstance(typed, ops.TensorOp):
                arrays[typed.y] = typed.run(arrays.__getitem__)
            elif isinstance(typed, ops.Truth):
                arrays[typed.holds] = arrays[typed.x]
            elif child.name in _REGIONS:
                results = _REGIONS[child.name](child, arrays)
                arrays.update(zip(child.results, results, strict=True))
            elif child.name not in (PACK, ops.Output.NAME):
                raise UnsupportedError("only es ops can be interpreted")
    return [arrays[value] for value in terminator.operands]


def _branch(branch: ir.Operation, arrays: dict[ir.Value, Array]) -> list[Array]:
    return _run(body(branch, 0 if arrays[branch.operands[0]].item() else 1), arrays)


def _loop(loop: ir.Operation, arrays: dict[ir.Value, Array]) -> list[Array]:
    def run(region: int, state: list[Array]) -> list[Array]:
        arrays.update(zip(body(loop, region).arguments, state, strict=True))
        return _run(body(loop, region), arrays)

    holds, *state = run(0, [arrays[each] for each in loop.operands])
    while holds.item():
        holds, *state = run(0, run(1, state))
    return state


_REGIONS = {
    "scf.execute_region": lambda group, arrays: _run(body(group), arrays),
    "scf.if": _branch,
    "scf.while": _loop,
}
