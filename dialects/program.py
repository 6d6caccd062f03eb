"""A module and the constants that it names, which are all of a compilation's state."""

from __future__ import annotations

import io
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.attributes import decode as decode_attribute
from milliner.dialects.attributes import encode, lookup
from milliner.dialects.constants import DIGEST, ConstantStore, active_store
from milliner.dialects.context import mlir_context, setting
from milliner.dialects.errors import InputError, MillinerError, UnsupportedError
from milliner.dialects.kit import OPS, view
from milliner.dialects.limits import check_text, read_limited
from milliner.dialects.locations import describe, file_location
from milliner.dialects.machine import Machine
from milliner.dialects.navigate import descendants, operations, symbol_name
from milliner.dialects.text import decode

# A module has the first version that can say all that it does.
_FIXED_SIZES_VERSION, OPEN_SIZES_VERSION, STATE_VERSION, PIPELINES_VERSION = 1, 2, 3, 4
FORMAT_VERSION = PIPELINES_VERSION
BYTECODE_MAGIC = b"ML\xefR"
CONSTANTS_FOLDER = "constants"

_VERSION = "milliner.version"
_MACHINE = "milliner.machine"
_UNNAMED = "-"  # What MLIR calls the text that it was given.
_STRING_OR_COMMENT = re.compile(rb'("(?:[^"\\\n]++|\\.)*+"?)|//[^\r\n]*')
_WORDS = re.compile(r'"(?:[^"\\\n]++|\\.)*+"|//.*|[\w.]+')  # Strings and comments are one each.


class Program:
    """Some functions at any level. Work on one inside `with program.active()`."""

    def __init__(
        self, module: ir.Module | None = None, constants: ConstantStore | None = None
    ) -> None:
        with mlir_context():
            self.module = module or ir.Module.create()
            self.constants = constants or ConstantStore()
            if module is None:
                self.operation.attributes[_VERSION] = encode(_FIXED_SIZES_VERSION)

    @staticmethod
    def parse(text: str | bytes, folder: Path | None = None) -> Program:
        """Read and verify text or bytecode. Its large constants are looked for under `folder`."""
        text = text.removeprefix("\ufeff") if isinstance(text, str) else text
        _check_limits(text, _UNNAMED)
        with mlir_context(), reported():
            return Program._verified(_parsed(text, _UNNAMED), folder)

    @staticmethod
    def read(path: Path) -> Program:
        """Like `parse`, with locations in `path` and the constants beside it."""
        try:
            with path.open("rb") as stream:
                data = read_limited(stream, str(path))
        except OSError as error:
            raise InputError(f"cannot read it: {error.strerror}", str(path)) from None
        source: str | bytes = data
        if not data.startswith(BYTECODE_MAGIC):  # A comment may be in any encoding.
            source = decode(
                data if data.isascii() else _STRING_OR_COMMENT.sub(rb"\1", data), str(path)
            )
        _check_limits(source, str(path))
        with mlir_context(), reported(str(path)):
            module = _parsed(source, str(path))
            _relocate(module.operation, str(path))
            return Program._verified(module, path.parent)

    @staticmethod
    def _verified(module: ir.Module, folder: Path | None) -> Program:
        program = Program(module, ConstantStore(folder / CONSTANTS_FOLDER if folder else None))
        version = lookup(program.operation, _VERSION, int) or FORMAT_VERSION
        if version > FORMAT_VERSION:
            where = describe(program.operation.location)
            raise UnsupportedError(f"IR format {version} needs a newer Milliner", where)
        program.verify()
        return program

    @property
    def operation(self) -> ir.Operation:
        return self.module.operation

    @property
    def machine(self) -> Machine | None:
        with mlir_context():
            machine: Machine | None = lookup(self.operation, _MACHINE, Machine)
            return machine

    @machine.setter
    def machine(self, machine: Machine) -> None:
        with mlir_context():
            self.operation.attributes[_MACHINE] = encode(machine)

    @contextmanager
    def active(self) -> Iterator[None]:
        """Enter the MLIR context, and make this program's constants the ones in use."""
        with setting(active_store, self.constants), mlir_context():
            yield

    def functions(self) -> dict[str, ir.Operation]:
        return {
            symbol_name(child): child
            for child in operations(self.module.body)
            if child.name in ("func.func", "llvm.func")
        }

    def digests(self) -> set[str]:
        """The large constants that the IR names."""
        holders = descendants(self.operation, "es.constant", "nest.constant", "llvm.mlir.global")
        keys = ((h, DIGEST if h.name == "llvm.mlir.global" else "value") for h in holders)
        values = (holder.attributes[key] for holder, key in keys if key in holder.attributes)
        return {value.value for value in values if isinstance(value, ir.StringAttr)}

    def release_constants(self) -> None:
        """Free the large constants that newer ones have replaced."""
        if self.constants.has_grown:
            self.constants.keep_only(self.digests())

    def copy(self, only: Collection[str] | None = None) -> Program:
        """A program with the same attributes, and all the functions or `only` some."""
        made = Program()
        with made.active(), ir.InsertionPoint(made.module.body):
            for name in self.operation.attributes:
                made.operation.attributes[name] = self.operation.attributes[name]
            for child in operations(self.module.body):
                if only is None or symbol_name(child) in only:
                    emit.clone(child, {})
            made.constants.share(self.constants, made.digests())
        return made

    def merge(self, other: Program) -> None:
        """Copy in the functions of `other`, but for those whose name is already here."""
        with self.active(), ir.InsertionPoint(self.module.body):
            require_version(self.operation, version_of(other.operation))
            present = self.functions()
            for name, function in other.functions().items():
                if name not in present:
                    emit.clone(function, {})
            self.constants.share(other.constants, other.digests())

    def verify(self) -> None:
        """Run MLIR's verifier, then that of each declared op."""
        with self.active():
            with reported():
                self.operation.verify()
            for operation in descendants(self.operation, *OPS):
                with blaming(operation):
                    _verify_declared(operation)

    def text(self, *, locations: bool = False, generic: bool = False) -> str:
        with mlir_context():
            return str(
                self.operation.get_asm(enable_debug_info=locations, print_generic_op_form=generic)
            )

    def bytecode(self) -> bytes:
        with mlir_context():
            self.operation.write_bytecode(stream := io.BytesIO())
            return stream.getvalue()

    def save_constants(self, folder: Path) -> None:
        """Write the large constants where a file of IR in `folder` will find them."""
        with self.active():
            for digest in self.digests():
                data, path = self.constants[digest], folder / CONSTANTS_FOLDER / f"{digest}.bin"
                if not path.is_file() or path.stat().st_size != data.size:
                    path.parent.mkdir(exist_ok=True)
                    data.tofile(path)


def _verify_declared(operation: ir.Operation) -> None:
    typed = view(operation)
    assert typed is not None
    try:
        typed.verify()
    except Exception as error:
        if isinstance(error, MillinerError) or type(typed).__module__.startswith("milliner."):
            raise
        raise InputError(f"its verifier raised {type(error).__name__}: {error}") from error


def require_version(module: ir.Operation, version: int) -> None:
    """So that a release from before that version refuses it, and says why."""
    if version > version_of(module):
        module.attributes[_VERSION] = encode(version)


def version_of(module: ir.Operation) -> int:
    """0 for a module that Milliner has not written."""
    return lookup(module, _VERSION, int) or 0


def machine_of(operation: ir.Operation) -> Machine:
    """The processor that the module around `operation` is compiled for."""
    while operation.name != "builtin.module":
        operation = operation.parent
    attributes = operation.attributes
    return _decoded_machine(attributes[_MACHINE]) if _MACHINE in attributes else Machine()


@cache
def _decoded_machine(attribute: ir.Attribute) -> Machine:
    machine: Machine = decode_attribute(attribute, Machine)
    return machine


class blaming:
    """Put an operation's name and location on an error that has none.

    Each visit of a rule enters one, and a class does so in a third of a generator's time.
    """

    def __init__(self, operation: ir.Operation) -> None:
        self._name, self._location = operation.name, operation.location

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if isinstance(error, MillinerError) and not error.where:
            error.message = f"'{self._name}': {error.message}"
            error.args = (error.message,)
            error.locate(describe(self._location))


@contextmanager
def reported(file: str = "") -> Iterator[None]:
    """Turn MLIR's diagnostics into an `InputError`."""
    try:
        yield
    except ir.MLIRError as error:
        if not error.error_diagnostics:
            raise InputError(str(error), file) from None
        first = error.error_diagnostics[0]
        where = describe(first.location) or file
        if file and where.startswith(f"{_UNNAMED}:"):
            where = file + where.removeprefix(_UNNAMED)
        raise InputError(first.message, where) from None


def _parsed(source: str | bytes, file: str) -> ir.Module:
    """The parser gives up in silence at a declared op whose name is not in quotes."""
    try:
        return ir.Module.parse(source)
    except ir.MLIRError as error:
        if error.error_diagnostics or not isinstance(source, str):
            raise
        bare = next((x for x in _WORDS.finditer(source) if x[0] in OPS), None)
        if bare is None:
            raise
        lines = source[: bare.start()].split("\n")
        where = f"{file}:{len(lines)}:{len(lines[-1]) + 1}"
        example = f'"{bare[0]}"(%operand) {{name = 1}} : (type) -> type'
        raise InputError(f"write this op in the generic form, {example}", where) from None


def _relocate(module: ir.Operation, file: str) -> None:
    """MLIR can read a file itself, but not a pipe twice, nor one whose name is not UTF-8."""
    for operation in descendants(module):
        if (at := operation.location).is_a_file() and at.filename == _UNNAMED:
            operation.location = file_location(file, at.start_line, at.start_col)


def _check_limits(source: str | bytes, file: str) -> None:
    if isinstance(source, str):
        check_text(source, file)
    elif not source.startswith(BYTECODE_MAGIC):
        check_text(source.decode(errors="replace"), file)
