"""Where a package's large constants lie: in its library, or in `NAME.weights` beside it.

That file is a header, each constant on a 64-byte boundary, and the header again. The library holds
a copy of the header, and the offset of each constant where it would have held its bytes.
"""

import hashlib
import struct
from collections.abc import Mapping
from itertools import starmap
from pathlib import Path

from milliner.dialects.constants import true_digest
from milliner.dialects.errors import UnsupportedError
from milliner.dialects.spilling import pieces
from milliner.lowering.llvm.abi import ALIGNMENT
from milliner.lowering.llvm.place_constants import constant_symbol
from milliner.package import toolchain
from milliner.package.exports import Contents
from milliner.package.platform import System

CONSTANTS = "constants.o"
FORMAT_VERSION = 1
MAX_REACHABLE_BYTES = 2_000_000_000  # By the 32-bit offsets in code, or in a 32-bit process.

_MAGIC = b"MILLINER"
_HEADER = struct.Struct("<8sQQ32s8x")  # Magic, version, the file's size, a digest of its contents.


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
        _assemble(symbols, 8, system, folder)
        return [*symbols]
    data = {constant_symbol(digest): each.data for digest, each in contents.constants.items()}
    _assemble(data, ALIGNMENT, system, folder)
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


def _assemble(
    symbols: Mapping[str, bytes | memoryview], alignment: int, system: System, folder: Path
) -> None:
    """LLVM copies files far faster than it reads IR."""
    section = "__TEXT,__const" if system.is_apple else ".rodata"
    lines = ['.section .rdata,"dr"' if system.os == "windows" else f".section {section}"]
    for name, data in symbols.items():
        (folder / f"{name}.bin").write_bytes(data)
        symbol = system.mangle(name)
        if system.os != "windows":
            lines.append(f"{'.private_extern' if system.is_apple else '.hidden'} {symbol}")
        lines += [f".globl {symbol}", f".balign {alignment}", f"{symbol}:", f'.incbin "{name}.bin"']
    if system.hat_os == "linux":
        lines.append('.section .note.GNU-stack,"",%progbits')
    (folder / "constants.s").write_text("\n".join(lines) + "\n")
    options = (f"-triple={system.triple}", "-filetype=obj", "constants.s", "-o", CONSTANTS)
    toolchain.llvm("llvm-mc", *options, folder=folder)
    for name in symbols:
        (folder / f"{name}.bin").unlink()
