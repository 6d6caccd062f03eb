"""`milliner gen-es`: its files, odd names in each language, and its errors."""

import inspect
import re
import runpy
import shutil
import subprocess
import sys
import tomllib
from fnmatch import fnmatch
from pathlib import Path

import pytest

from milliner import UnsupportedError, es
from milliner.dialects.es.prototypes.dtypes import CODES
from milliner.dialects.es.prototypes.reader import read_headers
from milliner.tools.cli import main

ROOT = Path(__file__).parents[3]
ODD = Path(__file__).parent / "Inputs" / "odd.h"
STRICT = ["-Wall", "-Wextra", "-Wshadow", "-pedantic", "-Werror", "-Iinclude"]


def block(name):
    return f'REG_OP({name}).INPUT(x, "T").OUTPUT(y, "T").OP_END_FACTORY_REG({name})\n'


def generate(*arguments, out="out", module="m"):
    return main(["gen-es", *map(str, arguments), "--module", module, "-o", str(out)])


def snapshot(folder="out"):
    return {x: (x.read_bytes(), x.stat().st_mtime_ns) for x in Path(folder).rglob("*.*")}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def odd_graph(odd):
    b = es.GraphBuilder("odd")
    x = b.input("x", [2])
    words = odd["Words"](x, x, x, None, x, [x], x, x, Tensor_count=1)
    lists = odd["Lists"](None, [x], [], words.class_, 5, as_count=2, bs_count=1)
    y = odd["Add"](odd["Const"](b), odd["_Hidden"](builder=b), odd["BuilderSave"](lists.as_[1]))
    assert odd["Save"]([y]) is None
    y = odd["LRN"](odd["Lrn"](odd["import_"](odd["float_"](odd["Builder"](y)))), 3)
    return b.build({"y": odd["odd_ops"](y), "z": odd["Tensor_"](b, lambda t: -t)})


ODD_IN_CPP = """
#include <signal.h>
#include <sys/stat.h>
#include "es_odd/es_LRN.h"
#include "es_odd/es_odd_ops.h"
int main() {
  es::GraphBuilder b("odd");
  es::Tensor x = b.Input("x", {2});
  auto words = es::Words(x, x, x, nullptr, x, {x}, x, x, 1);
  auto lists = es::Lists({}, {x}, {}, words.class_, 5, 2, 1);
  auto y = es::Add(es::Const(b), es::_Hidden({}, &b), es::BuilderSave(lists.as[1]));
  es::Save({y});
  static_assert(SIGINT != SIGTERM);
  es::WordsOutputs(b);
  b.Output("y", es::odd_ops(es::LRN(es::Lrn(es::import(es::float_(es::Builder(y)))), 3)));
  b.Output("z", es::Tensor_(b, [](es::Tensor t) { return -t; }));
  b.Save("odd.mlir");
}
"""


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_odd_names_work_in_each_language():
    assert generate(ODD, out=".", module="odd") == 0
    Path("main.cpp").write_text(ODD_IN_CPP + '#include "es_odd.cpp"\n')
    Path("main.c").write_text(
        '#include <errno.h>\n#include "es_odd/es_odd_ops_c.h"\nint f(EsBuilderTensor *x) {'
        " x = EsAdd(x, EsBuilder_(x), EsBuilderSave_(x)); return EsSave(&x, 1); }\n"
    )
    subprocess.run(["gcc", "-std=c99", *STRICT, "-c", "main.c"], check=True)
    subprocess.run(["g++", "-std=c++17", *STRICT, "main.cpp"], check=True)
    subprocess.run(["./a.out"], check=True)
    odd = runpy.run_path("python/es_odd/__init__.py")
    assert str(es.Graph.read("odd.mlir")) == str(odd_graph(odd))


def test_text_stays_text_and_names_survive_a_file_system_that_ignores_case():
    assert generate(ODD, module="odd") == 0
    words = runpy.run_path("out/python/es_odd/__init__.py")["Words"]
    declared = read_headers([ODD]).prototypes[0]
    assert inspect.getdoc(words) == declared.doc
    assert '""" and' in declared.doc
    assert "{{ 1 + 1 }}" in Path("out/include/es_odd/es_Words.h").read_text()
    wanted = '"; system("x"); /* ??/ \\ \n %s {x} é'
    assert inspect.signature(words).parameters["text"].default == wanted
    kept = {}
    for path, (data, _) in snapshot().items():
        assert kept.setdefault(str(path).lower(), data) == data


def test_mypy_reads_the_built_in_functions_and_a_generated_module():
    assert generate(ODD, module="odd") == 0
    package = Path("milliner")  # mypy cannot follow an editable install.
    shutil.copytree(ROOT / "frontend", package)
    shutil.copytree(ROOT / "dialects", package / "dialects")
    Path("use.py").write_text(
        "from es_odd import Lists\nfrom milliner import es\n"
        "x = es.GraphBuilder().input('x', [2])\n"
        "reveal_type(Lists(x, [x], [], x, 1).bs)\nreveal_type(es.Split(x, 2))\n"
        "es.Softmax(x, axis='last')\n"
    )
    flags = [
        "--strict",
        "--follow-imports=silent",
        "--ignore-missing-imports",
        "--no-error-summary",
    ]
    command = [sys.executable, "-m", "mypy", *flags, "use.py", "out/python/es_odd"]
    said = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    assert len(said) == 3, said
    assert all(re.search(r"list\[\S*Tensor\]", line) for line in said[:2])
    assert 'Argument "axis" to "Softmax" has incompatible type "str"' in said[2]


def test_generating_again_touches_only_what_changed():
    Path("a.h").write_text(block("A") + block("B"))
    assert generate("a.h") == 0
    Path("out/src/es_notes.cpp").write_text("// mine")
    before = snapshot()
    assert generate("a.h") == 0
    assert snapshot() == before
    assert generate("a.h", "--exclude", "B") == 0
    after = snapshot()
    assert {x.name for x in before.keys() - after.keys()} == {"es_B.h", "es_B.cpp"}
    changed = {x.name for x in after if after[x] != before[x]}
    assert changed == {"es_m.cpp", "es_m_ops.h", "es_m_ops_c.h", "__init__.py"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nREG_OP(B).INPUT(x", "b.h:2: the parentheses of this INPUT are not closed"),
        ("\n" + block("A"), "b.h:2: the operator 'A' is already declared at a.h:1"),
        (block("Other"), "es_Other.cpp: this file is not es_m's"),
    ],
)
def test_an_error_leaves_earlier_output_alone(text, message, capsys):
    Path("a.h").write_text(block("A"))
    Path("other.h").write_text(block("Other"))
    assert generate("a.h") == generate("other.h", module="other") == 0
    before = snapshot()
    Path("a.h").write_text(block("A") + block("New"))
    Path("b.h").write_text(text)
    assert generate("a.h", "b.h") == 1
    assert message in capsys.readouterr().err
    assert snapshot() == before


def test_warnings_and_bad_options(capsys):
    Path("a.h").write_text(block("A").replace('"T"', "DT_FLAOT", 1))
    assert generate("a.h", "--exclude", "Z") == 0
    assert generate("absent.h") == generate("a.h", module="a-b") == generate("a.h", out="a.h") == 1
    assert main(["gen-es", "a.h"]) == generate("a.h", "--depfile", ".") == 1
    assert capsys.readouterr().err.splitlines() == [
        "a.h:1: warning: 'DT_FLAOT' is not a dtype or a set, so 'x' of A takes any",
        "milliner: warning: --exclude names 'Z', which is no operator",
        "milliner: error: absent.h: cannot read it: No such file or directory",
        "milliner: error: --module takes ASCII letters, digits and underscores, not 'a-b'",
        "a.h:1: warning: 'DT_FLAOT' is not a dtype or a set, so 'x' of A takes any",
        "milliner: error: a.h: cannot write it: File exists",
        "milliner: error: say what to write, with --module NAME and -o DIR",
        "milliner: error: .: --depfile takes TARGET.d, in a folder that exists",
    ]


def test_an_operator_that_python_declares_reaches_c():
    source = "from milliner.rewrite import operator\n@operator\ndef Leaky(x, *, slope%s): ...\n"
    Path("plugin.py").write_text(source % "=0.5")
    assert generate("plugin.py") == 0
    assert (
        "Leaky(const TensorLike &x, double slope = 0.5)"
        in Path("out/include/es_m/es_Leaky.h").read_text()
    )
    Path("plugin.py").write_text(source % "")
    assert generate("plugin.py") == 1


def test_the_built_in_module_and_a_newer_format():
    assert main(["gen-es", "-o", "out", "--exclude", "Abs,Add"]) == 0
    module = runpy.run_path("out/python/es_builtin/__init__.py")
    assert module["Conv2D"] is es.Conv2D
    assert "Add" not in module
    assert generate(ODD) == 0
    text = Path("out/python/es_m/__init__.py").read_text()
    with pytest.raises(UnsupportedError, match="needs a newer Milliner"):
        exec(text.replace("_require_format(1)", "_require_format(2)"), {})


def test_the_builder_knows_each_element_type():
    builder = ROOT / "frontend/generator/builder"
    listed = re.findall(r"ES_(\w+) = (\d+)", (builder / "builder.h").read_text())
    assert {name.lower(): int(code) for name, code in listed} == CODES
    table = re.search(r"kByCode\[\] = \{(.*?)\};", (builder / "builder_text.h").read_text(), re.S)
    names = re.findall(r'\{"?(\w*)', table[1])
    assert {name: code for code, name in enumerate(names) if name} == CODES


def test_every_data_file_is_packaged():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    patterns = ["*.py", "*.pyc", *settings["package-data"]["*"]]
    files = [x for top in settings["package-dir"].values() for x in (ROOT / top).rglob("*.*")]
    assert [x for x in files if not any(fnmatch(x.name, each) for each in patterns)] == []
