"""States in a package: from Python and C, in debug builds, and in stages."""

import copy
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support.graphs import normal
from support.packages import STRICT, run, tool

import milliner as acc
from milliner import es
from milliner.package.manifest import Manifest
from milliner.tools.cli import main

Format = acc.Package.Format
TABLE = np.float32([10, 20, 30])


def history():
    """Keeps the entries of `TABLE` that it is asked for, and gives all so far."""
    builder = es.GraphBuilder("history")
    past, ids = builder.input("past", ("rows", "n")), builder.input("ids", ("rows", "m"), "int64")
    whole = es.Concat([past, es.Gather(builder.constant(TABLE), ids)], 1)
    return builder.build({"all": whole}, state={past: whole})


def swapping():
    builder = es.GraphBuilder("swapping")
    a, b, at = builder.input("a", (2,)), builder.input("b", (2,)), builder.input("at", (), "int64")
    return builder.build({"y": a}, state={a: b, b: a + es.Gather(builder.constant(TABLE), at)})


def window():
    builder = es.GraphBuilder("window")
    past, x = builder.input("past", (2, "n")), builder.input("x", (2, "m"))
    return builder.build({}, state={past: es.Concat([past, x], 1)[:, -3:]})


def viewed():
    """Each part has its own name for the length, and reaches its next value through views."""
    builder = es.GraphBuilder("viewed")
    a, b = builder.input("a", (None, 2, 3)), builder.input("b", (1, 3, None), "int8")
    x = builder.input("x", ("m", 2, 3))
    turned = es.Concat([a.transpose(1, 2, 0), x.transpose(1, 2, 0), -x.transpose(1, 2, 0)], -1)
    codes = x[:, 0].T.astype("int8")
    squeezed = es.Concat([b[0], es.Concat([codes, codes], 1)], 1)
    outputs = {"old": es.ReduceSum(a, [0]), "turned": turned}
    return builder.build(outputs, state={a: turned.transpose(2, 0, 1), b: squeezed[None]})


def choosing():
    """Both joins exist, whichever is kept."""
    builder = es.GraphBuilder("choosing")
    past, x, flag = (
        builder.input("a", ("n",)),
        builder.input("x", (2,)),
        builder.input("f", (), "bool"),
    )
    plus, minus = es.Concat([past, x], 0), es.Concat([past, -x], 0)
    (chosen,) = es.If(flag, lambda: plus, lambda: minus)
    return builder.build({"plus": plus, "minus": minus}, state={past: chosen})


def slots():
    builder = es.GraphBuilder("slots")
    held, at = builder.input("held", (4, 2)), builder.input("at", ("m",), "int32")
    changed = es.Scatter(held, at, builder.input("x", ("m", 2)), "add")
    return builder.build({"y": changed * 2, "same": changed}, state={held: changed})


GRAPHS = history, swapping, window, viewed, choosing, slots


@pytest.fixture(scope="module")
def hat(tmp_path_factory):
    package, folder = acc.Package(), tmp_path_factory.mktemp("state")
    for graph in GRAPHS:
        package.add(graph(), base_name=graph.__name__)
    with pytest.warns(match="each call copies all of the state '(past|a)'") as warned:
        package.build("kept", output_dir=folder)
    assert len(warned) == 2
    return folder / "kept.hat"


@pytest.fixture(scope="module")
def library(hat):
    return acc.load(hat)


def ids(*row):
    return np.array([row], np.int64)


def test_a_state_grows_rewinds_and_forks(library):
    state = library.history.new_state(rows=1, capacity=4)
    assert (state.length, state.capacity) == (0, 4)
    assert library.history(state, ids()).shape == (1, 0)
    assert library.history(state, ids(0, 1)).tolist() == [[10, 20]]
    for fork in state.copy(), copy.copy(state), copy.deepcopy(state):
        assert library.history(fork, ids=ids(2)).tolist() == [[10, 20, 30]]
    assert library.history(state, ids(0)).tolist() == [[10, 20, 10]]
    state.rewind(1)
    assert library.history(state=state, ids=ids(2, 2, 2)).tolist() == [[10, 30, 30, 30]]
    with pytest.raises(acc.CallError, match="would grow to 5, and its capacity is 4") as raised:
        library.history(state, ids(0))
    assert (raised.value.status, state.length) == (5, 4)
    state.reset()
    assert library.history(state, ids(1)).tolist() == [[20]]


def test_parts_that_keep_their_shapes_start_as_zeros_and_change_together(library):
    state = library.swapping.new_state()
    found = [library.swapping(state, np.int64(at))[0] for at in (0, 1, 2, 0, 0)]
    assert (found, state.length, state.capacity) == ([0, 0, 10, 20, 40], 0, None)
    before = state.arrays()
    with pytest.raises(acc.CallError, match="out of range"):
        library.swapping(state, np.int64(3))
    np.testing.assert_equal(state.arrays(), before)
    np.testing.assert_equal(state.copy().arrays(), before)
    state.reset()
    assert not np.any([*state.arrays().values()])


def test_a_state_that_is_not_appended_to_is_right_and_only_resets(library):
    state, x = library.window.new_state(3), normal(2, 7)
    for start, stop in (0, 0), (0, 2), (2, 3), (3, 7):
        assert library.window(state, x[:, start:stop].copy()) == ()
        np.testing.assert_equal(state.arrays()["past"], x[:, :stop][:, -3:])
    with pytest.raises(acc.InputError, match=r"to 1: .*can only be reset"):
        state.rewind(1)
    state.reset()
    assert state.length == 0


def test_appends_are_found_through_views(library):
    state, plain = library.viewed.new_state(capacity=9), viewed().without_state()
    a, b = np.zeros((0, 2, 3), np.float32), np.zeros((1, 3, 0), np.int8)
    for count in 2, 1, 1:
        x = (9 * normal(count, 2, 3, seed=count)).round()
        *expected, a, b = plain.evaluate(a, b, x)
        np.testing.assert_equal(library.viewed(state, x), tuple(expected))
        np.testing.assert_equal(state.arrays(), {"a": a, "b": b})
    state.rewind(3)


def test_joins_that_a_branch_chooses_between_stay_apart(library):
    state = library.choosing.new_state(4)
    library.choosing(state, np.float32([1, 2]), np.True_)
    plus, minus = library.choosing(state, np.float32([3, 4]), np.False_)
    assert (plus.tolist(), minus.tolist()) == ([1, 2, 3, 4], [1, 2, -3, -4])
    np.testing.assert_equal(state.arrays()["a"], minus)


def test_a_scatter_that_fails_is_undone(library):
    state, x = library.slots.new_state(), np.float32([[1, 2], [3, 4], [5, 6]])
    expected = [[6, 8], [0, 0], [0, 0], [3, 4]]
    doubled, same = library.slots(state, np.int32([0, -1, 0]), x)
    assert (doubled / 2).tolist() == same.tolist() == expected
    for wrong in [1, 4, 1], [-5, -1, 0]:
        with pytest.raises(acc.CallError, match="out of range"):
            library.slots(state, np.int32(wrong), x)
        assert state.arrays()["held"].tolist() == expected


def test_assign_checks_everything_before_it_changes_anything(library):
    state = library.viewed.new_state(3)
    a, b = normal(2, 2, 3), np.ones((1, 3, 2), np.int8)
    state.assign({"a": a, "b": b})
    for wrong, message in [
        ({"a": a[:1]}, r"one length, of at most 3, not \[1, 2\]"),
        ({"a": normal(4, 2, 3), "b": np.ones((1, 3, 4), np.int8)}, "of at most 3"),
        ({"a": -a, "b": b.astype(int)}, r"'b' must be an array of int8 with the shape \(1, 3, 2\)"),
        ({"a": -a, "c": a}, "no part 'c'; it has a, b"),
    ]:
        with pytest.raises(acc.InputError, match=message):
            state.assign(wrong)
        np.testing.assert_equal(state.arrays(), {"a": a, "b": b})


def test_wrong_calls_are_refused(library):
    f, state = library.history, library.history.new_state(2, 4)
    for call, message in [
        (lambda: f(ids(0)), "takes a state from new_state first, not ndarray"),
        (lambda: f(library.window.new_state(1), ids(0)), "this state belongs to window_"),
        (lambda: f(state, ids(0)), r"must have the shape \(2, 1\), not \(1, 1\), since rows = 2"),
        (lambda: f.new_state(batch=1, capacity=2), "takes rows, capacity, but was given"),
        (lambda: f.new_state(1, -1), "capacity must be at least 0, not -1"),
        (lambda: f.new_state(1, 2.5), "capacity must be an integer"),
        (lambda: f.new_state(2**40, 2**40), "too large"),
        (lambda: f.new_state(1, 2**64), "must fit in 64 bits"),
        (lambda: state.rewind(1), "to 1: its length is 0"),
        (lambda: state.rewind(-1), "to -1"),
    ]:
        with pytest.raises(acc.InputError, match=message):
            call()


def test_states_run_at_once(library):
    def talk(seed):
        state, said = (
            library.history.new_state(1, 300),
            np.random.default_rng(seed).integers(0, 3, 300),
        )
        return np.array_equal([library.history(state, ids(x)) for x in said][-1][0], TABLE[said])

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(talk, range(8)))


@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="it reads Linux's page counts")
def test_pages_are_touched_only_as_it_grows(library):
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")

    before, state = resident(), library.history.new_state(2, 2**26)
    library.history(state, np.zeros((2, 1000), np.int64))
    forks = [state.copy(), state.copy()]
    state.reset()
    assert [each.length for each in forks] == [1000, 1000]
    assert resident() - before < 2**26


def test_from_c(hat):
    source, program = Path(__file__).parent / "c" / "state.c", hat.with_name("client")
    link = hat.with_suffix(".a"), "-lm", "-lpthread"
    run(tool("cc"), *STRICT, "-std=c99", "-I", hat.parent, source, *link, "-o", program)
    run(program)


def test_its_formats_have_versions(hat):
    assert Manifest.read(hat).build["format"] == 3
    assert "milliner.version = 3" in str(history())


def test_a_debug_build_checks_the_state_and_is_another_build(library, tmp_path, capfd):
    package = acc.Package()
    for graph in history, slots:
        package.add(graph(), base_name=graph.__name__)
    package.build("checked", Format.HAT_DYNAMIC, acc.Package.Mode.DEBUG, output_dir=tmp_path)
    checked = acc.load(tmp_path / "checked.hat")
    state = checked.history.new_state(1, 5)
    checked.history(state, ids(0, 1))
    assert checked.history(state, ids(2)).tolist() == [[10, 20, 30]]
    assert checked.slots(checked.slots.new_state(), np.int32([1]), normal(1, 2))[0].any()
    assert not capfd.readouterr().err
    with pytest.raises(acc.InputError, match="belongs to another build"):
        library.history(state, ids(0))


def test_saved_stages_compile_and_jit_works(tmp_path):
    package = acc.Package()
    package.add(history(), base_name="history")
    (built,) = package.build("staged", Format.MLIR, output_dir=tmp_path)
    functions = [acc.jit(history())]
    for stage in "traced", "es-place-state", "es-to-nest", "llvm-add-entries":
        (file,) = built.module_dir.glob(f"*_{stage}.mlir")
        assert not main(["compile", str(file), "--name", "again", "-o", str(tmp_path)])
        functions.append(acc.load(tmp_path / "again.hat").history)
    for function in functions:
        state = function.new_state(rows=1, capacity=2)
        assert [function(state, ids(at)).tolist() for at in (2, 0)] == [[[30]], [[30, 10]]]


def _refused(make):
    builder = es.GraphBuilder()
    x, y = builder.input("x", ("n", "m")), builder.input("y", ("k", "m"))
    with pytest.raises(acc.MillinerError) as raised:
        builder.build({"z": -y}, state=make(x, y))
    return str(raised.value)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda x, y: {-x: x}, "a state is an input, and <Tensor.* is not one of 'x', 'y'"),
        (lambda x, y: {x: "w"}, "no output is named 'w'; there are 'z'"),
        (lambda x, y: {x: x, "x": x}, "given twice"),
        (lambda x, y: [x], "must map inputs"),
        (lambda x, y: {x: x[0]}, r"float32\[n, m\] before a call, and float32\[m\] after"),
        (lambda x, y: {x: es.Pad(x, (0, 0), (1, 1))}, "only one axis"),
        (lambda x, y: {x: es.Pad(x, (0, 0), (0, 1)), y: y}, "m grows, but not as axis 1 of.* 'y'"),
        (
            lambda x, y: {x: es.Pad(x, (0, 0), (1, 0)), y: es.Pad(y, (0, 0), (2, 0))},
            r"must reach one length, n \+ 1",
        ),
        (lambda x, y: {x: x[: x.builder.measure(y[0, 0].astype("int64"))]}, "the data decides"),
    ],
)
def test_the_builder_refuses_what_cannot_be_a_state(make, message):
    assert re.search(message, _refused(make))
