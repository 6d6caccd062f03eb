"""Random ONNX nodes, checked against ONNX's reference evaluator and ONNX Runtime.

    python -m support.fuzz_onnx FIRST_SEED COUNT [--compile-every N] [--only OPERATOR] [--open]

Run it in test/. With --open, axes stay open and the operands that give shapes are measured.
Each graph is evaluated with NumPy, and some are compiled too. The result must be that of each
oracle that can run the node, except where `onnx_oracles` says how one leaves the specification.
"""

import argparse
import re
import sys
import tempfile
import traceback
from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import onnx
from support.graphs import listed
from support.onnx_cases import arguments_for, as_typed, is_random
from support.onnx_oracles import answers
from support.random_nodes import RandomNode

from milliner import InputError, MillinerError, Package, from_onnx, load
from milliner.onnx import backend
from milliner.onnx.narrow import kind_of

BATCH = 40  # Graphs in one package: each build has a fixed cost.
LIMITS = (  # The refusals that docs/onnx.md admits.
    "scaled by a fraction|disagree on count_include_pad"
    r"|\(Resize\): input . must be known"
)
OPEN_LIMITS = LIMITS + "|set --dim|set --constant"


def same(found, expected, tolerance, slack):
    def agree(a, b):
        if (a.shape, a.dtype) != (b.shape, b.dtype):
            return False
        if kind_of(a):
            return np.array_equal(a.astype(float), b.astype(float), equal_nan=True)
        return np.allclose(a, b, *([tolerance] * 2 if a.dtype.kind == "f" else [0, slack]), True)

    return len(found) == len(expected) and all(map(agree, map(as_typed, found, expected), expected))


def require_same(node, results, expected):
    found = list(map(np.asarray, listed(results)))
    halves = any(x.dtype == "float16" for x in chain(found, *node.arrays.values()))
    # ONNX does not say which way an interpolated or extrapolated integer rounds.
    inexact = "linear", "cubic", "tf_crop_and_resize"
    slack = node.op in ("Resize", "Upsample") and any(
        x in inexact for x in node.attributes.values()
    )
    tolerance = 2e-2 if halves else 1e-4
    wrong = [who for who in expected if not same(found, expected[who], tolerance, int(slack))]
    assert not wrong, f"differs from {wrong} of {list(expected)}\n{found}\n{expected}"


def check(node, is_open=False):
    """The verdict, and if there is a graph, it, its arguments and what it must give."""
    expected = answers(node)
    try:
        if is_open:
            graph = from_onnx(node.opened())
        else:
            graph = backend.prepare(node.model).graph_for(node.inputs)
    except MillinerError as error:
        if expected and not re.search(OPEN_LIMITS if is_open else LIMITS, str(error)):
            raise
        return "refused", None
    arrays = arguments_for(graph, node.inputs)
    try:
        results = graph.evaluate(*arrays)
    except InputError:
        if expected or not is_open:
            raise
        return "refused", None
    if is_random(graph):  # The oracles have other generators.
        kinds = [(x.shape, x.dtype) for x in listed(results)]
        assert all([(x.shape, x.dtype) for x in each] == kinds for each in expected.values())
        expected = {}
    require_same(node, results, expected)
    verdict = " and ".join(expected) or "no oracle"
    return verdict, (graph, arrays, expected or {"NumPy": list(map(np.asarray, listed(results)))})


def run(seeds, compile_every, only="", is_open=False):
    """How often each verdict was given, and a report of each failure."""
    counts, failures, waiting = Counter(), [], []

    def fail(seed, node):
        text = onnx.printer.to_text(node.model.graph)
        failures.append(
            f"FAILED {seed} {node.op}-{node.version}\n{text}\n{traceback.format_exc(-1)}"
        )

    for seed in seeds:
        node = RandomNode(seed, only)
        try:
            verdict, case = check(node, is_open)
            counts[verdict] += 1
            if case and compile_every and seed % compile_every == 0:
                waiting.append((seed, node, *case))
        except Exception:
            fail(seed, node)
    for start in range(0, len(waiting), BATCH):
        batch, together = waiting[start : start + BATCH], None
        with suppress(Exception):  # Then each is built alone, to find the one to blame.
            together = _compiled([graph for _, _, graph, _, _ in batch])
        for at, (seed, node, graph, arrays, expected) in enumerate(batch):
            try:
                function = together[at] if together else _compiled([graph])[0]
                require_same(node, function(*arrays), expected)
                counts["compiled"] += 1
            except Exception:
                fail(f"{seed} (compiled)", node)
    return counts, failures


def _compiled(graphs):
    package = Package()
    names = [package.add(graph, base_name=f"g{at}").name for at, graph in enumerate(graphs)]
    with tempfile.TemporaryDirectory() as folder:
        package.build("nodes", Package.Format.HAT_DYNAMIC, output_dir=folder)
        library = load(Path(folder, "nodes.hat"))

    def first_call(name, *arrays):
        library.set_seed(0)
        return library[name](*arrays)

    return [partial(first_call, name) for name in names]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("first_seed", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--compile-every", type=int, default=10, metavar="N", help="0 for never")
    parser.add_argument("--only", default="", help="a pattern for the operators to draw")
    parser.add_argument("--open", action="store_true", help="leave sizes open")
    options = parser.parse_args()
    seeds, total = range(options.first_seed, options.first_seed + options.count), Counter()
    for start in range(0, len(seeds), 1000):
        some = seeds[start : start + 1000]
        counts, failures = run(some, options.compile_every, options.only, options.open)
        total += counts + Counter(failures=len(failures))
        print(*failures, dict(total), sep="\n", flush=True)
    return bool(total["failures"])


if __name__ == "__main__":
    sys.exit(main())
