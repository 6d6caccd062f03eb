"""A graph under construction, from which finished programs are copied."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.attributes import encode
from milliner.dialects.errors import InputError
from milliner.dialects.es import ops
from milliner.dialects.es.canonical_order import sort_operations
from milliner.dialects.es.carrying import carry
from milliner.dialects.es.coercion import DType, as_dtype, as_sizes
from milliner.dialects.es.emitter import Emitter
from milliner.dialects.es.liveness import dependencies, effects, erase_dead_ops
from milliner.dialects.es.narrowing import settle_sizes
from milliner.dialects.es.size_names import as_symbol, require_same, symbols_of
from milliner.dialects.es.tensor import (
    Tensor,
    TensorLike,
)
from milliner.dialects.es.types import is_unshaped, known_dtype
from milliner.dialects.es.values import shape_of, tensor_type
from milliner.dialects.interface import Interface, Parameter, Usage
from milliner.dialects.naming import unused_name
from milliner.dialects.navigate import body, descendants, operations
from milliner.dialects.program import STATE_VERSION, Program, require_version
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import TYPICAL, Dim, Size, Symbol, symbols_in, to_text

Axis: TypeAlias = Dim | str | None  # Text names an open size.
NextValues: TypeAlias = Mapping[Any, TensorLike | str]  # By input. Text names an input or output.

_TYPICAL_BATCH = 2
_TYPICAL_PIXELS = 224


class Draft(Emitter):
    """Builds in a function of its own."""

    def __init__(self) -> None:
        with (program := Program()).active(), ir.InsertionPoint(program.module.body):
            self._top = body(emit.function("draft", [], public=False))
        super().__init__(program, self._top)
        self._inputs: dict[str, Tensor] = {}
        self._axes: dict[str, Symbol] = {}

    def input(self, name: str, shape: Sequence[Axis], dtype: DType = "float32") -> Tensor:
        with self.building():
            check_name(name, "an input")
            if name in self._inputs:
                raise InputError(f"there is already an input named {name!r}")
            self._inputs[name] = self.argument(
                tensor_type(self._shape(name, shape), as_dtype(dtype))
            )
            return self._inputs[name]

    def _shape(self, name: str, given: Any) -> list[Dim]:
        is_list = isinstance(given, Iterable) and not isinstance(given, str)
        axes = list(given) if is_list and getattr(given, "ndim", 1) > 0 else [given]
        symbols, shape = dict(self._axes), []
        for position, axis in enumerate(axes):
            if isinstance(axis, str) or (axis is None and is_list):
                if axis and axis.strip().lstrip("+-").isdigit():
                    raise InputError(f"an axis is a number or a name, not the text {axis!r}")
                key = f"{name}_{position}" if axis in (None, "", "?") else str(axis)
                new = Size.named(key, typical=typical_size(position, len(axes)))
                axis = Size.of(symbols[key]) if key in symbols else new
            if isinstance(axis, Size):
                symbol = as_symbol(axis)
                if symbol.name not in symbols and symbol.name in self.size_names():
                    raise InputError(f"the size {symbol.name!r} is measured, so no input has it")
                require_same(symbol, symbols.setdefault(symbol.name, symbol))
            shape.append(axis)
        return list(as_sizes(shape if is_list else shape[0]))

    def requirements(self) -> list[ops.Require]:
        """Those outside any branch or loop that need no measured size."""
        found = filter(None, map(ops.Require.match, effects(self._top)))
        return [op for op in found if self.takes(symbols_in(op.size))]

    def takes(self, symbols: Iterable[Symbol]) -> bool:
        """Whether the types of its arguments have all of `symbols`."""
        return all(self._axes.get(symbol.name) == symbol for symbol in symbols)

    def argument(self, type_: ir.Type) -> Tensor:
        self._axes.update((symbol.name, symbol) for symbol in symbols_of(type_))
        return self.borrowed(self._top.add_argument(type_, ir.Location.current))

    def extract(
        self, name: str, outputs: Mapping[str, TensorLike], keep_order: bool, state: NextValues
    ) -> Program:
        """Copy what `outputs` need into a program of its own, which passes are free to rewrite."""
        if not isinstance(outputs, Mapping) or not (outputs or state):
            raise InputError("name at least one output, as in build(outputs={'y': y})")
        for key in outputs:
            check_name(key, "an output")
            if key in self._inputs:
                raise InputError(f"{key!r} names both an input and an output")
        results = {key: self.operand(given, None) for key, given in outputs.items()}
        pairs = self._add_next_values(results, state)
        tests = effects(self._top)
        _, live = dependencies([*results.values(), *(x for each in tests for x in each.operands)])
        live.update(tests)
        program, arguments = Program(), self._top.arguments
        with ir.InsertionPoint(program.module.body):
            types = [value.type for value in results.values()]
            function = emit.function(name, arguments.types, types, public=True)
        copies = dict(zip(arguments, body(function).arguments, strict=True))
        with ir.InsertionPoint(body(function)):
            for operation in filter(live.__contains__, operations(self._top)):
                copy = emit.clone(operation, copies)
                if len(copy.regions):
                    twins = zip(descendants(operation), descendants(copy), strict=True)
                    for dead in reversed([twin for each, twin in twins if each not in live]):
                        dead.erase()
            emit.operation("func.return", [copies[value] for value in results.values()])
        if descendants(function, ops.Measure.NAME):
            erase_dead_ops(function)
        if not keep_order:
            sort_operations(body(function))
        parameters = (
            *(parameter_for(key, x.ir_value, Usage.input) for key, x in self._inputs.items()),
            *(parameter_for(key, value, Usage.output) for key, value in results.items()),
        )
        Interface(parameters, is_graph=True).attach(function)
        settle_sizes(function)
        if pairs:
            Interface(parameters, is_graph=True, carried=carry(function, pairs)).attach(function)
            require_version(program.operation, STATE_VERSION)
        update_signature(function)
        program.constants.share(self.program.constants, program.digests())
        return program

    def _add_next_values(self, results: dict[str, ir.Value], state: NextValues) -> dict[str, str]:
        """Returns the name of the result that follows each carried input."""
        if not isinstance(state, Mapping):
            raise InputError("the state must map inputs to their next values, as in state={x: y}")
        names, outputs = {id(x): name for name, x in self._inputs.items()}, [*results]
        pairs: dict[str, str] = {}
        for held, following in state.items():
            name = held if isinstance(held, str) else names.get(id(held))
            if name not in self._inputs:
                listed = ", ".join(map(repr, self._inputs))
                raise InputError(f"a state is an input, and {held!r} is not one of {listed}")
            if name in pairs:
                raise InputError(f"the state {name!r} is given twice")
            if not isinstance(following, str):
                pairs[name] = unused_name(f"{name}_next", {*results, *self._inputs}, "_", 1)
                results[pairs[name]] = self.operand(following, self._inputs[name].dtype)
            elif following in outputs:
                pairs[name] = following
            else:
                listed = ", ".join(map(repr, outputs)) or "none"
                raise InputError(f"no output is named {following!r}; there are {listed}")
        return pairs


def typical_size(axis: int, rank: int) -> int:
    """What an input's open axis is likely to be: a batch, the side of an image, or a length."""
    if axis == 0 and rank >= 2:
        return _TYPICAL_BATCH
    return _TYPICAL_PIXELS if rank >= 4 else TYPICAL


def update_signature(function: ir.Operation) -> None:
    """Make a graph's type and interface agree with its body."""
    block = body(function)
    results = list(block.operations[-1].operands)
    signature = ir.FunctionType.get(list(block.arguments.types), [each.type for each in results])
    if (
        len(function.regions[0].blocks) > 1
        or function.attributes["function_type"].value == signature
    ):
        return
    function.attributes["function_type"] = encode(signature)
    if interface := Interface.of(function):
        taken = [each for each in interface.parameters if each.usage is not Usage.output]
        names = [each.name for each in interface.parameters if each.usage is Usage.output]
        inputs = (
            replace(x, shape=spelled_shape(y)) for x, y in zip(taken, block.arguments, strict=False)
        )
        outputs = (parameter_for(*pair, Usage.output) for pair in zip(names, results, strict=False))
        replace(interface, parameters=(*inputs, *outputs)).attach(function)


def parameter_for(name: str, value: ir.Value, usage: Usage) -> Parameter:
    dtype = known_dtype(value) or ScalarType.undefined
    return Parameter(name, dtype, usage, shape=spelled_shape(value), read_only=usage is Usage.input)


def spelled_shape(value: ir.Value) -> tuple[int | str, ...]:
    shape = () if is_unshaped(value.type) else shape_of(value)
    return tuple(to_text(size) if isinstance(size, Size) else size for size in shape)


def check_name(name: str, what: str) -> None:
    if not isinstance(name, str) or not name:
        raise InputError(f"the name of {what} must be some text, not {name!r}")
