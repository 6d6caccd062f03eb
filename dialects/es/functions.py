"""The ES functions, such as `es.Relu`: one for each op, derived from its declaration."""

import dataclasses
import inspect
from collections.abc import Callable, Sequence
from functools import cache
from inspect import Parameter
from typing import Any

from milliner.dialects.errors import InputError
from milliner.dialects.es import ops
from milliner.dialects.es.tensor import Tensor
from milliner.dialects.kit import OPS, Field, Kind
from milliner.dialects.locations import user_line
from milliner.dialects.scalar_type import ScalarType

_ATTRIBUTE_TYPES: dict[Any, str] = {ScalarType: "DType", Sequence[int]: "int | Sequence[int]"}


def callable_ops() -> list[type[ops.TensorOp]]:
    """The ops that have a function. The builder, users' operators and passes make the rest."""
    found = [cls for cls in OPS.values() if issubclass(cls, ops.TensorOp)]
    return sorted(
        (cls for cls in found if cls not in (ops.Constant, ops.Custom, ops.WinogradConv)),
        key=lambda cls: cls.__name__,
    )


def signature_of(cls: type[ops.TensorOp]) -> inspect.Signature:
    """Operands, then attributes. Each annotation is the text of a type."""
    declared = inspect.signature(cls).parameters
    parameters = [
        Parameter(
            field.name,
            declared[field.name].kind,
            default=Parameter.empty if field.default is dataclasses.MISSING else field.default,
            annotation=_annotation(field),
        )
        for field in cls.fields(Kind.OPERAND, Kind.PACKED, Kind.ATTRIBUTE)
    ]
    return inspect.Signature(parameters, return_annotation="Tensor")


@cache
def function_of(cls: type[ops.TensorOp]) -> Callable[..., Tensor]:
    name, signature = cls.__name__, signature_of(cls)

    def function(*positional: Any, **named: Any) -> Tensor:
        try:
            arguments = signature.bind(*positional, **named).arguments
        except TypeError as error:
            raise TypeError(f"es.{name}: {error}") from None
        for given in arguments.values():
            for each in given if isinstance(given, list | tuple) else [given]:
                if isinstance(each, Tensor):
                    return each.builder._apply(cls, **arguments)
        message = f"{name}: one operand must be a tensor; GraphBuilder.constant makes one"
        raise InputError(message, "{}:{}".format(*user_line()))

    function.__name__ = function.__qualname__ = name
    function.__doc__ = inspect.getdoc(cls)
    function.__dict__.update(__signature__=signature, builds=cls)
    return function


def _annotation(field: Field) -> str:
    if field.kind is Kind.ATTRIBUTE:
        return _ATTRIBUTE_TYPES.get(field.hint) or str(field.hint.__name__)
    if field.kind is Kind.PACKED:
        return "Sequence[TensorLike]"
    return "TensorLike | None" if field.arity == "optional" else "TensorLike"
