"""A kind of kernel, and a strategy for the scheduler: milliner compile --plugin kernels.py"""

import math

from milliner import es
from milliner.dialects.es.values import shape_of
from milliner.lowering.kernels import nests
from milliner.lowering.kernels.anchor import anchor
from milliner.lowering.scheduling.steps import unroll
from milliner.lowering.scheduling.strategy import Strategy


@anchor(es.Atan)
def atan_by_halving(kernel, op):
    """Three halvings of the angle leave one so small that a short series will do."""

    def element(*point):
        x = kernel.read(op.x, point)
        for _ in range(3):
            x = x / ((x * x + 1).math("sqrt") + 1)
        kernel.write(point, x * (8 - x * x * (8 / 3)))

    nests.auto(nests.nest(shape_of(op.y), element), shared=len(shape_of(op.y)))


AS_WRITTEN = Strategy(
    "as-written",
    applies=lambda group: [
        x for x in group.steps if [x] == group.parts and math.prod(x.extents) < 100
    ],
    cost=lambda nest: 0,
    emit=lambda nest, setting: unroll(*nest.loops),
)
