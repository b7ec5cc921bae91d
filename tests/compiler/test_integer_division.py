"""Vector code divides integers by way of doubles, which must still be exact."""

import numpy as np
import pytest

import liangyi as ti

Array = ti.types.ndarray()


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int8])
def test_quotients_beside_whole_numbers_are_exact(compiled, dtype):
    @ti.kernel
    def divide(x: Array, y: Array, out: Array):
        for k, i in x:
            out[0, k, i] = x[k, i] // y[k, 0]  # The same divisor in all lanes.
            out[1, k, i] = x[k, i] % y[k, 0]
            out[2, k, i] = x[k, i] // y[k, i]

    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    random = np.random.default_rng(0)
    divisors = np.r_[-49:50, low, high, high // 2, random.integers(low, high, 100)].astype(dtype)
    y = np.repeat(divisors[divisors != 0, None], 300, axis=1).astype(np.int64)
    x = random.integers(low, high, y.shape) // y * y + np.arange(300) % 3 - 1
    x[:, :3] = low, high, 0
    x = x.astype(dtype)
    out = np.zeros((3, *x.shape), dtype)
    divide(x, y.astype(dtype), out)

    quotient = x // y
    np.testing.assert_array_equal(
        out, np.stack([quotient, x - quotient * y, quotient]).astype(dtype)
    )
    assert compiled.loop.lanes > 1
