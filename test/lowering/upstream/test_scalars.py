"""Each op of `arith` and `math` that has a formula in `es` keeps its meaning at the extremes."""

import numpy as np
import pytest
from support.upstream import compiled, read, run_upstream

from milliner.dialects.es.interpreter import interpret

FLOATS = np.float32([0, -0.0, 0.5, -0.5, 0.49999997, 1, -1.5, 2.5, 77, np.inf, -np.inf, np.nan])
INTEGERS = np.int32([1, -1, 2, -2, 7, -7, 31, 255, 2**31 - 1, 1 - 2**31])
SHIFTS = np.int32([0, 1, 7, 31])
RELATIONS = "eq gt ge lt le ne".split()  # noqa: SIM905


def each_of(prefix, names, suffix):
    return [f"%r = {prefix}{name} {suffix}" for name in names.split()]


def flags(lines):
    return [f"{line.replace('%r', '%t')}\n%r = arith.uitofp %t : i1 to T" for line in lines]


def through(*steps):
    lines, last = [], "%a"
    for number, step in enumerate(steps, 1):
        name, _, types = step.partition(" ")
        made = "%r" if number == len(steps) else f"%t{number}"
        lines, last = [*lines, f"{made} = arith.{name} {last} : {types}"], made
    return "\n".join(lines)


PREDICATES = " ".join([f"{x}{y}," for x in "ou" for y in RELATIONS] + ["ord, uno,"])
ON_FLOATS = [
    *each_of("arith.", "addf subf mulf divf remf maximumf minimumf maxnumf minnumf", "%a, %b : T"),
    *each_of("math.", "absf ceil floor round roundeven trunc rsqrt", "%a : T"),
    *flags(each_of("arith.cmpf ", PREDICATES, "%a, %b : T")),
    *flags(each_of("math.", "isnan isfinite", "%a : T")),
]
ON_INTEGERS = [
    *each_of("arith.", "divsi divui remsi remui floordivsi ceildivsi maxui minui", "%a, %b : T"),
    *(
        line.replace("uitofp", "extui")
        for line in flags(each_of("arith.cmpi ", "ne, slt, sge, ult, ule, ugt, uge,", "%a, %b : T"))
    ),
    through("trunci T to i8", "extsi i8 to T"),
    through("trunci T to i8", "index_castui i8 to index", "index_cast index to T"),
    through("trunci T to i1", "extui i1 to T"),
    through("uitofp T to f64", "truncf f64 to f32", "bitcast f32 to T"),
    through("uitofp T to f64", "fptoui f64 to T"),
]


def program(lines, element, size):
    whole, bodies = f"tensor<{size}x{element}>", []
    for number, line in enumerate(lines):
        operands = f"ins(%x, %y : {whole}, {whole}) outs(%x : {whole})"
        body = f"{line.replace('T', element)}\nlinalg.yield %r : {element}"
        arguments = ", ".join(f"%{name}: {element}" for name in "abc")
        bodies.append(f"%{number} = linalg.map {operands} ({arguments}) {{\n{body}\n}}")
    types = ", ".join([whole] * len(lines))
    head = f"func.func @f(%x: {whole}, %y: {whole}) -> ({types}) {{"
    values = ", ".join(f"%{number}" for number in range(len(lines)))
    return "\n".join([head, *bodies, f"return {values} : {types} }}"])


@pytest.mark.parametrize(
    ("lines", "element", "left", "right"),
    [
        (ON_FLOATS, "f32", FLOATS, FLOATS),
        (ON_INTEGERS, "i32", INTEGERS, INTEGERS),
        (each_of("arith.", "shli shrsi shrui", "%a, %b : T"), "i32", INTEGERS, SHIFTS),
    ],
)
def test_formulas(lines, element, left, right, tmp_path):
    inputs = [each.ravel() for each in np.meshgrid(left, right)]
    text = program(lines, element, inputs[0].size)
    found = interpret(read(text, tmp_path)[0], inputs)
    for line, a, b in zip(lines, found, run_upstream(text, inputs), strict=True):
        np.testing.assert_array_equal(a, b, line, strict=True)


def test_integer_powers(tmp_path):
    a, b = (each.ravel() for each in np.meshgrid(np.int8([1, -1, 2, -3]), np.int8([0, 5, -3, -2])))
    found = compiled(program(["%r = math.ipowi %a, %b : T"], "i8", a.size), tmp_path)(a, b)
    assert (found == np.trunc(a.astype(float) ** b).astype(int).astype(np.int8)).all()
