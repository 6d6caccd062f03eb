"""Kernels are compiled apart, in several processes, and kept in the cache."""

import os
from dataclasses import replace

import numpy as np
import pytest

import milliner as acc
from milliner import es
from milliner.dialects.target.host import host_topology
from milliner.package import disk_cache, kernels


@pytest.fixture
def cache(monkeypatch, tmp_path):
    """An empty cache of kernels, beside the runtime that is there already."""
    (root := tmp_path / "cache").mkdir()
    for name in "runtime", "names":
        (shared := disk_cache.cache_folder() / name).mkdir(parents=True, exist_ok=True)
        (root / name).symlink_to(shared)
    monkeypatch.setenv("MILLINER_CACHE_DIR", str(root))
    return root / "kernels"


@pytest.fixture
def compiled(monkeypatch):
    """The kernels that were not found in the cache."""
    seen, share_out = [], kernels._share_out
    monkeypatch.setattr(kernels, "_share_out", lambda x, *y: (seen.extend(x), share_out(x, *y)))
    return seen


def use_processes(monkeypatch, count):
    monkeypatch.setattr(kernels, "_KERNELS_PER_PROCESS", 1)
    monkeypatch.setattr(kernels, "host_topology", lambda: replace(host_topology(), threads=count))


def build_layers(folder, widths=(40, 50, 30), seed=0):
    """Checks the result, and returns the library's bytes. The two last products share a phase."""
    random, builder = np.random.default_rng(seed), es.GraphBuilder("layers")
    x = expected = random.standard_normal((33, 20), np.float32)
    y = builder.input("x", shape=x.shape, dtype="float32")
    for width in widths:
        weights = random.standard_normal((expected.shape[1], width), np.float32) / 4
        y, expected = es.Relu(y @ weights), np.maximum(expected @ weights, 0)
    outputs = {"sums": es.Softmax(y), "squares": y @ es.Transpose(y, [1, 0])}
    (package := acc.Package()).add(builder.build(outputs=outputs), base_name="layers")
    package.build("pack", acc.Package.Format.HAT_DYNAMIC, output_dir=folder)
    shares, squares = acc.load(folder / "pack.hat").layers(x)
    powers = np.exp(expected)
    np.testing.assert_allclose(shares, powers / powers.sum(1, keepdims=True), 1e-4, 1e-6)
    np.testing.assert_allclose(squares, expected @ expected.T, 1e-4, 1e-4)
    return (folder / "pack.so").read_bytes()


def test_a_rebuild_compiles_only_what_changed(cache, compiled, tmp_path):
    build_layers(tmp_path / "first")
    assert len(compiled) == len([*cache.iterdir()]) == 5
    build_layers(tmp_path / "other weights", seed=1)
    assert len(compiled) == 5
    build_layers(tmp_path / "other width", widths=(44, 50, 30))
    assert len(compiled) == 7


def test_bytes_depend_on_neither_the_cache_nor_the_cores(cache, compiled, monkeypatch, tmp_path):
    use_processes(monkeypatch, 1)
    cold = build_layers(tmp_path / "cold")
    assert build_layers(tmp_path / "warm") == cold
    first, second, third, fourth, _ = sorted(cache.iterdir())
    (first / "code.o").write_bytes((second / "code.o").read_bytes())
    (second / "summary.mlir").write_text("{}")
    (third / "seal").write_bytes(b"\xff")
    (fourth / "code.o").unlink()
    (cache.parent / "tally").write_bytes(b"\xff")
    use_processes(monkeypatch, 2)
    assert build_layers(tmp_path / "damaged") == cold
    assert build_layers(tmp_path / "mended") == cold and len(compiled) == 5 + 4


def test_the_work_of_a_helper_that_dies_is_done_again(cache, monkeypatch, tmp_path):
    def take_all_and_die(command, **options):
        queue = kernels.Path(command[-3])
        assert len([*kernels._claims(queue)]) == 5
        return popen(["false"], **options)

    popen = kernels.subprocess.Popen
    use_processes(monkeypatch, 2)
    monkeypatch.setattr(
        kernels.subprocess,
        "Popen",
        lambda x, **options: (take_all_and_die if "-P" in x else popen)(x, **options),
    )
    build_layers(tmp_path)
    assert len([*cache.iterdir()]) == 5


def test_the_entries_used_longest_ago_are_evicted(cache, tmp_path):
    (file := tmp_path / "code.o").write_bytes(bytes(10_000))
    keys = [f"{number:032x}" for number in range(10)]
    for age, key in enumerate(keys):
        disk_cache.store(f"kernels/{key}", [file])
        os.utime(cache / key, (age, age))
    (cache / "not ours").mkdir()
    assert disk_cache.fetch(f"kernels/{keys[0]}", tmp_path)
    disk_cache.trim(200_000)
    assert len([*cache.iterdir()]) == 11
    disk_cache.trim(45_000)
    assert {each.name for each in cache.iterdir()} == {keys[0], *keys[-2:], "not ours"}


def test_a_build_keeps_the_cache_within_its_limit(cache, monkeypatch, tmp_path):
    monkeypatch.setenv("MILLINER_CACHE_MEGABYTES", "0")
    build_layers(tmp_path, widths=(30,))
    assert not [*cache.iterdir()]
    monkeypatch.setenv("MILLINER_CACHE_MEGABYTES", "2 GB")
    with pytest.raises(acc.InputError, match=r"MILLINER_CACHE_MEGABYTES.*such as 500"):
        build_layers(tmp_path)


def add_scaling(package, factor, size=100, plan=lambda plan, i: plan.parallelize(i)):
    A, B = (acc.Array(role=acc.Role.INPUT_OUTPUT, shape=(size,)) for _ in "AB")
    nest = acc.Nest((size,))
    (i,) = nest.get_indices()

    @nest.iteration_logic
    def _():
        B[i] += factor
        B[i] += A[i] * factor

    planned = nest.create_plan()
    plan(planned, i)
    return package.add(planned, args=(A, B), base_name="scale")


def test_nests_are_kernels_too_and_may_be_given_one_array_twice(cache, tmp_path):
    package = acc.Package()
    first, second = (add_scaling(package, factor) for factor in (2, 3))
    twice = package.add(lambda a: first(a, a), args=first.args[:1])
    package.build("pack", output_dir=tmp_path / "apart")
    package.build("pack", output_dir=tmp_path, pipeline=acc.pipeline.Pipeline())
    assert len([*cache.iterdir()]) == 2
    assert (tmp_path / "apart" / "pack.hat").read_text() == (tmp_path / "pack.hat").read_text()

    library = acc.load(tmp_path / "apart" / "pack.hat")
    library.set_num_threads(2)
    a, b = np.arange(100, dtype=np.float32), np.zeros(100, np.float32)
    library[second.name](a, b)
    np.testing.assert_array_equal(b, 3 + 3 * a)
    library[twice.name](a)
    np.testing.assert_array_equal(a, 3 * (np.arange(100) + 2))


def test_warnings_and_errors_reach_the_caller_with_their_lines(cache, tmp_path):
    package = acc.Package()
    total = acc.Array(role=acc.Role.INPUT_OUTPUT, shape=(1,))
    nest = acc.Nest((9,))
    (i,) = nest.get_indices()

    @nest.iteration_logic
    def _():
        total[0] = total[0] * 2 + 1

    racing = nest.create_plan()
    racing.parallelize(i)
    package.add(racing, args=(total,))
    add_scaling(package, 1)
    for folder in "cold", "warm":
        with pytest.warns(acc.ScheduleWarning) as warned:
            package.build("pack", output_dir=tmp_path / folder)
        assert [each.filename for each in warned] == [__file__]
    add_scaling(package, 3, 10**7, lambda plan, i: plan.unroll(i))
    with pytest.warns(acc.ScheduleWarning), pytest.raises(acc.MillinerError) as raised:
        package.build("pack", output_dir=tmp_path / "bad")
    assert raised.value.where.startswith(__file__) and "unroll" in str(raised.value)
