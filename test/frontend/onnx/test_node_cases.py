"""ONNX's node tests: each one passes or is refused. `make conformance` compiles them all."""

import zlib

from support.conformance import run_batch
from support.onnx_cases import compare, imported, is_drawn, node_cases

from milliner import UnsupportedError


def passed(cases):
    outcomes = run_batch(cases)
    assert {name: x.detail for name, x in outcomes.items() if x.verdict == "failed"} == {}
    return sum(each.verdict == "passed" for each in outcomes.values())


def test_no_case_gives_a_wrong_answer():
    """The interpreter is quick, but rounds after each op. The cases that it misses are compiled."""
    interpreted, missed = 0, []
    for case in node_cases():
        try:
            for graph, arrays, outputs in imported(case):
                compare(case, graph.evaluate(*arrays), outputs, random := is_drawn(case, graph))
            interpreted += not random
        except UnsupportedError:
            pass
        except AssertionError:
            missed.append(case)
    assert len(missed) < 40, [case.name for case in missed]
    assert interpreted + passed(missed) >= 2100


def test_a_fixed_sample_compiles():
    assert passed([x for x in node_cases() if zlib.crc32(x.name.encode()) % 20 == 0]) >= 80
