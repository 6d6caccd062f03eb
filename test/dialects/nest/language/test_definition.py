import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.loop_language import (
    Matmul,
    built,
    compiled,
    like,
    nest_of,
    numbers,
    traced,
)

import milliner as acc
from milliner import Array, Nest, Role
from milliner.dialects.program import Program
from milliner.package.build import Build


def test_the_name_covers_everything_but_locations():
    def name(matmul=None, size=4, target=None, **options):
        matmul = matmul or Matmul()
        matmul.schedule.split(matmul.indices[0], size)
        return acc.Package().add(matmul.schedule.create_plan(target), matmul.args, **options).name

    moved = Matmul()
    assert re.fullmatch("_[0-9a-f]{8}", name()) and name() == name(moved)
    assert re.fullmatch("f_[0-9a-f]{8}", name(base_name="f"))
    others = [
        name(),
        name(size=5),
        name(Matmul(m=14)),
        name(Matmul(dtype=np.int32)),
        name(target=acc.Target("x86-64-v2")),
        name(function_opts={"high_precision_fp": True}),
        name(auxiliary={"note": 1}),
    ]
    assert len(set(others)) == len(others)


def test_the_name_covers_logic_and_constants():
    A = like(numbers(100))
    tables = [Array(Role.CONST, "T", np.full(100, n, np.float32)) for n in (1, 2)]
    bodies = [lambda i, T=T, n=n: A[i].set(T[i] * n) for T in tables for n in (1, 2)]
    assert len({traced(body, A).name for body in bodies}) == 4


def test_what_a_function_exposes():
    matmul, notes = Matmul(), {"author": "x"}
    function = acc.Package().add(
        matmul.nest, list(matmul.args), "f", {}, {"no_inline": True}, notes
    )
    assert isinstance(function, acc.Function)
    assert (function.base_name, function.target, function.args) == (
        "f",
        acc.Target.HOST,
        matmul.args,
    )
    assert (function.public, function.no_inline, function.param_overrides) == (True, True, {})
    assert function.requested_args == list(matmul.args)
    assert function.auxiliary == {"author": "x", "accera": {"parameters": {}}}
    assert notes == {"author": "x"}


def test_a_function_can_be_added_again():
    matmul, package = Matmul(), acc.Package()
    function = acc.Package().add(matmul.nest, matmul.args, "first")
    assert package.add(function) is function
    package.add(function, matmul.args, "second")
    library = built(package)
    matmul.check_function(library.first)
    matmul.check_function(library.second)


def test_high_precision_neither_fuses_nor_reorders():
    a, b = np.random.default_rng(0).standard_normal((2, 1000), np.float32)
    A, B, Total = like(a), like(b), like(total := np.zeros(1, np.float32))
    nest = nest_of((1000,), lambda i: Total[0].set(Total[0] + A[i] * B[i]))
    (plan := nest.create_plan()).vectorize(nest.get_indices())
    compiled(plan, [A, B, Total], function_opts={"high_precision_fp": True})(a, b, total)
    assert total[0] == (a * b).cumsum()[-1]


@pytest.mark.parametrize(
    "options",
    [{"source": 3}, {"args": [3]}, {"function_opts": {"fast": 1}}, {"parameters": {"P": 1}}],
)
def test_bad_arguments(options):
    with pytest.raises(ValueError):
        acc.Package().add(**{"source": Nest((1,)), "args": [], **options})


def test_ir_of_format_1_still_compiles(tmp_path):
    """The file is frozen: it is what the first release's front end saved."""
    program = Program.read(Path(__file__).with_name("format_1.ir"))
    program.machine = acc.Target.HOST.machine
    build = Build("old", tmp_path, acc.Package.Format.HAT_DYNAMIC, acc.Package.Platform.HOST)
    a, b, c = numbers(7, 5), np.asfortranarray(numbers(5, 20)), numbers(7, 20)
    positives = np.zeros(1, np.int32)
    acc.load(build.run(program)).layer(7, a, b, c, 0.5, positives)
    expected = np.maximum(a @ b + np.arange(20), 0) * 0.5
    assert_array_equal(c, expected)
    assert positives[0] == np.count_nonzero(expected)


def test_the_import_paths_of_accera():
    from milliner._lang_python import _lang
    from milliner.Constants import AUTO, inf, k_dynamic_size
    from milliner.Targets import Target

    assert (AUTO, inf, k_dynamic_size, Target) == (acc.AUTO, float("inf"), -1, acc.Target)
    assert (_lang._If, _lang.as_index) == (acc.If, acc.as_index)
    exec("from milliner import *", names := {})
    assert names["jit"] is acc.jit and callable(acc.jit)
    assert len(acc.MMAShape) == 14 and re.match(r"\d+\.\d+", acc.__version__)
