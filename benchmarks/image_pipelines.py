"""Pipelines on images, each stated once as formulas and built for both Milliner and Halide."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import halide as hl
import numpy as np

import milliner as acc

Image = Callable[..., Any]  # From subscripts, slowest first, to a value.


class Nests:
    """Each stage is a plain nest that fills a TEMP array."""

    min, max = staticmethod(acc.min), staticmethod(acc.max)

    def __init__(self) -> None:
        self.nests: list[acc.Nest] = []
        self.args: list[acc.Array] = []

    def input(self, *shape: int) -> Image:
        self.args.append(array := acc.Array(acc.Role.INPUT, "image", shape=shape))
        return lambda *at: array[at]

    def stage(self, name: str, shape: tuple[int, ...], formula: Image, last: bool = False) -> Image:
        array = acc.Array(acc.Role.OUTPUT if last else acc.Role.TEMP, name, shape=shape)
        self.args += [array] * last
        self.nests.append(nest := acc.Nest(shape))
        nest.variable, at = name, nest.get_indices()
        nest.iteration_logic(lambda: array.__setitem__(at, formula(*at)))
        return lambda *at: array[at]


class Funcs:
    """Each stage is a `Func`, whose bounds Halide infers."""

    min, max = staticmethod(hl.min), staticmethod(hl.max)

    def input(self, *shape: int) -> Image:
        self.image = hl.ImageParam(hl.Float(32), len(shape), "image")
        self.image.set_estimates([(0, size) for size in reversed(shape)])
        return lambda *at: self.image[at[::-1]]

    def stage(self, name: str, shape: tuple[int, ...], formula: Image, last: bool = False) -> Image:
        func, at = hl.Func(name), tuple(hl.Var(letter) for letter in "cyx"[-len(shape) :])
        func[at[::-1]] = formula(*at)
        if last:
            func.set_estimates([(0, size) for size in reversed(shape)])
            self.output = func
        return lambda *at: func[at[::-1]]


def _weighted(terms: list[tuple[float, Any]]) -> Any:
    first, *rest = (
        value if weight == 1 else value * float(np.float32(weight)) for weight, value in terms
    )
    return sum(rest, first)


def _gray(b: Any, height: int, width: int) -> tuple[Image, Image]:
    rgb = b.input(3, height, width)
    weights = list(enumerate((0.299, 0.587, 0.114)))
    return rgb, b.stage(
        "gray", (height, width), lambda y, x: _weighted([(w, rgb(c, y, x)) for c, w in weights])
    )


def blur(b: Any, height: int, width: int) -> None:
    image, third = b.input(height + 2, width + 2), float(np.float32(1 / 3))
    across = b.stage(
        "across",
        (height + 2, width),
        lambda y, x: (image(y, x) + image(y, x + 1) + image(y, x + 2)) * third,
    )
    b.stage(
        "down",
        (height, width),
        lambda y, x: (across(y, x) + across(y + 1, x) + across(y + 2, x)) * third,
        last=True,
    )


def unsharp(b: Any, height: int, width: int) -> None:
    """A Gaussian of seven taps, with the image's edges repeated."""
    rgb, gray = _gray(b, height, width)
    shape = height, width
    taps = [(np.exp(-(n**2) / 4.5) / np.sqrt(4.5 * np.pi), n) for n in range(-3, 4)]

    def clamp(at: Any, size: int) -> Any:
        return b.min(b.max(at, 0), size - 1)

    down = b.stage(
        "down", shape, lambda y, x: _weighted([(w, gray(clamp(y + n, height), x)) for w, n in taps])
    )
    soft = b.stage(
        "soft", shape, lambda y, x: _weighted([(w, down(y, clamp(x + n, width))) for w, n in taps])
    )
    sharp = b.stage("sharp", shape, lambda y, x: 2 * gray(y, x) - soft(y, x))
    ratio = b.stage("ratio", shape, lambda y, x: sharp(y, x) / gray(y, x))
    b.stage("result", (3, *shape), lambda c, y, x: ratio(y, x) * rgb(c, y, x), last=True)


def harris(b: Any, height: int, width: int) -> None:
    _, gray = _gray(b, height + 4, width + 4)
    wide, shape = (height + 2, width + 2), (height, width)
    sobel = [(side * w / 12, 1 + side, n) for side in (-1, 1) for n, w in enumerate((1, 2, 1))]
    dy = b.stage("dy", wide, lambda y, x: _weighted([(w, gray(y + m, x + n)) for w, m, n in sobel]))
    dx = b.stage("dx", wide, lambda y, x: _weighted([(w, gray(y + n, x + m)) for w, m, n in sobel]))

    def moment(name: str, first: Image, second: Image) -> Image:
        product = b.stage(name, wide, lambda y, x: first(y, x) * second(y, x))
        window = [(m, n) for m in range(3) for n in range(3)]
        return b.stage(
            f"sum_{name}",
            shape,
            lambda y, x: _weighted([(1, product(y + m, x + n)) for m, n in window]),
        )

    xx, yy, xy = moment("xx", dx, dx), moment("yy", dy, dy), moment("xy", dx, dy)
    det = b.stage("det", shape, lambda y, x: xx(y, x) * yy(y, x) - xy(y, x) * xy(y, x))
    trace = b.stage("trace", shape, lambda y, x: xx(y, x) + yy(y, x))
    share = float(np.float32(0.04))
    b.stage("corners", shape, lambda y, x: det(y, x) - trace(y, x) * trace(y, x) * share, last=True)


def opening(b: Any, height: int, width: int) -> None:
    """The least over a square of five, and then the greatest."""
    image = b.input(height + 8, width + 8)
    height, width = height + 8, width + 8
    for number, (pick, dy, dx) in enumerate(
        [(b.min, 0, 1), (b.min, 1, 0), (b.max, 0, 1), (b.max, 1, 0)]
    ):
        height, width = height - 4 * dy, width - 4 * dx

        def formula(y: Any, x: Any, image: Image = image, how: Any = (pick, dy, dx)) -> Any:
            pick, dy, dx = how
            return reduce(pick, (image(y + n * dy, x + n * dx) for n in range(5)))

        image = b.stage(f"pass{number}", (height, width), formula, last=number == 3)


def pyramid(b: Any, height: int, width: int) -> None:
    """Two levels down a Gaussian pyramid."""
    taps = [(w / 16, n) for n, w in enumerate((1, 4, 6, 4, 1))]
    height, width = height + 9, width + 9
    image = b.input(height, width)
    for level in range(2):
        height = (height - 3) // 2
        down = b.stage(
            f"down{level}",
            (height, width),
            lambda y, x, f=image: _weighted([(w, f(2 * y + n, x)) for w, n in taps]),
        )
        width = (width - 3) // 2
        image = b.stage(
            f"level{level}",
            (height, width),
            lambda y, x, f=down: _weighted([(w, f(y, 2 * x + n)) for w, n in taps]),
            last=level == 1,
        )


PIPELINES = {each.__name__: each for each in (blur, unsharp, harris, opening, pyramid)}
