"""Whatever a release made public keeps working. The files in `surface/` are never edited."""

import json
from pathlib import Path

import pytest
from support.surface import surface

RELEASES = sorted(Path(__file__).with_name("surface").glob("*.json"))


def ways_to_call(parameters):
    """The facts that calls rely on, and the parameters that a call must give."""
    facts, required = set(), set()
    by_position, by_name = True, "/" not in parameters
    for place, text in enumerate(each for each in parameters if each != "/"):
        by_name = by_name or place >= parameters.index("/")
        name, _, default = text.partition("=")
        if name.startswith("*"):
            by_position = False
            facts |= {"**" if name[1] == "*" else f"* from {place}"} if name != "*" else set()
            continue
        called = name if by_name else f"argument {place}"
        facts |= {f"{called} is at {place}"} if by_position else set()
        facts |= {f"{called} defaults to {default}"} if default else set()
        facts |= {f"{name} is a keyword"} if by_name else set()
        required |= set() if default else {called}
    return facts, required


def breaks(released, current):
    for name, facts in released.items():
        if name not in current:
            yield f"{name} is gone"
        elif name.endswith("()"):
            (old, needed), (new, needs) = ways_to_call(facts), ways_to_call(current[name])
            yield from (f"{name}: no longer true: {fact}" for fact in sorted(old - new))
            yield from (f"{name} now requires {each}" for each in sorted(needs - needed))
        else:
            yield from (f"{name} has lost {fact}" for fact in facts if fact not in current[name])


def test_every_release_still_works():
    current = surface()
    assert RELEASES
    assert [x for file in RELEASES for x in breaks(json.loads(file.read_text()), current)] == []


@pytest.mark.parametrize(
    ("now", "is_kept"),
    [
        (["a", "b=1", "d=2", "*", "c=None", "e=3"], True),
        (["a=0", "b=1", "c=None"], True),
        (["a", "b=2", "*", "c=None"], False),
        (["a", "d=2", "b=1", "*", "c=None"], False),
        (["a", "*", "b=1", "c=None"], False),
        (["a", "/", "b=1", "*", "c=None"], False),
        (["x", "b=1", "*", "c=None"], False),
        (["a", "b=1", "*", "c=None", "e"], False),
        (["a", "b=1"], False),
    ],
)
def test_a_signature_may_only_grow(now, is_kept):
    assert (not any(breaks({"f()": ["a", "b=1", "*", "c=None"]}, {"f()": now}))) == is_kept
