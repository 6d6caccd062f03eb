"""Compile an ONNX model, or IR of any stage, to a package."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from milliner.dialects.errors import InputError
from milliner.package.c_names import name_after, require_identifier
from milliner.package.platform import Platform
from milliner.tools.models import declare_model, is_ir, pipeline_for, read_model, refuse_for_ir
from milliner.tools.options import positive, seconds
from milliner.tools.precision import lower_precision, request_for

if TYPE_CHECKING:
    from milliner.dialects.es.graph import Graph
    from milliner.dialects.machine import Machine
    from milliner.dialects.program import Program
    from milliner.pipeline import Pipeline

_FORMATS = ("hat-dynamic", "hat-static", "mlir")
_PLATFORMS = {each.name.lower().replace("_", "-"): each for each in Platform}


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "file",
        type=Path,
        metavar="FILE",
        help="a .onnx, .pt2, .keras, .pb or .mlir file, or a SavedModel",
    )
    add("-o", "--output-dir", type=Path, default=Path(), metavar="DIR", help="default: here")
    add("--name", help="of the package, and of a model's function (default: the file's stem)")
    declare_model(parser)
    add("--format", choices=_FORMATS, default=_FORMATS[0], help="mlir also writes every stage")
    add("--platform", choices=_PLATFORMS, type=lambda text: text.lower().replace("_", "-"))
    add(
        "--target",
        metavar="CPU",
        help="such as znver3 or 'Raspberry Pi 4B'; several, with commas; or portable",
    )
    add(
        "--weights",
        choices=("embedded", "external", "auto"),
        help="external puts them in NAME.weights",
    )
    add("--bindings", action="append", metavar="LANGUAGE", help="python or rust; repeatable")
    add("--debug", action="store_true", help="check each call against the unoptimised version")
    add("--profile", action="store_true", help="let `milliner bench` time each kernel")
    add(
        "--tolerance",
        type=float,
        help="for --debug (default: 1e-5, and more for a model's rounding)",
    )
    add("--tune", type=seconds, metavar="SECONDS", help="search for faster kernels for so long")
    add("--tuning", type=Path, metavar="FILE", help="the record to reuse, or for --tune to add to")
    add("--threads", type=positive, help="to tune for (default: the cores that this may use)")
    add("--input", action="append", default=[], help="to tune on: FILE.npz or NAME=FILE.npy")


def run(options: argparse.Namespace) -> None:
    from milliner import Package, Target
    from milliner.dialects.es.graph import Graph
    from milliner.lowering.debug.clone import DEFAULT_TOLERANCE
    from milliner.package.bindings import languages_named
    from milliner.package.build import Build, Format, machine_for
    from milliner.package.ir_file import read_ir, require_c_names
    from milliner.pipeline.pipeline import cut_after_upstream
    from milliner.tools.ir_options import apply_sizes, rename_main

    name = name_after(options.file) if options.name is None else options.name
    require_identifier(name, "--name")
    bindings = languages_named(options.bindings)
    if options.tolerance is not None and not options.debug:
        raise InputError("--tolerance is for --debug")
    is_tuned = options.tune is not None or options.tuning is not None
    if options.threads and not is_tuned:
        raise InputError("--threads is for --tune and --tuning")
    if options.input and options.tune is None:
        raise InputError("--input is for --tune")
    tolerance = DEFAULT_TOLERANCE if options.tolerance is None else options.tolerance
    wanted = Format[options.format.upper().replace("-", "_")]
    platform = _PLATFORMS.get(options.platform)
    target = None if options.target is None else Target(options.target)
    folder, pipeline = options.output_dir, pipeline_for(options)
    request = request_for(options, pipeline)
    altered = pipeline if options.plugin or options.disable else None

    if is_ir(options.file):
        refuse_for_ir(options)
        program, platform = read_ir(
            options.file,
            platform,
            target,
            debug=options.debug,
            pipeline=pipeline,
            shapes=dict(options.shape),
        )
        pipeline = cut_after_upstream(pipeline)[1]
        altered = altered and pipeline
        apply_sizes(program, options)
        rename_main(program, name)
        require_c_names(program)
        lower_precision(program, request)
        if is_tuned:
            assert program.machine
            program = _tuned(program, program.machine, pipeline, name, options)
        checked = tolerance if options.debug else None
        Build(
            name,
            folder,
            wanted,
            platform,
            checked,
            pipeline=altered,
            profile=options.profile,
            weights=options.weights,
            bindings=bindings,
        ).run(program)
    else:
        package, graph = Package(), read_model(options.file, options)
        _suggest_state(graph)
        lower_precision(graph.program, request)
        if is_tuned:
            machine = machine_for(target or Target.HOST, platform or Platform.HOST)
            graph = Graph(graph.name, _tuned(graph.program, machine, pipeline, name, options))
        package.add(graph, base_name=name, target=target)
        mode = Package.Mode.DEBUG if options.debug else Package.Mode.RELEASE
        package.build(
            name,
            wanted,
            mode,
            platform or Platform.HOST,
            tolerance,
            folder,
            profile=options.profile,
            pipeline=altered,
            weights=options.weights or "embedded",
            bindings=options.bindings,
        )
    print(f"Wrote {folder / name}.hat")
    if any(each.name == "python" for each in bindings) and folder.samefile(Path()):
        print(f"Use the bindings from another folder: here, `import {name}` finds the C library.")


def _suggest_state(graph: Graph) -> None:
    from milliner.importing.selection import suggested_flags

    if flags := suggested_flags(graph.inputs, graph.outputs):
        print(f"This model seems to carry a state. To keep that in place, add {flags}")


def _tuned(
    program: Program, machine: Machine, pipeline: Pipeline, name: str, options: argparse.Namespace
) -> Program:
    from milliner.package.timing_host import default_threads
    from milliner.package.value_files import read_values
    from milliner.tuning.graph_tuner import tune_graph
    from milliner.tuning.record import Record
    from milliner.tuning.session import Session, Settings

    if machine.is_family:
        raise InputError("tuning is for one CPU, and --target names several")
    inputs = dict(pair for text in options.input for pair in read_values(text))
    if "" in inputs:
        raise InputError("--input needs the input's name, as in NAME=FILE.npy")
    file, budget = options.tuning or options.output_dir / f"{name}.tuning.json", options.tune or 0
    settings = Settings(budget, options.threads or default_threads(), bool(options.threads))
    session = Session(settings, Record(file, writable=bool(budget)))
    result = tune_graph(program, machine, pipeline, inputs, session)
    print(result.summary)
    if budget:
        print(f"Wrote {file}")
    tuned: Program = result.best
    return tuned
