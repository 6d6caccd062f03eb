"""A function of a loaded package, as Python calls it."""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NoReturn

import numpy as np

from milliner.dialects.errors import MillinerError, UnsupportedError
from milliner.package.converters import (
    ArgumentError,
    Converter,
    Given,
    Layout,
    Sizes,
    address_of,
    converter,
)
from milliner.package.formula import symbols_in, value_of
from milliner.package.manifest import Argument, Signature
from milliner.package.shortcut.plan import plan_for

_RESULTS = {
    "int32_t": ctypes.c_int32,
    "int64_t": ctypes.c_int64,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
}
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

    _free: Any = None  # For outputs that the library allocates.
    _remember: Callable[..., None] | None = None  # The C extension supplies it, if there is one.

    def __init__(self, signature: Signature, symbol: Any, library: object) -> None:
        self.signature = signature
        self.name = signature.name
        self._symbol = symbol
        self._symbol.restype = _RESULTS.get(signature.result)
        self._library = library  # It is unloaded when nothing refers to it.

    def __repr__(self) -> str:
        return f"<function {self.signature}>"

    def __call__(self, /, *values: Any, **named: Any) -> Any:
        return self._call(values, named)

    def _call(self, values: tuple[Any, ...], named: dict[str, Any] | None) -> Any:
        try:
            return self._run(self._bound(Given(values, named or {})))
        except ArgumentError as error:
            error.locate(self.name)
            raise

    def _bound(self, given: Given) -> Given:
        raise NotImplementedError

    def _run(self, given: Given) -> Any:
        raise NotImplementedError

    def _passed_checks(self, given: Given, sizes: Sizes, layouts: Mapping[str, Layout]) -> None:
        """Calls like this one need no more of them."""
        symbols = self._symbol, self._free
        if self._remember and (plan := plan_for(self.signature, given, sizes, layouts, symbols)):
            self._remember(plan, given.values, given.named)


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
    def _converters(self) -> list[tuple[Argument, Converter]]:
        return [(each, converter(each)) for each in self.inputs]

    def _bound(self, given: Given) -> Given:
        given.bind(self.inputs)
        return given

    def _run(self, given: Given) -> Any:
        pointers = [convert(given[each], {}) for each, convert in self._converters]
        layouts: dict[str, Any] = {each.name: (each.shape, each.dtype) for each in self.outputs}
        outputs = [np.empty(*layout) for layout in layouts.values()]
        if status := self._symbol(*pointers, *map(address_of, outputs)):
            raise self._refusal(status, given)
        self._passed_checks(given, {}, layouts)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _refusal(self, status: int, given: Given) -> MillinerError:
        return CallError(self.name, status)

    def _fail(self, status: int, values: tuple[Any, ...], named: dict[str, Any] | None) -> NoReturn:
        """For a call that the C extension made."""
        raise self._refusal(status, self._bound(Given(values, named or {})))


class NestFunction(NativeFunction):
    """Works in place. The sizes that its arrays give may be left out, all together."""

    @cached_property
    def _converters(self) -> list[tuple[Argument, Converter]]:
        arguments = self.signature.arguments
        if any(each.pointers > 1 for each in arguments):
            raise UnsupportedError(
                "arrays that the function allocates are not supported", self.name
            )
        return [(each, converter(each)) for each in arguments]

    @cached_property
    def _formulas(self) -> list[tuple[Argument, str]]:
        """The axes that are computed from dimensions, as `H - 2` is."""
        arguments = self.signature.arguments
        plain = {"", *(each.name for each in arguments)}
        shapes = self.signature.own.get("shapes", ())
        axes = ((each, size) for each in arguments if each.name in shapes for size in each.shape)
        return [(each, size) for each, size in axes if isinstance(size, str) and size not in plain]

    @cached_property
    def _required(self) -> list[Argument]:
        _ = self._converters  # A function that cannot be called says so first.
        return self.signature.required

    def _bound(self, given: Given) -> Given:
        is_short = len(given.everything) == len(self._required)
        given.bind(self._required if is_short else self.signature.arguments)
        return given

    def _run(self, given: Given) -> Any:
        sizes, pairs = Sizes(), self._converters
        found = {x.name: convert(given[x], sizes) for x, convert in pairs if x.name in given.places}
        for each, convert in pairs:
            if each.name not in found:
                found[each.name] = convert(sizes[each.name], sizes)
            elif each.name in sizes:
                value = given[each].item() if each.pointers else given[each]
                if value != sizes[each.name]:
                    message = f"'{each.source_name}' is {value}, but the arrays make it"
                    raise ArgumentError(f"{message} {sizes[each.name]}")
        self._check_formulas(given, sizes)
        self._passed_checks(given, sizes, {})
        return self._symbol(*(found[each.name] for each, _ in pairs))

    def _check_formulas(self, given: Given, sizes: Sizes) -> None:
        for array, formula in self._formulas:
            names = [symbol.name for symbol in symbols_in(formula)]
            for name in {*names} - sizes.keys():
                sizes[name] = int(np.asarray(given.everything[given.places[name]]).item())
                if sizes[name] < 0:
                    raise ArgumentError(f"'{name}' must be at least 0, not {sizes[name]}")
            if (wanted := max(value_of(formula, sizes), 0)) != sizes[formula]:
                known = " and ".join(f"{name} = {sizes[name]}" for name in names)
                raise ArgumentError(
                    f"the axis {formula} of '{array.source_name}' must have the length {wanted}, "
                    f"not {sizes[formula]}, since {known}"
                )


def prepared(function: NativeFunction, values: Sequence[Any]) -> Callable[[], Any]:
    """A call with a value for each C argument, checked once. Keep `values` alive meanwhile."""
    pairs = zip(function.signature.arguments, values, strict=True)
    return partial(function._symbol, *(converter(each)(value, Sizes()) for each, value in pairs))
