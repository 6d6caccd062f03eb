"""Upstream's element types and constants, as Milliner's."""

import math
import re

import numpy as np
from mlir import ir

from milliner.dialects import emit
from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.es.types import Array
from milliner.dialects.navigate import body
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.upstream.functions import run_passes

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
    if 0 in shape:
        return np.empty(shape, dtype.numpy)
    if dtype is ScalarType.bfloat16:
        return np.array(_bits_of(value)).view(dtype.numpy)
    return np.array(value).astype(dtype.numpy, copy=False)


def _bits_of(value: ir.Attribute) -> ir.Attribute:
    """The bindings cannot read bfloat16 elements, but they can fold a cast of them to integers."""
    holder = ir.Module.create()
    bits = ir.RankedTensorType.get(value.type.shape, ir.IntegerType.get_signless(16))
    with ir.InsertionPoint(holder.body):
        block = body(emit.function("bits", [], [bits], public=True))
    with ir.InsertionPoint(block):
        constant = emit.value("arith.constant", value.type, value=value)
        emit.operation("func.return", [emit.value("arith.bitcast", bits, constant)])
    run_passes(holder.operation, "canonicalize")
    return block.operations[0].attributes["value"]


def _resource(value: ir.Attribute) -> bytes:
    """The bindings cannot read a resource, but they print it after a module that names it."""
    holder = ir.Module.create()
    holder.operation.attributes["milliner.resource"] = value
    text = holder.operation.get_asm()
    if not (found := re.search(r': "0x(\w*)"', text.partition("{-#")[2])):
        raise InputError("the file lacks this constant's data: write it again without eliding")
    return bytes.fromhex(found[1])[_ALIGNMENT_BYTES:]
