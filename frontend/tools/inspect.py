"""List a package's functions, memory and target, or draw a model's graph."""

import argparse
from pathlib import Path
from typing import Any

from milliner.dialects.size import from_text, symbols_in
from milliner.package.manifest import Manifest, Signature, dtype_named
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
    tolerance = build.get("debug_tolerance")
    facts = {
        "library": _file(library),
        "weights": "weights" in build and _file(options.package.parent / build["weights"]),
        "constants": "constant_bytes" in build and _size(build["constant_bytes"]),
        "target": f"{manifest.os} on {manifest.architecture}",
        "tuned for": ", ".join(build.get("versions", ())) or build.get("cpu"),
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
    if state := function.own.get("state"):
        _describe_state(state)
    for argument in function.arguments[bool(state) :]:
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


def _describe_state(state: dict[str, Any]) -> None:
    """A decoder has dozens of parts, so those that are alike share a line."""
    sizes = ", ".join(str(from_text(size)) for size in state["sizes"])
    print(f"  {'state':<12} {from_text(state['bytes'])} bytes, from new_state({sizes})")
    alike: dict[str, list[str]] = {}
    for part in state["parts"]:
        shape = ", ".join(str(from_text(str(size))) for size in part["shape"])
        growth = f", grows along axis {part['axis']}" if "axis" in part else ""
        alike.setdefault(f"{dtype_named(part['type'])}[{shape}]{growth}", []).append(part["name"])
    for kind, (first, *others) in alike.items():
        print(f"  {'':<12} {first}" + f" and {len(others)} more" * bool(others) + f": {kind}")
    if "length" in state:
        before, after = (from_text(state[key]) for key in ("length", "next_length"))
        print(f"  {'':<12} a call takes its length from {before} to {after}")


def _file(path: Path) -> str:
    return f"{path.name} ({_size(path.stat().st_size) if path.is_file() else 'missing'})"


def _size(count: int) -> str:
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count} bytes"
