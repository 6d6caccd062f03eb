"""Kernels that carry a state from each element to the next."""

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.index import Index, as_index
from milliner.dialects.es import ops, shapes
from milliner.dialects.es.values import dtype_of, shape_of
from milliner.dialects.nest import marks
from milliner.dialects.nest.number import Number
from milliner.dialects.nest.scf import emit_loop
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.kernels import nests
from milliner.lowering.kernels.anchor import anchor, never
from milliner.lowering.kernels.kernel import Kernel
from milliner.lowering.kernels.nests import ONLY, Scratch, variable
from milliner.lowering.kernels.scalar_ops import working_type


@anchor(ops.Accumulate)
def accumulate(kernel: Kernel, op: ops.Accumulate) -> None:
    """Floats accumulate in float64, so that a long line stays accurate."""
    shape, dtype = shape_of(op.x), dtype_of(op.x)
    axis, wide = shapes.axis(op.axis, len(shape)), ScalarType.float64 if dtype.is_float else dtype

    def run_along(*line: Index) -> None:
        total = variable(Number.constant(int(op.reduction == "mul"), wide))
        with emit_loop([Index()], [as_index(shape[axis])]) as at:
            point = [*line[:axis], at, *line[axis:]]
            total[ONLY] = total[ONLY].binary(op.reduction, kernel.read(op.x, point).cast(wide))
            kernel.write(point, total[ONLY])

    lines = shapes.reduce(shape, [axis], keepdims=False)
    nests.auto(nests.nest(lines, run_along), shared=len(lines))


@anchor(ops.Suppress, reads_once=never)
def suppress(kernel: Kernel, op: ops.Suppress) -> None:
    """The boxes that a group has kept lie side by side, and each new one meets them in vectors."""
    (count, _), dtype = shape_of(op.boxes), working_type(dtype_of(op.boxes))

    def area(box: list[Number]) -> Number:
        return (box[2] - box[0]) * (box[3] - box[1])

    def overlap(a: list[Number], b: list[Number]) -> Number:
        height, width = (
            (a[n + 2].binary("min", b[n + 2]) - a[n].binary("max", b[n])).binary("max", 0)
            for n in range(2)
        )
        return height * width / (area(a) + area(b) - height * width)

    def run() -> None:
        kept = [Scratch.here([count], dtype) for _ in range(4)]
        total, group = (
            variable(Number.constant(0, ScalarType.int64)),
            variable(Number.constant(0, ScalarType.int64)),
        )
        most, limit = kernel.read(op.most, []).cast(ScalarType.int64), kernel.read(op.overlap, [])
        with emit_loop([Index()], [as_index(count)]) as at:
            own = kernel.read(op.groups, [at]).cast(ScalarType.int64)
            before = own.compare("==", group[ONLY]).select(total[ONLY], 0)
            has_room, hits = (
                before.compare("<", most),
                variable(Number.constant(0, ScalarType.int32)),
            )
            box = [kernel.read(op.boxes, [at, Index(n)]) for n in range(4)]
            end = Index.variable(before.cast(ScalarType.index).value)
            with emit.when(has_room.value):
                with emit_loop([Index()], [end], **{marks.VECTORIZE: ir.UnitAttr.get()}) as other:
                    meets = overlap([side[[other]] for side in kept], box).compare(">", limit)
                    hits[ONLY] = hits[ONLY].binary("max", meets.cast(ScalarType.int32))
                for side, coordinate in zip(kept, box, strict=True):
                    side[[end]] = coordinate
            stays = has_room & hits[ONLY].compare("==", 0)
            total[ONLY], group[ONLY] = before + stays.cast(ScalarType.int64), own
            kernel.write([at], stays)

    nests.auto(nests.nest([], run), shared=0)
