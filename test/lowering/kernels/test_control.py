"""Branches and loops, interpreted and compiled, against the same steps in Python."""

import numpy as np
import pytest
from support.graphs import compiled, listed, normal, traced

from milliner import CallError, InputError, Package, es, load


def agree(function, oracle, folder, *calls):
    graph = traced(function, *calls[0])
    for run in graph.evaluate, compiled(graph, folder):
        for arrays in calls:
            for found, expected in zip(listed(run(*arrays)), listed(oracle(*arrays)), strict=True):
                np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def test_branches_between_kernels(tmp_path):
    w = normal(300, 300) / 17

    def function(x, flag):
        before = es.Tanh(x)
        a, b, c = es.If(flag, lambda: [before @ w, x, x], lambda: [x + 1, before, -before])
        (d,) = es.If(~flag, lambda: es.If(flag, lambda: a, lambda: a * b), lambda: w[:200])
        return es.Sigmoid(x), a + b, c, d, d

    def oracle(x, flag):
        a, b, c = (np.tanh(x) @ w, x, x) if flag else (x + 1, np.tanh(x), -np.tanh(x))
        d = w[:200] if flag else a * b
        return 1 / (1 + np.exp(-x)), a + b, c, d, d

    agree(
        function, oracle, tmp_path, *((normal(200, 300), np.array(flag)) for flag in (True, False))
    )


def test_only_the_chosen_branch_runs(tmp_path):
    x = normal(4)
    graph = traced(
        lambda x, at: es.If(at < 5, lambda: es.Gather(x, at), lambda: x[0]), x, np.array(0)
    )
    run = compiled(graph, tmp_path)
    assert (run(x, np.array(2)), run(x, np.array(9))) == (x[2], x[0])
    with pytest.raises(CallError):
        run(x, np.array(4))


def test_a_state_whose_parts_change_places(tmp_path):
    def function(x, y, n):
        return es.While(
            [0, x, y, x, y], lambda i, *_: i < n, lambda i, a, b, c, d: [i + 1, b, a, c, a + d.T]
        )

    def oracle(x, y, n):
        a, b, d = x, y, y
        for _ in range(n):
            a, b, d = b, a, a + d.T
        return n, a, b, x, d

    calls = [(normal(40, 40), normal(40, 40, seed=1), np.array(n)) for n in (0, 1, 4)]
    agree(function, oracle, tmp_path, *calls)


def collatz(start):
    def step(n, count, trail):
        (following,) = es.If(n & 1 == 0, lambda: n / 2, lambda: 3 * n + 1)
        return following, count + 1, es.Scatter(trail, count, n)

    return es.While([start, 0, np.zeros(9, "int64")], lambda n, *_: n > 1, step)


def test_a_loop_fills_a_table_in_place(tmp_path):
    run = compiled(traced(collatz, np.array(0)), tmp_path)
    assert [each.tolist() for each in run(np.array(6))] == [1, 8, [6, 3, 10, 5, 16, 8, 4, 2, 0]]
    assert run(np.array(2))[2].tolist() == [2] + [0] * 8
    with pytest.raises(CallError):
        run(np.array(7))


def test_debug_and_profile_builds(tmp_path, capfd):
    package = Package()
    package.add(traced(collatz, np.array(0)), base_name="collatz")
    package.build("test", mode=Package.Mode.DEBUG, profile=True, output_dir=tmp_path)
    assert load(tmp_path / "test.hat").collatz(np.array(6))[1] == 8


def test_nested_loops_read_the_table_that_they_fill(tmp_path):
    def function(x):
        def row(i, table):
            def cell(j, table):
                return j + 1, es.Scatter(table, j, es.Gather(table, j - 1) + es.Gather(x, i))

            return i + 1, es.While([0, table], lambda j, _: j <= i, cell)[1]

        return es.While([0, x], lambda i, _: i < 5, row)[1]

    def oracle(x):
        table = x.copy()
        for i in range(5):
            for j in range(i + 1):
                table[j] = table[j - 1] + x[i]
        return table

    agree(function, oracle, tmp_path, (normal(5, 19),))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: es.If(x > 0, lambda: x, lambda: x), "a condition has one element"),
        (lambda x: es.If(x[0], lambda: x, lambda: x), "If: a condition is a tensor of bools"),
        (lambda x: es.While([x], es.Neg, es.Neg), r"a condition is .* not float32\[3\]"),
        (lambda x: es.If(x[0] > 0, es.Neg, es.Neg), "If: a subgraph cannot take its 0"),
        (lambda x: es.While([x, x], lambda y: y, es.Neg), "While: a subgraph cannot take its 2"),
        (lambda x: es.If(True, lambda: x, lambda: x), "one operand must be a tensor"),
        (lambda x: es.If(x[0] > 0, x, x), "must be a function"),
        (lambda x: es.If(x[0] > 0, lambda: x, lambda: x[1:]), r"float32\[3\], and the other"),
        (lambda x: es.If(x[0] > 0, list, list), "at least one tensor"),
        (lambda x: es.While([x], lambda y: y[0] > 0, lambda y: y > 0), r"bool\[3\] after it"),
    ],
)
def test_misuse(function, message):
    with pytest.raises(InputError, match=message):
        traced(function, normal(3))


def test_a_tensor_stays_in_its_branch():
    x, kept = es.GraphBuilder().input("x", [1]), []
    es.If(x > 0, lambda: kept.append(-x) or x, lambda: x)
    with pytest.raises(InputError, match="exists only in the branch"):
        es.Relu(kept[0])
