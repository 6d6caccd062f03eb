"""The steps of an unrolled loop share a kernel, though each slices its input elsewhere."""

import numpy as np
import pytest

import milliner as acc
from milliner import es
from milliner.pipeline import Pipeline

STEPS = 9
SLICES = {
    "rows": ((STEPS, 3, 5), lambda x, t: x[t]),
    "between rows": ((3, STEPS, 5), lambda x, t: x[:, t]),
    "every other": ((3, 10 + STEPS), lambda x, t: x[:, t : t + 10 : 2]),
    "transposed": ((5, STEPS, 3), lambda x, t: x.transpose([1, 2, 0])[t]),
    "reshaped": ((3, STEPS * 5), lambda x, t: x.reshape([3, STEPS, 5])[:, t]),
}


class Viewed:
    """Gives a tensor the two methods of an array that the slices above use."""

    def __init__(self, x):
        self.x = x

    def __getitem__(self, key):
        return self.x[key]

    def transpose(self, order):
        return es.Transpose(self.x, order)

    def reshape(self, shape):
        return es.Reshape(self.x, shape)


@pytest.mark.parametrize("name", SLICES)
def test_steps_share_a_kernel(name):
    shape, step_of = SLICES[name]
    random, builder = np.random.default_rng(0), es.GraphBuilder("unrolled")
    x, w = (random.standard_normal(each, np.float32) for each in (shape, (5, 5)))
    expected = np.zeros((3, 5), np.float32)
    given, h = (
        builder.input(n, shape=a.shape, dtype="float32")
        for n, a in zip("xh", (x, expected), strict=True)
    )
    for t in range(STEPS):
        h, expected = (
            es.Tanh(h @ w + step_of(Viewed(given), t)),
            np.tanh(expected @ w + step_of(x, t)),
        )
    graph = builder.build(outputs={"y": h})
    assert len(Pipeline().until("es-to-nest").run(graph).functions()) == 2
    np.testing.assert_allclose(acc.jit(graph)(x, np.zeros_like(expected)), expected, atol=1e-4)
