"""Convolution and pooling."""

import math
from collections.abc import Sequence
from typing import Any

from milliner import es
from milliner.dialects.es import numerics, shapes
from milliner.dialects.size import Dim, exact_quotient, product
from milliner.es import Tensor
from milliner.importing.common import cut, iota, precise
from milliner.importing.windows import (
    Window,
    conv_transposed,
    first_match,
    framed,
    to_last_window,
    window_counts,
    with_bias,
)
from milliner.pytorch.call import Call, converts


def _each(given: int | Sequence[int], rank: int) -> list[int]:
    """One number stands for every spatial axis."""
    listed = [given] if isinstance(given, int) else list(shapes.fixed(given))
    return listed * rank if len(listed) == 1 else listed


@converts("convolution")
def convolution(call: Call, x: Tensor, w: Tensor, bias: Tensor | None, *rest: Any) -> Tensor:
    *steps, is_transposed, extra, group = rest
    strides, pads, dilations, extra = (_each(n, x.ndim - 2) for n in (*steps, extra))
    if not is_transposed:
        return with_bias(es.Conv(x, w, strides, dilations, pads * 2, group), bias)
    how = Window(x.shape[2:], shapes.fixed(w.shape[2:]), strides, dilations)
    full = [size + 2 * pad for size, pad in zip(call.shape[2:], pads, strict=True)]
    return with_bias(conv_transposed(x, w, how, group, full, pads * 2), bias)


class _Pooling(Window):
    """Its `image` has a batch, whether or not the argument does."""

    def __init__(self, call: Call, x: Tensor, steps: Sequence[Any], rounds_up: bool) -> None:
        rank = 3 if "3d" in call.name else 2
        window, strides, pads, dilations = (_each(each, rank) for each in steps)
        self.image = x if x.ndim == rank + 2 else x[None]
        super().__init__(x.shape[-rank:], window, strides or window, dilations)
        self.steps = self.window, self.strides, self.dilations
        self.pads: list[Dim] = [*pads, *pads]
        self.reach = to_last_window(self, self.pads) if rounds_up else self.pads


@converts("max_pool2d_with_indices", "max_pool3d_with_indices")
def max_pool(call: Call, x: Tensor, *rest: Any) -> list[Tensor]:
    how = _Pooling(call, x, rest[:4], rounds_up=rest[4])
    image = framed(how.image, how.reach, numerics.extremes(x.dtype)[0])
    results = [es.MaxPool(image, *how.steps)]
    if call.wants(1):
        places = iota(call.builder, product(how.sizes)).reshape(1, 1, *how.sizes)
        results.append(first_match(results[0], image, framed(places, how.reach, -1), how))
    return [each if each.ndim == x.ndim else each[0] for each in results]


@converts("avg_pool2d", "avg_pool3d")
def average_pool(call: Call, x: Tensor, *rest: Any) -> Tensor:
    *steps, rounds_up, with_pads, divisor = rest
    how = _Pooling(call, x, [*steps, 1], rounds_up)
    total = es.SumPool(framed(precise(how.image), how.reach), *how.steps)
    if divisor or (how.reach == how.pads and with_pads) or set(how.reach) == {0}:
        y = total / (divisor or math.prod(how.window))
    else:
        y = total / window_counts(how, how.pads, total, with_pads)
    return y if y.ndim == x.ndim else y[0]


@converts("_adaptive_avg_pool2d", "_adaptive_avg_pool3d")
def adaptive_average_pool(call: Call, x: Tensor, sizes: Sequence[Dim]) -> Tensor:
    x = precise(x)
    for axis, new in enumerate(sizes, x.ndim - len(sizes)):
        if (width := exact_quotient(old := x.shape[axis], new)) is not None:
            x = es.ReduceMean(
                x.reshape(*x.shape[:axis], new, width, *x.shape[axis + 1 :]), axis + 1
            )
            continue
        ends = [(old * at // new, -(-old * (at + 1) // new)) for at in range(new)]
        parts = [es.ReduceMean(cut(x, axis, a, b - a), axis, keepdims=True) for a, b in ends]
        x = es.Concat(parts, axis)
    return x
