"""A graph of open sizes, as Python calls it. The arrays give the sizes."""

import ctypes
import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from milliner.dialects.errors import MillinerError
from milliner.dialects.size import Dim, Symbol, evaluate, from_text, symbols_in
from milliner.package.call import CallError, GraphFunction, remember
from milliner.package.converters import (
    ArgumentError,
    Converter,
    Sizes,
    address_of,
    at_sizes,
    converter,
)
from milliner.package.manifest import Argument, Signature

_BAD_SIZE = 4
_MOST_SUSPECTS = 3
_SURELY_ALLOCATED = 2**24  # Elements of an output.


class _Plan(NamedTuple):
    """What is the same for all calls with inputs of the same shapes."""

    sizes: Sizes
    passed: list[ctypes.c_int64]
    converters: list[Converter]
    layouts: list[tuple[list[int | None], np.dtype[Any]]]  # None where the data decides.


class OpenGraphFunction(GraphFunction):
    def __init__(
        self, signature: Signature, symbol: Any, library: object, free: Callable[[Any], None] | None
    ) -> None:
        super().__init__(signature, symbol, library)
        self._free = free
        self._plans: dict[object, _Plan] = {}

    @property
    def _tensors(self) -> list[Argument]:
        return [each for each in self.signature.arguments if each.is_array]

    @cached_property
    def _passed(self) -> list[Symbol]:
        """The sizes that C passes, in order."""
        given = (each.name for each in self.signature.arguments if not each.pointers)
        return symbols_in(*(from_text(self.signature.own["sizes"][name]) for name in given))

    @cached_property
    def symbols(self) -> list[Symbol]:
        """The sizes that are known when a call begins."""
        return self._passed

    def __call__(self, /, *values: Any, **named: Any) -> Any:
        return self._call(values, named)

    def _call(
        self, values: tuple[Any, ...], named: dict[str, Any], held: object = (), state: Any = None
    ) -> Any:
        """`held` stands for the sizes in `state` that the shapes depend on."""
        if named or len(values) != len(self.inputs):
            values = self._bind(self.inputs, values, named)
        key = held, *[getattr(value, "shape", None) for value in values]
        try:
            if (plan := self._plans.get(key)) is None:
                remember(self._plans, key, plan := self._plan_for(values, state))
            pointers = [convert(value, {}) for convert, value in zip(plan.converters, values)]  # noqa: B905
        except ArgumentError as error:
            error.locate(self.name)
            raise
        outputs: list[Any] = []
        for shape, dtype in plan.layouts:
            if None in shape:
                outputs.append([ctypes.c_void_p(), *(ctypes.c_int64() for n in shape if n is None)])
                pointers += map(ctypes.byref, outputs[-1])
            else:
                outputs.append(np.empty(shape, dtype))
                pointers.append(address_of(outputs[-1]))
        leading = plan.passed if state is None else (state._pointer, *plan.passed)
        if status := self._symbol(*leading, *pointers):
            raise self._refuse(status, plan.sizes | self._held(state))
        if self._free:
            outputs = [self._taken(*pair) for pair in zip(outputs, plan.layouts, strict=True)]
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _held(self, state: Any) -> Sizes:
        return {}

    def _refuse(self, status: int, sizes: Sizes) -> MillinerError:
        if status != _BAD_SIZE:
            return CallError(self.name, status)
        try:
            self.check_sizes(sizes)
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
            if value_of(size := from_text(condition["size"]), sizes) < 0:
                raise ArgumentError(_failure(symbols_in(size), sizes, _place(condition)))

    def _misfit(self, sizes: Sizes) -> str:
        """Why a call that had begun may have ended: in a branch, in a loop or by its data."""
        false, unknown = [], []
        for condition in self.signature.own["later_conditions"]:
            if not {*symbols_in(size := from_text(condition["size"]))} <= {*self.symbols}:
                unknown.append(condition)
            elif value_of(size, sizes) < 0:
                false.append(condition)
        suspects = [*map(_place, false + unknown)]
        places = suspects[:_MOST_SUSPECTS] + ["another node"] * bool(suspects[_MOST_SUSPECTS:])
        return _failure(self.symbols, sizes, "; or ".join(places) or "the graph")

    def shape_of(self, argument: Argument, sizes: Sizes) -> list[int | None]:
        """None stands for an axis whose size the data decides."""
        axes = (
            from_text(x) if isinstance(x, str) else x
            for x in self.signature.own["shapes"][argument.name]
        )
        return [value_of(x, sizes) if {*symbols_in(x)} <= {*self.symbols} else None for x in axes]

    def _plan_for(self, values: Sequence[Any], state: Any) -> _Plan:
        sizes = self._held(state)
        for argument, value in zip(self.inputs, values, strict=True):
            converter(argument)(value, sizes)
        layouts = [(self.shape_of(argument, sizes), argument.dtype) for argument in self.outputs]
        shapes = ([size for size in shape if size] for shape, _ in layouts)
        is_odd = any(min(x, default=0) < 0 or math.prod(x) > _SURELY_ALLOCATED for x in shapes)
        if is_odd or state is None:  # Each token has new sizes, which the library tests far sooner.
            self.check_sizes(sizes)
        return _Plan(
            sizes,
            [ctypes.c_int64(sizes[symbol.name]) for symbol in self._passed],
            [converter(at_sizes(argument, sizes)) for argument in self.inputs],
            layouts,
        )

    def _taken(self, output: Any, layout: tuple[list[int | None], np.dtype[Any]]) -> NDArray[Any]:
        """An output that the library allocated, as an ordinary array."""
        if isinstance(output, np.ndarray):
            return output
        assert self._free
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


def value_of(size: Dim, sizes: Sizes) -> int:
    return int(evaluate(size, lambda symbol: sizes[symbol.name]))
