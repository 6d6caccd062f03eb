"""What a built library promises about threads, memory and its neighbours."""

import ctypes
import gc
import os
import platform
import re
import sys
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import cross
from support.cgroups import QUOTAS, lay_out
from support.packages import (
    STRICT,
    affine_graph,
    array,
    build_ir,
    graph,
    nest,
    output,
    program_of,
    run,
    scalar,
    symbols,
    tool,
)

import milliner
from milliner.package.build import Format

PROMISES = Path(__file__).parent / "c" / "promises.c"
X = np.linspace(-1, 1, 1000, dtype=np.float32)
XW = X * np.arange(1000, dtype=np.float32)
INDICES = "%0 = arith.constant 0 : index  %1 = arith.constant 1 : index"

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="this looks at /proc and glibc")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("promises")
    build_ir(affine_graph("f", 1), made)
    run(
        tool("cc"), "-O1", *STRICT, PROMISES, "-o", "promises", "-ldl", "-lm", "-lpthread", cwd=made
    )
    return made


@linux_only
@pytest.mark.parametrize("promise", re.findall(r"^  PROMISE\((\w+)\)", PROMISES.read_text(), re.M))
def test_promise(promise, folder, monkeypatch):
    monkeypatch.delenv("MILLINER_NUM_THREADS", raising=False)
    run("./promises", promise, cwd=folder)


@pytest.fixture(scope="module")
def cores(folder):
    source = PROMISES.with_name("cores.c")
    run(tool("cc"), *STRICT, "-I.", source, "./pack.so", "-o", "cores", "-lpthread", cwd=folder)
    return lambda *words: run(
        "./cores", *words, cwd=folder, env={"LD_LIBRARY_PATH": "."}
    ).stdout.split()


@linux_only
@pytest.mark.parametrize(("cgroups", "files", "count"), QUOTAS)
def test_the_pool_keeps_to_the_quota(cgroups, files, count, cores, tmp_path):
    lay_out(tmp_path, cgroups, files)
    assert cores(tmp_path, "ff") == [str(count)]


@linux_only
def test_the_pool_has_the_cores_of_the_process(cores, tmp_path):
    assert cores(tmp_path, "f", "1") == ["4"]  # Only the caller is pinned.
    assert cores(tmp_path, "1", "1", "7", "1") == ["1", "3", "3"]  # A later one is not.


@pytest.mark.parametrize("sharing", ["", "dynamic = true", "dynamic = true, max_threads = 2"])
def test_each_iteration_runs_once(sharing, tmp_path):
    """The inner loop is parallel too, and the bounds are anything."""
    text = f"""
    func.func @f(%start: index, %stop: index, %counts: memref<400x3xi32>) {{
      {INDICES}
      %3 = arith.constant 3 : index
      %one = arith.constant 1 : i32
      scf.for %i = %start to %stop step %1 {{
        %row = arith.subi %i, %start : index
        scf.for %j = %0 to %3 step %1 {{
          %_ = memref.atomic_rmw addi %one, %counts[%row, %j] : (i32, memref<400x3xi32>) -> i32
        }} {{nest.parallel = {{}}}}
      }} {{nest.parallel = {{{sharing}}}}}
      return
    }}"""
    interface = nest(
        scalar("start", "index"), scalar("stop", "index"), output("counts", "int32", 400, 3)
    )
    library = milliner.load(build_ir(program_of(text, {"f": interface}), tmp_path))
    for threads in (1, 2, 3, 7):
        library.set_num_threads(threads)
        for trips in (-5, 0, 1, 2, 3, 6, 7, 8, 63, 64, 65, 223, 225, 397):
            for start in (0, -9, 2**63 - 400):
                counts = np.zeros((400, 3), np.int32)
                library.f(start, start + trips, counts)
                assert (counts == (np.arange(400) < trips)[:, None]).all(), (threads, start, trips)


@linux_only
def test_max_threads_holds_in_a_larger_pool(tmp_path):
    text = f"""
    func.func private @pthread_self() -> i64
    func.func @f(%ids: memref<2x5000xi64>) {{
      {INDICES}
      %n = arith.constant 5000 : index
      scf.for %i = %0 to %n step %1 {{
        %id = func.call @pthread_self() : () -> i64
        memref.store %id, %ids[%0, %i] : memref<2x5000xi64>
      }} {{nest.parallel = {{dynamic = true}}}}
      scf.for %i = %0 to %n step %1 {{
        %id = func.call @pthread_self() : () -> i64
        memref.store %id, %ids[%1, %i] : memref<2x5000xi64>
      }} {{nest.parallel = {{dynamic = true, max_threads = 2}}}}
      return
    }}"""
    program = program_of(text, {"f": nest(output("ids", "int64", 2, 5000))})
    library, ids, seen = milliner.load(build_ir(program, tmp_path)), np.zeros((2, 5000), int), set()
    library.set_num_threads(6)
    for _ in range(1000):
        library.f(ids)
        seen.update(np.unique(ids[1]))
    assert len(seen) <= 2


def test_scratch_in_a_long_loop_fits_a_small_stack(tmp_path):
    """Fifty tiles of 4 KiB are alive at once, in a loop of a million trips."""
    tiles, types = range(50), "(memref<1024xi32>, index, memref<i32>) -> ()"
    text = f"""
    func.func @f(%sum: memref<i32>) {{
      {INDICES}
      %n = arith.constant 1000000 : index
      %size = arith.constant 1024 : index
      %one = arith.constant 1 : i32
      scf.for %i = %0 to %n step %1 {{
        %at = arith.remui %i, %size : index
        {" ".join(f'%t{n} = "nest.temp"() : () -> memref<1024xi32>' for n in tiles)}
        {" ".join(f"memref.store %one, %t{n}[%at] : memref<1024xi32>" for n in tiles)}
        {" ".join(f"func.call @count(%t{n}, %at, %sum) : {types}" for n in tiles)}
      }}
      return
    }}
    func.func private @count(%tile: memref<1024xi32>, %at: index, %sum: memref<i32>)
        attributes {{no_inline}} {{
      %value = memref.load %tile[%at] : memref<1024xi32>
      %before = memref.load %sum[] : memref<i32>
      %after = arith.addi %before, %value : i32
      memref.store %after, %sum[] : memref<i32>
      return
    }}"""
    program = program_of(text, {"f": nest(scalar("sum", "int32", "input_output"))})
    library, total = milliner.load(build_ir(program, tmp_path)), np.zeros(1, np.int32)
    before = threading.stack_size(128 * 1024)
    try:
        thread = threading.Thread(target=library.f, args=(total,))
        thread.start()
    finally:
        threading.stack_size(before)
    thread.join()
    assert total == 50_000_000


def test_a_scratch_size_past_all_memory_fails_cleanly(tmp_path):
    function = """
    func.func @{}(%n: index, %y: memref<1xf32>) {{
      %0 = arith.constant 0 : index
      %one = arith.constant 1.0 : f32
      %t = "nest.temp"(%n, %n) : (index, index) -> memref<?x?xf32>
      memref.store %one, %t[%0, %0] : memref<?x?xf32>
      memref.store %one, %y[%0] : memref<1xf32>
      return
    }}"""
    parameters = scalar("n", "index"), output("y", "float32", 1)
    interfaces = {"g": graph(*parameters), "n": nest(*parameters)}
    hat = build_ir(program_of(function.format("g") + function.format("n"), interfaces), tmp_path)
    library = milliner.load(hat)
    assert library.g(3) == 1
    for size in (2**29, 2**31, 2**32, 2**62):  # The last three overflow 64 bits.
        with pytest.raises(milliner.CallError, match="not enough memory") as caught:
            library.g(size)
        assert caught.value.status == 2
    script = f"import milliner, numpy; milliner.load({str(hat)!r}).n(2**32, numpy.zeros(1, 'f'))"
    aborted = run(sys.executable, "-c", script, check=False, cwd=tmp_path)
    assert (aborted.returncode, aborted.stderr) == (-6, "milliner: n: out of memory\n")


def test_a_failure_on_any_thread_is_returned_and_forgotten(tmp_path):
    library = milliner.load(build_ir(affine_graph("f", 1), tmp_path))
    library.set_num_threads(3)
    for position in (0, 500, 999):
        with pytest.raises(milliner.CallError, match="out of range"):
            library.f(np.where(np.arange(1000) == position, np.nan, X))
        np.testing.assert_array_equal(library.f(X), XW + 1)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the client is built for this machine")
def test_missing_instructions_give_a_status(tmp_path):
    hat = build_ir(affine_graph("f", 1), tmp_path, target=milliner.Target("x86-64-v4"))
    source = '#include "pack.hat"\nfloat x[1000], y[1000];\nint main(void) { return f(x, y); }\n'
    (tmp_path / "main.c").write_text(source)
    run(tool("cc"), "main.c", hat.with_suffix(".so"), f"-Wl,-rpath,{tmp_path}", cwd=tmp_path)
    emulator = [tool("qemu-x86_64"), "-cpu", "Nehalem"]
    assert run(*emulator, "./a.out", cwd=tmp_path, check=False).returncode == 3


@pytest.mark.parametrize(
    ("target", "lacking", "enough"),
    [("neoverse-n1", "cortex-a72", "cortex-a76"), ("neoverse-v1", "neoverse-n1", "max")],
)
def test_missing_arm_instructions_give_a_status(tmp_path, target, lacking, enough):
    cross.require(system := cross.SYSTEMS["aarch64"])
    built_for = {"target": milliner.Target(target), "platform": system.platform}
    hat = build_ir(affine_graph("f", 1), tmp_path, **built_for)
    for cpu, status, expected in (lacking, 3, 0), (enough, 0, XW + 1):
        finished, (_, y) = cross.call_from_c(replace(system, cpu=cpu), hat, "f", [X, X * 0])
        assert finished.returncode == status
        np.testing.assert_array_equal(y, expected)


@linux_only
def test_two_packages_share_a_static_link_and_a_process(tmp_path):
    for number, name in enumerate(["one", "two"], 1):
        build_ir(affine_graph(f"add_{name}", number), tmp_path, name, Format.DEFAULT)
    (tmp_path / "main.c").write_text("""
    #include "one.hat"
    #include "two.hat"
    float x[1000], y[1000], z[1000];
    int main(void) {
      one_set_num_threads(2);
      two_set_num_threads(3);
      return add_one(x, y) || add_two(x, z) || y[999] != 1 || z[999] != 2;
    }
    """)
    whole = ("-Wl,--whole-archive", "one.a", "two.a", "-Wl,--no-whole-archive")
    run(tool("cc"), "-std=c99", *STRICT, "main.c", *whole, "-lm", "-lpthread", cwd=tmp_path)
    run("./a.out", cwd=tmp_path)
    defined = {s for s in symbols(tmp_path / "one.a", "-g", "--defined-only") if s[-1] != ":"}
    assert {name for name in defined if not name.startswith("one")} == {"add_one"}

    opened = [ctypes.CDLL(tmp_path / f"{name}.so", os.RTLD_GLOBAL) for name in ("one", "two")]
    for number, function in enumerate([opened[0].add_one, opened[1].add_two], 1):
        y = np.empty_like(X)
        assert function(ctypes.c_void_p(X.ctypes.data), ctypes.c_void_p(y.ctypes.data)) == 0
        np.testing.assert_array_equal(y, XW + number)


@linux_only
def test_python_unloads_a_library_that_nothing_refers_to(tmp_path):
    function = milliner.load(build_ir(affine_graph("f", 1), tmp_path)).f
    gc.collect()
    np.testing.assert_array_equal(function(X), XW + 1)
    assert str(tmp_path) in Path("/proc/self/maps").read_text()
    del function
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()


def test_vectors_need_only_their_elements_alignment(tmp_path):
    text = f"""
    func.func @f(%n: index, %x: memref<?xf32>, %y: memref<?xf32>) {{
      {INDICES}
      %16 = arith.constant 16 : index
      %19 = arith.constant 19 : index
      %a = vector.load %x[%0] : memref<?xf32>, vector<16xf32>
      vector.store %a, %y[%0] : memref<?xf32>, vector<16xf32>
      %b = vector.load %x[%16] : memref<?xf32>, vector<3xf32>
      %e = math.erf %b : vector<3xf32>
      vector.store %e, %y[%16] : memref<?xf32>, vector<3xf32>
      %rest = arith.subi %n, %19 : index
      %mask = vector.create_mask %rest : vector<8xi1>
      %zeros = arith.constant dense<0.0> : vector<8xf32>
      %c = vector.maskedload %x[%19], %mask, %zeros
        : memref<?xf32>, vector<8xi1>, vector<8xf32> into vector<8xf32>
      vector.maskedstore %y[%19], %mask, %c : memref<?xf32>, vector<8xi1>, vector<8xf32>
      return
    }}"""
    interface = nest(scalar("n", "index"), array("x", "float32", "n"), output("y", "float32", "n"))
    library = milliner.load(build_ir(program_of(text, {"f": interface}), tmp_path))
    storage = np.full(128, -1, np.float32)
    start = -storage.ctypes.data % 64 // 4 + 1
    x, y = storage[start:][:24], storage[start + 48 :][:24]
    x[:] = np.arange(24)
    library.f(x, y)
    assert y.tolist() == [*range(16), 1, 1, 1, *range(19, 24)]
    assert storage[start + 48 + 24] == -1
