"""Graphs whose sizes stay open, against NumPy."""

import itertools
import operator
import re

import numpy as np
import pytest

import milliner as acc
from milliner import Size, es
from milliner.dialects.es.ops import BadSizeError
from milliner.dialects.es.slicing import sliced
from milliner.dialects.size import UndecidedError, evaluate
from milliner.pipeline import Pipeline
from milliner.rewrite import kernel, rule
from milliner.rewrite import operator as declare

SIZES = 0, 1, 2, 5


def traced(function, *shapes, dtype="float32"):
    builder = es.GraphBuilder()
    inputs = [builder.input(f"x{n}", shape, dtype) for n, shape in enumerate(shapes)]
    graph = builder.build({"y": function(*inputs)})
    graph.program.verify()
    return graph


def numbers(*shape):
    return np.arange(1, 1 + np.prod(shape, dtype=int), dtype=np.float32).reshape(shape)


def optimised(graph):
    return es.Graph(graph.name, Pipeline().until("graph").run(graph))


def assert_like_numpy(function, *shapes, oracle=None):
    """At each mix of small sizes, the graph and NumPy give the same array, or both refuse."""
    graph = traced(function, *shapes)
    names = sorted({size for shape in shapes for size in shape if isinstance(size, str)})
    graphs, accepted = (graph, optimised(graph)), 0
    for values in itertools.product(SIZES, repeat=len(names)):
        sizes = dict(zip(names, values, strict=True))
        arrays = [numbers(*(sizes.get(size, size) for size in shape)) for shape in shapes]
        try:
            expected = (oracle or function)(*arrays)
        except (ValueError, IndexError):
            for each in graphs:
                with pytest.raises(acc.InputError, match=r"with [a-z] = |must be"):
                    each.evaluate(*arrays)
        else:
            accepted += 1
            for each in graphs:
                found = each.evaluate(*arrays)
                assert found.shape == expected.shape, sizes
                np.testing.assert_allclose(found, expected, rtol=1e-6)
    assert accepted
    return graph


@pytest.mark.parametrize(
    "function, shapes",
    [
        (operator.add, [("a",), ("b",)]),
        (operator.add, [("a", 5), (2, "b")]),
        (lambda x, y, z: (x + y) * (y - z) + x, [("a",), ("b",), ("c",)]),
        (operator.matmul, [("a", 2, "k"), ("b", "m", 3)]),
        (lambda x: x.reshape(-1, 2), [("a", "b")]),
        (lambda x: x.reshape(x.shape[1], x.shape[0]) + 1, [("a", "b")]),
        (lambda x, y: x[: y.shape[0]] + y, [(2,), ("n",)]),
        (lambda x: x[1:] - x[:-1], [("n",)]),
        (lambda x: x[::2] * x[1::2], [("n",)]),
        (lambda x: x[1:][::-2][1:], [("n",)]),
        (lambda x: x[-1] + x[1], [("n", 2)]),
        (lambda x, y: x[y.shape[0] - 2], [("n",), ("m",)]),
        (lambda x, y: x[y.shape[0] - 3 : x.shape[0] - 1], [("n",), ("m",)]),
        (lambda x: x.shape[0] * x / (x.shape[0] % 2 + 1), [("n",)]),
    ],
)
def test_numpy_takes_the_same_sizes(function, shapes):
    assert_like_numpy(function, *shapes)


def test_joins_and_their_parts():
    def join(library):
        return lambda x, y: library([x, y], 1)[:, x.shape[1] :]

    assert_like_numpy(join(es.Concat), ("a", "b"), ("c", "d"), oracle=join(np.concatenate))


def test_split_needs_a_multiple():
    assert_like_numpy(lambda x: es.Split(x, 2)[1], ("n",), oracle=lambda x: np.split(x, 2)[1])


def test_expand_stretches_an_open_one():
    def spread(library):
        return lambda x, y: library(x, (2, y.shape[0]))

    assert_like_numpy(spread(es.Expand), ("a",), ("b",), oracle=spread(np.broadcast_to))


@pytest.mark.parametrize("step", [1, 3, -1, -2])
def test_slices_clamp_as_in_python(step):
    n, i = Size.named("n"), Size.named("i")
    for start, stop in itertools.product([None, 2, -2, i - 3, 2**63], [None, 1, -1, n - 1, -i]):
        span = sliced(n, start, stop, step)
        for sizes in map(dict, itertools.product(*([(k, v) for v in range(6)] for k in "ni"))):
            first, length, low, high = (
                None if x is None else evaluate(x, lambda symbol, at=sizes: at[symbol.name])
                for x in (span.start, span.size, start, stop)
            )
            assert range(first, first + length * step, step) == range(sizes["n"])[low:high:step]


def test_a_table_that_limits_a_size_needs_no_expand():
    graph = traced(lambda x: x + x.builder.constant(numbers(512))[: x.shape[0]], ("n",))
    assert "es.expand" not in str(graph) and 'min(512, n)"]' not in str(graph)
    with pytest.raises(BadSizeError, match=r"test_open_sizes.py:\d+: Add: .* with n = 513"):
        graph.evaluate(numbers(513))


def test_two_sizes_are_expanded_once():
    graph = traced(lambda x, y: ((x + y) * 2 - 1) / (y + x), ("a",), ("b",))
    assert str(optimised(graph)).count("es.expand") == 2


def test_a_size_with_one_value_becomes_it():
    graph = traced(lambda x: es.Relu(x) @ numbers(3, 4) * x.shape[1], ("n", "k"))
    assert repr(graph) == "<Graph graph(x0: float32[n, 3]) -> (y: float32[n, 4])>"
    assert "es.require" not in str(graph)
    np.testing.assert_array_equal(graph.evaluate(numbers(2, 3)), numbers(2, 3) @ numbers(3, 4) * 3)


def test_sizes_that_can_never_fit_are_refused_at_once():
    with pytest.raises(acc.InputError, match=r"MatMul: cannot multiply .* at any size"):
        traced(lambda x: x @ numbers(3, 1) + x @ numbers(4, 1), ("n", "k"))


def test_a_refused_call_leaves_no_condition_behind():
    def function(x):
        with pytest.raises(acc.InputError, match="element types"):
            x + np.zeros(3, np.int8)
        return x

    assert "es.require" not in str(traced(function, ("n",)))


def test_bounds_and_shared_names():
    n = Size.named("n", 1, 4)
    graph = traced(operator.add, (n,), ("n",))
    assert graph.inputs[1].shape == graph.outputs[0].shape == (n,)
    for lengths, message in ((5, 5), "n must be 4 or less, not 5"), ((2, 3), "where n is 2"):
        with pytest.raises(BadSizeError, match=message):
            graph.evaluate(*map(numbers, lengths))


@pytest.mark.parametrize(
    "function, shapes, message",
    [
        (operator.add, [("n",), (Size.named("n", 1),)], "two different sizes are named 'n'"),
        (operator.neg, [(Size.named("n") + 1,)], "a number or one name"),
        (operator.neg, [("64",)], "not the text '64'"),
        (lambda x: es.Expand(x, [Size.named("k"), 2]), [(2,)], "'k' has no value here"),
        (lambda x: sum(x), [("n",)], "cannot iterate over n rows"),
    ],
)
def test_mistakes(function, shapes, message):
    with pytest.raises(acc.InputError, match=message):
        traced(function, *shapes)


def test_python_cannot_branch_on_an_open_size():
    with pytest.raises(UndecidedError, match="whether n > 2"):
        traced(lambda x: x if x.shape[0] > 2 else -x, ("n",))


def test_an_axis_without_a_name():
    assert repr(traced(operator.neg, (2, None)).inputs[0].shape) == "(2, x0_1)"


def test_sizes_as_tensors():
    def function(x):
        return es.Concat([x.builder.arange(x.shape[0]), x.builder.constant(x.shape)], 0)

    assert traced(function, ("n", 7)).evaluate(numbers(3, 7)).tolist() == [0, 1, 2, 3, 7]


def head(x, count):
    return x[: x.builder.measure(count, "count")]


def test_a_size_from_data():
    graph = traced(lambda x, k: head(x, k) + head(x, k + 1)[1:], ("n",), (), dtype="int32")
    for each in graph, optimised(graph):
        x = np.arange(5, dtype=np.int32)
        assert each.evaluate(x, np.int32(3)).tolist() == [1, 3, 5]
        with pytest.raises(BadSizeError, match="count must be 0 or more, not -1"):
            each.evaluate(x, np.int32(-1))


def test_a_measure_lives_as_long_as_its_name():
    def function(x, k):
        x.builder.measure(k * 2, "unused")
        return x * x.builder.measure(k, "used")

    text = str(optimised(traced(function, (3,), (), dtype="int64")))
    assert text.count("es.measure") == 1 and text.index("es.measure") < text.index("es.size")


def test_only_the_branch_that_runs_is_tested():
    def function(x, y):
        first = es.ReduceSum(x, [0]) > 3
        return es.If(first, lambda: es.Concat([x[None], y[None]], 0)[1], lambda: x)[0]

    graph = traced(function, ("a",), ("b",))
    assert graph.evaluate(numbers(2), numbers(5)).tolist() == [1, 2]
    assert graph.evaluate(numbers(3), -numbers(3)).tolist() == [-1, -2, -3]
    with pytest.raises(BadSizeError, match="Concat: cannot join"):
        graph.evaluate(numbers(3), numbers(5))


def test_a_loop_to_an_open_size():
    def function(x):
        state = [x.builder.constant(0), x[0] * 0]
        return es.While(
            state, lambda i, _: i < x.shape[0], lambda i, total: (i + 1, total + es.Gather(x, i))
        )[1]

    assert_like_numpy(function, ("n", "m"), oracle=lambda x: x[0] * 0 + x.sum(0))


def test_a_compiled_loop_measures_again_at_each_step():
    def function(x):
        def step(i, total):
            return i + 1, total + es.ReduceSum(x[: x.builder.measure(i)], [0])

        return es.While([x.builder.constant(0), 0.0], lambda i, _: i <= x.shape[0], step)[1]

    compiled = acc.jit(traced(function, ("n",)))
    for n in 0, 1, 19:
        assert compiled(numbers(n)) == numbers(n).cumsum().sum()


def test_a_loop_keeps_its_shapes():
    with pytest.raises(acc.InputError, match=r"float32\[n\] before a step, and float32\[2 \* n\]"):
        traced(lambda x: es.While([x], lambda x: x[0] < 1, lambda x: es.Concat([x, x], 0)), ("n",))


def test_an_operator_expands_at_open_sizes():
    @declare
    def Blend(x, y):
        return (x + y) @ numbers(2, 3)

    graph = traced(Blend, ("a", "k"), ("b", "k"))
    assert graph.inputs[0].shape[1] == 2
    assert_like_numpy(Blend, ("a", 2), ("b", 2), oracle=lambda x, y: (x + y) @ numbers(2, 3))


def test_an_operator_cannot_return_a_size_of_its_own():
    with pytest.raises(acc.UnsupportedError, match="measure that outside it"):
        traced(declare(head), ("n",), (), dtype="int64")


def test_a_kernel_gives_way_to_its_expansion_or_is_refused():
    @declare(shape=lambda x: x.shape)
    def Bare(x):
        pass

    @declare
    def Doubled(x):
        return x * 2

    for each in Bare, Doubled:
        kernel(each)(lambda x, y: None)
    assert "es.custom" not in str(optimised(traced(Doubled, ("n",))))
    with pytest.raises(acc.UnsupportedError, match="the kernel of Bare needs fixed sizes"):
        optimised(traced(Bare, ("n",)))


def test_a_rule_declines_where_only_the_call_can_tell():
    @rule(es.Neg)
    def only_short(op):
        doubled = op.x * 2
        return doubled if op.x.shape[0] < 4 else None

    for size, fires in ("n", False), (Size.named("n", high=3), True):
        assert (
            "es.mul" in Pipeline([only_short]).run(traced(operator.neg, (size,))).text()
        ) == fires


def test_attention_is_found_when_its_mask_has_names_of_its_own():
    def function(q, k, v, mask):
        return es.Softmax(q @ k.transpose(0, 2, 1) * 0.125 + mask[:, None]) @ v

    graph = traced(function, ("b", "s", 2), ("b", "t", 2), ("b", "t", 3), ("c", "u"))
    fused = optimised(graph)
    assert "es.softmax" not in str(fused)
    for b, c, u in (2, 2, 4), (1, 2, 4), (2, 1, 1):
        arrays = [numbers(*x) / 9 for x in [(b, 3, 2), (b, 4, 2), (b, 4, 3), (c, u)]]
        np.testing.assert_allclose(fused.evaluate(*arrays), graph.evaluate(*arrays), rtol=1e-5)


def test_only_open_sizes_need_the_later_format():
    assert "milliner.version = 2" in str(traced(operator.neg, ("n",)))
    assert "milliner.version = 1" in str(traced(lambda x: x @ numbers(2), ("n",)))


def test_what_one_branch_needs_to_be_equal_simplifies_that_branch_alone():
    builder = es.GraphBuilder()
    x, y, flag = (
        builder.input("x", ("n",)),
        builder.input("y", ("m",)),
        builder.input("f", (), "bool"),
    )
    (z,) = es.If(flag, lambda: (x + y) * ((x + y) @ x), lambda: x - y)
    graph = builder.build({"z": z})
    assert graph.outputs[0].shape == z.shape
    assert re.search(r'"es.mul".* -> tensor<\?xf32, \["n"\]>', str(graph))
    one, three = np.float32([2]), np.float32([1, 2, 3])
    assert graph.evaluate(three, one, True).tolist() == [78, 104, 130]
    assert graph.evaluate(one, three, False).tolist() == [1, 0, -1]
