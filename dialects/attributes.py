"""Python values as builtin MLIR attributes, and back."""

import dataclasses
import types
import typing
from collections.abc import Mapping, Sequence
from enum import Enum
from functools import cache
from typing import Any

from mlir import ir

from milliner.dialects.errors import InputError
from milliner.dialects.size import Dim, Size, from_text, to_text

type_hints = cache(typing.get_type_hints)


def encode(value: Any) -> ir.Attribute:
    """Encode a number, text, enum member, sequence, mapping or dataclass. `None` is left out."""
    match value:
        case ir.Attribute():
            return value
        case ir.Type():
            return ir.TypeAttr.get(value)
        case Enum():
            return ir.StringAttr.get(value.name)
        case bool():
            return ir.BoolAttr.get(value)
        case float():
            return ir.FloatAttr.get_f64(value)
        case str():
            return ir.StringAttr.get(value)
        case Size():
            return ir.StringAttr.get(to_text(value))
        case Mapping():
            return ir.DictAttr.get({key: encode(v) for key, v in value.items() if v is not None})
        case Sequence():
            return ir.ArrayAttr.get([encode(item) for item in value])
        case _ if dataclasses.is_dataclass(value):
            return encode({f.name: getattr(value, f.name) for f in dataclasses.fields(value)})
        case _ if hasattr(value, "__index__"):
            if not -(2**63) <= value < 2**63:
                raise InputError(f"{value} does not fit in 64 bits")
            return ir.IntegerAttr.get(ir.IntegerType.get_signless(64), int(value))
    raise TypeError(f"{value!r} cannot be an attribute")


def decode(attribute: ir.Attribute, hint: Any) -> Any:
    """Read `attribute` as the Python type `hint`. Sequences come back as tuples."""
    if hint == _SIZES and isinstance(attribute, ir.ArrayAttr):
        return _decode_sizes(attribute)
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        for option in arguments:
            try:
                return decode(attribute, option)
            except InputError:
                continue
    elif origin in (Sequence, tuple):
        if isinstance(attribute, ir.ArrayAttr):
            return tuple(decode(item, arguments[0]) for item in attribute)
    elif origin is Mapping:
        if isinstance(attribute, ir.DictAttr):
            return {each.name: decode(each.attr, arguments[1]) for each in attribute}
    elif hint is ir.Attribute:
        return attribute
    elif hint is Size:
        if isinstance(attribute, ir.StringAttr):
            return from_text(attribute.value)
    elif hint in _SCALARS:
        if isinstance(attribute, _SCALARS[hint]):
            return attribute.value
    elif issubclass(hint, Enum):
        if isinstance(attribute, ir.StringAttr) and attribute.value in hint.__members__:
            return hint[attribute.value]
    elif dataclasses.is_dataclass(hint) and isinstance(attribute, ir.DictAttr):
        return _decode_record(attribute, hint)
    raise InputError(f"expected {getattr(hint, '__name__', hint)}, not {attribute}")


_SIZES = Sequence[Dim]


@cache
def _decode_sizes(attribute: ir.ArrayAttr) -> tuple[Dim, ...]:
    """Rules read the same few shapes again and again."""
    return tuple(decode(item, Dim) for item in attribute)


_SCALARS = {
    bool: ir.BoolAttr,
    int: ir.IntegerAttr,
    float: ir.FloatAttr,
    str: ir.StringAttr,
    ir.Type: ir.TypeAttr,
}


def _decode_record(attribute: ir.DictAttr, record: Any) -> Any:
    values = {}
    for field in dataclasses.fields(record):
        if field.name in attribute:
            values[field.name] = decode(attribute[field.name], type_hints(record)[field.name])
        elif field.default is dataclasses.MISSING:
            raise InputError(f"{attribute} lacks '{field.name}'")
    return record(**values)


def lookup(operation: ir.Operation, name: str, hint: Any) -> Any:
    """The attribute `name` of an operation, read as `hint`, or None."""
    attributes = operation.attributes
    return decode(attributes[name], hint) if name in attributes else None
