'''Rules that turn an op of another dialect into `es`, written on tensors.

    @conversion("tensor.dim")
    def dim_to_size(op: Source) -> Dim:
        """The length of an axis is a size."""

While a function is converted, each `es` tensor poses as the value that it replaces, behind a cast.
A scalar is a tensor of rank 0, and an `index` that follows from shapes is an `es.size`.
'''

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.errors import InputError
from milliner.dialects.es import ops, shapes
from milliner.dialects.es.inference import Splicer
from milliner.dialects.es.knowledge import Knowledge
from milliner.dialects.es.tensor import Tensor
from milliner.dialects.es.types import TENSOR
from milliner.dialects.es.values import constant
from milliner.dialects.extensions import Extension
from milliner.dialects.kit import PACK, Kind, Op, view
from milliner.dialects.navigate import defining_op, producer
from milliner.dialects.size import Dim, Size, UndecidedError
from milliner.lowering.framework import guards
from milliner.lowering.framework.rules import Rule
from milliner.lowering.upstream.elements import array_of, dtype_in
from milliner.lowering.upstream.functions import is_at_top

POSES = "milliner.poses"  # On the casts of this pass.
tested: ContextVar[Knowledge] = ContextVar("tested")  # By the function that is being converted.


class NoMatchError(Exception):
    """From deep within a rule: `es` has no way to say this."""


class Source(Splicer):
    """The op that is being converted, and the emitter that builds before it."""

    def __init__(self, operation: ir.Operation) -> None:
        super().__init__(operation, tested.get())
        self.operation = operation

    def __getitem__(self, value: int | ir.Value) -> Tensor:
        """What an operand, or any other value from before the op, has become."""
        value = self.operation.operands[value] if isinstance(value, int) else value
        source = defining_op(value)
        if source is not None and POSES in source.attributes:
            return self.borrowed(source.operands[0])
        if source is not None and source.name == "arith.constant":
            if isinstance(value.type, ir.VectorType):
                raise NoMatchError
            elements = self.tensor(constant(array_of(source.attributes["value"])))
            return self.expanded(elements, getattr(value.type, "shape", ()))
        if not TENSOR.accepts(value.type):
            raise NoMatchError
        return self.borrowed(value)

    def size(self, value: ir.Value) -> Dim:
        """The formula for an integer that follows from shapes."""
        if (size := size_in(self[value])) is None:
            raise NoMatchError
        return size

    def length(self, value: ir.Value) -> Dim:
        """As `size`, but for an axis, whose length the data may decide."""
        size = size_in(self[value])
        return self.measure(self[value]) if size is None else size

    def mixed(
        self, name: str, values: Sequence[ir.Value], read: Callable[[ir.Value], Dim]
    ) -> list[Dim]:
        """The numbers in an attribute such as `static_sizes`, with `values` for its gaps."""
        rest = iter(values)
        return [
            read(next(rest)) if n == emit.DYNAMIC else n for n in self.operation.attributes[name]
        ]

    def segments(self) -> list[list[ir.Value]]:
        operands = iter(self.operation.operands)
        counts = self.operation.attributes["operandSegmentSizes"]
        return [[next(operands) for _ in range(count)] for count in counts]

    def expanded(self, x: Tensor, shape: Sequence[Dim]) -> Tensor:
        return x if x.shape == tuple(shape) else self.apply(ops.Expand, x=x, shape=shape)

    def shaped(self, x: Tensor, shape: Sequence[Dim]) -> Tensor:
        """`x`, which the call requires to have `shape`, under those formulas."""
        with self.building(), self.checking(self.operation.name):
            return self.borrowed(self.conformed(x.ir_value, tuple(shape)))

    def replacement(self, returned: Any) -> list[ir.Value]:
        results = list(self.operation.results)
        given = returned if isinstance(returned, list | tuple) else [returned]
        if len(given) != len(results):
            raise InputError(f"it has {len(results)} result(s), and became {len(given)}")
        return [self._posing(each, old.type) for each, old in zip(given, results, strict=True)]

    def _posing(self, given: Any, old: ir.Type) -> ir.Value:
        x = self.borrowed(self.operand(given, dtype := dtype_in(old)))
        if not isinstance(old, ir.UnrankedTensorType):
            if x.dtype is not dtype or x.ndim != len(fixed := getattr(old, "shape", ())):
                raise InputError(f"it gives a {old}, and became a {x.ir_value.type}")
            axes = zip(fixed, x.shape, strict=True)
            x = self.shaped(x, [own if n == emit.DYNAMIC else n for n, own in axes])
        return pose(x.ir_value, old)


def pose(value: ir.Value, old: ir.Type) -> ir.Value:
    if value.type == old:
        return value
    return emit.operation(PACK, [value], [old], **{POSES: ir.UnitAttr.get()}).result


def size_in(x: Tensor) -> Dim | None:
    """The formula of one integer, if it depends on no data."""
    if op := producer(x.ir_value, ops.SizeValue):
        return op.size
    if x.dtype.is_float or not shapes.is_fixed(x.shape) or (known := x.known_value()) is None:
        return None
    return int(known.item()) if known.size == 1 else None


def conversion(*roots: Any) -> Callable[[Callable[[Source], Any]], Rule]:
    """Declare a rule on the ops, named or accepted by a test, that are in no loop or branch.

    It returns a tensor, number or size for each result, or None for no match.
    """

    def declare(function: Callable[[Source], Any]) -> Rule:
        wanted = roots[0] if callable(roots[0]) else roots
        return Rule(function, wanted, lambda each: _convert(each, function), on_tensors=True)

    return declare


def _convert(operation: ir.Operation, function: Callable[[Source], Any]) -> list[ir.Value] | None:
    if operation.name != "func.func" and not is_at_top(operation):
        return None
    source = Source(operation)
    try:
        returned = function(source)
    except (NoMatchError, UndecidedError):
        return None
    return None if returned is None else source.replacement(returned)


@dataclass(frozen=True, eq=False)
class Lowering(Extension):
    """What `lowering` makes of a function. `upstream-to-es` applies it."""

    rule: Rule


def lowering(*classes: type[Op]) -> Callable[[Callable[[Any], Any]], Lowering]:
    """Declare what the ops of a plugin's dialect are in `es`.

    The function gets the op, with a tensor for each operand. It returns a tensor or an array for
    each result, or None for no match.
    """
    if not classes or not all(isinstance(x, type) and issubclass(x, Op) for x in classes):
        raise guards.misuse("@lowering takes the classes of ops that @op has declared")

    def declare(function: Callable[[Any], Any]) -> Lowering:
        guards.require_function(function, "@lowering(Add)")

        def apply(operation: ir.Operation) -> list[ir.Value] | None:
            return _convert(operation, lambda source: function(_on_tensors(source)))

        return Lowering(Rule(function, tuple(cls.NAME for cls in classes), apply, on_tensors=True))

    return declare


def _on_tensors(source: Source) -> Op:
    op = copy.copy(view(source.operation))
    assert op
    for field in op.fields(Kind.OPERAND, Kind.PACKED):
        given = getattr(op, field.name)
        if isinstance(given, tuple):
            setattr(op, field.name, tuple(source[each] for each in given))
        elif given is not None:
            setattr(op, field.name, source[given])
    return op


def is_open(*sizes: Dim | None) -> bool:
    return any(isinstance(each, Size) for each in sizes)
