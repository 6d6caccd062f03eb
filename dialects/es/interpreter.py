"""Evaluates `es` with NumPy: the meaning that every pass must keep."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from mlir import ir

from milliner.dialects.errors import InputError, MillinerError, UnsupportedError
from milliner.dialects.es import ops, shapes
from milliner.dialects.es.custom.meanings import meaning_of, run_kernel
from milliner.dialects.es.expansion import expand_operators
from milliner.dialects.es.inference import lacks_shapes
from milliner.dialects.es.liveness import is_graph
from milliner.dialects.es.size_names import as_symbol, check_names, symbols_of
from milliner.dialects.es.types import Array
from milliner.dialects.es.values import dtype_of, shape_of
from milliner.dialects.kit import PACK, view
from milliner.dialects.locations import describe
from milliner.dialects.navigate import body, descendants, operations
from milliner.dialects.program import Program, blaming
from milliner.dialects.size import Dim, Size, Symbol, evaluate


def interpret(program: Program, inputs: Sequence[Array], function: str = "") -> list[Array]:
    """The results of `function`, or of the program's first."""
    with (program := _expanded(program)).active():
        functions = program.functions()
        block = body(functions[function or next(iter(functions))])
        if len(inputs) != len(block.arguments):
            raise InputError(f"expected {len(block.arguments)} inputs, not {len(inputs)}")
        check_names(block.owner.operation)
        state = _State(dict(zip(block.arguments, inputs, strict=True)))
        for position, argument in enumerate(block.arguments):
            state.admit(position, argument)
        return [array.copy() for array in _run(block, state)]


@dataclass
class _State:
    arrays: dict[ir.Value, Array]
    sizes: dict[str, int] = field(default_factory=dict)

    def admit(self, position: int, argument: ir.Value) -> None:
        shape, dtype, array = shape_of(argument), dtype_of(argument), self.arrays[argument]
        wanted, found = f"{dtype.name} {list(shape)}", f"{array.dtype} {list(array.shape)}"
        message = f"input {position} must be {wanted}, not {found}"
        if array.ndim != len(shape) or array.dtype != dtype.numpy:
            raise InputError(message)
        for size, length in zip(shape, array.shape, strict=True):
            if not isinstance(size, Size):
                if size != length:
                    raise InputError(message)
            elif (symbol := as_symbol(size)).name not in self.sizes:
                self.define(symbol, length)
            elif (known := self.sizes[symbol.name]) != length:
                raise ops.BadSizeError(f"{message}, where {size} is {known}")

    def define(self, symbol: Symbol, value: int) -> None:
        if value < symbol.low:
            raise ops.BadSizeError(f"{symbol.name} must be {symbol.low} or more, not {value}")
        if symbol.high is not None and value > symbol.high:
            raise ops.BadSizeError(f"{symbol.name} must be {symbol.high} or less, not {value}")
        self.sizes[symbol.name] = value

    def value(self, size: Dim) -> int:
        return int(evaluate(size, lambda symbol: self.sizes[symbol.name]))

    def misfit(self, message: str, operation: ir.Operation) -> ops.BadSizeError:
        given = ", ".join(f"{name} = {value}" for name, value in self.sizes.items())
        return ops.BadSizeError(f"{message}, with {given}", describe(operation.location))

    def check_room(self, op: ops.TensorOp) -> None:
        if symbols_of(op.y.type):
            try:
                shapes.checked([*map(self.value, shape_of(op.y))])
            except MillinerError as error:
                raise self.misfit(error.message, op.operation) from None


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


def _run(block: ir.Block, state: _State) -> list[Array]:
    *children, terminator = operations(block)
    arrays = state.arrays
    for child in children:
        with blaming(child):
            if isinstance(typed := view(child), ops.Custom):
                if typed.kernel and not meaning_of(typed.declared).kernel:
                    raise UnsupportedError(
                        "the op here has become a kernel, which NumPy cannot run; "
                        "a debug build can check it"
                    )
                results = run_kernel(typed, [arrays[x] for x in typed.xs])
                arrays.update((value, results[index]) for index, value in typed.outputs())
            elif isinstance(typed, ops.TensorOp):
                state.check_room(typed)
                arrays[typed.y] = typed.run(arrays.__getitem__, state.sizes)
            elif isinstance(typed, ops.Truth):
                arrays[typed.holds] = arrays[typed.x]
            elif isinstance(typed, ops.Measure):
                state.define(typed.symbol, arrays[typed.x].item())
            elif isinstance(typed, ops.Require):
                if state.value(typed.size) < 0:
                    raise state.misfit(typed.message, child)
            elif child.name in _REGIONS:
                results = _REGIONS[child.name](child, state)
                arrays.update(zip(child.results, results, strict=True))
            elif child.name not in (PACK, ops.Output.NAME):
                raise UnsupportedError("only es ops can be interpreted")
    return [arrays[value] for value in terminator.operands]


def _branch(branch: ir.Operation, state: _State) -> list[Array]:
    return _run(body(branch, 0 if state.arrays[branch.operands[0]].item() else 1), state)


def _loop(loop: ir.Operation, state: _State) -> list[Array]:
    def run(region: int, carried: list[Array]) -> list[Array]:
        state.arrays.update(zip(body(loop, region).arguments, carried, strict=True))
        return _run(body(loop, region), state)

    holds, *carried = run(0, [state.arrays[each] for each in loop.operands])
    while holds.item():
        holds, *carried = run(0, run(1, carried))
    return carried


_REGIONS = {
    "scf.execute_region": lambda group, state: _run(body(group), state),
    "scf.if": _branch,
    "scf.while": _loop,
}
