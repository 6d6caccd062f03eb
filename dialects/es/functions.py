"""The ES functions, such as `es.Relu`: one for each op, derived from its declaration."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, cast

from milliner.dialects.errors import InputError
from milliner.dialects.es import ops
from milliner.dialects.es.emitter import Emitter
from milliner.dialects.es.prototypes.model import REQUIRED, Arity, Attribute, Port, Prototype
from milliner.dialects.es.signatures import KINDS, signature_of
from milliner.dialects.es.tensor import Tensor, tensors_in
from milliner.dialects.kit import OPS, Field, Kind
from milliner.dialects.locations import user_line

_MADE_OTHERWISE = ops.Append, ops.Constant, ops.Custom, ops.Iota, ops.SizeValue
_MADE_BY_PASSES = ops.BlockMatMul, ops.Widen, ops.WinogradConv
_ONLY_IMPORTED = ops.Accumulate, ops.Extend, ops.Forest, ops.RandomState, ops.Suppress, ops.Threefry


def callable_ops() -> list[type[ops.TensorOp]]:
    """The ops that have a function. The emitter, users' operators and passes make the rest."""
    found = [cls for cls in OPS.values() if issubclass(cls, ops.TensorOp)]
    return sorted(
        (cls for cls in found if cls not in (*_MADE_OTHERWISE, *_MADE_BY_PASSES, *_ONLY_IMPORTED)),
        key=lambda cls: cls.__name__,
    )


def prototype_of(cls: type[ops.TensorOp]) -> Prototype:
    def port(field: Field) -> Port:
        arity = Arity.OPTIONAL if field.arity == "optional" else Arity.ONE
        return Port(field.name, Arity.DYNAMIC if field.kind is Kind.PACKED else arity)

    def attribute(field: Field) -> Attribute:
        default = REQUIRED if field.default is dataclasses.MISSING else field.default
        return Attribute(field.name, KINDS[field.hint], default, field in cls.size_fields())

    return Prototype(
        cls.__name__,
        inputs=tuple(map(port, cls.fields(Kind.OPERAND, Kind.PACKED))),
        attributes=tuple(map(attribute, cls.fields(Kind.ATTRIBUTE))),
        outputs=(Port("y"),),
        is_built_in=True,
        op_name=cls.NAME,
        doc=inspect.getdoc(cls) or "",
    )


@cache
def function_of(cls: type[ops.TensorOp]) -> Callable[..., Tensor]:
    name, signature = cls.__name__, signature_of(prototype_of(cls))

    def function(*positional: Any, **named: Any) -> Tensor:
        arguments = bind(f"es.{name}", signature, positional, named)
        return emitter_of(name, *arguments.values()).apply(cls, **arguments)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = inspect.getdoc(cls)
    function.__dict__.update(__signature__=signature, builds=cls)
    return function


def bind(
    name: str, signature: inspect.Signature, positional: tuple[Any, ...], named: Mapping[str, Any]
) -> dict[str, Any]:
    """The arguments that a call gives, by name."""
    try:
        arguments = signature.bind(*positional, **named).arguments
    except TypeError as error:
        raise TypeError(f"{name}: {error}") from None
    for key, parameter in signature.parameters.items():
        if arguments.get(key, parameter.default) is REQUIRED:
            raise TypeError(f"{name}: missing a required argument: '{key}'")
    return arguments


def emitter_of(name: str, *arguments: Any) -> Emitter:
    """The emitter of the first tensor among `arguments`."""
    if tensors := tensors_in(arguments):
        return cast(Emitter, tensors[0].emitter)
    raise mistake(f"{name}: one operand must be a tensor; GraphBuilder.constant makes one")


def mistake(message: str) -> InputError:
    """An error at the user's line."""
    return InputError(message, "{}:{}".format(*user_line()))
