"""ONNX's node tests: each one passes or is refused."""

from support.onnx_cases import check_case, node_cases

from milliner import UnsupportedError


def test_no_case_gives_a_wrong_answer():
    passed = 0
    for case in node_cases():
        try:
            check_case(case, lambda graph, arrays: graph.evaluate(*arrays))
            passed += 1
        except UnsupportedError:
            pass
        except Exception as error:
            error.add_note(case.name)
            raise
    assert passed >= 1600
