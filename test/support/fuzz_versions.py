"""Draws quantised products, and checks each version of a portable library of them."""

import os
import shutil
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
from mlir import ir
from support.fuzz_graphs import main
from support.fuzz_products import RandomProduct
from support.guarded import Guarded

import milliner
from milliner.dialects.es import ops
from milliner.dialects.es.values import dtype_of
from milliner.dialects.navigate import find_all
from milliner.dialects.program import Program
from milliner.package.manifest import Manifest
from milliner.pipeline import Pipeline
from milliner.pipeline.standard import STANDARD


def capped(hat, name):
    """A copy of the package, since a library that is still loaded has made its choice."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, MILLINER_TARGET=name):
        for file in hat.parent.glob(f"{hat.stem}.*"):
            shutil.copy(file, folder)
        return milliner.load(Path(folder, hat.name))


def each_version(hat):
    """The package, loaded once for each version that this machine runs."""
    libraries = {name: capped(hat, name) for name in Manifest.read(hat).build["versions"]}
    return [library for name, library in libraries.items() if library.target() == name]


def stored_weights(graph, machine):
    """The narrow constants. What corrects for zero points is wide, and may differ."""
    program = Program()
    program.merge(graph.program)
    program.machine = machine
    Pipeline(STANDARD[: STANDARD.index("es-fuse")]).run(program)
    with program.active():
        narrow = [x for x in find_all(program.operation, ops.Constant) if dtype_of(x.y).bytes < 4]
        return frozenset(x.value.value for x in narrow if isinstance(x.value, ir.StringAttr))


def check(seed, *, compile=False):
    random, package = RandomProduct(seed), milliner.Package()
    family = milliner.Target("portable-aarch64" if seed % 2 else "portable-x86-64").machine.family
    (stored,) = {stored_weights(random.graph, replace(each, family=family)) for each in family}
    counts = Counter(shared=len(stored))
    if compile:
        package.add(random.graph, base_name="product", target="portable")
        with tempfile.TemporaryDirectory() as folder:
            (built,) = package.build("fuzz", package.Format.HAT_DYNAMIC, output_dir=folder)
            libraries = each_version(built.hat_filepath)
        expected = random.graph.evaluate(*random.arrays)
        for library in libraries:
            found = library.product(*(Guarded(each).array for each in random.arrays))
            np.testing.assert_array_equal(found, expected, library.target(), strict=True)
            counts[library.target()] += 1
    return counts


if __name__ == "__main__":
    sys.exit(main(check, __doc__))
