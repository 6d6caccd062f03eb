"""`milliner inspect --graph`: a model as the compiler fuses it, as text or for Graphviz."""

import argparse
from pathlib import Path

from milliner.dialects.errors import InputError
from milliner.tools.models import declare_model, pipeline_for, read_graphs
from milliner.tools.precision import lower_precision, request_for


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--graph", action="store_true", help="draw a .onnx or .mlir file with its fused groups")
    add("-o", "--output", type=Path, metavar="FILE", help="write the drawing; .dot is for Graphviz")
    declare_model(parser, outputs_flag="--only")


def refuse_options(options: argparse.Namespace) -> None:
    if any(
        getattr(options, x) for x in ("output", "shape", "dim", "constant", "plugin", "disable")
    ):
        raise InputError("-o, --shape, --dim, --constant, --plugin and --disable are for --graph")
    if options.state or options.outputs:
        raise InputError("--state and --only are for --graph")
    if options.precision or options.calibrate or options.keep:
        raise InputError("--precision, --calibrate and --keep are for --graph")


def run(file: Path, options: argparse.Namespace) -> None:
    from milliner.tools.sketch import Sketch

    if options.output and options.output.suffix.lower() not in (".dot", ".gv", ".txt"):
        raise InputError("a drawing goes in a .dot or .txt file", str(options.output))
    request = request_for(options, whole := pipeline_for(options))
    # Packed weights would only add views to every product.
    pipeline, sketches = whole.until("es-fuse").disable("es-pack-weights"), []
    for graph in read_graphs(file, options, whole):
        lower_precision(graph.program, request)
        sketches.append(Sketch(graph, pipeline.run(graph)))
    as_text = not options.output or options.output.suffix.lower() == ".txt"
    drawing = "\n".join(each.text() if as_text else each.dot() for each in sketches)
    if options.output:
        options.output.write_text(drawing, encoding="utf-8")
    else:
        print(drawing, end="")
