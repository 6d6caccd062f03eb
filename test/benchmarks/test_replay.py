"""Replay must see every change to the code, and nothing else."""

import runpy
from pathlib import Path

import pytest

changes = runpy.run_path(Path(__file__).parents[2] / "benchmarks/replay/assembly.py")["changes"]


def function(name, number, instruction="ldr\tx0, [sp, #-48]", constant="0x3f800000"):
    return f"""
.LCPI{number}_0:
\t.long\t{constant}  # float
\t.text
\t.type\t{name},@function
{name}:  // @{name}
.LBB{number}_1:  # =>This Inner Loop Header
\t{instruction}
\tadrp\tx8, .LCPI{number}_0
\tb\t.LBB{number}_1
\t.size\t{name}, .Lfunc_end{number}-{name}
"""


BASE = function("conv_0123abcd.body", 0) + function("pool_4567abcd.body", 1, "nop")


def test_names_numbering_and_order_do_not_count():
    moved = function("pool_99999999.body", 0, "nop") + function("conv_88888888.body", 1)
    assert list(changes(BASE, moved)) == []


@pytest.mark.parametrize("edit", [{"instruction": "ldr\tx0, [sp, #-64]"}, {"constant": "0x0"}])
def test_an_operand_or_a_constant_counts(edit):
    edited = function("conv_88888888.body", 0, **edit) + function("sum_77777777.body", 1, "nop")
    assert list(map(str, changes(BASE, edited))) == [
        "conv_88888888.body: 7 -> 7 lines",
        "sum_77777777.body: new, 7 lines",
        "pool_4567abcd.body: gone, 7 lines",
    ]
