"""A graph that carries a state from call to call, and that state, as Python sees them."""

from __future__ import annotations

import ctypes
import mmap
import operator
import threading
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from milliner.dialects.errors import MillinerError
from milliner.package.call import CallError
from milliner.package.converters import ArgumentError, Given, Layout, Sizes, address_of
from milliner.package.formula import Symbol, symbols_in, value_of
from milliner.package.manifest import Signature, dtype_named
from milliner.package.open_graph import OpenGraphFunction

if TYPE_CHECKING:
    from numpy.typing import NDArray

_OUT_OF_MEMORY, _STATE_FULL = 2, 5


class State:
    """What `new_state` returns. Each call that takes it moves it on; one at a time may do so."""

    def __init__(self, function: StatefulFunction, sizes: Sizes) -> None:
        self._function, self._sizes, self._key = function, sizes, tuple(sizes.values())
        self._lock = threading.Lock()
        given = [*map(ctypes.c_int64, self._key)]
        if (count := function.helpers["bytes"](*given)) < 0:
            raise ArgumentError(f"a state of {_listed(sizes)} is too large", function.name)
        try:  # NumPy would ask for huge pages, and so touch far more than is in use.
            pages = mmap.mmap(-1, count, access=mmap.ACCESS_COPY)
        except (OSError, OverflowError):
            raise CallError(function.name, _OUT_OF_MEMORY) from None
        self._memory = np.frombuffer(pages, np.uint8)
        self._pointer = ctypes.c_void_p(address_of(self._memory).value)
        self._handle = self._key, self._pointer.value  # For the C extension.
        function.helpers["init"](self._pointer, *given)

    @property
    def length(self) -> int:
        """How far it has grown. It stays 0 if no part grows."""
        length: int = self._function.helpers["length"](self._pointer)
        return length

    @property
    def capacity(self) -> int | None:
        """The greatest length, or None if no part grows."""
        return self._key[-1] if self._function.length_name else None

    def rewind(self, length: int) -> None:
        """Go back to an earlier length. Only 0 will do, unless every part is appended to."""
        function, length = self._function, _whole(length, "a length")
        fits = 0 <= length <= self.length
        if not fits or function.helpers["rewind"](self._pointer, ctypes.c_int64(length)):
            reason = f"its length is {self.length}"
            if not function.description["rewinds"]:
                reason = "each call overwrites a part of it, so it can only be reset"
            raise ArgumentError(f"cannot rewind the state to {length}: {reason}", function.name)

    def reset(self) -> None:
        """Make it as it was when new."""
        self.rewind(0)

    def copy(self) -> State:
        """A state that goes on from here on its own. Only what is in use is copied."""
        other = State(self._function, self._sizes)
        other.assign(self._parts(self.length))
        return other

    __copy__ = copy

    def __deepcopy__(self, _memo: object) -> State:
        return self.copy()

    def arrays(self) -> dict[str, NDArray[Any]]:
        """A copy of each part, under the name of its input."""
        return {name: part.copy() for name, part in self._parts(self.length).items()}

    def assign(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """The reverse of `arrays`. A part that is left out keeps its elements."""
        function, axes = self._function, self._function.growing_axes
        lengths = {
            n
            for name, axis in axes.items()
            for n in (np.shape(arrays[name])[axis:][:1] if name in arrays else [self.length])
        }
        if len(lengths) > 1 or (length := max(lengths, default=0)) > (self.capacity or 0):
            message = f"the parts that grow need one length, of at most {self.capacity}"
            raise ArgumentError(f"{message}, not {sorted(lengths)}", function.name)
        parts = self._parts(length)
        for name, array in arrays.items():
            if (part := parts.get(name)) is None:
                message = f"the state has no part {name!r}; it has {', '.join(parts)}"
                raise ArgumentError(message, function.name)
            if not isinstance(array, np.ndarray) or (array.dtype, array.shape) != (
                part.dtype,
                part.shape,
            ):
                message = f"{name!r} must be an array of {part.dtype} with the shape {part.shape}"
                raise ArgumentError(message, function.name)
        for name, array in arrays.items():
            parts[name][...] = array
        self._set_length(length)

    def _set_length(self, length: int) -> None:
        np.ndarray((), np.int64, self._memory, self._function.description["length_offset"])[...] = (
            length
        )

    def _parts(self, length: int) -> dict[str, NDArray[Any]]:
        parts = {}
        for part in self._function.description["parts"]:
            offset, *shape = (
                value_of(size, self._sizes) for size in (part["offset"], *part["shape"])
            )
            room: NDArray[Any] = np.ndarray(shape, dtype_named(part["type"]), self._memory, offset)
            filled = (*[slice(None)] * part["axis"], slice(length)) if "axis" in part else ...
            parts[part["name"]] = room[filled]
        return parts

    def __repr__(self) -> str:
        sizes = self._sizes | ({"length": self.length} if self._function.length_name else {})
        return f"<State of {self._function.name}" + f": {_listed(sizes)}" * bool(sizes) + ">"


class StatefulFunction(OpenGraphFunction):
    """Takes a state from `new_state`, and then the graph's inputs."""

    def __init__(
        self,
        signature: Signature,
        symbol_named: Callable[[str], Any],
        library: object,
        free: Callable[[Any], None] | None,
    ) -> None:
        super().__init__(signature, symbol_named(signature.name), library, free)
        self.description: dict[str, Any] = signature.own["state"]
        self.helpers = {
            job: symbol_named(f"{self.name}_state_{job}")
            for job in ("bytes", "init", "length", "rewind")
        }
        for job, helper in self.helpers.items():
            helper.restype = ctypes.c_int64 if job in ("bytes", "length") else ctypes.c_int32
        self.state_sizes = symbols_in(*self.description["sizes"])
        self._length = symbols_in(self.description.get("length", 0))
        self.length_name = self._length[0].name if self._length else None
        self.growing_axes = {x["name"]: x["axis"] for x in self.description["parts"] if "axis" in x}
        self._needs_length = any(
            symbol in self._length
            for shape in signature.own["shapes"].values()
            for symbol in symbols_in(*shape)
        )

    @cached_property
    def symbols(self) -> list[Symbol]:
        return [*self._passed.values(), *self.state_sizes, *self._length]

    def new_state(self, /, *sizes: int, **named: int) -> State:
        """A state of zeros, or an empty one, from its open sizes and any capacity."""
        names = [symbol.name for symbol in self.state_sizes]
        if len(sizes) > len(names) or named.keys() != {*names[len(sizes) :]}:
            given = f"{len(sizes)} by position" + f" and {', '.join(named)} by name" * bool(named)
            wanted = ", ".join(names) or "no sizes"
            raise ArgumentError(f"new_state takes {wanted}, but was given {given}", self.name)
        values = [*sizes, *(named[name] for name in names[len(sizes) :])]
        checked = {name: _whole(x, name) for name, x in zip(names, values, strict=True)}
        self._check_bounds(self.state_sizes, checked)
        return State(self, checked)

    def next_length(self, sizes: Sizes) -> int:
        """That of a growing state after a call at these sizes."""
        return value_of(self.description["next_length"], sizes)

    def _bound(self, given: Given) -> Given:
        values, named = given.values, dict(given.named)
        if not values and isinstance(named.get("state"), State):
            values = (named.pop("state"),)
        if not isinstance(state := values[0] if values else None, State):
            raise ArgumentError(f"takes a state from new_state first, not {type(state).__name__}")
        if state._function is not self and self.helpers["length"](state._pointer) < 0:
            owner = state._function.name
            owner = "another build of it" if owner == self.name else owner
            raise ArgumentError(f"this state belongs to {owner}", self.name)
        given = Given(values, named)
        given.places[self.signature.arguments[0].name] = 0
        return super()._bound(given)

    def _run(self, given: Given, *_: Any) -> Any:
        state = given.values[0]
        with state._lock:  # Another thread's call might outgrow the arrays of this one.
            return super()._run(given, state._pointer)

    def _passed_checks(self, given: Given, sizes: Sizes, layouts: Mapping[str, Layout]) -> None:
        if not self._needs_length:  # Otherwise no two calls are alike.
            super()._passed_checks(given, sizes, layouts)

    def _held(self, given: Given) -> Sizes:
        state: State = given.values[0]
        return state._sizes | {symbol.name: state.length for symbol in self._length}

    def _refusal(self, status: int, given: Given) -> MillinerError:
        if status != _STATE_FULL:
            return super()._refusal(status, given)
        sizes = self._sizes(given)
        wanted = self.next_length(sizes)
        capacity = sizes[self.state_sizes[-1].name]
        reason = f"the state is full: it would grow to {wanted}, and its capacity is {capacity}"
        return CallError(self.name, status, reason)


def _whole(number: Any, name: str) -> int:
    try:
        whole = operator.index(number)
    except TypeError:
        raise ArgumentError(f"{name} must be an integer, not {number!r}") from None
    if abs(whole) >= 2**63:
        raise ArgumentError(f"{name} must fit in 64 bits, and {whole} does not")
    return whole


def _listed(sizes: Sizes) -> str:
    return ", ".join(f"{name} = {size}" for name, size in sizes.items())
