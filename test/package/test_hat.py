"""The HAT file: as TOML, as a C and C++ header, and to hatlib, the format's own reader."""

import dataclasses
import functools
import re
import shutil
import sys
import tomllib
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.packages import STRICT, run, tool

import milliner as acc
from milliner import es
from milliner.package import toml

DYNAMIC = acc.Package.Format.HAT_DYNAMIC
HOSTILE = [
    '""" \'\'\' " \' \\ \\" /* */ // ??/ ???= \\\n#endif\n#error no\n',
    "\0\x7f\r\n\t\u202e caf\u00e9 \U0001f3a9",
    'R"( {guard} \\',
]


def add_scaling(package, base_name, factor=2, size=6, **options):
    A = acc.Array(role=acc.Role.INPUT, shape=(4, size))
    B = acc.Array(role=acc.Role.INPUT_OUTPUT, shape=(4, size), layout=acc.Array.Layout.LAST_MAJOR)
    nest = acc.Nest((4, size))
    i, j = nest.get_indices()

    @nest.iteration_logic
    def _():
        B[i, j] += A[i, j] * factor

    return package.add(nest, args=(A, B), base_name=base_name, **options)


def add_doubling(package):
    n = acc.create_dimensions()
    A = acc.Array(role=acc.Role.INPUT_OUTPUT, shape=(n,), element_type=acc.ScalarType.float16)
    nest = acc.Nest((n,))
    (i,) = nest.get_indices()

    @nest.iteration_logic
    def _():
        A[i] += A[i]

    return package.add(nest, args=(A, n), base_name="twice")


def add_relu(package, names=("x", "y"), base_name="relu"):
    builder = es.GraphBuilder("g")
    total = sum(builder.input(name, shape=(3,), dtype="float32") for name in names[:-1])
    return package.add(builder.build(outputs={names[-1]: es.Relu(total)}), base_name=base_name)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    package, folder = acc.Package(), tmp_path_factory.mktemp("hat")
    notes = {text: [text, {text: text}] for text in HOSTILE}
    functions = [
        add_scaling(package, "scale", 2, auxiliary=notes),
        add_scaling(package, "scale", 3),
        add_scaling(package, "", 4),
        add_scaling(package, "class", 5),
        add_doubling(package),
        add_relu(package, ["input:0", "input/0", "float", "0", "__x", "I", "caf\u00e9 */"]),
    ]
    package.add_description(author=HOSTILE[0], license=HOSTILE[1], version=HOSTILE[2], other=notes)
    package.build("pack", output_dir=folder)
    return folder / "pack.hat", functions, notes


def test_text_stays_text_in_toml(built):
    hat, functions, notes = built
    tables = tomllib.loads(hat.read_text())
    fields = dict(zip(["author", "license_url", "version"], HOSTILE, strict=True))
    assert tables["description"] == {**fields, "auxiliary": notes}
    assert notes.items() <= tables["functions"][functions[0].name]["auxiliary"].items()
    assert list(tables["functions"]) == [function.name for function in functions]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.recursive(
        st.text() | st.integers(-(2**63), 2**63 - 1) | st.booleans() | st.floats(allow_nan=False),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    )
)
def test_any_value_is_one_plain_line(value):
    line = toml.value(value)
    assert tomllib.loads(f"value = {line}") == {"value": value}
    assert line.isascii() and line.isprintable() and "??" not in line


def test_names(built):
    names = [function.name for function in built[1]]
    assert [re.fullmatch("(.*)_[0-9a-f]{8}", name)[1] for name in names] == [
        "scale",
        "scale",
        "",
        "class",
        "twice",
        "relu",
    ]
    assert len(set(names)) == len(names)


@pytest.mark.parametrize("compiler", [("cc", "-std=c99"), ("c++", "-std=c++11", "-xc++")])
def test_several_sources_include_the_header(compiler, built, tmp_path):
    hat, functions, _ = built
    (tmp_path / "other.c").write_text(
        '#include "pack.hat"\n'
        f"void other(const float *a, float *b) {{ {functions[1].name}(a, b); }}\n"
    )
    (tmp_path / "main.c").write_text("""
    #include <complex.h>
    #include "pack.hat"
    #include "pack.hat"
    void other(const float *, float *);
    static const float a[24] = {0, 1, -1};
    static float b[24], y[3];
    int main(void) {
      float16_t one = 0x3c00;
      scale(a, b);
      other(a, b);
      twice(&one, 1);
      return relu(a, a, a, a, a, a, y) != MILLINER_OK || b[4] != 5 || one != 0x4000 || y[1] != 6;
    }
    """)
    sources = ("main.c", "other.c", "-xnone", hat.with_suffix(".a"), "-lm", "-lpthread")
    run(tool(compiler[0]), *compiler[1:], *STRICT, "-I", hat.parent, *sources, cwd=tmp_path)
    run("./a.out", cwd=tmp_path)


CLASHING = ("time", "select", "index", "random", "y1", "daylight", "FILE", "isnan", "link", "sort")
SYSTEM_HEADERS = (
    "errno",
    "math",
    "signal",
    "stdio",
    "stdlib",
    "strings",
    "sys/stat",
    "time",
    "unistd",
)


@pytest.mark.parametrize("first", ["", '#include "pack.hat"\n'])
@pytest.mark.parametrize("compiler", [("cc", "-std=gnu99"), ("c++", "-std=c++11", "-xc++")])
def test_the_header_shares_names_with_the_systems(compiler, first, clashing):
    """Each name reaches the package's function, and the system's stay within reach."""
    includes = "".join(f"#include <{name}.h>\n" for name in SYSTEM_HEADERS)
    (clashing / "main.c").write_text(
        first
        + includes
        + """
    struct item { int index, sort; };
    #include "pack.hat"
    #ifdef __cplusplus
    #include <algorithm>
    void order(int *all) { std::sort(all, all + 2); }
    #endif
    int main(void) {
      struct item item = {0, 0};
      float x[3] = {1, 0, 0}, y[3];
      int32_t (*kept)(const float *, const float *, const float *, float *) = sort;
      int failed = time(x, x, x, y) || select(x, x, x, y) || index(x, x, x, y) || kept(x, x, x, y);
      failed = failed || random(x, x, x, y) || y1(x, x, x, y) || kill(x, y) || y[0] != 1;
      return failed || time(NULL) < 1 || *index("ab", 'b') != 'b' || item.index || item.sort;
    }
    """
    )
    sources = ("main.c", "-xnone", "pack.a", "-lm", "-lpthread")
    run(tool(compiler[0]), *compiler[1:], *STRICT, *sources, cwd=clashing)
    run("./a.out", cwd=clashing)


@pytest.fixture(scope="module")
def clashing(tmp_path_factory):
    package, folder = acc.Package(), tmp_path_factory.mktemp("names")
    add_relu(package, base_name="kill")  # The system's also takes two arguments.
    for name in CLASHING:
        add_relu(package, ["M_PI", "EDOM", "SIGINT", "st_mtime"], name)
    package.build("pack", acc.Package.Format.HAT_STATIC, output_dir=folder)
    return folder


def test_an_editor_may_add_a_byte_order_mark(built):
    (saved := built[0].with_name("saved.hat")).write_text(built[0].read_text(), "utf-8-sig")
    assert acc.load(saved).relu(*[np.float32([1, -1, 2])] * 6).tolist() == [6, 0, 12]
    saved.write_text(built[0].read_text(), "utf-16-le")
    with pytest.raises(acc.InputError, match=r"saved.hat:1:2: .* not UTF-8 text"):
        acc.load(saved)


def test_descriptions_merge(tmp_path):
    package = acc.Package()
    add_relu(package)
    package.add_description(author="a", version="1", other={"kept": np.int8(1), "dropped": 2})
    package.add_description(version="2", license="MIT", other={"dropped": None, "new": (1.5,)})
    with pytest.raises(ValueError, match="cannot hold"):
        package.add_description(author="b", other={"bad": object()})
    package.build("pack", DYNAMIC, output_dir=tmp_path)
    assert tomllib.loads((tmp_path / "pack.hat").read_text())["description"] == {
        "author": "a",
        "version": "2",
        "license_url": "MIT",
        "auxiliary": {"kept": 1, "new": [1.5]},
    }


@pytest.fixture(scope="module")
def hatlib():
    """hatlib has a dataclass default that Python 3.11 refuses unless it can be hashed."""
    import pandas  # noqa: F401
    import tomlkit  # noqa: F401

    with mock.patch(
        "dataclasses.dataclass", functools.partial(dataclasses.dataclass, unsafe_hash=True)
    ):
        import hatlib
    return hatlib


def test_hatlib_loads(hatlib, built):
    package, functions = hatlib.load(str(built[0]))
    assert package.hat_file.description.author == HOSTILE[0]
    a, b = np.arange(24, dtype=np.float32).reshape(4, 6), np.ones((4, 6), np.float32, order="F")
    functions["scale"](a, b)
    np.testing.assert_array_equal(b, 1 + 2 * a)
    halves = np.arange(5, dtype=np.float16)
    functions["twice"](halves)
    assert halves.tolist() == [0, 2, 4, 6, 8]
    x, y = np.float32([1, -1, 2]), np.zeros(3, np.float32)
    functions["relu"](*[x] * 6, y)
    assert y.tolist() == [6, 0, 12]


def test_hatlib_calls_a_graph_of_open_sizes(hatlib, tmp_path):
    builder = es.GraphBuilder("g")
    x = builder.input("x", shape=("n", 2))
    package, count = (
        acc.Package(),
        builder.measure(es.ReduceSum((x > 0).astype("int64"), [0, 1]), "k"),
    )
    package.add(builder.build(outputs={"y": -x[:count]}), base_name="first")
    builder = es.GraphBuilder("g")
    x = builder.input("x", shape=("n", 2))
    package.add(builder.build(outputs={"y": -x[1:]}), base_name="rest")
    package.build("pack", DYNAMIC, output_dir=tmp_path)
    _, functions = hatlib.load(str(tmp_path / "pack.hat"))
    x = np.float32([[1, -2], [-3, -4]])
    assert functions["first"](x).tolist() == [[-1, 2]]
    functions["rest"](np.int64(2), x, y := np.zeros((1, 2), np.float32))
    assert y.tolist() == [[3, 4]]


def test_hatlib_verifies_benchmarks_and_rewrites(hatlib, tmp_path, capsys):
    package = acc.Package()
    names = [add_scaling(package, "scale").name, add_doubling(package).name, add_relu(package).name]
    package.build("pack", DYNAMIC, output_dir=tmp_path)
    hat = str(tmp_path / "pack.hat")
    hatlib.verify_hat_package(hat)
    assert set(re.findall(r"\w+_[0-9a-f]{8}", capsys.readouterr().out)) == set(names)
    results = hatlib.run_benchmark(
        hat, store_in_hat=True, min_time_in_sec=0.01, input_sets_minimum_size_MB=0
    )
    assert [result.function_name for result in results] == names
    assert all(float(result.mean) > 0 for result in results)
    assert "mean_duration_in_sec" in Path(hat).read_text()
    assert acc.load(hat).relu(np.float32([1, -1, 2])).tolist() == [1, 0, 2]


def test_hatlib_makes_a_static_package_dynamic(hatlib, tmp_path, monkeypatch):
    tool("gcc")
    package = acc.Package()
    add_relu(package)
    monkeypatch.chdir(tmp_path)
    package.build("pack", acc.Package.Format.HAT_STATIC)
    hatlib.create_dynamic_package("pack.hat", "converted.hat")
    assert acc.load("converted.hat").relu(np.float32([1, -1, 2])).tolist() == [1, 0, 2]


def stored_package(name, tmp_path):
    """The files in `stored` never change. A stand-in for their library is compiled here."""
    stored = Path(__file__).parent / "stored"
    text = (stored / f"{name}.hat").read_text()
    (tmp_path / "stored.hat").write_text(
        text.replace('"x86_64"', f'"{acc.Package.Platform.HOST.architecture}"')
    )
    shutil.copy(stored / f"{name}.c", tmp_path)
    run(tool("cc"), *STRICT[:2], "-shared", "-fPIC", f"{name}.c", "-o", f"{name}.so", cwd=tmp_path)
    return acc.load(tmp_path / "stored.hat")


@pytest.mark.skipif(sys.platform != "linux", reason="the stored files name a Linux library")
@pytest.mark.parametrize("name", ["version_1", "foreign"])
def test_stored_packages_keep_opening(name, tmp_path):
    library = stored_package(name, tmp_path)
    a, b = np.arange(24, dtype=np.float32).reshape(4, 6), np.ones((4, 6), np.float32, order="F")
    library.scale(a, b)
    np.testing.assert_array_equal(b, 1 + 2 * a)
    halves = np.float16([1, 2, 3])
    library.twice(halves)
    assert halves.tolist() == [2, 4, 6]
    if name == "version_1":
        library.set_num_threads(1)
        assert library.relu(**{"input:0": np.float32([1, -1, 2])}).tolist() == [1, 0, 2]


@pytest.mark.skipif(sys.platform != "linux", reason="the stored files name a Linux library")
def test_a_stored_package_of_open_sizes_keeps_opening(tmp_path):
    library = stored_package("version_2", tmp_path)
    x = np.float32([1, -2, 3, 4])
    pairs, first = library.halve(x, np.int64(3))
    assert (pairs.tolist(), first.tolist()) == ([[1, -2], [3, 4]], [1, -2, 3])
    with pytest.raises(
        acc.InputError, match="with length = 3, the sizes do not fit node 'pairing'"
    ):
        library.halve(x[:3], np.int64(1))
    with pytest.raises(acc.InputError, match="length must be from 1 to 8, not 0"):
        library.halve(x[:0], np.int64(1))
    with pytest.raises(acc.CallError, match="'counting': k must be 0 or more"):
        library.halve(x, np.int64(-1))


@pytest.mark.skipif(sys.platform != "linux", reason="the stored files name a Linux library")
def test_a_stored_package_with_a_state_keeps_opening(tmp_path):
    model = stored_package("version_3", tmp_path).model
    x, state = np.arange(12, dtype=np.float32).reshape(1, 3, 4), model.new_state(1, 3)
    model(state, x[:, :2].copy())
    assert model(state, x[:, 2:].copy()).tolist() == (x[:, 2:] @ x.mT).tolist()
    assert (state.length, state.arrays()["past"].tolist()) == (3, x.tolist())


def test_a_later_format_is_refused(tmp_path):
    text = (Path(__file__).parent / "stored" / "version_1.hat").read_text()
    (tmp_path / "later.hat").write_text(text.replace("format = 1", "format = 4"))
    with pytest.raises(acc.UnsupportedError, match="format 4 needs a newer Milliner"):
        acc.load(tmp_path / "later.hat")
