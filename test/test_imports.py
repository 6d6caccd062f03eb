"""Imports form no circle, between modules or between folders, and point down the layers."""

import ast
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LAYERS = ["dialects", "lowering", "pipeline", "package", "frontend"]


def modules_in(folder, package):
    """Each file by the parts of its dotted name. A package's own is named `__init__`."""
    files = folder.rglob("*.py")
    return {(*package, *file.relative_to(folder).with_suffix("").parts): file for file in files}


def source_modules():
    folders = [(x, ["milliner"] if x == "frontend" else ["milliner", x]) for x in LAYERS]
    return {k: x for name, package in folders for k, x in modules_in(ROOT / name, package).items()}


def imports(modules):
    """Pairs of a module and one that it imports: at the top, in a function or only for types."""
    for module, file in modules.items():
        for node in ast.walk(ast.parse(file.read_bytes())):
            if not isinstance(node, ast.Import | ast.ImportFrom):
                continue
            base = []
            if isinstance(node, ast.ImportFrom):
                base += module[: -node.level] if node.level else []
                base += node.module.split(".") if node.module else []
            for alias in node.names:
                name = (*base, *alias.name.split("."))
                meanings = name, (*name, "__init__"), name[:-1], (*name[:-1], "__init__")
                if found := next((each for each in meanings if each in modules), None):
                    yield module, found


def circles(modules):
    """One circle for each folder that has any, among its own modules and subfolders.

    A circle of modules shows as one of these, in the innermost folder that holds them all.
    """
    folders = defaultdict(lambda: defaultdict(set))
    for user, used in imports(modules):
        if user != used:
            depth = next(n for n, (a, b) in enumerate(zip(user, used, strict=False)) if a != b)
            folders[".".join(user[:depth])][used[depth]].add(user[depth])
    found = {}
    for folder, users in folders.items():
        try:
            TopologicalSorter(users).prepare()
        except CycleError as error:
            found[folder] = error.args[1]  # Each imports the next.
    return found


def test_the_source_has_no_circle():
    assert circles(source_modules()) == {}


def test_imports_point_down_the_layers():
    def height(module):
        return LAYERS.index(module[1] if module[1] in LAYERS else "frontend")

    pairs = list(imports(source_modules()))
    assert pairs
    assert [(user, used) for user, used in pairs if height(user) < height(used)] == []


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"a": "import p.b, p.c", "b": "from p import c", "c": "import os"}, {}),
        ({"a": "import p.b", "b": "from p import c", "c": "from p.a import f"}, {"p": "a b c"}),
        ({"a": "import p.b", "b": "def f():\n import p.a"}, {"p": "a b"}),
        ({"a": "import p.b", "b": "if TYPE_CHECKING:\n from p.a import A"}, {"p": "a b"}),
        ({"x/a": "from . import b", "x/b": "from ..x.a import f"}, {"p.x": "a b"}),
        ({"x/a": "import p.y.a", "x/b": "", "y/a": "", "y/b": "import p.x.b"}, {"p": "x y"}),
        ({"a": "import p.x.a", "x/a": "", "x/b": "import p.a"}, {"p": "a x"}),
        ({"__init__": "from p.a import f", "a": "from p import g"}, {"p": "__init__ a"}),
    ],
)
def test_a_circle_is_found(tmp_path, files, expected):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.py").write_text(text)
    found = circles(modules_in(tmp_path, ["p"]))
    assert {folder: " ".join(sorted(set(names))) for folder, names in found.items()} == expected
