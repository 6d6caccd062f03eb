"""A `linalg.generic`, read as a recipe for whole tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, reduce

import numpy as np
from mlir import ir

from milliner.dialects.analysis.index import Index, applied
from milliner.dialects.es.conditions import agreed, demand
from milliner.dialects.es.tensor import Tensor
from milliner.dialects.navigate import body, defining_op, descendants, operations
from milliner.dialects.size import Dim, Size, maximum, product
from milliner.lowering.framework.scope import es
from milliner.lowering.upstream.tensors.conversion import NoMatchError, Source
from milliner.lowering.upstream.tensors.scalars import compute
from milliner.lowering.upstream.tensors.views import Indexed, reshaped, transposed

INDEX, EXTRACT, ASSERT = "linalg.index", "tensor.extract", "cf.assert"


class Generic:
    """Reading it makes the call test that its operands fit its loops."""

    def __init__(self, op: Source) -> None:
        self.op, self.body = op, body(op.operation)
        attributes = op.operation.attributes
        kinds = [str(each) for each in attributes["iterator_types"]]
        self.loops = list(range(len(kinds)))
        self.reduced = [n for n, kind in enumerate(kinds) if "reduction" in kind]
        counters = [Index.variable(loop) for loop in self.loops]
        self.maps = [applied(each, counters) for each in attributes["indexing_maps"]]
        tensors = [op[each] for each in op.operation.operands]
        if [*map(len, self.maps)] != [each.ndim for each in tensors]:
            raise NoMatchError
        with op.building(), op.checking(op.operation.name):
            self.extents = [self._extent(loop, tensors) for loop in self.loops]
            self.tensors = [self._fitted(*pair) for pair in zip(tensors, self.maps, strict=True)]
        self.is_tested = False  # Whether a gather has taken on the body's assertions.
        self.first_output = len(tensors) - len(op.operation.results)
        self.yielded = list(self.body.operations[-1].operands)

    def is_long(self, loop: int) -> bool:
        return self.extents[loop] != 1

    def operand(self, number: int) -> Indexed:
        zeros = {loop: 0 for loop in self.loops if not self.is_long(loop)}
        return Indexed(self.tensors[number], [x.substitute(zeros) for x in self.maps[number]])

    def output_order(self, output: int) -> list[int]:
        """The loop along each axis of an output. An axis of length 1 may have one of its own."""
        order = []
        for at, size in zip(self.maps[output], self.tensors[output].shape, strict=True):
            if (loop := loop_in(at)) is None and size == 1 and at == Index():
                self.extents.append(1)
                loop = len(self.extents) - 1
            if loop is None or loop in order:
                raise NoMatchError
            order.append(loop)
        kept = {loop for loop in self.loops if loop not in self.reduced and self.is_long(loop)}
        if kept != set(filter(self.is_long, order)):
            raise NoMatchError
        return order

    def placed(self, x: Tensor, order: Sequence[int], output: int) -> Tensor:
        """`x`, whose axes follow the loops in `order`, as an output."""
        view = Indexed.along(x, order).aligned(self.output_order(output), self.extents)
        shape = self.tensors[output].shape
        if (1,) * (len(shape) - view.ndim) + view.shape == shape:
            return reshaped(view, shape)
        return self.op.expanded(view, shape)

    def sources(self, value: ir.Value) -> set[int | None]:
        """The operands that `value` depends on, by number, and None for all else that varies."""
        found, pending, seen = set[int | None](), [value], set()
        while pending:
            if (value := pending.pop()) in seen or not self._is_local(value):
                continue
            seen.add(value)
            if (source := defining_op(value)) is None:
                found.add(value.arg_number)
                continue
            if source.name in (INDEX, EXTRACT) or len(source.regions):
                found.add(None)
            pending += source.operands
        return found

    def evaluate(self, value: ir.Value, order: Sequence[int]) -> Tensor:
        """`value` at every point, in a shape that broadcasts to the loops in `order`."""
        return self.evaluate_on(
            value, lambda n: self.operand(n).aligned(order, self.extents), order
        )

    def evaluate_on(
        self, value: ir.Value, operand: Callable[[int], Tensor], order: Sequence[int] = ()
    ) -> Tensor:
        known: dict[ir.Value, Tensor] = {}

        def of(value: ir.Value) -> Tensor:
            if value not in known:
                known[value] = build(value)
            return known[value]

        def build(value: ir.Value) -> Tensor:
            source = defining_op(value)
            if not self._is_local(value) or (source and source.name == "arith.constant"):
                return self.op[value]
            if source is None:
                return operand(value.arg_number)
            if source.name == INDEX:
                return self._counter(source.attributes["dim"].value, order)
            if source.name == "tensor.dim":
                tensor, axis = source.operands
                return self.op.constant(self.op[tensor].shape[self.op.size(axis)], "int64")
            if source.name == EXTRACT:
                return self._gathered(source, of, order)
            return compute(source, [*map(of, source.operands)])

        for each in self._cone(value):  # In order, so that a long body needs no deep recursion.
            of(each)
        return of(value)

    @cached_property
    def assertions(self) -> list[ir.Value]:
        """What its body asserts, but for what constants alone make true."""
        tests = [each.operands[0] for each in operations(self.body) if each.name == ASSERT]
        return [each for each in tests if None in self.sources(each) or not self._holds(each)]

    def require_no_other_effects(self) -> None:
        inner = descendants(self.op.operation)[1:]
        effects = [x for x in inner if not len(x.results) and not x.name.endswith("yield")]
        if any(each.name != ASSERT or each.block != self.body for each in effects):
            raise NoMatchError
        if self.assertions and not self.is_tested:
            raise NoMatchError

    def _holds(self, test: ir.Value) -> bool:
        known = self.evaluate(test, self.loops).known_value()
        return known is not None and bool(known.all())

    def _cone(self, value: ir.Value) -> list[ir.Value]:
        needed, found = {value}, []
        for operation in reversed(operations(self.body)):
            if results := [each for each in operation.results if each in needed]:
                found += results
                needed.update(
                    operation.operands if operation.name.startswith(("arith.", "math.")) else ()
                )
        return found[::-1]

    def _is_local(self, value: ir.Value) -> bool:
        source = defining_op(value)
        return bool((value.owner if source is None else source.block) == self.body)

    def _counter(self, loop: int, order: Sequence[int]) -> Tensor:
        size = self.extents[loop]
        numbers = (
            self.op.arange(size) if isinstance(size, Size) else self.op.constant(np.arange(size))
        )
        return Indexed.along(numbers, [loop]).aligned(order, self.extents)

    def _gathered(
        self, extract: ir.Operation, of: Callable[[ir.Value], Tensor], order: Sequence[int]
    ) -> Tensor:
        """An axis that one loop runs along, and that moves no other subscript, is taken whole."""
        table, *subscripts = extract.operands
        if self._is_local(table):
            raise NoMatchError
        x, tests = self.op[table], self.assertions
        counters = [defining_op(each, INDEX) for each in subscripts]
        loops = [each.attributes["dim"].value if each else None for each in counters]
        others = [of(each) for each, loop in zip(subscripts, loops, strict=True) if loop is None]
        if any(self._needs(each, extract.result) for each in tests):
            raise NoMatchError
        holds = [*map(of, tests)]
        moving = {loop for each in (*others, *holds) for loop in Indexed.along(each, order).loops}
        whole = {
            axis: loop
            for axis, loop in enumerate(loops)
            if loop is not None
            and loops.count(loop) == 1
            and loop not in moving
            and self.extents[loop] == x.shape[axis]
        }
        picked = [axis for axis in range(x.ndim) if axis not in whole]
        x = transposed(x, [*picked, *whole])
        self.is_tested = True
        rows = picked_rows(x, [of(subscripts[axis]) for axis in picked], holds)
        outer = order[len(order) - (rows.ndim - len(whole)) :]
        return Indexed.along(rows, [*outer, *whole.values()]).aligned(order, self.extents)

    def _needs(self, value: ir.Value, other: ir.Value) -> bool:
        source = defining_op(value) if self._is_local(value) else None
        return value == other or bool(
            source and any(self._needs(x, other) for x in source.operands)
        )

    def _extent(self, loop: int, tensors: Sequence[Tensor]) -> Dim:
        pairs = zip(tensors, self.maps, strict=True)
        sizes = [
            n
            for x, at in pairs
            for n, each in zip(x.shape, at, strict=True)
            if loop_in(each) == loop
        ]
        if not sizes:
            raise NoMatchError
        return agreed(lambda: f"its loop {loop} runs along axes of the sizes {sizes}", *sizes)

    def _fitted(self, x: Tensor, subscripts: Sequence[Index]) -> Tensor:
        shape, is_idle = list(x.shape), -product(self.extents)
        for axis, at in enumerate(subscripts):
            if (loop := loop_in(at)) is not None:
                shape[axis] = self.extents[loop]
            elif all(isinstance(atom, int) for atom in at.terms):
                reach = (step * (self.extents[n] - 1) for n, step in at.terms.items() if step > 0)
                spare = shape[axis] - 1 - at.constant - sum(reach)
                demand(lambda: f"reads past the end of {list(x.shape)}", maximum(spare, is_idle))
        return self.op.borrowed(self.op.conformed(x.ir_value, tuple(shape)))


def loop_in(subscript: Index) -> int | None:
    """The loop that a subscript is, and nothing more."""
    loop = next(iter(subscript.terms), None)
    return loop if isinstance(loop, int) and subscript == Index.variable(loop) else None


def picked_rows(x: Tensor, subscripts: Sequence[Tensor], holds: Sequence[Tensor] = ()) -> Tensor:
    """`x[subscripts]`. The call fails if one is out of range, or unless all of `holds` do."""
    if not subscripts and not holds:
        return x
    sizes, rest = x.shape[: len(subscripts)], x.shape[len(subscripts) :]
    position, tests = subscripts[0] if subscripts else x.builder.constant(0), list(holds)
    for axis, (at, size) in enumerate(zip(subscripts, sizes, strict=True)):
        tests.append((at >= 0) & (at < size))
        position = position * size + at if axis else at
    position = es.Where(reduce(Tensor.__and__, tests), position, product(sizes))
    return es.Gather(reshaped(x, (product(sizes), *rest)), position)
