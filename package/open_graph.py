"""A graph of open sizes, as Python calls it. The arrays give the sizes."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from milliner.dialects.errors import MillinerError
from milliner.package.call import CallError, GraphFunction
from milliner.package.converters import ArgumentError, Given, Layout, Sizes, address_of
from milliner.package.formula import Formula, Symbol, symbols_in, value_of
from milliner.package.manifest import Argument, Signature

_BAD_SIZE = 4
_MOST_SUSPECTS = 3
_SURELY_ALLOCATED = 2**24  # Elements of an output.


class OpenGraphFunction(GraphFunction):
    def __init__(
        self, signature: Signature, symbol: Any, library: object, free: Callable[[Any], None] | None
    ) -> None:
        super().__init__(signature, symbol, library)
        self._free = free

    @property
    def _tensors(self) -> list[Argument]:
        return [each for each in self.signature.arguments if each.is_array]

    @cached_property
    def _passed(self) -> dict[str, Symbol]:
        """The sizes that C passes, in order and by their names there."""
        names = (each.name for each in self.signature.arguments if not each.pointers)
        return {name: symbols_in(self.signature.own["sizes"][name])[0] for name in names}

    @cached_property
    def symbols(self) -> list[Symbol]:
        """The sizes that are known when a call begins."""
        return [*self._passed.values()]

    @cached_property
    def _output_axes(self) -> list[tuple[str, list[Formula | None], np.dtype[Any]]]:
        """With each one's name and dtype. None stands for an axis whose size the data decides."""
        known, shapes = {*self.symbols}, self.signature.own["shapes"]
        return [
            (
                each.name,
                [x if {*symbols_in(x)} <= known else None for x in shapes[each.name]],
                each.dtype,
            )
            for each in self.outputs
        ]

    def _run(self, given: Given, *state: Any) -> Any:
        sizes = self._held(given)
        pointers = [convert(given[each], sizes) for each, convert in self._converters]
        layouts: dict[str, Any] = {
            name: ([x if x is None else value_of(x, sizes) for x in axes], dtype)
            for name, axes, dtype in self._output_axes
        }
        shapes = ([size for size in shape if size] for shape, _ in layouts.values())
        is_odd = any(min(x, default=0) < 0 or math.prod(x) > _SURELY_ALLOCATED for x in shapes)
        if is_odd or not state:  # Each token has new sizes, which the library tests far sooner.
            self.check_sizes(sizes)
        outputs: list[Any] = []
        for shape, dtype in layouts.values():
            if None in shape:
                outputs.append([ctypes.c_void_p(), *(ctypes.c_int64() for n in shape if n is None)])
                pointers += map(ctypes.byref, outputs[-1])
            else:
                outputs.append(np.empty(shape, dtype))
                pointers.append(address_of(outputs[-1]))
        passed = {name: sizes[symbol.name] for name, symbol in self._passed.items()}
        if status := self._symbol(*state, *map(ctypes.c_int64, passed.values()), *pointers):
            raise self._refusal(status, given)
        outputs = [self._taken(*pair) for pair in zip(outputs, layouts.values(), strict=True)]
        self._passed_checks(given, passed, layouts)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _held(self, given: Given) -> Sizes:
        """The sizes that do not come from the arrays."""
        return {}

    def _sizes(self, given: Given) -> Sizes:
        sizes = self._held(given)
        for each, convert in self._converters:
            convert(given[each], sizes)
        return sizes

    def _refusal(self, status: int, given: Given) -> MillinerError:
        if status != _BAD_SIZE:
            return CallError(self.name, status)
        try:
            self.check_sizes(sizes := self._sizes(given))
        except ArgumentError as error:
            error.locate(self.name)
            return error
        return CallError(self.name, status, self._misfit(sizes))

    def _check_bounds(self, symbols: Sequence[Symbol], sizes: Sizes) -> None:
        for symbol in symbols:
            value, high = sizes[symbol.name], symbol.high
            if value < symbol.low or (high is not None and value > high):
                bounds = (
                    f"at least {symbol.low}" if high is None else f"from {symbol.low} to {high}"
                )
                raise ArgumentError(f"{symbol.name} must be {bounds}, not {value}")

    def check_sizes(self, sizes: Sizes) -> None:
        """Raise an error that names the sizes, and the node, if they do not fit each other."""
        self._check_bounds(self.symbols, sizes)
        for condition in self.signature.own["conditions"]:
            if value_of(size := condition["size"], sizes) < 0:
                raise ArgumentError(_failure(symbols_in(size), sizes, _place(condition)))

    def _misfit(self, sizes: Sizes) -> str:
        """Why a call that had begun may have ended: in a branch, in a loop or by its data."""
        false, unknown = [], []
        for condition in self.signature.own["later_conditions"]:
            if not {*symbols_in(size := condition["size"])} <= {*self.symbols}:
                unknown.append(condition)
            elif value_of(size, sizes) < 0:
                false.append(condition)
        suspects = [*map(_place, false + unknown)]
        places = suspects[:_MOST_SUSPECTS] + ["another node"] * bool(suspects[_MOST_SUSPECTS:])
        return _failure(self.symbols, sizes, "; or ".join(places) or "the graph")

    def _taken(self, output: Any, layout: Layout) -> Any:
        """An output that the library allocated, as an ordinary array."""
        if isinstance(output, np.ndarray):
            return output
        (address, *measured), (shape, dtype) = output, layout
        try:
            lengths = (each.value for each in measured)
            array = np.empty([next(lengths) if size is None else size for size in shape], dtype)
            ctypes.memmove(address_of(array), address, array.nbytes)
        finally:
            self._free(address)
        return array


def _place(condition: dict[str, str]) -> str:
    return f"{condition['node'] or 'the graph'}: {condition['message']}"


def _failure(symbols: Sequence[Symbol], sizes: Sizes, place: str) -> str:
    listed = " and ".join(f"{x.name} = {sizes[x.name]}" for x in symbols)
    return f"with {listed}, " * bool(listed) + f"the sizes do not fit {place}"
