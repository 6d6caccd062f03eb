"""Compare a compiled model with its unoptimised graph, and name the pass that changes a result."""

import argparse
import math
from pathlib import Path

from milliner.dialects.errors import InputError, MillinerError
from milliner.tools.models import declare_model, pipeline_for, read_graphs
from milliner.tools.precision import request_for


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a .onnx file, or a .mlir file with a graph")
    add("inputs", nargs="*", metavar="INPUT", help="as for `milliner run`; the rest are random")
    declare_model(parser)
    add("--seed", type=int, default=0, help="for the random inputs (default: 0)")
    add("--tolerance", type=float, help="a share of each output's largest value (float32: 1e-4)")


def run(options: argparse.Namespace) -> None:
    from milliner.tools.accuracy import report
    from milliner.tools.bisection import Verifier
    from milliner.tools.example_inputs import example_inputs

    if options.tolerance is not None and not 0 <= options.tolerance < math.inf:
        raise InputError(f"--tolerance must be 0 or more, not {options.tolerance}")
    pipeline = pipeline_for(options)
    request = request_for(options, pipeline)
    for graph in read_graphs(options.file, options, pipeline):
        examples = example_inputs(graph, options.inputs, abs(options.seed))
        if request:
            report(graph.without_state(), request, examples, options.tolerance)
            continue
        trial = Verifier(graph, examples, options.tolerance)
        if (difference := trial.difference(pipeline)).is_small:
            print(f"{graph.name}: the compiled graph agrees; {difference}")
        else:
            raise MillinerError(trial.explain(pipeline), str(options.file))
