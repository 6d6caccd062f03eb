"""Random pipelines of nests, placed at random or automatically. NumPy runs each nest in turn."""

import operator
from functools import reduce

import numpy as np
from support.random_nests import Case

import milliner as acc
from milliner import Role
from milliner._autoschedule import plan_with

LENGTHS = (1, 2, 3, 5, 8, 12, 17, 24, 33, 40, 70, 150)
EXACT = 2**15  # No stage multiplies a value by 256, so float32 holds what follows from this one.


class PipelineCase(Case):
    def __init__(self, seed, target, is_automatic):
        self.is_automatic = is_automatic
        super().__init__(seed, target)

    def make_plan(self, target):
        choose = self.random
        self.base = [self.size(choose.choice(LENGTHS)) for _ in range(2)]
        self.batch = [choose.choice([2, 3])] * (choose.random() < 0.2)
        self.images = [self.array(Role.INPUT, *self.batch, *self.base)]
        self.stages = []  # The nests of each.
        count = choose.randint(2, 5)
        for number in range(count):
            is_seen = number == count - 1 or choose.random() < 0.08
            self.role = Role.INPUT_OUTPUT if is_seen else Role.TEMP
            is_large = self.dtype.startswith("float") and any(
                abs(self.expected[each]).max() > EXACT for each in self.images
            )
            self.combiners = ["max"] if is_large else ["add", "sub", "max"]
            self.stages.append([])
            self.images.append((formula if is_large else choose.choice(STAGES))(self))
        plan = (self._automatic if self.is_automatic else self._by_hand)(target)
        self.log.append(plan.to_python())
        return plan

    def _automatic(self, target):
        nests, chosen = [nest for stage in self.stages for nest in stage], {}
        plan, knobs = plan_with(nests, target, chosen)
        for _ in range(self.random.choice([0, 1, 3, 6])):
            if knobs:
                name = self.random.choice(sorted(knobs))
                chosen[name] = self.random.choice(knobs[name].alternatives)
                plan, knobs = plan_with(nests, target, chosen)
        self.log.append(str(chosen))
        return plan

    def _by_hand(self, target):
        """Each stage, from the last back, takes the first of some places that is not refused."""
        choose, seed = self.random, self.random.random()
        *stages, (*setting_up, last) = self.stages
        stages, places = [*stages, *([each] for each in setting_up)], {}

        def planned():
            draw = type(choose)(seed)
            schedule = last.create_schedule()
            for index in draw.sample(schedule.get_indices(), draw.randint(0, 2)):
                schedule.split(index, draw.choice([1, 2, 3, 8, 16]))
            order = draw.sample(loops := schedule.get_indices(), len(loops))
            if schedule.is_valid_loop_order(order):
                schedule.reorder(order)
            loops, plan = schedule.get_indices(), schedule.create_plan(target)
            for number, stage in enumerate(stages):
                method, depth = places.get(number, ("compute_whole", 0))
                for nest in stage:
                    at = [loops[depth % len(loops)]] * (method in ("compute_at", "slide"))
                    getattr(schedule, method)(nest, *at)
                    if method != "inline" and draw.random() < 0.7:
                        plan.vectorize(nest.get_indices()[-1])
            plan.vectorize(loops[-1])
            plan.parallelize(draw.choice(loops))
            return plan

        depth = choose.randrange(8)
        for number in reversed(range(len(stages))):
            for method in choose.sample(["inline", "compute_at", "slide", "slide"], 3):
                depth = choose.choice([depth, depth, depth - 1])
                places[number] = method, depth
                try:
                    str(planned())
                    break
                except acc.InputError:
                    del places[number]
        return planned()

    def shape(self):
        """That of an image so far, or one near it."""
        sizes = []
        for size in self.random.choice(self.images[-2:]).shape[-2:]:
            near = [size] * 4 + [size - 1, size - 2, size + 2, (size + 1) // 2]
            sizes.append(self.random.choice([each for each in near if self.value(each) > 0]))
        return sizes

    def value(self, size):
        if isinstance(size, int) or size in self.sizes:
            return super().value(size)
        return size.in_terms_of(self.value)

    def read(self, shape, reach=(0, 0)):
        """An element of some image, as a function of the arrays' values and of a point."""
        choose = self.random
        image = choose.choice([self.images[-1], *self.images[-3:]])
        axes = [1, 0] if choose.random() < 0.05 else [0, 1]
        subscripts = [
            self._subscript(self.value(shape[n]) + reach[n], size)
            for n, size in zip(axes, image.shape[-2:], strict=True)
        ]

        def element(get, library, *point):
            *batch, y, x = point
            at = (f(library, (y, x)[n]) for f, n in zip(subscripts, axes, strict=True))
            return get(image, (*batch, *at))

        return element

    def _subscript(self, extent, size):
        choose, length = self.random, self.value(size)
        shift, room = choose.randint(-3, 3), length - extent

        def clamped(library, at):
            last = length - 1 if library is NUMPY else size - 1
            return library["min"](library["max"](at + shift, 0), last)

        ways = [clamped]
        if room >= 0:
            offset = choose.randint(0, min(room, 4))
            ways += [lambda _, at: at + offset] * 8 + [lambda _, at: extent - 1 - at]
        if 2 * extent - 1 <= length:
            ways += [lambda _, at: 2 * at] * 12
        if (extent + 1) // 2 <= length:
            ways += [lambda _, at: at // 2]
        return choose.choice(ways)

    def add(self, result, loops, where, value, update=None):
        """The nest that stores `value` in `result`, or combines the two by `update`."""
        loops = [*self.batch, *loops]

        def logic(*point):
            at, new = where(*point), value(operator.getitem, TRACED, *point)
            result[at] = TRACED[update](result[at], new) if update else new

        (nest,) = self.nest(loops, logic).nests
        self.stages[-1].append(nest)
        point = np.indices([*map(self.value, loops)])
        new = np.broadcast_to(
            value(lambda x, at: self.expected[x][at], NUMPY, *point), point[0].shape
        )
        if update:
            NUMPY[update].at(self.expected[result], where(*point), new)
        else:
            self.expected[result][where(*point)] = new
        return nest

    def result(self, shape):
        return self.array(self.role, *self.batch, *shape)

    def mix(self, shape):
        reads = [self.read(shape) for _ in range(self.random.randint(1, 4))]
        how = self.random.choice(self.combiners)
        return lambda get, library, *at: reduce(library[how], (f(get, library, *at) for f in reads))


NUMPY = {"add": np.add, "sub": np.subtract, "max": np.maximum, "min": np.minimum}
TRACED = {"add": operator.add, "sub": operator.sub, "max": acc.max, "min": acc.min}


def formula(case):
    result = case.result(shape := case.shape())
    case.add(result, shape, lambda *at: at, case.mix(shape))
    return result


def padded(case):
    """The border stays zero."""
    shape = case.shape()
    result = case.result([size + 2 for size in shape])
    case.add(result, shape, lambda *at: (*at[:-2], at[-2] + 1, at[-1] + 1), case.mix(shape))
    return result


def window(case):
    result, taps = case.result(shape := case.shape()), case.random.choice([2, 3, 5])
    dy, dx = case.random.choice([(0, 1), (1, 0)])
    if case.random.random() < 0.4:
        case.add(result, shape, lambda *at: at, case.mix(shape))
    read = case.read(shape, (dy * (taps - 1), dx * (taps - 1)))

    def term(get, library, *at):
        *batch, y, x, k = at
        return read(get, library, *batch, y + k * dy, x + k * dx)

    case.add(result, [*shape, taps], lambda *at: at[:-1], term, case.random.choice(["add", "max"]))
    return result


def product(case):
    image, columns = case.images[-1], case.random.choice(LENGTHS)
    rows, depth = image.shape[-2], min(case.value(image.shape[-1]), 40)
    weights, result = case.array(Role.INPUT, depth, columns), case.result([rows, columns])

    def term(get, _, *at):
        *batch, i, j, k = at
        return get(image, (*batch, i, k)) * get(weights, (k, j))

    case.add(result, [rows, columns, depth], lambda *at: at[:-1], term, "add")
    return result


def centred(case):
    """Each element less the sum of its row."""
    image = case.images[-1]
    shape, sums = image.shape[-2:], case.array(Role.TEMP, *image.shape[:-1])
    case.add(sums, shape, lambda *at: at[:-1], lambda get, _, *at: get(image, at), "add")
    case.stages.append([])
    result = case.result(shape)
    case.add(result, shape, lambda *at: at, lambda get, _, *at: get(image, at) - get(sums, at[:-1]))
    return result


def overwritten(case):
    """An image changes in place, after others may have read it."""
    if (image := case.random.choice(case.images)).role is not Role.TEMP:
        return formula(case)
    case.add(image, image.shape[-2:], lambda *at: at, lambda get, _, *at: 1 - get(image, at))
    case.stages.append([])
    return formula(case)


STAGES = (*[formula] * 6, padded, window, window, product, centred, overwritten)
