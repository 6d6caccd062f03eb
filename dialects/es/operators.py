'''Operators that users declare in Python.

@operator
def Swish(x: Tensor, *, beta: float = 1.0) -> Tensor:
    """The body is the expansion, from which the shape follows too."""
    return x * es.Sigmoid(beta * x)
'''

from __future__ import annotations

import functools
import inspect
import numbers
from collections.abc import Callable
from typing import Any, overload

import numpy as np

from milliner.dialects.attributes import encode
from milliner.dialects.errors import InputError, MillinerError
from milliner.dialects.es import ops
from milliner.dialects.es.arguments import as_dtype, as_integers
from milliner.dialects.es.builder import GraphBuilder
from milliner.dialects.es.ops.custom import MEANINGS, Prototype, meaningless
from milliner.dialects.es.tensor import Tensor
from milliner.dialects.es.types import Array, tensor_type
from milliner.dialects.locations import user_line
from milliner.dialects.scalar_type import ScalarType

_Function = Callable[..., Any]


class Operator:
    """Called like an ES function, on a graph's tensors or in a pattern."""

    __name__: str

    def __init__(self, body: _Function, shape: _Function | None, dtype: Any) -> None:
        functools.update_wrapper(self, body)
        self.body, self._shape, self._dtype = body, shape, dtype
        self._signature = inspect.signature(body)
        parameters = self._signature.parameters.values()
        inputs = tuple(p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD)
        attributes = tuple(p.name for p in parameters if p.kind is p.KEYWORD_ONLY)
        if not inputs or len(inputs) + len(attributes) != len(parameters):
            raise _mistake(f"{body.__name__} must take tensors, and then attributes after a '*'")
        if reserved := {"y", "function"} & {*inputs, *attributes}:
            raise _mistake(f"{body.__name__}: rules reserve the name '{min(reserved)}'")
        self.prototype = Prototype(body.__name__, inputs, attributes)
        MEANINGS[body.__name__] = self

    def __call__(self, *positional: Any, **named: Any) -> Tensor:
        try:
            bound = self._signature.bind(*positional, **named)
        except TypeError as error:
            raise TypeError(f"{self.__name__}: {error}") from None
        bound.apply_defaults()
        arguments = bound.arguments
        first = next((x for x in arguments.values() if isinstance(x, Tensor)), None)
        if first is None:
            raise _mistake(f"{self.__name__}: one operand must be a tensor")
        if isinstance(first.builder, GraphBuilder):
            return self._build(first, arguments)
        return first.builder._apply_operator(self.__name__, arguments)  # It is a pattern.

    def expand(self, arguments: dict[str, Any]) -> Tensor:
        result = self.body(**arguments)
        if result is None:
            raise meaningless(self.__name__)
        if not isinstance(result, Tensor):
            raise InputError(f"{self.__name__} must return one tensor, not {result!r}")
        return result

    def evaluate(self, arguments: dict[str, Any]) -> Array:
        builder = GraphBuilder()
        inputs = {name: builder.constant(arguments[name]) for name in self.prototype.inputs}
        return np.asarray(self.expand(arguments | inputs).known_value())

    def _build(self, first: Tensor, arguments: dict[str, Any]) -> Tensor:
        builder = first.builder
        with builder._building(self.__name__):
            inputs = {
                name: x if isinstance(x, Tensor) else builder.constant(x, _dtype_for(x, first))
                for name in self.prototype.inputs
                for x in [arguments[name]]
            }
            settings = {name: _setting(name, arguments[name]) for name in self.prototype.attributes}
            try:
                type_ = tensor_type(*self._infer(inputs, settings))
            except MillinerError:
                raise
            except Exception as error:
                raise InputError(
                    f"its declaration raised {type(error).__name__}: {error}"
                ) from error
            operands = [builder._operand(x, None) for x in inputs.values()]
            made = ops.Custom(operands, self.prototype, encode(settings), type_)
            return builder._tensor(made.y)

    def _infer(
        self, inputs: dict[str, Tensor], settings: dict[str, Any]
    ) -> tuple[tuple[int, ...], ScalarType]:
        """The rules and the body see stand-ins, so that they add nothing to the graph."""
        scratch = GraphBuilder()
        stand_ins = {name: scratch.input(name, x.shape, x.dtype) for name, x in inputs.items()}
        if self._shape is None:
            result = self.body(**stand_ins, **settings)
            if not isinstance(result, Tensor):
                raise InputError("return a tensor from its body, or give it a rule: shape=...")
            return result.shape, result.dtype
        dtype = self._dtype or next(iter(inputs.values())).dtype
        if inspect.isfunction(dtype):
            dtype = dtype(**stand_ins, **settings)
        return as_integers(self._shape(**stand_ins, **settings)), as_dtype(dtype)

    def __repr__(self) -> str:
        return f"<Operator {self.__name__}>"


@overload
def operator(body: _Function, /) -> Operator: ...
@overload
def operator(*, shape: _Function, dtype: Any = None) -> Callable[[_Function], Operator]: ...
def operator(
    body: _Function | None = None, /, *, shape: _Function | None = None, dtype: Any = None
) -> Any:
    """Declare an operator. Its parameters are tensors, and after a `*`, attributes.

    The body expands it into other operators. `shape`, and `dtype` if it is a function, take the
    same parameters. With `shape` the body may be empty, and `dtype` defaults to the first input's.
    """
    if body is None:
        return lambda body: Operator(body, shape, dtype)
    return Operator(body, shape, dtype)


def _dtype_for(given: Any, peer: Tensor) -> ScalarType | None:
    return None if isinstance(given, np.ndarray) else peer.dtype


def _setting(name: str, given: Any) -> Any:
    if isinstance(given, list | tuple):
        if not any(isinstance(each, list | tuple) for each in given):
            return tuple(_setting(name, each) for each in given)
    elif isinstance(given, str | bool):
        return given
    elif isinstance(given, numbers.Real):
        return int(given) if isinstance(given, numbers.Integral) else float(given)
    raise InputError(f"'{name}' must be a number, a bool, text or a list of these, not {given!r}")


def _mistake(message: str) -> InputError:
    return InputError(message, "{}:{}".format(*user_line()))
