"""Building ops from the arguments that users give to ES functions."""

from __future__ import annotations

import inspect
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.errors import InputError, MillinerError
from milliner.dialects.es import broadcasting, ops, shapes
from milliner.dialects.es.coercion import (
    DType,
    as_array,
    as_attribute,
    as_dtype,
    as_list,
    as_sizes,
)
from milliner.dialects.es.conditions import agreed, collecting, demand
from milliner.dialects.es.knowledge import Knowledge
from milliner.dialects.es.liveness import dependencies
from milliner.dialects.es.signatures import KINDS
from milliner.dialects.es.size_names import input_symbols, symbols_of
from milliner.dialects.es.tensor import (
    Builder,
    Constant,
    Subgraph,
    Tensor,
    any_unshaped,
    has_open_size,
    is_array,
    shared_dtype,
)
from milliner.dialects.es.types import INTEGERS, TENSOR, Array, is_unshaped, shape_of, subgraph_type
from milliner.dialects.es.values import constant, known_value, retyped
from milliner.dialects.kit import Field, Kind
from milliner.dialects.locations import describe, user_location
from milliner.dialects.navigate import ancestors, find_all
from milliner.dialects.program import Program
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import TYPICAL, Dim, Size


class Emitter:
    """Builds at the end of a block, or before an op.

    Expansions and rules, which have no `GraphBuilder`, get the emitter as their `builder`.
    """

    name = "graph"
    _depth = 0  # Of branches and loops.

    def __init__(self, program: Program, place: ir.Block | ir.Operation) -> None:
        self.program, self.place = program, place
        self._known: dict[ir.Value, Array | None] = {}
        self._finished: set[ir.Block] = set()  # Branches and loop bodies.
        self._node_name = ""
        self.knowledge = Knowledge()
        self.emitter = self
        self.builder: Builder = self

    def constant(self, value: Constant, dtype: DType | None = None) -> Tensor:
        with self.building():
            wanted = None if dtype is None else as_dtype(dtype)
            if has_open_size(value):
                return self._of_sizes(value, wanted or ScalarType.int64)
            return self.tensor(constant(as_array(value, wanted)))

    def arange(self, size: Dim) -> Tensor:
        return self.apply(ops.Iota, size=size)

    def measure(
        self,
        x: Tensor,
        name: str = "size",
        low: int = 0,
        high: int | None = None,
        typical: int = TYPICAL,
    ) -> Size:
        with self.building("measure"):
            if not isinstance(x, Tensor) or x.dtype not in INTEGERS.members:
                raise InputError(f"takes a tensor of integers, not {x!r:.60}")
            taken = self.size_names()
            if name in taken:
                name = next(new for n in count(1) if (new := f"{name}_{n}") not in taken)
            size = Size.named(name, low, high, typical)
            one = x.reshape(()) if not shapes.is_fixed(x.shape) else x
            ops.Measure(self.operand(one.astype(ScalarType.int64), None), size)
            return size

    def size_names(self) -> Collection[str]:
        """Those that the function has defined."""
        holder = self.place.owner if isinstance(self.place, ir.Block) else self.place
        function = next(x for x in (holder.operation, *ancestors(holder)) if x.name == "func.func")
        measured = [op.symbol for op in find_all(function, ops.Measure)]
        return {symbol.name for symbol in (*input_symbols(function), *measured)}

    def require(self, size: Dim, message: str) -> None:
        """Have the call fail if `size` is negative."""
        with self.building(), self.checking():
            demand(lambda: message, size)

    @contextmanager
    def checking(self, operator: str = "") -> Iterator[None]:
        """Have the call test whatever shape rules demand within."""
        with collecting() as conditions:
            yield
        for size, message in conditions:
            if self.knowledge.refutes(size) and not self._depth:  # A branch may never be taken.
                raise InputError(f"{message}, at any size that fits the operators before it")
            if not self.knowledge.holds(size):
                with self.building():
                    ops.Require(size, f"{operator}: {message}" if operator else message)
                self.knowledge.learn(size)

    def conformed(self, value: ir.Value, shape: shapes.Shape) -> ir.Value:
        """`value` under the formulas of `shape`, which it demands that it has."""
        if (own := shape_of(value)) == shape:
            return value
        shapes.alike(lambda: f"needs the shape {list(shape)}, not {list(own)}", own, shape)
        with collecting():
            return self.made(retyped(value, shape))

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
            return self.tensor(self.built(cls, converted))

    def built(self, cls: type[ops.TensorOp], arguments: dict[str, Any]) -> ir.Value:
        """The op's result, after whatever makes open sizes fit it."""
        tensors = {name: x for name, x in arguments.items() if isinstance(x, ir.Value)}
        if any(map(is_unshaped, types := [x.type for x in tensors.values()])):
            return cls(**arguments).y
        with self.checking(cls.__name__):
            if any(map(symbols_of, types)):
                arguments = arguments | self._fitted(cls, tensors, arguments)
            return cls(**arguments).y

    def _fitted(
        self, cls: type[ops.TensorOp], tensors: dict[str, ir.Value], arguments: dict[str, Any]
    ) -> dict[str, ir.Value]:
        operands = {name: shape_of(value) for name, value in tensors.items()}
        if cls is ops.Expand:
            wanted = broadcasting.unstretched(self.knowledge, operands["x"], arguments["shape"])
            return {"x": self.conformed(tensors["x"], wanted)}
        if cls is ops.Conv and len(x := operands["x"]) == len(w := operands["w"]) > 2:
            channels = w[1] * arguments.get("group", 1)  # Its kernel needs a fixed number.
            agreed(lambda: f"weights {list(w)} do not fit the image {list(x)}", x[1], channels)
            return {"x": self.conformed(tensors["x"], shapes.resized(x, 1, channels))}
        stretched = broadcasting.stretched(self.knowledge, cls, operands)
        with collecting():  # Those conditions have said it all.
            return {
                name: self.made(ops.Expand(tensors[name], shape).y)
                for name, shape in stretched.items()
                if shape != operands[name]
            }

    def _of_sizes(self, given: Any, dtype: ScalarType) -> Tensor:
        if isinstance(given, Size):
            return self.apply(ops.SizeValue, size=given).astype(dtype)
        return self.apply(ops.Concat, xs=[self.constant(x, dtype)[None] for x in given], axis=0)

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
            if field.hint == Sequence[Dim]:
                return as_sizes(given)
            if field.hint == Dim and isinstance(given, Size):
                return given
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
        if has_open_size(given):
            given = self.constant(given, dtype)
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
        outer = self.place, self.knowledge, self._depth
        self.place, self.knowledge = block, self.knowledge.within(block)
        self._depth += 1
        try:
            with ir.InsertionPoint(block):
                yield
        finally:
            self.place, self.knowledge, self._depth = outer
            self._finished.add(block)

    def has_left(self, block: ir.Block | ir.Operation) -> bool:
        """Whether it is a branch or a loop's body that is finished."""
        return block in self._finished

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
