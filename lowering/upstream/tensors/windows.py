"""Convolutions and pools, known by their subscripts and not by their names."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mlir import ir

from milliner.dialects.analysis.index import Index
from milliner.dialects.es.tensor import Tensor
from milliner.dialects.size import Dim, Size, product
from milliner.lowering.framework.scope import es
from milliner.lowering.upstream.tensors.generic import Generic, loop_in
from milliner.lowering.upstream.tensors.views import Along, reshaped, transposed


class Slide(NamedTuple):
    """The subscript `place * stride + tap * dilation` of an `axis`."""

    axis: int
    place: int
    stride: int
    tap: int
    dilation: int


@dataclass
class Factor:
    """A value of the body that depends on one operand, computed on that operand as it lies."""

    x: Tensor
    subscripts: list[Index]

    @staticmethod
    def of(generic: Generic, value: ir.Value) -> Factor | None:
        varying = {n for n in generic.sources(value) if n is None or generic.maps[n]}
        if len(varying) != 1 or (number := varying.pop()) is None:
            return None
        x = generic.evaluate_on(value, generic.tensors.__getitem__)
        return Factor(x, generic.maps[number])

    @property
    def axes(self) -> dict[int, int]:
        """The axis of each loop that has one to itself."""
        loops = map(loop_in, self.subscripts)
        return {loop: axis for axis, loop in enumerate(loops) if loop is not None}

    def slides(self, reduced: Sequence[int]) -> list[Slide]:
        """None of them, unless every other subscript is a loop, and no loop comes twice."""
        found = []
        for axis, at in enumerate(self.subscripts):
            terms = sorted(at.terms.items(), key=lambda term: term[0] in reduced)
            kinds = [
                isinstance(loop, int) and step > 0 and 1 + (loop in reduced) for loop, step in terms
            ]
            if kinds == [1, 2] and not at.constant:
                found.append(Slide(axis, *terms[0], *terms[1]))
        loops = [loop for at in self.subscripts for loop in at.variables()]
        is_plain = len(self.axes) + len(found) == len(self.subscripts)
        return found if is_plain and len(set(loops)) == len(loops) else []


def convolution(
    generic: Generic, a: ir.Value, b: ir.Value, finish: Callable[[Tensor], Tensor]
) -> Along | None:
    """The sums of `a * b`, if one slides over the other. `finish` has the last word on each."""
    if all(len(at.terms) < 2 for each in generic.maps for at in each):
        return None
    x, w, reduced = Factor.of(generic, a), Factor.of(generic, b), generic.reduced
    if x is None or w is None:
        return None
    x, w = (x, w) if x.slides(reduced) else (w, x)
    slides = x.slides(reduced)
    taps, places = [each.tap for each in slides], [each.place for each in slides]
    batch = [loop for loop in x.axes if loop not in w.axes]
    groups = [loop for loop in x.axes if loop in w.axes and loop not in reduced]
    channels = [loop for loop in x.axes if loop in w.axes and loop in reduced]
    filters = [loop for loop in w.axes if loop not in x.axes and loop not in taps]
    if (
        not slides
        or len(w.axes) < len(w.subscripts)
        or not {*taps} <= {*w.axes}
        or {*places} & {*w.axes}
        or {*reduced} != {*channels, *taps}
        or not _are_fixed(generic, *groups, *channels, *filters, *taps)
    ):
        return None
    image = _image(generic, x, batch, [*groups, *channels], slides)
    weights = transposed(w.x, [w.axes[loop] for loop in (*groups, *filters, *channels, *taps)])
    shape = _size(generic, *groups, *filters), _size(generic, *channels), *_sizes(generic, taps)
    y = es.Conv(
        finish(image),
        finish(reshaped(weights, shape)),
        [each.stride for each in slides],
        [each.dilation for each in slides],
        group=_size(generic, *groups),
    )
    return _result(generic, y, [*batch, *groups, *filters], places)


def pool(generic: Generic, term: ir.Value, function: Callable[..., Tensor]) -> Along | None:
    if all(len(at.terms) < 2 for each in generic.maps for at in each):
        return None
    x = Factor.of(generic, term)
    slides = x.slides(generic.reduced) if x else []
    taps = [each.tap for each in slides]
    if not x or not slides or {*taps} != {*generic.reduced} or not _are_fixed(generic, *taps):
        return None
    batch, channels = [*x.axes][:1], [*x.axes][1:]
    y = function(
        _image(generic, x, batch, channels, slides),
        _sizes(generic, taps),
        [each.stride for each in slides],
        [each.dilation for each in slides],
    )
    return _result(generic, y, [*batch, *channels], [each.place for each in slides])


def _image(
    generic: Generic, x: Factor, batch: list[int], channels: list[int], slides: list[Slide]
) -> Tensor:
    spatial = [each.axis for each in slides]
    moved = transposed(x.x, [*(x.axes[loop] for loop in (*batch, *channels)), *spatial])
    sizes = (x.x.shape[axis] for axis in spatial)
    return reshaped(moved, (_size(generic, *batch), _size(generic, *channels), *sizes))


def _result(generic: Generic, y: Tensor, leading: list[int], places: list[int]) -> Along:
    """The loops may stop before the window reaches the end."""
    if y.shape[2:] != (wanted := tuple(_sizes(generic, places))):
        y = es.Slice(y, [0] * y.ndim, [*y.shape[:2], *wanted], [1] * y.ndim)
    order = [*leading, *places]
    return Along(reshaped(y, _sizes(generic, order)), order)


def _sizes(generic: Generic, loops: Sequence[int]) -> list[Dim]:
    return [generic.extents[loop] for loop in loops]


def _size(generic: Generic, *loops: int) -> Dim:
    return product(_sizes(generic, loops))


def _are_fixed(generic: Generic, *loops: int) -> bool:
    return not any(isinstance(size, Size) or size == 0 for size in _sizes(generic, loops))
