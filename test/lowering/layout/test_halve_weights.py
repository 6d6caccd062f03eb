"""A decoder's weights take half the room only if that changes none of them."""

import ml_dtypes
import numpy as np
from support.graphs import normal

import milliner
from milliner import es


def test_exact_weights_are_halved_and_a_single_bit_keeps_them_whole(tmp_path):
    exact = normal(256, 1024).astype(ml_dtypes.bfloat16).astype(np.float32)
    inexact = exact[::-1].copy()
    inexact[-1, -1] = np.nextafter(inexact[-1, -1], np.inf)
    builder = es.GraphBuilder("step")
    x, past = builder.input("x", (1, 256), "float32"), builder.input("past", ("n", 256), "float32")
    outputs, state = {"a": x @ exact, "b": -x @ inexact}, {past: es.Concat([past, x], 0)}
    package = milliner.Package()
    package.add(builder.build(outputs, state=state), base_name="step")
    package.build("step", format=milliner.Package.Format.HAT_DYNAMIC, output_dir=tmp_path)
    assert 1.5 < max(x.stat().st_size for x in tmp_path.glob("step.*")) / exact.nbytes < 1.75
    step = milliner.load(tmp_path / "step.hat").step
    a, b = step(step.new_state(1), np.eye(256, dtype=np.float32)[-1:])
    np.testing.assert_array_equal([a[0], -b[0]], [exact[-1], inexact[-1]])
