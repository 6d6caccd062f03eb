"""What the plugins of the running pipeline have added to the compiler. Nothing outlives the run."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar


class Extension:
    """Something other than a pass that a plugin declares by naming it at its top level."""


_ExtensionT = TypeVar("_ExtensionT", bound=Extension)
_active: ContextVar[tuple[Extension, ...]] = ContextVar("extensions")


@contextmanager
def extended(extensions: Iterable[Extension]) -> Iterator[None]:
    token = _active.set((*_active.get(()), *extensions))
    try:
        yield
    finally:
        _active.reset(token)


def active(kind: type[_ExtensionT], otherwise: Iterable[Extension] = ()) -> list[_ExtensionT]:
    """The latest first, so that it can override the others. `otherwise` is for outside a run."""
    return [each for each in reversed([*_active.get(otherwise)]) if isinstance(each, kind)]
