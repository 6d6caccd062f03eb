"""IR as a front end saved it in each later format. The files in `stored/` never change."""

from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import milliner as acc
from milliner.tools.cli import main

X = np.random.default_rng(0).standard_normal((2, 5, 4), np.float32)


def stored(version, folder):
    text = Path(__file__).with_name("stored").joinpath(f"format_{version}.ir").read_text()
    assert f"milliner.version = {version} " in text
    (file := folder / "old.mlir").write_text(text)
    assert main(["compile", str(file), "-o", str(folder)]) == 0
    return acc.load(folder / "old.hat")


def test_open_sizes(tmp_path):
    y, present = stored(2, tmp_path).model(X[:, 3:].copy(), X[:, :3].copy())
    assert_allclose(y, X[:, 3:] @ X.mT, atol=1e-5)
    assert_allclose(present, X)


def test_a_state(tmp_path):
    model = stored(3, tmp_path).model
    state = model.new_state(2, 8)
    model(state, X[:, :3].copy())
    assert_allclose(model(state, X[:, 3:].copy()), X[:, 3:] @ X.mT, atol=1e-5)


def test_a_pipeline_with_formulas_in_its_shapes(tmp_path):
    stored(4, tmp_path).edges(X[0], found := np.zeros((3, 3), np.float32))
    rises = np.exp(np.diff(X[0]))
    assert_allclose(found, rises[:-2] + rises[1:-1] + rises[2:], 1e-5)
