"""Where, in a graph's function, each formula over open sizes can first be computed."""

from collections.abc import Sequence

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.size import Dim, Size, product, symbols_in
from milliner.dialects.navigate import body, descendants, operations, producer
from milliner.dialects.nest import memrefs, ops

SIZE_OPS = (ops.Bind.NAME, ops.Expect.NAME, ops.OpenSize.NAME)


def has_open_sizes(root: ir.Operation) -> bool:
    return bool(descendants(root, *SIZE_OPS))


class Epochs:
    """The stretches of a block between its runs of `nest.bind`. Each knows more sizes."""

    def __init__(self, block: ir.Block) -> None:
        self.starts: list[ir.Operation] = []
        self._epoch_of: dict[str, int] = {}
        is_new = True
        for child in operations(block):
            if bind := ops.Bind.match(child):
                self._epoch_of[bind.symbol.name] = len(self.starts)
            elif is_new:
                self.starts.append(child)
            is_new = bind is not None

    def first_with(self, size: Dim) -> int:
        return max((self._epoch_of.get(each.name, 0) for each in symbols_in(size)), default=0)


def repeat_entry_tests(graph: ir.Operation, arguments: Sequence[ir.Value]) -> None:
    """Bind the sizes that lead `arguments`, and test them as `graph` does on entry."""
    block = body(graph)
    epochs, given = Epochs(block), dict(zip(block.arguments, arguments, strict=False))
    for child in operations(block):
        bind, test = ops.Bind.match(child), ops.Expect.match(child)
        if (bind and bind.value in given) or (test and not epochs.first_with(test.size)):
            emit.clone(child, given)


def element_count(temp: ops.Temp) -> Dim | None:
    """None if a size is no formula."""
    opened = [producer(size, ops.OpenSize) for size in temp.sizes]
    fixed = (size for size in temp.type.shape if size >= 0)
    return None if None in opened else product([*fixed, *(x.size for x in opened if x)])


def shaped(buffer: ir.Value, shape: Sequence[Dim]) -> ir.Value:
    """A dense view from the start of `buffer`."""
    strides = [product(shape[axis + 1 :]) for axis in range(len(shape))]
    opened = [
        [ops.OpenSize(each).value for each in group if isinstance(each, Size)]
        for group in (shape, strides)
    ]
    fixed = [[x if isinstance(x, int) else None for x in group] for group in (shape, strides)]
    return emit.value(
        "memref.reinterpret_cast",
        memrefs.memref_type(fixed[0], buffer.type.element_type),
        buffer,
        *opened[0],
        *opened[1],
        operandSegmentSizes=ir.DenseI32ArrayAttr.get([1, 0, *map(len, opened)]),
        static_offsets=ir.DenseI64ArrayAttr.get([0]),
        static_sizes=memrefs.static_numbers(fixed[0]),
        static_strides=memrefs.static_numbers(fixed[1]),
    )
