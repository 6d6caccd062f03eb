"""An object file that holds only read-only data, under hidden symbols."""

import os
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

from milliner.package import toolchain
from milliner.package.platform import System

_SECTION_TABLE = struct.Struct("<40xQ10xHH")  # In an ELF64 header: its place, stride and count.
_SECTION = struct.Struct("<4xIQ8x")  # A section's type and flags. Its place and size follow.
_READ_ONLY_DATA = 1, 2  # SHT_PROGBITS and SHF_ALLOC.


def write_data_object(
    symbols: Mapping[str, bytes | memoryview], alignment: int, system: System, path: Path
) -> None:
    """The assembler copies data several times over, so on ELF64 it gets only the symbols."""
    appends, folder = system.hat_os == "linux" and system.architecture != "arm", path.parent
    section = "__TEXT,__const" if system.is_apple else ".rodata"
    lines = ['.section .rdata,"dr"' if system.os == "windows" else f".section {section}"]
    offset = 0
    for name, data in symbols.items():
        symbol = system.mangle(name)
        if system.os != "windows":
            lines.append(f"{'.private_extern' if system.is_apple else '.hidden'} {symbol}")
        lines += [f".globl {symbol}", f".balign {alignment}"]
        if appends:
            lines.append(f".set {symbol}, . + {offset}")
            offset += len(data) + -len(data) % alignment
        else:
            (folder / f"{name}.bin").write_bytes(data)
            lines += [f"{symbol}:", f'.incbin "{name}.bin"']
    if system.hat_os == "linux":
        lines.append('.section .note.GNU-stack,"",%progbits')
    toolchain.assemble(lines, system.triple, path)
    for name in () if appends else symbols:
        (folder / f"{name}.bin").unlink()
    if appends:
        with path.open("r+b") as file:
            _point_at_end(file, offset, alignment)
            for data in symbols.values():
                file.writelines([data, bytes(-len(data) % alignment)])


def _point_at_end(file: BinaryIO, size: int, alignment: int) -> None:
    """Make the next `size` bytes that are written the contents of the empty section of data."""
    image = file.read()
    table, stride, count = _SECTION_TABLE.unpack_from(image)
    headers = range(table, table + count * stride, stride)
    (header,) = (at for at in headers if _SECTION.unpack_from(image, at) == _READ_ONLY_DATA)
    padding = -len(image) % alignment
    file.seek(header + _SECTION.size)
    file.write(struct.pack("<QQ", len(image) + padding, size))
    file.seek(0, os.SEEK_END)
    file.write(bytes(padding))
