"""A graph with open sizes, as Python calls it. The library itself says what the sizes allow."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from milliner.package.call import CallError, GraphFunction
from milliner.package.converters import ArgumentError, Sizes, address_of, converter
from milliner.package.manifest import Signature

_BAD_SIZE = 4
_MOST_PLANS = 1024


class SizeError(CallError, ArgumentError):
    """The arrays fit the signature, but some node cannot take their sizes."""


class _Plan(NamedTuple):
    """What all the calls with the same shapes have in common."""

    sizes: list[ctypes.c_int64]
    layouts: list[tuple[tuple[int, ...], np.dtype[Any]]]  # Of the outputs; -1 where data decides.


class OpenGraphFunction(GraphFunction):
    """Takes the sizes from the inputs. `symbol` is the graph's `_explain` function."""

    def __init__(
        self, signature: Signature, symbol: Any, library: object, shapes: Any, free: Any
    ) -> None:
        super().__init__(signature, symbol, library)
        self._shapes, self._free = shapes, free
        self._sizes = [each for each in signature.arguments if not each.pointers]
        self._allocates = any(each.pointers == 2 for each in signature.arguments)
        self._plans: dict[tuple[Any, ...], _Plan] = {}
        if shapes is not None:
            shapes.restype = ctypes.c_int32

    @cached_property
    def _count(self) -> int:
        return len(self.inputs)

    def __call__(self, /, *values: Any, **named: Any) -> Any:
        if named or len(values) != self._count:
            values = self._bind(self.inputs, values, named)
        key = tuple(map(_kind_of, values))
        if (plan := self._plans.get(key)) is None:
            plan, values = self._new_plan(values)
            if None not in key:
                if len(self._plans) >= _MOST_PLANS:
                    self._plans.clear()
                self._plans[key] = plan
        if self._allocates:
            outputs = self._call_allocating(plan, values)
        else:
            outputs = [np.empty(shape, dtype) for shape, dtype in plan.layouts]
            self._call(plan.sizes, [*map(address_of, values), *map(address_of, outputs)])
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _new_plan(self, values: Sequence[Any]) -> tuple[_Plan, tuple[Any, ...]]:
        """Check the arguments. They come back as arrays."""
        found = Sizes()
        try:
            for argument, value in zip(self.inputs, values, strict=True):
                converter(argument)(value, found)
        except ArgumentError as error:
            error.locate(self.name)
            raise
        sizes = [ctypes.c_int64(found[each.name]) for each in self._sizes]
        if self._shapes is None:
            shapes = [each.shape for each in self.outputs]
        else:
            lists = [(ctypes.c_int64 * len(each.shape))() for each in self.outputs]
            if status := self._shapes(*sizes, *lists):
                # The graph makes the same tests before it touches an array, and says which failed.
                self._call(sizes, [None] * (len(self.signature.arguments) - len(sizes)))
                raise CallError(self.name, status)
            shapes = [tuple(each) for each in lists]
        pairs = zip(shapes, self.outputs, strict=True)
        layouts = [(tuple(map(int, shape)), each.dtype) for shape, each in pairs]
        return _Plan(sizes, layouts), tuple(map(np.asarray, values))

    def _call(self, sizes: Sequence[ctypes.c_int64], pointers: Sequence[Any]) -> None:
        reason = ctypes.c_char_p()
        if not (status := self._symbol(*sizes, *pointers, ctypes.byref(reason))):
            return
        if status != _BAD_SIZE:
            raise CallError(self.name, status)
        pairs = zip(self._sizes, sizes, strict=True)
        given = ", ".join(f"{each.source_name} = {size.value}" for each, size in pairs)
        why = (reason.value or b"").decode(errors="replace")
        raise SizeError(
            self.name, status, f"the sizes do not fit{f' ({given})' * bool(given)}: {why}"
        )

    def _call_allocating(self, plan: _Plan, values: Sequence[Any]) -> list[NDArray[Any]]:
        pointers: list[Any] = [*map(address_of, values)]
        results: list[Callable[[], NDArray[Any]]] = []
        addresses = []
        for argument, (shape, dtype) in zip(self.outputs, plan.layouts, strict=True):
            if argument.pointers == 2:
                addresses.append(address := ctypes.c_void_p())
                lengths = [ctypes.c_int64(size) for size in shape]
                pointers += map(ctypes.byref, [address, *(x for x in lengths if x.value < 0)])
                results.append(partial(_copied, address, lengths, dtype))
            else:
                pointers.append(address_of(array := np.empty(shape, dtype)))
                results.append(partial(np.asarray, array))
        try:
            self._call(plan.sizes, pointers)
            return [result() for result in results]
        finally:
            for address in addresses:
                self._free(address)


def _kind_of(value: Any) -> tuple[Any, ...] | None:
    """All that the checks of an argument depend on, if it is an ordinary array."""
    if type(value) is np.ndarray and (flags := value.flags).c_contiguous and flags.aligned:
        return value.shape, value.dtype
    return None


def _copied(
    address: ctypes.c_void_p, lengths: Sequence[ctypes.c_int64], dtype: np.dtype[Any]
) -> NDArray[Any]:
    array = np.empty([each.value for each in lengths], dtype)
    ctypes.memmove(address_of(array), address, array.nbytes)
    return array
