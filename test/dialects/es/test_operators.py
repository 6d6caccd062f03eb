"""Users' operators in Python, and the built-in ones that have no op of their own."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import pytest
from support.graphs import compiled, normal, op_counts, traced

from milliner import InputError, UnsupportedError, es, from_onnx, jit
from milliner.dialects.es.custom.operators import Operator
from milliner.dialects.es.prototypes.parser import parse_prototype
from milliner.dialects.es.prototypes.printer import text_of
from milliner.pipeline import Pipeline
from milliner.rewrite import RuleError, expansion, number, operator, pattern, producer, rule

X = normal(3, 4)


def declared(name, clauses):
    return Operator(parse_prototype(f"REG_OP({name}){clauses}.OP_END_FACTORY_REG({name})"))


def unary(name):
    return declared(name, '.INPUT(x, "T").OUTPUT(y, "T")')


class Moments(NamedTuple):
    mean: es.Tensor
    centred: list[es.Tensor]


@operator
def Centre(xs: list[es.Tensor], weight=None, *, axis: int, gains=(1.0,)) -> Moments:
    """The mean of the first, and each less that."""
    mean = es.ReduceMean(xs[0] if weight is None else xs[0] * weight, axis, keepdims=True)
    return Moments(mean, [(x - mean) * gains[n % len(gains)] for n, x in enumerate(xs)])


@operator
def Repeat(x, body: es.Subgraph, *, times=2):
    return es.While([0, x], lambda n, _: n < times, lambda n, y: (n + 1, body(y)))[1]


def test_python_and_a_header_spell_one_model():
    clauses = ".DYNAMIC_INPUT(xs, {}).OPTIONAL_INPUT(weight, {}).OUTPUT(mean, {})"
    clauses += ".DYNAMIC_OUTPUT(centred, {}).REQUIRED_ATTR(axis, Int).ATTR(gains, ListFloat, {1})"
    assert declared("Centre", clauses).prototype == Centre.prototype
    assert parse_prototype(text_of(Repeat.prototype)) == Repeat.prototype
    assert inspect.getdoc(Centre) == "The mean of the first, and each less that."


def test_lists_and_optional_inputs_and_several_outputs(tmp_path):
    def function(x):
        found = Centre([x, 2 * x, 1], axis=0, gains=[1, -1])
        assert isinstance(found, Moments)
        assert [each.shape for each in found.centred] == [(3, 4), (3, 4), (1, 4)]
        return found.centred[1], Centre([x], 3, 1).mean

    graph = traced(function, X)
    for run in graph.evaluate, compiled(graph, tmp_path):
        first, second = run(X)
        np.testing.assert_allclose(first, X.mean(0) - 2 * X, atol=1e-6)
        np.testing.assert_allclose(second, 3 * X.mean(1, keepdims=True), atol=1e-6)


def test_a_subgraph_knows_its_shapes_and_may_nest(tmp_path):
    def function(x):
        return Repeat(x, lambda y: Repeat(y, lambda z: z[::-1] + x / z.shape[0]), times=3)

    wanted = X
    for _ in range(6):
        wanted = wanted[::-1] + X / 3
    np.testing.assert_allclose(compiled(traced(function, X), tmp_path)(X), wanted, atol=1e-5)


def test_a_subgraph_that_is_called_on_two_types_takes_any():
    @operator
    def Both(x, body: es.Subgraph) -> tuple[es.Tensor, es.Tensor]:
        return body(x), body(x[0].astype("int32"))

    floats, integers = traced(lambda x: Both(x, lambda y: y * 3), X).evaluate(X)
    np.testing.assert_array_equal(floats, X * 3)
    np.testing.assert_array_equal(integers, X[0].astype("int32") * 3)


def test_a_rule_can_read_a_constant_shape():
    fill = declared("Fill", ".INPUT(dims, TensorType::IndexNumberType()).OUTPUT(y, {DT_INT8})")
    expansion(fill, shape=lambda dims: dims.known_value())(
        lambda builder, dims: es.Expand(builder.constant(7, "int8"), dims.known_value())
    )
    builder = es.GraphBuilder()
    y = fill(builder.constant([1, 2]) + 1)
    assert (y.shape, y.dtype.name) == ((2, 3), "int8")
    assert builder.build({"y": y}).evaluate().tolist() == [[7] * 3] * 2


def test_element_types_follow_the_prototype():
    clauses = '.INPUT(a, "A").INPUT(b, "B").INPUT(c, "A").INPUT(n, TensorType::IndexNumberType())'
    clauses += '.OUTPUT(y, "Y").DATATYPE(Y, Promote({"A", "B"}))'
    mix, builder = declared("Mix", clauses), es.GraphBuilder()
    half, double = builder.input("h", [2], "float16"), builder.input("d", [2], "float64")
    assert mix(half, double, 1, 2).dtype.name == "float64"
    text = str(builder.build({"y": mix(half, double, 1, 2)}))
    assert "tuple<tensor<2xf16>, tensor<2xf64>, tensor<f16>, tensor<i64>>" in text
    with pytest.raises(InputError, match=r"py:\d+: Mix: 'a' and 'c' share an element type"):
        mix(half, half, double, 1)
    with pytest.raises(InputError, match="'n' must be int32 or int64, not float16"):
        mix(half, half, half, half)


def test_operators_that_may_have_no_tensors_take_the_builder():
    source = declared("Source", ".OPTIONAL_INPUT(x, {}).OUTPUT(y, {}).ATTR(n, Int, 2)")
    expansion(source)(lambda builder, x, n: builder.constant(n) if x is None else x * n)
    builder = es.GraphBuilder()
    assert builder.build({"y": source(source(builder=builder), 4)}).evaluate() == 8
    assert declared("Nothing", "")(builder) is None
    with pytest.raises(InputError, match="one operand must be a tensor"):
        source()
    with pytest.raises(InputError, match="must be a GraphBuilder"):
        declared("Nothing", "")(None)


def test_without_a_meaning_it_builds_prints_and_matches(tmp_path):
    unheard = unary("Unheard")

    def function(x):
        y = es.Softmax(unheard(x) * 2 + 1)
        with pytest.raises(InputError, match=r"test_operators.py:\d+: .*shape is not known"):
            y.shape  # noqa: B018
        (chosen,) = es.If(x[0, 0] > 0, lambda: y, lambda: -x)
        return es.Split(chosen, 2, -1)[1]

    graph = traced(function, X)
    assert Pipeline([]).run(str(graph)).text() == str(graph)
    message = r"test_operators.py:\d+: .*'Unheard' has no expansion or kernel: load a plugin"
    for attempt in lambda: compiled(graph, tmp_path), lambda: graph.evaluate(X):
        with pytest.raises(UnsupportedError, match=message):
            attempt()

    @pattern(lambda x, factor: unheard(x) * number(factor))
    def resolve(x, factor):
        return es.Abs(x) * factor

    run = compiled(Pipeline().insert_before("es-dce", resolve).optimise(graph), tmp_path)
    for x in X, -X:
        weights = np.exp(abs(x) * 2)
        wanted = weights / weights.sum(1, keepdims=True) if x[0, 0] > 0 else -x
        np.testing.assert_allclose(run(x), wanted[:, 2:], rtol=1e-5)


def test_the_error_names_the_operator_that_lacks_a_meaning():
    inner, outer = unary("Inner"), unary("Outer")
    for body in (lambda x: -inner(x)), (lambda x: inner(x).T):
        expansion(outer)(body)
        with pytest.raises(UnsupportedError, match="'Inner' has no expansion"):
            Pipeline().run(traced(lambda x: outer(outer(x)), X))


def test_a_rule_fuses_into_an_operator_that_has_no_shape_rule():
    unheard = unary("Unheard")
    fuse = pattern(lambda x: es.Relu(es.Neg(x)))(lambda x: unheard(x))
    fused = Pipeline([fuse]).optimise(traced(lambda x: es.Relu(-x) + 1, X))
    assert op_counts(fused) == {"custom": 1, "add": 1}
    assert fused.outputs[0].shape == (3, 4)


def test_rules_on_several_outputs():
    @pattern(lambda x, axis: es.Abs(Centre([x], axis=axis, centred_count=1).mean))
    def only_the_mean(x, axis):
        return abs(es.ReduceMean(x, axis, keepdims=True))

    @rule(Centre)
    def unweighted(op):
        if op.weight is None or (negation := producer(op.weight, es.Neg)) is None:
            return None
        assert op.mean is op.y[0]
        return Centre(op.xs, -1 * negation.x, op.axis)

    @rule(es.Relu)
    def look_through(op):
        return es.Max(op.x, 0) if producer(op.x, Centre) else None

    def function(x):
        both, weighted = Centre([x], axis=1), Centre([x], -x, 0)
        return abs(Centre([x], axis=0).mean), abs(both.mean) + both.centred[0], es.Relu(weighted[0])

    graph, pipeline = traced(function, X), Pipeline([only_the_mean, unweighted, look_through])
    rewritten = pipeline.optimise(graph)
    assert pipeline.report.rule_counts == {"only_the_mean": 1, "unweighted": 1, "look_through": 1}
    for found, wanted in zip(rewritten.evaluate(X), graph.evaluate(X), strict=True):
        np.testing.assert_array_equal(found, wanted)
    with pytest.raises(RuleError, match="returned a tensor<3x4xf32> for a tensor<"):
        Pipeline([rule(Centre)(lambda op: (op.xs[0], op.xs))]).run(traced(function, X))


def test_a_rule_passes_a_subgraph_on_and_builds_a_branch():
    @rule(Repeat)
    def peel(op):
        return Repeat(op.body(op.x), op.body, times=op.times - 1) if op.times > 1 else None

    @rule(es.Abs)
    def branch(op):
        return es.If(op.x < 0, lambda: -op.x, lambda: op.x)[0]

    graph = traced(lambda x: abs(Repeat(x, lambda y: y * x, times=3) - 20), np.float32(2))
    rewritten = Pipeline([peel, branch]).optimise(graph)
    assert op_counts(rewritten)["mul"] == 3
    assert "scf.if" in str(rewritten)
    assert rewritten.evaluate(np.float32(2)) == 4


def test_an_onnx_node_with_lists_of_inputs_and_outputs():
    @operator
    def Scaled(
        first, rest: Sequence[es.Tensor], *, to: es.DType, by: np.ndarray
    ) -> list[es.Tensor]:
        return [(x * by).astype(to) for x in (first, *rest)]

    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 18, "my" : 1]>
        model (float[2] x) => (int32[2] a, int32[2] b) {
            a, b = my.Scaled<to = 6, by = float[2] {2, 3}>(x, x) }""")
    assert [y.tolist() for y in from_onnx(model).evaluate(np.float32([1, 2]))] == [[2, 6]] * 2


@pytest.mark.parametrize(
    ("meaning", "message"),
    [
        (
            {"body": lambda x: -x, "shape": lambda: (1,)},
            "Odd: it expands to a tensor<3x4xf32>, but",
        ),
        ({"body": lambda x: None}, "Odd: return a tensor"),
        ({"body": lambda x: (x, x)}, "declare several outputs"),
        ({"body": lambda: 1}, "must take 'x'"),
        ({"body": lambda x, z: x}, "takes 'z', but there is only x"),
        ({"body": lambda x: 1 / 0}, r"raised ZeroDivisionError at \S+test_operators.py:\d+"),
        ({"body": lambda x: x > 0}, "'x' and 'y' share an element type"),
        ({"body": lambda x: unary("Odd")(x), "shape": lambda x: x.shape}, "expands to itself"),
    ],
)
def test_mistakes_in_meanings(meaning, message):
    expansion("Odd", shape=meaning.get("shape"))(meaning["body"])
    with pytest.raises(InputError, match=message):
        Pipeline().run(traced(unary("Odd"), X))


def test_mistakes_in_declarations_and_calls():
    def Variadic(*xs): ...
    def Backward(k: int, x): ...
    def Vague(x, *, k=None): ...

    for body, message in (Variadic, "in a list"), (Backward, "tensors, then"), (Vague, "annotate"):
        with pytest.raises(InputError, match=message):
            operator(body)
    with pytest.raises(InputError, match="takes an operator of yours"):
        expansion(es.Relu)
    x = es.GraphBuilder().input("x", [2])
    with pytest.raises(TypeError, match="Centre: missing a required argument: 'axis'"):
        Centre([x])
    for call, message in {
        (lambda: Centre(x, axis=0)): "'xs' must be a list",
        (lambda: Centre([x], axis=0.5)): "'axis' must be of type int",
        (lambda: Centre([x], axis=0, centred_count=2)): "'centred' has 1 tensors, not 2",
        (lambda: Centre([x, es.GraphBuilder().constant(1.0)], axis=0)): "another builder",
        (lambda: Repeat(x, x)): "'body' must be a function",
        (lambda: declared("Many", ".INPUT(x, {}).DYNAMIC_OUTPUT(y, {})")(x)): "with y_count=",
    }.items():
        with pytest.raises(InputError, match=message):
            call()


def test_jit_notices_a_new_expansion(tmp_path, monkeypatch):
    monkeypatch.setenv("MILLINER_CACHE_DIR", str(tmp_path))
    for factor in 2, 3:

        @operator
        def Scaled(x):
            return x * factor  # noqa: B023

        np.testing.assert_array_equal(jit(traced(Scaled, X))(X), X * factor)


def test_split():
    parts = traced(lambda x: es.Split(x, 3, -1, sizes=[1, 0, 3]), X).evaluate(X)
    assert [each.tolist() for each in parts] == [x.tolist() for x in np.split(X, [1, 1], -1)]
    for count, sizes in (2, ()), (0, ()), (2, (4, -1)), (3, (1, 2)):
        with pytest.raises(InputError, match="Split: cannot cut an axis of 3"):
            traced(lambda x: es.Split(x, count, sizes=sizes), X)  # noqa: B023


def test_mistakes_with_operators_that_have_no_op():
    image = normal(1, 2, 4, 4)
    with pytest.raises(InputError, match=r"Conv2D: needs a bias of shape \[3\], not \[1\]"):
        traced(lambda x: es.Conv2D(x, normal(3, 2, 1, 1), [1]), image)
    with pytest.raises(RuleError, match="Split is no op of its own"):
        rule(es.Split)(lambda op: None)
    with pytest.raises(RuleError, match="Conv2D is no op of its own"):
        pattern(lambda x, w: es.Conv2D(x, w))(lambda x: x)


def test_the_order_of_calls_leaves_no_trace():
    def backward(x):
        right = es.Tanh(x)
        return es.Exp(x) * 2 + right

    assert str(traced(backward, X)) == str(traced(lambda x: es.Exp(x) * 2 + es.Tanh(x), X))


def test_a_stored_graph_of_format_1_opens():
    """The C builder saved this file. It never changes."""
    plugin = Path(__file__).parents[2] / "frontend/generator/Inputs/meanings.py"
    Pipeline().load_plugin(plugin)
    graph = es.Graph.read(Path(__file__).with_name("format_1.ir"))
    y, defaults, _ = graph.evaluate(np.zeros((3, 7), np.float32))
    weights = (np.arange(35) % 17 - 8).reshape(7, 5) / 16
    np.testing.assert_allclose(
        y[0], np.maximum((np.tanh(2) * 2 - 2) * weights.sum(0), 0), atol=1e-6
    )
    assert defaults[:2].tolist() == [9, 1e-5]
