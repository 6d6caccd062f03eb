"""Generate the ES functions of C, C++ and Python from operators' prototypes."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from milliner import generator
from milliner.dialects.errors import InputError

if TYPE_CHECKING:
    from milliner.dialects.es.prototypes.reader import Headers

_BUILT_IN_MODULE = "builtin"


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    repeated: dict[str, Any] = {"action": "append", "default": []}
    add(
        "headers",
        nargs="*",
        type=Path,
        metavar="HEADER",
        help="a file of REG_OP blocks, a folder of them, or a plugin (default: the built-ins)",
    )
    add("--module", metavar="NAME", help="the files are named after es_NAME")
    add("-o", "--output-dir", type=Path, metavar="DIR")
    add("-I", dest="search", **repeated, type=Path, metavar="DIR", help="look here for includes")
    add("--exclude", **repeated, metavar="NAME,...", help="leave operators out")
    add("--depfile", type=Path, metavar="TARGET.d", help="list what was read, as a rule for make")
    add("--cmake-dir", action="store_true", help="print where generate_es_package.cmake is")


def run(options: argparse.Namespace) -> None:
    if options.cmake_dir:
        print(Path(generator.__file__).with_name("cmake"))
        return
    module = _BUILT_IN_MODULE if options.module is None and not options.headers else options.module
    if module is None or options.output_dir is None:
        raise InputError("say what to write, with --module NAME and -o DIR")
    if not re.fullmatch(r"\w+", module, re.ASCII):
        raise InputError(f"--module takes ASCII letters, digits and underscores, not {module!r}")
    if options.depfile and not (options.depfile.suffix and options.depfile.parent.is_dir()):
        raise InputError("--depfile takes TARGET.d, in a folder that exists", str(options.depfile))

    from milliner.generator.output import write_module
    from milliner.generator.render import module_files

    excluded = {name.strip() for names in options.exclude for name in names.split(",")} - {""}
    found = _read(options, excluded)
    for name in sorted(excluded - {each.name for each in found.prototypes}):
        found.warnings.append(("milliner", f"--exclude names '{name}', which is no operator"))
    if not found.prototypes:
        found.warnings.append(("milliner", "these files declare no operator"))
    for where, message in found.warnings:
        print(f"{where}: warning: {message}", file=sys.stderr)
    kept = sorted((x for x in found.prototypes if x.name not in excluded), key=lambda x: x.name)
    write_module(module_files(kept, module), options.output_dir, module)
    if options.depfile:
        target = options.depfile.with_suffix("")
        witness = options.output_dir / "src" / "builder.h"  # It is missing if the output is.
        rule = f"{_for_make([target])}: {_for_make([*found.files, witness])}\n"
        options.depfile.write_text(rule, "utf-8", "surrogateescape")
    print(f"Wrote {len(kept)} operator{'s' * (len(kept) != 1)} to {options.output_dir}")


def _read(options: argparse.Namespace, excluded: set[str]) -> Headers:
    from milliner.dialects.es.catalogue import built_in_prototypes
    from milliner.dialects.es.prototypes.reader import Headers, read_headers, require_distinct
    from milliner.pipeline.plugins import Plugin

    if not options.headers:
        return Headers(built_in_prototypes())
    plugins = list(dict.fromkeys(path for path in options.headers if path.suffix.lower() == ".py"))
    headers = [path for path in options.headers if path not in plugins]
    found = read_headers(headers, options.search, excluded)
    found.files += plugins
    found.prototypes += (x.prototype for path in plugins for x in Plugin.read(path).operators)
    require_distinct(each for each in found.prototypes if each.name not in excluded)
    return found


def _for_make(paths: Iterable[Path]) -> str:
    escaped = (re.sub(r"[ #]", r"\\\g<0>", str(path.absolute())) for path in paths)
    return " ".join(escaped).replace("$", "$$")
