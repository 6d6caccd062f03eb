"""The instructions that add several narrow products to each lane. Nothing else names them.

Each means `total[i] + sum(left[i * terms + t] * right[i * terms + t] for t in range(terms))`.
Where a machine has none that fits, the same sum is made a term at a time.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, TypeAlias

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.es.numerics import extremes
from milliner.dialects.machine import Machine
from milliner.dialects.nest.number import Number
from milliner.dialects.scalar_type import ScalarType


class Integers(NamedTuple):
    """The values that a factor can have."""

    least: int
    greatest: int
    pair: int  # The most in size that those of two neighbouring terms add up to, or either alone.

    @staticmethod
    def between(least: int, greatest: int) -> Integers:
        return Integers(least, greatest, 2 * max(-least, greatest))


Factor: TypeAlias = Integers | ScalarType  # A float is known by its type.
Pairs: TypeAlias = Sequence[tuple[ir.Value, ir.Value]]

_U8, _S8, _S16, _BF16 = ScalarType.uint8, ScalarType.int8, ScalarType.int16, ScalarType.bfloat16
_MOST_S16 = 2**15 - 1


@dataclass(frozen=True)
class DotInstruction:
    feature: str
    vector_bytes: int
    left: ScalarType
    right: ScalarType
    build: Callable[[ir.Value, Pairs, int], ir.Value]  # Also given the `largest_pair`.
    instructions: float = 1  # In units of a multiply-add.
    largest_pair: float = float("inf")  # Past this, it would saturate.

    @property
    def terms(self) -> int:
        return 4 // self.left.bytes

    @property
    def lanes(self) -> int:
        return self.vector_bytes // 4

    @property
    def cost(self) -> float:
        """For each term."""
        return self.instructions / self.terms

    def takes(self, left: Factor, right: Factor) -> bool:
        fits = _holds(self.left, left) and _holds(self.right, right)
        return fits and largest_pair(left, right) <= self.largest_pair


def dot_instruction(machine: Machine, first: Factor, second: Factor) -> DotInstruction | None:
    """The cheapest that is exact for such factors, in one order or the other."""
    offered = (
        each
        for each in _TABLE
        if each.feature in (*machine.features, machine.architecture)
        and each.vector_bytes == machine.vector_bytes
    )
    fitting = (x for x in offered if x.takes(first, second) or x.takes(second, first))
    return min(fitting, key=lambda each: each.cost, default=None)


def stored_terms(machine: Machine, left: Factor, weights: Factor) -> int:
    """How many terms of such weights lie together: as many as one instruction adds.

    Machines that share weights may each recode the other factor, so then its type does not count.
    """
    may_differ = machine.family and isinstance(left, Integers)
    lefts = [*map(factor_of, (_U8, _S8, _S16))] if may_differ else [left]
    found = (dot_instruction(each, x, weights) for each in machine.readers for x in lefts)
    return max((each.terms for each in found if each), default=1)


def factor_of(dtype: ScalarType) -> Factor:
    least, greatest = extremes(dtype)
    return dtype if dtype.is_float else Integers.between(int(least), int(greatest))


def largest_pair(left: Factor, right: Factor) -> int:
    """The most in size that two neighbouring products add up to."""
    if isinstance(left, ScalarType) or isinstance(right, ScalarType):
        return 0
    if left.least < 0:
        return max(-left.least, left.greatest) * Integers.between(*right[:2]).pair
    return left.greatest * right.pair


def _holds(dtype: ScalarType, factor: Factor) -> bool:
    if isinstance(factor, ScalarType) or dtype.is_float:
        return factor is dtype
    least, greatest = extremes(dtype)
    return least <= factor.least and factor.greatest <= greatest


def _call(name: str, result: ir.Type, *operands: ir.Value) -> ir.Value:
    return emit.value(
        "llvm.call_intrinsic",
        result,
        *operands,
        intrin=f"llvm.{name}",
        operandSegmentSizes=ir.DenseI32ArrayAttr.get([len(operands), 0]),
        op_bundle_sizes=ir.DenseI32ArrayAttr.get([]),
    )


def _add(a: ir.Value, b: ir.Value) -> ir.Value:
    return emit.value("arith.addi", a.type, a, b)


def _accumulating(
    feature: str, size: int, left: ScalarType, right: ScalarType, name: str
) -> DotInstruction:
    def build(total: ir.Value, pairs: Pairs, largest: int) -> ir.Value:
        return reduce(lambda total, pair: _call(name, total.type, total, *pair), pairs, total)

    return DotInstruction(feature, size, left, right, build)


def _pairs_of_words(feature: str, size: int, name: str) -> DotInstruction:
    def build(total: ir.Value, pairs: Pairs, largest: int) -> ir.Value:
        return reduce(_add, (_call(name, total.type, *pair) for pair in pairs), total)

    return DotInstruction(feature, size, _S16, _S16, build, instructions=1.5)


def _pairs_of_bytes(feature: str, size: int, name: str, of_words: str) -> DotInstruction:
    """It adds two products in 16 bits. Small ones leave room to add more before widening."""

    def build(total: ir.Value, pairs: Pairs, largest: int) -> ir.Value:
        words = ir.VectorType.get([size // 2], _S16.in_register)
        ones = emit.value("vector.broadcast", words, Number.constant(1, _S16).value)
        room = _MOST_S16 // max(largest, 1)
        for start in range(0, len(pairs), room):
            sums = reduce(_add, (_call(name, words, *x) for x in pairs[start : start + room]))
            total = _add(total, _call(of_words, total.type, sums, ones))
        return total

    return DotInstruction(feature, size, _U8, _S8, build, 2.25, largest_pair=_MOST_S16)


_TABLE = (
    _accumulating("avx512vnni", 64, _U8, _S8, "x86.avx512.vpdpbusd.512"),
    _accumulating("avx512vnni", 64, _S16, _S16, "x86.avx512.vpdpwssd.512"),
    _accumulating("avx512bf16", 64, _BF16, _BF16, "x86.avx512bf16.dpbf16ps.512"),
    _accumulating("avxvnni", 32, _U8, _S8, "x86.avx512.vpdpbusd.256"),
    _accumulating("avxvnni", 32, _S16, _S16, "x86.avx512.vpdpwssd.256"),
    _pairs_of_bytes("avx512bw", 64, "x86.avx512.pmaddubs.w.512", "x86.avx512.pmaddw.d.512"),
    _pairs_of_bytes("avx2", 32, "x86.avx2.pmadd.ub.sw", "x86.avx2.pmadd.wd"),
    _pairs_of_bytes("ssse3", 16, "x86.ssse3.pmadd.ub.sw.128", "x86.sse2.pmadd.wd"),
    _pairs_of_words("avx512bw", 64, "x86.avx512.pmaddw.d.512"),
    _pairs_of_words("avx2", 32, "x86.avx2.pmadd.wd"),
    _pairs_of_words("x86_64", 16, "x86.sse2.pmadd.wd"),
    _accumulating("dotprod", 16, _S8, _S8, "aarch64.neon.sdot"),
    _accumulating("dotprod", 16, _U8, _U8, "aarch64.neon.udot"),
    _accumulating("i8mm", 16, _U8, _S8, "aarch64.neon.usdot"),
    _accumulating("bf16", 16, _BF16, _BF16, "aarch64.neon.bfdot"),
)
