"""`milliner.load`, and the checks before a call."""

import pickle
import sys

import ml_dtypes
import numpy as np
import pytest
from support.packages import (
    affine_graph,
    array,
    build_ir,
    graph,
    nest,
    output,
    program_of,
    run,
    scalar,
)

import milliner
from milliner import InputError
from milliner.package.build import Format
from milliner.package.platform import Platform

TEXT = """
func.func @pair_1(%a: memref<2x3xf32>, %b: memref<1xi64>, %c: memref<2x3xf32>, %d: memref<i64>) {
  %0 = arith.constant 0 : index
  %v = memref.load %b[%0] : memref<1xi64>
  memref.store %v, %d[] : memref<i64>
  return
}
func.func @corner(%m: index, %n: index, %a: memref<?x?xf32, strided<[1, ?]>>, %b: memref<?xf32>) {
  %0 = arith.constant 0 : index
  %1 = arith.constant 1 : index
  scf.for %j = %0 to %n step %1 {
    %v = memref.load %a[%1, %j] : memref<?x?xf32, strided<[1, ?]>>
    memref.store %v, %b[%j] : memref<?xf32>
  }
  return
}
func.func @store(%a: i8, %b: bf16, %x: memref<i8>, %y: memref<bf16>) {
  memref.store %a, %x[] : memref<i8>
  memref.store %b, %y[] : memref<bf16>
  return
}
func.func @reversed(%a: memref<3xi32, strided<[-2], offset: 4>>) {
  %0 = arith.constant 0 : index
  %1 = arith.constant 1 : index
  %3 = arith.constant 3 : index
  scf.for %i = %0 to %3 step %1 {
    %v = arith.index_cast %i : index to i32
    memref.store %v, %a[%i] : memref<3xi32, strided<[-2], offset: 4>>
  }
  return
}
func.func @same(%a: memref<f64>, %b: memref<f64>) {
  %v = memref.load %a[] : memref<f64>
  memref.store %v, %b[] : memref<f64>
  return
}
func.func @size() -> i64 {
  %n = arith.constant 8589934592 : i64
  return %n : i64
}
"""
INTERFACES = {
    "pair_1": graph(
        array("a:0", "float32", 2, 3),
        array("self", "int64", 1),
        output("c", "float32", 2, 3),
        output("d", "int64"),
        base_name="pair",
    ),
    "corner": nest(
        scalar("m", "index"),
        scalar("n", "index"),
        array("a", "float32", "m", "n", column_major=True),
        array("b", "float32", "n", read_only=False),
    ),
    "store": nest(
        scalar("a", "uint8"),
        scalar("b", "bfloat16"),
        scalar("x", "uint8", "output"),
        scalar("y", "bfloat16", "output"),
    ),
    "reversed": nest(output("a", "int32", 3, strides=(-2,), offset=4)),
    "same": graph(array("a", "float64"), output("b", "float64")),
    "size": nest(result=milliner.ScalarType.int64),
}
A, B = np.zeros((2, 3), np.float32), np.array([7])
COLUMNS = np.asfortranarray(np.arange(6, dtype=np.float32).reshape(2, 3))


@pytest.fixture(scope="module")
def hat(tmp_path_factory):
    return build_ir(program_of(TEXT, INTERFACES), tmp_path_factory.mktemp("loader"))


@pytest.fixture(scope="module")
def library(hat):
    return milliner.load(hat)


def test_functions_go_by_full_name_or_base_name(library):
    assert list(library) == list(INTERFACES)
    assert library.pair is library["pair"] is library.pair_1
    assert "pair" in library and "pai" not in library
    with pytest.raises(AttributeError, match=r"no function 'pai'.*pair"):
        _ = library.pai


def test_a_graph_takes_inputs_by_position_or_name(library):
    for c, d in (
        library.pair(A, B),
        library.pair(A, self=B),
        library.pair(**{"self": B, "a:0": A}),
    ):
        assert (c.shape, c.dtype, d.shape, d) == ((2, 3), np.float32, (), 7)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((A,), r"takes 2 arguments \(a:0: float32\[2, 3\], self: int64\[1\]\)"),
        ((A, B, A), "was given 3"),
        ((A.T, B), r"'a:0' must have the shape \(2, 3\), not \(3, 2\)"),
        ((A.ravel(), B), r"not \(6,\)"),
        ((A.astype(float), B), "dtype float32, not float64"),
        ((A.astype(">f4"), B), "dtype float32, not >f4"),
        ((A, B.astype(np.uint64)), "dtype int64, not uint64"),
        ((np.asfortranarray(A), B), "wrong layout"),
        ((np.broadcast_to(A[0], (2, 3)), B), "wrong layout"),
        ((A[::-1], B), "wrong layout"),
        ((np.zeros(25, np.uint8)[1:].view(np.float32).reshape(2, 3), B), "aligned"),
        ((A.tolist(), B), "NumPy array, not list"),
        ((A, None), "NumPy array, not NoneType"),
    ],
)
def test_a_graph_refuses(arguments, message, library):
    library.pair(A, B)  # Calls like this one now skip the checks in Python.
    with pytest.raises(InputError, match=f"pair_1: .*{message}"):
        library.pair(*arguments)


def test_an_input_of_rank_zero(library):
    assert library.same(np.array(0.1)) == library.same(np.float64(0.1)) == 0.1
    for wrong in (np.float32(0.1), np.array([0.1]), 0.1):
        with pytest.raises(InputError, match="'a' must"):
            library.same(wrong)


def test_names_must_fit(library):
    for arguments, named in [((A,), {"other": B}), ((A, B), {"self": B}), ((A,), {"a:0": A})]:
        with pytest.raises(TypeError, match="by name"):
            library.pair(*arguments, **named)


def test_sizes_are_given_or_taken_from_the_arrays(library):
    for sizes in [(2, np.int64(3)), ()]:
        b = np.zeros(3, np.float32)
        library.corner(*sizes, COLUMNS, b)
        assert b.tolist() == [3, 4, 5]


def test_a_nest_refuses_before_it_writes(library):
    b, frozen = np.zeros(3, np.float32), np.zeros(3, np.float32)
    frozen.flags.writeable = False
    for sizes in [(2, 3), ()]:
        library.corner(*sizes, COLUMNS, b.copy())
    for arguments, message in [
        ((2, 4, COLUMNS, b), "'n' is 4, but the arrays make it 3"),
        ((2, -1, COLUMNS, b), "'n' is -1"),
        ((2, 3.0, COLUMNS, b), "must be an integer"),
        ((COLUMNS, b[:2]), r"shape \(3,\), not \(2,\), since n = 3"),
        ((np.ascontiguousarray(COLUMNS), b), "wrong layout"),
        ((COLUMNS, frozen), "read-only"),
        ((2, COLUMNS, b), "takes 4 arguments"),
    ]:
        with pytest.raises(InputError, match=message):
            library.corner(*arguments)
    assert not b.any()


def test_scalars(library):
    x, y = np.zeros(1, np.uint8), np.zeros((), ml_dtypes.bfloat16)
    library.store(200, 1.5, x, y)
    assert (x, y) == (200, 1.5)
    for arguments, message in [
        ((256, 1, x, y), "must fit in uint8"),
        ((1, "1", x, y), "must be a number"),
        ((1, 1, np.zeros(0, np.uint8), y), "one element"),
    ]:
        with pytest.raises(InputError, match=message):
            library.store(*arguments)
    assert library.size() == 2**33


def test_strides_and_offset(library):
    whole = np.full(5, 9, np.int32)
    library.reversed(whole[::-2])
    assert whole.tolist() == [2, 9, 1, 9, 0]


def test_a_rebuild_is_seen_and_the_old_code_still_runs(tmp_path):
    libraries = [milliner.load(build_ir(affine_graph("f", n), tmp_path)) for n in range(3)]
    assert [library.f(np.zeros(1000, np.float32))[0] for library in libraries] == [0, 1, 2]


def test_errors_cross_processes():
    error = pickle.loads(pickle.dumps(milliner.CallError("f", 2)))
    assert (error.status, str(error)) == (2, "f: there is not enough memory")


def test_loading_does_not_import_the_compiler(hat, library):
    modules = {"mlir", "onnx", "islpy", "rich", "ml_dtypes", "subprocess", "tempfile"}
    heavy = f"{modules} & set(sys.modules)"
    script = f"import sys; from milliner import load; load({str(hat)!r}).size(); print({heavy})"
    assert run(sys.executable, "-c", script).stdout == "set()\n"


def test_what_cannot_be_loaded(hat, tmp_path):
    def refused(path, message):
        with pytest.raises(InputError, match=message):
            milliner.load(path)

    refused(tmp_path / "absent.hat", "absent.hat: cannot read it")
    refused(tmp_path / "no" / "absent.hat", "absent.hat: cannot load it")
    refused(hat.with_suffix(".so"), "not a HAT file")
    copy, library = tmp_path / "pack.hat", tmp_path / "pack.so"
    copy.write_text("[description]\n")
    refused(copy, "not a HAT file: it lacks 'dependencies'")
    copy.write_text(hat.read_text())
    refused(copy, "library is missing")
    library.write_bytes(hat.with_suffix(".so").read_bytes()[:3000])
    refused(copy, "library is truncated")
    other = build_ir(affine_graph("f", 1), tmp_path / "other")
    other.with_suffix(".so").replace(library)
    refused(copy, "lacks 'pair_1'")
    refused(build_ir(affine_graph("f", 1), tmp_path, format=Format.HAT_STATIC), "HAT_DYNAMIC")
    refused(
        build_ir(affine_graph("f", 1), tmp_path, platform=Platform.WINDOWS), "built for windows"
    )
