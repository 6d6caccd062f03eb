"""Turns the mistakes in a user's rule or pass into errors. MLIR would abort on most of them."""

import inspect
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from mlir import ir

from milliner.dialects.errors import MillinerError
from milliner.dialects.es.liveness import is_used
from milliner.dialects.es.types import is_unshaped
from milliner.dialects.kit import view
from milliner.dialects.locations import is_users, user_line
from milliner.dialects.navigate import ancestors, blocks, defining_op, descendants
from milliner.dialects.nest import marks
from milliner.dialects.program import blaming, reported

_BUILT_IN = "milliner.lowering."
_ANY_OPERATION = ir.Operation.__base__
_ERASE = _ANY_OPERATION.erase


class RuleError(MillinerError):
    """A rule, a pass or a plugin is at fault, and the message names it."""


def is_built_in(function: Callable[..., Any]) -> bool:
    return (function.__module__ or "").startswith(_BUILT_IN)


def misuse(message: str) -> RuleError:
    """An error at the user's line that called into the framework."""
    return RuleError(message, "{}:{}".format(*user_line()))


def require_function(function: object, example: str) -> None:
    if not inspect.isfunction(function):
        raise misuse(f"expected a function after a decorator such as {example}")


def is_unapplied(found: object) -> bool:
    """Whether this is what `@rule` or `@pattern` leaves if it is written without arguments."""
    return inspect.isfunction(found) and is_built_in(found) and found.__name__ == "declare"


def require_op_name(name: str, function: Callable[..., Any]) -> None:
    if not ir.Context.current.is_registered_operation(name):
        message = f"rule '{function.__name__}' is for '{name}', but there is no such op"
        raise RuleError(message, _definition(function))


@contextmanager
def answerable(
    kind: str, culprit: Callable[..., Any] | str, but: type[Exception] | tuple[()] = ()
) -> Iterator[None]:
    """Report whatever a user's code raises as its fault, at its line."""
    try:
        yield
    except (Exception, SystemExit) as error:
        name = culprit if isinstance(culprit, str) else culprit.__name__
        if isinstance(error, but) or (isinstance(error, RuleError) and error.__cause__):
            raise
        where = "" if isinstance(culprit, str) else _definition(culprit)
        for frame, line in traceback.walk_tb(error.__traceback__):
            if is_users(frame) and not _is_library(frame.f_code.co_filename):
                where = f"{frame.f_code.co_filename}:{line}"
        if isinstance(error, SyntaxError) and error.filename:
            where, text = f"{error.filename}:{error.lineno}", f"SyntaxError: {error.msg}"
        elif isinstance(error, MillinerError):
            text = error.message
        else:
            text = f"{type(error).__name__}: {error}"
        raise RuleError(f"{kind} '{name}' failed: {text}", where) from error


@contextmanager
def replacing(method: str, checked: Callable[[ir.Operation], None]) -> Iterator[None]:
    """Send a method of all operations to a function that checks, while a user's code runs.

    The bindings make the handles that such code finds, and have no hook but their class.
    The context's lock is held.
    """
    outer = getattr(_ANY_OPERATION, method)
    setattr(_ANY_OPERATION, method, lambda self: checked(self.operation))
    try:
        yield
    finally:
        setattr(_ANY_OPERATION, method, outer)


def erase_if_unused(operation: ir.Operation) -> None:
    if is_used(operation):
        raise RuleError(f"cannot erase '{operation.name}' while it has uses")
    if operation.parent is None and operation.name == "builtin.module":
        raise RuleError("cannot erase the module")
    _ERASE(operation)


@contextmanager
def lent(root: ir.Operation, erase: Callable[[ir.Operation], None]) -> Iterator[ir.Operation]:
    """A handle on `root` that raises if a rule keeps it and uses it later."""
    handle = ir.Operation._CAPICreate(root._CAPIPtr).operation
    try:
        with replacing("erase", erase), replacing("detach_from_parent", _refuse_to_detach):
            yield handle
    finally:
        handle._set_invalid()


def _refuse_to_detach(operation: ir.Operation) -> None:
    raise RuleError(f"the driver must know where '{operation.name}' is: move it, or erase it")


def is_plain(operation: ir.Operation) -> bool:
    """Whether it is in the copy of a function by which a debug build checks the rules."""
    return any(marks.PLAIN in each.attributes for each in (operation, *ancestors(operation)))


def function_around(operation: ir.Operation) -> ir.Operation:
    """The function that holds `operation`, or else the module."""
    return list(ancestors(operation))[-2:][0]


def checked_replacement(
    name: str, root: ir.Operation, replacement: Any, within: ir.Operation | None
) -> list[ir.Value]:
    """The values that rule `name` returned. With `within`, each must be alive there."""
    values = [replacement] if isinstance(replacement, ir.Value) else replacement
    if not isinstance(values, Sequence) or not all(isinstance(v, ir.Value) for v in values):
        kind = type(replacement).__name__
        raise RuleError(f"rule '{name}' returned a {kind}: return values, or None for no match")
    if within and values:
        alive = _values_in(within)  # Values compare by address, so a stale one is not read.
        if not all(value in alive for value in values):
            raise RuleError(f"rule '{name}' returned a stale value, or one of another function")
        values = [alive[value] for value in values]
    results = list(root.results)
    types = [result.type for result in results]
    is_first_shape = len(values) == len(types) == 1 and is_unshaped(types[0])
    if [value.type for value in values] != types and not is_first_shape:
        found = ", ".join(str(value.type) for value in values)
        wanted = ", ".join(str(result.type) for result in results)
        raise RuleError(f"rule '{name}' replaced ({wanted}) with ({found})")
    if any(value in results for value in values):
        raise RuleError(f"rule '{name}' replaced an op with its own result")
    return list(values)


def require_valid(operation: ir.Operation, new: Sequence[ir.Value], culprit: str) -> None:
    try:
        with reported():
            operation.verify()
        for source in filter(None, map(defining_op, new)):
            with blaming(source):
                if typed := view(source):
                    typed.verify()
    except MillinerError as error:
        raise RuleError(f"{culprit} left invalid IR: {error.message}", error.where) from None


def _values_in(root: ir.Operation) -> dict[ir.Value, ir.Value]:
    found = []
    for operation in descendants(root):
        found += operation.results
        found += (argument for block in blocks(operation) for argument in block.arguments)
    return {value: value for value in found}


def _definition(function: Callable[..., Any]) -> str:
    return f"{function.__code__.co_filename}:{function.__code__.co_firstlineno}"


def _is_library(file: str) -> bool:
    return file.startswith("<frozen") or "site-packages" in file
