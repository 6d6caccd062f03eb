"""The framework, as a user meets it. A mistake must be an error that names the rule."""

import numpy as np
import pytest
from mlir import ir
from support.graphs import normal, op_counts, traced

from milliner import es
from milliner.pipeline import Pipeline
from milliner.rewrite import (
    IN_PLACE,
    RuleError,
    constant,
    erase,
    module_pass,
    named,
    number,
    one_of,
    operator,
    pattern,
    producer,
    rule,
    rule_pass,
    shared,
)

X = normal(3, 3)


def fires(each, formula, *arrays):
    pipeline = Pipeline([each])
    pipeline.run(traced(formula, *(arrays or [X]))).verify()
    return pipeline.report.rule_counts[each.name]


def matches(shape, formula, *arrays):
    """The captures of each way in which `shape` matches."""
    found = []

    @pattern(shape, grouped=True)
    def record(c):
        try:
            found.append(c.it)
        except RuleError:
            found.append(None)

    assert not fires(record, formula, *arrays)
    return found


@pytest.mark.parametrize(
    ("shape", "formula", "count"),
    [
        (lambda c: es.Relu(c.x) + c.z, lambda x: x + es.Relu(x), 1),
        (lambda c: es.Relu(c.x) - c.z, lambda x: x - es.Relu(x), 0),
        (lambda c: c.x * c.z, lambda x: x * -x, 2),
        (lambda c: c.x * es.Exp(c.x), lambda x: x * es.Exp(-x), 0),
        (lambda c: es.Softmax(c.x), lambda x: es.Softmax(x, 1), 1),
        (lambda c: es.Softmax(c.x), lambda x: es.Softmax(x, 0), 0),
        (lambda c: es.Gelu(c.x), lambda x: es.Gelu(x, approximate=True), 0),
        (lambda c: es.LayerNorm(c.x), lambda x: es.LayerNorm(x, x), 0),
        (lambda c: es.ReduceSum(c.x, (-1, 0)), lambda x: es.ReduceSum(x, (0, 1)), 1),
        (lambda c: es.ReduceSum(c.x, -1), lambda x: es.ReduceSum(x, 1, keepdims=True), 0),
        (lambda c: c.x.transpose(1, 0), lambda x: x.T, 1),
        (lambda c: c.x.astype("int8"), lambda x: x.astype("int8"), 1),
        (lambda c: c.x.astype("int8"), lambda x: x.astype("uint8"), 0),
        (lambda c: es.Concat([c.x, -c.x], 0), lambda x: es.Concat([x, -x], 0), 1),
        (lambda c: es.Concat([c.x, -c.x], 0), lambda x: es.Concat([x, -x, x], 0), 0),
        (lambda c: c.x * 0.1, lambda x: 0.1 * x, 1),
        (lambda c: c.x * 0.1, lambda x: x * np.full((1, 1, 1), 0.1, "f4"), 0),
        (lambda c: es.Relu(-c.x), lambda x: (es.Relu(y := -x), y), 0),
        (lambda c: es.Relu(shared(-c.x)), lambda x: (es.Relu(y := -x), y), 1),
        (lambda c: -c.x + c.z, lambda x: (y := -x) + y, 0),
        (lambda c: one_of(-c.x, abs(c.x)), lambda x: (-x, abs(x), es.Exp(x)), 2),
        (lambda c: -c.x.where(lambda x: x.ndim == 1), lambda x: (-x, -x[0]), 1),
        (lambda c: es.Softmax(c.x, c.axis.where(lambda a: a == 0)), lambda x: es.Softmax(x, -2), 1),
        (lambda c: c.x @ constant(c.w), lambda x: (x @ X, x @ x, X @ x), 1),
        (lambda c: es.Conv(c.x, c.w), lambda x: es.Conv(x[None], x[..., None]), 1),
        (lambda c: es.Conv(c.x, c.w), lambda x: es.Conv(x[None], x[..., None], strides=2), 0),
    ],
)
def test_what_a_pattern_matches(shape, formula, count):
    assert len(matches(shape, formula)) == count


def test_what_a_pattern_captures():
    assert matches(lambda c: c.x * number(c.it), lambda x: 2 * x) == [2]
    assert matches(lambda c: es.Softmax(c.x, c.it), es.Softmax) == [1]
    assert matches(lambda c: one_of(-c.it, abs(c.x)), abs) == [None]
    assert matches(lambda c: -named(c.it, c.x @ c.w), lambda x: -(x @ x[0]))[0].shape == (3,)
    np.testing.assert_array_equal(matches(lambda c: c.x + constant(c.it), lambda x: x + X)[0], X)


def test_a_rule_on_nodes_keeps_locations():
    @rule(es.Transpose)
    def merge(op):
        if inner := producer(op.x, es.Transpose):
            return es.Transpose(inner.x, [inner.perm[axis] for axis in op.perm])
        return None

    builder = es.GraphBuilder()
    x = builder.input("x", (2, 3, 4)).transpose(1, 0, 2)
    with builder.named("second"):
        y = x.transpose(0, 2, 1)
    text = Pipeline([merge]).run(builder.build({"y": y})).text(locations=True)
    assert text.count("es.transpose") == 1
    assert "perm = [1, 2, 0]" in text
    assert 'loc("second")' in text


def test_roots_by_name_and_by_test():
    def operand(operation):
        return operation.operands[0]

    def formula(x):
        return es.Relu(-abs(x))

    assert fires(rule("es.relu", "es.neg")(operand), formula) == 2
    assert fires(rule(lambda operation: operation.name == "es.abs")(operand), formula) == 1
    seen = []
    assert not fires(rule("func.func")(lambda function: seen.append(function.name)), formula)
    assert seen == ["func.func"]


def test_a_group_runs_once_or_to_a_fixed_point():
    @pattern(lambda x, n: x + number(n))
    def count_down(x, n):
        return x + (n - 1) if n else None

    for once, count in ((True, 1), (False, 40)):
        pipeline = Pipeline([rule_pass("count", "Count down.", count_down, once=once)])
        pipeline.run(traced(lambda x: x + 40, X))
        assert pipeline.report.rule_counts == {"count_down": count}


def test_what_a_declining_rule_built_is_erased():
    @rule(es.Relu)
    def dither(op):
        es.Concat([op.y + 1, op.x], 0)

    assert op_counts(Pipeline([dither]).optimise(traced(es.Relu, X))) == {"relu": 1}


KEPT = []


def keep(thing):
    KEPT.append(thing)
    return KEPT[0]


ON_TENSORS = {
    "ZeroDivisionError": lambda op: 1 / 0,
    "SystemExit": lambda op: exit(3),
    "RecursionError": lambda op: (deeper := lambda: deeper())(),
    "has no 'axis'; it has x, y": lambda op: op.axis,
    "returned a bool": lambda op: True,
    "returned a tuple": lambda op: (op.x, op.x),
    "returned a ndarray": lambda op: X,
    r"replaced \(tensor<3x3xf32>\) with \(tensor<9xf32>\)": lambda op: op.x.reshape(9),
    r"with \(tensor<3x3xf64>\)": lambda op: op.x.astype("float64"),
    "MatMul: cannot multiply": lambda op: op.x @ op.x.reshape(1, 9),
    "its own result": lambda op: op.y,
    "uses the result that it replaces": lambda op: es.Concat([op.y], 0),
    "stale": lambda op: -keep(op.x),
    "is stale": lambda op: keep(op).x,
    "a tensor is stale": lambda op: producer(keep(op.y), es.Relu) and op.x,
    "of the graph that the rule matched": lambda op: es.GraphBuilder().input("x", (3, 3)),
    "cannot add inputs": lambda op: op.x.builder.input("z", (3, 3)),
    "never settle": lambda op: es.Relu(es.Relu(op.x)),
}
ON_OPERATIONS = {
    "KeyError": lambda op: op.attributes["absent"],
    "returned a str": lambda op: "value",
    r"with \(\)": lambda op: [],
    r"with \(tensor<3x3xf32>, tensor<3x3xf32>\)": lambda op: [op.operands[0]] * 2,
    "own result": lambda op: op.result,
    "stale value": lambda op: keep(op.result) if keep(op.result) != op.result else op.operands[0],
    "invalidated": lambda op: keep(op).operands[0],
    "while it has uses": lambda op: op.erase(),
    "'es.neg' while it has uses": lambda op: erase(op.operands[0].owner.operation),
    "move it, or erase it": lambda op: op.detach_from_parent(),
    "'es.softmax': expected int": lambda op: (
        ir.Operation.create(
            "es.softmax", [op.result.type], [*op.operands], {"axis": ir.UnitAttr.get()}
        ).result
    ),
    "does not dominate": lambda op: next(iter(op.result.uses)).owner.result,
    "never settle": lambda op: (
        ir.Operation.create("es.relu", [op.result.type], [*op.operands]).result
    ),
}


@pytest.mark.parametrize(
    ("root", "message", "body"),
    [
        *(pytest.param(es.Relu, *item, id=item[0]) for item in ON_TENSORS.items()),
        *(pytest.param("es.relu", *item, id=item[0]) for item in ON_OPERATIONS.items()),
    ],
)
def test_a_mistake_names_the_rule(root, message, body):
    KEPT.clear()

    @rule(root)
    def careless(op):
        return body(op)

    graph = traced(lambda x: -es.Relu(-es.Relu(-x)), X)
    with pytest.raises(RuleError, match=message) as caught:
        Pipeline([careless]).run(graph)
    assert "'careless'" in str(caught.value)
    assert caught.value.where.startswith(__file__)
    assert op_counts(Pipeline().optimise(graph))["relu"] == 2


def test_rules_that_undo_each_other_are_both_named():
    @pattern(lambda x: x + x)
    def doubles(x):
        return x * 2

    @pattern(lambda x: x * 2)
    def adds(x):
        return x + x

    @pattern(lambda x: -x)
    def innocent(x):
        return x

    with pytest.raises(RuleError, match=r"keep firing: 'adds', 'doubles'$"):
        Pipeline([rule_pass("loop", "", innocent, doubles, adds)]).run(traced(lambda x: -x * 2, X))


def test_a_rule_that_changes_nothing_in_place_does_not_hang():
    @rule("es.relu")
    def idle(operation):
        return IN_PLACE

    with pytest.raises(RuleError, match="'idle'"):
        fires(idle, es.Relu)


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: rule()(lambda op: None), "takes ES functions"),
        (lambda: rule(es.Relu, "es.neg")(lambda op: None), "takes ES functions"),
        (lambda: fires(rule("es.rellu")(lambda op: None), es.Relu), "no such op"),
        (lambda: pattern(lambda x: x)(lambda x: x), "must apply an operator"),
        (lambda: pattern(lambda x: -x)(lambda z: z), "no capture 'z'"),
        (lambda: pattern(lambda x: x.reshape(x.shape))(lambda x: x), "has no 'shape'"),
        (lambda: pattern(lambda x: x[0])(lambda x: x), "no value yet"),
        (lambda: pattern(lambda x: x @ X)(lambda x: x), r"constant\(c\)"),
        (lambda: rule_pass("a b", "", rule(es.Relu)(lambda op: None)), "name a pass"),
        (lambda: rule_pass("mine", "", lambda op: None), "at least one rule"),
        (lambda: module_pass(lambda module: None), "name the pass"),
    ],
)
def test_a_mistake_in_a_declaration(declare, message):
    with pytest.raises(RuleError, match=message) as caught:
        declare()
    assert caught.value.where.startswith(__file__)


def first_op(module):
    return module.regions[0].blocks[0].operations[0].regions[0].blocks[0].operations[0]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda module: [][0], "failed: IndexError"),
        (lambda module: first_op(module).erase(), "while it has uses"),
        (lambda module: module.erase(), "cannot erase the module"),
        (lambda module: first_op(module).result.set_type(ir.F32Type.get()), "left invalid IR"),
    ],
)
def test_a_mistake_names_the_pass(body, message):
    careless = module_pass("careless")(lambda module: body(module))
    with pytest.raises(RuleError, match=f"pass 'careless' .*{message}"):
        Pipeline([careless]).run(traced(lambda x: -es.Relu(x), X))


@operator
def Leaky(x, *, slope=0.5):
    return es.Where(x < 0, x * slope, x)


@operator(shape=lambda x, *, axis: x.shape[:axis] + x.shape[axis + 1 :], dtype="int64")
def Mystery(x, *, axis): ...


def test_an_operator_builds_evaluates_and_expands():
    graph = traced(lambda x: Leaky(Leaky(x), slope=0.25), X)
    assert op_counts(graph) == {"custom": 2}
    again = Pipeline("es-expand-operators").run(str(graph)).text()
    assert "es.custom" not in again
    for each in graph, Pipeline().optimise(graph):
        np.testing.assert_array_equal(each.evaluate(X), np.where(X < 0, X / 8, X))


def test_a_rule_fuses_into_an_operator_and_matches_one():
    @pattern(lambda x, slope: es.Max(x, x * number(slope)))
    def leaky(x, slope):
        return Leaky(x, slope=slope) if 0 < slope < 1 else None

    @pattern(lambda x, slope: es.Relu(Leaky(x, slope=slope)))
    def relu_of_leaky(x):
        return es.Relu(x)

    graph = traced(lambda x: es.Relu(es.Max(0.25 * x, x)), X)
    assert op_counts(Pipeline([leaky, relu_of_leaky]).optimise(graph)) == {"relu": 1}
    assert matches(lambda c: Leaky(c.x), lambda x: (Leaky(x, slope=0.1), Mystery(x, axis=0))) == []


def test_a_pattern_captures_the_attribute_of_an_operator():
    assert matches(lambda c: Mystery(c.x, axis=c.it), lambda x: Mystery(x, axis=1)) == [1]


def test_declined_visits_do_not_use_up_the_cap():
    @pattern(lambda x: es.Neg(es.Tanh(x)))
    def sink_negation(x):
        return es.Tanh(es.Neg(x))

    def graph(x):
        chain, others = x, es.Abs(x)
        for _ in range(250):
            chain, others = es.Tanh(chain), es.Neg(others)
        return -chain, others

    pipeline = Pipeline([sink_negation])
    pipeline.run(traced(graph, X))
    assert pipeline.report.rule_counts == {"sink_negation": 250}


def test_rules_that_undo_each_other_are_soon_stopped_in_a_large_graph():
    visits = []

    @rule(es.Floor, es.Ceil, es.Neg)
    def flip(op):
        visits.append(op.function)
        other = {es.Floor: es.Ceil, es.Ceil: es.Floor}.get(op.function)
        return other(op.x) if other else None

    def graph(x):
        for _ in range(300):
            x = es.Neg(x)
        return es.Floor(x)

    with pytest.raises(RuleError, match=r"never settle.*'flip'"):
        Pipeline([flip]).run(traced(graph, X))
    assert len(visits) < 5000
