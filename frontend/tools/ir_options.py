"""What the command line's options mean for a file of IR."""

import argparse
from collections.abc import Iterator, Mapping, Sequence

from mlir import ir

from milliner.dialects.attributes import encode
from milliner.dialects.errors import InputError
from milliner.dialects.es.draft import update_signature
from milliner.dialects.es.narrowing import rename_sizes, settle_sizes
from milliner.dialects.es.size_names import as_symbol, input_symbols
from milliner.dialects.es.types import shape_of
from milliner.dialects.interface import Interface
from milliner.dialects.navigate import body
from milliner.dialects.program import Program
from milliner.dialects.size import Size, Symbol
from milliner.lowering.framework.graphs import open_graphs
from milliner.tools.options import unique

Limit = int | tuple[int, int]


def rename_main(program: Program, name: str) -> None:
    """Converters call their one function `main`, which C keeps for itself."""
    with program.active():
        functions = program.functions()
        if "main" in functions and name not in functions:
            ir.SymbolTable.replace_all_symbol_uses("main", name, program.operation)
            functions["main"].attributes["sym_name"] = encode(name)


def apply_sizes(program: Program, options: argparse.Namespace) -> None:
    """Fix, bound or rename the open sizes of its graphs' inputs, as `--shape` and `--dim` say."""
    shapes, dims = unique(options.shape, "--shape"), unique(options.dim, "--dim")
    inputs, sizes = list[str](), list[str]()
    with program.active():
        for graph in open_graphs(program.operation) if shapes or dims else ():
            parameters = interface.parameters if (interface := Interface.of(graph)) else ()
            arguments = dict(zip((x.name for x in parameters), body(graph).arguments, strict=False))
            inputs += arguments
            _change(graph, dict(_reshaped(arguments, shapes)))
            sizes += (symbol.name for symbol in input_symbols(graph))
            limited = (x for x in input_symbols(graph) if x.name in dims)
            _change(graph, {x: _limited(x, dims[x.name]) for x in limited})
    for given, known, what in (shapes, inputs, "input"), (dims, sizes, "open size"):
        if unknown := [name for name in given if name not in known]:
            listed = ", ".join(dict.fromkeys(known)) or "none"
            raise InputError(f"no graph has an {what} named {unknown[0]!r}; there are: {listed}")


def _reshaped(
    arguments: Mapping[str, ir.Value], shapes: Mapping[str, Sequence[int | str]]
) -> Iterator[tuple[Symbol, Symbol]]:
    seen: dict[Symbol | str, Symbol] = {}
    for name in filter(shapes.__contains__, arguments):
        own, wanted = shape_of(arguments[name]), shapes[name]
        misfit = InputError(f"--shape cannot make {name!r} {list(wanted)}: it is {list(own)}")
        if len(own) != len(wanted):
            raise misfit
        for size, given in zip(own, wanted, strict=True):
            if not isinstance(size, Size) or given == "?":
                if given not in (size, "?"):
                    raise misfit
                continue
            old = as_symbol(size)
            if isinstance(given, str):
                new = seen.setdefault(given, as_symbol(Size.named(given, typical=old.typical)))
            else:
                new = _limited(old, given)
            if seen.setdefault(old, new) != new:
                raise misfit
            yield old, new


def _limited(symbol: Symbol, limit: Limit) -> Symbol:
    low, high = (limit, limit) if isinstance(limit, int) else limit
    return as_symbol(Size.named(symbol.name, low, high, symbol.typical))


def _change(graph: ir.Operation, names: Mapping[Symbol, Symbol]) -> None:
    if not names:
        return
    with graph.location:
        rename_sizes(graph, names)
    settle_sizes(graph)
    update_signature(graph)
