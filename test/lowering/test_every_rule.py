"""Each rule fires, declines a near miss, and keeps the numbers. A rule without its tests fails."""

import inspect
import io
import re
import shlex
from collections import Counter
from contextlib import redirect_stderr
from pathlib import Path

import numpy as np
import pytest
from support.graphs import listed, normal, traced
from support.rule_cases import CASES, inputs_of

from milliner import es
from milliner.dialects.es.interpreter import interpret
from milliner.dialects.es.numerics import is_float, wide
from milliner.lowering.framework.passes import registered_passes, registered_rules
from milliner.pipeline import Pipeline
from milliner.pipeline.standard import GRAPH
from milliner.tools import opt

TESTS = Path(__file__).parent
PASS_OF = {rule.name: name for name, own in registered_passes().items() for rule in own.rules}
SPECIAL = [0, -0.0, np.inf, -np.inf, np.nan, 1e-45, 3e38]


def each(kind):
    return pytest.mark.parametrize(
        ("rule", "formula"),
        [
            pytest.param(rule, formula, id=f"{rule}-{number}")
            for rule, cases in CASES.items()
            for number, formula in enumerate(getattr(cases, kind))
        ],
    )


def arrays_for(formula, special=False):
    for seed, (shape, dtype) in enumerate(inputs_of(formula)):
        rng = np.random.default_rng(seed)
        if dtype.startswith("float"):
            array = normal(*shape, seed=seed)
            if special:
                array.flat[rng.permutation(array.size)[: len(SPECIAL)]] = SPECIAL[: array.size]
        else:
            array = (
                rng.integers(0, 2, shape)
                if dtype == "bool"
                else rng.integers(-(2**31), 2**31, shape)
            )
        with np.errstate(over="ignore"):
            yield array.astype(dtype)


def run(rule, formula, *, disabled=False, special=False):
    """How often the rule fires in its pass, and the results after that."""
    arrays = list(arrays_for(formula, special))
    pipeline = Pipeline([PASS_OF[rule]]).disable(*[rule] * disabled)
    graph = traced(formula, *arrays)
    program = pipeline.run(graph)
    program.verify()
    return (
        pipeline.report.rule_counts[rule],
        interpret(program, arrays),
        listed(graph.evaluate(*arrays)),
    )


@each("fires")
def test_it_fires(rule, formula):
    assert run(rule, formula)[0]


@each("misses")
def test_a_near_miss_does_not_fire(rule, formula):
    assert not run(rule, formula)[0]


@each("fires")
def test_the_numbers_are_the_same_without_it(rule, formula):
    keeps_bits = PASS_OF[rule] == "es-simplify" and rule != "transposed_product"
    _, with_it, as_written = run(rule, formula, special=keeps_bits)
    _, without_it, _ = run(rule, formula, disabled=True, special=keeps_bits)
    for found, *others in zip(with_it, without_it, as_written, strict=True):
        for wanted in others:
            assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
            if keeps_bits or not is_float(found):
                np.testing.assert_array_equal(found, wanted)
                assert (
                    (np.signbit(wide(found)) == np.signbit(wide(wanted))) | (found != found)
                ).all()
            else:
                np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-5)


def opened(formula):
    """Its graph, with a name for the size of each input's first axis."""
    builder = es.GraphBuilder()
    inputs = [
        builder.input(f"x{at}", [f"n{shape[0]}", *shape[1:]], dtype)
        for at, (shape, dtype) in enumerate(inputs_of(formula))
    ]
    return builder.build({f"y{at}": y for at, y in enumerate(listed(formula(*inputs)))})


@pytest.mark.parametrize("rule", [x for x in CASES if PASS_OF[x] in GRAPH])
def test_it_keeps_the_numbers_at_open_sizes(rule):
    pipeline, fired = Pipeline([PASS_OF[rule]]), 0
    for formula in (*CASES[rule].fires, *CASES[rule].misses[:2]):
        arrays, graph = list(arrays_for(formula)), opened(formula)
        program = pipeline.run(graph)
        program.verify()
        fired += pipeline.report.rule_counts[rule]
        results = zip(interpret(program, arrays), listed(graph.evaluate(*arrays)), strict=True)
        for found, wanted in results:
            np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-5, strict=True)
    assert fired or PASS_OF[rule] == "es-simplify" or rule == "mean"


def test_rules_have_names_of_their_own():
    assert [
        x for x, count in Counter(r.name for r in registered_rules()).items() if count > 1
    ] == []


def test_every_graph_rule_has_its_three_tests():
    rules = {
        r.name for r in registered_rules() if r.is_for_graphs and PASS_OF[r.name] != "es-to-nest"
    }
    assert rules == {name for name, cases in CASES.items() if cases.fires and cases.misses}


@pytest.fixture(scope="module")
def lit_runs(tmp_path_factory):
    """What each pass and rule did, over all the lit tests of the lowering."""
    output, report = tmp_path_factory.mktemp("lit") / "out.mlir", io.StringIO()
    for file in sorted(TESTS.rglob("*.mlir")):
        script = re.sub(r"\\\n// RUN:", "", file.read_text())
        for command in re.findall(r"RUN: milliner-opt (%s[^|\n]*)", script):
            words = [
                x.replace("%s", str(file)).replace("%S", str(file.parent))
                for x in shlex.split(command)
            ]
            with redirect_stderr(report):
                opt.main(
                    [
                        *(x for x in words if x != "2>&1"),
                        "--mlir-pass-statistics",
                        "-o",
                        str(output),
                    ]
                )
    return report.getvalue()


def test_every_pass_has_a_lit_test(lit_runs):
    assert set(registered_passes()) - set(lit_runs.split("\n")) == set()


def test_every_lowering_rule_fires_and_declines_in_a_lit_test(lit_runs):
    counts = re.findall(r"\(S\) (\d+) (\w+) - fired; declined (\d+)", lit_runs)
    rules = {rule.name for rule in registered_rules()} - set(CASES)
    assert rules - {name for fired, name, _ in counts if int(fired)} == set()
    can_decline = {
        r.name for r in registered_rules() if "return None" in inspect.getsource(r.function)
    }
    assert rules & can_decline <= {name for _, name, declined in counts if int(declined)}
