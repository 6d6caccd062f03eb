"""Random `linalg.generic`s and affine loops, against upstream's own lowering of them.

python -m support.fuzz_upstream FIRST COUNT
"""

import random
import sys
import tempfile
from itertools import count
from pathlib import Path

import numpy as np
from support.graphs import listed
from support.upstream import bufferized, compiled, random_inputs, read, run_upstream

from milliner.dialects.es.interpreter import interpret

_SIDE = 24


class Generics:
    """A chain of ops on integers, so that any order of the sums gives the same."""

    OPEN, LENGTHS = 0.15, (1, 2, 3, 4, 5)

    def __init__(self, seed):
        self.rng, self.numbers = random.Random(seed), count()
        self.arguments, self.sizes, self.lines, self.made = [], [], [], []

    def text(self):
        for _ in range(self.rng.randint(1, 3)):
            self.generic()
        names, types = (", ".join(x[n] for x in self.made) for n in range(2))
        head = f"func.func @f({', '.join(self.arguments)}) -> ({types}) {{"
        return "\n".join([head, *self.lines, f"return {names} : {types} }}"])

    def tensor(self, shape):
        for name, found, own in self.made:
            if own == shape and self.rng.random() < 0.8:
                return name, found
        written = ["?" if self.rng.random() < self.OPEN else size for size in shape]
        self.sizes += [size for size, text in zip(shape, written, strict=True) if text == "?"]
        name, found = f"%a{next(self.numbers)}", f"tensor<{''.join(f'{x}x' for x in written)}i32>"
        self.arguments.append(f"{name}: {found}")
        return name, found

    def generic(self):
        rng, first = self.rng, list(self.made[-1][2]) if self.made else []
        extents = first + rng.choices(
            self.LENGTHS, k=rng.randint(not first, max(5 - len(first), 1))
        )
        loops = list(range(len(extents)))
        reduced = [loop for loop in loops if rng.random() < 0.35]
        kept = rng.sample([x for x in loops if x not in reduced], len(loops) - len(reduced))
        inputs = [self.subscripts(extents, kept, reduced) for _ in range(rng.randint(1, 2))]
        inputs += [[(f"d{n}", size) for n, size in enumerate(first)]] * bool(first)
        output = [(f"d{n}", extents[n]) for n in kept]
        if rng.random() < 0.2:
            output.insert(rng.randint(0, len(output)), ("0", 1))
        plain = {text for each in (*inputs, output) for text, _ in each}
        used, maps = (
            len(inputs),
            [*inputs, [(f"d{n}", extents[n]) for n in loops if f"d{n}" not in plain], output],
        )
        *operands, (start, found) = (self.tensor(tuple(n for _, n in each)) for each in maps)
        dims = ", ".join(f"d{n}" for n in loops)
        listed_maps = ", ".join(
            f"affine_map<({dims}) -> ({', '.join(x for x, _ in each)})>" for each in maps
        )
        kinds = ", ".join('"reduction"' if n in reduced else '"parallel"' for n in loops)
        a, b = (f"%x{rng.randrange(used)}" for _ in range(2))
        name = f"%y{next(self.numbers)}"
        names, types = (", ".join(each) for each in zip(*operands, strict=True))
        update = rng.choice(["addi", "addi", "addi", "maxsi", "minsi", "subi"])
        other = rng.choice([a, a, a, b, "%place"])
        self.lines += [
            f"{name} = linalg.generic",
            f"{{indexing_maps = [{listed_maps}], iterator_types = [{kinds}]}}",
            f"ins({names} : {types}) outs({start} : {found}) {{",
            f"^bb0({''.join(f'%x{n}: i32, ' for n in range(len(operands)))}%total: i32):",
            f"%at = linalg.index {rng.choice(loops)} : index",
            "%place = arith.index_cast %at : index to i32",
            f"%left = arith.{rng.choice(['andi', 'subi', 'maxsi'])} {a}, {other} : i32",
            f"%term = arith.{rng.choice(['muli', 'muli', 'muli', 'ori'])} %left, {b} : i32",
            f"%next = arith.{update} %total, {rng.choice(['%term', '%term', '%left'])} : i32",
            f"linalg.yield {rng.choice(['%next'] * 9 + ['%term', a])} : i32 }} -> {found}",
        ]
        self.made.append((name, found, tuple(n for _, n in output)))

    def subscripts(self, extents, kept, reduced):
        """The text of each, and the length of its axis."""
        rng, found = self.rng, []
        loops = rng.sample(range(len(extents)), rng.randint(0, len(extents)))
        while loops:
            loop, kind, (step, gap) = loops.pop(), rng.random(), rng.choices([1, 1, 2, 3], k=2)
            reach, taps = step * (extents[loop] - 1), [x for x in loops if x in reduced]
            if kind < 0.4 and loop in kept and taps:
                loops.remove(tap := taps[0])
                reach += gap * (extents[tap] - 1)
                found.append((f"d{loop} * {step} + d{tap} * {gap}", reach + rng.randint(1, 3)))
            elif kind < 0.9:
                found.append((f"d{loop}", extents[loop]))
            else:
                odd = [
                    f"d{loop} * {step} + 1",
                    f"{reach} - d{loop} * {step}",
                    "1",
                    f"d{loop} mod 2",
                ]
                found.append((rng.choice(odd), reach + 2))
        return found


class Buffers(Generics):
    """Such a chain after upstream's bufferization, which passes values through allocations."""

    OPEN, LENGTHS = 0, (1, 2, 3, 9, 17)

    def text(self):
        text = super().text().replace("i32>, %", "i32> {bufferization.writable = false}, %")
        name, found, _ = self.made[-1]
        head, *lines, _ = text.split("\n")
        head = f"{head.partition(' -> ')[0]} -> {found} {{"
        return bufferized("\n".join([head, *lines, f"return {name} : {found} }}"]))


class Loops:
    """Imperfect nests, with carried sums, triangles, steps and overlapping accesses."""

    def __init__(self, seed):
        self.rng, self.numbers, self.lines, self.sizes = random.Random(seed), count(), [], []
        self.type = f"memref<{_SIDE}x{_SIDE}xi32>"

    def text(self):
        self.lines.append("%one = arith.constant 1 : i32")
        self.loop([], ["%one"])
        arguments = ", ".join(f"%m{n}: {self.type}" for n in range(5))
        return "\n".join([f"func.func @f({arguments}) {{", *self.lines, "return }"])

    def name(self):
        return f"%v{next(self.numbers)}"

    def element(self, counters, buffers):
        rng = self.rng
        at = counters[:2] if rng.random() < 0.7 else rng.choices(counters, k=2)
        at = [f"{x} + {int(rng.random() < 0.1)}" for x in at] + ["0"]
        return f"%m{rng.choice(buffers)}[{at[0]}, {at[1]}] : {self.type}"

    def loop(self, counters, values):
        rng, counter, result, carried = self.rng, self.name(), self.name(), self.name()
        stop = rng.choice([0, 1, 3, 7, 17, 21])
        if counters and rng.random() < 0.15:
            stop = f"affine_map<(i) -> (i)>({rng.choice(counters)})"
        start, step = rng.choice([0, 0, 1]), rng.choice([1, 1, 1, 2])
        head = f"affine.for {counter} = {start} to {stop} step {step}"
        carries = bool(counters) and rng.random() < 0.5
        if carries:
            head = f"{result} = {head} iter_args({carried} = {values[-1]}) -> i32"
        self.lines.append(head + " {")
        last = self.block([*counters, counter], [*values, *[carried] * carries], carries)
        if carries and rng.random() < 0.7:
            self.lines.append(f"{(total := self.name())} = arith.addi {carried}, {last} : i32")
            last = total
        self.lines.append(f"affine.yield {last} : i32 }}" if carries else "}")
        return [result] * carries

    def block(self, counters, values, carries):
        rng = self.rng
        for _ in range(rng.randint(1, 3)):
            if len(counters) < 3 and rng.random() < 0.5:
                values = values + self.loop(counters, values)
                continue
            loaded, made = self.name(), self.name()
            self.lines.append(f"{loaded} = affine.load {self.element(counters, range(5))}")
            name, other = rng.choice(["addi", "muli", "xori"]), rng.choice(values[-3:])
            self.lines.append(f"{made} = arith.{name} {loaded}, {other} : i32")
            values = [*values, made]
            if rng.random() < (0.2 if carries else 0.7):
                self.lines.append(f"affine.store {made}, {self.element(counters, range(3))}")
        if not carries:
            self.lines.append(f"affine.store {values[-1]}, {self.element(counters, range(3))}")
        return values[-1]


def check(kind, seed, folder):
    text = (source := kind(seed)).text()
    inputs = random_inputs(text, source.sizes, seed)
    wanted = run_upstream(text, inputs)
    if kind in (Buffers, Loops):
        results = [np.zeros_like(each) for each in wanted[: -len(inputs)]]
        compiled(text, folder)(*inputs, *results)
        found = [*results, *inputs]
    elif len((program := read(text, folder)[0]).functions()) == 1:
        found = interpret(program, inputs)
    else:
        found = listed(compiled(text, folder)(*inputs))
    for a, b in zip(found, wanted, strict=True):
        np.testing.assert_array_equal(a, b, text, strict=True)


if __name__ == "__main__":
    first, number = map(int, sys.argv[1:])
    for seed in range(first, first + number):
        for kind in Generics, Buffers, Loops:
            with tempfile.TemporaryDirectory() as folder:
                try:
                    check(kind, seed, Path(folder))
                except Exception as error:
                    print(f"{kind.__name__}({seed}): {type(error).__name__}: {str(error)[:200]}")
