"""The same networks in Python, C and C++. The native programs run under the sanitizers."""

import runpy
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support.graphs import compiled, listed, normal

import milliner
from milliner import es
from milliner.pipeline import Pipeline
from milliner.tools.cli import main

INPUTS = Path(__file__).parent / "Inputs"
PLUGIN = INPUTS / "meanings.py"
FLAGS = ["-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-pedantic", "-Werror", "-Iinclude"]
FLAGS += ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
KEPT = [True, False, True, True, False]

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")


def run(*command, cwd):
    finished = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def ramp(*shape):
    return ((np.arange(np.prod(shape)) % 17 - 8) / 16).astype(np.float32).reshape(shape)


def layers(b, mine):
    x = b.input("x", (2, 3, 5, 5))
    image = es.Conv2D(x, ramp(4, 3, 3, 3), ramp(4), strides=2, pads=1)
    rows = es.LayerNorm(es.Relu(image).reshape(2, -1), bias=ramp(36))
    left, right = es.Split(rows @ ramp(36, 10), 2, axis=1)
    gated = es.Tanh(left) * es.Sigmoid(right * 0.1)
    total = es.ReduceSum(es.Where(KEPT, gated, 1), 0).astype("float64")
    return {"y": es.Softmax(es.Concat([gated, -gated], 1)), 'total "é"': total}


def layers_in_numpy(x):
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2, ::2]
    image = np.einsum("nchwij,mcij->nmhw", windows, ramp(4, 3, 3, 3)) + ramp(4, 1, 1)
    rows = np.maximum(image, 0).reshape(2, -1)
    rows = (rows - rows.mean(1, keepdims=True)) / np.sqrt(rows.var(1, keepdims=True) + 1e-5)
    left, right = np.split((rows + ramp(36)) @ ramp(36, 10), 2, 1)
    gated = np.tanh(left) / (1 + np.exp(-right * 0.1))
    weights = np.exp(np.concatenate([gated, -gated], 1))
    return weights / weights.sum(1, keepdims=True), np.where(KEPT, gated, 1).sum(0)


def control(b, mine):
    def step(n, count):
        return *es.If(n & 1 == 0, lambda: n / 2, lambda: 3 * n + 1), count + 1

    return {"steps": es.While([b.input("start", (), "int64"), 0], lambda n, _: n > 1, step)[1]}


def open_sizes(b, mine):
    length = milliner.Size.named("it's \\ é", 1, 64)
    x = b.input("x", ("batch", length, "depth"))
    rows = (x @ ramp(4, 6)).reshape(length, x.shape[0], -1)
    return {"y": rows / (b.constant(0) + length).astype("float32")}


def users(b, mine):
    x = b.input("x", (3, 7))
    parts = [mine.Affine(x).y, mine.Affine(x, 2, 3).change, mine.Neg(x)]
    sums, last = mine.RunningSums(parts, sums_count=3)
    chained = mine.Chain(last, [es.Tanh, lambda y: y * sums[1]], lambda y, first: y - first)
    given = ['"\\\né', -(2**63), -1e300, True, "int64", np.int16([[-3], [4]]), [5], [0.1, 2]]
    given += [[False, True], ["xyz"], ["bool", "qint8"], [[1, 2], []]]
    return {
        "y": es.Relu(mine.Dense(chained, ramp(7, 5))),
        "defaults": mine.Digest(b, ""),
        "given": mine.Digest(b, *given),
    }


def users_in_numpy(x):
    second = x / 2 + (2 * x + 2)
    last = second + x * x
    return (
        np.maximum((np.tanh(last) * second - last) @ ramp(7, 5), 0),
        [9, 1e-5, 0, 0, 2, 1, 2, 1, 1, 3, 6, 0, 0],
        [-(2.0**63), -1e300, 1, 4, 8, -3, 4, 5, 0.1, 2, 0, 1, 3, 4, 5, 3, 0],
    )


NETWORKS = {
    "layers": (layers, layers_in_numpy, normal(2, 3, 5, 5)),
    "control": (control, lambda start: [111], np.array(27)),
    "sized": (open_sizes, lambda x: [(x @ ramp(4, 6)).reshape(5, 3, 6) / 5], normal(3, 5, 4)),
    "users": (users, users_in_numpy, normal(3, 7)),
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Two modules, linked into each program."""
    out = tmp_path_factory.mktemp("es")
    assert main(["gen-es", "-o", str(out)]) == 0
    assert main(["gen-es", str(INPUTS / "ops.h"), "--module", "mine", "-o", str(out / "mine")]) == 0
    flags = [*FLAGS, "-Imine/include"]
    run("g++", "-std=c++17", *flags, "-c", "es_builtin.cpp", "mine/es_mine.cpp", cwd=out)
    printed = {}
    for source in "networks.c", "networks.cpp", "misuse.c":
        language = ["gcc", "-std=c99"] if source.endswith(".c") else ["g++", "-std=c++17"]
        run(*language, *flags, "-c", INPUTS / source, "-o", "main.o", cwd=out)
        run("g++", *flags, "main.o", "es_builtin.o", "es_mine.o", "-o", "main", cwd=out)
        (out / source).mkdir()
        printed[source] = run(out / "main", cwd=out / source).splitlines()
    return SimpleNamespace(folder=out, printed=printed)


@pytest.fixture
def mine(built):
    """The generated Python module, with no meanings yet."""
    return SimpleNamespace(**runpy.run_path(built.folder / "mine/python/es_mine/__init__.py"))


def in_python(name, mine):
    builder = es.GraphBuilder(name)
    return builder.build(NETWORKS[name][0](builder, mine))


def agrees(function, name):
    _, oracle, x = NETWORKS[name]
    for found, wanted in zip(listed(function(x)), oracle(x), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("source", ["networks.c", "networks.cpp"])
@pytest.mark.parametrize("name", NETWORKS)
def test_each_language_gives_the_same_ir(name, source, built, mine):
    infer = Pipeline().load_plugin(PLUGIN).with_passes("es-infer-shapes")
    saved = built.folder / source / f"{name}.mlir"
    assert str(es.Graph.read(saved)) == str(in_python(name, mine))
    assert infer.run(saved.read_text()).text() == str(in_python(name, mine))


@pytest.mark.parametrize("name", NETWORKS)
def test_what_c_saves_compiles_and_matches_numpy(name, built, mine, tmp_path):
    saved = built.folder / "networks.c" / f"{name}.mlir"
    assert main(["compile", str(saved), "--plugin", str(PLUGIN), "-o", str(tmp_path)]) == 0
    agrees(milliner.load(tmp_path / f"{name}.hat")[name], name)
    agrees(es.Graph.read(saved).evaluate, name)


def test_a_graph_can_be_built_before_its_operators_have_meanings(mine, tmp_path):
    graph = in_python("users", mine)
    assert "tensor<*x" in str(graph)
    with pytest.raises(milliner.UnsupportedError, match=r'load a plugin .* @expansion\("\w+"\)'):
        compiled(graph, tmp_path)
    pipeline = Pipeline().load_plugin(PLUGIN)
    inferred = pipeline.with_passes("es-infer-shapes").run(str(graph))
    assert inferred.text() == str(in_python("users", mine))
    agrees(compiled(pipeline.optimise(graph), tmp_path), "users")
    assert pipeline.report.rule_counts["fuse_relu"] == 1


def test_the_other_commands_read_what_c_saves(built, mine, capsys):
    arguments = [str(built.folder / "networks.c" / "users.mlir"), "--plugin", str(PLUGIN)]
    assert main(["verify", *arguments]) == 0
    assert main(["inspect", "--graph", *arguments]) == 0
    assert "= Dense(" in capsys.readouterr().out


def test_misuse_in_c(built):
    assert built.printed["misuse.c"] == [
        "EsBuilderCreate: the name must be some text",
        "EsBuilderInput: the builder is NULL",
        "Relu: every tensor is NULL, and there is no builder",
        "Concat: every tensor is NULL, and there is no builder",
        "EsBuilderSave: the graph has no output",
        "Add: 'b' is NULL",
        "Add: 'b' belongs to another builder, \"other\"",
        "Affine: 'bias' belongs to another builder, \"other\"",
        "Reshape: the attribute 'shape' is missing",
        "Digest: the attribute 's' is missing",
        "Digest: the attribute 'is' is missing",
        "Scatter: in 'reduction', a string is not UTF-8",
        "Cast: in 'to', 99 is not an element type, such as ES_FLOAT32",
        "EsBuilderListItem: the list has no such item",
        "RunningSums: 'sums' must have from 0 to 65536 tensors",
        'EsBuilderInput: there is already an input or an output named "y"',
        "EsBuilderInput: a tensor cannot hold string",
        "EsBuilderInput: the shape [-2] has a negative size",
        "EsBuilderInput: the shape is NULL",
        f"EsBuilderConstant: the shape [{2**63 - 1}, {2**63 - 1}] is too large",
        "EsBuilderConstant: the data is NULL",
        'EsBuilderOutput: the output "z" belongs to another builder, "other"',
        "If: 'then' is NULL",
        "EsBuilderEndSubgraph: no subgraph is open",
        "EsBuilderSave: a subgraph is still open",
        "EsBuilderOutput: a tensor leaves a subgraph only as one of its results",
        "Relu: 'x' exists only in the subgraph that made it",
        "EsBuilderSave: cannot write no/such/folder.mlir: No such file or directory",
    ]
    graph = es.Graph.read(built.folder / "misuse.c" / "graph.mlir")
    assert graph.evaluate(np.float32([1, 2])).tolist() == [1, 2]


def test_misuse_in_cpp(built):
    assert built.printed["networks.cpp"] == [
        "Relu: one input must be a tensor that is not null",
        "Add: 'b' is NULL",
        "Add: 'b' belongs to another builder, \"gone\"",
        "Neg: one input must be a tensor that is not null",
        "Digest: the attribute 's' is missing",
        "Split: 'y' must have from 0 to 65536 tensors",
        "Array: 5 elements do not fill the shape",
        "mine",
        "Relu: 'x' exists only in the subgraph that made it",
        "EsBuilderSave: the graph has no output",
        "accepted",
    ]
