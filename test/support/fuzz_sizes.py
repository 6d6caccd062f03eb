"""Random graphs with open sizes, each called at several, 0 and 1 among them.

    python -m support.fuzz_sizes FIRST_SEED COUNT [--compile-every N]    # in test/

A random graph of fixed sizes is built again with names for some of them. The oracle builds it once
more at each call's sizes, and has NumPy compute it. Where that is refused, the call must be too.
"""

import ctypes
import sys
import tempfile
from collections import Counter
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from support.fuzz_graphs import main
from support.graphs import compiled, listed
from support.guarded import Guarded
from support.random_graphs import (
    Known,
    RandomGraph,
    RandomLayers,
    applied,
    computed,
    every_op,
)

from milliner import InputError, ScalarType, Size, es
from milliner.dialects.es import ops
from milliner.dialects.es.slicing import sliced, window_of
from milliner.dialects.interface import Status
from milliner.dialects.size import evaluate, minimum, product
from milliner.package import open_graph
from milliner.package.call import CallError
from milliner.pipeline import Pipeline

CALLS = 8
SIZES = 0, 1, 1, 2, 3, 5, 8, 9, 17, 31, 50
DTYPES = "float32", "float32", "float32", "float64", "float16", "int32", "int8", "int64", "bool"


class Reopened:
    def __init__(self, fixed, seed):
        self.fixed, self.rng = fixed, np.random.default_rng([seed, 2])
        self.builder = es.GraphBuilder("open")
        self.tensors = {}  # By the `id` of what the fixed graph has there.
        self.leaves, self.counts = {}, {}  # Inputs: copies of arrays, and sizes that data gives.
        self.models = {}  # For each name, the formula or number that it usually follows.
        self.own = {}  # The names that are drawn, with their values in the fixed graph.
        weights = [operands[1] for cls, operands, *_ in fixed.calls if cls is ops.Conv]
        self.pinned = {id(each) for each in weights}
        self.opens = {size: self._chance(0.6) for size in fixed.sizes}
        self.opens |= {size: False for each in weights for size in each.array.shape}
        self.opens[1] = False
        for cls, operands, attributes, made in fixed.calls:
            self._add(cls, operands, attributes, made)
        outputs = {f"y{at}": self.tensors[id(x)] for at, x in enumerate(fixed.outputs)}
        self.graph = self.builder.build(outputs)

    def _add(self, cls, operands, attributes, made):
        seen = {}  # A new operand takes its formulas from the others.
        for x in sorted(filter(None, operands), key=lambda x: id(x) not in self.tensors):
            if id(x) not in self.tensors:
                self.tensors[id(x)] = self._leaf(x, seen)
            seen = dict(zip(x.array.shape, self.tensors[id(x)].shape, strict=True)) | seen
        tensors = [x and self.tensors[id(x)] for x in operands]
        y = applied(cls, tensors, translated(cls, attributes, operands[0], tensors[0].shape))
        if y.ndim and id(made) not in self.pinned and self._chance(0.08):
            name = f"count{len(self.counts)}"
            self.counts[id(made)], self.models[name] = name, y.shape[0]
            y = y[: self.builder.measure(self.builder.input(name, (), "int64"), f"{name}_value")]
        self.tensors[id(made)] = y

    def _leaf(self, x, seen):
        shape = [size if id(x) in self.pinned else self._axis(size, seen) for size in x.array.shape]
        if shape == list(x.array.shape) and x.tensor.known_value() is not None:
            return self.builder.constant(x.array)
        made = self.builder.input(name := f"x{len(self.leaves)}", shape, x.array.dtype)
        self.leaves[name] = x, made.shape
        return made

    def _axis(self, size, seen):
        model = seen.get(size, size) if size != 1 else 1
        if isinstance(model, int) and size not in seen and self.opens.get(size):
            self.own[f"n{size}"] = size
            return f"n{size}"
        if (isinstance(model, int) or str(model) in self.own) and not self._chance(0.06):
            return model
        self.models[name := f"m{len(self.models)}"] = model
        return name

    def draw(self, keeps):
        """Inputs, by name. `keeps` is how likely a size is to be that of the fixed graph."""
        sizes = {k: x if self._chance(keeps) else self._size() for k, x in self.own.items()}
        for name, model in self.models.items():
            value = max(0, evaluate(model, lambda x: sizes[x.name.removesuffix("_value")]))
            sizes[name] = self._size() if self._chance((1 - keeps) / 10) else value
        arrays = {name: np.array(sizes[name]) for name in self.counts.values()}
        for name, (x, shape) in self.leaves.items():
            lengths = [sizes[str(size)] if isinstance(size, Size) else size for size in shape]
            if product(lengths) > max(4 * self.fixed.max_elements, x.array.size):
                return self.draw((1 + keeps) / 2)
            arrays[name] = np.resize(x.array, lengths).astype(x.array.dtype)
        return arrays

    def expected(self, arrays):
        """Each output, and whether its elements can be trusted as well as its shape."""
        known = {id(x): Known(None, arrays[name]) for name, (x, _) in self.leaves.items()}
        scratch, doubtful = es.GraphBuilder(), set()
        for cls, operands, attributes, made in self.fixed.calls:
            given = [x and known.setdefault(id(x), x) for x in operands]
            settings = translated(cls, attributes, operands[0], given[0].array.shape)
            known[id(made)] = y = computed(scratch, cls, given, settings)
            if id(made) in self.counts:
                y.array = y.array[: arrays[self.counts[id(made)]]]
            for x in filter(None, given):
                is_sound = x.exact or issubclass(cls, self.fixed.stable)
                if id(x) in doubtful or not is_sound or x.magnitude > self.fixed.max_magnitude:
                    doubtful.add(id(y))
        return [(y := known[id(x)], id(y) not in doubtful) for x in self.fixed.outputs]

    def check(self, functions):
        outcomes = Counter()
        for call in range(CALLS):
            arrays = self.draw(1 - call / CALLS)
            try:
                expected = self.expected(arrays)
            except ops.IndexOutOfRangeError:
                continue
            except InputError:
                expected = None
            outcomes["refused" if expected is None else "computed"] += 1
            for function in functions:
                _check_call(function, arrays, expected, flush_with_end=call % 2 == 0)
        return outcomes

    def _size(self):
        return SIZES[self.rng.integers(len(SIZES))]

    def _chance(self, probability):
        return bool(self.rng.random() < probability)


def translated(cls, attributes, x, shape):
    """The attributes of an op on `x`, for an operand of `shape` in its place."""
    old = x and x.array.shape
    match cls:
        case ops.Reshape if old:
            rest = list(zip(old, shape, strict=True))
            later = [
                rest.pop(next(n for n, pair in enumerate(rest) if pair[0] == size))[1]
                if any(pair[0] == size for pair in rest)
                else 1
                for size in attributes["shape"][1:]
            ]
            return {"shape": [product(size for _, size in rest), *later]}
        case ops.Expand:
            return {"shape": [2, *(3 if a == 1 else b for a, b in zip(old, shape, strict=True))]}
        case ops.Slice:
            axes = zip(old, shape, *attributes.values(), strict=True)
            window = window_of([_span(*each) for each in axes])
            return dict(zip(attributes, window, strict=True))
        case ops.ArgTopK:
            return attributes | {"k": minimum(shape[-1], attributes["k"])}
        case ops.Pad if old:
            return attributes | {
                "after": [*attributes["after"][:-1], _rest(attributes, old, shape)]
            }
    return attributes


def _span(old, size, start, count, step):
    if count == 1:
        return sliced(size, start * size // old, start * size // old + 1)
    return sliced(size, None if start in (0, old - 1) else size // 2, None, step)


def _rest(attributes, old, shape):
    return (shape[-1] - old[-1] + int(attributes["after"][-1])) % 3


def _check_call(function, arrays, expected, flush_with_end):
    guarded = {name: Guarded(x, flush_with_end=flush_with_end) for name, x in arrays.items()}
    inputs = {name: each.array for name, each in guarded.items()}
    if expected is None:
        with pytest.raises((InputError, CallError)) as raised:
            function(**inputs)
        assert getattr(raised.value, "status", Status.BAD_SIZE) == Status.BAD_SIZE
        return
    for at, (found, (wanted, is_sure)) in enumerate(
        zip(listed(function(**inputs)), expected, strict=True)
    ):
        assert found.shape == wanted.array.shape
        if is_sure:
            wanted.check(found, f"y{at} at { {name: x.shape for name, x in arrays.items()} }")
    assert all(each.is_intact for each in guarded.values())


def guarding(function):
    """It writes between guard pages, and C must refuse the sizes that Python does."""
    outputs, check_sizes = [], getattr(function, "check_sizes", None)

    def empty(shape, dtype):
        outputs.append(Guarded(np.zeros(shape, dtype), flush_with_end=len(outputs) % 2 == 0))
        return outputs[-1].array

    def checked_twice(sizes):
        try:
            check_sizes(sizes)
        except InputError:
            given = [ctypes.c_int64(sizes[symbol.name]) for symbol in function.symbols]
            nowhere = [  # It may clear what tells of an output that it would have allocated.
                None if each.is_array and each.pointers == 1 else ctypes.byref(ctypes.c_int64())
                for each in function.signature.arguments[len(given) :]
            ]
            assert function._symbol(*given, *nowhere) == Status.BAD_SIZE
            raise

    def call(**inputs):
        with mock.patch.object(open_graph, "np", SimpleNamespace(empty=empty, ndarray=np.ndarray)):
            results = function(**inputs)
        assert all(each.is_intact for each in outputs)
        return results

    function.check_sizes = checked_twice
    return call


def reopened(seed):
    if seed % 3 == 2:
        return Reopened(RandomLayers(seed, count=6), seed)
    steps = every_op(ScalarType[DTYPES[seed // 3 % len(DTYPES)]], seed)
    shaping = [each for each in steps if not issubclass(each[0], ops.Unary | ops.Binary)]
    return Reopened(RandomGraph(seed, [*shaping[:2], *steps[:3], *shaping[2:4]]), seed)


def check(seed, *, compile=False):
    """Returns how many calls were computed, and how many refused."""
    random = reopened(seed)
    random.graph.program.verify()
    optimised = Pipeline().optimise(random.graph)
    optimised.program.verify()
    with tempfile.TemporaryDirectory() as folder:
        built = [guarding(compiled(random.graph, Path(folder)))] if compile else []
        return random.check([random.graph.evaluate, optimised.evaluate, *built])


if __name__ == "__main__":
    sys.exit(main(check, __doc__))
