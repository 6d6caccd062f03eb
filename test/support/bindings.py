"""A package with a function of each kind, and the ways in which users take up its bindings."""

import os
import sys
from pathlib import Path

import numpy as np
from support.packages import run, tool

import milliner as acc
from milliner import es

TABLE = np.arange(4000, dtype=np.float32).reshape(1000, 4)


def every_kind():
    """Its names are those that Python, Rust or the bindings themselves have a use for."""
    package, builder = acc.Package(), es.GraphBuilder()
    rows = es.Gather(builder.constant(TABLE), builder.input("in", (2,), "int64"))
    package.add(builder.build({"rows": rows}), base_name="pack")

    builder = es.GraphBuilder()
    x = builder.input('shapes"""\n*/', ("the rows", 2))
    count = builder.measure(builder.input("state", (), "int64"), "count")
    package.add(builder.build({"first": x[:count], "None": x[1:] > 0}), base_name="yield")

    builder = es.GraphBuilder()
    new, past = builder.input("self", ("type", "n")), builder.input("past", ("type", "length"))
    joined = es.Concat([past, new], axis=1)
    graph = builder.build({"total": es.ReduceSum(joined, [1])}, state={past: joined})
    package.add(graph, base_name="total")

    n = acc.create_dimensions()
    factor = acc.Scalar(acc.ScalarType.float32, name="factor")
    A = acc.Array(role=acc.Role.INPUT_OUTPUT, shape=(n,))
    nest = acc.Nest((n,))
    (i,) = nest.get_indices()

    @nest.iteration_logic
    def _():
        A[i] *= factor

    package.add(nest, args=(n, A, factor), base_name="set_seed")
    package.add_description(version="1.2")
    return package


def pip(*arguments):
    """With no network. Returns what it printed."""
    offline = "--no-build-isolation", "--no-deps", "--no-index", "--disable-pip-version-check"
    return run(sys.executable, "-m", "pip", *arguments, *offline).stdout


def python_with_only_numpy(site, *arguments, **options):
    """Run Python where it can import only NumPy and what is in the folder `site`."""
    for each in Path(np.__file__).parents[1].glob("numpy*"):
        if not (site / each.name).exists():
            (site / each.name).symlink_to(each)
    environment = {**os.environ, "PYTHONPATH": str(site)}
    return run(sys.executable, "-S", "-P", *arguments, env=environment, **options)


def cargo(*arguments, **options):
    environment = {**os.environ, "RUSTFLAGS": "-Dwarnings -Cdebuginfo=0"}
    environment.pop("CARGO_TARGET_DIR", None)
    return run(tool("cargo"), "--offline", "--quiet", *arguments, env=environment, **options)
