"""The arguments of a call, from the command line."""

import argparse
import ast
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from milliner.dialects.errors import InputError
from milliner.package.call import NativeFunction
from milliner.package.loader import Library, load
from milliner.package.manifest import Argument, Signature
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


def chosen_functions(options: argparse.Namespace) -> list[NativeFunction]:
    library: Library = load(options.package)
    if options.threads:
        library.set_num_threads(options.threads)
    try:
        return [library[name] for name in ([options.function] if options.function else library)]
    except KeyError as error:
        raise InputError(error.args[0], str(options.package)) from None


def call_arguments(
    signature: Signature,
    options: argparse.Namespace,
    make: Callable[[Argument, Sequence[int]], Any],
) -> dict[str, Any]:
    """What to call with, by C name. `make` supplies what the command line does not."""
    wanted = [a for a in signature.arguments if a.usage == "input" or not signature.is_graph]
    given = _given(wanted, options.inputs)
    if unknown := given.keys() - {each.name for each in wanted}:
        names = ", ".join(each.source_name for each in wanted)
        raise InputError(f"it has no input '{min(unknown)}'; it takes {names}", signature.name)
    given = {**unique(options.dim, "--dim"), **given}
    for each in wanted:
        if each.name in given:
            found = zip(each.shape, np.shape(given[each.name]), strict=False)
            given = {**{size: n for size, n in found if isinstance(size, str)}, **given}
            given[each.name] = laid_out(each, given[each.name])
    for each in wanted:
        if open_sizes := [s for s in each.shape if isinstance(s, str) and s not in given]:
            raise InputError(f"give a size with --dim {open_sizes[0]}=SIZE", signature.name)
    for each in wanted:
        if each.name not in given:
            shape = [size if isinstance(size, int) else int(given[size]) for size in each.shape]
            given[each.name] = laid_out(each, make(each, shape))
    return {each.name: given[each.name] for each in wanted}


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


def read_values(text: str) -> Iterator[tuple[str, Any]]:
    name, _, source = ("", "", text) if Path(text).exists() else text.partition("=")
    name, source = (name, source) if source else ("", text)
    try:
        if name and not source.endswith((".npy", ".npz")) and not Path(source).exists():
            yield name, np.array(ast.literal_eval(source))
        elif isinstance(loaded := np.load(source, allow_pickle=False), np.ndarray):
            yield name, loaded
        else:
            yield from loaded.items()
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", source) from None
    except (ValueError, SyntaxError, EOFError, zipfile.BadZipFile):
        raise InputError("expected a whole .npy or .npz file, or NAME=NUMBER", text) from None


def laid_out(argument: Argument, value: Any) -> Any:
    """A file has no say in an array's strides, and a number none in its type."""
    array: NDArray[Any] = np.asarray(value)
    if argument.pointers == 0:
        return array[()]
    if array.ndim == 0 and np.can_cast(array.dtype, argument.dtype, "same_kind"):
        return array.astype(argument.dtype)
    if argument.strides is None or array.ndim != len(argument.strides) or not array.size:
        return np.array(array, order="F" if argument.column_major else "C")
    reaches = [(n - 1) * step for n, step in zip(array.shape, argument.strides, strict=True)]
    storage = np.zeros(1 + sum(map(abs, reaches)), array.dtype)
    first = -sum(reach for reach in reaches if reach < 0)
    strides = [step * array.itemsize for step in argument.strides]
    copy = np.lib.stride_tricks.as_strided(storage[first:], array.shape, strides)
    copy[...] = array
    return copy
