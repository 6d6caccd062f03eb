"""Arrays and numbers, as a command line names them."""

import ast
import os
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from milliner.dialects.errors import InputError


def read_values(text: str) -> Iterator[tuple[str, Any]]:
    name, _, source = ("", "", text) if os.access(text, os.F_OK) else text.partition("=")
    name, source = (name, source) if source else ("", text)
    is_file = source.lower().endswith((".npy", ".npz")) or os.access(source, os.F_OK)
    if not name or is_file:
        yield from ((key or name, array) for key, array in read_arrays(source))
        return
    try:
        yield name, np.array(ast.literal_eval(source))
    except (ValueError, SyntaxError):
        raise InputError("expected a whole .npy or .npz file, or NAME=NUMBER", text) from None


def read_arrays(file: str) -> Iterator[tuple[str, NDArray[Any]]]:
    """Those of a .npz file by name, or that of a .npy file with an empty name."""
    try:
        if isinstance(loaded := np.load(file, allow_pickle=False), np.ndarray):
            yield "", _native(loaded)
        else:
            yield from ((key, _native(np.asarray(each))) for key, each in loaded.items())
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror or error}", file) from None
    except (ValueError, SyntaxError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        if "Object arrays" in str(error) or _is_pickle(Path(file)):
            message = "it holds pickled Python objects: save an array of numbers with numpy.save"
            raise InputError(message, file) from None
        raise InputError("expected a whole .npy or .npz file", file) from None


def _is_pickle(file: Path) -> bool:
    """NumPy calls any file that it does not know a pickle."""
    with file.open("rb") as stream:
        return stream.read(1) == b"\x80"


def _native(array: NDArray[Any]) -> NDArray[Any]:
    """The format has no name for bfloat16, so NumPy saves that as two raw bytes."""
    if array.dtype == "V2":
        array = array.view(ml_dtypes.bfloat16)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
