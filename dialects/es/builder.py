"""Building a graph one operator at a time, as if running it."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from mlir import ir
from numpy.typing import ArrayLike

from milliner.dialects import emit
from milliner.dialects.errors import InputError, MillinerError
from milliner.dialects.es import ops
from milliner.dialects.es.arguments import DType, as_array, as_attribute, as_dtype, as_integers
from milliner.dialects.es.graph import Graph
from milliner.dialects.es.order import sort_operations
from milliner.dialects.es.prototypes.signatures import KINDS
from milliner.dialects.es.tensor import Subgraph, Tensor, TensorLike
from milliner.dialects.es.types import (
    TENSOR,
    Array,
    fixed_shape_of,
    is_unshaped,
    known_dtype,
    subgraph_type,
)
from milliner.dialects.es.values import constant, known_value, tensor_type
from milliner.dialects.interface import Interface, Parameter, Usage
from milliner.dialects.kit import Field, Kind
from milliner.dialects.locations import describe, user_location
from milliner.dialects.navigate import blocks, body, defining_op, descendants, operations
from milliner.dialects.program import Program
from milliner.dialects.scalar_type import ScalarType


class GraphBuilder:
    """Makes the inputs and constants of a graph, and records the operators applied to them."""

    def __init__(self, name: str = "graph") -> None:
        self.name = name
        self._draft = Program()
        self._inputs: dict[str, Tensor] = {}
        self._known: dict[ir.Value, Array | None] = {}
        self._node_name = ""
        self._finished: set[ir.Block] = set()  # Branches and loop bodies.
        with self._draft.active(), ir.InsertionPoint(self._draft.module.body):
            self._top = self._block = body(emit.function("draft", [], public=False))
        with self._building():
            _check_name(name, "a graph")

    def input(self, name: str, shape: Sequence[int], dtype: DType = "float32") -> Tensor:
        """Add an input. The compiled function takes them in the order that they were added."""
        with self._building():
            _check_name(name, "an input")
            if name in self._inputs:
                raise InputError(f"there is already an input named {name!r}")
            type_ = tensor_type(as_integers(shape), as_dtype(dtype))
            self._inputs[name] = Tensor(self, self._top.add_argument(type_, ir.Location.current))
            return self._inputs[name]

    def constant(self, value: ArrayLike, dtype: DType | None = None) -> Tensor:
        """A tensor that holds a copy of `value`."""
        with self._building():
            array = as_array(value, None if dtype is None else as_dtype(dtype))
            return self._tensor(constant(array))

    def build(self, outputs: Mapping[str, TensorLike], *, keep_order: bool = False) -> Graph:
        """The graph that computes `outputs`. The builder can go on, and build others.

        Its ops are in an order that follows from the graph, or with `keep_order`, from the calls.
        """
        with self._building():
            if not isinstance(outputs, Mapping) or not outputs:
                raise InputError("name at least one output, as in build(outputs={'y': y})")
            for name in outputs:
                _check_name(name, "an output")
                if name in self._inputs:
                    raise InputError(f"{name!r} names both an input and an output")
            results = {name: self._operand(given, None) for name, given in outputs.items()}
            return Graph(self.name, self._extract(results, keep_order))

    @contextmanager
    def named(self, name: str) -> Iterator[None]:
        """Within this block, errors and the IR give `name` in place of the Python line."""
        outer, self._node_name = self._node_name, name
        try:
            with self._building():
                yield
        finally:
            self._node_name = outer

    def _apply(self, cls: type[ops.TensorOp], **arguments: Any) -> Tensor:
        """Build an op from a user's arguments."""
        with self._building(cls.__name__):
            peers = [
                arguments.get(field.name) for field in cls.FIELDS if field.constraint is TENSOR
            ]
            shared, waits = _shared_dtype(peers), any(map(any_unshaped, arguments.values()))
            converted = {
                field.name: self._argument(field, arguments[field.name], shared, waits)
                for field in cls.FIELDS
                if field.name in arguments
            }
            return self._tensor(cls(**converted).y)

    def _tensor(self, value: ir.Value) -> Tensor:
        """Wrap a value that was just built."""
        return self._borrowed(self._made(value))

    def _borrowed(self, value: ir.Value) -> Tensor:
        """Wrap a value that is there already."""
        return Tensor(self, value)

    def _made(self, value: ir.Value) -> ir.Value:
        """Every new value passes through here."""
        return value

    def _argument(self, field: Field, given: Any, shared: ScalarType | None, waits: bool) -> Any:
        if field.kind is Kind.ATTRIBUTE:
            if field.hint is ScalarType:
                return as_dtype(given)
            return as_attribute(field.name, given, KINDS[field.hint])
        if field.kind is Kind.PACKED:
            if not isinstance(given, list | tuple):
                raise InputError(f"'{field.name}' must be a list of tensors")
            return [self._operand(each, shared, waits) for each in given]
        if given is None and field.arity == "optional":
            return None
        return self._operand(given, shared if field.constraint is TENSOR else None, waits)

    def _operand(self, given: Any, dtype: ScalarType | None, waits: bool = False) -> ir.Value:
        """A number or a list takes `dtype`; an array keeps its own, as a tensor does.

        If the op `waits` for shape inference, so does the choice of that type.
        """
        if not isinstance(given, Tensor):
            keeps_own = _is_array(given)
            array = as_array(given, None if keeps_own or waits else dtype)
            return self._made(
                constant(array) if keeps_own or not waits else ops.Literal.of(given).y
            )
        self._require_own(given)
        return given._value

    def _require_own(self, tensor: Tensor) -> None:
        if tensor.builder is not self:
            raise InputError(f"{tensor!r} belongs to another builder, {tensor.builder.name!r}")
        owner = tensor._value.owner
        if (owner if isinstance(owner, ir.Block) else owner.operation.block) in self._finished:
            raise InputError(f"{tensor!r} exists only in the branch or loop that made it")

    def _subgraph(self, function: Subgraph, types: Sequence[ir.Type]) -> ops.Subgraph:
        """Trace `function` on tensors of `types`."""
        _require_arity(function, len(types))
        made = emit.operation(ops.Subgraph.NAME, results=[subgraph_type()], regions=1)
        self._made(made.result)
        with self._inside(block := made.regions[0].blocks.append(*types)):
            returned = function(*map(self._tensor, block.arguments))
            results = returned if isinstance(returned, list | tuple) else [returned]
            if not results:
                raise InputError("expected at least one tensor")
            emit.operation(ops.Subgraph.END, [self._operand(each, None) for each in results])
        return ops.Subgraph.of(made.result)

    @contextmanager
    def _inside(self, block: ir.Block) -> Iterator[None]:
        """Build in a branch or a loop. Its tensors cannot be used afterwards."""
        outer, self._block = self._block, block
        try:
            with ir.InsertionPoint(block):
                yield
        finally:
            self._block = outer
            self._finished.add(block)

    def _sources(self, tensor: Tensor) -> frozenset[ir.Value]:
        """The inputs, and the variables of unfinished loops, that `tensor` is computed from."""
        needed, _ = _needs([tensor._value])
        return frozenset(
            x for x in needed if isinstance(x.owner, ir.Block) and x.owner not in self._finished
        )

    def _known_value(self, value: ir.Value) -> Array | None:
        with self._building():
            return known_value(value, self._known)

    def _location(self) -> ir.Location:
        return ir.Location.name(self._node_name) if self._node_name else user_location()

    @contextmanager
    def _building(self, operator: str = "") -> Iterator[None]:
        with self._draft.active():
            location = self._location()
            try:
                with ir.InsertionPoint(self._block), location:
                    yield
            except MillinerError as error:
                if operator and not error.where:
                    error.message = f"{operator}: {error.message}"
                error.locate(describe(location))
                raise

    def _extract(self, results: Mapping[str, ir.Value], keep_order: bool) -> Program:
        """Copy what `results` need into a program of its own, which passes are free to rewrite."""
        _, live = _needs(results.values())
        program, arguments = Program(), self._top.arguments
        with ir.InsertionPoint(program.module.body):
            types = [value.type for value in results.values()]
            function = emit.function(self.name, arguments.types, types, public=True)
        copies = dict(zip(arguments, body(function).arguments, strict=True))
        with ir.InsertionPoint(body(function)):
            for operation in filter(live.__contains__, operations(self._top)):
                copy = emit.clone(operation, copies)
                if len(copy.regions):
                    pairs = zip(descendants(operation), descendants(copy), strict=True)
                    for dead in reversed([twin for each, twin in pairs if each not in live]):
                        dead.erase()
            emit.operation("func.return", [copies[value] for value in results.values()])
        if not keep_order:
            sort_operations(body(function))
        parameters = (
            *(parameter_for(name, x._value, Usage.input) for name, x in self._inputs.items()),
            *(parameter_for(name, value, Usage.output) for name, value in results.items()),
        )
        Interface(parameters, is_graph=True).attach(function)
        program.constants.share(self._draft.constants, program.digests())
        return program


def _needs(results: Iterable[ir.Value]) -> tuple[set[ir.Value], set[ir.Operation]]:
    """The values and the operations that `results` are computed from."""
    values, live, pending = set(), set(), list(results)
    while pending:
        values.add(value := pending.pop())
        if (source := defining_op(value)) is not None and source not in live:
            for each in source, *(block.operations[-1].operation for block in blocks(source)):
                live.add(each)
                pending += each.operands
    return values, live


def parameter_for(name: str, value: ir.Value, usage: Usage) -> Parameter:
    dtype = known_dtype(value) or ScalarType.undefined
    shape = () if is_unshaped(value.type) else fixed_shape_of(value)
    return Parameter(name, dtype, usage, shape=shape, read_only=usage is Usage.input)


def _require_arity(function: Subgraph, count: int) -> None:
    try:
        inspect.signature(function).bind(*range(count))
    except ValueError:  # Some of Python's own callables have no signature.
        pass
    except TypeError as error:
        raise InputError(f"a subgraph cannot take its {count} argument(s): {error}") from None


def _check_name(name: str, what: str) -> None:
    if not isinstance(name, str) or not name:
        raise InputError(f"the name of {what} must be some text, not {name!r}")


def _is_array(given: Any) -> bool:
    return isinstance(given, np.ndarray) and given.ndim > 0


def any_unshaped(given: Any) -> bool:
    """Whether `given` is a tensor of unknown shape, or a list with one."""
    several = given if isinstance(given, list | tuple) else [given]
    return any(isinstance(each, Tensor) and each._shape is None for each in several)


def _shared_dtype(operands: Sequence[Any]) -> ScalarType | None:
    """The element type that the numbers among `operands` should take."""
    flat = [
        x for given in operands for x in (given if isinstance(given, list | tuple) else [given])
    ]
    for given in flat:
        if isinstance(given, Tensor):
            return given._dtype
        if _is_array(given):
            return as_dtype(given.dtype)
    return ScalarType.float32 if any(isinstance(given, float) for given in flat) else None
