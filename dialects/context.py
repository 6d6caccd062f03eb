"""The MLIR context, with `es`, `nest` and plugins' dialects registered from their declarations."""

import dataclasses
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from typing import Any

from mlir import ir
from mlir.dialects import irdl
from mlir.dialects._ods_common import _cext

from milliner.dialects.errors import InputError
from milliner.dialects.kit import OPS, UNREGISTERED, Field, Kind, Op

DIALECT_TYPES = {"es": ("function", "unknown"), "nest": ("loop", "space")}

_lock = threading.RLock()


@contextmanager
def mlir_context() -> Iterator[ir.Context]:
    """Enter the context that all programs share. One thread works in it at a time."""
    with _lock, _create_context() as context, ir.Location.unknown():
        while UNREGISTERED:
            _register(UNREGISTERED.pop(0))
        yield context


@contextmanager
def allowing_unregistered(is_allowed: bool) -> Iterator[None]:
    """Let the ops, types and attributes of unknown dialects be parsed and verified in a block."""
    with mlir_context() as context:
        context.allow_unregistered_dialects, outer = is_allowed, context.allow_unregistered_dialects
        try:
            yield
        finally:
            context.allow_unregistered_dialects = outer


@cache
def _create_context() -> ir.Context:
    # Until the bindings find a module named after a dialect, they look again at each of its ops.
    _cext.globals.append_dialect_search_prefix("milliner.dialects")
    context = ir.Context()
    context.enable_multithreading(False)
    with context, ir.Location.unknown():
        for dialect in DIALECT_TYPES:
            import_module(f"milliner.dialects.{dialect}.ops")
            irdl.load_dialects(ir.Module.parse(_dialect_text(dialect, _ops_of(dialect))))
    return context


def _register(cls: type[Op]) -> None:
    """A dialect can gain ops after it is loaded."""
    dialect = cls.NAME.partition(".")[0]
    try:
        if dialect in upstream_dialects():
            raise InputError(f"'{dialect}' is one of MLIR's dialects: choose another name")
        irdl.load_dialects(ir.Module.parse(_dialect_text(dialect, [cls])))
    except (InputError, ir.MLIRError):
        del OPS[cls.NAME]
        raise


def declared_dialects() -> list[str]:
    """Milliner's, and then plugins'."""
    with mlir_context():
        return list(dict.fromkeys([*DIALECT_TYPES, *(name.partition(".")[0] for name in OPS)]))


@cache
def upstream_dialects() -> list[str]:
    """The bindings cannot list their dialects, but the parser does when it meets an unknown one."""
    with ir.Context():
        try:
            ir.Module.parse("no.op")
        except ir.MLIRError as error:
            listed = error.error_diagnostics[0].notes[0].message
    return re.findall(r"\w+", listed.partition(":")[2].partition(";")[0])


def irdl_text() -> str:
    """The declared dialects in IRDL, which checks counts; `Op.verify` checks the rest."""
    return "".join(_dialect_text(dialect, _ops_of(dialect)) for dialect in declared_dialects())


def _ops_of(dialect: str) -> list[type[Op]]:
    return [cls for name, cls in OPS.items() if name.startswith(f"{dialect}.")]


def _dialect_text(dialect: str, ops: Iterable[type[Op]]) -> str:
    lines = [f"irdl.dialect @{dialect} {{"]
    lines += (f"  irdl.type @{name}" for name in DIALECT_TYPES.get(dialect, ()))
    for cls in ops:
        lines.append(f"  irdl.operation @{cls.NAME.partition('.')[2]} {{")
        lines += [*(f"    {line}" for line in _constraints(cls)), "  }"]
    return "\n".join([*lines, "}", ""])


def _constraints(cls: type[Op]) -> Iterator[str]:
    def ports(fields: Sequence[Field]) -> str:
        return ", ".join(f"{field.name}: {field.arity} %{field.name}" for field in fields)

    operands = cls.fields(Kind.OPERAND, Kind.PACKED)
    results = cls.fields(Kind.RESULT)
    required = [f for f in cls.fields(Kind.ATTRIBUTE) if f.default is dataclasses.MISSING]
    regions = cls.fields(Kind.REGION)
    yield from (f"%{field.name} = irdl.any" for field in (*operands, *results, *required))
    yield from (f"%{field.name} = irdl.region with size 1" for field in regions)
    if operands:
        yield f"irdl.operands({ports(operands)})"
    if results:
        yield f"irdl.results({ports(results)})"
    if required:
        yield "irdl.attributes {" + ", ".join(f'"{f.name}" = %{f.name}' for f in required) + "}"
    if regions:
        yield "irdl.regions(" + ", ".join(f"{f.name}: %{f.name}" for f in regions) + ")"


@contextmanager
def setting(variable: ContextVar[Any], value: object) -> Iterator[None]:
    """Give a context variable a value for the length of a block."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
