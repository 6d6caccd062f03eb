"""Fixing the sizes that a model's inputs leave open, and the values of some."""

import math
import shlex
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import TypeAlias

import numpy as np
import onnx
from numpy.typing import ArrayLike

from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.es.coercion import as_array, as_integers
from milliner.dialects.es.shapes import Shape
from milliner.dialects.es.types import Array
from milliner.onnx.model import dtype_from_onnx

# A number, a name, or "?" for a size with neither. None if even the rank is open.
_Declared: TypeAlias = tuple[int | str, ...] | None
_UNNAMED = "?"


def input_shapes(
    inputs: Sequence[onnx.ValueInfoProto],
    shapes: Mapping[str, Sequence[int]],
    dims: Mapping[str, int],
) -> dict[str, Shape]:
    """Each input's shape. Giving one input's shape also sets the sizes that it names."""
    declared = {each.name: _declared(each) for each in inputs}
    names = _size_names(declared.values())
    for name, size in dims.items():
        if name not in names:
            raise InputError(f"no input has a size named {name!r}; {_offer(names)}")
        if not isinstance(size, Integral) or size < 0:
            raise InputError(f"the size {name!r} must be a whole number, 0 or more, not {size!r}")
    sizes = {name: int(size) for name, size in dims.items()}
    fixed = {name: as_integers(shape) for name, shape in shapes.items()}
    for name, shape in fixed.items():
        if name not in declared:
            raise InputError(f"no input is named {name!r}; {_offer(declared)}")
        _bind(name, declared[name], shape, sizes)
    still_open: dict[str, _Declared] = {}
    for name, pattern in declared.items():
        if name not in fixed:
            filled = _filled(pattern, sizes)
            if filled is None or any(isinstance(size, str) for size in filled):
                still_open[name] = filled
            else:
                fixed[name] = as_integers(filled)
    if still_open:
        raise InputError(_how_to_fix(still_open))
    return fixed


def input_constants(
    inputs: Sequence[onnx.ValueInfoProto],
    shapes: Mapping[str, Sequence[int]],
    dims: Mapping[str, int],
    constants: Mapping[str, ArrayLike],
) -> dict[str, Array]:
    """Each constant, with its input's element type. A flat list also takes its input's shape."""
    by_name, arrays = {each.name: each for each in inputs}, {}
    for name, given in constants.items():
        if name not in by_name:
            raise InputError(f"no input is named {name!r}; {_offer(by_name)}")
        pattern = _filled(_declared(by_name[name]), dims)
        dtype = dtype_from_onnx(by_name[name].type.tensor_type.elem_type)
        try:
            array = as_array(given, dtype)
            if dtype.is_float and (np.isinf(array) & np.isfinite(given)).any():
                raise InputError(f"a number is too large for {dtype.name}")
            arrays[name] = _shaped(array, as_integers(shapes[name]) if name in shapes else pattern)
        except InputError as error:
            cause = error.message.removesuffix(": cast the tensor first")
            raise InputError(f"the constant for the input {name!r}: {cause}") from None
    return arrays


def _shaped(array: Array, pattern: _Declared) -> Array:
    if pattern is None:
        return array
    if array.ndim <= 1:
        known = math.prod(size for size in pattern if isinstance(size, int))
        rest = array.size // max(known, 1)
        shape = [size if isinstance(size, int) else rest for size in pattern]
        if math.prod(shape) == array.size and min(shape, default=0) >= 0:
            array = array.reshape(shape)
    if not _fits(array.shape, pattern):
        raise InputError(f"its shape must be {_show(pattern)}, not {list(array.shape)}")
    return array


def _fits(shape: Shape, pattern: Sequence[int | str]) -> bool:
    return len(pattern) == len(shape) and all(
        isinstance(wanted, str) or wanted == size
        for wanted, size in zip(pattern, shape, strict=True)
    )


def _filled(pattern: _Declared, sizes: Mapping[str, int]) -> _Declared:
    return pattern and tuple(sizes.get(x, x) if isinstance(x, str) else x for x in pattern)


def _declared(value: onnx.ValueInfoProto) -> _Declared:
    if not value.type.HasField("tensor_type"):
        raise UnsupportedError(f"the input {value.name!r} is not a tensor")
    if not value.type.tensor_type.HasField("shape"):
        return None
    return tuple(
        dim.dim_value
        if dim.HasField("dim_value") and dim.dim_value >= 0
        else dim.dim_param or _UNNAMED
        for dim in value.type.tensor_type.shape.dim
    )


def _size_names(patterns: Iterable[_Declared]) -> list[str]:
    sizes = (size for pattern in patterns for size in pattern or ())
    return list(dict.fromkeys(size for size in sizes if isinstance(size, str) and size != _UNNAMED))


def _bind(name: str, pattern: _Declared, shape: Shape, sizes: dict[str, int]) -> None:
    subject = f"the shape {list(shape)} for the input {name!r}"
    if any(size < 0 for size in shape):
        raise InputError(f"{subject} has a negative size")
    if pattern is None:
        return
    if not _fits(shape, pattern):
        raise InputError(f"{subject} contradicts the model, which declares {_show(pattern)}")
    for wanted, size in zip(pattern, shape, strict=True):
        if (
            isinstance(wanted, str)
            and wanted != _UNNAMED
            and sizes.setdefault(wanted, size) != size
        ):
            raise InputError(
                f"{subject} makes {wanted!r} {size}, but it is {sizes[wanted]} already"
            )


def _how_to_fix(still_open: Mapping[str, _Declared]) -> str:
    lines = ["the model leaves sizes open:"]
    for size in _size_names(still_open.values()):
        holders = ", ".join(name for name, pattern in still_open.items() if size in (pattern or ()))
        flag = shlex.quote(f"{size}=N")
        lines.append(f"{size} (in {holders}): set it with --dim {flag}, or dims={{{size!r}: N}}")
    for name, pattern in still_open.items():
        if pattern is None or _UNNAMED in pattern:
            example = [
                str(size) if isinstance(size, int) else chr(ord("A") + axis % 26)
                for axis, size in enumerate(pattern or ("?", "?"))
            ]
            flag = shlex.quote(f"{name}={'x'.join(example)}")
            lines.append(
                f"the shape of {name} ({_show(pattern)}): set it with --shape {flag}, "
                f"or shapes={{{name!r}: [{', '.join(example)}]}}"
            )
    return "\n  ".join(lines)


def _show(pattern: _Declared) -> str:
    if pattern is None:
        return "any rank"
    return f"[{', '.join(repr(x) if str(x).isdigit() else str(x) for x in pattern)}]"


def _offer(names: Iterable[str]) -> str:
    return f"the model has {', '.join(map(repr, names)) or 'none'}"
