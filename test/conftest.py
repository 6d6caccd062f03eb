import pytest

from milliner.dialects.es.meanings import MEANINGS
from milliner.dialects.es.operators import OPERATORS


@pytest.fixture(autouse=True)
def _forget_operators():
    """Users' operators are known by name to the whole process, so each test's go with it."""
    before = dict(MEANINGS), dict(OPERATORS)
    yield
    for registry, kept in zip((MEANINGS, OPERATORS), before, strict=True):
        registry.clear()
        registry.update(kept)
