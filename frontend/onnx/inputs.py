"""Fixing the sizes that a model's inputs leave open."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import TypeAlias

import onnx

from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.es.arguments import as_integers
from milliner.dialects.es.shapes import Shape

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
            filled = pattern and tuple(sizes.get(str(size), size) for size in pattern)
            if filled is None or any(isinstance(size, str) for size in filled):
                still_open[name] = filled
            else:
                fixed[name] = as_integers(filled)
    if still_open:
        raise InputError(_how_to_fix(still_open))
    return fixed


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
    if len(pattern) != len(shape) or any(
        isinstance(wanted, int) and wanted != size
        for wanted, size in zip(pattern, shape, strict=True)
    ):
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
    return "any rank" if pattern is None else f"[{', '.join(map(str, pattern))}]"


def _offer(names: Iterable[str]) -> str:
    return f"the model has {', '.join(map(repr, names)) or 'none'}"
