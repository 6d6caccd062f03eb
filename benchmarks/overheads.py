"""What a call from Python costs, and what a parallel loop costs, with next to no work in either."""

import tempfile
import timeit
from functools import partial

import numpy as np

import milliner as acc
from milliner import es

LOOPS = 1000


def add_graph(package):
    builder = es.GraphBuilder("graph")
    x = builder.input("x", shape=(4,), dtype="float32")
    package.add(builder.build(outputs={"y": es.Relu(x)}), base_name="graph")


def add_nest(package, base_name, repeats):
    A, B, C = (acc.Array(role=acc.Role.INPUT_OUTPUT, shape=(2, 64)) for _ in range(3))
    nest = acc.Nest((repeats, 2))
    _, i = nest.get_indices()

    @nest.iteration_logic
    def _():
        C[i, 0] += A[i, 0] * B[i, 0]

    plan = nest.create_plan()
    if repeats > 1:
        plan.parallelize(i)
    package.add(plan, args=(A, B, C), base_name=base_name)


def microseconds(call, number):
    return min(timeit.repeat(call, number=number, repeat=50)) / number * 1e6


def main():
    package = acc.Package()
    add_graph(package)
    add_nest(package, "nest", 1)
    add_nest(package, "loops", LOOPS)
    with tempfile.TemporaryDirectory() as folder:
        library = acc.load(package.build("overheads", output_dir=folder)[0].hat_filepath)
    library.set_num_threads(2)
    x, arrays = np.ones(4, np.float32), np.ones((3, 2, 64), np.float32)
    print(f"graph call     {microseconds(partial(library.graph, x), 1000):.2f} us")
    print(f"nest call      {microseconds(partial(library.nest, *arrays), 1000):.2f} us")
    print(f"parallel loop  {microseconds(partial(library.loops, *arrays), 10) / LOOPS:.2f} us")


if __name__ == "__main__":
    main()
