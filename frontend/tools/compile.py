"""Compile an ONNX model, or IR of any stage, to a package."""

import argparse
from pathlib import Path

from milliner.dialects.errors import InputError
from milliner.package.names import require_identifier, to_identifier
from milliner.package.platform import Platform
from milliner.tools.models import declare_model, pipeline_for, read_onnx, refuse_sizes

_FORMATS = ("hat-dynamic", "hat-static", "mlir")
_PLATFORMS = {each.name.lower().replace("_", "-"): each for each in Platform}
_TOLERANCE = 1e-5


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a .onnx or .mlir file")
    add("-o", "--output-dir", type=Path, default=Path(), metavar="DIR", help="default: here")
    add("--name", help="of the package, and of a model's function (default: the file's stem)")
    declare_model(parser)
    add("--format", choices=_FORMATS, default=_FORMATS[0], help="mlir also writes every stage")
    add("--platform", choices=_PLATFORMS, type=lambda text: text.lower().replace("_", "-"))
    add("--target", metavar="CPU", help="such as x86-64-v3, znver3 or 'Raspberry Pi 4B'")
    add("--debug", action="store_true", help="check each call against the unoptimised version")
    add("--profile", action="store_true", help="let `milliner bench` time each kernel")
    add("--tolerance", type=float, help=f"for --debug (default: {_TOLERANCE})")


def run(options: argparse.Namespace) -> None:
    from milliner import Package, Target
    from milliner.package.build import Build, Format
    from milliner.package.ir_file import read_ir

    name = to_identifier(options.file.stem) if options.name is None else options.name
    require_identifier(name, "--name")
    if options.tolerance is not None and not options.debug:
        raise InputError("--tolerance is for --debug")
    tolerance = _TOLERANCE if options.tolerance is None else options.tolerance
    wanted = Format[options.format.upper().replace("-", "_")]
    platform = _PLATFORMS.get(options.platform)
    target = None if options.target is None else Target(options.target)
    folder, pipeline = options.output_dir, pipeline_for(options)

    if options.file.suffix == ".mlir":
        refuse_sizes(options)
        program, platform = read_ir(options.file, platform, target, debug=options.debug)
        checked = tolerance if options.debug else None
        Build(
            name, folder, wanted, platform, checked, pipeline=pipeline, profile=options.profile
        ).run(program)
    else:
        package = Package()
        package.add(read_onnx(options.file, options), base_name=name, target=target)
        mode = Package.Mode.DEBUG if options.debug else Package.Mode.RELEASE
        package.build(
            name,
            wanted,
            mode,
            platform or Platform.HOST,
            tolerance,
            folder,
            profile=options.profile,
            pipeline=pipeline,
        )
    print(f"Wrote {folder / name}.hat")
