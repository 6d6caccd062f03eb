"""Operators that make a tensor from numbers."""

from typing import Any

from milliner import es
from milliner.dialects.scalar_type import ScalarType
from milliner.es import Tensor
from milliner.importing.common import filled, iota
from milliner.pytorch.call import Call, Operand, converts


@converts("full", "full_like")
def full(call: Call, like: Any, value: Operand) -> Tensor:
    return es.Expand(call.tensor(value), call.shape)


@converts("empty.memory_format", "empty_permuted", "empty_strided")
def empty(call: Call, *layout: Any) -> Tensor:
    return filled(call.tensor(0), call.shape)


@converts("scalar_tensor")
def scalar_tensor(call: Call, value: Operand) -> Tensor:
    return call.tensor(value)


@converts("arange.start_step")
def arange(call: Call, start: Operand, end: Operand, step: Operand) -> Tensor:
    wide = ScalarType.float64 if call.dtype.is_float else ScalarType.int64
    numbers = iota(call.builder, call.shape[0]).astype(wide)
    if not (isinstance(step, int) and step == 1):
        numbers *= call.tensor(step, wide)
    return numbers if isinstance(start, int) and start == 0 else numbers + call.tensor(start, wide)
