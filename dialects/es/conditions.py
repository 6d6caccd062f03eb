"""What an op needs of open sizes. Shape rules state it, and the builder has the call test it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, TypeAlias

from milliner.dialects.errors import InputError
from milliner.dialects.size import Dim, always, minimum, terms_of

Complaint: TypeAlias = Callable[[], str]  # Most are never needed, so they are written late.


class Condition(NamedTuple):
    """`size` must not be negative."""

    size: Dim
    message: str


_collected: ContextVar[list[Condition] | None] = ContextVar("conditions", default=None)


@contextmanager
def collecting() -> Iterator[list[Condition]]:
    """Gather what is demanded within. Elsewhere, what cannot be disproved is taken on trust."""
    found: list[Condition] = []
    token = _collected.set(found)
    try:
        yield found
    finally:
        _collected.reset(token)


def demand(complaint: Complaint, *sizes: Dim) -> None:
    """None of `sizes` may be negative. Raises `InputError` if one always is."""
    for size in sizes:
        if always(-1 - size):
            raise InputError(complaint())
        if (found := _collected.get()) is not None and not always(size):
            found.append(Condition(size, complaint()))


def agreed(complaint: Complaint, *sizes: Dim) -> Dim:
    """The simplest of `sizes`, which must all be equal."""
    first, *others = distinct = dict.fromkeys(sizes)
    if not others:
        return first
    simplest = min(distinct, key=complexity)
    for size in distinct:
        demand(complaint, size - simplest, simplest - size)
    return simplest


def equality(a: Dim, b: Dim) -> Dim:
    """The condition that `a` is `b`. The `maximum` of conditions asks for any one of them."""
    return minimum(a - b, b - a)


def may_equal(a: Dim, b: Dim) -> bool:
    return not always(a - b - 1) and not always(b - a - 1)


def complexity(size: Dim) -> tuple[int, int, str]:
    text = repr(size)
    return sum(map(len, terms_of(size))) + text.count("(") + text.count("//"), len(text), text
