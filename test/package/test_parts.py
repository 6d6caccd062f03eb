"""Packages of many nests are compiled in several processes."""

import numpy as np
import pytest
from support.packages import dense_layer, symbols

import milliner as acc
from milliner.package import parts

TABLE = np.arange(100, dtype=np.float32)


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(parts, "FUNCTIONS_PER_PART", 2)


def add_scaled_table(package, factor, size=100, plan=lambda plan, i: plan.parallelize(i)):
    table = acc.Array(role=acc.Role.CONST, data=TABLE)
    A = acc.Array(role=acc.Role.INPUT_OUTPUT, shape=(size,))
    nest = acc.Nest((size,))
    (i,) = nest.get_indices()

    @nest.iteration_logic
    def _():
        A[i] += table[i % 100] * factor

    planned = nest.create_plan()
    plan(planned, i)
    return package.add(planned, args=(A,), base_name="add")


@pytest.mark.parametrize("mode", acc.Package.Mode)
def test_parts_make_the_package_that_one_process_would(mode, tmp_path):
    package = acc.Package()
    first, *others = (add_scaled_table(package, factor) for factor in range(1, 5))
    last = package.add(lambda a: (first(a), first(a)), args=first.args)  # Across two parts.
    package.build("pack", mode=mode, output_dir=tmp_path / "parts")
    package.build("pack", mode=mode, output_dir=tmp_path, pipeline=acc.pipeline.Pipeline())
    assert {"part0.o:", "part1.o:"} < symbols(tmp_path / "parts" / "pack.a")
    assert (tmp_path / "parts" / "pack.hat").read_text() == (tmp_path / "pack.hat").read_text()

    library = acc.load(tmp_path / "parts" / "pack.hat")
    library.set_num_threads(2)
    for function, factor in zip((first, *others, last), (1, 2, 3, 4, 2), strict=True):
        a = np.ones(100, np.float32)
        library[function.name](a)
        np.testing.assert_array_equal(a, 1 + TABLE * factor)


def test_warnings_and_errors_reach_the_caller_with_their_lines(tmp_path):
    package = acc.Package()
    total = acc.Array(role=acc.Role.INPUT_OUTPUT, shape=(1,))
    nest = acc.Nest((9,))
    (i,) = nest.get_indices()

    @nest.iteration_logic
    def _():
        total[0] = total[0] * 2

    racing = nest.create_plan()
    racing.parallelize(i)
    package.add(racing, args=(total,))
    for factor in (1, 2):
        add_scaled_table(package, factor)
    add_scaled_table(package, 3, 10**7, lambda plan, i: plan.unroll(i))
    with pytest.warns(acc.ScheduleWarning) as warned, pytest.raises(acc.MillinerError) as raised:
        package.build("pack", output_dir=tmp_path)
    assert warned[0].filename == __file__ and raised.value.where.startswith(__file__)
    assert "unroll" in str(raised.value) and not list(tmp_path.iterdir())


def test_graphs_stay_together(tmp_path):
    package = acc.Package()
    for batch in range(1, 5):
        package.add(dense_layer(batch)[0])
    package.build("pack", output_dir=tmp_path)
    assert "code.o:" in symbols(tmp_path / "pack.a")
