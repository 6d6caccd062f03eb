"""Where a package's large constants lie: in its library, or in `NAME.weights` beside it.

That file is a header, each constant on a 64-byte boundary, and the header again. The library holds
a copy of the header, and the offset of each constant where it would have held its bytes.
"""

import hashlib
import struct
from contextlib import suppress
from itertools import starmap
from pathlib import Path

from mlir import ir

from milliner.dialects.constants import true_digest
from milliner.dialects.errors import InputError, MillinerError, UnsupportedError
from milliner.dialects.navigate import descendants
from milliner.dialects.program import Program
from milliner.dialects.spilling import pieces
from milliner.lowering.llvm.abi import ALIGNMENT
from milliner.lowering.llvm.place_constants import (
    EXTERNAL_WEIGHTS,
    constant_symbol,
    has_external_weights,
)
from milliner.package.data_object import write_data_object
from milliner.package.exports import Contents
from milliner.package.manifest import Manifest
from milliner.package.platform import System

WEIGHTS = ("embedded", "external", "auto")
CONSTANTS = "constants.o"
FORMAT_VERSION = 1
MAX_REACHABLE_BYTES = 2_000_000_000  # By the 32-bit offsets in code, or in a 32-bit process.

_MAGIC = b"MILLINER"
_HEADER = struct.Struct("<8sQQ32s8x")  # Magic, version, the file's size, a digest of its contents.
_MOST_GROWTH = 4  # Winograd's filters take so many times the room.


def place_weights(program: Program, choice: str) -> None:
    """Record one of `WEIGHTS` in the IR."""
    module, is_external = program.operation, choice == "external"
    if choice == "auto":
        size = sum(program.constants[digest].size for digest in program.digests())
        is_external = has_external_weights(module) or size * _MOST_GROWTH > MAX_REACHABLE_BYTES
    if is_external == has_external_weights(module):
        return
    if descendants(module, "llvm.func", "llvm.mlir.global"):
        raise InputError("this stage already says where its weights are: compile an earlier one")
    if is_external:
        module.attributes[EXTERNAL_WEIGHTS] = ir.UnitAttr.get()
    else:
        del module.attributes[EXTERNAL_WEIGHTS]


def require_free_name(program: Program, stem: Path) -> None:
    """Other tools use the suffix too, so such a file may be the model's own data."""
    file = stem.with_suffix(".weights")
    if not has_external_weights(program.operation) or not file.is_file():
        return
    with suppress(MillinerError):
        if "weights" in Manifest.read(stem.with_suffix(".hat")).build:
            return
    with file.open("rb") as stream:
        if not _MAGIC.startswith(stream.read(len(_MAGIC))):
            advice = "choose another name or folder"
            raise InputError(f"the build would replace this file of yours: {advice}", str(file))


def require_room(contents: Contents, system: System) -> None:
    size, most = contents.constant_bytes, MAX_REACHABLE_BYTES
    if size <= most:
        return
    if system.architecture == "arm":
        advice = "a 32-bit process maps at most {:,}: store the weights in a smaller type"
    elif not contents.weights_file:
        advice = 'a library holds at most {:,}: use --weights external, or weights="external"'
    else:
        return
    raise UnsupportedError(f"the constants take {size:,} bytes, and {advice.format(most)}")


def store_constants(contents: Contents, system: System, folder: Path) -> list[str]:
    """Write `CONSTANTS` into `folder`, with any file of weights. Returns its hidden symbols."""
    if contents.weights_file:
        symbols = _write_file(contents, folder / contents.weights_file)
        write_data_object(symbols, 8, system, folder / CONSTANTS)
        return [*symbols]
    data = {constant_symbol(digest): each.data for digest, each in contents.constants.items()}
    write_data_object(data, ALIGNMENT, system, folder / CONSTANTS)
    return [*data]


def _write_file(contents: Contents, path: Path) -> dict[str, bytes]:
    """Returns what the library must know of it, by symbol."""
    offsets, end = dict[str, int](), _HEADER.size
    for digest, data in contents.constants.items():
        offsets[digest], end = end, end + data.size + -data.size % ALIGNMENT
    identity = hashlib.sha256(" ".join(starmap(true_digest, contents.constants.items())).encode())
    header = _HEADER.pack(_MAGIC, FORMAT_VERSION, end + _HEADER.size, identity.digest())
    with path.open("wb") as file:
        file.write(header)
        for data in contents.constants.values():
            file.writelines(pieces(data))
            file.write(bytes(-data.size % ALIGNMENT))
        file.write(header)
    return {
        "milliner_weights_header": header,
        "milliner_weights_name": path.name.encode() + b"\0",
        **{constant_symbol(digest): at.to_bytes(8, "little") for digest, at in offsets.items()},
    }
