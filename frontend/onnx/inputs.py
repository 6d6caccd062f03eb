"""The shapes of a model's inputs, with the sizes that stay open, and the values of some."""

import math
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import ArrayLike

from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.es.coercion import as_array, as_integers
from milliner.dialects.es.draft import typical_size
from milliner.dialects.es.shapes import Shape
from milliner.dialects.es.types import Array
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import Dim, named
from milliner.importing.selection import Dims, size_limit
from milliner.onnx.model import element_type
from milliner.onnx.narrow import ElementType, NarrowType

Shapes: TypeAlias = Mapping[str, Sequence[int | str]]

_Pattern: TypeAlias = tuple[int | str, ...]  # A number or a name for each axis.
_Declared: TypeAlias = _Pattern | None  # None if even the rank is open.

# Exporters repeat these on unrelated axes, so they do not say that two sizes are equal.
_PLACEHOLDER = re.compile(r"\W*|_|-\d+|none|null|nan|unk|unknown|undefined|dyn|dynamic|any", re.I)


def input_shapes(
    inputs: Sequence[onnx.ValueInfoProto], shapes: Shapes, dims: Dims
) -> dict[str, Shape]:
    """Each input's shape. A number in one input's shape also sets the size that it replaces."""
    declared = {each.name: _declared(each) for each in inputs}
    given = {name: _pattern(shape) for name, shape in shapes.items()}
    limits = {name: size_limit(name, limit) for name, limit in dims.items()}
    written = _size_names([*declared.values(), *given.values()])
    for name, shape in given.items():
        if name not in declared:
            raise InputError(f"no input is named {name!r}; {_offer(declared)}")
        _bind(name, declared[name], shape, limits)
    patterns = {}
    for name, pattern in (declared | given).items():
        if pattern is None:
            flag = shlex.quote(f"{name}=batch,3")
            raise InputError(
                f"the model does not give the rank of the input {name!r}: give its axes, as in "
                f"--shape {flag}, or shapes={{{name!r}: ('batch', 3)}}"
            )
        patterns[name] = _with_names(name, pattern, written, limits)
    names = _size_names(patterns.values())
    for name in dims:
        if name not in names and name not in written:
            raise InputError(f"no input has a size named {name!r}; {_offer(names)}")
    return _with_sizes(patterns, limits)


def _pattern(shape: Any) -> _Pattern:
    if not isinstance(shape, list | tuple):
        return as_integers(shape)
    return tuple(x if isinstance(x, str) else as_integers([x])[0] for x in shape)


def _with_names(
    owner: str, pattern: _Pattern, taken: list[str], limits: dict[str, int | tuple[int, int]]
) -> _Pattern:
    """Call each unnamed axis `<input>_<axis>`. It inherits what was set for its placeholder."""
    sizes = list(pattern)
    for axis, size in enumerate(pattern):
        if isinstance(size, str) and _PLACEHOLDER.fullmatch(size):
            name = f"{owner}_{axis}"
            while name in taken:
                name += "_"
            sizes[axis] = name
            if size in limits:
                limits.setdefault(name, limits[size])
    return tuple(sizes)


def _with_sizes(patterns: Mapping[str, _Pattern], limits: Dims) -> dict[str, Shape]:
    sizes: dict[int | str, Dim] = {}
    for pattern in patterns.values():
        for axis, name in enumerate(pattern):
            limit = limits.get(name, (0, None)) if isinstance(name, str) else name
            if isinstance(limit, int):
                sizes[name] = limit
            elif name not in sizes:
                sizes[name] = named(str(name), limit[0], limit[1], typical_size(axis, len(pattern)))
    return {name: tuple(sizes[x] for x in pattern) for name, pattern in patterns.items()}


def input_constants(
    inputs: Sequence[onnx.ValueInfoProto],
    shapes: Shapes,
    dims: Dims,
    constants: Mapping[str, ArrayLike],
) -> dict[str, Array]:
    """Each constant, with its input's element type. A flat list also takes its input's shape."""
    by_name, arrays = {each.name: each for each in inputs}, {}
    for name, given in constants.items():
        if name not in by_name:
            raise InputError(f"no input is named {name!r}; {_offer(by_name)}")
        pattern = _pattern(shapes[name]) if name in shapes else _declared(by_name[name])
        dtype = element_type(by_name[name].type.tensor_type.elem_type)
        try:
            arrays[name] = _shaped(_converted(given, dtype), _filled(pattern, dims))
        except InputError as error:
            cause = error.message.removesuffix(": cast the tensor first")
            raise InputError(f"the constant for the input {name!r}: {cause}") from None
    return arrays


def _converted(given: ArrayLike, dtype: ElementType) -> Array:
    if not isinstance(dtype, NarrowType):
        array = as_array(given, dtype)
        if dtype.is_float and (np.isinf(array) & np.isfinite(given)).any():
            raise InputError(f"a number is too large for {dtype.name}")
        return array
    if isinstance(given, np.ndarray | np.generic) and given.dtype == dtype.numpy:
        return np.array(given)
    values = as_array(given, ScalarType.float64)
    with np.errstate(all="ignore"):
        array = values.astype(dtype.numpy)
    if not np.array_equal(array.astype(np.float64), values, equal_nan=True):
        raise InputError(f"a number is not a value of {dtype.name}")
    return array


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


def _fits(shape: _Pattern, pattern: _Pattern) -> bool:
    return len(pattern) == len(shape) and all(
        isinstance(wanted, str) or isinstance(size, str) or wanted == size
        for wanted, size in zip(pattern, shape, strict=True)
    )


def _filled(pattern: _Declared, dims: Dims) -> _Declared:
    limits: dict[int | str, Any] = {name: size_limit(name, limit) for name, limit in dims.items()}
    return pattern and tuple(limits[x] if isinstance(limits.get(x), int) else x for x in pattern)


def _declared(value: onnx.ValueInfoProto) -> _Declared:
    if not value.type.HasField("tensor_type"):
        raise UnsupportedError(f"the input {value.name!r} is not a tensor")
    if not value.type.tensor_type.HasField("shape"):
        return None
    return tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or "?"
        for dim in value.type.tensor_type.shape.dim
    )


def _size_names(patterns: Iterable[_Declared]) -> list[str]:
    sizes = (size for pattern in patterns for size in pattern or ())
    return list(dict.fromkeys(size for size in sizes if isinstance(size, str)))


def _bind(
    name: str, pattern: _Declared, shape: _Pattern, limits: dict[str, int | tuple[int, int]]
) -> None:
    subject = f"the shape {_show(shape)} for the input {name!r}"
    if any(isinstance(size, int) and size < 0 for size in shape):
        raise InputError(f"{subject} has a negative size")
    if pattern is None:
        return
    if not _fits(shape, pattern):
        raise InputError(f"{subject} contradicts the model, which declares {_show(pattern)}")
    for wanted, size in zip(pattern, shape, strict=True):
        if isinstance(wanted, int) or isinstance(size, str) or _PLACEHOLDER.fullmatch(wanted):
            continue
        limit = limits.get(wanted, size)
        low, high = (limit, limit) if isinstance(limit, int) else limit
        if not low <= size <= high:
            already = low if low == high else f"{low}..{high}"
            raise InputError(f"{subject} makes {wanted!r} {size}, but it is {already} already")
        limits[wanted] = size


def _show(pattern: _Pattern) -> str:
    return f"[{', '.join(repr(x) if str(x).isdigit() else str(x) for x in pattern)}]"


def _offer(names: Iterable[str]) -> str:
    return f"the model has {', '.join(map(repr, names)) or 'none'}"
