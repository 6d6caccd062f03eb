"""Constants past the budget move to files."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from support.packages import dense_layer

import milliner as acc
from milliner.dialects import spilling
from milliner.dialects.constants import ConstantStore


@pytest.fixture(autouse=True)
def _no_budget(monkeypatch):
    for name, value in {"BUDGET_BYTES": 0, "PIECE_BYTES": 100_000, "_RELEASE_SECONDS": 0}.items():
        monkeypatch.setattr(spilling, name, value)


def resident_kilobytes(array):
    """None if no mapping starts there."""
    _, found, rest = Path("/proc/self/smaps").read_text().partition(f"\n{array:x}-")
    return int(rest.partition("Rss:")[2].split()[0]) if found else None


def test_pages_go_after_they_are_read_and_the_file_with_the_last_store():
    array, first, second = np.arange(2**18) + 7, ConstantStore(), ConstantStore()
    digest = first.add(array)
    address = first[digest].ctypes.data
    assert second[second.add(array.copy())].ctypes.data == address
    assert first[digest].tobytes() == array.tobytes() and resident_kilobytes(address) == 2048
    del first
    assert not second[digest].flags.writeable and resident_kilobytes(address) == 0
    del second
    assert resident_kilobytes(address) is None


def test_memory_serves_where_no_file_can(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    array, store = np.arange(2**18) + 8, ConstantStore()
    assert np.shares_memory(store[store.add(array)], array)


def test_a_model_compiles_from_its_files(tmp_path):
    (graph, oracle), package = dense_layer(2), acc.Package()
    package.add(graph, base_name="layer")
    package.build("pack", acc.Package.Format.HAT_DYNAMIC, output_dir=tmp_path, weights="external")
    x = np.linspace(-1, 1, 512, dtype=np.float32).reshape(2, 256)
    np.testing.assert_allclose(acc.load(tmp_path / "pack.hat").layer(x), oracle(x), atol=1e-5)
