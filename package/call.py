"""A function of a loaded package, as Python calls it."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import count, repeat
from operator import call
from typing import Any

import numpy as np

from milliner.dialects.errors import MillinerError, UnsupportedError
from milliner.dialects.size import from_text, length_at, symbols_in
from milliner.package.converters import (
    ArgumentError,
    Converter,
    Sizes,
    address_of,
    at_sizes,
    converter,
)
from milliner.package.manifest import Argument, Signature

_RESULTS = {
    "int32_t": ctypes.c_int32,
    "int64_t": ctypes.c_int64,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
}
_REMEMBERED = 1024
_FAILURES = {
    1: "an index in its input is out of range",
    2: "there is not enough memory",
    3: "this CPU lacks instructions that the package was built for",
    4: "a size that its data decides does not fit",
    6: "the state is not one of its own",
    7: "the package's file of weights is missing, cut short or of another build",
}


class CallError(MillinerError, RuntimeError):
    """A graph returned a `status` other than 0."""

    def __init__(self, function: str, status: int, reason: str = "") -> None:
        reason = reason or _FAILURES.get(status, f"it failed with status {status}")
        super().__init__(reason, function)
        self.status = status

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.where, self.status, self.message)


class NativeFunction:
    """Checks its arguments, by position or by name, and only then runs native code."""

    def __init__(self, signature: Signature, symbol: Any, library: object) -> None:
        self.signature = signature
        self.name = signature.name
        self._symbol = symbol
        self._symbol.restype = _RESULTS.get(signature.result)
        self._library = library  # It is unloaded when nothing refers to it.

    def __repr__(self) -> str:
        return f"<function {self.signature}>"

    def __call__(self, /, *values: Any, **named: Any) -> Any:
        raise NotImplementedError

    def _bind(
        self, wanted: Sequence[Argument], values: tuple[Any, ...], named: dict[str, Any]
    ) -> tuple[Any, ...]:
        rest = wanted[len(values) :]
        keys = [each.source_name if each.source_name in named else each.name for each in rest]
        if len(values) > len(wanted) or set(keys) != named.keys():
            given = f"{len(values)} by position" + f" and {', '.join(named)} by name" * bool(named)
            listed = ", ".join(map(str, wanted))
            message = f"takes {len(wanted)} arguments ({listed}), but was given {given}"
            raise ArgumentError(message, self.name)
        return (*values, *(named[key] for key in keys))


class GraphFunction(NativeFunction):
    """Takes a graph's inputs, and returns its output, or a tuple of several."""

    @property
    def _tensors(self) -> Sequence[Argument]:
        return self.signature.arguments

    @cached_property
    def inputs(self) -> list[Argument]:
        return [each for each in self._tensors if each.usage == "input"]

    @cached_property
    def outputs(self) -> list[Argument]:
        return [each for each in self._tensors if each.usage != "input"]

    @cached_property
    def _plan(self) -> tuple[list[Converter], list[tuple[Any, np.dtype[Any]]]]:
        return list(map(converter, self.inputs)), [(o.shape, o.dtype) for o in self.outputs]

    def __call__(self, /, *values: Any, **named: Any) -> Any:
        converters, layouts = self._plan
        if named or len(values) != len(converters):
            values = self._bind(self.inputs, values, named)
        try:
            pointers = [convert(value, {}) for convert, value in zip(converters, values)]  # noqa: B905
        except ArgumentError as error:
            error.locate(self.name)
            raise
        outputs = [np.empty(shape, dtype) for shape, dtype in layouts]
        if status := self._symbol(*pointers, *map(address_of, outputs)):
            raise CallError(self.name, status)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)


class NestFunction(NativeFunction):
    """Works in place. The sizes that its arrays give may be left out, all together."""

    @cached_property
    def _converters(self) -> list[Converter]:
        arguments = self.signature.arguments
        if any(each.pointers > 1 for each in arguments):
            raise UnsupportedError(
                "arrays that the function allocates are not supported", self.name
            )
        return list(map(converter, arguments))

    @cached_property
    def _dimensions(self) -> list[Argument]:
        arguments = self.signature.arguments
        named = {size for each in arguments for size in each.shape}
        return [each for each in arguments if each.name in named]

    @cached_property
    def _plans(self) -> dict[object, list[tuple[Converter, int]]]:
        """For the sizes of recent calls: how to convert each argument, and from which value."""
        return {}

    def __call__(self, /, *values: Any, **named: Any) -> Any:
        converters, given, key = self._converters, len(values), None
        sizes: Sizes = {}  # `Sizes()` would take longer than all the rest.
        try:
            if self._dimensions and not named:
                key = tuple([x if type(x) is int else getattr(x, "shape", None) for x in values])
                if plan := self._plans.get(key):
                    return self._symbol(*[convert(values[at], sizes) for convert, at in plan])
            if named or len(values) != len(converters):
                values = self._complete(values, named)
            converted = [*map(call, converters, values, repeat(sizes))]
            if sizes:
                self._check_dimensions(values, sizes)
                if key is not None:
                    self._remember(key, values, sizes, given)
        except ArgumentError as error:
            error.locate(self.name)
            raise
        return self._symbol(*converted)

    def _remember(self, key: object, values: tuple[Any, ...], sizes: Sizes, given: int) -> None:
        """Checking run-time sizes takes longer than a small nest does."""
        arguments, plan = self.signature.arguments, list[tuple[Converter, int]]()
        pairs = [(each, x) for each, x in zip(arguments, values, strict=True) if each.name in sizes]
        if any(each.pointers or type(x) is not int for each, x in pairs):
            return
        positions = count()
        for each, value in zip(arguments, values, strict=True):
            if each.name in sizes:
                constant = converter(each)(value, sizes)
                at = next(positions) if given == len(values) else 0
                plan.append((partial(_always, constant), at))
            else:
                plan.append((converter(at_sizes(each, sizes)), next(positions)))
        if next(positions) == given:
            remember(self._plans, key, plan)

    def _complete(self, values: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        arguments = self.signature.arguments
        others = [each for each in arguments if each.pointers or each not in self._dimensions]
        if len(values) + len(named) != len(others):
            return self._bind(arguments, values, named)
        given = dict(
            zip((each.name for each in others), self._bind(others, values, named), strict=True)
        )
        sizes = Sizes()
        for each, convert in zip(arguments, self._converters, strict=True):
            if each.is_array:
                convert(given[each.name], sizes)
        return tuple({**sizes, **given}[each.name] for each in arguments)

    def _check_dimensions(self, values: tuple[Any, ...], sizes: Sizes) -> None:
        for each, value in zip(self.signature.arguments, values, strict=True):
            if each.name in sizes:
                given = value.item() if each.pointers else value
                if given != sizes[each.name]:
                    message = f"'{each.source_name}' is {given}, but the arrays make it"
                    raise ArgumentError(f"{message} {sizes[each.name]}")
        given = {x.name: value for x, value in zip(self.signature.arguments, values, strict=True)}
        for array, text in self._formulas:
            names = [symbol.name for symbol in symbols_in(from_text(text))]
            sizes |= (used := {name: int(np.asarray(given[name]).item()) for name in names})
            if (wanted := length_at(text, used)) != sizes[text]:
                known = " and ".join(f"{name} = {sizes[name]}" for name in names)
                raise ArgumentError(
                    f"the axis {text} of '{array.source_name}' must have the length {wanted}, "
                    f"not {sizes[text]}, since {known}"
                )

    @cached_property
    def _formulas(self) -> list[tuple[Argument, str]]:
        """The axes that are computed from dimensions, as `H - 2` is."""
        arguments = self.signature.arguments
        plain = {"", *(each.name for each in arguments)}
        shapes = self.signature.own.get("shapes", ())
        axes = ((each, size) for each in arguments if each.name in shapes for size in each.shape)
        return [(each, size) for each, size in axes if isinstance(size, str) and size not in plain]


def _always(constant: Any, _value: Any, _sizes: Sizes) -> Any:
    return constant


def remember(plans: dict[Any, Any], key: object, plan: object) -> None:
    if len(plans) >= _REMEMBERED:
        plans.clear()
    plans[key] = plan


def prepared(function: NativeFunction, values: Sequence[Any]) -> Callable[[], Any]:
    """A call with a value for each C argument, checked once. Keep `values` alive meanwhile."""
    pairs = zip(function.signature.arguments, values, strict=True)
    return partial(function._symbol, *(converter(each)(value, Sizes()) for each, value in pairs))
