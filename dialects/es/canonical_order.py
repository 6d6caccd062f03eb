"""One order for a graph's ops, since C and C++ evaluate arguments in any order that they like."""

from collections.abc import Iterator

from mlir import ir

from milliner.dialects.es import ops
from milliner.dialects.es.size_names import mentioned
from milliner.dialects.navigate import blocks, descendants, operations


def sort_operations(block: ir.Block) -> None:
    """Put each op just after what it needs. The longest chain goes first, to keep little alive.

    Requirements go last, from where `hoist_requirements` takes them.
    """
    children = operations(block)
    maker = {value: n for n, child in enumerate(children) for value in child.results}
    measures = {op.symbol: n for n, x in enumerate(children) if (op := ops.Measure.match(x))}
    needs: list[list[int]] = []
    depths: list[int] = []
    for child in children:
        for inner in blocks(child):
            sort_operations(inner)
        sources = [maker[value] for value in _used_by(child) if value in maker]
        if measures:
            names = (symbol for each in descendants(child) for symbol in mentioned(each))
            sources += [measures[symbol] for symbol in names if symbol in measures]
        needs.append(sorted(sources, key=lambda n: -depths[n]))
        depths.append(1 + max((depths[n] for n in sources), default=0))
    last = len(children) - 1
    needs[last] += [*measures.values(), *_requirements(children)]
    path, seen = [(last, iter(needs[last]))], set()
    while path:
        current, rest = path[-1]
        if (source := next((n for n in rest if n not in seen), None)) is not None:
            seen.add(source)
            path.append((source, iter(needs[source])))
        elif path.pop() and current != last:
            children[current].move_before(children[last])


def _requirements(children: list[ir.Operation]) -> list[int]:
    return [n for n, child in enumerate(children) if child.name == ops.Require.NAME]


def _used_by(operation: ir.Operation) -> Iterator[ir.Value]:
    for each in descendants(operation) if len(operation.regions) else [operation]:
        yield from each.operands
