"""The MLIR context, with `es` and `nest` registered from their declarations."""

import dataclasses
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from typing import Any

from mlir import ir
from mlir.dialects import irdl
from mlir.dialects._ods_common import _cext

from milliner.dialects.kit import OPS, Field, Kind, Op

DIALECT_TYPES = {"es": ("function", "unknown"), "nest": ("loop", "space")}

_lock = threading.RLock()


@contextmanager
def mlir_context() -> Iterator[ir.Context]:
    """Enter the context that all programs share. One thread works in it at a time."""
    with _lock, _create_context() as context, ir.Location.unknown():
        yield context


@cache
def _create_context() -> ir.Context:
    # Until the bindings find a module named after a dialect, they look again at each of its ops.
    _cext.globals.append_dialect_search_prefix("milliner.dialects")
    context = ir.Context()
    context.enable_multithreading(False)
    with context, ir.Location.unknown():
        irdl.load_dialects(ir.Module.parse(irdl_text()))
    return context


def upstream_dialects() -> list[str]:
    """The bindings cannot list their dialects, but the parser does when it meets an unknown one."""
    with ir.Context():
        try:
            ir.Module.parse("no.op")
        except ir.MLIRError as error:
            listed = error.error_diagnostics[0].notes[0].message
    return re.findall(r"\w+", listed.partition(":")[2].partition(";")[0])


def irdl_text() -> str:
    """Both dialects in IRDL, which checks counts; `Op.verify` checks the rest."""
    lines = []
    for dialect, types in DIALECT_TYPES.items():
        import_module(f"milliner.dialects.{dialect}.ops")
        lines += [f"irdl.dialect @{dialect} {{", *(f"  irdl.type @{name}" for name in types)]
        for name, cls in OPS.items():
            if name.startswith(f"{dialect}."):
                lines.append(f"  irdl.operation @{name.partition('.')[2]} {{")
                lines += [*(f"    {line}" for line in _constraints(cls)), "  }"]
        lines.append("}")
    return "\n".join(lines) + "\n"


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
