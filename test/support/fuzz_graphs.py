"""Random graphs that hold the rules' formulas, most of them bent into near misses.

    python -m support.fuzz_graphs FIRST_SEED COUNT [--compile-every N]    # in test/

The oracle is NumPy, one op at a time. It also runs with each rounding disturbed, to learn how much
a bent formula magnifies such errors.
"""

import argparse
import sys
import tempfile
import traceback
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
from support.graphs import compiled, listed
from support.random_graphs import TOLERANCES, Known, RandomGraph, dtypes_of, every_op
from support.rule_cases import CASES, inputs_of

from milliner import MillinerError, es
from milliner.dialects.es import ops
from milliner.dialects.es.emitter import Emitter
from milliner.dialects.es.numerics import is_float, wide
from milliner.dialects.es.types import ANY
from milliner.dialects.es.values import constant_value, tensor_op
from milliner.dialects.kit import Kind
from milliner.dialects.scalar_type import ScalarType
from milliner.pipeline import Pipeline

FORMULAS = [formula for cases in CASES.values() for formula in (*cases.fires * 3, *cases.misses)]
DISTURBED_RUNS = 3
RELATIVES = [
    (ops.Add, ops.Sub, ops.Mul, ops.Div, ops.Max),
    (ops.ReduceSum, ops.ReduceMean, ops.ReduceMax),
    (ops.Neg, ops.Abs, ops.Relu, ops.Exp, ops.Tanh, ops.Erf, ops.Sigmoid, ops.Sqrt),
]


class NearMisses(RandomGraph):
    """A step is an op class, as before, or a formula."""

    def __init__(self, seed):
        rng = np.random.default_rng([seed, 1])
        plain = every_op(ScalarType.float32, seed)
        formulas = [
            (FORMULAS[at], ScalarType.float32) for at in rng.integers(len(FORMULAS), size=3)
        ]
        self.extra_users, self.bends = [], Counter()
        super().__init__(seed, [*plain[:1], *formulas[:2], *plain[1:3], formulas[2]])
        self.outputs += self.extra_users
        self.graph = self.builder.build({f"y{at}": x.tensor for at, x in enumerate(self.outputs)})

    def _add_op(self):
        if isinstance(self.cls, type):
            return super()._add_op()
        given = [self._input(shape, dtype) for shape, dtype in inputs_of(self.cls)]
        self.arrays = {x.tensor.ir_value: [x.array] * (1 + DISTURBED_RUNS) for x in given}
        self.made, self.shared, self.rate = [given[0].tensor], [], self._pick([0, 0.1, 0.2, 0.4])
        self.builder.emitter.apply = self._apply_bent
        try:
            results = listed(self.cls(*(x.tensor for x in given)))
        except MillinerError:  # A bend left a later op with shapes that do not fit.
            results = self.made[-1:]
        finally:
            del self.builder.emitter.apply
        *others, last = [given[0], *filter(None, map(self._known, [*self.shared, *results]))]
        self.extra_users += others[1:]
        if last.magnitude < 1e4:
            self.pool.append(last)
        return last

    def _input(self, shape, dtype):
        earlier = [
            x for x in self.pool if x.exact and (x.array.shape, x.array.dtype) == (shape, dtype)
        ]
        if earlier and self._chance(0.5):
            return self._pick(earlier)
        outer, self.dtype = self.dtype, ScalarType[dtype]
        fresh, self.dtype = self._fresh(shape), outer
        return fresh

    def _apply_bent(self, cls, **arguments):
        made = None
        if self._chance(self.rate):
            bend = self._pick(
                [
                    self._attribute,
                    self._order,
                    self._rank,
                    self._broadcast,
                    self._relative,
                    self._number,
                ]
            )
            with suppress(MillinerError):
                if bent := bend(cls, dict(arguments)):
                    made = Emitter.apply(self.builder.emitter, bent[0], **bent[1])
                    self.bends[bend.__name__] += 1
        made = Emitter.apply(self.builder.emitter, cls, **arguments) if made is None else made
        self.made.append(made)
        if self._chance(self.rate / 4):
            self.shared.append(made)
            self.bends["_user"] += 1
        return made

    def _attribute(self, cls, arguments):
        if not (fields := cls.fields(Kind.ATTRIBUTE)):
            return None
        field = self._pick(fields)
        old = arguments.get(field.name, field.default)
        if field.hint is bool:
            new = not old
        elif field.hint is float:
            new = old + 0.5
        elif field.hint is ScalarType:
            new = self._pick(dtypes_of(ANY))
        elif np.ndim(old) == 0 or field.name == "axes":
            new = int(self.rng.integers(-3, 3))
        else:
            new = self.rng.permutation(list(old)).tolist()
        return cls, arguments | {field.name: new}

    def _order(self, cls, arguments):
        if "xs" in arguments:
            return cls, arguments | {"xs": list(arguments["xs"])[::-1]}
        return "b" in arguments and (cls, arguments | {"a": arguments["b"], "b": arguments["a"]})

    def _rank(self, cls, arguments):
        def raised(x):
            if isinstance(x, es.Tensor):
                return self._plain(
                    ops.Reshape, x=x, shape=self._pick([(1, *x.shape), (*x.shape, 1)])
                )
            return np.reshape(x, (1, 1, 1, 1, *np.shape(x))[-5:]).tolist()

        return self._with_operand(cls, arguments, raised)

    def _broadcast(self, cls, arguments):
        def narrowed(x):
            if not isinstance(x, es.Tensor):
                return (
                    np.multiply(
                        x, self._pick([[1, 1, 1, 1], [1, 2, 1, 1], [[1], [1], [2], [1]]])
                    ).tolist()
                    if np.ndim(x) == 0
                    else x[..., None]
                )
            sizes = [min(size, 1) if self._chance(0.5) else size for size in x.shape]
            return self._plain(ops.Slice, x=x, starts=[0] * x.ndim, sizes=sizes, steps=[1] * x.ndim)

        return self._with_operand(cls, arguments, narrowed)

    def _number(self, cls, arguments):
        numbers = [key for key in ("a", "b") if isinstance(arguments.get(key), int | float)]
        return numbers and (
            cls,
            arguments | {numbers[0]: arguments[numbers[0]] * self._pick([-1, 2, 0, 1.01])},
        )

    def _relative(self, cls, arguments):
        return next(
            ((self._pick(family), arguments) for family in RELATIVES if cls in family), None
        )

    def _with_operand(self, cls, arguments, change):
        names = [
            f.name
            for f in cls.fields(Kind.OPERAND)
            if isinstance(arguments.get(f.name), es.Tensor | np.ndarray | int | float)
        ]
        return names and (cls, arguments | {(name := self._pick(names)): change(arguments[name])})

    def _plain(self, cls, **arguments):
        return Emitter.apply(self.builder.emitter, cls, **arguments)

    def _known(self, tensor):
        """None if it fails, or disturbed roundings move a NaN, an infinity or a whole number."""
        try:
            with self.builder.emitter.building():
                array, *disturbed = self._evaluated(tensor.ir_value)
        except ops.IndexOutOfRangeError:
            return None
        if not is_float(array):
            return (
                Known(tensor, array) if all(np.array_equal(array, x) for x in disturbed) else None
            )
        finite = np.isfinite(wide(array))
        if not all(
            np.array_equal(wide(array)[~finite], wide(x)[~finite], True)
            and np.isfinite(wide(x)[finite]).all()
            for x in disturbed
        ):
            return None
        moved = max(abs(wide(x)[finite] - wide(array)[finite]).max(initial=0) for x in disturbed)
        largest = abs(wide(array)[finite]).max(initial=1)
        return Known(tensor, array, False, max(largest, 8 * moved / TOLERANCES[array.dtype.name]))

    def _evaluated(self, value):
        if value not in self.arrays:
            if (array := constant_value(value)) is not None:
                return [array] * (1 + DISTURBED_RUNS)
            op = tensor_op(value)
            runs = [
                op.run(lambda x, run=run: self._evaluated(x)[run])
                for run in range(1 + DISTURBED_RUNS)
            ]
            self.arrays[value] = [runs[0], *(self._disturbed(op, each) for each in runs[1:])]
        return self.arrays[value]

    def _disturbed(self, op, array):
        if not is_float(array) or isinstance(op, ops.View | ops.Concat | ops.Pad | ops.Where):
            return array
        with np.errstate(all="ignore"):
            step = 2 * float(np.spacing(array.dtype.type(1)))
            noisy = wide(array) * (1 + step * self.rng.choice([-1, 1], array.shape))
            return np.where(wide(array) * 64 % 1 == 0, array, noisy.astype(array.dtype))


def check(seed, *, compile=False):
    """Returns how often each rule fired, and each kind of bend was made."""
    random, pipeline = NearMisses(seed), Pipeline()
    optimised = pipeline.optimise(random.graph)
    optimised.program.verify()
    random.check(optimised.evaluate(*random.inputs))
    if compile:
        with tempfile.TemporaryDirectory() as folder:
            random.check(compiled(random.graph, Path(folder))(*random.inputs))
    return pipeline.report.rule_counts + random.bends


def main(check, description):
    parser = argparse.ArgumentParser(description=description.partition("\n")[0])
    parser.add_argument("first_seed", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--compile-every", type=int, default=16, metavar="N")
    options = parser.parse_args()
    counts, failures = Counter(), 0
    for seed in range(options.first_seed, options.first_seed + options.count):
        try:
            counts += check(seed, compile=seed % options.compile_every == options.compile_every - 1)
        except Exception:
            failures += 1
            print(f"FAILED {seed}\n{traceback.format_exc(-2)}", flush=True)
        print(f"checked seed {seed}", end="\r", file=sys.stderr)
    print(dict(counts), f"{options.count} cases, {failures} failures", sep="\n")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(check, __doc__))
