"""Reading a tensor as sizes. Each is a formula where there is one, and is otherwise measured."""

import math
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from mlir import ir

from milliner.dialects.errors import InputError
from milliner.dialects.es import shapes
from milliner.dialects.es.emitter import Emitter
from milliner.dialects.kit import PACK
from milliner.dialects.navigate import defining_op
from milliner.dialects.size import TYPICAL, Dim, Size, Symbol, bounds, symbols_in, typical
from milliner.es import Tensor
from milliner.onnx.formulas import Datum, Formulas, as_number, is_followed
from milliner.onnx.labels import Labelled
from milliner.onnx.narrow import NarrowTensor
from milliner.onnx.refusals import unknown
from milliner.onnx.structures import Structure


class Sizes:
    """The sizes of one model, as it is imported."""

    def __init__(self, emitter: Emitter) -> None:
        self._emitter = emitter
        self._formulas = Formulas(emitter.known_value)
        self._numbering = _Numbering()
        self._measured: dict[Hashable, Size] = {}
        self._blocks: dict[Symbol, ir.Block | ir.Operation] = {}  # Where each was measured.
        self._fixable: frozenset[ir.Value] = frozenset()
        # The inputs and loop variables whose elements decide each size. An input's axis has none.
        self.origins: dict[Symbol, frozenset[ir.Value]] = {}

    def declare(self, shape: shapes.Shape) -> None:
        self.origins.update(dict.fromkeys(symbols_in(*shape), frozenset()))

    def folded(self, x: Tensor) -> Tensor:
        """`x` with no arithmetic behind it, if it is one formula, or holds no open size at all."""
        if isinstance(x, NarrowTensor | Labelled | Structure):
            return x
        if not self.origins or not is_followed(x.ir_value) or 0 in x.shape:
            return x
        elements = self._elements(x)
        if any(isinstance(each, Datum) for each in elements) or x.known_value() is not None:
            return x
        if None not in (numbers := list(map(as_number, elements))):
            array = np.array(numbers, x.dtype.numpy).reshape(shapes.fixed(x.shape))
            return x.builder.constant(array)
        if len(elements) == 1 and isinstance(elements[0], Size):
            return x.builder.constant(elements[0]).astype(x.dtype).reshape(x.shape)
        return x

    def integers(self, x: Tensor) -> list[Dim | Tensor]:
        """Each element as a formula or, where data decides it, as an int64 tensor of rank 0."""
        if x.dtype.is_float:
            raise InputError(f"needs integers, not {x.dtype.name}")
        if (array := x.known_value()) is not None:
            return [int(each) for each in array.flat]
        if not is_followed(x.ir_value):
            raise InputError(f"{math.prod(shapes.fixed(x.shape))} numbers are too many for it")
        return [
            self._tensor(each).astype("int64") if isinstance(each, Datum) else self.simplest(each)
            for each in self._elements(x)
        ]

    def floats(self, x: Tensor) -> list[float | Tensor]:
        """Each element as a number or, if it is not known yet, as a tensor of rank 0."""
        found = [
            self._tensor(each if isinstance(each, Datum) else Datum(x.ir_value, position))
            for position, each in enumerate(self._elements(x))
        ]
        known = [self.folded(each).known_value() for each in found]
        return [a if b is None else float(b) for a, b in zip(found, known, strict=True)]

    def size(self, x: Dim | Tensor, name: str, most: Dim | None = None) -> Dim:
        """An operand that gives a size. If data decides it, a negative one fails the call."""
        if isinstance(x, Tensor):
            if len(found := self.integers(x)) != 1:
                raise InputError(f"'{name}' must hold one element, not {len(found)}")
            x = found[0]
        if not isinstance(x, Tensor):
            return x
        if (sources := self._emitter.sources(x)) and sources <= self._fixable:
            raise unknown(f"'{name}'", sources)
        return self.count(x, name, most)

    def count(self, x: Tensor, name: str, most: Dim | None = None) -> Dim:
        """A size that data decides. Those that are computed in the same way are the same size."""
        if (array := x.known_value()) is not None:
            return int(array.item())
        key = self._numbering.of(x.ir_value)
        if key not in self._measured or not self.is_in_scope(self._measured[key]):
            limit = np.inf if most is None else bounds(most)[1]
            if limit == 0:
                return 0
            high = int(limit) if limit < shapes.MAX_ELEMENTS else None
            usual = TYPICAL if most is None else max(typical(most), 1)
            self._measured[key] = size = self._emitter.measure(x, name, 0, high, usual)
            (symbol,) = symbols_in(size)
            self.origins[symbol], self._blocks[symbol] = (
                self._emitter.sources(x),
                self._emitter.place,
            )
        return self._measured[key]

    def simplest(self, size: Dim) -> Dim:
        """The same size, given the conditions that the nodes so far have set."""
        return self._emitter.knowledge.simplified(size) if isinstance(size, Size) else size

    def is_in_scope(self, *sizes: Dim) -> bool:
        """Whether none of `sizes` was measured in a branch or a loop that has ended."""
        blocks = (self._blocks[x] for x in symbols_in(*sizes) if x in self._blocks)
        return not any(map(self._emitter.has_left, blocks))

    @contextmanager
    def fixing(self, values: Iterable[ir.Value]) -> Iterator[None]:
        """Refuse to measure a shape that follows from `values` alone: the caller can fix them."""
        outer, self._fixable = self._fixable, self._fixable.union(values)
        try:
            yield
        finally:
            self._fixable = outer

    def is_fixable(self, x: Tensor) -> bool:
        return self._emitter.sources(x) <= self._fixable

    def _elements(self, x: Tensor) -> list[Any]:
        with self._emitter.building():
            return list(self._formulas.of(x.ir_value).flat)

    def _tensor(self, datum: Datum) -> Tensor:
        whole = self._emitter.borrowed(datum.value)
        return whole.reshape(-1)[datum.position] if whole.ndim else whole


class _Numbering:
    """Value numbering: equal ops on equal operands get one number."""

    def __init__(self) -> None:
        self._numbers: dict[ir.Value, int] = {}
        self._table: dict[Hashable, int] = {}

    def of(self, value: ir.Value) -> int:
        pending = [value]
        while pending:
            if (current := pending.pop()) in self._numbers:
                continue
            op, key = defining_op(current), current
            if op is not None and (op.name.startswith("es.") or op.name == PACK) and not op.regions:
                if missing := [each for each in op.operands if each not in self._numbers]:
                    pending += [current, *missing]
                    continue
                operands = tuple(self._numbers[each] for each in op.operands)
                key = op.name, operands, tuple(op.attributes.items()), current.type
            self._numbers[current] = self._table.setdefault(key, len(self._table))
        return self._numbers[value]
