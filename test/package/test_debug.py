"""Debug builds check each call against the plain version."""

import os
import sys

import numpy as np
import pytest
from mlir import ir
from support.graphs import traced
from support.loop_language import nest_of
from support.packages import add_matmul, build_ir, dense_layer, nest, output, program_of, run

import milliner as acc
from milliner import es
from milliner.dialects.navigate import descendants
from milliner.dialects.program import Program
from milliner.package.manifest import Manifest
from milliner.pipeline import Pipeline
from milliner.rewrite import kernel, module_pass, operator, rule
from milliner.tools.cli import main

DEBUG = {"format": acc.Package.Format.HAT_DYNAMIC, "mode": acc.Package.Mode.DEBUG}


def built(package, folder, **options):
    return acc.load(
        package.build("pack", output_dir=folder, **{**DEBUG, **options})[0].hat_filepath
    )


def add_wavefront(package, A, *dimensions):
    """A recurrence, with its loops in an order that breaks it."""
    loops = acc.Nest((3, 3))
    i, j = loops.get_indices()

    @loops.iteration_logic
    def _():
        A[i + 1, j] += A[i, j + 1]

    schedule = loops.create_schedule()
    schedule.reorder(j, i)
    return package.add(schedule, args=(A, *dimensions), base_name="wave")


def wavefront(a, order):
    a = a.copy()
    for i, j in sorted(np.ndindex(3, 3), key=order):
        a[i + 1, j] += a[i, j + 1]
    return a


def test_right_code_is_silent_and_keeps_its_interface(tmp_path, capfd):
    package, (graph, oracle) = acc.Package(), dense_layer(5)
    package.add(graph, base_name="layer")
    add_matmul(package)
    library = built(package, tmp_path / "debug")
    package.build("pack", output_dir=tmp_path)
    debug, release = (Manifest.read(each / "pack.hat") for each in (tmp_path / "debug", tmp_path))
    assert [(f.name, f.arguments) for f in debug.functions] == [
        (f.name, f.arguments) for f in release.functions
    ]

    x = np.random.default_rng(0).random((5, 256), np.float32)
    np.testing.assert_allclose(library.layer(x), oracle(x), atol=1e-5)
    a, b, c = np.ones((5, 7), np.float32), np.ones((7, 9), np.float32), np.ones((5, 9), np.float32)
    library.matmul(a, b, c)
    assert (c == 8).all() and capfd.readouterr() == ("", "")


@pytest.mark.filterwarnings("ignore::milliner.ScheduleWarning")
@pytest.mark.parametrize(
    "kind", ["fixed", "column-major", "run-time size", "sub-array", "reversed"]
)
def test_a_wrong_schedule_is_reported(kind, tmp_path, capfd):
    n, whole = acc.Dimension("n"), np.arange(1, 49, dtype=np.float32).reshape(6, 8)
    options = {"role": acc.Role.INPUT_OUTPUT, "name": "A"}
    A, a = {
        "fixed": (acc.Array(shape=(4, 4), **options), whole[:4, :4].copy()),
        "column-major": (
            acc.Array(shape=(8, 6), layout=acc.Array.Layout.LAST_MAJOR, **options),
            whole.T,
        ),
        "run-time size": (acc.Array(shape=(6, n), **options), whole),
        "sub-array": (
            acc.Array(shape=(6, 8), **options).sub_array((0, 0), (4, 4)),
            whole[1:5, 2:6],
        ),
        "reversed": (acc.Array(shape=(6, 8), layout=(-8, 1), offset=40, **options), whole[::-1]),
    }[kind]
    package = acc.Package()
    function = add_wavefront(package, A, *[n] * (kind == "run-time size"))
    plain, scheduled = wavefront(a, None), wavefront(a, lambda point: point[::-1])
    built(package, tmp_path).wave(a)

    np.testing.assert_array_equal(a, scheduled)
    title, *lines = capfd.readouterr().err.splitlines()
    wrong = np.argwhere(plain != scheduled)
    assert title.startswith(
        f"milliner: {function.name}: mismatch in {A.name}: {len(wrong)} of {a.size} "
    )
    assert lines == [
        f"  {A.name}[{i}, {j}] is {scheduled[i, j]:g}, expected {plain[i, j]:g}" for i, j in wrong
    ]


@pytest.mark.filterwarnings("ignore::milliner.ScheduleWarning")
def test_a_mismatch_can_abort(tmp_path):
    package = acc.Package()
    add_wavefront(package, acc.Array(role=acc.Role.INPUT_OUTPUT, shape=(4, 4)))
    built(package, tmp_path)
    script = "import milliner, numpy; milliner.load('pack.hat').wave(numpy.ones((4, 4), 'f'))"
    for setting, status in (("0", 0), ("1", -6)):
        environment = {**os.environ, "MILLINER_DEBUG_ABORT": setting}
        finished = run(sys.executable, "-c", script, cwd=tmp_path, env=environment, check=False)
        assert finished.returncode == status and "mismatch" in finished.stderr


def test_a_graph_is_checked_against_its_unoptimised_self(tmp_path, capfd):
    """A stage is edited as a faulty pass would: the first copy of the graph loses its ReLU."""
    package, stages = acc.Package(), tmp_path / "_tmp" / "pack"
    package.add(dense_layer(5)[0], base_name="layer")
    built(package, tmp_path, format=acc.Package.Format.MLIR)
    (stage,) = stages.glob("*_debug-clone.mlir")
    stage.write_text(stage.read_text().replace("es.relu", "es.neg", 1))
    assert main(["compile", str(stage), "--name", "faulty", "-o", str(tmp_path)]) == 0
    y = acc.load(tmp_path / "faulty.hat").layer(np.ones((5, 256), np.float32))
    assert y.min() < 0 and "mismatch in y: 5000 of 5000" in capfd.readouterr().err

    program = Program.read(next(stages.glob("*_es-to-nest.mlir")))
    with program.active():
        plain = [f for f in program.functions().values() if "milliner.plain" in f.attributes]
        assert sum(len(descendants(f, "func.call")) for f in plain) >= 3
        assert not any(descendants(f, "nest.split", "nest.vectorize") for f in plain)


@pytest.mark.parametrize(
    ("dtype", "actual", "expected", "agree"),
    [
        ("f32", "0.0009", "0.0", True),
        ("f32", "0.0011", "0.0", False),
        ("f32", "1000.9", "1000.0", True),
        ("f32", "1001.1", "1000.0", False),
        ("f32", "0x7FC00000", "0xFFC00001", True),
        ("f32", "0x7FC00000", "1.0", False),
        ("f32", "1.0", "0x7FC00000", False),
        ("f32", "1.0", "0x7F800000", False),
        ("f32", "0xFF800000", "0x7F800000", False),
        ("f16", "1.0", "1.002", False),
        ("bf16", "1.0", "1.01", False),
        ("f64", "-0.0", "0.0", True),
        ("i8", "-1", "0", False),
    ],
)
def test_what_counts_as_a_mismatch(dtype, actual, expected, agree, tmp_path, capfd):
    version = f"""
    func.func @{{}}(%r: memref<{dtype}>) {{{{
      %value = arith.constant {{}} : {dtype}
      memref.store %value, %r[] : memref<{dtype}>
      return
    }}}}"""
    interface = nest(output("r", acc.ScalarType(dtype).name))
    text = version.format("f", actual) + version.format("f.plain", expected)
    hat = build_ir(
        program_of(text, {"f": interface, "f.plain": interface}), tmp_path, tolerance=1e-3
    )
    acc.load(hat).f(np.zeros((), acc.ScalarType(dtype).numpy))
    assert ("mismatch" not in capfd.readouterr().err) == agree


def product_of(division):
    return ir.Operation.create("arith.mulf", [division.result.type], [*division.operands]).result


@module_pass("spoil-divisions")
def spoil_divisions(module):
    for division in descendants(module, "arith.divf"):
        with ir.InsertionPoint(division), division.location:
            division.result.replace_all_uses_with(product_of(division))
        division.erase()


@pytest.mark.parametrize("wrong", [rule("arith.divf")(product_of), spoil_divisions], ids=repr)
@pytest.mark.parametrize("place", ["es-to-nest", "llvm-add-entries"])
def test_a_plugin_leaves_the_plain_version_alone(wrong, place, tmp_path, capfd):
    @operator(shape=lambda x: x.shape)
    def Half(x): ...

    @kernel(Half)
    def halve(x, y):
        return nest_of((4,), lambda i: y[i].set(y[i] + x[i] / 2))

    six, package = np.full(4, 6, np.float32), acc.Package()
    package.add(traced(lambda x, y: (x / y, Half(x)), six, six), base_name="f")
    library = built(package, tmp_path, pipeline=Pipeline().insert_after(place, wrong))
    assert np.all(np.array(library.f(six, six / 3)) == 12)
    assert capfd.readouterr().err.count("[0] is 12, expected 3") == 2


@pytest.mark.parametrize(
    ("options", "error", "agree"),
    [({}, 0.03, True), ({}, 0.2, False), ({"tolerance": 1e-5}, 0.005, False)],
)
def test_only_the_default_tolerance_allows_for_rounding(options, error, agree, tmp_path, capfd):
    @rule(es.Relu)
    def inexact(op):
        return op.x + np.float32(error)

    x, package = np.float32([0, 900, 1000, 1010, 3e38]), acc.Package()
    package.add(traced(es.Relu, x), base_name="f")
    built(package, tmp_path, pipeline=Pipeline().insert_after("debug", inexact), **options).f(x)
    assert ("mismatch" not in capfd.readouterr().err) == agree
