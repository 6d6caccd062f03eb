from dataclasses import replace

import pytest

from milliner.dialects.machine import Costs, Machine
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.scheduling.model.register_tiles import Product, tiles_for

AVX2 = Machine(features=("avx", "fma"), vector_bytes=32)
AVX512 = replace(AVX2, vector_bytes=64, vector_registers=32)
NEON = Machine("aarch64", "generic", vector_registers=32)


def best(machine, rows, columns, dtype=ScalarType.float32):
    tile = tiles_for([Product(rows, columns, [512])], machine, dtype)[0]
    return tile.rows, tile.columns


@pytest.mark.parametrize(
    ("machine", "square", "double", "one_row", "narrow"),
    [
        (AVX2, (6, 16), (6, 8), (1, 64), (8, 8)),
        (AVX512, (6, 64), (6, 32), (1, 128), (8, 16)),
        (NEON, (6, 16), (6, 8), (1, 32), (8, 8)),
    ],
)
def test_the_tiles_of_each_target(machine, square, double, one_row, narrow):
    assert best(machine, 768, 768) == square
    assert best(machine, 768, 768, ScalarType.float64) == double
    assert best(machine, 1, 768) == one_row
    assert best(machine, 768, 8) == narrow


def test_an_estimate_follows_the_costs_of_the_machine():
    slow_cache = replace(AVX2, costs=Costs(l2_vector=100))
    assert Product(6, 16, [1]).cycles(slow_cache, ScalarType.float32) > 200
