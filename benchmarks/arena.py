"""Compare each model's arena with the most bytes that its values need at one time.

python benchmarks/arena.py model.onnx ...
"""

import math
import sys
from collections import Counter
from pathlib import Path

import cases

import milliner
from milliner.dialects.navigate import find_all, functions_in
from milliner.dialects.nest import ops
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.tasks.kernel_calls import kernel_calls
from milliner.pipeline import Pipeline


def arena_against_live(graph: milliner.es.Graph) -> tuple[int, int]:
    program = Pipeline().until("es-to-nest").run(graph)
    with program.active():
        function = functions_in(program.operation)[-1]
        calls, live = kernel_calls(function), Counter[int]()
        for temp in find_all(function, ops.Temp):
            uses = [n for n, call in enumerate(calls) if temp.buffer in call.reads | call.writes]
            size = math.prod(temp.type.shape) * ScalarType.from_mlir(temp.type.element_type).bytes
            live.update(dict.fromkeys(range(min(uses), max(uses) + 1), size))
        Pipeline(["nest-group-phases", "nest-plan-arena"]).run(program)
        return find_all(function, ops.Temp)[0].type.shape[0], max(live.values())


if __name__ == "__main__":
    for case in [cases.Case(path, Path(path)) for path in sys.argv[1:]] or [cases.minilm(128)]:
        arena, live = arena_against_live(milliner.from_onnx(case.model, dims=case.dims))
        print(f"{case.title}: {arena / 2**20:.1f} MB, {arena / live:.2f}x the most alive at once")
