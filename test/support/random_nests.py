"""Random nests under random schedules and plans, each with what NumPy says that it computes.

Every nest here gives the same result in any order, and the data are small whole numbers, so a
result must be exact even in floating point.
"""

import random
from contextlib import suppress

import numpy as np

import milliner as acc
from milliner import Role, ScalarType

SIZES = (1, 2, 3, 4, 5, 7, 8, 11, 13, 16, 17, 19, 23, 31, 32, 37)
TILES = (1, 2, 3, 4, 4, 5, 6, 8, 8, 16, 40)
TYPES = ("float32", "float32", "float32", "float64", "int32", "int32", "int64", "int16", "uint8")
WIDER = {"float32": "float64", "int32": "int64", "int16": "float32", "uint8": "int16"}
LAYOUTS = (acc.Array.Layout.FIRST_MAJOR, acc.Array.Layout.LAST_MAJOR)
MAX_LOOPS = 8


class Case:
    """The case of a seed. `skipped` numbers the calls to leave out, which is how one shrinks."""

    sources = ()  # In place of all.

    def __init__(self, seed, target=None, skipped=()):
        self.seed, self.skipped, self.calls = seed, set(skipped), 0
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.dtype = self.random.choice(TYPES)
        self.is_dynamic = self.random.random() < 0.35
        self.sizes, self.initial, self.expected = {}, {}, {}
        self.log = [f"seed {seed}, {self.dtype}"]
        self._names, self.short = {}, set()
        self.plan = self.make_plan(target)

    def make_plan(self, target):
        plan = self.random.choice(self.sources or SOURCES)(self).create_plan(target)
        self._draw(self.random.randrange(7), PLAN_CALLS, plan)
        return plan

    @property
    def args(self):
        arrays = [each for each in self.initial if each.role not in (Role.CONST, Role.TEMP)]
        return [*self.sizes, *arrays]

    def size(self, value=None):
        """A number, or a dimension that will be given that number."""
        value = value or self.random.choice(SIZES)
        if not self.is_dynamic or self.random.random() < 0.3:
            return value
        dimension = acc.Dimension(f"n{len(self.sizes)}")
        self.sizes[dimension] = value
        return dimension

    def value(self, size):
        return self.sizes.get(size, size)

    def array(self, role, *shape):
        name, layout = f"a{len(self.initial)}", self.random.choice([LAYOUTS[0], *LAYOUTS])
        data = self.numbers.integers(-4, 5, [self.value(n) for n in shape]).astype(self.dtype)
        if role is Role.INPUT and self.random.random() < 0.15:
            role = Role.CONST
        if role is Role.TEMP:
            data[...] = 0
        made = acc.Array(role, name, data, ScalarType[self.dtype], layout, shape=shape)
        self.initial[made], self.expected[made] = data, data.copy()
        self.log.append(f"{made} {data.shape} {layout.name}")
        return made

    def nest(self, shape, logic):
        nest = acc.Nest(shape)
        indices = nest.get_indices()
        nest.iteration_logic(lambda: logic(*indices))
        schedule = nest.create_schedule()
        self.log.append(f"{logic.__name__} over {shape}: {self._show(indices)}")
        return schedule

    def transform(self, schedule, most=6, skewable=lambda index: True):
        self.skewable = skewable
        self._draw(self.random.randrange(most + 1), SCHEDULE_CALLS, schedule)
        return schedule

    def call(self, function, *args, **options):
        made = function(*args, **options)
        listed = [*map(self._show, args), *(f"{k}={self._show(v)}" for k, v in options.items())]
        result = "" if made is None else f"{self._show(made)} = "
        self.log.append(f"{result}{function.__name__}({', '.join(listed)})")
        return made

    def _draw(self, count, makers, subject):
        for _ in range(count):
            choose = random.Random(self.random.random())
            self.calls += 1
            if self.calls not in self.skipped:
                choose.choice(makers)(self, choose, subject)

    def _show(self, thing):
        if isinstance(thing, list | tuple):
            return f"[{', '.join(map(self._show, thing))}]"
        if isinstance(thing, acc.LoopIndex | acc.Cache):
            letter = "c" if isinstance(thing, acc.Cache) else "x"
            return self._names.setdefault(thing, f"{letter}{len(self._names)}")
        if isinstance(thing, acc.Schedule):
            return f"schedule{self._show(thing.get_indices())}"
        return str(getattr(thing, "name", thing))


# Nests.


def matmul(case, role=Role.INPUT_OUTPUT):
    m, n, k = case.size(), case.size(), case.size()
    A, B, C = case.array(Role.INPUT, m, k), case.array(Role.INPUT, k, n), case.array(role, m, n)
    case.expected[C] += case.initial[A] @ case.initial[B]

    def matmul(i, j, k):
        C[i, j] += A[i, k] * B[k, j]

    return case.nest((m, n, k), matmul)


def stencil(case):
    m, n = case.size(), case.size()
    A = case.array(Role.INPUT, case.size(case.value(m) + 2), case.size(case.value(n) + 2))
    B, a = case.array(Role.INPUT_OUTPUT, m, n), case.initial[A]
    case.expected[B] += a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] * 2 - a[1:-1, 2:]

    def stencil(i, j):
        B[i, j] += A[i, j + 1] + A[i + 2, j + 1] + A[i + 1, j] * 2 - A[i + 1, j + 2]

    return case.nest((m, n), stencil)


def convolution(case):
    n, taps, stride = case.size(), case.size(case.random.randint(1, 5)), case.random.randint(1, 3)
    A = case.array(Role.INPUT, case.size((case.value(n) - 1) * stride + case.value(taps)))
    W, B = case.array(Role.INPUT, taps), case.array(Role.INPUT_OUTPUT, n)
    windows = np.lib.stride_tricks.sliding_window_view(case.initial[A], case.value(taps))
    case.expected[B] += windows[::stride] @ case.initial[W]

    def convolution(i, k):
        B[i] += A[i * stride + k] * W[k]

    convolution.__name__ += f"_with_stride_{stride}"
    return case.nest((n, taps), convolution)


def reduction(case):
    shape, kept = (case.size(), case.size()), case.random.choice([0, 1, None])
    A = case.array(Role.INPUT, *shape)
    B = case.array(Role.INPUT_OUTPUT, 1 if kept is None else shape[kept])
    combine, ufunc = case.random.choice([(lambda a, b: a + b, np.add), (acc.max, np.maximum)])
    reduced = ufunc.reduce(case.initial[A], None if kept is None else 1 - kept, case.dtype)
    case.expected[B] = ufunc(case.initial[B], reduced)

    def reduction(*point):
        place = 0 if kept is None else point[kept]
        B[place] = combine(B[place], A[point])

    reduction.__name__ = f"{ufunc.__name__}_keeping_{kept}"
    return case.nest(shape, reduction)


def transpose(case):
    shape = [case.size() for _ in range(case.random.randint(2, 3))]
    order = case.random.sample(range(len(shape)), len(shape))
    A, B = case.array(Role.INPUT, *shape), case.array(Role.OUTPUT, *(shape[a] for a in order))
    case.expected[B] = case.initial[A].transpose(order)

    def transpose(*point):
        B[[point[axis] for axis in order]] = A[point]

    transpose.__name__ += f"_{order}"
    return case.nest(shape, transpose)


def masked_copy(case):
    """The mask is all that keeps the reads inside the source."""
    m, n, valid = case.size(), case.size(), case.size()
    A, B = case.array(Role.INPUT, m, valid), case.array(Role.INPUT_OUTPUT, m, n)
    shared = min(case.value(n), case.value(valid))
    case.expected[B][:, :shared] += case.initial[A][:, :shared]
    case.expected[B][:, shared:] = 1

    def masked_copy(i, j):
        acc.If(j < valid, lambda: B[i, j].set(B[i, j] + A[i, j])).Else(lambda: B[i, j].set(1))

    return case.nest((m, n), masked_copy)


def band(case):
    """A product in which only a band of the left matrix counts."""
    m, n, k, below = case.size(), case.size(), case.size(), case.random.randint(0, 9)
    A, B = case.array(Role.INPUT, m, k), case.array(Role.INPUT, k, n)
    C = case.array(Role.INPUT_OUTPUT, m, n)
    case.expected[C] += np.triu(np.tril(case.initial[A], 1), -below) @ case.initial[B]

    def band(i, j, k):
        inside = acc.logical_and(k <= i + 1, k + below >= i)
        acc.If(inside, lambda: C[i, j].set(C[i, j] + A[i, k] * B[k, j]))

    return case.nest((m, n, k), band)


def sparse_update(case):
    """Writes every other element, backwards, and only for some data."""
    m, n = case.size(), case.random.choice(SIZES)
    A, B = case.array(Role.INPUT, m, n), case.array(Role.INPUT_OUTPUT, m, 2 * n - 1)
    a, touched = case.initial[A], case.expected[B][:, ::-2]
    touched[a > 0] = a[a > 0]

    def sparse_update(i, j):
        acc.If(A[i, j] > 0, lambda: B[i, 2 * (n - 1 - j)].set(A[i, j]))

    return case.nest((m, n), sparse_update)


NESTS = (
    matmul,
    matmul,
    stencil,
    convolution,
    reduction,
    transpose,
    masked_copy,
    band,
    sparse_update,
)


def single(case):
    return case.transform(case.random.choice(NESTS)(case))


def unrelated(case, depth=0):
    """Nests that share no array, so that any fusion of them is right."""
    parts = [
        unrelated(case, 1)
        if depth == 0 and case.random.random() < 0.15
        else case.transform(case.random.choice(NESTS)(case), most=1)
        for _ in range(2)
    ]
    steps = [[part.get_index_range(i)[2] for i in part.get_indices()] for part in parts]
    alike = next((n for n, (a, b) in enumerate(zip(*steps, strict=False)) if a != b), 9)
    partial = min(int(case.random.random() * 4), alike, *map(len, steps))
    return case.transform(case.call(acc.fuse, parts, partial=partial), most=4 - 2 * depth)


def chain(case):
    """A product, then one or two steps on each of its elements."""
    parts = [matmul(case, case.random.choice([Role.INPUT_OUTPUT, Role.TEMP]))]
    shape = parts[0].nests[0].get_shape()[:2]
    for _ in range(case.random.randint(1, 2)):
        source = list(case.initial)[-1]
        result = case.array(Role.INPUT_OUTPUT, *shape)
        case.expected[result] += np.maximum(case.expected[source], 1)

        def clamp(i, j, source=source, result=result):
            result[i, j] += acc.max(source[i, j], 1)

        parts.append(case.nest(shape, clamp))
    if case.random.random() < 0.4:
        sizes = case.random.choice(TILES), case.random.choice(TILES)
        for part in parts:
            i, j, *rest = part.get_indices()
            inner = [case.call(part.split, i, sizes[0]), case.call(part.split, j, sizes[1])]
            case.call(part.reorder, [i, j, *rest, *inner])
    partial = case.random.randint(0, 2)
    if len(parts) == 3 and case.random.random() < 0.5:
        parts = [case.call(acc.fuse, parts[:2], partial=partial), parts[2]]
    fused = case.call(acc.fuse, parts, partial=partial)
    # Skewing a shared loop by one that is not would let a step run before the product is done.
    return case.transform(fused, most=5, skewable=set(fused.get_fused_indices()).__contains__)


SOURCES = (single, single, single, single, unrelated, chain)


# Schedules.


def split(case, choose, schedule):
    if len(schedule.get_indices()) < MAX_LOOPS:
        size = choose.choice(TILES)
        inner = case.call(schedule.split, choose.choice(schedule.get_indices()), size)
        if size <= 8:
            case.short.add(inner)


def reorder(case, choose, schedule):
    order, trial = schedule.get_indices(), schedule.snapshot()
    for _ in range(len(order) ** 2):  # Swap neighbours, for as long as the schedule agrees.
        place = choose.randrange(len(order) - 1)
        with suppress(ValueError):
            trial.reorder([*order[:place], order[place + 1], order[place], *order[place + 2 :]])
            order = trial.get_indices()
    case.call(schedule.reorder, order)


def pad(case, choose, schedule):
    case.call(schedule.pad, choose.choice(schedule.get_indices()), choose.randint(0, 5))


def skew(case, choose, schedule):
    indices = list(filter(case.skewable, schedule.get_indices()))
    if len(indices) > 1:
        index, reference = choose.sample(indices, 2)
        case.short.discard(index)
        case.call(schedule.skew, index, reference, choose.choice([None, None, 3]))


SCHEDULE_CALLS = (split, split, split, split, reorder, reorder, pad, skew)


# Plans.


def unroll(case, choose, plan):
    if short := [index for index in plan.schedule.get_indices() if index in case.short]:
        case.call(plan.unroll, choose.choice(short))


def vectorize(case, choose, plan):
    indices = plan.schedule.get_indices()
    case.call(plan.vectorize, choose.choice([indices[-1], choose.choice(indices)]))


def parallelize(case, choose, plan):
    indices = plan.schedule.get_indices()
    first = choose.choice([0, choose.randrange(len(indices))])
    case.call(
        plan.parallelize,
        indices[first : first + choose.randint(1, 3)],
        policy=choose.choice(["static", "dynamic"]),
        max_threads=choose.choice([None, None, 2, 3]),
    )


def cache(case, choose, plan):
    source = array = choose.choice(list(case.initial))
    indices, read_only = plan.schedule.get_indices(), array.role in (Role.INPUT, Role.CONST)
    way = choose.choice(["index", "index", "level", "max_elements"])
    top, budget = len(indices), choose.choice([1, 6, 40, 300, 5000])
    for _ in range(choose.choice([1, 1, 2])):  # The second is a cache of the first.
        level = choose.randint(1, top)
        trigger = choose.randint(level, top) if read_only and choose.random() < 0.3 else None
        options = {
            "index": {"index": indices[-level], "trigger_index": trigger and indices[-trigger]},
            "level": {"level": level, "trigger_level": trigger},
            "max_elements": {"max_elements": budget},
        }[way]
        strides = tuple(choose.sample([1, 50, 2500], len(array.shape)))
        options["layout"] = choose.choice([None, None, None, *LAYOUTS, strides])
        options["thrifty"] = choose.random() < 0.25
        options["double_buffer"] = read_only and choose.random() < 0.25
        if case.dtype in WIDER and choose.random() < 0.2:
            options["element_type"] = ScalarType[WIDER[case.dtype]]
        options = {key: value for key, value in options.items() if value}
        if choose.random() < 0.3:
            options["vectorize"] = choose.random() < 0.5
        source = case.call(plan.cache, source, **options)
        top, budget = level - 1, budget // 4
        if not top or not budget:
            break


PLAN_CALLS = (unroll, vectorize, vectorize, parallelize, cache, cache, cache)
