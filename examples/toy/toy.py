"""Toy, a language of matrices: its dialect, its rules and its front end.

`python toy.py PROGRAM` prints IR, and `milliner compile --plugin toy.py` compiles that.
"""

import ast
import sys
from pathlib import Path

from mlir import ir
from mlir.dialects import arith, func, linalg

import milliner
from milliner import rewrite
from milliner.rewrite import Constraint, Op, lowering, op, operand, result, rule


def matrix(rows, columns):
    return ir.RankedTensorType.get([rows, columns], ir.F32Type.get())


def is_matrix(found):
    return (
        isinstance(found, ir.RankedTensorType) and found.rank == 2 and found == matrix(*found.shape)
    )


MATRIX = Constraint("a matrix of f32", is_matrix)


# The dialect.


@op("toy")
class Scale(Op):
    x: ir.Value = operand(MATRIX)
    by: float
    y: ir.Value = result()

    def infer(self):
        return [self.x.type]


@op("toy")
class Product(Op):
    a: ir.Value = operand(MATRIX)
    b: ir.Value = operand(MATRIX)
    y: ir.Value = result()

    def check(self):
        if self.a.type.shape[1] != self.b.type.shape[0]:
            raise milliner.InputError(f"cannot multiply {self.a.type} by {self.b.type}")

    def infer(self):
        return [matrix(self.a.type.shape[0], self.b.type.shape[1])]


@op("toy")
class Running(Op):
    """The running totals down each column."""

    x: ir.Value = operand(MATRIX)
    y: ir.Value = result()

    def infer(self):
        return [self.x.type]


# A rule within the dialect, and one down to each of upstream's dialects, es and nest.


@rule(Scale)
def merge_scales(outer):
    inner = Scale.match(outer.x.owner) if isinstance(outer.x, ir.OpResult) else None
    return inner and Scale(inner.x, by=inner.by * outer.by).y


@rule(Product)
def product_to_linalg(product):
    zero = ir.FloatAttr.get_f32(0.0)
    start = arith.constant(product.y.type, ir.DenseElementsAttr.get_splat(product.y.type, zero))
    return linalg.matmul(product.a, product.b, outs=[start])


@lowering(Scale)
def scale_to_es(scale):
    return scale.x * scale.by


@lowering(Running)
def running_to_nest(running):
    return Totals(running.x)


@rewrite.operator
def Totals(x): ...


@rewrite.kernel(Totals, shape=lambda x: x.shape)
def totals(x, y):
    nest = milliner.Nest(y.shape)
    i, j = nest.get_indices()

    @nest.iteration_logic
    def _():
        y[i, j] = y[milliner.max(i - 1, 0), j] + x[i, j]  # It starts as zeros.

    return milliner.autoschedule(nest)


# The front end borrows Python's syntax.


def translate(node, names, file):
    with ir.Location.file(file, node.lineno, node.col_offset + 1):
        match node:
            case ast.Name(name) if name in names:
                return names[name]
            case ast.BinOp(ast.Constant(int(by) | float(by)), ast.Mult(), x):
                return Scale(translate(x, names, file), by).y
            case ast.BinOp(a, ast.MatMult(), b):
                return Product(translate(a, names, file), translate(b, names, file)).y
            case ast.Call(ast.Name("running"), [x]):
                return Running(translate(x, names, file)).y
    raise milliner.InputError(f"{ast.unparse(node)} is not Toy", f"{file}:{node.lineno}")


def define(source, file):
    shapes = {each.arg: ast.literal_eval(each.annotation) for each in source.args.args}

    @func.FuncOp.from_py_func(*(matrix(*shape) for shape in shapes.values()), name=source.name)
    def _(*arguments):
        names = dict(zip(shapes, arguments, strict=True))
        for assignment in source.body[:-1]:
            names[assignment.targets[0].id] = translate(assignment.value, names, file)
        return translate(source.body[-1].value, names, file)


if __name__ == "__main__":
    with (program := rewrite.Program()).active(), ir.InsertionPoint(program.module.body):
        for definition in ast.parse(Path(sys.argv[1]).read_text()).body:
            define(definition, sys.argv[1])
    print(program.text(locations=True))
