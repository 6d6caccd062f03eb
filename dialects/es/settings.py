"""The values of a user's operator's attributes, as the dictionary that its op holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from mlir import ir

from milliner.dialects.attributes import decode, encode
from milliner.dialects.errors import InputError
from milliner.dialects.es.coercion import as_attribute
from milliner.dialects.es.prototypes.model import REQUIRED, Prototype
from milliner.dialects.es.types import ANY, Array
from milliner.dialects.scalar_type import ScalarType


@dataclass(frozen=True)
class StoredArray:
    """An array of any element type, as an attribute."""

    dtype: ScalarType
    shape: Sequence[int]
    data: str  # Its bytes, in hexadecimal.

    @staticmethod
    def of(array: Array) -> "StoredArray":
        return StoredArray(ScalarType.from_numpy(array.dtype), array.shape, array.tobytes().hex())

    def array(self) -> Array:
        try:
            if self.dtype in ANY.members and min(self.shape, default=0) >= 0:
                return np.frombuffer(bytes.fromhex(self.data), self.dtype.numpy).reshape(self.shape)
        except ValueError:
            pass
        raise InputError(f"its data is not a {self.dtype.name} array of shape {list(self.shape)}")


def encode_settings(prototype: Prototype, arguments: Mapping[str, Any]) -> ir.Attribute:
    def stored(value: Any) -> Any:
        return StoredArray.of(value) if isinstance(value, np.ndarray) else value

    attributes = prototype.named(prototype.attributes)
    return encode({each.name: stored(arguments[name]) for name, each in attributes.items()})


def decode_settings(prototype: Prototype, settings: ir.Attribute) -> dict[str, Any]:
    """Each attribute by the name of its parameter. One that is left out has its default."""
    if not isinstance(settings, ir.DictAttr):
        raise InputError(f"the settings must be a dictionary, not {settings}")
    if unknown := {x.name for x in settings} - {x.name for x in prototype.attributes}:
        raise InputError(f"{prototype.name} has no attribute '{min(unknown)}'")
    found = {}
    for name, each in prototype.named(prototype.attributes).items():
        value = _decoded(settings[each.name]) if each.name in settings else each.default
        if value is REQUIRED:
            raise InputError(f"{prototype.name} needs the attribute '{each.name}'")
        found[name] = as_attribute(name, value, each.kind)
    return found


def _decoded(attribute: ir.Attribute) -> Any:
    if isinstance(attribute, ir.ArrayAttr):
        return tuple(map(_decoded, attribute))
    if isinstance(attribute, ir.DictAttr):
        return decode(attribute, StoredArray).array()
    return decode(attribute, bool | int | float | str)
