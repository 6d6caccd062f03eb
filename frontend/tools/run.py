"""Call a function of a package on .npy or .npz files."""

import argparse
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from milliner.dialects.errors import InputError
from milliner.tools.call_inputs import (
    call_arguments,
    call_sizes,
    chosen_functions,
    declare_call,
    open_library,
)
from milliner.tools.states import with_state


def declare(parser: argparse.ArgumentParser) -> None:
    declare_call(parser)
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="a .npz file, or a .npy for one result"
    )


def run(options: argparse.Namespace) -> None:
    function, *others = chosen_functions(open_library(options), options)
    if others:
        names = ", ".join(each.name for each in (function, *others))
        raise InputError(f"choose a function with --function: {names}", str(options.package))
    signature = function.signature
    written = [each for each in signature.arguments if each.written]
    if signature.is_graph:  # A result's shape holds the sizes that the data decides.
        written = [each for each in written if each.is_array]
    suffixes = (".npz", ".npy") if len(written) == 1 else (".npz",)
    if options.output and options.output.suffix.lower() not in suffixes:
        raise InputError(
            "results go in a .npz file, or in a .npy if there is one", str(options.output)
        )

    arguments = call_arguments(signature, options)
    returned = with_state(function, call_sizes(signature, arguments, options))(**arguments)
    if signature.is_graph:
        values = returned if isinstance(returned, tuple) else (returned,)
    else:
        values = tuple(arguments[each.name] for each in written)
        if returned is not None:
            print(returned)
    results = {each.source_name: value for each, value in zip(written, values, strict=True)}
    if options.output:
        _save(results, options.output)
    for name, array in results.items():
        print(f"{name}: {array.dtype}{list(array.shape)}")
        if not options.output:
            print(array)


def _save(results: Mapping[str, Any], file: Path) -> None:
    if file.suffix.lower() == ".npy":
        with file.open("wb") as stream:  # Given a name, NumPy would add to ".NPY".
            np.save(stream, *results.values())
        return
    with zipfile.ZipFile(file, "w") as archive:  # numpy.savez refuses some names, such as "file".
        for name, array in results.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
