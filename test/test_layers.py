"""Each top-level folder imports only itself and those before it."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LAYERS = ["dialects", "lowering", "pipeline", "package", "frontend"]


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                top, second, *_ = [*f"{prefix}{alias.name}".split("."), ""]
                if top == "milliner":
                    yield second if second in LAYERS else "frontend"


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_imports_point_downward(layer):
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    upward = [
        f"{path.relative_to(ROOT)} imports {found}"
        for path in (ROOT / layer).rglob("*.py")
        for found in imported_layers(path)
        if found not in allowed
    ]
    assert upward == []
