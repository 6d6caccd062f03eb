"""Users' operators that a scheduled nest computes, among built-in ones."""

import numpy as np
import pytest
from support.graphs import compiled, listed, normal, traced

import milliner as acc
from milliner import InputError, es
from milliner.pipeline import Pipeline
from milliner.rewrite import kernel, operator
from milliner.tools.cli import main


@operator(shape=lambda x, w: (x.shape[0], w.shape[1]))
def Product(x, w): ...


@kernel(Product)
def product(x, w, y):
    nest = acc.Nest((*y.shape, x.shape[1]))
    i, j, k = nest.get_indices()

    @nest.iteration_logic
    def _():
        y[i, j] += x[i, k] * w[k, j]

    schedule = nest.create_schedule()
    jj = schedule.split(j, 8)
    schedule.reorder(j, i, k, jj)
    plan = schedule.create_plan()
    plan.cache(w, index=i)
    plan.vectorize(jj)
    plan.parallelize(j)
    return plan


@operator(shape=lambda x: (*x.shape[:-1], x.shape[-1] - 1))
def Steps(x, *, gain=1): ...


@kernel(Steps)
def steps(x, y, gain):
    nest = acc.Nest(y.shape)
    *outer, last = nest.get_indices()

    @nest.iteration_logic
    def _():
        y[*outer, last] = (x[*outer, last + 1] - x[*outer, last]) * gain

    plan = nest.create_plan()
    plan.vectorize(last)
    return plan


@operator(shape=lambda xs: ((), [(len(xs), len(xs))] * 2), dtype=("int32", None))
def Diagonals(xs: list[es.Tensor]) -> tuple[es.Tensor, list[es.Tensor]]: ...


@kernel(Diagonals)
def diagonals(xs, y0, y1):
    nest = acc.Nest((1,))

    @nest.iteration_logic
    def _():
        y0[()] += len(xs)
        for n, x in enumerate(xs):
            y1[0][n, n], y1[1][n, n] = x[0], x[1]

    return nest


def agree(function, oracle, folder, *arrays):
    graph = traced(function, *arrays)
    run = compiled(graph, folder)
    for _ in range(2):  # The second call finds the first's values in the arena.
        for found, wanted in zip(listed(run(*arrays)), listed(oracle(*arrays)), strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-4)
    return graph


def calls_in(graph):
    return Pipeline().until("es-to-nest").run(graph).text().count("call @")


def test_one_that_accumulates_starts_from_zeros(tmp_path):
    w = normal(19, 19) / 4

    def function(x):
        y = Product(es.Tanh(x).T, w)
        return Product(y + 1, w), Product(y, w) * 2, y

    def oracle(x):
        y = np.tanh(x).T @ w
        return (y + 1) @ w, y @ w * 2, y

    graph = agree(function, oracle, tmp_path, normal(19, 5))
    assert Pipeline().until("es-to-nest").run(graph).text().count("func.func private @Product") == 1


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_one_that_fills_its_output_fuses_with_its_neighbours(dtype, tmp_path):
    x, z = (abs(normal(*shape) * 9).astype(dtype) for shape in [(4, 22), (21,)])
    graph = agree(
        lambda x, z: es.Max(Steps(x[::-1], gain=3) + z, 2).reshape(-1),
        lambda x, z: np.maximum(np.diff(x[::-1]) * 3 + z, 2).reshape(-1),
        tmp_path,
        x,
        z,
    )
    assert calls_in(graph) == 1


def test_between_convolutions(tmp_path):
    x, w = normal(1, 8, 6, 11), normal(8, 8, 1, 1)

    def mixed(x):
        return np.einsum("nchw,mc->nmhw", x, w[:, :, 0, 0])

    agree(
        lambda x: es.Conv(es.Pad(Steps(Steps(es.Conv(x, w))), (0, 0, 1, 0), (0, 0, 0, 2)), w),
        lambda x: mixed(np.pad(np.diff(mixed(x), 2), [(0, 0), (0, 0), (1, 0), (0, 2)])),
        tmp_path,
        x,
    )


def test_lists_and_outputs_that_are_partly_written_or_unread(tmp_path):
    def function(x):
        count, (_, second) = Diagonals([x, x * 2, np.float32([5, 6])])
        return count, second, second + 1

    def oracle(x):
        second = np.diag([x[1], x[1] * 2, 6])
        return 3, second, second + 1

    agree(function, oracle, tmp_path, normal(2))


def test_in_a_loop(tmp_path):
    def function(x):
        return es.While([0, x], lambda n, _: n < 3, lambda n, y: (n + 1, Product(y, x)))[1]

    agree(function, lambda x: x @ x @ x @ x, tmp_path, normal(3, 3))


def test_evaluation_a_debug_build_and_a_later_stage_need_no_expansion(tmp_path, capfd):
    x, w = normal(3, 5), normal(4, 9)
    graph, wanted = traced(lambda x: Product(Steps(x), w), x), np.diff(x) @ w
    np.testing.assert_allclose(graph.evaluate(x), wanted, atol=1e-5)
    package = acc.Package()
    package.add(graph, base_name="graph")
    package.build("debug", mode=acc.Package.Mode.DEBUG, output_dir=tmp_path)
    np.testing.assert_allclose(acc.load(tmp_path / "debug.hat").graph(x), wanted, atol=1e-5)
    assert "differ" not in capfd.readouterr().err
    stage = Pipeline().until("es-define-kernels").run(graph).text()
    kernel(Product)(lambda **_: pytest.fail("the stage holds the nest"))
    assert "llvm.func" in Pipeline().run(stage).text()


def test_jit_notices_a_new_kernel(tmp_path, monkeypatch):
    monkeypatch.setenv("MILLINER_CACHE_DIR", str(tmp_path))
    for factor in 2, 3:
        kernel(Steps)(lambda x, y, gain: steps(x, y, factor))  # noqa: B023
        assert acc.jit(traced(Steps, np.float32([1, 2])))(np.float32([1, 2])) == [factor]


def test_mistakes():
    for function, message in {
        (lambda x, y, gain: 1 / 0): "Steps: its kernel raised ZeroDivisionError",
        (lambda x, y, gain: None): "comes from a Nest",
        (lambda x, y: None): "must take 'gain'",
        (lambda x, y, gain: lambda x, y: x.__setitem__(0, 1.0)): "writes to its input 'x'",
    }.items():
        kernel(Steps)(function)
        with pytest.raises(acc.MillinerError, match=message):
            Pipeline().run(traced(Steps, normal(3)))
    kernel("Shapeless")(steps)
    text = str(traced(Steps, normal(3))).replace("Steps", "Shapeless").replace("<2xf", "<*xf")
    with pytest.raises(InputError, match="Shapeless has a kernel, so it needs a rule: shape="):
        Pipeline().run(text)


def test_the_tools_show_a_kernel_that_does_not_fuse(tmp_path, capsys):
    model = tmp_path / "model.mlir"
    model.write_text(str(traced(lambda x: es.Relu(Product(x, x)), normal(9, 9))))
    assert not main(["inspect", "--graph", str(model)])
    drawing = capsys.readouterr().out
    assert ": 2 kernels" in drawing
    assert "|   #0 = Product(" in drawing
    assert not main(["compile", str(model), "--profile", "-o", str(tmp_path)])
    assert not main(["bench", str(tmp_path / "model.hat"), "--seconds", "0"])
    (row,) = (x.split() for x in capsys.readouterr().out.splitlines() if "Product" in x)
    assert row[2:5] == ["-", "-", "-"]
