"""What the operators of ops.h compute."""

import itertools
from pathlib import Path

import numpy as np

import milliner as acc
from milliner import es
from milliner.rewrite import expansion, kernel, pattern

mine = es.operators_in(Path(__file__).with_name("ops.h"))


@expansion("Affine")
def affine(x, bias, scale):
    y = x * scale if bias is None else x * scale + bias
    return y, y - x


@expansion("RunningSums")
def running_sums(xs, sums_count):
    sums = list(itertools.accumulate(xs))[:sums_count]
    return sums, sums[-1]


@expansion("Digest")
def digest(builder, i, f, b, s, t, array, is_, fs, bs, ss, ts, rows):
    numbers = [i, f, b, len(s), t.bytes, *([] if array is None else array.flat), *is_, *fs, *bs]
    numbers += [*map(len, ss), *(len(getattr(x, "name", x)) for x in ts), *map(sum, rows)]
    return builder.constant(np.array(numbers, np.float64))


@expansion("Chain")
def chain(x, stages, finish):
    y = x
    for stage in stages:
        y = stage(y)
    return finish(y, x)


@expansion("Neg")
def square(x):
    return x * x


@kernel(mine.Dense, shape=lambda x, w: (x.shape[0], w.shape[1]))
def dense(x, w, y, relu):
    product = acc.Nest((*y.shape, x.shape[1]))
    i, j, k = product.get_indices()

    @product.iteration_logic
    def _():
        y[i, j] += x[i, k] * w[k, j]

    schedule = product.create_schedule()
    if not relu:
        return schedule
    floor = acc.Nest(y.shape)
    m, n = floor.get_indices()

    @floor.iteration_logic
    def _():
        y[m, n] = acc.max(y[m, n], 0.0)

    return acc.fuse((schedule, floor.create_schedule()), partial=2)


@pattern(lambda x, w: es.Relu(mine.Dense(x, w)))
def fuse_relu(x, w):
    return mine.Dense(x, w, relu=True)
