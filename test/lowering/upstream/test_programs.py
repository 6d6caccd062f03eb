"""Programs in upstream's dialects give what upstream's own lowering of them does."""

import re
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from support.fuzz_upstream import Buffers, Generics, Loops, check
from support.graphs import listed
from support.upstream import compiled, random_inputs, read, run_upstream

from milliner.dialects.es.interpreter import interpret


def _parallel_loops(a, m, s, at):
    m, at = m.copy(), at.copy()
    m[1::2], at[1::2] = ((a > [1, -2, 0.5]) ^ [True, False, True])[1::2], range(1, 37, 2)
    return [a, m, np.array(a.sum()), at]


# This build of MLIR cannot keep a bool in memory.
BY_HAND = {
    "reductions_that_are_no_sums": lambda a, y, m, z: [
        y * (1 + a).prod(1),
        z ^ np.logical_xor.reduce(m),
    ],
    "tosa_control_flow": lambda x, c: [(abs if c else np.exp)(np.tanh(np.tanh(np.tanh(x))))],
    "parallel_loops_bools_and_constants": _parallel_loops,
}


def cases(file):
    """Each begins with its name, and the value of each `?` and index that it takes."""
    text = (Path(__file__).parent / "Inputs" / file).read_text()
    parts = (part.partition("\n") for part in re.split("^// ----- ", text, flags=re.MULTILINE)[1:])
    found = [
        pytest.param(x, [*map(int, sizes)], BY_HAND.get(name, partial(_upstream, x)), id=name)
        for (name, *sizes), x in ((head.split(), x) for head, _, x in parts)
    ]
    return pytest.mark.parametrize(("text", "sizes", "oracle"), found)


def _upstream(text, *inputs):
    return run_upstream(text, inputs)


def assert_alike(found, wanted):
    for a, b in zip(found, wanted, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-5 * (b.dtype.kind == "f"), atol=1e-5, strict=True)


@cases("tensors.txt")
def test_functions_on_tensors(text, sizes, oracle, tmp_path):
    inputs, (program, _) = random_inputs(text, sizes), read(text, tmp_path)
    if len(program.functions()) == 1:  # NumPy can run it, which takes less time.
        found = interpret(program, inputs)
    else:
        found = listed(compiled(text, tmp_path)(*inputs))
    assert_alike(found, oracle(*inputs))


@cases("buffers.txt")
def test_functions_on_buffers(text, sizes, oracle, tmp_path):
    inputs = random_inputs(text, sizes)
    wanted = oracle(*map(np.copy, inputs))
    results = [np.zeros_like(each) for each in wanted[: ") -> memref" in text]]
    is_buffer = [
        x.startswith("memref")
        for x in re.findall(r"%\w+: (\S+)", text[text.index("@f(") :].partition("\n")[0])
    ]
    compiled(text, tmp_path)(
        *(x if y else x.item() for x, y in zip(inputs, is_buffer, strict=True)), *results
    )
    assert_alike([*results, *(x for x, y in zip(inputs, is_buffer, strict=True) if y)], wanted)


@pytest.mark.parametrize(
    ("kind", "seed"), [*product([Generics], [*range(8), 74040]), (Buffers, 1), (Loops, 0)]
)
def test_random_programs(kind, seed, tmp_path):
    check(kind, seed, tmp_path)
