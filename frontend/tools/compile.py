"""Compile an ONNX model, or IR of any stage, to a package."""

import argparse
import re
from pathlib import Path
from typing import Any

from milliner.dialects.errors import InputError
from milliner.package.names import require_identifier, to_identifier
from milliner.package.platform import Platform
from milliner.tools.options import named_size, unique

_FORMATS = ("hat-dynamic", "hat-static", "mlir")
_PLATFORMS = {each.name.lower().replace("_", "-"): each for each in Platform}
_TOLERANCE = 1e-5


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a .onnx or .mlir file")
    add("-o", "--output-dir", type=Path, default=Path(), metavar="DIR", help="default: here")
    add("--name", help="of the package, and of a model's function (default: the file's stem)")
    repeated: dict[str, Any] = {"action": "append", "default": []}
    add(
        "--shape", **repeated, type=_named_shape, metavar="INPUT=1x128", help="fix an input's shape"
    )
    add(
        "--dim", **repeated, type=named_size, metavar="NAME=SIZE", help="fix a size that has a name"
    )
    add("--format", choices=_FORMATS, default=_FORMATS[0], help="mlir also writes every stage")
    add("--platform", choices=_PLATFORMS, type=lambda text: text.lower().replace("_", "-"))
    add("--target", metavar="CPU", help="such as x86-64-v3, znver3 or 'Raspberry Pi 4B'")
    add("--debug", action="store_true", help="check each call against the unoptimised version")
    add("--profile", action="store_true", help="let `milliner bench` time each kernel")
    add("--tolerance", type=float, help=f"for --debug (default: {_TOLERANCE})")


def _named_shape(text: str) -> tuple[str, tuple[int, ...]]:
    if not (match := re.fullmatch(r"(.+)=(\d+(?:[x,]\d+)*)?", text)):
        raise argparse.ArgumentTypeError(f"expected a form such as input=1x128, not {text!r}")
    return match[1], tuple(int(size) for size in re.findall(r"\d+", match[2] or ""))


def run(options: argparse.Namespace) -> None:
    from milliner import Package, Target, from_onnx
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
    folder = options.output_dir

    if options.file.suffix == ".mlir":
        if options.shape or options.dim:
            raise InputError("--shape and --dim are for ONNX models; IR has its shapes already")
        program, platform = read_ir(options.file, platform, target, debug=options.debug)
        checked = tolerance if options.debug else None
        Build(name, folder, wanted, platform, checked, profile=options.profile).run(program)
    else:
        package = Package()
        shapes, dims = unique(options.shape, "--shape"), unique(options.dim, "--dim")
        package.add(from_onnx(options.file, shapes, dims), base_name=name, target=target)
        mode = Package.Mode.DEBUG if options.debug else Package.Mode.RELEASE
        package.build(
            name,
            wanted,
            mode,
            platform or Platform.HOST,
            tolerance,
            folder,
            profile=options.profile,
        )
    print(f"Wrote {folder / name}.hat")
