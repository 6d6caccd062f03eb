"""Python's spelling of a prototype: a function's signature."""

import inspect
import types
import typing
from collections.abc import Callable, Sequence
from dataclasses import replace
from inspect import Parameter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from milliner.dialects.errors import InputError
from milliner.dialects.es.coercion import as_attribute, kind_of
from milliner.dialects.es.prototypes.model import (
    BUILDER,
    REQUIRED,
    Arity,
    Attribute,
    AttributeKind,
    Port,
    Prototype,
)
from milliner.dialects.es.tensor import Tensor
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import Dim, Size

KINDS: dict[Any, AttributeKind] = {
    int: AttributeKind.INT,
    float: AttributeKind.FLOAT,
    bool: AttributeKind.BOOL,
    str: AttributeKind.STRING,
    ScalarType: AttributeKind.TYPE,
    np.ndarray: AttributeKind.TENSOR,
    ArrayLike: AttributeKind.TENSOR,
    Sequence[int]: AttributeKind.LIST_INT,
    Size: AttributeKind.INT,
    Dim: AttributeKind.INT,
    Sequence[Dim]: AttributeKind.LIST_INT,
}
_ANNOTATIONS = {
    "Int": "int",
    "Float": "float",
    "Bool": "bool",
    "String": "str",
    "Any": "object",
    "Type": "DType",
    "Tensor": "ArrayLike",
}
_LISTS = {kind.element: kind for kind in AttributeKind if kind.element}


def signature_of(prototype: Prototype) -> inspect.Signature:
    """Each annotation is the text of a type.

    What is required but follows something optional has the default `REQUIRED`.
    """
    parameters: list[Parameter] = []

    def add(name: str, annotation: str, default: Any, kind: Any = Parameter.KEYWORD_ONLY) -> None:
        if default is REQUIRED and not (
            parameters and parameters[-1].default is not Parameter.empty
        ):
            default = Parameter.empty
        parameters.append(Parameter(name, kind, default=default, annotation=annotation))

    if not prototype.inputs:
        add(BUILDER, "GraphBuilder", REQUIRED, Parameter.POSITIONAL_OR_KEYWORD)
    for name, item in prototype.parameters.items():
        add(name, _annotation(prototype, item), item.default, Parameter.POSITIONAL_OR_KEYWORD)
    for name in prototype.counts:
        add(name, "int | None", None)
    if prototype.inputs and prototype.may_lack_tensors:
        add(BUILDER, "GraphBuilder | None", None)
    return inspect.Signature(parameters)


def _annotation(prototype: Prototype, item: Port | Attribute) -> str:
    if isinstance(item, Port):
        one = "Subgraph" if any(item is each for each in prototype.subgraphs) else "TensorLike"
        text = f"Sequence[{one}]" if item.is_dynamic else one
    else:
        text = "int | " * (item.kind is AttributeKind.LIST_INT) + _kind_annotation(item.kind)
        text = text.replace("int", "Dim") if item.takes_sizes else text
    return text + " | None" * (item.default is None)


def _kind_annotation(kind: AttributeKind) -> str:
    return (
        f"Sequence[{_kind_annotation(kind.element)}]" if kind.element else _ANNOTATIONS[kind.value]
    )


def prototype_of_function(function: Callable[..., Any]) -> Prototype:
    """Without annotations, a parameter is a tensor, or after a `*` an attribute."""
    try:
        hints = typing.get_type_hints(function)
    except NameError as error:
        raise InputError(f"cannot read the annotations of {function.__name__}: {error}") from None
    parameters = dict(inspect.signature(function).parameters)
    takes_builder = parameters.pop(BUILDER, None)
    items: dict[type, list[Any]] = {Tensor: [], types.FunctionType: [], Attribute: []}
    for name, parameter in parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise InputError(f"{function.__name__} must take tensors by name, or in a list")
        role, item = _item(parameter, hints.get(name))
        items[role].append(item)
    inputs, subgraphs, attributes = map(tuple, items.values())
    where = f"{function.__code__.co_filename}:{function.__code__.co_firstlineno}"
    outputs, doc = _outputs(hints.get("return")), inspect.getdoc(function) or ""
    prototype = Prototype(
        function.__name__, inputs, subgraphs, attributes, outputs, doc=doc, where=where
    )
    _check(prototype, list(parameters.values()), takes_builder is not None)
    return prototype


def _check(prototype: Prototype, parameters: list[Parameter], takes_builder: bool) -> None:
    for each in prototype, *prototype.in_call_order, *prototype.outputs:
        if not (each.name.isascii() and each.name.isidentifier()):
            raise InputError(f"C cannot spell the name {each.name!r}: use ASCII letters and digits")
    positional = [each.name for each in parameters if each.kind is not each.KEYWORD_ONLY]
    if positional != list(prototype.parameters)[: len(positional)]:
        raise InputError(f"{prototype.name} must take tensors, then subgraphs, then attributes")
    if not prototype.inputs and not takes_builder:
        raise InputError(f"{prototype.name} must take tensors, or else '{BUILDER}'")


def _item(parameter: Parameter, hint: Any) -> tuple[type, Port | Attribute]:
    name, given = parameter.name, parameter.default
    default = REQUIRED if given is parameter.empty else given
    if hint is None and parameter.kind is not parameter.KEYWORD_ONLY:
        hint = Tensor
    meant, depth = _unwrapped(hint)
    if meant in (Tensor, Callable) and depth < 2:
        is_optional = default is None and meant is Tensor and not depth
        if default is not REQUIRED and not is_optional:
            raise InputError(f"'{name}' cannot have that default: put attributes after a '*'")
        arity = Arity.DYNAMIC if depth else Arity.OPTIONAL if is_optional else Arity.ONE
        return Tensor if meant is Tensor else types.FunctionType, Port(name, arity)
    kind = _kind_of_default(default) if hint is None else KINDS.get(meant)
    for _ in range(depth):
        kind = kind and _LISTS.get(kind)
    if kind is None or (kind is AttributeKind.TENSOR and isinstance(default, np.ndarray)):
        raise InputError(f"'{name}' is no kind of attribute: annotate it, as in '{name}: float'")
    if default is not REQUIRED:
        default = _plain(as_attribute(name, default, kind))
    return Attribute, Attribute(name, kind, default, meant is Size)


def _unwrapped(hint: Any) -> tuple[Any, int]:
    """What a hint is about, and within how many lists."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        if first := next((x for x in (Tensor, ScalarType) if x in arguments), None):
            return first, 0
        if set(typing.get_args(ArrayLike) or [ArrayLike]) <= set(arguments):
            return np.ndarray, 0
        return _unwrapped([x for x in arguments if x is not type(None)][-1])
    if origin in (Sequence, list, tuple) and arguments:
        inner, depth = _unwrapped(arguments[0])
        return inner, depth + 1
    return origin or hint, 0


def _kind_of_default(default: Any) -> AttributeKind | None:
    if default is REQUIRED:
        return AttributeKind.ANY
    if isinstance(default, list | tuple):
        kinds = {_kind_of_default(item) for item in default} or {AttributeKind.INT}
        kind = AttributeKind.FLOAT if AttributeKind.FLOAT in kinds else kinds.pop()
        return kind and _LISTS.get(kind)
    return AttributeKind.TYPE if isinstance(default, ScalarType) else kind_of(default)


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    return value.name if isinstance(value, ScalarType) else value


def _outputs(hint: Any) -> tuple[Port, ...]:
    def port(name: str, hint: Any) -> Port:
        return Port(name, Arity.DYNAMIC if _unwrapped(hint)[1] else Arity.ONE)

    if hasattr(hint, "_fields"):
        fields = typing.get_type_hints(hint)
        return tuple(port(name, fields.get(name)) for name in hint._fields)
    if typing.get_origin(hint) is tuple and ... not in typing.get_args(hint):
        return tuple(port(f"y{n}", each) for n, each in enumerate(typing.get_args(hint)))
    return (port("y", hint),)


def built_in_prototype(function: Callable[..., Any], counted_by: str = "") -> Prototype:
    prototype = prototype_of_function(function)
    outputs = tuple(replace(port, counted_by=counted_by) for port in prototype.outputs)
    return replace(prototype, outputs=outputs, is_built_in=True)
