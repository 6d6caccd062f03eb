import numpy as np
import pytest
from support.loop_language import elementwise

import milliner as acc


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_vectors_keep_nan_and_order_zeros(dtype):
    values = np.array([-np.inf, -1.5, -0.0, 0.0, 1e-40, np.inf, np.nan, -np.nan], dtype)
    first, second = np.indices((8, 8)).reshape(2, -1)
    results = elementwise([acc.min, acc.max], values[first], values[second], vectorize=True)
    is_nan = np.maximum(first, second) >= 6
    for found, pick in zip(results, (np.minimum, np.maximum), strict=True):
        np.testing.assert_array_equal(np.isnan(found), is_nan)
        assert found[~is_nan].tobytes() == values[pick(first, second)][~is_nan].tobytes()
