'''Users' operators in Python: declaring one, calling it, and giving it a meaning.

@operator
def Swish(x: Tensor, *, beta: float = 1.0) -> Tensor:
    """The body is the expansion, from which the shape follows too."""
    return x * es.Sigmoid(beta * x)
'''

import inspect
import os
import typing
import warnings
from collections import namedtuple
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar, overload

from milliner.dialects.errors import InputError
from milliner.dialects.es.custom.call_builder import build_call, by_port, checked_count
from milliner.dialects.es.custom.declarations import Declaration
from milliner.dialects.es.emitter import Emitter
from milliner.dialects.es.functions import bind, emitter_of, mistake
from milliner.dialects.es.prototypes.model import BUILDER, Prototype, distinct, is_python_word
from milliner.dialects.es.prototypes.reader import read_headers
from milliner.dialects.es.signatures import prototype_of_function, signature_of
from milliner.dialects.es.tensor import Tensor

_Function = Callable[..., Any]
_F = TypeVar("_F", bound=_Function)


class Operator:
    """Called like an ES function, on a graph's tensors or in a pattern."""

    def __init__(self, prototype: Prototype, outputs: type | None = None) -> None:
        """Several outputs come back as an `outputs`, a named tuple."""
        self.prototype, self._outputs = prototype, outputs
        self.__name__ = self.__qualname__ = prototype.name
        self.__doc__ = prototype.doc
        Declaration(prototype.name, operator=self)

    @cached_property
    def __signature__(self) -> inspect.Signature:
        return signature_of(self.prototype)

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        prototype, name = self.prototype, self.__name__
        defaults = {key: each.default for key, each in self.__signature__.parameters.items()}
        given = defaults | bind(name, self.__signature__, positional, named)
        builder = given.pop(BUILDER) if prototype.may_lack_tensors else None
        if builder is None and prototype.inputs:
            emitter: Any = emitter_of(name, *given.values())
        elif isinstance(builder, Tensor) or not isinstance(
            emitter := getattr(builder, "emitter", None), Emitter
        ):
            raise mistake(f"{name}: '{BUILDER}' must be a GraphBuilder, not {builder!r}")
        try:
            lengths = {
                port: None if (count := given.pop(key)) is None else checked_count(key, count)
                for key, port in prototype.counts.items()
            }
        except InputError as error:
            raise mistake(f"{name}: {error}") from None
        counts = [lengths.get(port, 1) for port in prototype.outputs]
        if isinstance(emitter, Emitter):
            groups = build_call(emitter, prototype, given, counts)
        else:
            groups = emitter.apply_operator(prototype, given, counts)  # It is a pattern.
        results = by_port(prototype, groups)
        return self._tuple(*results) if len(results) > 1 else next(iter(results), None)

    @cached_property
    def _tuple(self) -> type:
        return self._outputs or namedtuple(f"{self.__name__}Outputs", self.prototype.results)

    def __repr__(self) -> str:
        return f"<Operator {self.__name__}>"


@overload
def operator(body: _Function, /) -> Operator: ...
@overload
def operator(*, shape: _Function, dtype: Any = None) -> Callable[[_Function], Operator]: ...
def operator(
    body: _Function | None = None, /, *, shape: _Function | None = None, dtype: Any = None
) -> Any:
    """Declare an operator by a function, whose body expands it into other operators.

    Its parameters are tensors, subgraphs, and after a `*`, attributes; annotations say which are
    lists, and what it returns. With a `shape` rule, as for `expansion`, the body may be empty.
    """
    if body is None:
        return lambda body: operator(body, shape=shape, dtype=dtype)  # type: ignore[call-overload]
    if not inspect.isfunction(body):
        raise mistake("expected a function after @operator")
    try:
        prototype = prototype_of_function(body)
    except InputError as error:
        raise mistake(error.message) from None
    returns = typing.get_type_hints(body).get("return")
    Declaration(prototype.name, shape=shape, dtype=dtype, expansion=body, kernel=None)
    return Operator(prototype, returns if hasattr(returns, "_fields") else None)


def expansion(
    operator: _Function | str, *, shape: _Function | None = None, dtype: Any = None
) -> Callable[[_F], _F]:
    """Give an operator, or the one of this name, a function that builds it from other operators.

    That function takes the operator's parameters by name. `shape` takes those that it needs, and
    returns a shape for each output; without it the expansion tells. `dtype` is an element type, or
    a function like `shape`.
    """
    name = name_of(operator, "@expansion")

    def declare(function: _F) -> _F:
        give_meaning(name, shape, dtype, expansion=function)
        return function

    return declare


def name_of(operator: object, decorator: str) -> str:
    if not isinstance(operator, Operator | str):
        raise mistake(f'{decorator} takes an operator of yours, or its name: {decorator}("MyOp")')
    return operator if isinstance(operator, str) else operator.prototype.name


def give_meaning(name: str, shape: _Function | None, dtype: Any, **parts: Any) -> None:
    if shape is not None and not callable(shape):
        raise mistake("a shape rule is a function, as in shape=lambda x: x.shape")
    rules = {"shape": shape, "dtype": dtype}
    Declaration(name, **parts, **{key: rule for key, rule in rules.items() if rule is not None})


def operators_in(
    *headers: str | os.PathLike[str], include: Iterable[str | os.PathLike[str]] = ()
) -> SimpleNamespace:
    """The operators of `REG_OP` headers, as attributes. `include` lists folders, as `-I` does."""
    found = read_headers([*map(Path, headers)], [*map(Path, include)])
    for where, message in found.warnings:
        warnings.warn(f"{where}: {message}", stacklevel=2)
    names = distinct((each.name for each in found.prototypes), is_python_word)
    return SimpleNamespace(**dict(zip(names, map(Operator, found.prototypes), strict=True)))
