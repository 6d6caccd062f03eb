"""What a call from Python costs beside Numba's, and a parallel loop, with next to no work."""

import importlib
import statistics
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numba
import numpy as np

import milliner as acc
from milliner import es
from milliner.package.call import NativeFunction

LOOPS = 1000
CALLS = 5000
ROUNDS = 41


@numba.njit
def add(a, b):
    return a + b


@numba.njit
def add_to(a, b):
    for i in range(len(a)):
        a[i] += b[i]


@numba.njit
def step(state, a):
    for i in range(len(a)):
        state[i] += a[i]
    return state * a


def graph(size):
    builder = es.GraphBuilder()
    return builder.build({"y": builder.input("a", (size,)) + builder.input("b", (size,))}), None


def graph_with_state():
    builder = es.GraphBuilder()
    state, a = builder.input("state", (4,)), builder.input("a", (4,))
    return builder.build({"y": (state + a) * a}, state={state: state + a}), None


def nest(size, repeats=1):
    A, B = (acc.Array(role=acc.Role.INPUT_OUTPUT, shape=(size,)) for _ in range(2))
    loops = acc.Nest((repeats, size))
    _, i = loops.get_indices()

    @loops.iteration_logic
    def _():
        A[i] += B[i]

    plan = loops.create_plan()
    if repeats > 1:
        plan.parallelize(i)
    return plan, (A, B) if isinstance(size, int) else (size, A, B)


def nanoseconds(functions, calls):
    """The medians, as they take turns. Each is called with no Python frame between."""
    timers = []
    for function in functions:
        a, b = np.zeros((2, 4), np.float32)
        first = function.new_state() if hasattr(function, "new_state") else a
        function(first, b)
        timers.append(timeit.Timer("f(a, b)", globals={"f": function, "a": first, "b": b}))
    rounds = [[timer.timeit(calls) for timer in timers] for _ in range(ROUNDS)]
    return [statistics.median(times) / calls * 1e9 for times in zip(*rounds, strict=True)]


def main():
    n = acc.create_dimensions()
    cases = {
        "graph": (graph(4), add),
        "graph_of_open_size": (graph("n"), add),
        "graph_with_state": (graph_with_state(), step),
        "nest": (nest(4), add_to),
        "nest_of_run_time_size": (nest(n), add_to),
    }
    package = acc.Package()
    for name, (source, _) in cases.items():
        package.add(*source, base_name=name)
    package.add(*nest(4, LOOPS), base_name="loops")
    with tempfile.TemporaryDirectory() as folder:
        (built,) = package.build("bound", output_dir=folder, bindings="python")
        sys.path.append(str(Path(folder, "python")))
        library, bound = acc.load(built.hat_filepath), importlib.import_module("bound")
    print("| Nanoseconds a call | Numba | `load` | `jit` | Bindings |\n|---|--:|--:|--:|--:|")
    for name, (source, peer) in cases.items():
        functions = peer, library[name], acc.jit(*source), getattr(bound, name)
        theirs, *ours = nanoseconds(functions, CALLS)
        cells = " | ".join(f"{each:.0f} = {each / theirs:.2f}x" for each in ours)
        print(f"| {name.replace('_', ' ')} | {theirs:.0f} | {cells} |")
    checked = [partial(NativeFunction.__call__, library.graph_of_open_size)]
    library.graph_of_open_size._remember = None
    print(f"\nWithout the extension, an open graph takes {nanoseconds(checked, 200)[0]:.0f} ns.")
    library.set_num_threads(2)
    print(f"A parallel loop takes {nanoseconds([library.loops], 10)[0] / LOOPS:.0f} ns.")


if __name__ == "__main__":
    main()
