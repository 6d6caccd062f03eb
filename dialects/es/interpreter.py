"""Evaluates `es` with NumPy: the meaning that every pass must keep."""

import math
from collections.abc import Sequence

from mlir import ir

from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.es import ops
from milliner.dialects.es.types import Array
from milliner.dialects.es.values import dtype_of, shape_of, tensor_op
from milliner.dialects.kit import PACK, view
from milliner.dialects.navigate import body, operations
from milliner.dialects.program import Program, blaming

_MAX_EVALUATED = 2**27  # A few bytes of graph can describe a tensor that no memory holds.


def interpret(program: Program, inputs: Sequence[Array], function: str = "") -> list[Array]:
    """The results of `function`, or of the program's first."""
    with program.active():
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


def _run(block: ir.Block, arrays: dict[ir.Value, Array]) -> list[Array]:
    *children, terminator = operations(block)
    for child in children:
        with blaming(child):
            if isinstance(typed := view(child), ops.TensorOp):
                arrays[typed.y] = typed.run(arrays.__getitem__)
            elif isinstance(typed, ops.Truth):
                arrays[typed.holds] = arrays[typed.x]
            elif child.name in _REGIONS:
                results = _REGIONS[child.name](child, arrays)
                arrays.update(zip(child.results, results, strict=True))
            elif child.name != PACK:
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


def known_value(value: ir.Value, known: dict[ir.Value, Array | None]) -> Array | None:
    """Evaluate `value` if it depends on constants alone, through no vast tensor.

    `known` remembers earlier answers.
    """
    pending = [value]
    while pending:
        if (current := pending.pop()) in known:
            continue
        op = tensor_op(current)
        inputs = list(op.inputs()) if op else []
        is_vast = inputs and math.prod(shape_of(current)) > _MAX_EVALUATED
        if op is None or is_vast or any(known.get(each, True) is None for each in inputs):
            known[current] = None
        elif missing := [each for each in inputs if each not in known]:
            pending += [current, *missing]
        else:
            arrays = {each: array for each in inputs if (array := known[each]) is not None}
            known[current] = op.run(arrays.__getitem__)
    return known[value]
