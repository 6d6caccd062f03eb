"""Traversing the IR. Operations come back as plain `ir.Operation`s.

Two traps in the bindings: an operation's hash changes with its operands and attributes, and
comparing an operation with None raises.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import TypeVar

from mlir import ir, rewrite

from milliner.dialects.kit import PACK, Op

_OpT = TypeVar("_OpT", bound=Op)
_FEW_NAMES = 24


def operations(block: ir.Block) -> list[ir.Operation]:
    """The operations of a block, terminator included."""
    return [child.operation for child in block.operations]


def body(operation: ir.Operation, region: int = 0) -> ir.Block:
    return operation.regions[region].blocks[0]


def blocks(operation: ir.Operation) -> Iterator[ir.Block]:
    for region in operation.regions:
        yield from region.blocks


def walk(
    root: ir.Operation, visit: Callable[[ir.Operation], ir.WalkResult], order: ir.WalkOrder
) -> None:
    """The bindings turn what is raised during a walk into a `RuntimeError`, even an interrupt."""
    try:
        root.operation.walk(visit, order)
    except RuntimeError as error:
        if "KeyboardInterrupt" in str(error):
            raise KeyboardInterrupt from None
        raise


def descendants(root: ir.Operation, *names: str, inner_first: bool = False) -> list[ir.Operation]:
    """`root` and all within it, in pre- or post-order; only those called `names`, if given."""
    if 0 < len(names) <= _FEW_NAMES and len(root.regions):
        within = _named_within(root, names)
        within += [root.operation] if root.name in names else []
        return within if inner_first else _outer_first(within)
    found = []

    def visit(operation: ir.Operation) -> ir.WalkResult:
        if not names or operation.name in names:
            found.append(operation)
        return ir.WalkResult.ADVANCE

    walk(root, visit, ir.WalkOrder.POST_ORDER if inner_first else ir.WalkOrder.PRE_ORDER)
    return found


def _named_within(root: ir.Operation, names: Sequence[str]) -> list[ir.Operation]:
    """In post-order. A walk calls Python for every op, and this driver only for those it wants.

    It passes over blocks that no branch reaches.
    """
    found: dict[ir.OpView, object] = {}
    patterns = rewrite.RewritePatternSet(root.context)
    for name in names:
        patterns.add(name, found.__setitem__)  # An interrupt cannot begin in a built-in method.
    rewrite.walk_and_apply_patterns(root, patterns.freeze())
    return [each.operation for each in found]


def _outer_first(post_order: Sequence[ir.Operation]) -> list[ir.Operation]:
    trees: list[list[ir.Operation]] = []
    for operation in post_order:
        start = len(trees)
        while start and len(operation.regions) and operation in ancestors(trees[start - 1][0]):
            start -= 1
        trees[start:] = [[operation, *chain.from_iterable(trees[start:])]]
    return [*chain.from_iterable(trees)]


def functions_in(module: ir.Operation) -> list[ir.Operation]:
    return [child for child in operations(body(module)) if child.name == "func.func"]


def find_all(root: ir.Operation, cls: type[_OpT]) -> list[_OpT]:
    return [found for child in descendants(root, cls.NAME) if (found := cls.match(child))]


def ancestors(operation: ir.Operation) -> Iterator[ir.Operation]:
    """The operations around `operation`, innermost first."""
    while (parent := operation.operation.parent) is not None:
        yield parent
        operation = parent


def enclosing(operation: ir.Operation, name: str) -> ir.Operation | None:
    return next((parent for parent in ancestors(operation) if parent.name == name), None)


def defining_op(value: ir.Value, *names: str) -> ir.Operation | None:
    """The operation whose result `value` is; only one called `names`, if any are given."""
    owner = value.owner
    if isinstance(owner, ir.Block) or (names and owner.operation.name not in names):
        return None
    return owner.operation


def block_of(value: ir.Value) -> ir.Block:
    owner = value.owner
    return owner if isinstance(owner, ir.Block) else owner.operation.block


def defined_within(value: ir.Value, root: ir.Operation) -> bool:
    """Whether `value` is made in a region of `root`, or is an argument of one."""
    holder = block_of(value).owner.operation
    return bool(holder == root) or root in ancestors(holder)


def producer(value: ir.Value | None, cls: type[_OpT]) -> _OpT | None:
    """The op that makes `value`, if it is a `cls`."""
    return None if value is None else cls.match(defining_op(value))


def users(value: ir.Value) -> list[ir.Operation]:
    """The operation at each use of `value`, looking through packed operand lists."""
    found = []
    for use in value.uses:
        user = use.owner.operation
        found += users(user.result) if user.name == PACK else [user]
    return found


def symbol_name(function: ir.Operation) -> str:
    return str(function.attributes["sym_name"].value)


def callee_name(call: ir.Operation) -> str:
    return str(call.attributes["callee"].value)
