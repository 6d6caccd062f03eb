"""Each page's `python` and `sh` blocks run in order, as one session in an empty folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
# A framework's page is run with its own tests.
PLAIN = [page for page in PAGES if page.name != "pytorch.md"]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def script_of(page):
    """Python that runs the page, line for line, so that a traceback points into it."""
    text, script = page.read_text(), ""
    for block in BLOCK.finditer(text):
        script += "\n" * (text.count("\n", 0, block.start(2)) - script.count("\n"))
        shell = f"__import__('subprocess').run(['bash', '-ec', {block[2]!r}], check=True)\n"
        script += block[2] if block[1] == "python" else shell
    return script


def run_python(script, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    finished = subprocess.run(
        [sys.executable, script],
        cwd=folder,
        env={**os.environ, "PATH": path, "MILLINER": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


@pytest.mark.parametrize("page", [*filter(script_of, PLAIN)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text(script_of(page))
    run_python(script, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_toy_tutorial_quotes_its_source():
    source = (ROOT / "examples" / "toy" / "toy.py").read_text()
    quoted = re.findall(r"```py\n(.*?)```", (ROOT / "docs" / "toy.md").read_text(), re.DOTALL)
    assert quoted and all(each in source for each in quoted)
    assert len(source.splitlines()) < 150


def test_demo_prints_its_error_and_time(tmp_path):
    printed = run_python(ROOT / "examples" / "demo.py", tmp_path)
    assert float(re.search(r"error against NumPy: (\S+)", printed)[1]) < 1e-5
    assert "ms a call" in printed


def test_the_paths_and_targets_in_contributing_exist():
    text = (ROOT / "CONTRIBUTING.md").read_text()
    paths = re.findall(r"\b(?:test|lowering|dialects|frontend)/[a-z_/]+\.(?:pyi?|mlir)", text)
    paths += [f"test/support/{name}.py" for name in re.findall(r"-m support\.(\w+)", text)]
    assert paths and [path for path in paths if not (ROOT / path).exists()] == []
    targets = re.findall(r"(?m)^(\w+):", (ROOT / "Makefile").read_text())
    assert set(re.findall(r"`make (\w+)", text)) <= set(targets)
