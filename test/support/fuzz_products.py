"""Draws quantised products and convolutions, and checks what the passes make of them.

Scales are powers of two and sums are short, so every result is exact.
"""

import sys
from collections import Counter

import numpy as np
from ml_dtypes import bfloat16
from support.fuzz_graphs import main
from support.guarded import Guarded

import milliner
from milliner import Target, es
from milliner.dialects.es.interpreter import interpret
from milliner.dialects.es.ops.quantization import packed
from milliner.dialects.es.quantizing import by_blocks
from milliner.dialects.navigate import descendants
from milliner.dialects.program import Program
from milliner.pipeline import Pipeline
from milliner.pipeline.standard import STANDARD

CPUS = ["x86-64", "x86-64-v2", "znver3", "znver4", "alderlake", "neoverse-n1", "neoverse-v1"]
MADE = "es.widen", "es.block_matmul", "es.unpack"
RUNNABLE = ["HOST", "HOST", "x86-64-v3", "x86-64-v2"]


class RandomProduct:
    def __init__(self, seed):
        self.rng, self.builder, self.arrays = np.random.default_rng(seed), es.GraphBuilder(), []
        self.is_whole = self.chance(0.3)  # Then the sums stay integers.
        y = self.pick([self.matmul, self.matmul, self.conv, self.conv, self.blocks])()
        if y.dtype.is_float and self.chance(0.5):
            y = y + np.float32(self.pick([0, 3]))
            y = es.Quantize(es.Relu(y) if self.chance(0.5) else y, 64.0, self.codes(self.byte()))
        self.graph = self.builder.build({"y": y})

    def matmul(self):
        depth, columns = self.pick([1, 2, 3, 4, 7, 8, 33, 64]), self.pick([1, 3, 16, 17, 70])
        batch = self.pick([(), (), (2,)])
        shape = (*batch, self.pick([1, 2, 7, 13]), depth)
        a = self.activations(shape, self.pick([(), (), (*shape[:-1], 1)]))
        shape = (*self.pick([(), (), batch]), depth, columns)
        if self.chance(0.2):
            return a @ self.activations(shape, self.pick([(), (columns,)]), is_open=False)
        return a @ self.weights(shape, self.pick([(), (columns,), (columns,), (depth, 1)]))

    def conv(self):
        rank, group = self.pick([1, 2, 2]), self.pick([1, 1, 1, 2, 5])
        channels, filters = self.pick([1, 1, 2, 3, 4, 6, 16]), self.pick([1, 3, 17]) * group
        window, strides = self.rng.integers(1, [[4], [3]], (2, rank)).tolist()
        ones = [1] * (rank + 1)
        shape = (self.pick([1, 2]), channels * group, *self.rng.integers(5, 9, rank).tolist())
        x = self.activations(shape, self.pick([(), (), (shape[0], *ones)]))
        w = self.weights((filters, channels, *window), self.pick([(), (filters, *ones)]))
        pads, dilations = self.rng.integers(0, 3, 2 * rank), self.rng.integers(1, 3, rank)
        return es.Conv(x, w, strides, dilations, pads, group)

    def blocks(self):
        self.is_whole = False
        block, count, columns = self.pick([16, 32, 64]), self.pick([1, 2, 3]), self.pick([1, 9, 35])
        depth, bits = block * count - self.pick([0, 0, 5]), self.pick([2, 4, 4, 8])
        rows = self.rng.integers(-127, 128, (self.pick([1, 3, 11]), depth)).astype(np.float32)
        rows[:, ::block] = 127  # Then a block's scale is 1.
        dtype, shape = self.byte(), (columns, count, block)
        stored = self.builder.constant(self.codes(dtype, *shape[:-1], block * bits // 8))
        fields = stored if bits == 8 else es.Unpack(stored, bits).reshape(shape)
        zero = self.rng.integers(0, 2, self.pick([(), (columns, count, 1)])).astype(dtype)
        w = es.Dequantize(fields, self.scales((columns, count, 1)), zero)
        x = self.input(rows, is_open=True)
        return (by_blocks(x, block) if self.chance(0.7) else x) @ w.reshape(columns, -1).T[:depth]

    def activations(self, shape, varying, is_open=True):
        dtype, is_open = self.byte(), is_open and len(varying) < 2
        zero, scale = self.codes(dtype, *varying), self.scales(varying)
        zero = self.pick([None, zero, zero]) if self.chance(0.7) else self.input(zero)
        if self.is_whole or self.chance(0.4):
            return es.Dequantize(self.input(self.codes(dtype, *shape), is_open), scale, zero)
        x = self.input(self.codes(np.int16, *shape).astype(np.float32) / 256, is_open)
        if self.chance(0.15):
            return es.Dequantize(es.Round(x).astype("bfloat16"), np.float32(1))
        zero = np.zeros((), dtype) if zero is None else zero
        return es.Dequantize(es.Quantize(x, scale, zero), scale, zero)

    def weights(self, shape, varying):
        dtype = self.byte()
        codes, zero = self.codes(dtype, *shape), self.codes(dtype, *varying)
        if not self.is_whole and self.chance(0.15):
            return es.Dequantize(self.builder.constant(codes.astype(bfloat16)), np.float32(1))
        shift = self.pick([0, 0, 1, 4, 6])
        stored = self.builder.constant(codes >> shift)
        if shift >= 4 and shape[-1] % 2 == 0:
            pairs = packed((codes >> shift).reshape(*shape[:-1], -1, 2), 4)
            stored = es.Unpack(self.builder.constant(pairs)).reshape(shape)
        return es.Dequantize(stored, self.scales(varying), self.pick([None, zero >> shift]))

    def input(self, array, is_open=False):
        self.arrays.append(array)
        shape = ("n", *array.shape[1:]) if is_open and self.chance(0.5) else array.shape
        return self.builder.input(f"x{len(self.arrays)}", shape, array.dtype)

    def codes(self, dtype, *shape):
        least, greatest = np.iinfo(dtype).min, np.iinfo(dtype).max
        drawn = self.rng.integers(2 * least - 64, 2 * greatest, shape)
        return np.asarray(np.clip(drawn, least, greatest), dtype)

    def scales(self, shape):
        if self.is_whole:
            return np.ones(shape, np.int32)
        return np.asarray(2.0 ** self.rng.integers(-1, 1, shape), np.float32)

    def byte(self):
        return self.pick([np.int8, np.uint8])

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def chance(self, probability):
        return self.rng.random() < probability


def check(seed, *, compile=False):
    random = RandomProduct(seed)
    expected = random.graph.evaluate(*random.arrays)
    program = Program()
    program.merge(random.graph.program)
    program.machine = Target(CPUS[seed % len(CPUS)]).machine
    lowered = Pipeline(STANDARD[: STANDARD.index("es-fuse")]).run(program)
    lowered.verify()
    (found,) = interpret(lowered, random.arrays)
    np.testing.assert_array_equal(found, expected, strict=True)
    if compile:
        function = milliner.jit(random.graph, target=Target(random.pick(RUNNABLE)))
        found = function(*(Guarded(each).array for each in random.arrays))
        np.testing.assert_array_equal(found, expected, strict=True)
    return Counter(name for name in MADE if descendants(lowered.operation, name))


if __name__ == "__main__":
    sys.exit(main(check, __doc__))
