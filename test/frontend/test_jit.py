import subprocess
import sys

import numpy as np
import pytest
from support.loop_language import Matmul

import milliner as acc
from milliner import _jit, es

SCRIPT = """
import numpy as np, milliner as acc
A = acc.Array(acc.Role.INPUT_OUTPUT, shape=(1,))
acc.jit(lambda A: A[0].set(42), args=[A])(a := np.zeros(1, np.float32))
print(a[0])
"""


@pytest.fixture
def entries(tmp_path, monkeypatch):
    """Lists the cache, which starts empty but for the runtime, as that is slow to compile."""
    monkeypatch.setattr(_jit, "cache_folder", lambda: tmp_path)
    return lambda: sorted(tmp_path.glob("jit/*"))


def test_a_second_call_builds_nothing(entries, monkeypatch):
    matmul = Matmul()
    matmul.check_function(acc.jit(matmul.nest, args=matmul.args))
    monkeypatch.setattr(acc.Package, "build", pytest.fail)
    again = Matmul()
    again.check_function(acc.jit(again.nest, args=again.args))
    assert len(entries()) == 1


def test_constants_target_and_compiler_are_in_the_key(entries, monkeypatch):
    def check(weight, **options):
        builder = es.GraphBuilder("scale")
        x = builder.input("x", shape=(100,), dtype="float32")
        graph = builder.build(outputs={"y": x * (np.arange(100, dtype=np.float32) * weight)})
        found = acc.jit(graph, **options)(np.ones(100, np.float32))
        np.testing.assert_array_equal(found, np.arange(100) * weight)

    check(1)
    check(2)
    check(2, target=acc.Target(vector_registers=8))
    monkeypatch.setattr(_jit, "compiler_digest", lambda: "another")
    check(2)
    assert len(entries()) == 4


@pytest.mark.parametrize("pattern", ["*.hat", "*.so"])
def test_a_damaged_entry_is_built_again(entries, pattern):
    matmul = Matmul()
    acc.jit(matmul.nest, matmul.args)
    for file in entries()[0].glob(pattern):
        start = file.read_bytes()[:300]
        file.unlink()
        file.write_bytes(start)
    matmul.check_function(acc.jit(matmul.nest, matmul.args))


def test_a_library_with_a_page_of_zeros_is_built_again(entries):
    matmul = Matmul()
    acc.jit(matmul.nest, matmul.args)
    (library,) = entries()[0].glob("*.so")
    whole = library.read_bytes()
    library.unlink()
    library.write_bytes(whole[:4096] + bytes(4096) + whole[8192:])
    matmul.check_function(acc.jit(matmul.nest, matmul.args))
    assert library.read_bytes() == whole


def test_it_works_without_a_cache(entries, tmp_path):
    (tmp_path / "jit").write_text("in the way")
    matmul = Matmul()
    matmul.check_function(acc.jit(matmul.nest, matmul.args))


def test_processes_may_race(entries, tmp_path):
    redirect = (
        f"from milliner import _jit; _jit.cache_folder = lambda: _jit.Path({str(tmp_path)!r})"
    )
    command = [sys.executable, "-c", redirect + SCRIPT]
    racers = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    assert [each.communicate()[0] for each in racers] == ["42.0\n"] * 3
    assert len(entries()) == 1
