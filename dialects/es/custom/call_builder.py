"""Building a call of an operator that has a prototype and no op of its own."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from mlir import ir

from milliner.dialects.constants import active_store
from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.es import ops, shapes
from milliner.dialects.es.coercion import as_array, as_attribute, as_dtype, as_sizes
from milliner.dialects.es.custom.meanings import (
    Meaning,
    by_output,
    expanded,
    invoke,
    meaning_of,
    naming,
)
from milliner.dialects.es.custom.port_types import PortTypes
from milliner.dialects.es.draft import Draft
from milliner.dialects.es.emitter import Emitter
from milliner.dialects.es.prototypes.model import BUILDER, Arity, AttributeKind, Port, Prototype
from milliner.dialects.es.prototypes.printer import text_of
from milliner.dialects.es.settings import encode_settings
from milliner.dialects.es.size_names import symbols_of
from milliner.dialects.es.tensor import Tensor, UnknownShapeError, any_unshaped, has_open_size
from milliner.dialects.es.types import (
    dtype_of,
    is_unshaped,
    known_dtype,
    shape_of,
    tensor_type,
    unshaped_type,
)
from milliner.dialects.program import Program
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import product

MAX_COUNT = 2**16  # Of a dynamic output.
_MAX_KNOWN = 64  # A rule can read constant integers, such as a shape, up to this many.

_Types = list[list[ir.Type]]  # For each output.


def build_call(
    emitter: Emitter,
    prototype: Prototype,
    arguments: Mapping[str, Any],
    counts: Sequence[int | None],
) -> list[list[Tensor]]:
    """The tensors of each output. `counts` has the length of each, if the caller knows it."""
    with naming(prototype.name), emitter.building():
        return _CallBuilder(emitter, prototype, arguments, counts).build()


def by_port(prototype: Prototype, groups: Sequence[list[Tensor]]) -> list[Any]:
    """A tensor for each output, or for a dynamic one a list."""
    return [
        x if port.is_dynamic else x[0] for port, x in zip(prototype.outputs, groups, strict=True)
    ]


def count_arguments(prototype: Prototype, counts: Sequence[int | None]) -> dict[str, int | None]:
    lengths = dict(zip(prototype.outputs, counts, strict=True))
    return {name: lengths[port] for name, port in prototype.counts.items()}


def checked_count(name: str, given: Any) -> int:
    count: int = as_attribute(name, given, AttributeKind.INT)
    if not 0 <= count <= MAX_COUNT:
        raise InputError(f"'{name}' must be from 0 to {MAX_COUNT}, not {count}")
    return count


class _CallBuilder:
    def __init__(
        self,
        emitter: Emitter,
        prototype: Prototype,
        arguments: Mapping[str, Any],
        counts: Sequence[int | None],
    ) -> None:
        self.emitter, self.prototype, self.counts = emitter, prototype, counts
        self.types = PortTypes(prototype)
        self.ports = prototype.named([*prototype.inputs, *prototype.subgraphs])
        given = {name: _listed(name, port, arguments[name]) for name, port in self.ports.items()}
        self.waits = any_unshaped(given.values())
        self.inputs = self._inputs(
            {name: given[name] for name in prototype.named(prototype.inputs)}
        )
        self.subgraphs = {
            name: [_Tracer(emitter, name, each) for each in given[name]]
            for name in prototype.named(prototype.subgraphs)
        }
        self.settings = {
            name: as_attribute(name, arguments[name], each.kind)
            for name, each in prototype.named(prototype.attributes).items()
        }

    def build(self) -> list[list[Tensor]]:
        prototype, types = self.prototype, self._result_types()
        inputs = [value for group in self.inputs.values() for value in group]
        subgraphs = [x.finish(len(inputs)) for group in self.subgraphs.values() for x in group]
        counts = [len(x) for x in (*self.inputs.values(), *self.subgraphs.values(), *types)]
        flat = [each for group in types for each in group]
        made = ops.Custom(
            [*inputs, *subgraphs],
            text_of(prototype),
            encode_settings(prototype, self.settings),
            flat[0] if prototype.has_one_output else ir.TupleType.get_tuple(flat),
            counts if set(counts) - {1} else None,
            prototype.is_built_in or None,
        )
        if prototype.has_one_output:
            return [[self.emitter.tensor(made.y)]]
        self.emitter.made(made.y)
        results = (self.emitter.tensor(ops.Output(made.y, n).y) for n in range(len(flat)))
        return [[next(results) for _ in group] for group in types]

    def _inputs(self, given: Mapping[str, list[Any]]) -> dict[str, list[ir.Value]]:
        """Tensors and arrays come first, so that numbers can follow their element types."""
        flat = [(name, n, x) for name, group in given.items() for n, x in enumerate(group)]
        values = {}
        for name, n, x in sorted(
            flat, key=lambda item: not isinstance(item[2], Tensor | np.ndarray)
        ):
            port, dtype = self.ports[name], None
            if has_open_size(x):
                dtype = self.types.likeliest(port, ScalarType.int64)
            elif not isinstance(x, Tensor):
                dtype = self.types.likeliest(port, ScalarType.from_numpy(as_array(x, None).dtype))
            values[name, n] = value = self.emitter.operand(x, dtype, self.waits)
            if found := known_dtype(value):
                self.types.admit(port, found)
        return {name: [values[name, n] for n in range(len(group))] for name, group in given.items()}

    def _result_types(self) -> _Types:
        meaning, outputs = meaning_of(self.prototype), self.prototype.outputs
        try:
            types = None if self.waits or not outputs else self._inferred(meaning)
        except UnknownShapeError:  # Its expansion uses an operator that has no meaning.
            types = None
        if types is None:
            if missing := [
                k for k, n in count_arguments(self.prototype, self.counts).items() if n is None
            ]:
                raise InputError(f"say how many tensors it gives, with {missing[0]}=")
            pairs = zip(outputs, self.counts, strict=True)
            return [[unshaped_type(self.types.implied(port))] * (n or 0) for port, n in pairs]
        for port, group, count in zip(outputs, types, self.counts, strict=True):
            if count not in (None, len(group)):
                raise InputError(f"'{port.name}' has {len(group)} tensors, not {count}")
            for each in group:
                if not is_unshaped(each):
                    self.types.admit(port, ScalarType.from_mlir(each.element_type))
        return types

    def _inferred(self, meaning: Meaning) -> _Types | None:
        """The user's functions see stand-ins, so that they add nothing to the graph."""
        if meaning.shape is None and meaning.expansion is None:
            return None
        scratch = Draft()
        scratch.knowledge = self.emitter.knowledge.copy()
        groups: dict[str, list[Any]] = {
            **{k: [self._stand_in(scratch, x) for x in xs] for k, xs in self.inputs.items()},
            **{k: [x.within(scratch) for x in xs] for k, xs in self.subgraphs.items()},
        }
        offered: dict[str, Any] = {
            name: tuple(group) if self.ports[name].is_dynamic else next(iter(group), None)
            for name, group in groups.items()
        }
        offered |= {**self.settings, **count_arguments(self.prototype, self.counts)}
        offered.setdefault(BUILDER, scratch)
        if meaning.shape is not None:
            return self._by_rules(meaning.shape, meaning.dtype, offered)
        if (results := expanded(self.prototype, offered)) is None:
            raise InputError("return a tensor from its body, or give it a rule: shape=...")
        types = [[each.ir_value.type for each in group] for group in results]
        if not all(scratch.takes(symbols_of(each)) for group in types for each in group):
            raise UnsupportedError(
                "the shape of its result must follow from those of its inputs: "
                "return the size in a tensor, and measure that outside it"
            )
        for op in scratch.requirements():  # They may fix a size, and so the graph's signature.
            self.emitter.require(op.size, f"{self.prototype.name}: {op.message}")
        return types

    def _by_rules(self, shape: Any, dtype: Any, offered: Mapping[str, Any]) -> _Types:
        outputs = self.prototype.outputs
        found = by_output(self.prototype, invoke(shape, "shape rule", offered), "shape rule")
        if callable(dtype) and not isinstance(dtype, type):
            dtype = invoke(dtype, "dtype rule", offered)
        dtypes = _spread(dtype, len(outputs)) if len(outputs) > 1 else [dtype]
        return [
            [
                tensor_type(self._checked(as_sizes(each)), self._result_dtype(port, given))
                for each, given in zip(group, _spread(dtype, len(group)), strict=True)
            ]
            for port, group, dtype in zip(outputs, found, dtypes, strict=True)
        ]

    def _checked(self, shape: shapes.Shape) -> shapes.Shape:
        with self.emitter.checking(self.prototype.name):
            return shapes.checked(shape)

    def _result_dtype(self, port: Port, given: Any) -> ScalarType:
        if (dtype := self.types.likeliest(port) if given is None else as_dtype(given)) is None:
            raise InputError(f"the element type of '{port.name}' is open: give a rule, dtype=...")
        return dtype

    def _stand_in(self, scratch: Draft, value: ir.Value) -> Tensor:
        shape = shape_of(value)
        is_small = shapes.is_fixed(shape) and product(shape) <= _MAX_KNOWN
        is_small = is_small and not dtype_of(value).is_float
        if is_small and (array := self.emitter.known_value(value)) is not None:
            return scratch.constant(array)
        return scratch.argument(value.type)


class _Tracer:
    """A subgraph learns its types from the operator's meaning, which calls it on stand-ins."""

    def __init__(self, emitter: Emitter, name: str, function: Any) -> None:
        if not callable(function) and not isinstance(function, ops.Subgraph):
            raise InputError(f"'{name}' must be a function that builds tensors")
        self._emitter, self._function = emitter, function
        self._here = ir.InsertionPoint.current, ir.Location.current, active_store.get()
        self._traced: dict[tuple[ir.Type, ...], ops.Subgraph] = {}

    def within(self, scratch: Draft) -> Any:
        def call(*arguments: Any) -> Tensor | list[Tensor]:
            tensors = [x if isinstance(x, Tensor) else scratch.constant(x) for x in arguments]
            traced = self._trace(tuple(x.ir_value.type for x in tensors))
            results = [scratch.argument(each.type) for each in traced.returned]
            return results[0] if len(results) == 1 else results

        return call

    def finish(self, inputs: int) -> ir.Value:
        """Unless it was always called on the same types, it must take any."""
        if isinstance(self._function, ops.Subgraph):
            return self._function.y
        traces = list(self._traced.items())
        if len(traces) == 1:
            return traces[0][1].y
        if isinstance(replayed := getattr(self._function, "subgraph", None), ops.Subgraph):
            return replayed.y
        count = len(traces[0][0]) if traces else _arity(self._function, inputs)
        return self._trace((unshaped_type(),) * count).y

    def _trace(self, types: tuple[ir.Type, ...]) -> ops.Subgraph:
        point, location, constants = self._here
        if types not in self._traced:
            with Program(constants=constants).active(), point, location:
                self._traced[types] = self._emitter.subgraph(self._function, types)
        return self._traced[types]


def _arity(function: Any, inputs: int) -> int:
    """A function that takes any number of tensors gets as many as the operator does."""
    parameters = inspect.signature(function).parameters.values()
    if any(each.kind is each.VAR_POSITIONAL for each in parameters):
        return inputs
    return sum(x.default is x.empty and x.kind is not x.VAR_KEYWORD for x in parameters)


def _listed(name: str, port: Port, given: Any) -> list[Any]:
    if not port.is_dynamic:
        return [] if given is None and port.arity is Arity.OPTIONAL else [given]
    if not isinstance(given, list | tuple):
        raise InputError(f"'{name}' must be a list")
    return list(given)


def _spread(dtype: Any, count: int) -> Sequence[Any]:
    if isinstance(dtype, list | tuple) and len(dtype) != count:
        raise InputError(f"its dtype rule gives {len(dtype)} element types, not {count}")
    return dtype if isinstance(dtype, list | tuple) else [dtype] * count
