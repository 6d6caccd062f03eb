"""Quantised products on each kind of dot instruction, against NumPy in wider types."""

import re
from dataclasses import replace

import numpy as np
import pytest
from ml_dtypes import bfloat16
from support import cross
from support.graphs import listed, traced
from support.guarded import Guarded

import milliner
from milliner import Array, Package, Role, ScalarType, Target, es
from milliner.dialects.es import ops
from milliner.dialects.es.ops.quantization import packed
from milliner.dialects.es.quantizing import by_blocks, by_rows
from milliner.dialects.navigate import find_all
from milliner.pipeline import Pipeline
from milliner.pipeline.standard import STANDARD

RANDOM = np.random.default_rng(0)
ONE = np.int32(1)
BYTES = np.zeros((2, 8), np.uint8)


def codes(dtype, *shape, within=None):
    """Many are at the ends of their range, where an instruction might saturate."""
    least, greatest = within or (np.iinfo(dtype).min, np.iinfo(dtype).max)
    spread = (greatest - least) // 2
    drawn = RANDOM.integers(least - spread, greatest + spread + 1, shape)
    return np.clip(drawn, least, greatest).astype(dtype)


def scales(*shape):
    """Powers of two, so that nothing is rounded."""
    return (2.0 ** RANDOM.integers(-9, -6, shape)).astype(np.float32)


def whole(like, x, zero_point=None):
    x = x if isinstance(x, es.Tensor) else like.builder.constant(x)
    return es.Dequantize(x, ONE, zero_point)


def weights(like, array, scale, zero_point=None):
    return es.Dequantize(like.builder.constant(array), scale, zero_point)


def nibbles(like, rows, columns, block, zero_points):
    """Stored as `MatMulNBits` does: column by column."""
    blocks = -(-rows // block)
    stored = packed(codes(np.uint8, columns, blocks, block // 2, 2, within=(0, 15)), 4)
    fields = es.Unpack(like.builder.constant(stored)).reshape(columns, blocks, block)
    zero = codes(np.uint8, columns, blocks, 1, within=(0, 15)) if zero_points else np.uint8(8)
    return es.Dequantize(fields, scales(columns, blocks, 1), zero).reshape(columns, -1).T[:rows]


def matrices(u, s, other, zero):
    return [
        whole(u, u, zero) @ whole(u, codes(np.int8, 71, 67)),
        whole(u, s) @ whole(u, codes(np.uint8, 71, 5), codes(np.uint8, 5)),
        whole(u, u[0, :1, :68]) @ whole(u, codes(np.int8, 68, 130, within=(-64, 64))),
        whole(u, u, zero) @ whole(u, other, np.int8(-3)),
        whole(u, s[:, :, :2]) @ whole(u, codes(np.int16, 2, 9)),
        whole(u, u) @ whole(u, codes(np.int8, 71, 20, within=(-8, 7))),
    ]


def images(x, zero):
    fixed = es.Dequantize(x, np.float32(0.25), np.int8(-5))
    first = es.Conv(
        fixed, weights(x, codes(np.int8, 16, 3, 3, 3), scales(16, 1, 1, 1)), pads=[1] * 4
    )
    rounded = es.Quantize(es.Relu(first + 1), 2.0, np.int8(-128))
    middle = es.MaxPool(es.Dequantize(rounded, np.float32(2), np.int8(-128)), [2, 2])
    unsigned = whole(x, codes(np.uint8, 5, 3, 2, 3), codes(np.uint8, 5, 1, 1, 1))
    return [
        es.Conv(middle, weights(x, codes(np.int8, 16, 1, 3, 3), 0.5), pads=[1, 0, 0, 1], group=16),
        es.Conv(middle, weights(x, codes(np.uint8, 6, 8, 1, 1), 0.5, np.uint8(3)), group=2),
        es.Conv(whole(x, x, zero), unsigned, strides=[2, 1], pads=[1, 2, 0, 1]),
    ]


def floats(x):
    rounded = es.Dequantize(x.astype("bfloat16"), np.float32(1))
    return [
        rounded @ weights(x, codes(np.int8, 70, 33).astype(bfloat16), np.float32(1)),
        by_rows(x) @ weights(x, codes(np.int8, 70, 33), scales(33)),
        x @ weights(x, codes(np.uint8, 70, 33), scales(33), codes(np.uint8, 33)),
        x @ nibbles(x, 70, 67, 16, zero_points=True),
        by_blocks(x, 32) @ nibbles(x, 70, 67, 32, zero_points=False),
        by_blocks(x[:1], 16) @ nibbles(x, 70, 9, 16, zero_points=True),
    ]


def tied(x):
    table = nibbles(x, 64, 40, 32, zero_points=True)
    chosen = x[0, :5].astype("int32") & 31
    return [es.Gather(table.T, chosen), by_blocks(x[:, :64], 32) @ table]


def _rows():
    """The greatest of each block is 127, so that rounding to 8 bits changes nothing."""
    x = codes(np.int8, 11, 70, within=(-127, 127)).astype(np.float32)
    x[:, ::16] = 127
    return x


ARRAYS = {
    matrices: [
        codes(np.uint8, 2, 7, 71),
        codes(np.int8, 2, 7, 71),
        codes(np.int8, 71, 35),
        np.uint8(201),
    ],
    images: [codes(np.int8, 2, 3, 9, 8), np.int8(7)],
    floats: [_rows()],
    tied: [_rows()],
}
GRAPHS = {network: traced(network, *arrays) for network, arrays in ARRAYS.items()}


def built(folder, target, networks, **options):
    package = Package()
    for network in networks:
        package.add(GRAPHS[network], base_name=network.__name__, target=target)
    package.build("narrow", Package.Format.HAT_DYNAMIC, output_dir=folder, **options)
    return folder / "narrow.hat"


def expected(network):
    return listed(GRAPHS[network].evaluate(*ARRAYS[network]))


def assert_same(found, network):
    for number, (one, other) in enumerate(zip(found, expected(network), strict=True)):
        np.testing.assert_array_equal(one, other, f"output {number}", strict=True)


@pytest.mark.parametrize(
    ("target", "networks"),
    [("HOST", [*GRAPHS]), ("x86-64-v3", [matrices, floats]), ("x86-64", [images])],
)
def test_on_this_machine(target, networks, tmp_path):
    if target != "HOST":
        cross.require(cross.SYSTEMS["baseline"])
    library = milliner.load(built(tmp_path, Target(target), networks))
    for network in networks:
        assert_same(getattr(library, network.__name__)(*ARRAYS[network]), network)


@pytest.mark.parametrize(
    ("cpu", "networks"), [("neoverse-n1", [images, tied]), ("neoverse-v1", [matrices, floats])]
)
def test_on_arm(cpu, networks, tmp_path):
    cross.require(system := replace(cross.SYSTEMS["aarch64"], cpu="max"))
    hat = built(tmp_path, Target(cpu), networks, platform=system.platform)
    for network in networks:
        arrays = ARRAYS[network]
        values = [*arrays, *map(np.zeros_like, expected(network))]
        finished, after = cross.call_from_c(system, hat, network.__name__, values)
        assert finished.returncode == 0
        assert_same(after[len(arrays) :], network)


@pytest.mark.parametrize(
    ("cpu", "within", "instruction"),
    [
        ("znver4", (-128, 127), r"vpdpbusd.*zmm"),
        ("alderlake", (-128, 127), r"vpdpbusd.*ymm"),
        ("skylake-avx512", (-128, 127), r"vpmaddwd.*zmm"),
        ("znver3", (-64, 64), r"vpmaddubsw.*ymm"),
        ("neoverse-n1", (-128, 127), r"sdot"),
    ],
)
def test_each_machine_gets_its_instruction(cpu, within, instruction, tmp_path):
    graph = traced(lambda u: whole(u, u) @ whole(u, codes(np.int8, 8, 4, within=within)), BYTES)
    package = Package()
    package.add(graph, base_name="product", target=Target(cpu))
    package.build("narrow", Package.Format.MLIR, output_dir=tmp_path)
    (listing,) = tmp_path.rglob("*assembly.s")
    assert re.search(instruction, listing.read_text())
    assert ("vpmaddubsw" in listing.read_text()) == (cpu == "znver3")


@pytest.mark.parametrize(
    ("left", "right", "is_turned", "target"),
    [
        ("uint8", "int8", False, "HOST"),
        ("int8", "int8", True, "HOST"),
        ("uint8", "int8", False, "x86-64-v3"),
        ("int16", "uint8", False, "x86-64"),
    ],
)
def test_a_users_nest_at_run_time_sizes(left, right, is_turned, target):
    cross.require(cross.SYSTEMS["baseline"])
    M, N, K = milliner.create_dimensions()
    A = Array(Role.INPUT, element_type=ScalarType[left], shape=(M, K))
    B = Array(Role.INPUT, element_type=ScalarType[right], shape=(N, K) if is_turned else (K, N))
    C = Array(Role.INPUT_OUTPUT, element_type=ScalarType.int32, shape=(M, N))
    nest = milliner.Nest((M, N, K))
    i, j, k = nest.get_indices()

    @nest.iteration_logic
    def _():
        b = B[j, k] if is_turned else B[k, j]
        C[i, j] += milliner.cast(A[i, k], ScalarType.int32) * milliner.cast(b, ScalarType.int32)

    plan = milliner.autoschedule(nest, Target(target))
    product = milliner.jit(plan, args=(M, N, K, A, B, C))
    for m, n, depth in (1, 1, 1), (7, 67, 3), (13, 130, 70), (6, 64, 64):
        a, b = codes(left, m, depth), codes(right, depth, n)
        operands = [Guarded(x) for x in (a, b.T if is_turned else b, np.ones((m, n), np.int32))]
        product(m, n, depth, *(each.array for each in operands))
        np.testing.assert_array_equal(operands[2].array, a.astype(np.int32) @ b + 1)


def test_a_tied_table_is_stored_once():
    program = Pipeline(STANDARD[: STANDARD.index("es-fuse")]).run(GRAPHS[tied])
    with program.active():
        stored = {op.evaluate().tobytes() for op in find_all(program.operation, ops.Constant)}
    assert sum(len(each) >= 64 * 40 // 2 for each in stored) == 1


def test_a_vast_table_is_shared_too(monkeypatch):
    monkeypatch.setattr("milliner.dialects.es.values._MAX_EVALUATED", 1000)
    table = np.random.default_rng(0).standard_normal((300, 40), np.float32)
    ids = np.arange(3)
    graph = traced(lambda x: es.Gather(x.builder.constant(table), x) @ table.T, ids)
    program = Pipeline(STANDARD[: STANDARD.index("es-fuse")]).run(graph)
    with program.active():
        assert len(program.digests()) == 1


def test_a_long_depthwise_window_does_not_saturate():
    """Its neighbouring terms are taps, and not channels."""
    cross.require(cross.SYSTEMS["baseline"])
    x, w = np.full((1, 16, 601), 255, np.uint8), np.full((16, 1, 600), 127, np.int8)
    graph = traced(lambda x: es.Conv(whole(x, x), whole(x, w), group=16), x)
    assert (milliner.jit(graph, target=Target("x86-64-v3"))(x) == 600 * 255 * 127).all()
