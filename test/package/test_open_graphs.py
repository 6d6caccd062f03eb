"""Graphs of open sizes in a package: from C and Python, in debug builds, and in stages."""

import pickle
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from support.cross import SYSTEMS, link_client, require
from support.packages import STRICT, run, tool

import milliner as acc
from milliner import es
from milliner.dialects.program import Program
from milliner.package.manifest import Manifest
from milliner.pipeline import Pipeline
from milliner.tools.cli import main

Format = acc.Package.Format
X, TABLE = np.float32([2, -1, 0, 1, 2]), np.float32([10, 20, 30])


def plus():
    builder = es.GraphBuilder("plus")
    x, y = builder.input("x", shape=("n", 3)), builder.input("y", shape=("m", 3))
    with builder.named("adding"):
        return builder.build(outputs={"sum": x + y})


def pairs():
    builder = es.GraphBuilder("pairs")
    return builder.build(outputs={"y": -builder.input("x", shape=("a", "b")).reshape(-1, 2)})


def layers():
    builder = es.GraphBuilder("layers")
    x = builder.input("x", shape=(acc.Size.named("n", 1, 200), 64))
    ones = np.ones((64, 64), np.float32)
    return builder.build(outputs={"y": es.Softmax(es.Tanh(x @ ones), axis=-1) @ ones})


def positives():
    builder = es.GraphBuilder("positives")
    x, table = builder.input("x", shape=("n",)), builder.input("table", shape=(3,))
    keep = (x > 0).astype("int64")
    count = builder.measure(es.ReduceSum(keep, [0]), "count")
    values = es.Gather(x, es.ArgTopK(keep, k=x.shape[0])[:count])
    found = es.Gather(table, values.astype("int64"))
    return builder.build(outputs={"values": values, "found": found})


def either():
    builder = es.GraphBuilder("either")
    flag = builder.input("flag", shape=(), dtype="bool")
    x, y = builder.input("x", shape=("n",)), builder.input("y", shape=("m",))

    def both():
        with builder.named("both"):
            return es.ReduceSum(x + y, [0])

    (total,) = es.If(flag, both, lambda: es.ReduceSum(x, [0]))
    return builder.build(outputs={"total": total})


def prefixes():
    builder = es.GraphBuilder("prefixes")
    steps, x = builder.input("steps", shape=(), dtype="int64"), builder.input("x", shape=("n",))

    def step(done, total):
        with builder.named("prefix"):
            return done + 1, total + es.ReduceSum(x[: builder.measure(done, "k", 0, 3)], [0])

    start = [builder.constant(0, "int64"), builder.constant(0.0)]
    _, total = es.While(start, lambda done, _: done < steps, step)
    return builder.build(outputs={"total": total})


def build(folder, graphs, format=Format.HAT_DYNAMIC, target=None, **options):
    package = acc.Package()
    for make in graphs:
        package.add(make(), base_name=make.__name__, target=target)
    package.build("sized", format, output_dir=folder, **options)
    return folder / "sized.hat"


def check_positives(function):
    assert [x.tolist() for x in function(X, TABLE)[:2]] == [[2, 1, 2], [30, 20, 30]]
    for nothing in (X[:0], -abs(X)):
        assert [x.shape for x in function(nothing, TABLE)[:2]] == [(0,), (0,)]


@pytest.fixture(scope="module")
def hat(tmp_path_factory):
    graphs = plus, pairs, layers, positives, either, prefixes
    return build(tmp_path_factory.mktemp("open"), graphs, Format.DEFAULT)


@pytest.fixture(scope="module")
def client(hat):
    if sys.platform != "linux":
        pytest.skip("this linker cannot wrap malloc")
    (most,) = re.findall(r"at most (\d+) bytes of scratch.*\nint32_t layers", hat.read_text())
    source, program = Path(__file__).parent / "c" / "open_sizes.c", hat.with_name("client")
    link = hat.with_suffix(".a"), "-lm", "-lpthread", "-Wl,--wrap=malloc,--wrap=free"
    flags = *STRICT, "-std=c99", f"-DMOST_SCRATCH={most}", "-I", hat.parent
    run(tool("cc"), *flags, source, *link, "-o", program)
    return program


@pytest.mark.parametrize(
    "case", ["broadcasts", "bad_sizes", "allocated_outputs", "branches_and_loops", "scratch"]
)
def test_from_c_between_guard_pages(client, case):
    run(client, case)


def test_the_header_states_no_scratch_that_has_no_bound(hat):
    assert not re.search(r"bytes of scratch.*\nint32_t positives", hat.read_text())


def test_pythons_errors_name_the_sizes_and_the_node(hat):
    library, rows = acc.load(hat), np.ones((201, 3), np.float32)
    with pytest.raises(acc.InputError, match=r"with m = 3 and n = 2, .*adding.*broadcast"):
        library.plus(rows[:2], rows[:3])
    with pytest.raises(acc.InputError, match="n must be from 1 to 200, not 201"):
        library.layers(np.ones((201, 64), np.float32))
    with pytest.raises(acc.InputError, match=r"with a = 3 and b = 3, .*test_open_graphs.py:\d+"):
        library.pairs(rows[:3])
    with pytest.raises(acc.CallError, match=r"with n = 5 and m = 3, .*both.*broadcast") as raised:
        library.either(np.True_, X, TABLE)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (copy.status, str(copy)) == (4, str(raised.value))
    with pytest.raises(acc.CallError, match=r"prefix.*k must be from 0 to 3"):
        library.prefixes(np.int64(5), X)
    assert library.either(np.False_, X, TABLE) == 4


def test_jit():
    check_positives(acc.jit(positives()))


@pytest.mark.parametrize("name", ["windows", "aarch64"])
def test_on_other_systems(name, tmp_path):
    require(system := SYSTEMS[name])
    hat = build(tmp_path, [positives], platform=system.platform, target=acc.Target(system.target))
    (tmp_path / "client.c").write_text("""
    #include "sized.hat"
    void exit(int);
    int _fltused;
    static float x[] = {2, -1, 1}, table[] = {10, 20, 30}, *values, *found;
    static int64_t n, m;
    int main(void) {
      if (positives((int64_t)1 << 41, x, table, &values, &n, &found, &m) != MILLINER_BAD_SIZE)
        return 1;
      if (positives_shapes(3, &n, &m) || n != -1 || m != -1) return 2;
      if (positives(3, x, table, &values, &n, &found, &m) || n != 2 || m != 2) return 3;
      if (values[0] != 2 || values[1] != 1 || found[0] != 30 || found[1] != 20) return 4;
      sized_free(values);
      sized_free(found);
      return 0;
    }
    void start(void) { exit(main()); }
    """)
    run(*link_client(system, tmp_path, Manifest.read(hat).library), cwd=tmp_path)


def test_a_debug_build_is_silent_when_right(tmp_path, capfd):
    library = acc.load(build(tmp_path, [positives, prefixes], mode=acc.Package.Mode.DEBUG))
    check_positives(library.positives)
    assert library.prefixes(np.int64(4), X) == 4
    with pytest.raises(acc.CallError):
        library.prefixes(np.int64(5), X)
    with pytest.raises(acc.CallError, match="out of range"):
        library.positives(X + 1, TABLE)
    assert capfd.readouterr().err == ""


def test_a_debug_build_checks_what_the_library_allocates(tmp_path, capfd):
    (plugin := tmp_path / "plugin.py").write_text(
        "from milliner.rewrite import rule\n"
        "from milliner.dialects.es import ops\n"
        "@rule(ops.Neg)\n"
        "def forget_sign(op):\n"
        "    return ops.Abs(op.x).y\n"
    )

    def negated():
        builder = es.GraphBuilder("negated")
        x = builder.input("x", shape=("n", 2))
        count = builder.measure(es.ReduceSum((-x[:, 0] < 2).astype("int64"), [0]), "count")
        return builder.build(outputs={"y": -x[:count]})

    pipeline = Pipeline()
    pipeline.load_plugin(plugin)
    wrong = acc.load(build(tmp_path, [negated], mode=acc.Package.Mode.DEBUG, pipeline=pipeline))
    wrong.negated(np.float32([[-1, -1], [-1, 5]]))
    assert re.search(r"y: 1 of 4 elements.*\n  y\[1, 1\] is 5, expected -5", capfd.readouterr().err)
    wrong.negated(np.float32([[-1, -1], [3, 5]]))
    assert "y_0 is 1, expected 2" in capfd.readouterr().err


def test_every_stage_parses_and_some_compile_on(tmp_path):
    build(tmp_path, [positives], Format.MLIR)
    stages = sorted((tmp_path / "_tmp" / "sized").glob("*.mlir"))
    for stage in stages:
        Program.read(stage).verify()
    chosen = [x for x in stages if re.search(r"traced|es-to-nest|compute-sizes|entries", x.name)]
    assert len(chosen) == 4
    for stage in chosen:
        assert main(["compile", str(stage), "--name", "again", "-o", str(tmp_path)]) == 0
        check_positives(acc.load(tmp_path / "again.hat").positives)
