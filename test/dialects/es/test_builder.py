import gc
import inspect
import re
import tracemalloc

import ml_dtypes  # noqa: F401  (it teaches NumPy the name bfloat16)
import numpy as np
import pytest
from support.graphs import listed, normal, op_counts, optimised, traced

from milliner import InputError, ScalarType, UnsupportedError, es
from milliner.dialects.limits import check_text
from milliner.dialects.program import Program


@pytest.fixture
def x():
    return es.GraphBuilder("net").input("x", (2, 3))


def test_a_dense_layer():
    weights, bias, rows = normal(64, 5), normal(5), normal(8, 64)
    builder = es.GraphBuilder("mlp")
    x = builder.input("x", shape=(8, 64), dtype="float32")
    graph = builder.build(outputs={"y": es.Relu(x @ weights + bias)})
    del builder, x
    gc.collect()
    assert repr(graph) == "<Graph mlp(x: float32[8, 64]) -> (y: float32[8, 5])>"
    expected = np.maximum(rows @ weights + bias, 0)
    np.testing.assert_allclose(graph.evaluate(x=rows), expected, atol=1e-5)


@pytest.mark.parametrize(
    "formula",
    [
        lambda x: (2 - x) * 3 + -x,
        lambda x: np.ones((4, 2), "int32") @ abs(x),
        lambda x: np.int32(2) * x,
        lambda x: (x < 1, x <= 1, x > 1, x >= 1, x == 1, x != 1),
        lambda x: (~x & 6 | 1 ^ x, 1 << abs(x), x >> 1),
        lambda x: (1 / x.astype("float32")[0], 2 ** x.astype("float64")),
        lambda x: (x[1], x[-1, 0], x[:, ::-2], x[..., None, 1:], x[None], x[5:], x[()]),
        lambda x: (x.T, x.reshape(-1), x.reshape((3, -1)), x.transpose(-1, 0), *x),
    ],
)
def test_operators_follow_numpy(formula):
    array = np.array([[-2, -1, 4], [1, 2, 3]], "int32")
    found = listed(traced(formula, array).evaluate(array))
    for result, expected in zip(found, listed(formula(array)), strict=True):
        np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize("size", [3, 300])
def test_constants_are_copied(size):
    array = np.zeros(size, "float32")
    view = array[:]
    view.flags.writeable = False
    graph = traced(lambda x: x + array + view, array)
    array += 1
    assert not graph.evaluate(np.zeros(size, "float32")).any()


@pytest.mark.parametrize("shape", [(), (0,), (1,), (3, 3), (9, 9)])
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "bfloat16", "float16", "float64"])
def test_constants_survive_printing(shape, dtype):
    array = (np.arange(np.prod(shape, dtype=int)) % 3).reshape(shape).astype(dtype)
    graph = es.GraphBuilder().build({"y": array})
    assert graph.evaluate().tobytes() == array.tobytes()
    if array.size <= 64:
        parsed = es.Graph("parsed", Program.parse(str(graph)))
        assert parsed.evaluate().tobytes() == array.tobytes()


def test_numbers_take_the_type_of_their_peers(x):
    small = x.astype("int8")
    assert (small + 1).dtype is es.Where(x > 0, 0, small).dtype is ScalarType.int8
    assert (x / np.sqrt(64)).dtype is es.Where(x > 0, 1, 0.5).dtype is ScalarType.float32
    assert es.Gather([1, 2], small.astype("int32")).dtype is ScalarType.int64


def test_an_output_may_be_an_input_a_constant_or_repeated(x):
    y = -x
    graph = optimised(x.builder.build({"same": x, "one": 1.0, "y": y, "again": y}))
    array = normal(2, 3)
    np.testing.assert_equal(graph.evaluate(array), (array, 1, -array, -array))


def test_each_graph_holds_only_what_it_needs(x):
    first = optimised(x.builder.build({"y": es.Exp(x * 1)}))
    second = x.builder.build({"y": es.Tanh(x * 1)})
    assert (op_counts(first), op_counts(second)) == ({"exp": 1}, {"mul": 1, "tanh": 1})


def test_known_values(x):
    assert (x.builder.constant([1, 2]) * 3)[::-1].known_value().tolist() == [6, 3]
    assert (x + 1).known_value() is None


def test_the_ir_carries_the_line_or_the_name(x):
    y, line = es.Relu(x), inspect.currentframe().f_lineno
    with x.builder.named("block"):
        y = -y
    text = x.builder.build({"y": y}).program.text(locations=True)
    assert f'loc("{__file__}":{line}:0)' in text
    assert 'loc("block")' in text


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: x + x.T, "Add: the shapes [2, 3] and [3, 2] do not broadcast"),
        (lambda x: x @ x, "cannot multiply matrices of shapes [2, 3] and [2, 3]"),
        (lambda x: x * np.ones(3), "float32 and float64 differ"),
        (lambda x: x.astype("int8") * 0.5, "0.5 is not a value of int8"),
        (lambda x: x.astype("uint8") + -1, "-1 is not a value of uint8"),
        (lambda x: x & x, "takes bools or integers, not float32"),
        (lambda x: x + "1", "expected a tensor, an array or a number"),
        (lambda x: x + None, "expected a tensor, an array or a number"),
        (lambda x: x + [[1], [1, 2]], "equal lengths"),  # noqa: RUF005
        (lambda x: x + es.GraphBuilder("other").input("x", (3,)), "another builder, 'other'"),
        (lambda x: es.Relu(np.ones(3)), "one operand must be a tensor"),
        (lambda x: es.Softmax(x, 2), "axis 2 is out of range"),
        (lambda x: es.Softmax(x, 1.0), "'axis' must be of type int"),
        (lambda x: es.Concat(x, 0), "must be a list of tensors"),
        (lambda x: es.Where(x, x, x), "'condition' must be a tensor of bools"),
        (lambda x: x.reshape(4, -1), "cannot reshape [2, 3] to [4, -1]"),
        (lambda x: x.astype("real"), "'real' is not an element type"),
        (lambda x: x[2], "index 2 is out of range"),
        (lambda x: x[0, 0, 0], "too many indices"),
        (lambda x: x[::0], "step cannot be zero"),
        (lambda x: x[[0, 1]], "es.Gather takes others"),
        (lambda x: bool(x > 0), "no truth value"),
        (lambda x: np.asarray(x), "not an array"),
        (lambda x: x.builder.input("x", ()), "already an input named 'x'"),
        (lambda x: x.builder.input("z", (-1, 2)), "negative size"),
        (lambda x: x.builder.input("z", (1.5, 2)), "expected whole numbers"),
        (lambda x: x.builder.build({}), "at least one output"),
        (lambda x: x.builder.build({"x": -x}), "both an input and an output"),
    ],
)
def test_a_mistake_raises_at_its_line(x, mistake, message):
    with pytest.raises(InputError, match=re.escape(message)) as raised:
        mistake(x)
    assert raised.value.where == f"{__file__}:{mistake.__code__.co_firstlineno}"
    x.builder.build({"y": -x}).program.verify()


def test_limits(x):
    with pytest.raises(UnsupportedError, match="past the limit"):
        es.Expand(x, (2**40, 2, 3))
    with pytest.raises(UnsupportedError, match="complex64"):
        x.astype("complex64")


def test_evaluate_checks_its_inputs(x):
    graph = x.builder.build({"y": -x})
    with pytest.raises(InputError, match=re.escape("must be float32 [2, 3], not float64 [2, 3]")):
        graph.evaluate(np.ones((2, 3)))
    with pytest.raises(InputError, match="takes each of these inputs once: x"):
        graph.evaluate(z=normal(2, 3))


def test_functions_show_their_declarations():
    assert list(inspect.signature(es.LayerNorm).parameters) == [
        "x",
        "scale",
        "bias",
        "axis",
        "epsilon",
    ]
    assert es.Sqrt.__doc__ == "The square root."
    with pytest.raises(TypeError, match=r"es\.Add: missing a required argument: 'b'"):
        es.Add(1)


def test_checking_a_long_string_in_the_ir_takes_no_memory():
    """The C builder writes each constant as one."""
    text = '"' + "00" * 500_000 + '"'
    tracemalloc.start()
    check_text(text, "-")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < len(text)
