"""PyTorch's symbols as open sizes."""

from collections.abc import Mapping
from typing import Any, cast

import torch

from milliner.dialects.es import shapes
from milliner.dialects.es.draft import typical_size
from milliner.dialects.size import Dim, Size, named
from milliner.es import GraphBuilder, Tensor
from milliner.pytorch.formulas import Truth, read_formula

Limits = tuple[int, int | None]


def limits_of(size: torch.SymInt) -> Limits:
    """What PyTorch knows of its least and greatest values."""
    known, most = size.node.shape_env.bound_sympy(size.node.expr), shapes.MAX_ELEMENTS
    return int(max(known.lower, -most)), int(known.upper) if known.upper < most else None


class Sizes:
    """The formula for each symbol of one graph."""

    def __init__(self, builder: GraphBuilder) -> None:
        self._builder, self._known = builder, dict[str, Dim]()
        self._derived: list[tuple[Any, Dim]] = []

    def value(self, traced: Any) -> Dim | Truth:
        if isinstance(traced, int):
            return traced
        return read_formula(str(traced.node.expr), self._known.get)

    def size(self, traced: Any) -> Dim:
        return cast(Dim, self.value(traced))

    def is_new(self, traced: Any) -> bool:
        """Whether it is one symbol, which has no formula yet."""
        is_symbol = isinstance(traced, torch.SymInt) and traced.node.expr.is_Symbol
        return is_symbol and str(traced.node.expr) not in self._known

    def define(self, traced: Any, size: Dim) -> None:
        if self.is_new(traced):
            self._known[str(traced.node.expr)] = size

    def axes(self, owner: str, example: torch.Tensor, chosen: Mapping[str, Dim] = {}) -> list[Dim]:
        """The shape of an input. `chosen` has the sizes for some of PyTorch's formulas."""
        shape: list[Dim] = []
        for axis, traced in enumerate(example.shape):
            if not isinstance(traced, torch.SymInt) or traced.node.expr.is_Integer:
                shape.append(int(traced))
                continue
            if (text := str(traced.node.expr)) not in self._known:
                usual = typical_size(axis, example.ndim)
                own = chosen.get(text, named(f"{owner}_{axis}", *limits_of(traced), usual))
                self._known[text] = own
                if not traced.node.expr.is_Symbol:
                    self._derived.append((traced.node.expr, own))
            shape.append(self._known[text])
        return shape

    def solve(self) -> None:
        """Define each symbol that the inputs have only in a formula, such as `2 * n + 1`."""
        for formula, size in self._derived:
            offset, term = formula.as_coeff_Add()
            factor, symbol = term.as_coeff_Mul()
            if symbol.is_Symbol and factor.is_Integer:
                self._known.setdefault(str(symbol), (size - int(offset)) // int(factor))

    def measure(self, traced: torch.SymInt, x: Tensor) -> None:
        """The data decides a new symbol: it is the integer in `x`."""
        if (known := x.known_value()) is not None:
            self.define(traced, int(known.item()))
        elif self.is_new(traced):
            self.define(traced, self._builder.measure(x, "item", *limits_of(traced)))

    def count(self, x: Tensor, most: Dim) -> Dim:
        high = None if isinstance(most, Size) else most
        return 0 if high == 0 else self._builder.measure(x, "count", 0, high)
