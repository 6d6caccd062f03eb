import numpy as np
import pytest
from support.graphs import normal, op_counts, traced

from milliner import InputError, Package, es, load
from milliner.pipeline import Pipeline
from milliner.pipeline.standard import GRAPH, STAGES, STANDARD
from milliner.rewrite import RuleError, module_pass, pattern

X = normal(2, 3)
PLUGIN = """
from milliner import es
from milliner.rewrite import pattern

@pattern(lambda x: es.Relu(abs(x)))
def drop_relu(x):
    return abs(x)
"""


@pattern(lambda x: es.Tanh(x))
def tanh_to_negation(x):
    return -x


def test_text_round_trips():
    assert Pipeline.parse(str(Pipeline())).passes == tuple(Pipeline()) == STANDARD
    text = "builtin.module(func.func(cse,canonicalize{top-down=false},es-dce), es-cse)"
    assert list(Pipeline.parse(text)) == [
        "func.func(cse,canonicalize{top-down=false})",
        "es-dce",
        "es-cse",
    ]


@pytest.mark.parametrize("stage", STAGES)
def test_stages(stage):
    assert Pipeline.parse(stage).passes == tuple(STAGES[stage])
    assert Pipeline().until(stage).passes[-len(STAGES[stage]) :] == tuple(STAGES[stage])


def test_insertion_goes_before_the_first_run_and_after_the_last():
    pipeline = Pipeline(["es-cse", "es-dce", "es-cse"])
    pipeline.insert_before("es-cse", "cse").insert_after("es-cse", tanh_to_negation)
    assert list(pipeline) == ["cse", "es-cse", "es-dce", "es-cse", "tanh-to-negation"]
    assert Pipeline().insert_after("graph", "cse").passes.index("cse") == len(
        STAGES["upstream"]
    ) + 1 + len(GRAPH)


def test_disabling_a_pass_or_a_rule():
    graph = traced(lambda x: (x * 1) ** 2, X)
    assert op_counts(Pipeline().optimise(graph)) == {"mul": 1}
    assert op_counts(Pipeline().disable("square").optimise(graph)) == {"pow": 1}
    assert op_counts(Pipeline().disable("es-simplify").optimise(graph)) == op_counts(graph)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda: Pipeline.parse("es-simplfy"), "did you mean 'es-simplify'"),
        (lambda: Pipeline.parse("func.func(cse"), "do not balance"),
        (lambda: Pipeline.parse("cse)("), "do not balance"),
        (lambda: Pipeline.parse("builtin.module(" * 99 + ")" * 99), "at most 16 deep"),
        (lambda: Pipeline.parse("canonicalize{nope=1}"), "cannot use"),
        (lambda: Pipeline.parse("es-dce{nope=1}"), "no option 'nope'"),
        (lambda: Pipeline().disable("sqare"), "did you mean 'square'"),
        (lambda: Pipeline().insert_after("es-fuze", "cse"), "did you mean 'es-fuse'"),
        (lambda: Pipeline().insert_after("es-fuse", print), "expected a pass"),
        (lambda: Pipeline([module_pass("es-cse")(lambda module: None)]), "built-in"),
        (lambda: Pipeline().run(3), "runs on a graph"),
        (lambda: Pipeline().load_plugin("absent.py"), "cannot read the plugin"),
    ],
)
def test_bad_edits(edit, message):
    with pytest.raises(InputError, match=message):
        edit()


def test_a_pass_takes_options():
    seen = []

    @module_pass("note")
    def note(module, max_size=1, loud=False):
        seen.append((max_size, loud))

    Pipeline([note, "note{max-size=3 loud}"]).run("")
    assert seen == [(1, False), (3, True)]
    with pytest.raises(InputError, match="takes a value of type int, not 'many'"):
        Pipeline([note, "note{max-size=many}"])


def test_a_package_is_built_with_it_and_it_reports(tmp_path):
    pipeline, package = Pipeline().insert_before("es-fuse", tanh_to_negation), Package()
    package.add(traced(lambda x: es.Tanh(es.Tanh(x) * 1) + 1, X), base_name="f")
    package.build("mine", Package.Format.HAT_DYNAMIC, output_dir=tmp_path, pipeline=pipeline)
    np.testing.assert_array_equal(load(tmp_path / "mine.hat").f(X), X + 1)
    assert pipeline.report.rule_counts["tanh_to_negation"] == 2
    assert [each.name for each in pipeline.report.passes] == list(pipeline)
    assert pipeline.report.timings.keys() == set(pipeline)


def test_a_debug_build_checks_a_users_rule(tmp_path, capfd):
    package, pipeline = Package(), Pipeline().insert_after("graph", tanh_to_negation)
    package.add(traced(es.Tanh, X), base_name="f")
    package.build("mine", mode=Package.Mode.DEBUG, output_dir=tmp_path, pipeline=pipeline)
    load(tmp_path / "mine.hat").f(X)
    assert "y0" in capfd.readouterr().err


def test_a_plugin_goes_early_or_where_it_says(tmp_path):
    (file := tmp_path / "my_rules.py").write_text(PLUGIN)
    pipeline = Pipeline().load_plugin(file)
    assert pipeline.passes[pipeline.passes.index("my-rules") + 1] == "es-expand-operators"
    assert op_counts(pipeline.optimise(traced(lambda x: es.Relu(abs(x)), X))) == {"abs": 1}
    file.write_text(PLUGIN + "def extend(pipeline): pipeline.insert_after('es-fuse', drop_relu)")
    pipeline = Pipeline().load_plugin(file)
    assert pipeline.passes[pipeline.passes.index("es-fuse") + 1] == "drop-relu"
    assert "my-rules" not in pipeline
    assert "my-rules" not in Pipeline().available()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\n\nx = (", "SyntaxError"),
        ("\n\nimport absent", "ModuleNotFoundError"),
        ("\ndef extend(pipeline):\n pipeline.disable('absent')", "no pass or rule named"),
    ],
)
def test_a_broken_plugin(tmp_path, source, message):
    (file := tmp_path / "broken.py").write_text(source)
    with pytest.raises(RuleError, match=f"broken.py:3: plugin 'broken.py' failed: .*{message}"):
        Pipeline().load_plugin(file)


def test_a_decorator_without_its_arguments(tmp_path):
    (file := tmp_path / "bare.py").write_text(PLUGIN.replace("(lambda x: es.Relu(abs(x)))", ""))
    with pytest.raises(RuleError, match="the decorator of 'drop_relu' needs arguments"):
        Pipeline().load_plugin(file)
