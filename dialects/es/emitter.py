"""Building ops from the arguments that users give to ES functions."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from mlir import ir
from numpy.typing import ArrayLike

from milliner.dialects import emit
from milliner.dialects.errors import InputError, MillinerError
from milliner.dialects.es import ops
from milliner.dialects.es.coercion import DType, as_array, as_attribute, as_dtype, as_list
from milliner.dialects.es.liveness import dependencies
from milliner.dialects.es.signatures import KINDS
from milliner.dialects.es.tensor import (
    Builder,
    Subgraph,
    Tensor,
    any_unshaped,
    is_array,
    shared_dtype,
)
from milliner.dialects.es.types import TENSOR, Array, subgraph_type
from milliner.dialects.es.values import constant, known_value
from milliner.dialects.kit import Field, Kind
from milliner.dialects.locations import describe, user_location
from milliner.dialects.program import Program
from milliner.dialects.scalar_type import ScalarType


class Emitter:
    """Builds at the end of a block, or before an op.

    Expansions and rules, which have no `GraphBuilder`, get the emitter as their `builder`.
    """

    name = "graph"

    def __init__(self, program: Program, place: ir.Block | ir.Operation) -> None:
        self.program, self.place = program, place
        self._known: dict[ir.Value, Array | None] = {}
        self._finished: set[ir.Block] = set()  # Branches and loop bodies.
        self._node_name = ""
        self.emitter = self
        self.builder: Builder = self

    def constant(self, value: ArrayLike, dtype: DType | None = None) -> Tensor:
        with self.building():
            array = as_array(value, None if dtype is None else as_dtype(dtype))
            return self.tensor(constant(array))

    @contextmanager
    def named(self, name: str) -> Iterator[None]:
        outer, self._node_name = self._node_name, name
        try:
            with self.building():
                yield
        finally:
            self._node_name = outer

    def apply(self, cls: type[ops.TensorOp], **arguments: Any) -> Tensor:
        """Build an op from a user's arguments."""
        with self.building(cls.__name__):
            peers = [
                arguments.get(field.name) for field in cls.FIELDS if field.constraint is TENSOR
            ]
            shared, waits = shared_dtype(peers), any_unshaped(arguments.values())
            converted = {
                field.name: self._argument(field, arguments[field.name], shared, waits)
                for field in cls.FIELDS
                if field.name in arguments
            }
            return self.tensor(cls(**converted).y)

    def tensor(self, value: ir.Value) -> Tensor:
        """Wrap a value that was just built."""
        return self.borrowed(self.made(value))

    def borrowed(self, value: ir.Value) -> Tensor:
        """Wrap a value that is there already."""
        return Tensor(self.builder, value)

    def made(self, value: ir.Value) -> ir.Value:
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
            return [self.operand(each, shared, waits) for each in given]
        if given is None and field.arity == "optional":
            return None
        return self.operand(given, shared if field.constraint is TENSOR else None, waits)

    def operand(self, given: Any, dtype: ScalarType | None, waits: bool = False) -> ir.Value:
        """A number or a list takes `dtype`; an array keeps its own, as a tensor does.

        If the op `waits` for shape inference, so does the choice of that type.
        """
        if not isinstance(given, Tensor):
            keeps_own = is_array(given)
            array = as_array(given, None if keeps_own or waits else dtype)
            return self.made(constant(array) if keeps_own or not waits else ops.Literal.of(given).y)
        self.require_own(given)
        return given.ir_value

    def require_own(self, tensor: Tensor) -> None:
        if tensor.emitter is not self:
            raise InputError(f"{tensor!r} belongs to another builder, {tensor.builder.name!r}")
        owner = tensor.ir_value.owner
        if (owner if isinstance(owner, ir.Block) else owner.operation.block) in self._finished:
            raise InputError(f"{tensor!r} exists only in the branch or loop that made it")

    def subgraph(self, function: Subgraph, types: Sequence[ir.Type]) -> ops.Subgraph:
        """Trace `function` on tensors of `types`."""
        _require_arity(function, len(types))
        made = emit.operation(ops.Subgraph.NAME, results=[subgraph_type()], regions=1)
        self.made(made.result)
        with self.inside(block := made.regions[0].blocks.append(*types)):
            returned = function(*map(self.tensor, block.arguments))
            if not (results := as_list(returned)):
                raise InputError("expected at least one tensor")
            emit.operation(ops.Subgraph.END, [self.operand(each, None) for each in results])
        return ops.Subgraph.of(made.result)

    @contextmanager
    def inside(self, block: ir.Block) -> Iterator[None]:
        """Build in a branch or a loop. Its tensors cannot be used afterwards."""
        outer, self.place = self.place, block
        try:
            with ir.InsertionPoint(block):
                yield
        finally:
            self.place = outer
            self._finished.add(block)

    def sources(self, tensor: Tensor) -> frozenset[ir.Value]:
        """The inputs, and the variables of unfinished loops, that `tensor` is computed from."""
        needed, _ = dependencies([tensor.ir_value])
        return frozenset(
            x for x in needed if isinstance(x.owner, ir.Block) and x.owner not in self._finished
        )

    def known_value(self, value: ir.Value) -> Array | None:
        with self.building():
            return known_value(value, self._known)

    def location(self) -> ir.Location:
        return ir.Location.name(self._node_name) if self._node_name else user_location()

    @contextmanager
    def building(self, operator: str = "") -> Iterator[None]:
        with self.program.active():
            location = self.location()
            try:
                with ir.InsertionPoint(self.place), location:
                    yield
            except MillinerError as error:
                if operator and not error.where:
                    error.message = f"{operator}: {error.message}"
                error.locate(describe(location))
                raise


def _require_arity(function: Subgraph, count: int) -> None:
    try:
        inspect.signature(function).bind(*range(count))
    except ValueError:  # Some of Python's own callables have no signature.
        pass
    except TypeError as error:
        raise InputError(f"a subgraph cannot take its {count} argument(s): {error}") from None
