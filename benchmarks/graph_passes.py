"""How the time of the passes on graphs grows with the number of nodes."""

import argparse
import sys
import time

import numpy as np

from milliner import es
from milliner.pipeline import Pipeline
from milliner.pipeline.standard import STAGES

WIDTH = 16
MEASURED = {
    "graph rules": STAGES["graph"],
    "es-fuse": ["es-fuse"],
    "es-to-nest": ["es-to-nest"],
    "tasks": STAGES["tasks"],
}


def layers(x, rng):
    """Transformer layers, spelled out as exporters do."""

    def dense(x):
        w, b = (rng.standard_normal(shape, np.float32) for shape in [(WIDTH, WIDTH), WIDTH])
        return x @ w + b

    while True:
        x = x + es.Softmax(dense(x) @ dense(x).T / 4) @ dense(x)
        centred = x - es.ReduceMean(x, -1, keepdims=True)
        x = dense(centred / es.Sqrt(es.ReduceMean(centred**2, -1, keepdims=True) + 1e-5))
        yield (x := x * (es.Erf(x / 2**0.5) + 1) * 0.5)


def chain(x, rng):
    """One long line of elementwise ops and views."""
    while True:
        yield (x := es.Tanh((x.T * 1).T + x))


def fan(x, rng):
    """One value with thousands of users."""
    total = x
    while True:
        yield (
            total := total + es.Softmax(x * rng.integers(2, 10**6).astype("f4").reshape(1, 1) * x)
        )


def graph_of(shape, nodes):
    """The nodes are counted as ops in the IR, constants among them."""

    def build(steps):
        builder = es.GraphBuilder()
        values = shape(builder.input("x", (WIDTH, WIDTH)), np.random.default_rng(0))
        return builder.build({"y": [next(values) for _ in range(steps)][-1]})

    return build(round(nodes / str(build(1)).count('"es.')))


def seconds_by_pass(graph):
    """Processor time, which other work on the machine disturbs less."""
    spent, last = {}, time.process_time()

    def note(name, _seconds):
        nonlocal last
        spent[name] = spent.get(name, 0) + (now := time.process_time()) - last
        last = now

    # The loop passes see each distinct kernel once, whatever the graph around it.
    Pipeline(["graph", "kernels", "tasks"]).run(graph, note)
    return {label: sum(spent[name] for name in set(names)) for label, names in MEASURED.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nodes", type=int, nargs="*", default=[1000, 3000, 10000])
    sizes = parser.parse_args().nodes
    seconds_by_pass(graph_of(layers, 100))  # Imports everything.
    sys.setrecursionlimit(400)  # Far less than any of these graphs is deep.
    print(f"{'graph':8}{'nodes':>7}", *(f"{label:>12}" for label in MEASURED), "  us a node")
    for shape in layers, chain, fan:
        for nodes in sizes:
            spent = seconds_by_pass(graph_of(shape, nodes)).values()
            times = (f"{seconds:11.2f}s" for seconds in spent)
            print(
                f"{shape.__name__:8}{nodes:7}",
                *times,
                f"{sum(spent) / nodes * 1e6:11.0f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
