"""Compile an ONNX model, or IR of any stage, to a package."""

import argparse
from pathlib import Path


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path)
    parser.add_argument("-o", "--output-dir", type=Path, default=Path())
    parser.add_argument("--name")
    parser.add_argument("--shape", action="append", default=[])
    parser.add_argument("--dim", action="append", default=[])


def run(options: argparse.Namespace) -> None:
    from milliner import Package, Target, from_onnx
    from milliner.package.names import to_identifier

    name = options.name or to_identifier(options.file.stem)
    shapes = {
        k: [int(n) for n in v.split("x")] for k, _, v in (s.rpartition("=") for s in options.shape)
    }
    dims = {k: int(v) for k, _, v in (s.rpartition("=") for s in options.dim)}
    if options.file.suffix == ".mlir":
        from milliner.dialects.program import Program
        from milliner.package.build import Build

        program = Program.read(options.file)
        program.machine = program.machine or Target.HOST.machine
        Build(name, options.output_dir, Package.Format.HAT_DYNAMIC, Package.Platform.HOST).run(
            program
        )
        return
    package = Package()
    package.add(from_onnx(options.file, shapes, dims), base_name=name)
    package.build(name, Package.Format.HAT_DYNAMIC, output_dir=options.output_dir)
