"""Repeated calls, which the C extension makes without Python."""

import sys
import threading
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
from support.packages import build_ir, nest, output, program_of, scalar

import milliner
from milliner import es
from milliner.package import toolchain
from milliner.package.shortcut.extension import host_shortcut

SCALARS = {
    "few": ["int8", "float32", "uint16", "float64", "bool", "int64"],
    "stacked": ["int32", "float32", "float64"] * 4 + ["int64"] * 40,
    "many_floats": ["float64"] * 9,
    "many_words": ["int64"] * 260,
}
WIDENINGS = {
    "bool": ("i1", "arith.uitofp"),
    "uint16": ("i16", "arith.uitofp"),
    "float32": ("f32", "arith.extf"),
    "float64": ("f64", "arith.bitcast"),
    **{f"int{bits}": (f"i{bits}", "arith.sitofp") for bits in (8, 32, 64)},
}
WAIT = """
func.func @wait(%flags: memref<2xi32>) {
  %0 = arith.constant 0 : index
  %1 = arith.constant 1 : index
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  memref.store %one, %flags[%0] : memref<2xi32>
  scf.while : () -> () {
    %seen = memref.atomic_rmw addi %zero, %flags[%1] : (i32, memref<2xi32>) -> i32
    %waits = arith.cmpi eq, %seen, %zero : i32
    scf.condition(%waits)
  } do {
    scf.yield
  }
  return
}"""


def echo(name, types):
    """A nest that writes each of its scalars into an array of float64."""
    buffer, lines = f"memref<{len(types)}xf64>", []
    for n, (kind, widening) in enumerate(map(WIDENINGS.get, types)):
        lines += [
            f"%i{n} = arith.constant {n} : index",
            f"%v{n} = {widening} %a{n} : {kind} to f64",
        ]
        lines.append(f"memref.store %v{n}, %r[%i{n}] : {buffer}")
    parameters = "".join(f"%a{n}: {WIDENINGS[kind][0]}, " for n, kind in enumerate(types))
    return "\n".join([f"func.func @{name}({parameters}%r: {buffer}) {{", *lines, "return }"])


@pytest.fixture(scope="module")
def nests(tmp_path_factory):
    interfaces = {"wait": nest(output("flags", "int32", 2))}
    for name, types in SCALARS.items():
        scalars = (scalar(f"a{n}", kind) for n, kind in enumerate(types))
        interfaces[name] = nest(*scalars, output("r", "float64", len(types)))
    text = "\n".join([WAIT, *map(echo, SCALARS, SCALARS.values())])
    return milliner.load(build_ir(program_of(text, interfaces), tmp_path_factory.mktemp("nests")))


@pytest.fixture(scope="module")
def hat(tmp_path_factory):
    package, builder = milliner.Package(), es.GraphBuilder()
    x, y = builder.input("x", ("n",)), builder.input("y", ("n",))
    count = builder.measure(builder.input("count", (), "int64"), "measured")
    package.add(builder.build({"first": x[:count], "rest": (x - y)[1:]}), base_name="split")
    builder = es.GraphBuilder()
    new, past = builder.input("new", ("batch", 1)), builder.input("past", ("batch", "length"))
    joined = es.Concat([past, new], axis=1)
    graph = builder.build({"total": es.ReduceSum(joined, [1])}, state={past: joined})
    package.add(graph, base_name="total")
    folder = tmp_path_factory.mktemp("graphs")
    return package.build("graphs", package.Format.HAT_DYNAMIC, output_dir=folder)[0].hat_filepath


@contextmanager
def without_python(function):
    with mock.patch.object(function, "_call", side_effect=AssertionError("it went through Python")):
        yield


@pytest.mark.parametrize("name", SCALARS)
def test_each_scalar_reaches_its_place(name, nests):
    def check(start):
        values = [np.array(start - n / 2).astype(kind).item() for n, kind in enumerate(types)]
        nests[name](*values, result := np.zeros(len(types)))
        assert result.tolist() == values

    types = SCALARS[name]
    check(100)
    check(2)
    if not name.startswith("many"):
        with without_python(nests[name]):
            check(1)


@pytest.mark.parametrize(
    ("place", "value", "error"),
    [(0, 128, "must fit"), (2, -1, "must fit"), (5, 2**63, "must fit"), (5, 1.0, "an integer")],
)
def test_a_repeated_call_still_checks_its_scalars(place, value, error, nests):
    values = [-1, 0.5, 1, 0.5, True, -1, np.zeros(6)]
    nests.few(*values)
    values[place] = value
    with pytest.raises(milliner.InputError, match=error):
        nests.few(*values)


def test_other_threads_run_meanwhile(nests):
    nests.wait(np.ones(2, np.int32))
    flags = np.zeros(2, np.int32)
    with without_python(nests.wait):
        (thread := threading.Thread(target=nests.wait, args=(flags,))).start()
        while not flags[0]:
            pass
        flags[1] = 1
        thread.join()


def test_sizes_names_and_outputs_that_the_library_allocates(hat):
    split, x = milliner.load(hat).split, np.arange(300, dtype=np.float32)

    def check(n, count):
        for first, rest in (
            split(x[:n], -x[:n], np.int64(count)),
            split(x[:n], count=np.array(count), y=-x[:n]),
            split(y=-x[:n], x=x[:n], count=np.array(count)),
            split(x=x[:n], y=-x[:n], count=np.array(count)),
        ):
            assert (first.tolist(), rest.tolist()) == ([*range(count)], [*range(2, 2 * n, 2)])

    for n in range(1, 100):  # More kinds of call than it remembers.
        check(n, 1)
    with without_python(split):
        for n in range(99, 50, -1):
            check(n, n - 51)
        with pytest.raises(milliner.CallError, match="with n = 99") as raised:
            split(x[:99], x[:99], np.int64(-1))
    assert raised.value.status == 4
    check(1, 0)


def test_an_array_that_was_given_twice(hat):
    split, x = milliner.load(hat).split, np.ones(3, np.float32)
    split(x, x, np.int64(0))
    assert split(x, 3 * x, np.int64(0))[1].tolist() == [-2, -2]


def test_no_reference_leaks(hat):
    split, x = milliner.load(hat).split, np.ones(3, np.float32)
    split(x, x, np.int64(1))
    before = sys.getrefcount(x), sys.getrefcount(x.dtype), sys.getallocatedblocks()
    for _ in range(1000):
        split(x, x, np.int64(1))
    after = sys.getrefcount(x), sys.getrefcount(x.dtype), sys.getallocatedblocks()
    assert np.abs(np.subtract(after, before)).max() < 100


def test_states(hat):
    total, one = milliner.load(hat).total, np.ones((1, 1), np.float32)
    first, second, wider = total.new_state(1, 2), total.new_state(1, 2), total.new_state(2, 2)
    total(first, one)
    with without_python(total):
        assert (total(second, 5 * one).item(), total(first, 2 * one).item()) == (5, 3)
        with pytest.raises(milliner.CallError, match="would grow to 3, and its capacity is 2"):
            total(first, one)
    with pytest.raises(milliner.InputError, match=r"must have the shape \(2, 1\)"):
        total(wider, one)


def test_loading_needs_no_compiler(hat, tmp_path, monkeypatch):
    monkeypatch.setenv("MILLINER_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(toolchain, "folder_of", lambda _: tmp_path)
    monkeypatch.setattr("milliner.package.loader.host_shortcut", host_shortcut.__wrapped__)
    split, x = milliner.load(hat).split, np.ones(3, np.float32)
    assert split._remember is None
    assert [split(x, x, np.int64(n))[0].size for n in (1, 2)] == [1, 2]
