"""The random operators: their generator, their seeds and their distributions."""

import numpy as np
import pytest
from support.onnx_models import model_of

from milliner import InputError, Package, from_onnx, load
from milliner.dialects.es.ops.random import threefry

COUNT = 200_000


@pytest.mark.parametrize(
    ("key", "counter", "wanted"),
    [  # The known answers of Random123.
        ((0, 0), (0, 0), (0x6B200159, 0x99BA4EFE)),
        ((0xFFFFFFFF, 0xFFFFFFFF), (0xFFFFFFFF, 0xFFFFFFFF), (0x1CB996FC, 0xBB002BE7)),
        ((0x13198A2E, 0x03707344), (0x243F6A88, 0x85A308D3), (0xC4923A9C, 0x483DF7A0)),
    ],
)
def test_the_generator(key, counter, wanted):
    found = threefry(*(tuple(np.uint32(words)[:, None]) for words in (key, counter)))
    assert tuple(np.concatenate(found)) == wanted


def test_seeds_calls_and_threads(tmp_path):
    model = model_of("""g (float[n] x) => (float[] a, float[] b, float[] own) {
        a = RandomUniformLike(x)  b = RandomUniformLike(x)
        own = RandomNormalLike<seed=7.0>(x) }""")
    package, x = Package(), np.zeros(COUNT, np.float32)
    package.add(graph := from_onnx(model), base_name="draw")
    package.build("dice", Package.Format.HAT_DYNAMIC, output_dir=tmp_path)
    assert "void dice_set_seed(uint64_t" in (tmp_path / "dice.hat").read_text()
    library = load(tmp_path / "dice.hat")
    library.set_num_threads(1)
    first, second = np.array(library.draw(x)), np.array(library.draw(x))
    np.testing.assert_allclose(first, graph.evaluate(x), atol=1e-5)
    assert abs(np.corrcoef([*first, *second]) - np.eye(6)).max() < 0.01
    library.set_num_threads(3)
    library.set_seed(0)
    np.testing.assert_array_equal([library.draw(x), library.draw(x)], [first, second])
    library.set_seed(2**63)
    a, _, own = library.draw(x)
    assert (a == first[0]).mean() < 0.001
    np.testing.assert_array_equal(own, first[2])
    with pytest.raises(InputError, match="a seed must be"):
        library.set_seed(-1)


@pytest.mark.parametrize(
    ("node", "mean", "deviation"),
    [
        ("RandomUniformLike<low=-1.0, high=3.0>(x)", 1, 4 / 12**0.5),
        ("RandomNormalLike<mean=2.0, scale=0.5>(x)", 2, 0.5),
        ("RandomNormalLike<dtype=11>(x)", 0, 1),
        ("Bernoulli(x)", 0.2, 0.4),
        ("Dropout(x, half, yes)", 0.2, 0.2),
        (f"Multinomial<sample_size={COUNT}>(odds)", 3.2, 0.6),
    ],
)
def test_distributions(node, mean, deviation):
    odds = np.float32([[-np.inf, -np.inf, np.log(1), np.log(6), np.log(3), -np.inf]])
    text = f"g (float[n] x) => (float[] y) {{ y = {node} }}"
    model = model_of(text, half=np.float32(0.5), yes=True, odds=odds)
    y = from_onnx(model).evaluate(np.full(COUNT, 0.2, np.float32))
    np.testing.assert_allclose([y.mean(), y.std()], [mean, deviation], atol=0.01)


def test_each_step_of_a_loop_draws_anew():
    model = model_of(
        """g (float[4] x) => (float[] y) { y = Loop(five, "") <body = b (int64 i, bool c) =>
            (bool c, float[4] row) { row = RandomUniformLike(x) }> }""",
        five=5,
    )
    assert len(np.unique(from_onnx(model).evaluate(np.zeros(4, np.float32)))) == 20
