"""Short ways to declare, build and run functions of the loop language."""

import tempfile
from pathlib import Path

import numpy as np

import milliner as acc


def like(values, role=acc.Role.INPUT_OUTPUT, **options):
    """An array argument that `values` can be passed for."""
    element_type = acc.ScalarType.from_numpy(values.dtype)
    return acc.Array(role, element_type=element_type, shape=values.shape, **options)


def numbers(*shape, dtype=np.float32):
    """Small whole numbers, whose sums and products are exact in any order."""
    return np.random.default_rng(shape).integers(-9, 10, shape).astype(dtype)


def built(package, **options):
    with tempfile.TemporaryDirectory() as folder:
        package.build("test", acc.Package.Format.HAT_DYNAMIC, output_dir=folder, **options)
        return acc.load(Path(folder, "test.hat"))


def compiled(source, args, **options):
    package = acc.Package()
    name = package.add(source, args, **options).name
    return built(package)[name]


def nest_of(shape, logic):
    """A nest whose logic takes its indices as arguments."""
    nest = acc.Nest(shape)
    indices = nest.get_indices()
    nest.iteration_logic(lambda: logic(*indices))
    return nest


def traced(logic, *args, shape=(4,)):
    """Trace some logic without building it."""
    return acc.Package().add(nest_of(shape, logic), args)


def elementwise(functions, *inputs, vectorize=False):
    """Apply each of some functions to each element of the inputs; the results keep their types."""
    arrays = [like(each, acc.Role.INPUT) for each in inputs]
    size, types = len(inputs[0]), []
    traced(
        lambda i: types.extend(f(*(A[i] for A in arrays)).type for f in functions),
        *arrays,
        shape=(1,),
    )
    results = [np.zeros(size, each.numpy) for each in types]
    outputs = [acc.Array(acc.Role.OUTPUT, element_type=each, shape=(size,)) for each in types]

    def logic(i):
        for output, function in zip(outputs, functions, strict=True):
            output[i] = function(*(A[i] for A in arrays))

    plan = (nest := nest_of((size,), logic)).create_plan()
    if vectorize:
        plan.vectorize(nest.get_indices())
    compiled(plan, [*arrays, *outputs])(*inputs, *results)
    return results


class Matmul:
    """`C += A @ B`, with data to check it on."""

    def __init__(self, m=13, n=19, k=11, dtype=np.float32, constant=False, **options):
        self.a, self.b = numbers(m, k, dtype=dtype), numbers(k, n, dtype=dtype)
        self.c = numbers(m, n, dtype=dtype)
        A, C = like(self.a, acc.Role.INPUT), like(self.c)
        B = acc.Array(acc.Role.CONST, data=self.b, **options) if constant else like(self.b, A.role)
        self.A, self.B, self.C = A, B, C
        self.args = (A, C) if constant else (A, B, C)
        self.nest = acc.Nest((m, n, k))
        i, j, k = self.nest.get_indices()
        self.indices = i, j, k

        @self.nest.iteration_logic
        def _():
            C[i, j] += A[i, k] * B[k, j]

        self.schedule = self.nest.create_schedule()

    def check(self, source, **options):
        self.check_function(compiled(source, self.args, **options))

    def check_function(self, function):
        c = self.c.copy()
        function(*([self.a, self.b] if self.B in self.args else [self.a]), c)
        np.testing.assert_array_equal(c, self.c + self.a @ self.b)
