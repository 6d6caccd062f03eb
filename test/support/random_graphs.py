"""Random graphs over the es ops, with the results that NumPy gives for them one op at a time.

Rounding may differ, and an op such as Floor would magnify that. So most ops take only operands that
are exact: integers, bools, and small multiples of 1/4 that no rounding has touched.
"""

import math
from dataclasses import dataclass

import numpy as np

from milliner import ScalarType, es
from milliner.dialects.es import ops, shapes
from milliner.dialects.es.functions import callable_ops
from milliner.dialects.es.numerics import extremes, is_float, wide
from milliner.dialects.es.slicing import window_of
from milliner.dialects.es.types import ANY, INTEGERS

TOLERANCES = {"float64": 1e-12, "float32": 1e-5, "float16": 4e-3, "bfloat16": 3e-2}
ROUNDING = (
    *(ops.Exp, ops.Log, ops.Sqrt, ops.Erf, ops.Tanh, ops.Sin, ops.Cos, ops.Sigmoid, ops.Gelu),
    *(
        ops.Pow,
        ops.Div,
        ops.ReduceMean,
        ops.Softmax,
        ops.LayerNorm,
        ops.RmsNorm,
        ops.Silu,
        ops.Atan,
        ops.Attention,
    ),
)
STABLE = (
    *(ops.View, ops.Concat, ops.Gather, ops.Where, ops.Neg, ops.Abs, ops.Relu, ops.Add, ops.Sub),
    *(ops.Max, ops.Min, ops.ReduceMax, ops.ReduceMin, ops.Tanh, ops.Erf, ops.Sigmoid),
)


@dataclass
class Known:
    tensor: es.Tensor
    array: np.ndarray
    exact: bool = True
    magnitude: float = 1  # Of all that it was computed from.

    def check(self, found, name):
        assert (found.dtype, found.shape) == (self.array.dtype, self.array.shape), name
        if self.exact:
            np.testing.assert_array_equal(wide(found), wide(self.array), name)
        else:
            error = TOLERANCES[found.dtype.name] * self.magnitude
            np.testing.assert_allclose(wide(found), wide(self.array), 0, error, True, name)


def applied(cls, operands, attributes):
    function = getattr(es, cls.__name__)
    return function(*([operands] if cls is ops.Concat else operands), **attributes)


def computed(scratch, cls, operands, attributes):
    """What NumPy gives for an op, and how far that can be trusted."""
    array = applied(
        cls, [x and scratch.constant(x.array) for x in operands], attributes
    ).known_value()
    made, sources = Known(None, array), list(filter(None, operands))
    if is_float(array):
        finite = wide(array)[np.isfinite(wide(array))]
        largest = abs(finite).max(initial=0)
        made.magnitude = max(largest, *(x.magnitude for x in sources))
        small = largest <= 16 and not (finite * 4 % 1).any()
        made.exact = small and cls not in ROUNDING and all(x.exact for x in sources)
    return made


class RandomGraph:
    sizes = (1, 1, 2, 3, 3, 5, 7, 8, 17, 33)
    max_elements, max_magnitude = 1500, 1e4
    stable = STABLE  # The ops that may take inexact operands.
    special_chance = 0.1

    def __init__(self, seed, steps):
        """`steps` holds an op class and a dtype for each op to add."""
        self.rng = np.random.default_rng(seed)
        self.builder, self.scratch = es.GraphBuilder("random"), es.GraphBuilder("scratch")
        self.inputs, self.pool, self.calls, made, self.used = [], [], [], [], set()
        for self.cls, self.dtype in steps:
            made.append(self._add_op())
        self.outputs = [x for x in made if id(x) not in self.used or self._chance(0.2)]
        self.graph = self.builder.build({f"y{at}": x.tensor for at, x in enumerate(self.outputs)})

    def check(self, results):
        results = results if isinstance(results, tuple) else (results,)
        for at, (found, wanted) in enumerate(zip(results, self.outputs, strict=True)):
            wanted.check(found, f"y{at}")

    def _add_op(self):
        operands, attributes = self._arguments()
        made = computed(self.scratch, self.cls, operands, attributes)
        made.tensor = applied(self.cls, [x and x.tensor for x in operands], attributes)
        self.calls.append((self.cls, operands, attributes, made))
        self.used.update(map(id, filter(None, operands)))
        if made.array.size <= 4 * self.max_elements and made.magnitude < self.max_magnitude:
            self.pool.append(made)
        return made

    def _arguments(self):
        cls, rng = self.cls, self.rng
        if issubclass(cls, ops.Conv | ops.Pool):
            return self._on_image()
        least = {ops.Attention: 2}.get(
            cls, not issubclass(cls, ops.Elementwise | ops.View | ops.Reduction)
        )
        x = self._operand(lambda shape: len(shape) >= least, self._shape(least))
        shape, rank = x.array.shape, x.array.ndim
        axis = int(rng.integers(-rank, rank)) if rank else 0
        if cls in (ops.Div, ops.Pow):  # Sums may differ in the sign of a zero, which these show.
            return [self._fresh(shape) if cls is ops.Pow else x, self._fresh(self._part(shape))], {}
        if issubclass(cls, ops.Binary):
            return [x, self._peer(shape)][:: self._pick([1, -1])], {}
        if issubclass(cls, ops.Reduction):
            axes = [at - self._pick([0, rank]) for at in range(rank) if self._chance(0.5)]
            x = (
                self._fresh(shape, [1, -1, 1, -1, 2, 0.5])
                if cls is ops.ReduceProd and is_float(x.array)
                else x
            )
            return [x], {"axes": axes, "keepdims": self._chance(0.5)}
        match cls:
            case ops.Where:
                return [self._fresh(self._part(shape), dtype="bool"), x, self._peer(shape)], {}
            case ops.Cast:
                return [x], {"to": self._pick(dtypes_of(ANY))}
            case ops.Bitcast:  # A fresh operand, as a computed NaN or zero may have either sign.
                kinds = [to for to in dtypes_of(INTEGERS) if to.bytes == self.dtype.bytes]
                return [self._fresh(shape)], {"to": self._pick(kinds)}
            case ops.Quantize:
                dtype, part = self._pick(["int8", "uint8", "int16", "uint16"]), self._part(shape)
                scale = self._fresh(part, [2, 0.5, 0.25, 2**-7, -1])
                zero_point = self._fresh(self._part(part), [0, 1, 3, 127], dtype)
                return [x, scale, zero_point], {"limits": self._pick([(), (), (0, 15)])}
            case ops.Dequantize:
                dtype = self._pick(["int8", "uint8", "int16", "uint16", "int32"])
                codes, zero_point = (
                    self._fresh(each, range(0 if "u" in dtype else -9, 10), dtype)
                    for each in (shape, self._part(shape))
                )
                return [codes, self._peer(shape), self._pick([zero_point, None])], {}
            case ops.Unpack:
                return [x], {"bits": self._pick([1, 2, 4])}
            case ops.Gelu:
                return [x], {"approximate": self._chance(0.5)}
            case ops.Reshape:
                sizes = [int(size) for size in rng.permutation([*shape, 1])]
                return [x], {"shape": [math.prod(sizes[:2]), *sizes[2:]] if rank else [1]}
            case ops.Transpose:
                return [x], {"perm": rng.permutation(rank)}
            case ops.Expand:
                return [x], {"shape": [2, *(3 if size == 1 else size for size in shape)]}
            case ops.Slice:
                ranges = [
                    range(n)[self._pick([None, 0, n // 2]) :: self._pick([1, 1, 2, -1, -3])]
                    for n in shape
                ]
                return [x], dict(zip(["starts", "sizes", "steps"], window_of(ranges), strict=True))
            case ops.Concat:
                others = [shapes.resized(shape, axis % rank, n) for n in rng.integers(0, 4, 2)]
                return [self._fresh(others[0]), x, self._like(others[1])], {"axis": axis}
            case ops.Gather:
                size, dtype = shape[axis], self._pick(["int32", "int64"])
                where = self._pick([(), (1,), (5,), (2, 3)]) if size else (0,)
                return [x, self._fresh(where, range(-size, size), dtype)], {"axis": axis}
            case ops.Scatter:
                where = self._pick([(), (1,), (5,), (2, 3)]) if shape[0] else (0,)
                indices = self._fresh(where, range(-shape[0], shape[0]), "int64")
                reductions = ["none"] if x.array.dtype == bool else ["none", "add", "max", "min"]
                updates = self._like((*where, *shape[1:]))
                return [x, indices, updates], {"reduction": self._pick(reductions)}
            case ops.ArgTopK:
                return [x], {"k": int(rng.integers(shape[-1] + 1)), "largest": self._chance(0.5)}
            case ops.Pad:
                before, after = rng.integers(0, 3, (2, rank))
                return [x], {"before": before, "after": after, "value": self._pick([0, 1])}
            case ops.MatMul:
                matrix = (shape[-1], self._size())
                b = self._pick([matrix, matrix, shape[-1:], (*self._part(shape[:-2]), *matrix)])
                return [x, self._like(b)], {}
            case ops.Softmax:
                return [x], {"axis": axis}
            case ops.LayerNorm:
                extra = [self._peer(shape) if self._chance(0.6) else None for _ in range(2)]
                return [x, *extra], {"axis": axis, "epsilon": 0.125}
            case ops.RmsNorm:
                scale = self._peer(shape) if self._chance(0.6) else None
                return [x, scale], {"axis": axis, "epsilon": 0.125}
            case ops.Attention:
                keys = (*shape[:-2], self._size())
                k, v = self._like((*keys, shape[-1])), self._like((*keys, self._size()))
                mask = self._fresh(self._part((*shape[:-1], keys[-1])), [0, 0, 0, 1, -np.inf])
                shown = self._fresh(self._part((*shape[:-1], keys[-1])), dtype="bool")
                optional = [each if self._chance(0.5) else None for each in (mask, shown)]
                return [x, k, v, *optional], {"scale": 0.0625, "zero_nan_rows": self._chance(0.5)}
        return [x], {}

    def _on_image(self):
        sizes = [self._pick([1, 2]), self._pick([1, 3, 8, 17]), 7, 4, 3][: self._pick([3, 4, 4, 5])]
        x = self._operand(lambda shape: 3 <= len(shape) <= 5 and 0 not in shape, sizes)
        _, channels, *sizes = x.array.shape
        strides, dilations = self.rng.integers(1, 3, (2, len(sizes)))
        axes = zip(sizes, dilations, strict=True)
        window = [min(self._pick([1, 2, 3]), (size - 1) // gap + 1) for size, gap in axes]
        steps = {"strides": strides, "dilations": dilations}
        if self.cls is not ops.Conv:
            return [x], {"window": window, **steps}
        group = self._pick([1, 1, channels])
        w = self._like((group * self._pick([1, 2, 5]), channels // group, *window))
        return [x, w], {**steps, "pads": self.rng.integers(0, 2, 2 * len(sizes)), "group": group}

    def _operand(self, fits, fresh_shape):
        stable = issubclass(self.cls, self.stable)
        found = [
            x
            for x in self.pool
            if x.tensor.dtype is self.dtype and (x.exact or stable) and fits(x.array.shape)
        ]
        return self._pick(found[-3:]) if found and self._chance(0.8) else self._fresh(fresh_shape)

    def _like(self, shape):
        return self._operand(lambda other: other == tuple(shape), shape)

    def _peer(self, shape):
        return self._operand(lambda other: shapes.broadcasts_to(other, shape), self._part(shape))

    def _fresh(self, shape, values=None, dtype=None):
        dtype = np.dtype(dtype or self.dtype.numpy)
        if values is None and dtype.kind in "iu":
            values = [
                *range(0 if dtype.kind == "u" else -9, 10),
                8 * dtype.itemsize,
                *extremes(self.dtype),
            ]
        elif values is None and dtype.kind == "b":
            values = [False, True]
        elif values is None:
            special = [np.nan, np.inf, -np.inf, -0.0] if self._chance(self.special_chance) else []
            values = [*np.arange(-8, 9) / 4, *special]
        array = np.array(values, dtype)[self.rng.integers(0, len(values) or 1, shape)]
        if self._chance(0.25):
            return Known(self.builder.constant(array), np.asarray(array))
        self.inputs.append(array := np.asarray(array))
        return Known(self.builder.input(f"x{len(self.inputs)}", array.shape, dtype), array)

    def _shape(self, least_rank):
        while True:
            shape = [self._size() for _ in range(self.rng.integers(least_rank, 5))]
            if math.prod(shape) <= self.max_elements:
                return shape

    def _part(self, shape):
        """A shape that broadcasts to `shape`."""
        kept = shape[self.rng.integers(0, len(shape) + 1) :] if self._chance(0.4) else shape
        return tuple(1 if self._chance(0.2) else size for size in kept)

    def _size(self):
        return 0 if self._chance(0.03) else self._pick(self.sizes)

    def _pick(self, options):
        return options[self.rng.integers(len(options))]

    def _chance(self, probability):
        return bool(self.rng.random() < probability)


class RandomLayers(RandomGraph):
    """Chains like those of networks, large enough for tiles, epilogues and threads."""

    sizes = (1, 2, 3, 6, 16, 37, 48, 64, 131, 200)
    max_elements, max_magnitude = 40_000, 200
    special_chance = 0
    stable = (
        *(ops.MatMul, ops.MatMul, ops.MatMul, ops.Attention, ops.Softmax, ops.LayerNorm),
        *(ops.Add, ops.Add, ops.Mul, ops.Gelu, ops.Relu, ops.Tanh, ops.Where),
        *(ops.Transpose, ops.Transpose, ops.Reshape, ops.Slice, ops.Concat, ops.Gather),
        *(ops.ReduceMax, ops.ReduceMean),
    )

    def __init__(self, seed, count=12):
        chosen = np.random.default_rng(seed).integers(len(self.stable), size=count)
        super().__init__(seed, [(self.stable[at], ScalarType.float32) for at in chosen])


def dtypes_of(kind):
    return sorted(kind.members, key=lambda dtype: dtype.name)


def every_op(dtype, seed):
    """Steps that apply each op that takes `dtype`, in a random order."""
    found = [(cls, dtype) for cls in callable_ops() if dtype in cls.TAKES.members]
    return [found[at] for at in np.random.default_rng(seed).permutation(len(found))]
