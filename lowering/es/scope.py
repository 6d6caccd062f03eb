'''Rules on tensors, which build with the ES functions just as a graph's author does.

    @rule(es.Transpose)
    def merge_transposes(op: Node) -> Tensor | None:
        """Two permutations in a row are one."""
        if inner := producer(op.x, es.Transpose):
            return es.Transpose(inner.x, [inner.perm[axis] for axis in op.perm])
        return None

A tensor works only during the call that it was made for, so no rule can reach an erased op.
'''

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from mlir import ir

from milliner.dialects.errors import InputError, MillinerError
from milliner.dialects.es import ops
from milliner.dialects.es.builder import GraphBuilder
from milliner.dialects.es.functions import function_of
from milliner.dialects.es.operators import Operator
from milliner.dialects.es.tensor import Tensor
from milliner.dialects.es.types import Array
from milliner.dialects.es.values import constant_value
from milliner.dialects.kit import OPS, PACK, Kind
from milliner.dialects.navigate import defining_op
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.es.graphs import is_used, operands_of
from milliner.lowering.guards import RuleError, erase_if_unused


class _Functions:
    """`milliner.es`, for the built-in rules, which come before the front end."""

    def __getattr__(self, name: str) -> Callable[..., Tensor]:
        self.__dict__[name] = function = function_of(getattr(ops, name))
        return function


es = _Functions()


def op_of(function: object) -> type[ops.TensorOp] | None:
    """The op that an ES function or a user's operator builds."""
    return ops.Custom if isinstance(function, Operator) else getattr(function, "builds", None)


def read(operation: ir.Operation | None, function: Callable[..., Any]) -> ops.TensorOp | None:
    """View `operation`, if it is one that `function` builds."""
    if (cls := op_of(function)) is None:
        raise InputError(f"expected an ES function such as es.Relu, not {function!r}")
    found = cls.match(operation)
    if isinstance(found, ops.Custom) and found.prototype.name != function.__name__:
        return None
    return found


def arguments_of(op: ops.TensorOp) -> dict[str, Any]:
    """Operands and attributes, under the names that the op's function gives them."""
    if isinstance(op, ops.Custom):
        return op.arguments()
    return {name: getattr(op, name) for name in _parameters(op.NAME)}


@cache
def _parameters(name: str) -> list[str]:
    return [field.name for field in OPS[name].fields(Kind.OPERAND, Kind.PACKED, Kind.ATTRIBUTE)]


class Node:
    """One op of a graph: its operands and attributes by name, and its result `y`."""

    y: Tensor
    function: Callable[..., Tensor]  # The ES function that builds such an op.

    def __init__(self, function: Callable[..., Any], op: ops.TensorOp, scope: Scope) -> None:
        self.__dict__.update({name: scope.wrap(x) for name, x in arguments_of(op).items()})
        self.function, self.y = function, scope.wrap(op.y)

    def __getattr__(self, name: str) -> Any:
        names = ", ".join(sorted(self.__dict__.keys() - {"function"}))
        raise AttributeError(f"this op has no '{name}'; it has {names}")


def producer(tensor: Tensor, *functions: Callable[..., Any]) -> Node | None:
    """The op that makes `tensor`, if it is one of `functions`."""
    scope = _scope_of(tensor)
    operation = defining_op(tensor._value)
    for function in functions:
        if op := read(operation, function):
            return Node(function, op, scope)
    return None


def constant_of(tensor: Tensor) -> Array | None:
    """The elements of a constant, read-only. None for any other tensor."""
    return _scope_of(tensor)._known_value(tensor._value)


def has_one_user(tensor: Tensor) -> bool:
    """Whether one op alone uses `tensor`, however often. Being an output counts as a use."""
    _scope_of(tensor)
    return is_private(tensor._value)


def is_private(value: ir.Value) -> bool:
    owners = (use.owner.operation for use in value.uses)  # Lazily, as there may be thousands.
    first = next(owners, None)
    return first is not None and all(owner == first for owner in owners)


def _scope_of(tensor: Tensor) -> Scope:
    if not isinstance(tensor, Tensor) or not isinstance(tensor.builder, Scope):
        raise InputError(f"expected a tensor of the graph that the rule matched, not {tensor!r}")
    tensor.builder.require_open()
    return tensor.builder


class Scope(GraphBuilder):
    """The builder for one call of a rule. It builds at the insertion point."""

    def __init__(self, root: ir.Operation | None) -> None:
        self.name, self._node_name = "rule", ""
        self._root = root
        self._tensors: dict[ir.Value, Tensor] = {}
        self._built: list[ir.Value] = []
        self._finished = set()

    def wrap(self, given: Any) -> Any:
        """Values as tensors. Each value has one, so `is` tells whether two are the same."""
        if isinstance(given, tuple) and given and isinstance(given[0], ir.Value):
            return tuple(map(self.wrap, given))
        if not isinstance(given, ir.Value):
            return given
        if given not in self._tensors:
            self._tensors[given] = Tensor(self, given)
        return self._tensors[given]

    def call(self, function: Callable[[], Any]) -> ir.Value | None:
        """The replacement that `function` builds. Whatever else it builds is erased."""
        try:
            returned = function()
            if returned is not None and not isinstance(returned, Tensor):
                kind = type(returned).__name__
                raise RuleError(f"it returned a {kind}: return a tensor, or None for no match")
            value = None if returned is None else self._operand(returned, None)
            self._tidy(value)
            return value
        finally:
            self._root = None

    def discard(self) -> None:
        """Erase what has been built so far, and let its tensors go stale."""
        self._tidy(None)
        for value in self._built:
            if (tensor := self._tensors.pop(value, None)) is not None:
                tensor.builder = _CLOSED
        self._built.clear()

    def require_open(self) -> None:
        if self._root is None:
            raise RuleError("a tensor is stale: it was kept from an earlier call of a rule")

    def input(self, *arguments: Any, **named: Any) -> Any:
        raise RuleError("a rule cannot add inputs to a graph, or build another from it")

    build = input

    def _inside(self, block: ir.Block) -> Any:
        raise RuleError("a rule cannot build a branch or a loop: use es.Where")

    def _tensor(self, value: ir.Value) -> Tensor:
        self._built.append(value)
        self._tensors[value] = tensor = Tensor(self, value)
        return tensor

    def _operand(self, given: Any, dtype: ScalarType | None) -> ir.Value:
        if isinstance(given, Tensor):
            _scope_of(given)
            return given._value
        self._built.append(value := super()._operand(given, dtype))
        return value

    def _known_value(self, value: ir.Value) -> Array | None:
        self.require_open()
        return constant_value(value)

    @contextmanager
    def _building(self, operator: str = "") -> Iterator[None]:
        self.require_open()
        try:
            yield
        except MillinerError as error:
            error.message = f"{operator}: {error.message}" if operator else error.message
            raise

    def _tidy(self, replacement: ir.Value | None) -> None:
        """The driver has not met the new ops, so they can be erased behind its back."""
        assert self._root
        for value in reversed(self._built):
            operation = value.owner.operation
            if (replacement is None or value != replacement) and not is_used(operation):
                lists = [made for x in operation.operands if (made := defining_op(x, PACK))]
                for dead in (operation, *lists):
                    erase_if_unused(dead)
            elif self._root.result in operands_of(operation):
                raise RuleError("the replacement uses the result that it replaces")


_CLOSED = Scope(None)


def with_node(
    function: Callable[[Node], Any], roots: Sequence[Any]
) -> Callable[[ir.Operation], ir.Value | None]:
    """Make a rule on a `Node` into one on an operation."""

    def apply(operation: ir.Operation) -> ir.Value | None:
        for root in roots:
            if op := read(operation, root):
                node = Node(root, op, scope := Scope(operation))
                return scope.call(lambda: function(node))  # noqa: B023
        return None

    return apply
