import os
import sys
from pathlib import Path

from test_docs import ROOT, script_of


def test_the_examples_run(tmp_path, monkeypatch):
    """In this process, since PyTorch takes seconds to start."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    page = ROOT / "docs" / "pytorch.md"
    exec(compile(script_of(page), page, "exec"), {"__name__": "page"})
