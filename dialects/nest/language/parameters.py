"""Placeholders that get their values when a function is added to a package."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

from milliner.dialects.context import setting
from milliner.dialects.errors import InputError
from milliner.dialects.nest.language.sites import Site, one_for_each_target

_UNSET: Any = object()

_SIGNS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%"}
_SIGNS |= {"pow": "**", "matmul": "@", "lshift": "<<", "rshift": ">>", "and_": "&", "or_": "|"}
_SIGNS |= {"xor": "^", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "ne": "!="}
_FORMS = {getattr(operator, name): f"{{}} {sign} {{}}" for name, sign in _SIGNS.items()}
_FORMS |= {operator.neg: "-{}", operator.pos: "+{}", operator.invert: "~{}"}

_values: ContextVar[Mapping[DelayedParameter, Any] | None] = ContextVar("values", default=None)
_inherited: ContextVar[dict[DelayedParameter, Any] | None] = ContextVar("inherited", default=None)


class UnsetParameterError(InputError):
    """A parameter is needed, and has no value."""

    parameter: DelayedParameter


def _lazy(function: Callable[..., Any]) -> Callable[..., DelayedParameter]:
    return lambda *operands: _Expression(function, operands)


def _reflected(function: Callable[[Any, Any], Any]) -> Callable[..., DelayedParameter]:
    return lambda right, left: _Expression(function, (left, right))


class DelayedParameter:
    """A value given later, in `Package.add(parameters=...)`. Operators build lazy expressions."""

    __array_ufunc__ = None  # So that a NumPy number on the left defers to the reflected operator.

    def __init__(self, name: str = "") -> None:
        self._name = name
        self._default = _UNSET
        self._latest = _UNSET  # From the last `add` that gave it a value.

    @property
    def name(self) -> str:
        return self._name

    def get_value(self) -> Any:
        """Its value in the function that is being added, or else the one from `set_value`."""
        value = (_values.get() or {}).get(self, self._default)
        if value is _UNSET and (inherited := _inherited.get()) is not None:
            value = self._inherit(inherited)
        if value is _UNSET:
            error = UnsetParameterError(
                f"the parameter {self} has no value; give it one with add(..., parameters={{...}})"
            )
            error.parameter = self
            raise error
        return resolve(value)

    def _inherit(self, inherited: dict[DelayedParameter, Any]) -> Any:
        if self._latest is not _UNSET and self not in inherited:
            inherited[self] = self._latest
            Site.here().warn(
                f"the parameter {self} keeps the value {self._latest!r} from an earlier add; "
                "give it one in `parameters`, or with set_value"
            )
        return self._latest

    def set_value(self, value: Any) -> None:
        """Give it a value for the functions whose `parameters` do not."""
        self._default = value

    def source(self, text: Callable[[Any], str]) -> str:
        """Python for it, given a way to write its operands."""
        return self._name or "parameter"

    def __index__(self) -> int:
        return whole_number(self.get_value(), f"the parameter {self}")

    def __bool__(self) -> bool:
        return _values.get() is None or bool(self.get_value())

    def __repr__(self) -> str:
        return self._name or "<unnamed>"

    __add__, __radd__ = _lazy(operator.add), _reflected(operator.add)
    __sub__, __rsub__ = _lazy(operator.sub), _reflected(operator.sub)
    __mul__, __rmul__ = _lazy(operator.mul), _reflected(operator.mul)
    __truediv__, __rtruediv__ = _lazy(operator.truediv), _reflected(operator.truediv)
    __floordiv__, __rfloordiv__ = _lazy(operator.floordiv), _reflected(operator.floordiv)
    __mod__, __rmod__ = _lazy(operator.mod), _reflected(operator.mod)
    __divmod__, __rdivmod__ = _lazy(divmod), _reflected(divmod)
    __pow__, __rpow__ = _lazy(operator.pow), _reflected(operator.pow)
    __matmul__, __rmatmul__ = _lazy(operator.matmul), _reflected(operator.matmul)
    __lshift__, __rlshift__ = _lazy(operator.lshift), _reflected(operator.lshift)
    __rshift__, __rrshift__ = _lazy(operator.rshift), _reflected(operator.rshift)
    __and__, __rand__ = _lazy(operator.and_), _reflected(operator.and_)
    __or__, __ror__ = _lazy(operator.or_), _reflected(operator.or_)
    __xor__, __rxor__ = _lazy(operator.xor), _reflected(operator.xor)
    __lt__, __le__ = _lazy(operator.lt), _lazy(operator.le)
    __gt__, __ge__ = _lazy(operator.gt), _lazy(operator.ge)
    __ne__: Any = _lazy(operator.ne)  # `==` stays identity, as parameters are keys.
    __neg__, __pos__ = _lazy(operator.neg), _lazy(operator.pos)
    __invert__, __abs__ = _lazy(operator.invert), _lazy(abs)


class _Expression(DelayedParameter):
    def __init__(self, function: Callable[..., Any], operands: tuple[Any, ...]) -> None:
        name = getattr(function, "func", function).__name__
        super().__init__(f"{name}({', '.join(map(repr, operands))})")
        self._function, self._operands = function, operands

    def source(self, text: Callable[[Any], str]) -> str:
        operands = [text(each) for each in self._operands]
        if form := _FORMS.get(self._function):
            return f"({form.format(*operands)})"
        return f"{self._function.__name__}({', '.join(operands)})"

    def get_value(self) -> Any:
        if self._default is not _UNSET or self in (_values.get() or {}):
            return super().get_value()
        return self._function(*resolve(self._operands))

    def __bool__(self) -> bool:
        """Python's `min(P, 4)` must not pick a side before `P` has a value."""
        ordering = self._function in (operator.lt, operator.le, operator.gt, operator.ge)
        return bool(self.get_value()) if ordering else super().__bool__()


def given(values: Mapping[DelayedParameter, Any]) -> AbstractContextManager[None]:
    """Let parameters have these values for the length of a block."""
    return setting(_values, values)


@contextmanager
def adding(values: Mapping[DelayedParameter, Any]) -> Iterator[dict[DelayedParameter, Any]]:
    """Like `given`, for one function of `add`. Yields what it takes over from earlier ones."""
    inherited: dict[DelayedParameter, Any] = {}
    with setting(_inherited, inherited), given(values):
        yield inherited
    for parameter, value in values.items():
        parameter._latest = value


def is_delayed(value: Any) -> bool:
    """Whether `value` is a parameter, or a list or tuple that holds one."""
    if isinstance(value, list | tuple):
        return any(map(is_delayed, value))
    return isinstance(value, DelayedParameter)


def resolve(value: Any) -> Any:
    """`value` with its parameters replaced by their values."""
    if isinstance(value, DelayedParameter):
        return value.get_value()
    return type(value)(map(resolve, value)) if is_delayed(value) else value


def resolve_if_set(value: Any) -> Any:
    try:
        return resolve(value)
    except UnsetParameterError:
        return value


def delay(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function` now, or if it must wait for a parameter, give a parameter for its result."""
    return _Expression(function, arguments) if is_delayed(arguments) else function(*arguments)


def whole_number(value: Any, what: str, least: int | None = None) -> int:
    """`value` as an `int`. A float passes if it is whole, as `P / 2` gives one."""
    if isinstance(value, numbers.Real) and value % 1 == 0 and (least is None or not value < least):
        return int(value)  # type: ignore[call-overload, no-any-return]
    bound = "" if least is None else f" of at least {least}"
    raise InputError(f"{what} must be a whole number{bound}, not {value!r}")


def create_parameters() -> Any:
    """One parameter for each variable that the result is assigned to, named after it."""
    return one_for_each_target(DelayedParameter, "P, Q = create_parameters()")
