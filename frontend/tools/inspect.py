"""List a package's functions, memory and target, or draw a model's graph."""

import argparse
from pathlib import Path

from milliner.dialects.size import from_text, symbols_in
from milliner.package.manifest import Manifest, Signature
from milliner.tools import drawing


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "package", type=Path, metavar="FILE", help="a .hat file, or a model with --graph"
    )
    drawing.declare(parser)


def run(options: argparse.Namespace) -> None:
    if options.graph:
        drawing.run(options.package, options)
        return
    drawing.refuse_options(options)
    manifest = Manifest.read(options.package)
    library, build = manifest.library, manifest.build
    size = _size(library.stat().st_size) if library.is_file() else "missing"
    tolerance = build.get("debug_tolerance")
    facts = {
        "library": f"{library.name} ({size})",
        "constants": "constant_bytes" in build and _size(build["constant_bytes"]),
        "target": f"{manifest.os} on {manifest.architecture}",
        "tuned for": build.get("cpu"),
        "needs": " ".join(manifest.extensions),
        "mode": tolerance is not None and f"debug, with tolerance {tolerance:g}",
        "compiler": manifest.compiler,
        "version": manifest.description.get("version"),
        "author": manifest.description.get("author"),
        "license": manifest.description.get("license_url"),
    }
    for label, fact in facts.items():
        if fact:
            print(f"{label:<10} {fact}")
    aliases: dict[str, str] = {}
    for function in manifest.functions:
        _describe(function, aliases.setdefault(function.base_name, function.name) == function.name)


def _describe(function: Signature, has_alias: bool) -> None:
    alias = f" (also {function.base_name})" if has_alias and function.base_name else ""
    print(f"\n{'graph' if function.is_graph else 'function'} {function.name}{alias}")
    formulas = function.own.get("sizes", {})
    for argument in function.arguments:
        if argument.name not in formulas:
            note = ", allocated by the library" * (argument.pointers > 1)
            print(f"  {argument.usage:<12} {argument}{note}")
        elif argument.usage == "input":
            (size,) = symbols_in(from_text(formulas[argument.name]))
            limit = "or more" if size.high is None else f"to {size.high}"
            print(f"  {'size':<12} {size.name}: {size.low} {limit}")
    if function.scratch_bytes < 0:
        print(f"  {'scratch':<12} grows with the sizes")
    elif function.scratch_bytes:
        most = "at most " * bool(formulas)
        print(f"  {'scratch':<12} {most}{_size(function.scratch_bytes)} with one thread")


def _size(count: int) -> str:
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count} bytes"
