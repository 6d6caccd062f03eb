import ml_dtypes
import numpy as np

import milliner
from milliner import es


def test_rounding_keeps_subnormals_ties_and_nans():
    low = np.uint32([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF])
    x = (np.arange(2**16, dtype=np.uint32)[:, None] << 16 | low).view(np.float32).ravel()[:-1]
    b = es.GraphBuilder()
    y = b.input("x", x.shape).astype(ml_dtypes.bfloat16)
    graph = b.build({"rounded": y, "square": y * y, "exp": es.Exp(es.Min(y, -88.0))})
    for found, expected in zip(milliner.jit(graph)(x), graph.evaluate(x), strict=True):
        np.testing.assert_array_equal(found.astype(np.float32), expected.astype(np.float32))
