"""The arguments of a call, from the command line."""

import argparse
import math
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from milliner.dialects.errors import InputError
from milliner.dialects.size import length_at
from milliner.package.array_layout import laid_out
from milliner.package.call import NativeFunction
from milliner.package.loader import Library, load
from milliner.package.manifest import Argument, Signature
from milliner.package.value_files import read_values
from milliner.tools.options import named_size, positive, unique


def declare_call(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("package", type=Path, metavar="PACKAGE.hat")
    add(
        "inputs",
        nargs="*",
        metavar="INPUT",
        help="FILE.npz, FILE.npy, NAME=FILE.npy or NAME=NUMBER",
    )
    add("-f", "--function", help="its full name or base name")
    add(
        "--dim",
        action="append",
        default=[],
        type=named_size,
        metavar="NAME=SIZE",
        help="a run-time size that no input gives",
    )
    add("--threads", type=positive, help="default: the cores that this process may use")


def open_library(options: argparse.Namespace) -> Library:
    library = load(options.package)
    if options.threads:
        library.set_num_threads(options.threads)
    return library


def chosen_functions(library: Library, options: argparse.Namespace) -> list[NativeFunction]:
    try:
        return [library[name] for name in ([options.function] if options.function else library)]
    except KeyError as error:
        raise InputError(error.args[0], str(options.package)) from None


def call_arguments(
    signature: Signature,
    options: argparse.Namespace,
    make: Callable[[Argument, Sequence[int]], Any] | None = None,
) -> dict[str, Any]:
    """What to call with, by C name. `make` supplies what the command line does not.

    Without it, each input must be given, and what is written starts as zeros.
    """
    wanted = _wanted(signature)
    given = _given(wanted, options.inputs)
    if unknown := given.keys() - {each.name for each in wanted}:
        names = ", ".join(each.source_name for each in wanted)
        raise InputError(f"it has no input '{min(unknown)}'; it takes {names}", signature.name)
    asked = unique(options.dim, "--dim")
    found = sizes_from(wanted, given)
    if signature.is_graph:
        sizes = asked | found
        if clash := next((name for name in asked if asked[name] != sizes[name]), None):
            message = f"--dim makes {clash} {asked[clash]}, but the inputs make it {sizes[clash]}"
            raise InputError(message, signature.name)
    else:  # A nest's sizes are arguments like any other.
        sizes = given = found | asked | given
    values = {}

    def is_size(argument: Argument) -> bool:
        return not argument.is_array and argument.name in _named_sizes(wanted)

    for each in wanted:
        if each.name in given:
            values[each.name] = laid_out(each, given[each.name])
        elif make is None and each.usage == "input" and not is_size(each):
            raise InputError(f"the input {each} is missing: add {each.source_name}=FILE.npy")
    formulas = () if signature.is_graph else {*_named_sizes(wanted)} - {x.name for x in wanted}
    if lacking := [
        size for size in _named_sizes(wanted) if size not in sizes and size not in formulas
    ]:
        flags = " ".join(f"--dim {shlex.quote(f'{size}=SIZE')}" for size in lacking)
        raise InputError(f"give the sizes that no input does, with {flags}", signature.name)
    for each in wanted:
        if each.name not in values:
            shape = [length_at(size, sizes) for size in each.shape]
            if math.prod(filter(None, shape)) * each.dtype.itemsize > sys.maxsize:
                raise InputError(f"'{each.source_name}' would be too large, with the shape {shape}")
            values[each.name] = laid_out(
                each, make(each, shape) if make else np.zeros(shape, each.dtype)
            )
    return {each.name: values[each.name] for each in wanted}


def call_sizes(
    signature: Signature, arguments: Mapping[str, Any], options: argparse.Namespace
) -> dict[str, int]:
    return dict(options.dim) | sizes_from(signature.arguments, arguments)


def sizes_from(arguments: Sequence[Argument], values: Mapping[str, Any]) -> dict[str, int]:
    """Each named size, as the first array that has it gives it."""
    sizes: dict[str, int] = {}
    for each in (each for each in arguments if each.name in values):
        for size, length in zip(each.shape, np.shape(values[each.name]), strict=False):
            if isinstance(size, str):
                sizes.setdefault(size, length)
    return sizes


def _wanted(signature: Signature) -> list[Argument]:
    if not signature.is_graph:
        return list(signature.arguments)
    return [each for each in signature.arguments if each.usage == "input" and each.is_array]


def _named_sizes(arguments: Sequence[Argument]) -> list[str]:
    return [*dict.fromkeys(x for each in arguments for x in each.shape if isinstance(x, str))]


def _given(wanted: Sequence[Argument], inputs: Sequence[str]) -> dict[str, Any]:
    """Values without a name go, in order, to the arrays that no other value names."""
    c_names = {each.source_name: each.name for each in wanted}
    values = [pair for text in inputs for pair in read_values(text)]
    given = {c_names.get(name, name): value for name, value in values if name}
    unnamed = [value for name, value in values if not name]
    free = [each.name for each in wanted if each.is_array and each.name not in given]
    if len(unnamed) > len(free) or len(given) + len(unnamed) < len(values):
        raise InputError("too many inputs were given, or one was given twice")
    return given | dict(zip(free, unnamed, strict=False))
