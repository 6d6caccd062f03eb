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
from typing import Any

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.errors import InputError, MillinerError
from milliner.dialects.es import ops
from milliner.dialects.es.conditions import collecting
from milliner.dialects.es.custom.meanings import by_output
from milliner.dialects.es.custom.operators import Operator
from milliner.dialects.es.emitter import Emitter
from milliner.dialects.es.functions import function_of
from milliner.dialects.es.inference import Replay, arguments_of, replace_outputs
from milliner.dialects.es.knowledge import Knowledge
from milliner.dialects.es.liveness import is_used
from milliner.dialects.es.tensor import Tensor
from milliner.dialects.es.types import (
    Array,
    is_unshaped,
    may_be_alike,
    subgraph_type,
    types_in,
)
from milliner.dialects.es.values import constant_value
from milliner.dialects.kit import PACK
from milliner.dialects.navigate import defining_op, descendants
from milliner.dialects.size import UndecidedError
from milliner.lowering.framework.graphs import operands_of
from milliner.lowering.framework.guards import RuleError, erase_if_unused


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
    if isinstance(found, ops.Custom) and (found.built_in or found.name != function.__name__):
        return None
    return found


class Node:
    """One op of a graph: its operands and attributes by name, and its result `y`.

    A user's operator has its outputs by name too, and a parameter of its own hides `y`.
    """

    y: Tensor
    function: Callable[..., Tensor]  # The ES function that builds such an op.

    def __init__(self, function: Callable[..., Any], op: ops.TensorOp, scope: Scope) -> None:
        self.function = function
        if isinstance(op, ops.Custom):
            declared = op.declared
            outputs = op.by_output([*map(scope.borrowed, scope.outputs_of(op))])
            self.y = outputs[0] if len(outputs) == 1 else tuple(outputs)  # type: ignore[assignment]
            self.__dict__.update(zip(declared.results_beside_parameters, outputs, strict=True))
        else:
            self.y = scope.wrap(op.y)
        self.__dict__.update({name: scope.wrap(x) for name, x in arguments_of(op).items()})

    def __getattr__(self, name: str) -> Any:
        names = ", ".join(sorted(self.__dict__.keys() - {"function"}))
        raise AttributeError(f"this op has no '{name}'; it has {names}")


def producer(tensor: Tensor, *functions: Callable[..., Any]) -> Node | None:
    """The op that makes `tensor`, if it is one of `functions`."""
    scope = _scope_of(tensor)
    output = ops.Output.match(defining_op(tensor.ir_value))
    operation = defining_op(output.results if output else tensor.ir_value)
    for function in functions:
        if op := read(operation, function):
            return Node(function, op, scope)
    return None


def constant_of(tensor: Tensor) -> Array | None:
    """The elements of a constant, read-only. None for any other tensor."""
    return _scope_of(tensor).known_value(tensor.ir_value)


def has_one_user(tensor: Tensor) -> bool:
    """Whether one op alone uses `tensor`, however often. Being an output counts as a use."""
    _scope_of(tensor)
    return is_private(tensor.ir_value)


def is_private(value: ir.Value) -> bool:
    owners = (use.owner.operation for use in value.uses)  # Lazily, as there may be thousands.
    first = next(owners, None)
    return first is not None and all(owner == first for owner in owners)


def _scope_of(tensor: Tensor) -> Scope:
    if not isinstance(tensor, Tensor) or not isinstance(tensor.builder, Scope):
        raise InputError(f"expected a tensor of the graph that the rule matched, not {tensor!r}")
    tensor.builder.require_open()
    return tensor.builder


class Scope(Emitter):
    """The emitter for one call of a rule. It builds at the insertion point."""

    name = "rule"
    knowledge = Knowledge()  # It stays empty.

    def __init__(self, root: ir.Operation | None) -> None:
        self.builder = self.emitter = self
        self._node_name = ""
        self._root = root
        self._tensors: dict[ir.Value, Tensor] = {}
        self._built: list[ir.Value] = []

    def wrap(self, given: Any) -> Any:
        """Values as tensors. Each value has one, so `is` tells whether two are the same."""
        if isinstance(given, tuple) and given and isinstance(given[0], ir.Value):
            return tuple(map(self.wrap, given))
        if not isinstance(given, ir.Value):
            return given
        return Replay(self, given) if given.type == subgraph_type() else self.borrowed(given)

    def outputs_of(self, op: ops.Custom) -> list[ir.Value]:
        """Every tensor that `op` gives, whether or not the graph reads it."""
        found = dict(op.outputs())
        with ir.InsertionPoint.after(op.operation):
            count = len(types_in(op.type))
            return [found.get(n) or self.made(ops.Output(op.y, n).y) for n in range(count)]

    def call(self, function: Callable[[], Any]) -> ir.Value | None:
        """The replacement that `function` builds. Whatever else it builds is erased."""
        try:
            returned = function()
            values = [] if returned is None else self._replacements(returned)
            self._require_formulas(values)
            self._tidy(values)
            return None if returned is None else self._standing_for(values)
        except UndecidedError:
            self._tidy([])
            raise
        finally:
            self._root = None

    def discard(self) -> None:
        """Erase what has been built so far, and let its tensors go stale."""
        self._tidy([])
        self._close()

    def require_open(self) -> None:
        if self._root is None:
            raise RuleError("a tensor is stale: it was kept from an earlier call of a rule")

    def input(self, *arguments: Any, **named: Any) -> Any:
        raise RuleError("a rule cannot add inputs to a graph, or build another from it")

    build = input

    def measure(self, *arguments: Any, **named: Any) -> Any:
        raise RuleError("a rule cannot make a size from data")

    def built(self, cls: type[ops.TensorOp], arguments: dict[str, Any]) -> ir.Value:
        """The graph has tested its sizes, and has expanded those that may be 1."""
        return cls(**arguments).y

    @contextmanager
    def checking(self, operator: str = "") -> Iterator[None]:
        with collecting():
            yield

    def _replacements(self, returned: Any) -> list[ir.Value]:
        root = ops.Custom.match(self._root)
        groups = by_output(root.declared, returned, "rule") if root else [[returned]]
        tensors = [each for group in groups for each in group]
        for each in tensors:
            if not isinstance(each, Tensor):
                kind = type(each).__name__
                raise RuleError(f"it returned a {kind}: return a tensor, or None for no match")
        if root and list(map(len, groups)) != list(root.output_counts):
            raise RuleError(f"it returned {len(tensors)} tensors for {sum(root.output_counts)}")
        return [self.operand(each, None) for each in tensors]

    def _require_formulas(self, values: list[ir.Value]) -> None:
        """Equal sizes may have different formulas, and the root's users rely on theirs."""
        assert self._root
        for value, wanted in zip(values, types_in(self._root.result.type), strict=False):
            is_shaped = not is_unshaped(value.type) and not is_unshaped(wanted)
            if value.type != wanted and is_shaped and may_be_alike(value.type, wanted):
                raise UndecidedError(f"a {value.type} may not be a {wanted}")

    def _standing_for(self, values: list[ir.Value]) -> ir.Value:
        """What the driver is to put in the place of the root's one result."""
        assert self._root
        result, root = self._root.result, ops.Custom.match(self._root)
        if root and not root.declared.has_one_output:
            for value, wanted in zip(values, types_in(root.type), strict=True):
                if value.type != wanted and not is_unshaped(wanted):
                    raise RuleError(f"it returned a {value.type} for a {wanted}")
            replace_outputs(root, values)
            return emit.value(PACK, root.type, *values)
        (value,) = values
        if is_unshaped(value.type) and defining_op(value, ops.Custom.NAME) and value in self._built:
            value.set_type(result.type)  # An operator without a shape rule takes the root's.
        return value

    @contextmanager
    def inside(self, block: ir.Block) -> Iterator[None]:
        """What is built in a block lives and dies with the op that holds it."""
        outer, self._built = self._built, []
        try:
            with ir.InsertionPoint(block):
                yield
        finally:
            self._close()
            self._built = outer

    def _close(self) -> None:
        for value in self._built:
            if (tensor := self._tensors.pop(value, None)) is not None:
                tensor.builder = tensor.emitter = _CLOSED
        self._built.clear()

    def made(self, value: ir.Value) -> ir.Value:
        self._built.append(value)
        return value

    def borrowed(self, value: ir.Value) -> Tensor:
        if value not in self._tensors:
            self._tensors[value] = Tensor(self, value)
        return self._tensors[value]

    def require_own(self, tensor: Tensor) -> None:
        _scope_of(tensor)

    def known_value(self, value: ir.Value) -> Array | None:
        self.require_open()
        return constant_value(value)

    @contextmanager
    def building(self, operator: str = "") -> Iterator[None]:
        self.require_open()
        try:
            yield
        except MillinerError as error:
            error.message = f"{operator}: {error.message}" if operator else error.message
            raise

    def _tidy(self, replacements: list[ir.Value]) -> None:
        """The driver has not met the new ops, so they can be erased behind its back."""
        assert self._root
        root = ops.Custom.match(self._root)
        replaced = [value for _, value in root.outputs()] if root else [self._root.result]
        if any(each in replaced for each in replacements if root):
            raise RuleError("the replacement uses the result that it replaces")
        firsts = [each for each in self._built if not each.result_number]
        for operation in reversed([each.owner.operation for each in firsts]):
            if not is_used(operation) and not any(x in replacements for x in operation.results):
                lists = [made for x in operation.operands if (made := defining_op(x, PACK))]
                for dead in (operation, *lists):
                    erase_if_unused(dead)
            elif any(x in replaced for each in descendants(operation) for x in operands_of(each)):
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
