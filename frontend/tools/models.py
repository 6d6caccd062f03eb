"""The options of the commands that take a model, and reading it. The compiler loads on demand."""

from __future__ import annotations

import argparse
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from milliner.dialects.errors import InputError
from milliner.tools.options import unique
from milliner.tools.precision import declare_precision

if TYPE_CHECKING:
    from milliner.dialects.es.graph import Graph
    from milliner.pipeline import Pipeline


def declare_model(parser: argparse.ArgumentParser, outputs_flag: str = "--output") -> None:
    add = parser.add_argument
    repeated: dict[str, Any] = {"action": "append", "default": []}
    add(
        "--shape",
        **repeated,
        type=_named_shape,
        metavar="INPUT=1x128",
        help="fix an input's shape, or name its axes, as in x=batch,3,height,width",
    )
    add(
        "--dim",
        **repeated,
        type=_named_limit,
        metavar="NAME=SIZE",
        help="fix a size that has a name, or bound it, as in n=1..512",
    )
    add(
        "--constant",
        **repeated,
        type=_named_constant,
        metavar="INPUT=VALUE",
        help="make an input a constant: numbers such as 1,2,3, or FILE.npy",
    )
    add(
        "--state",
        **repeated,
        type=_named_state,
        metavar="INPUT=OUTPUT",
        help="keep an output as an input of the next call; a * stands for the same text in both",
    )
    add(
        outputs_flag,
        **repeated,
        dest="outputs",
        metavar="NAME",
        help="give only these values of the model, perhaps indexed, as in 'logits[:, -1]'",
    )
    add("--plugin", **repeated, metavar="FILE.py", help="add a file's rules, passes and operators")
    add("--disable", **repeated, metavar="NAME,...", help="switch off rules or passes")
    declare_precision(parser)


def _named_shape(text: str) -> tuple[str, tuple[int | str, ...]]:
    if match := re.fullmatch(r"(.+)=(\d+(?:[x,]\d+)*)?", text):
        return match[1], tuple(int(size) for size in re.findall(r"\d+", match[2] or ""))
    name, _, axes = text.rpartition("=")
    sizes = [size.strip() for size in axes.split(",")]
    if not name or not all(re.fullmatch(r"\d+|\?|[^\W\d].*", size) for size in sizes):
        raise argparse.ArgumentTypeError(
            f"expected a form such as input=1x128 or input=batch,128, not {text!r}"
        )
    return name, tuple(int(size) if size.isdecimal() else size for size in sizes)


def _named_limit(text: str) -> tuple[str, int | tuple[int, int]]:
    if not (match := re.fullmatch(r"(.+)=(\d+)(?:\.\.(\d+))?", text)):
        raise argparse.ArgumentTypeError(
            f"expected a form such as batch_size=1 or batch_size=1..8, not {text!r}"
        )
    return match[1], (int(match[2]), int(match[3])) if match[3] else int(match[2])


def _named_constant(text: str) -> tuple[str, str]:
    name, equals, source = text.partition("=")
    if not name or not equals:
        raise argparse.ArgumentTypeError(f"expected INPUT=1,2,3 or INPUT=FILE.npy, not {text!r}")
    return name, source


def _named_state(text: str) -> tuple[str, str]:
    name, _, following = text.partition("=")
    if not name or not following:
        raise argparse.ArgumentTypeError(f"expected INPUT=OUTPUT, as in h=h_next, not {text!r}")
    return name, following


def _read_constant(name: str, source: str) -> Any:
    from milliner.package.value_files import read_values

    with suppress(ValueError):  # JSON has `true`, and takes no number at all.
        values = json.loads(f"[{source}]")
        return values[0] if len(values) == 1 else values
    if name not in (found := dict(read_values(f"{name}={source}"))):
        raise InputError(f"it holds no array named {name!r}", source)
    return found[name]


def pipeline_for(options: argparse.Namespace) -> Pipeline:
    """Call this before reading the model, which may use a plugin's operators."""
    from milliner.pipeline import Pipeline

    pipeline = Pipeline()
    for plugin in options.plugin:
        pipeline.load_plugin(plugin)
    return pipeline.disable(*(name for names in options.disable for name in names.split(",")))


def is_ir(file: Path) -> bool:
    return file.suffix.lower() in (".mlir", ".mlirbc")


def read_model(file: Path, options: argparse.Namespace) -> Graph:
    from milliner import from_onnx, from_tensorflow, from_torch
    from milliner.tensorflow import is_tensorflow

    sources = unique(options.constant, "--constant")
    constants = {name: _read_constant(name, source) for name, source in sources.items()}
    shapes, dims = unique(options.shape, "--shape"), unique(options.dim, "--dim")
    state = unique(options.state, "--state")
    if file.suffix.lower() == ".pt2":
        if shapes or constants:
            raise InputError("--shape and --constant are not for a .pt2 file: use --dim", str(file))
        return from_torch(file, dims=dims, state=state, outputs=options.outputs or None)
    return (from_tensorflow if is_tensorflow(file) else from_onnx)(
        file, shapes, dims, constants, state, options.outputs or None
    )


def refuse_for_ir(options: argparse.Namespace) -> None:
    if options.constant or options.state or options.outputs:
        raise InputError("--constant, --state and --output are for ONNX models, not for IR")


def read_graphs(file: Path, options: argparse.Namespace, pipeline: Pipeline) -> list[Graph]:
    """An ONNX model, or each public function on tensors in a file of IR."""
    from milliner.dialects.es.graph import Graph
    from milliner.dialects.interface import INTERFACE
    from milliner.dialects.navigate import symbol_name
    from milliner.dialects.program import Program
    from milliner.lowering.framework.graphs import graphs_in
    from milliner.package.ir_file import read_ir
    from milliner.tools.ir_options import apply_sizes

    if file.suffix.lower() == ".hat":
        raise InputError("a package no longer holds its graph: give the .onnx or .mlir", str(file))
    if not is_ir(file):
        return [read_model(file, options)]
    refuse_for_ir(options)
    whole, _ = read_ir(file, None, None, debug=False, pipeline=pipeline, shapes=dict(options.shape))
    apply_sizes(whole, options)
    graphs = []
    with whole.active():
        for function in graphs_in(whole.operation):
            if INTERFACE in function.attributes:
                program = Program()
                program.module.body.append(function)
                program.constants.share(whole.constants, program.digests())
                graphs.append(Graph(symbol_name(function), program))
    if not graphs:
        raise InputError("this IR holds no graph: give a stage before es-to-nest", str(file))
    return graphs
