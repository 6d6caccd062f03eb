"""Python functions as logic: each sees the objects that its variables held when it was given."""

import dis
import functools
import reprlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from milliner.dialects.nest.language.array import Array
from milliner.dialects.nest.language.function import Function
from milliner.dialects.nest.language.parameters import DelayedParameter, resolve_if_set
from milliner.dialects.nest.language.scalar import Scalar
from milliner.dialects.nest.language.sites import Site, TraceTypeError
from milliner.dialects.nest.language.trace import active_trace

_UNBOUND: Any = object()
_MAX_DEPTH = 4  # Of nested lists, as a list may contain itself.
_GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME")
_STORES = ("STORE_GLOBAL", "STORE_DEREF")


@dataclass(frozen=True)
class _Variable:
    """A global of some module, or a variable of an enclosing function."""

    name: str
    home: dict[str, Any] | CellType
    reader: Site  # The first line of the function that names it.

    def get(self) -> Any:
        if isinstance(self.home, dict):
            return self.home.get(self.name, _UNBOUND)
        try:
            return self.home.cell_contents
        except ValueError:
            return _UNBOUND

    def set(self, value: Any) -> None:
        if isinstance(self.home, dict):
            self.home[self.name] = value
            if value is _UNBOUND:
                del self.home[self.name]
        elif value is _UNBOUND:
            del self.home.cell_contents
        else:
            self.home.cell_contents = value


_Captures = list[tuple[_Variable, Any]]


class LogicFunction:
    """A Python function, with the arrays, indices and parameters that it names at this moment."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TraceTypeError(f"logic is a Python function, not {function!r}")
        self.func = function
        self._captures = _capture(function)
        self._read_late = _read_late(function)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        with _rebound(self._captures), _rebound(_capture(self.func)):  # Some are assigned late.
            self._warn_of_changes()
            return self.func(*arguments, **keywords)

    def _warn_of_changes(self) -> None:
        trace = active_trace()
        for variable, before in self._read_late:
            if trace and (now := variable.get()) is not _UNBOUND and not _same(before, now):
                name, show = variable.name, reprlib.repr
                trace.warn(
                    f"{name} was {show(before)} when this logic was given, but it is read now, as "
                    f"{show(now)}; to keep the old value, give the function the argument "
                    f"`{name}={name}`",
                    variable.reader,
                )

    def names(self) -> dict[Any, str]:
        """What the function calls each array and scalar."""
        found: dict[Any, str] = {}
        for variable, value in [*self._captures, *_capture(self.func)]:
            if isinstance(value, Array | Scalar):
                found.setdefault(value, variable.name)
        return found


def logic_function(function: Callable[..., Any]) -> LogicFunction:
    """Capture what a function names now, to use as logic or to call from logic later."""
    return function if isinstance(function, LogicFunction) else LogicFunction(function)


_CAPTURED = (Array, Scalar, DelayedParameter, Function, LogicFunction)


def _capture(function: Callable[..., Any]) -> _Captures:
    reached = _reached(function)
    return [(x, _mapped(value, lambda leaf: leaf)) for x, value in reached if _is_captured(value)]


def _read_late(function: Callable[..., Any]) -> _Captures:
    """The other variables that have a value, but for those that the logic itself assigns."""
    reached = list(_reached(function))
    helpers = filter(_is_helper, [function, *(value for _, value in reached)])
    assigned = {name for each in helpers for name in _names(each.__code__, _STORES)}
    return [
        (variable, value)
        for variable, value in reached
        if not (value is None or value is _UNBOUND or variable.name in assigned)
        and not _is_captured(value)
    ]


def _is_captured(value: Any) -> bool:
    return _is_helper(value) or any(isinstance(leaf, _CAPTURED) for leaf in _leaves(value))


def _same(before: Any, now: Any) -> bool:
    with suppress(Exception):  # A user's object may refuse to be compared.
        return before is now or (type(before) is type(now) and np.array_equal(before, now))
    return False


def _reached(function: Callable[..., Any]) -> Iterator[tuple[_Variable, Any]]:
    """The variables that a function names, and those of the helpers that they hold."""
    pending, seen = [function], set()
    while pending:
        each = pending.pop(0)
        if isinstance(each, MethodType | functools.partial):
            pending.append(each.__func__ if isinstance(each, MethodType) else each.func)
        elif _is_helper(each) and each not in seen:
            seen.add(each)
            for variable in _variables(each):
                value = variable.get()
                pending += filter(callable, _leaves(value))
                yield variable, value


def _is_helper(value: Any) -> bool:
    return isinstance(value, FunctionType) and not f"{value.__module__}.".startswith("milliner.")


def _variables(function: Any) -> Iterator[_Variable]:
    code = function.__code__
    site = Site(code.co_filename, code.co_firstlineno)
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        yield _Variable(name, cell, site)
    for name in _names(code, _GLOBAL_LOADS):
        yield _Variable(name, function.__globals__, site)


@functools.lru_cache(maxsize=1024)
def _names(code: CodeType, instructions: tuple[str, ...]) -> tuple[str, ...]:
    """The variables of these instructions, in a function and in those that it defines."""
    found = [each.argval for each in dis.get_instructions(code) if each.opname in instructions]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            found += _names(constant, instructions)
    return tuple(dict.fromkeys(found))


def _leaves(value: Any, depth: int = 0) -> Iterator[Any]:
    if type(value) not in (list, tuple, dict) or depth == _MAX_DEPTH:
        yield value
    else:
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item, depth + 1)


def _mapped(value: Any, change: Callable[[Any], Any], depth: int = 0) -> Any:
    if type(value) not in (list, tuple, dict) or depth == _MAX_DEPTH:
        return change(value)
    if isinstance(value, dict):
        return {key: _mapped(item, change, depth + 1) for key, item in value.items()}
    return type(value)(_mapped(item, change, depth + 1) for item in value)


def _plain(leaf: Any) -> Any:
    return resolve_if_set(leaf) if isinstance(leaf, DelayedParameter) else leaf


@contextmanager
def _rebound(captures: _Captures) -> Iterator[None]:
    with ExitStack() as restore:
        for variable, recorded in captures:
            restore.callback(variable.set, variable.get())
            variable.set(_mapped(recorded, _plain))
        yield
