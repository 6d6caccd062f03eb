"""PyTorch's tensors as NumPy's arrays, and back, in the same memory."""

from typing import Any

import numpy as np
import torch

from milliner.dialects.errors import UnsupportedError
from milliner.dialects.es.types import ANY, Array
from milliner.dialects.scalar_type import ScalarType

_TYPES = {getattr(torch, each.name): each for each in ANY.members}
_BFLOAT16 = ScalarType.bfloat16.numpy


def element_type(tensor: torch.Tensor) -> ScalarType:
    """Refuses any tensor that an array cannot stand for."""
    if tensor.device.type != "cpu":
        raise UnsupportedError(f"a tensor is on the device '{tensor.device}', and not on the CPU")
    if tensor.layout != torch.strided or tensor.is_nested:
        raise UnsupportedError("sparse and nested tensors are not supported")
    return scalar_type(tensor.dtype)


def scalar_type(dtype: torch.dtype) -> ScalarType:
    if dtype not in _TYPES:
        raise UnsupportedError(f"{dtype} is not supported")
    return _TYPES[dtype]


def as_array(tensor: torch.Tensor) -> Array:
    is_foreign = tensor.dtype == torch.bfloat16  # NumPy has it only through ml_dtypes.
    array: Array = (tensor.detach().view(torch.int16) if is_foreign else tensor).numpy(force=True)
    return array.view(_BFLOAT16) if is_foreign else array


def as_tensor(array: Array) -> torch.Tensor:
    if array.dtype == _BFLOAT16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def traced_value(size: Any) -> int | None:
    """What a size was in the call that was traced. None if the data decides it."""
    value: int | None = size if isinstance(size, int) else size.node.hint
    return value


def memory_order(tensor: torch.Tensor) -> list[int]:
    """Its axes, outermost first. Those of size 1 have no place in memory, and stay put."""
    strides: list[Any] = [*map(traced_value, tensor.stride())]
    placed = [axis for axis, size in enumerate(tensor.shape) if traced_value(size) != 1]
    outermost = iter(placed if None in strides else sorted(placed, key=lambda at: -strides[at]))
    return [next(outermost) if axis in placed else axis for axis in range(tensor.ndim)]


def inverse(order: list[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)
