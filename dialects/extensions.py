"""What the plugins of the running pipeline have added to the compiler. Nothing outlives the run."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import TypeVar

from milliner.dialects.context import setting


class Extension:
    """Something other than a pass that a plugin declares by naming it at its top level."""


_ExtensionT = TypeVar("_ExtensionT", bound=Extension)
_active: ContextVar[tuple[Extension, ...]] = ContextVar("extensions")


def extended(extensions: Iterable[Extension]) -> AbstractContextManager[None]:
    return setting(_active, (*_active.get(()), *extensions))


def active(kind: type[_ExtensionT], otherwise: Iterable[Extension] = ()) -> list[_ExtensionT]:
    """The latest first, so that it can override the others. `otherwise` is for outside a run."""
    return [each for each in reversed([*_active.get(otherwise)]) if isinstance(each, kind)]
