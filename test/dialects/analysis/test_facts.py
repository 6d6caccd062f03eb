import random
from itertools import product

from milliner.dialects.analysis.facts import Facts
from milliner.dialects.analysis.index import Index


def test_ranges_are_those_of_the_points_that_the_facts_allow():
    draw, variables = random.Random(0), [*map(Index.variable, "abc")]

    def some_index(terms):
        factors = (x * draw.choice([-2, -1, 1, 3]) for x in draw.sample(variables, terms))
        return sum(factors, Index(draw.randint(0, 6)))

    for _ in range(200):
        conditions = [end for x in variables for end in (x + draw.randint(0, 2), 3 - x)]
        conditions += [some_index(draw.randint(1, 2)) // draw.randint(1, 2) for _ in range(2)]
        index = some_index(draw.randint(1, 3)) // draw.choice([1, 1, 2])
        points = (dict(zip("abc", at, strict=True)).get for at in product(range(-2, 4), repeat=3))
        allowed = [at for at in points if all(each.evaluate(at) >= 0 for each in conditions)]
        values = [index.evaluate(at) for at in allowed]
        assert Facts(conditions).range(index) == (min(values), max(values))


def test_facts_allow_just_what_some_point_does():
    draw, variables = random.Random(1), [*map(Index.variable, "abc")]
    points = [dict(zip("abc", at, strict=True)).get for at in product(range(-3, 5), repeat=3)]

    def some_conditions(count):
        sums = (
            sum(x * draw.choice([-3, -1, 1, 2]) for x in draw.sample(variables, draw.randint(1, 2)))
            for _ in range(count)
        )
        return [(each + draw.randint(-4, 4)) // draw.randint(1, 2) for each in sums]

    def holds(conditions, at):
        return all(each.evaluate(at) >= 0 for each in conditions)

    for _ in range(400):
        conditions = [end for x in variables for end in (x + draw.randint(-2, 3), 4 - x)]
        facts = Facts(conditions + some_conditions(draw.randint(0, 2)))
        ways = [some_conditions(draw.randint(0, 2)) for _ in range(draw.randint(1, 2))]
        allowed, (index,) = [at for at in points if holds(facts.conditions, at)], some_conditions(1)
        values = {index.evaluate(at) for at in allowed}
        assert facts.allows(ways) == any(holds(way, at) for way in ways for at in allowed)
        if allowed:
            assert facts.implies(index) == (min(values) >= 0)
            assert facts.fixed_value(index) == (min(values) if len(values) == 1 else None)
