"""The scope of users' declarations of operators.

A script's are global. A plugin's are visible only to its pipeline, and end with it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any
from weakref import WeakSet

from milliner.dialects.extensions import Extension, active
from milliner.dialects.locations import user_line

_serial = count()
LIVE: "WeakSet[Declaration]" = WeakSet()
_unclaimed: "list[Declaration]" = []


class Declaration(Extension):
    """Some of the facts about the operator `name`. A later declaration overrides them."""

    def __init__(self, name: str, **facts: Any) -> None:
        self.name, self.facts, self.serial, self.file = name, facts, next(_serial), user_line()[0]
        LIVE.add(self)
        _unclaimed.append(self)


def facts_about(name: str) -> dict[str, Any]:
    """Building, reading and evaluating a graph take no pipeline, so they see every plugin."""
    visible = *_unclaimed, *active(Declaration, otherwise=LIVE)
    found = sorted((x for x in visible if x.name == name), key=lambda x: x.serial)
    return {key: fact for each in found for key, fact in each.facts.items()}


@contextmanager
def claiming(file: str) -> Iterator[list[Declaration]]:
    """Take over what `file` declares. A module that it imports runs only once, so keeps its own."""
    start, claimed = len(_unclaimed), list[Declaration]()
    try:
        yield claimed
    finally:
        claimed += (each for each in _unclaimed[start:] if each.file == file)
        _unclaimed[start:] = (each for each in _unclaimed[start:] if each.file != file)
