"""Convolution and pooling."""

import math

from milliner import es
from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.es import numerics, shapes
from milliner.dialects.size import (
    Dim,
    maximum,
    product,
)
from milliner.es import Tensor
from milliner.importing.common import (
    filled,
    iota,
    padded_along,
    positions,
    precise,
    with_rank,
)
from milliner.importing.windows import (
    Window,
    conv_transposed,
    first_match,
    framed,
    to_last_window,
    window_counts,
    with_bias,
)
from milliner.onnx.node import Node, converts


class _Window(Window):
    """The attributes that these operators share, with one entry for each spatial axis."""

    def __init__(self, node: Node, window: shapes.Shape = ()) -> None:
        self.sizes = with_rank(node[0], 3).shape[2:]
        if (rank := len(self.sizes)) > 3:
            raise UnsupportedError("an image has at most 3 spatial axes")
        self.window = shapes.fixed(node.attribute("kernel_shape") or window)
        if window and shapes.fixed(window) != self.window:
            raise InputError(f"'kernel_shape' is not that of the weights, {list(window)}")
        self.strides = node.attribute("strides") or [1] * rank
        self.dilations = node.attribute("dilations") or [1] * rank
        self.pads = node.attribute("pads") or [0, 0] * rank
        self.mode = node.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
        if self.mode != "NOTSET":
            self.pads = [0, 0] * rank
        steps = self.window, self.strides, self.dilations
        if len(self.pads) != 2 * rank or any(len(each) != rank or min(each) < 1 for each in steps):
            raise InputError(f"the window, its steps or its pads do not fit {rank} spatial axes")

    def split(self, totals: list[Dim]) -> list[Dim]:
        """Begins, then ends. A negative total lengthens the output, at its end."""
        begins = [maximum(x // 2 if self.mode == "SAME_UPPER" else x - x // 2, 0) for x in totals]
        return begins + [total - begin for total, begin in zip(totals, begins, strict=True)]

    def padding(self) -> list[Dim]:
        if not self.mode.startswith("SAME"):
            return list(self.pads)
        return self.split([maximum(span - 1 - (n - 1) % step, 0) for n, span, step in self.axes()])


@converts("Conv")
def conv(node: Node) -> Tensor:
    return with_bias(convolved(node, node[0], node[1]), node.optional(2))


def convolved(node: Node, x: Tensor, w: Tensor) -> Tensor:
    """`x` has the shape of the node's first input."""
    how = _Window(node, with_rank(w, 3).shape[2:])
    if not shapes.is_fixed(pads := how.padding()):
        x, pads = framed(x, pads), []
    return es.Conv(x, w, how.strides, how.dilations, shapes.fixed(pads), node.attribute("group"))


@converts("ConvTranspose")
def conv_transpose(node: Node) -> Tensor:
    x, w = node[0], with_rank(node[1], node[0].ndim, node[0].ndim)
    how, rank = _Window(node, w.shape[2:]), x.ndim - 2
    extra, wanted = node.attribute("output_padding") or [0] * rank, node.attribute("output_shape")
    if how.mode.startswith("SAME") and not wanted:
        wanted = [size * step for size, _, step in how.axes()]
    if len(extra) != rank or (wanted and len(wanted) < rank):
        raise InputError(f"the output's shape or padding does not fit {rank} spatial axes")
    full = [(n - 1) * step + span + e for (n, span, step), e in zip(how.axes(), extra, strict=True)]
    pads = how.pads
    if wanted:
        totals = [size - kept for size, kept in zip(full, wanted[-rank:], strict=True)]
        pads = how.split(totals)
    y = conv_transposed(x, w, how, node.attribute("group"), full, pads)
    return with_bias(y, node.optional(2))


@converts("MaxPool", "AveragePool", "LpPool")
def pool(node: Node) -> Tensor | list[Tensor]:
    x, how = node[0], _Window(node)
    pads = how.padding()
    rounds_up = node.attribute("ceil_mode") and how.mode == "NOTSET"
    reach = to_last_window(how, pads) if rounds_up else pads

    def padded(x: Tensor, value: float = 0) -> Tensor:
        return framed(x, reach, value)

    steps = how.window, how.strides, how.dilations
    if node.op_type == "MaxPool":
        by_columns = node.attribute("storage_order")
        image = padded(x, numerics.extremes(x.dtype)[0])
        peaks = es.MaxPool(image, *steps)
        if node.output_count == 1:
            return peaks
        pixels = product(how.sizes)
        places = iota(x.builder, pixels)
        places = places.reshape(how.sizes[::-1]).T if by_columns else places.reshape(how.sizes)
        found = first_match(peaks, image, padded(places[None, None], -1), how)
        return [peaks, found + (positions(x, 0) * x.shape[1] + positions(x, 1)) * pixels]
    if node.op_type == "LpPool":
        p = node.attribute("p")
        return _root(es.SumPool(padded(abs(precise(x)) ** p), *steps), p).astype(x.dtype)
    with_pads = node.attribute("count_include_pad")
    if with_pads and reach != pads and max(how.dilations) > 1:
        raise UnsupportedError(
            "ONNX and its runtimes disagree on count_include_pad with ceil_mode and dilations"
        )
    total = es.SumPool(padded(precise(x)), *steps)
    if (reach == pads and with_pads) or set(reach) == {0}:
        return (total / math.prod(how.window)).astype(x.dtype)
    return (total / window_counts(how, pads, total, with_pads)).astype(x.dtype)


@converts("MaxUnpool")
def max_unpool(node: Node) -> Tensor:
    x, how = node[0], _Window(node)
    ends = zip(how.axes(), how.pads, how.pads[len(how.sizes) :], strict=False)
    sizes = [(n - 1) * step + span - begin - end for (n, span, step), begin, end in ends]
    given = [] if node.optional(2) is None else node.dims("output_shape", 2)
    shape = shapes.checked(given or (*x.shape[:2], *sizes))
    return es.Scatter(filled(x, (product(shape),)), node[1], x).reshape(shape)


def _root(x: Tensor, degree: float) -> Tensor:
    if degree <= 0:
        raise InputError(f"'p' must be positive, not {degree}")
    return x ** (1 / degree)


@converts("GlobalLpPool")
def global_lp_pool(node: Node) -> Tensor:
    x, p = with_rank(node[0], 2), node.attribute("p")
    total = es.ReduceSum(abs(precise(x)) ** p, range(2, x.ndim), keepdims=True)
    return _root(total, p).astype(x.dtype)


@converts("LRN")
def local_response_normalization(node: Node) -> Tensor:
    x, size = precise(with_rank(node[0], 2)), node.attribute("size")
    squares = (x * x).reshape(x.shape[0], 1, x.shape[1], product(x.shape[2:]))
    total = es.SumPool(padded_along(squares, 2, (size - 1) // 2, size // 2), (size, 1))
    base = node.attribute("bias") + node.attribute("alpha") / size * total.reshape(x.shape)
    return (x / es.Pow(base, node.attribute("beta"))).astype(node[0].dtype)
