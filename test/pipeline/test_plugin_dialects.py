"""Dialects that plugins declare, and those that nothing does. `examples/toy` has the usual case."""

import numpy as np
import pytest

import milliner
from milliner.dialects.es.interpreter import interpret
from milliner.pipeline import Pipeline
from milliner.tools.opt import main

HEAD = "from mlir.ir import Value\nfrom milliner.rewrite import *\n"
TWICE = """
@op("{dialect}")
class Twice(Op):
    x: Value = operand()
    y: Value = result()
    {more}
    def infer(self):
        return [self.x.type]
"""
USE = """func.func @f(%x: tensor<?xf32>) -> tensor<?xf32> {{
  %0 = math.absf %x : tensor<?xf32>
  %1 = "{dialect}.twice"(%0) : (tensor<?xf32>) -> tensor<?xf32>
  return %1 : tensor<?xf32>
}}"""


@pytest.fixture
def load(tmp_path):
    def loaded(dialect, more="", rules=""):
        (tmp_path / "own.py").write_text(HEAD + TWICE.format(dialect=dialect, more=more) + rules)
        return Pipeline().load_plugin(tmp_path / "own.py")

    return loaded


def test_a_lowering_works_at_open_sizes_and_after_loading_again(load):
    for factor in 2, 3:
        rules = f"@lowering(Twice)\ndef to_es(op):\n    return op.x * {factor}"
        program = load("again", rules=rules).until("upstream").run(USE.format(dialect="again"))
        assert interpret(program, [np.float32([-1, 2])])[0].tolist() == [factor, 2 * factor]
    with pytest.raises(milliner.MillinerError, match="already declared with other fields"):
        load("again", "by: int = 1")


@pytest.mark.parametrize(
    ("dialect", "more", "message"),
    [
        ("es", "", "'es' is Milliner's dialect"),
        ("arith", "", "'arith' is one of MLIR's dialects"),
        ("two words", "", "name the dialect with one word"),
        ("bare", "z: Value = None", "'z' of bare.twice needs"),
    ],
)
def test_bad_declarations(load, dialect, more, message):
    with pytest.raises(milliner.MillinerError, match=message):
        load(dialect, more)


@pytest.mark.parametrize(
    ("more", "rules", "message"),
    [
        ("", "", "-:3:8: 'faulty.twice': no rule lowers it"),
        ("def check(self): 1 / 0", "", "-:3:8: .* its verifier raised ZeroDivisionError"),
        ("", "@lowering(Twice)\ndef bad(op): return op.x[None]", "rule 'bad' failed: it gives a"),
    ],
)
def test_faults_are_located(load, more, rules, message):
    with pytest.raises(milliner.MillinerError, match=message):
        load("faulty", more, rules).run(USE.format(dialect="faulty"))


def test_only_the_generic_form_is_parsed(load):
    with pytest.raises(milliner.InputError, match=r"-:3:8: write this op in the generic form"):
        load("plain").run(USE.format(dialect="plain").replace('"', ""))


def test_unregistered_dialects_need_the_flag_each_time(tmp_path, capfd):
    (file := tmp_path / "in.mlir").write_text("""func.func @f() -> !far.t<3> {
      %unused = arith.constant 1 : i32
      %0 = "far.away"() ({ "far.end"() : () -> () }) {key = #far.key<"a">} : () -> !far.t<3>
      return %0 : !far.t<3>
    }""")
    assert main([str(file), "--allow-unregistered-dialect", "--canonicalize", "--es-simplify"]) == 0
    printed = capfd.readouterr().out
    assert '{key = #far.key<"a">} : () -> !far.t<3>' in printed and "arith" not in printed
    assert main([str(file)]) == 1
    assert "allow-unregistered-dialect" in capfd.readouterr().err
