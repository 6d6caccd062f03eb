"""Python functions as logic: each sees the objects that its variables held when it was given."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

from milliner.dialects.nest.language.array import Array
from milliner.dialects.nest.language.function import Function
from milliner.dialects.nest.language.parameters import DelayedParameter, resolve_if_set
from milliner.dialects.nest.language.scalar import Scalar
from milliner.dialects.nest.language.sites import TraceTypeError

_UNBOUND: Any = object()
_MAX_DEPTH = 4  # Of lists within lists; one that holds itself has no other end.


@dataclass(frozen=True)
class _Variable:
    """A global of some module, or a variable of an enclosing function."""

    name: str
    home: dict[str, Any] | CellType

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

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        with _rebound(self._captures), _rebound(_capture(self.func)):  # Some are assigned late.
            return self.func(*arguments, **keywords)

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
    captures: _Captures = []
    pending, seen = [function], set()
    while pending:
        each = pending.pop(0)
        if isinstance(each, MethodType | functools.partial):
            pending.append(each.__func__ if isinstance(each, MethodType) else each.func)
        elif _is_helper(each) and each not in seen:
            seen.add(each)
            for variable in _variables(each):
                value = variable.get()
                leaves = list(_leaves(value))
                pending += [leaf for leaf in leaves if callable(leaf)]
                if _is_helper(value) or any(isinstance(leaf, _CAPTURED) for leaf in leaves):
                    captures.append((variable, _mapped(value, lambda leaf: leaf)))
    return captures


def _is_helper(value: Any) -> bool:
    return isinstance(value, FunctionType) and not f"{value.__module__}.".startswith("milliner.")


def _variables(function: Any) -> Iterator[_Variable]:
    yield from map(_Variable, function.__code__.co_freevars, function.__closure__ or ())
    for name in dict.fromkeys(_global_names(function.__code__)):
        yield _Variable(name, function.__globals__)


def _global_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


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
