"""Random nests under automatic plans, whose knobs are turned at random.

Many of these nests read what they write, so only some orders are right. The oracle is Python's
own loops, in the plain order. Integers wrap, and floats hold small whole numbers, so it is exact.
"""

import itertools
import math
import operator
from functools import reduce

import numpy as np
from support.random_nests import NESTS, SIZES, Case

import milliner as acc
from milliner import Role
from milliner._autoschedule import plan_with

MAX_POINTS = 12_000
GUARDS = (0, 0, 0, 1, 2, 3)
LONGER = (*SIZES, 48, 64, 67, 130)


class AutomaticCase(Case):
    def make_plan(self, target):
        source = self.random.choice([self.random.choice(NESTS), any_logic, any_logic])
        (nest,), chosen = source(self).nests, {}
        plan, knobs = plan_with(nest, target, chosen)
        for _ in range(self.random.choice([0, 1, 2, 4])):
            if knobs:
                name = self.random.choice(["parallel", *sorted(knobs)])
                chosen[name] = self.random.choice(knobs[name].alternatives) if name in knobs else 1
                plan, knobs = plan_with(nest, target, chosen)
        self.log += [str(chosen), plan.to_python()]
        return plan


class Element:
    """An element of an array. Each subscript is a factor for each loop, and a constant."""

    def __init__(self, factors, offsets, lookup=None):
        self.factors, self.offsets, self.lookup = factors, offsets, lookup
        self.array = None

    def subscripts(self, point, read):
        found = [
            sum((f * at for f, at in zip(row, point, strict=True) if f), offset)
            for row, offset in zip(self.factors, self.offsets, strict=True)
        ]
        return (read(self.lookup, (found[0],)), *found[1:]) if self.lookup else tuple(found)

    def reach(self, extents):
        """The least and the greatest of each subscript."""
        spans = self.factors * (np.array(extents) - 1)
        return spans.clip(max=0).sum(1) + self.offsets, spans.clip(min=0).sum(1) + self.offsets

    def __repr__(self):
        rows = " ".join(
            f"{[*row]}{at:+}" for row, at in zip(self.factors.tolist(), self.offsets, strict=True)
        )
        return f"{self.array.name}({rows}{' looked up' * bool(self.lookup)})"


def any_logic(case):
    choose = case.random
    extents = [MAX_POINTS + 1]
    while math.prod(extents) > MAX_POINTS:
        extents = [choose.choice(LONGER) for _ in range(choose.choice([1, 2, 2, 3, 3, 3, 4, 5]))]
    is_float = case.dtype.startswith("float")
    statements = [_statement(case, extents, is_float) for _ in range(choose.choice([1, 1, 2]))]
    bounds = [_element(choose, len(extents), simple=0.3) for _ in range(choose.choice(GUARDS))]
    guards = [(row.tolist(), choose.randint(-3, 3)) for each in bounds for row in each.factors[:1]]
    guards = [([-n for n in row], 9) if choose.random() < 0.4 else (row, at) for row, at in guards]
    case.log += [*map(str, statements), f"the first where these are positive: {guards}"]

    def run(statement, point, read, write, larger):
        target, update, combine, operands = statement
        value = reduce(combine, (read(x.array, x.subscripts(point, read)) for x in operands))
        at = target.subscripts(point, read)
        if update is not None:
            value = (larger if update is max else update)(read(target.array, at), value)
        write(target.array, at, value)

    def tests(point):
        return [sum(map(operator.mul, point, row), at) > 0 for row, at in guards]

    def logic(*point):
        def body(arm):
            for each in arm:
                run(each, point, operator.getitem, operator.setitem, acc.max)

        if not guards:
            body(statements)
            return
        branch = acc.If(reduce(acc.logical_and, tests(point)), lambda: body(statements[:1]))
        if statements[1:]:
            branch.Else(lambda: body(statements[1:]))

    def read(array, at):
        return case.expected[array][at]

    def write(array, at, value):
        case.expected[array][at] = value

    for each in (x for target, *_, operands in statements for x in (target, *operands)):
        each.factors, each.offsets = each.factors.astype(object), each.offsets.tolist()
    points = list(itertools.product(*map(range, extents)))
    if len({all(tests(point)) for point in points}) == 1:
        guards.clear()  # An arm that could run only outside the arrays would be an error.
    with np.errstate(over="ignore"):
        for point in points:
            arms = statements[1:], statements[:1]
            for each in arms[all(tests(point))] if guards else statements:
                run(each, point, read, write, max)
    return case.nest([case.size(extent) for extent in extents], logic)


def _statement(case, extents, is_float):
    choose = case.random
    target = _element(choose, len(extents), simple=0.9)
    operands = [_element(choose, len(extents), simple=0.7) for _ in range(choose.randint(1, 2))]
    groups = [[target], *([each] for each in operands)]
    if choose.random() < 0.4:  # A neighbour of an operand, or of the result.
        group = choose.choice(groups[is_float:])
        shift = np.array([choose.choice([-1, 0, 0, 1]) for _ in group[0].offsets], int)
        turned = choose.random() < 0.2
        operands.append(Element(group[0].factors[:: -1 if turned else 1], shift))
        group.append(operands[-1])
    for group in groups:
        lows, highs = zip(*(each.reach(extents) for each in group), strict=True)
        low, high = np.min(lows, 0), np.max(highs, 0)
        shape = (high - low + 1).tolist()
        role = Role.INPUT_OUTPUT if target in group else Role.INPUT
        array = case.array(role, *map(case.size, shape))
        for each in group:
            each.array, each.offsets = array, each.offsets - low
        if shape and choose.random() < 0.1:
            places = case.numbers.integers(0, shape[0], shape[0], np.int32)
            group[0].lookup = lookup = acc.Array(Role.CONST, f"{array.name}_places", places)
            case.expected[lookup] = places
    update = choose.choice([operator.add, operator.add, operator.add, operator.sub, max, None])
    return target, update, choose.choice([operator.mul, operator.mul, operator.sub]), operands


def _element(choose, rank, simple):
    loops = choose.sample(range(rank), choose.randint(max(rank - 3, 0), min(rank, 3)))
    if choose.random() < 0.6:
        loops.sort()
    factors = np.eye(rank, dtype=int)[loops]
    for row in factors:
        if choose.random() > simple:
            row *= choose.choice([1, 1, 2, -1])
            row[choose.randrange(rank)] += choose.choice([0, 1, 1])
    return Element(factors, np.zeros(len(loops), int))
