from pathlib import Path

import pytest

from milliner.tools.reference import COMMAND, generated_files

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize("path", generated_files(), ids=str)
def test_generated_files_are_current(path):
    assert (ROOT / path).read_text(encoding="utf-8") == generated_files()[path], f"run `{COMMAND}`"
