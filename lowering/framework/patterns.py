"""Patterns: formulas over captures, written with the ES functions.

    @pattern(lambda x: x * es.Sigmoid(x))
    def silu(x: Tensor) -> Tensor:
        return es.Silu(x)

A pattern matches only what it says. An attribute that it leaves out must have its default, a number
must not widen a broadcast, and the ops within it must have no user outside it.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import MISSING
from itertools import count
from typing import Any, NamedTuple, NoReturn

import numpy as np
from mlir import ir

from milliner.dialects.es import ops
from milliner.dialects.es.coercion import as_attribute, as_list
from milliner.dialects.es.prototypes.model import Prototype
from milliner.dialects.es.tensor import Tensor
from milliner.dialects.es.values import constant_value
from milliner.dialects.kit import PACK, Kind, Op
from milliner.dialects.navigate import defining_op
from milliner.lowering.framework import guards
from milliner.lowering.framework.literals import equals, normalised, number_in
from milliner.lowering.framework.rules import Rule
from milliner.lowering.framework.scope import Scope

_COMMUTATIVE = ops.Add, ops.Mul, ops.Max, ops.Min, ops.And, ops.Or, ops.Xor, ops.Equal
_RESULT = "y"


class _Match(NamedTuple):
    """One way in which part of a pattern matches. Backtracking drops it, so it never changes."""

    scope: Scope
    captures: dict[str, Any]
    seen: dict[_Op, ir.Value]
    shared: tuple[ir.Value, ...] = ()
    operands: tuple[ir.Value, ...] = ()  # What the pattern takes as given.

    def capturing(self, name: str, found: Any) -> Iterator[_Match]:
        operands = (*self.operands, found) if isinstance(found, ir.Value) else self.operands
        if name not in self.captures:
            yield self._replace(captures={**self.captures, name: found}, operands=operands)
        elif _same(self.captures[name], found):
            yield self

    def is_closed(self, root: ir.Value) -> bool:
        """Whether the ops within would be dead once the root is replaced."""
        inside = set(self.seen.values())
        within = inside - {root, *self.shared}
        block = root.owner.operation.block  # Work must not move into a loop.
        return within.isdisjoint(self.operands) and all(
            x.owner.operation.block == block and _stays_in(x, inside) for x in within
        )


class _PatternEmitter:
    """Takes an `Emitter`'s place, so that ES functions and operators make patterns."""

    def apply(self, cls: type[ops.TensorOp], **arguments: Any) -> Pattern:
        fields = cls.fields(Kind.OPERAND, Kind.PACKED, Kind.ATTRIBUTE)
        defaults = {field.name: field.default for field in fields if field.default is not MISSING}
        return _Op(cls, cls.NAME, defaults | arguments)

    def apply_operator(
        self, prototype: Prototype, arguments: dict[str, Any], counts: Sequence[int | None]
    ) -> list[list[Pattern]]:
        for name, each in prototype.named(prototype.attributes).items():
            if not _has_captures(arguments[name]):
                arguments[name] = as_attribute(name, arguments[name], each.kind)
        call = _Op(ops.Custom, prototype.name, arguments)
        if prototype.has_one_output:
            return [[call]]
        if None in counts:
            raise guards.misuse(f"a pattern needs {' and '.join(prototype.counts)}")
        call.counts, index = list(counts), count()
        return [
            [
                _Op(ops.Output, "", {"results": call, "index": next(index)})
                for _ in range(length or 0)
            ]
            for length in counts
        ]

    def building(self) -> None:
        raise guards.misuse("a pattern has no value yet: test it with `where`, or in the rule")


class Pattern(Tensor):
    """A capture, or a formula over captures."""

    emitter: Any = _PatternEmitter()
    builder = emitter

    def __init__(self, matches: Callable[[Any, Any, _Match], Iterator[_Match]]) -> None:
        self.matches = matches  # Takes an operand or attribute, its op, and the match so far.
        self.roots: tuple[str, ...] = ()

    def where(self, test: Callable[[Any], object]) -> Pattern:
        """Match only a tensor or an attribute that passes `test`."""

        def matches(found: Any, user: Any, match: _Match) -> Iterator[_Match]:
            if found is not None and test(match.scope.wrap(found)):
                yield from self.matches(found, user, match)

        return _like([self], matches)

    @property
    def shape(self) -> NoReturn:
        raise AttributeError  # `__getattr__` says why.

    dtype = shape

    def astype(self, dtype: Any) -> Tensor:
        return _Op(ops.Cast, ops.Cast.NAME, {"x": self, "to": dtype})

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"a pattern has no '{name}': test it with `where`, or in the rule")

    def __repr__(self) -> str:
        return "<Pattern>"


class _Op(Pattern):
    counts: list[int | None] | None = None  # Of the outputs of an operator that has several.

    def __init__(self, cls: type[Op], name: str, arguments: dict[str, Any]) -> None:
        self.cls, self.name, self.matches, self.roots = cls, name, self._matches, (cls.NAME,)
        self.arguments = {key: _as_pattern(key, given) for key, given in arguments.items()}

    def _matches(self, found: Any, _user: Any, match: _Match) -> Iterator[_Match]:
        if not isinstance(found, ir.Value):
            return
        if self in match.seen:  # A formula that is written once and used twice is one value.
            yield from [match] if match.seen[self] == found else []
            return
        op = self.cls.match(defining_op(found))
        if op is None or (isinstance(op, ops.Custom) and not self._is_called_by(op)):
            return
        given = normalised(op)
        match = match._replace(seen={**match.seen, self: found})
        orders = [given]
        if isinstance(op, _COMMUTATIVE) and op.a != op.b:
            orders.append({"a": op.b, "b": op.a})
        for order in orders:
            pairs = [(wanted, order.get(key)) for key, wanted in self.arguments.items()]
            yield from _all(pairs, op, match)

    def _is_called_by(self, op: ops.Custom) -> bool:
        is_ours = op.name == self.name and not op.built_in
        return is_ours and self.counts in (None, list(op.output_counts))


class Captures:
    """Any number of captures, as attributes: `c.query`, `c.keys`."""

    def __init__(self, lookup: Callable[[str], Any]) -> None:
        self._lookup = lookup

    def __getattr__(self, name: str) -> Any:
        return self._lookup(name)


def constant(capture: Any) -> Pattern:
    """Match a constant, and capture its elements as a read-only array."""

    def matches(found: Any, user: Any, match: _Match) -> Iterator[_Match]:
        if isinstance(found, ir.Value) and (array := constant_value(found)) is not None:
            yield from capture.matches(array, user, match)

    return Pattern(matches)


def number(capture: Any) -> Pattern:
    """Match a constant that is one number throughout and widens no broadcast, and capture that."""

    def matches(found: Any, user: Any, match: _Match) -> Iterator[_Match]:
        if (element := number_in(found, user)) is not None:
            yield from capture.matches(element.item(), user, match)

    return Pattern(matches)


def one_of(*options: Any) -> Pattern:
    """Match any of `options`. The captures of the others are None."""
    patterns = [_as_pattern("", option) for option in options]

    def matches(found: Any, user: Any, match: _Match) -> Iterator[_Match]:
        for option in patterns:
            yield from option.matches(found, user, match)

    return _like(patterns, matches)


def shared(formula: Any) -> Pattern:
    """Let the result of `formula` have other users. It then stays in the graph for them."""

    def matches(found: Any, user: Any, match: _Match) -> Iterator[_Match]:
        for each in formula.matches(found, user, match):
            yield each._replace(shared=(*each.shared, found))

    return _like([formula], matches)


def named(capture: Any, formula: Any) -> Pattern:
    """Match `formula`, and capture its result."""

    def matches(found: Any, user: Any, match: _Match) -> Iterator[_Match]:
        for inner in formula.matches(found, user, match):
            for each in capture.matches(found, user, inner):
                yield each._replace(operands=inner.operands)

    return _like([formula], matches)


def pattern(
    formula: Callable[..., Any], *, grouped: bool = False
) -> Callable[[Callable[..., Any]], Rule]:
    """Declare a rule that replaces `formula`, whose parameters are its captures.

    The rule takes, by name, the captures that it needs, and `y` for the matched result. If it
    returns None, the next way to match is tried. If the captures are many and
    `grouped`, the formula and the rule each take one `Captures` in their place.
    """
    guards.require_function(formula, "@pattern(lambda x: es.Relu(x))")

    def declare(function: Callable[..., Any]) -> Rule:
        guards.require_function(function, "@pattern(lambda x: es.Relu(x))")
        parameters, wanted = (list(inspect.signature(f).parameters) for f in (formula, function))
        names: set[str] = set()

        def capture(name: str) -> Pattern:
            names.add(name)
            return Pattern(lambda found, _user, match: match.capturing(name, found))

        def argument(name: str, lookup: Callable[[str], Any]) -> Any:
            return Captures(lookup) if grouped and name != _RESULT else lookup(name)

        def require_capture(name: str) -> None:
            if name not in {*names, *parameters, _RESULT}:
                raise guards.RuleError(f"its pattern has no capture '{name}'")

        with guards.answerable("rule", function):
            whole = formula(*(argument(name, capture) for name in parameters))
            if not isinstance(whole, Pattern) or not whole.roots:
                raise guards.RuleError("its pattern must apply an operator to its captures")
            for name in wanted:
                require_capture(name)

        def first_replacement(scope: Scope, root: ir.Value) -> Any:
            def found(name: str) -> Any:
                require_capture(name)
                is_result = name == _RESULT and name not in names
                return scope.wrap(root if is_result else match.captures.get(name))

            for match in whole.matches(root, None, _Match(scope, {}, {})):
                if match.is_closed(root):
                    made = function(**{name: argument(name, found) for name in wanted})
                    if made is not None:
                        return made
                    scope.discard()
            return None

        def apply(operation: ir.Operation) -> ir.Value | None:
            scope = Scope(operation)
            return scope.call(lambda: first_replacement(scope, operation.result))

        return Rule(function, whole.roots, apply, on_tensors=True)

    return declare


def _like(patterns: Sequence[Pattern], matches: Callable[..., Iterator[_Match]]) -> Pattern:
    made = Pattern(matches)
    if all(each.roots for each in patterns):
        made.roots = tuple(dict.fromkeys(root for each in patterns for root in each.roots))
    return made


def _as_pattern(key: str, given: Any) -> Pattern:
    if isinstance(given, Pattern):
        return given
    if isinstance(given, Tensor | np.ndarray):
        raise guards.misuse("a pattern holds captures and numbers: capture this with constant(c)")
    if _has_captures(given):
        parts = [_as_pattern("", each) for each in given]

        def each_matches(found: Any, user: Any, match: _Match) -> Iterator[_Match]:
            if isinstance(found, tuple) and len(found) == len(parts):
                yield from _all(list(zip(parts, found, strict=True)), user, match)

        return Pattern(each_matches)
    return Pattern(lambda found, user, match: iter([match] * equals(key, given, found, user)))


def _has_captures(given: Any) -> bool:
    return any(isinstance(each, Pattern) for each in as_list(given))


def _all(pairs: Sequence[tuple[Pattern, Any]], user: Any, match: _Match) -> Iterator[_Match]:
    if not pairs:
        yield match
        return
    wanted, found = pairs[0]
    for each in wanted.matches(found, user, match):
        yield from _all(pairs[1:], user, each)


def _same(a: Any, b: Any) -> bool:
    if a is None or b is None or isinstance(a, ir.Value) != isinstance(b, ir.Value):
        return a is b
    return np.array_equal(a, b) if isinstance(a, np.ndarray) else bool(a == b)


def _stays_in(value: ir.Value, inside: set[ir.Value]) -> bool:
    for use in value.uses:
        user = use.owner.operation
        if len(user.results) != 1:
            return False
        if not (_stays_in(user.result, inside) if user.name == PACK else user.result in inside):
            return False
    return True
