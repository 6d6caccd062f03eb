"""Packs a whole array ahead of the call: a constant now, an argument by a function of its own."""

import math
from dataclasses import replace

import numpy as np
from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.facts import Facts
from milliner.dialects.constants import constant_array, constant_attribute
from milliner.dialects.errors import UnsupportedError
from milliner.dialects.interface import Interface, Parameter, Usage
from milliner.dialects.locations import warn
from milliner.dialects.navigate import body, callee_name, descendants, producer, symbol_name, users
from milliner.dialects.nest import ops
from milliner.dialects.nest.accesses import buffer_name
from milliner.dialects.nest.memrefs import memref_type
from milliner.dialects.nest.number import Number
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import Replacement, rule
from milliner.lowering.loops.buffers import plan_sweep
from milliner.lowering.loops.cache_layout import CacheLayout
from milliner.lowering.loops.fill_caches import Copier
from milliner.lowering.loops.place_caches import accesses_to


@rule(ops.Cached)
def pack(cached: ops.Cached) -> Replacement:
    """A pack is a cache of the whole array, which is filled before the call."""
    if not cached.packed:
        return None
    array, name = cached.array, buffer_name(cached.array)
    found = accesses_to(array, cached.operation)
    if not found or any(access.writes or not access.is_direct for access in found):
        return _give_up(cached, f"to pack {name}, the logic must only read it, and directly")
    layout = CacheLayout.choose(cached, found, None)
    needed = Facts([*layout.source, *layout.conditions, *layout.shape]).variables()
    if not all(atom in layout.axes for atom in needed):
        return _give_up(cached, f"to pack {name}, its sizes and subscripts must be fixed")
    dtype = ScalarType.from_mlir(array.type.element_type)
    if "pack_function" in cached.request:
        if len(users(array)) != len(found) + 1:
            raise UnsupportedError(f"{name} arrives packed, so nothing else can use it")
        packed = _take_packed_argument(cached, layout, dtype)
    elif constant := producer(array, ops.Constant):
        packed = _repack(constant, layout, dtype)
    else:
        raise UnsupportedError(f"{name} is not a constant, so it needs a packing function")
    Copier(array, packed, layout, dtype, dtype).serve(found)
    emit.inline_body(cached.operation)
    return []


def _give_up(cached: ops.Cached, reason: str) -> Replacement:
    """A constant can stay as it is, but a caller is promised its packing function."""
    if "pack_function" in cached.request:
        raise UnsupportedError(reason)
    warn(cached.operation.location, f"this constant is not packed: {reason}")
    emit.inline_body(cached.operation)
    return []


def _repack(constant: ops.Constant, layout: CacheLayout, dtype: ScalarType) -> ir.Value:
    data = constant_array(constant.value, constant.type.shape, dtype)
    shape = [size.constant for size in layout.shape]
    grid = dict(zip(layout.axes, np.indices(shape, sparse=True), strict=True))
    used = np.ones(shape, bool)
    for condition in layout.conditions:
        used &= condition.evaluate(grid.__getitem__) >= 0
    source = tuple(np.where(used, each.evaluate(grid.__getitem__), 0) for each in layout.source)
    packed = np.where(used, data[source], np.zeros((), data.dtype))
    return ops.Constant(constant_attribute(packed), memref_type(shape, dtype.in_memory)).buffer


def _take_packed_argument(cached: ops.Cached, layout: CacheLayout, dtype: ScalarType) -> ir.Value:
    array, function = cached.array, cached.operation.parent
    interface = Interface.of(function)
    if interface is None or array.owner != body(function) or _is_called(function):
        raise UnsupportedError(f"{buffer_name(array)} can arrive packed only as an argument from C")
    plain = interface.parameters[array.arg_number]
    shape = tuple(size.constant for size in layout.shape)
    packed = Parameter(plain.name, plain.dtype, plain.usage, shape=(math.prod(shape),))
    flat = ir.MemRefType.get([math.prod(shape)], dtype.in_memory)
    count = ScalarType.int64

    with ir.InsertionPoint(function):
        packer = emit.function(
            cached.request["pack_function"].value, [array.type, flat], public=True
        )
        destination = replace(packed, name="packed", usage=Usage.output, read_only=False)
        Interface((replace(plain, name="source"), destination)).attach(packer)
        sizer = emit.function(
            cached.request["size_function"].value, [], [count.in_register], public=True
        )
        Interface((), result=count).attach(sizer)
    with ir.InsertionPoint(body(sizer)):
        emit.operation("func.return", [Number.constant(math.prod(shape), count).value])
    with ir.InsertionPoint(body(packer)):
        source, target = body(packer).arguments
        plan_sweep(layout.copy_order(source), unroll=False)
        Copier(source, emit.reinterpret(target, shape), layout, dtype, dtype).fill(Facts())
        emit.operation("func.return")

    array.set_type(flat)
    signature = ir.FunctionType.get(list(body(function).arguments.types), [])
    function.attributes["function_type"] = ir.TypeAttr.get(signature)
    parameters = tuple(packed if each is plain else each for each in interface.parameters)
    replace(interface, parameters=parameters).attach(function)
    return emit.reinterpret(array, shape)


def _is_called(function: ir.Operation) -> bool:
    calls = descendants(function.parent, "func.call")
    return any(callee_name(call) == symbol_name(function) for call in calls)


rule_pass("nest-pack-arrays", "Put packed arrays in the order in which they are read.", pack)
