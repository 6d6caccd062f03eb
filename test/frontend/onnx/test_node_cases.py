"""ONNX's node tests: each one passes or is refused. `make conformance` compiles them all."""

import zlib

from support.conformance import run_batch
from support.onnx_cases import compare, imported, node_cases

from milliner import UnsupportedError


def test_no_case_gives_a_wrong_answer_in_the_interpreter():
    passed = 0
    for case in node_cases():
        try:
            for graph, arrays, outputs in imported(case):
                compare(case, graph.evaluate(*arrays), outputs)
            passed += 1
        except UnsupportedError:
            pass
        except Exception as error:
            error.add_note(case.name)
            raise
    assert passed >= 1820


def test_a_fixed_sample_compiles():
    sample = [case for case in node_cases() if zlib.crc32(case.name.encode()) % 20 == 0]
    outcomes = run_batch(sample)
    assert {name: x.detail for name, x in outcomes.items() if x.verdict == "failed"} == {}
    assert sum(each.verdict == "passed" for each in outcomes.values()) >= 80
