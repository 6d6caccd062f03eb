"""Upstream's element types and constants, as Milliner's."""

import math
import re

import numpy as np
from mlir import ir

from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.es.types import Array
from milliner.dialects.scalar_type import ScalarType

_ALIGNMENT_BYTES = 4  # A resource begins with its alignment.


def dtype_in(found: ir.Type) -> ScalarType:
    """The type of a scalar, or of a tensor's or buffer's elements. An `index` is an int64."""
    element = found.element_type if isinstance(found, ir.ShapedType) else found
    if isinstance(element, ir.IntegerType) and element.is_signed:
        element = ir.IntegerType.get_signless(element.width)
    dtype = ScalarType.from_mlir(element)
    if dtype is ScalarType.void:
        raise UnsupportedError(f"elements of type {element} are not supported")
    return ScalarType.int64 if dtype is ScalarType.index else dtype


def array_of(value: ir.Attribute) -> Array:
    """The elements of a constant. Of a splat, only one."""
    dtype = dtype_in(value.type)
    if isinstance(value, ir.DenseElementsAttr) and value.is_splat:
        value = value.get_splat_value()
    if isinstance(value, ir.FloatAttr | ir.IntegerAttr | ir.BoolAttr):
        return np.array(value.value).astype(dtype.numpy)
    shape = tuple(value.type.shape)
    if not isinstance(value, ir.DenseElementsAttr):
        if not str(value).startswith("dense_resource"):
            raise UnsupportedError("a constant must be dense, or a dense_resource")
        data = _resource(value)
        if len(data) != math.prod(shape) * dtype.bytes:
            raise InputError(f"a resource of {len(data)} bytes cannot fill a {value.type}")
        return np.frombuffer(data, dtype.numpy).reshape(shape)
    if dtype is ScalarType.bfloat16 or 0 in shape:  # The bindings give no buffer for these.
        return np.array([value[n] for n in range(len(value))], dtype.numpy).reshape(shape)
    return np.array(value).astype(dtype.numpy, copy=False)


def _resource(value: ir.Attribute) -> bytes:
    """The bindings cannot read a resource, but they print it after a module that names it."""
    holder = ir.Module.create()
    holder.operation.attributes["milliner.resource"] = value
    text = holder.operation.get_asm()
    if not (found := re.search(r': "0x(\w*)"', text.partition("{-#")[2])):
        raise InputError("the file lacks this constant's data: write it again without eliding")
    return bytes.fromhex(found[1])[_ALIGNMENT_BYTES:]
