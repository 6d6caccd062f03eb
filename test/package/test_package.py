"""`Package`, on graphs and nests."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
from support.packages import add_matmul, dense_layer, package_files, run

import milliner as acc
from milliner import es

Format = acc.Package.Format


def test_graphs_and_nests_share_a_package(tmp_path, monkeypatch):
    package, (graph, oracle) = acc.Package(), dense_layer(5)
    text = str(graph)
    function = package.add(graph, base_name="layer")
    add_matmul(package)
    assert isinstance(function, acc.Function) and str(graph) == text
    assert package.add(graph, base_name="layer").name == function.name
    monkeypatch.chdir(tmp_path)
    (built,) = package.build("both")
    assert {file.name for file in tmp_path.iterdir()} == package_files("both", ".so", ".a")

    library = acc.load(built.hat_filepath)
    x = np.random.default_rng(0).standard_normal((5, 256), np.float32)
    assert len(library) == 2
    np.testing.assert_allclose(library.layer(x), oracle(x), atol=1e-4)
    a, b, c = x[:, :7].copy(), x[:, :63].reshape(35, 9)[:7], np.zeros((5, 9), np.float32)
    library.matmul(a, b, c)
    np.testing.assert_allclose(c, a @ b, atol=1e-5)


def test_identical_bytes_from_another_process(tmp_path):
    script = """
import sys, milliner
from support.packages import add_matmul, dense_layer, run
package = milliner.Package()
package.add(dense_layer(5)[0])
add_matmul(package)
package.build("same", output_dir=sys.argv[1])
"""
    for seed in "12":
        environment = {"PYTHONHASHSEED": seed, "PYTHONPATH": os.pathsep.join(sys.path)}
        run(sys.executable, "-c", script, tmp_path / seed, env={**os.environ, **environment})
    first, second = ({f.name: f.read_bytes() for f in (tmp_path / seed).iterdir()} for seed in "12")
    assert len(first) == 7 and first == second


def test_several_shapes_share_their_weights(tmp_path):
    package, batches = acc.Package(), (1, 2, 7, 64, 129)
    for batch in batches:
        graph, oracle = dense_layer(batch)
        package.add(graph, base_name=f"batch{batch}")
    package.build("shapes", Format.HAT_DYNAMIC, output_dir=tmp_path)
    assert (tmp_path / "shapes.so").stat().st_size < 1.25 * 256 * 1000 * 4
    library = acc.load(tmp_path / "shapes.hat")
    for batch in batches:
        x = np.random.default_rng(0).standard_normal((batch, 256), np.float32)
        np.testing.assert_allclose(library[f"batch{batch}"](x), oracle(x), atol=1e-4)


def test_outputs_that_are_an_input_a_constant_and_one_value_twice(tmp_path):
    builder, package = es.GraphBuilder("g"), acc.Package()
    x = builder.input("x", shape=(3,), dtype="float32")
    doubled = x + x
    results = {"same": x, "fixed": builder.constant(np.float32([4, 5])), "a": doubled, "b": doubled}
    package.add(builder.build(outputs=results), base_name="g")
    package.build("aliases", Format.HAT_DYNAMIC, output_dir=tmp_path)
    found = acc.load(tmp_path / "aliases.hat").g(np.float32([1, 2, 3]))
    assert [each.tolist() for each in found] == [[1, 2, 3], [4, 5], [2, 4, 6], [2, 4, 6]]


def test_a_function_of_another_package_is_called_but_not_exported(tmp_path):
    matmul, package = add_matmul(acc.Package()), acc.Package()
    caller = package.add(lambda a, b, c: matmul(a, b, c), args=matmul.args, base_name="matmul")
    library = acc.load(package.build("caller", output_dir=tmp_path)[0].hat_filepath)
    a, b, c = np.ones((5, 7), np.float32), np.ones((7, 9), np.float32), np.ones((5, 9), np.float32)
    library.matmul(a, b, c)
    assert list(library) == [caller.name] and (c == 8).all()


@pytest.mark.parametrize(
    "name", ["my-package", "1st", "", "a b", "../up", "caf\u00e9", "a\n", None]
)
def test_a_name_must_be_a_c_identifier(name, tmp_path):
    package = acc.Package()
    package.add(dense_layer(1)[0])
    with pytest.raises(ValueError, match="a package's name must be a C identifier"):
        package.build(name, output_dir=tmp_path)
    if name:
        with pytest.raises(ValueError, match="a base name must be a C identifier"):
            package.add(dense_layer(1)[0], base_name=name)
    assert not list(tmp_path.iterdir())


def test_an_empty_package(tmp_path):
    package = acc.Package()
    with pytest.raises(RuntimeError, match="the package is empty"):
        package.build("empty", output_dir=tmp_path)
    add_matmul(package, function_opts={"public": False})
    with pytest.raises(RuntimeError, match="no public function"):
        package.build("empty", output_dir=tmp_path)


def test_an_unwritable_folder(tmp_path):
    package = acc.Package()
    add_matmul(package)
    (tmp_path / "file").touch()
    (tmp_path / "pack.hat").mkdir()
    locked = [Path("/proc")] if sys.platform == "linux" else []  # Not even root writes there.
    for folder in (tmp_path / "file", tmp_path / "file" / "below", tmp_path, *locked):
        with pytest.raises(acc.BuildError, match=f"{folder}: cannot write in this folder"):
            package.build("pack", output_dir=folder)
    assert {file.name for file in tmp_path.iterdir()} == {"file", "pack.hat"}


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"format": Format.HAT_SOURCE}, NotImplementedError, "source formats"),
        ({"format": "dynamic"}, ValueError, r"Package\.Format"),
        ({"platform": "windows"}, ValueError, r"Package\.Platform"),
        ({"mode": "debug"}, ValueError, r"Package\.Mode"),
        ({"mode": acc.Package.Mode.DEBUG, "tolerance": -1}, ValueError, "tolerance"),
        ({"mode": acc.Package.Mode.DEBUG, "tolerance": None}, ValueError, "tolerance"),
        ({"mode": acc.Package.Mode.DEBUG, "tolerance": float("nan")}, ValueError, "tolerance"),
    ],
)
def test_wrong_options(options, error, message, tmp_path):
    package = acc.Package()
    add_matmul(package)
    with pytest.raises(error, match=message):
        package.build("pack", output_dir=tmp_path, **options)


def test_one_package_has_one_target():
    package = acc.Package()
    package.add(dense_layer(1)[0], target=acc.Target("x86-64-v3"))
    with pytest.raises(NotImplementedError, match="cannot be for both"):
        package.add(dense_layer(1)[0], target=acc.Target("Raspberry Pi 4B"))
