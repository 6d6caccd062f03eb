"""`milliner-opt`'s flags and refusals. The lit tests cover its passes."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support.graphs import normal, traced

from milliner.dialects import limits
from milliner.dialects.es.interpreter import interpret
from milliner.dialects.program import Program
from milliner.tools.opt import main

X = normal(2, 40)
GRAPH = """!t = tensor<2xf32>
func.func @f(%x: !t) -> !t {
  %0 = "es.neg"(%x) : (!t) -> !t
  %1 = "es.neg"(%0) : (!t) -> !t
  return %1 : !t
}
"""


@pytest.fixture
def opt(tmp_path, capfd, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*flags, source=GRAPH, status=0):
        (tmp_path / "in.mlir").write_bytes(source.encode() if isinstance(source, str) else source)
        assert main(["in.mlir", *flags]) == status
        return capfd.readouterr()

    return run


def dumps(text):
    return re.findall(r"IR Dump (\w+ \S+)", text)


def test_passes_run_in_order_however_they_are_named(opt):
    for flags in (
        ["--es-simplify", "-canonicalize=top-down=false max-iterations=2"],
        ["--pass-pipeline=builtin.module(func.func(es-simplify),canonicalize{top-down=false})"],
    ):
        result = opt(*flags, "--mlir-print-ir-after-all")
        assert dumps(result.err) == ["After es-simplify", "After canonicalize"]
        assert "es.neg" not in result.out


def test_printing(opt):
    before = opt("--cse", "--es-simplify", "--mlir-print-ir-before=es-simplify").err
    assert (dumps(before), before.count("es.neg")) == (["Before es-simplify"], 2)
    both = opt("--cse", "--es-dce", "--mlir-print-ir-before-all", "--mlir-print-ir-after", "cse")
    assert dumps(both.err) == ["Before cse", "After cse", "Before es-dce"]
    assert '"func.return"' in opt("--mlir-print-op-generic").out
    assert 'loc("in.mlir":3:8)' in opt("--mlir-print-debuginfo").out


def test_reports_and_disabling(opt):
    result = opt("--es-simplify", "--mlir-timing", "--mlir-pass-statistics")
    assert "(S) 1 double_negation" in result.err
    assert re.search(r"%\)  es-simplify\n.*Total", result.err)
    assert "es.neg" in opt("--es-simplify", "--disable=double_negation").out


def test_listings(opt):
    assert re.search(r"--es-fuse +Fuse", opt("--list-passes").out)
    assert re.search(r"merge_transposes +Two", opt("--list-rules").out)
    assert {"es", "nest", "scf"} <= set(opt("--show-dialects").out.split()[-1].split(","))


def test_bytecode_round_trips(opt, tmp_path):
    opt("--emit-bytecode", "-o", "out.mlirbc")
    data = (tmp_path / "out.mlirbc").read_bytes()
    assert data.startswith(b"ML\xefR")
    assert opt(source=data).out == opt().out
    assert "error:" in opt(source=data[:-9], status=1).err


def test_new_constants_are_written_beside_the_output(opt, tmp_path):
    graph = traced(lambda x: x + -x.builder.constant(X), X)
    graph.program.save_constants(tmp_path)
    (tmp_path / "out").mkdir()
    opt("--es-fold-constants", "-o", "out/folded.mlir", source=str(graph))
    (y,) = interpret(Program.read(tmp_path / "out/folded.mlir"), [X])
    np.testing.assert_array_equal(y, np.zeros_like(X))


def test_a_failure_leaves_the_output_alone(opt, tmp_path):
    (tmp_path / "out.mlir").write_text("earlier")
    opt("-o", "out.mlir", source="func.func", status=1)
    assert (tmp_path / "out.mlir").read_text() == "earlier"


def aliases(first, step, count):
    return f"#a0 = {first}\n" + "".join(
        f"#a{n + 1} = {step.replace('@', f'#a{n}')}\n" for n in range(count)
    )


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (GRAPH.replace("(%0)", "(%9)"), "4:17: error: use of undeclared"),
        (GRAPH.replace('"es.neg"(%0)', '"es.nope"(%0)'), r"4:\d+: error: .*es.nope"),
        (GRAPH.replace('"es.neg"(%0)', '"es.softmax"(%0) {axis = 3}'), "4:8: error: .*axis 3"),
        (
            GRAPH.replace('"es.neg"(%0)', '"es.softmax"(%0) {axis = "x"}'),
            "4:8: error: .*expected int",
        ),
        (GRAPH[:-3], r"5:\d+: error: "),
        (b"\n  \xff", "2:3: error: this is not UTF-8"),
        (GRAPH.encode("utf-16"), "1:1: error: this is not UTF-8 text; if it is in UTF-16"),
        ("module {" * 9999, "1:4008: error: brackets nest more than 500 deep"),
        (aliases("[]", "[@]", 9999), r"501:\d+: error: brackets nest"),
        (aliases("[]", "[@, @]", 60), r"\d+:\d+: error: .*limit of 256 MB"),
        ("#m = affine_map<(d0) -> (" + "-" * 99999 + "d0)>", "1:6: error: .*2000 terms"),
    ],
    ids=range(11),
)
def test_malformed_or_excessive_ir(opt, source, message):
    assert re.match(f"in.mlir:{message}", opt(source=source, status=1).err)


def test_a_file_past_the_limit(opt, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 10)
    assert opt(status=1).err.startswith("in.mlir:1:1: error: the IR is larger")


def test_bad_flags(opt):
    assert "did you mean 'es-cse'" in opt("--es-csee", status=1).err
    assert "not both" in opt("--cse", "--pass-pipeline=cse", status=1).err
    assert "no such pass is to run" in opt("--cse", "--mlir-print-ir-after=es-cse", status=1).err


def test_it_reads_standard_input_and_starts_without_the_slow_imports():
    script = """
import sys
from milliner.tools.opt import main
main(["--es-simplify"])
assert not {"islpy", "ml_dtypes", "onnx", "rich"} & set(sys.modules)
"""
    command = [sys.executable, "-c", script]
    assert "return %arg0" in subprocess.check_output(command, input=GRAPH, text=True)


@pytest.mark.skipif(not shutil.which("mlir-opt"), reason="mlir-opt is not on PATH")
def test_stock_mlir_opt_reads_every_level(opt, tmp_path):
    (tmp_path / "dialects.irdl").write_text(opt("--print-irdl").out)
    for flags, expected in (([], "es.neg"), (["--kernels"], "nest.schedule")):
        command = ["mlir-opt", "--irdl-file=dialects.irdl"]
        assert expected in subprocess.check_output(command, input=opt(*flags).out, text=True)
