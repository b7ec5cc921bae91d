"""A call that does almost no work."""

import numpy as np
import warp as wp

from liangyi.bench.apps.program import Program

wp.set_module_options({"fast_math": True})


@wp.kernel
def twice(a: wp.array(dtype=float), b: wp.array(dtype=float)):
    i = wp.tid()
    b[i] = 2.0 * a[i]


def launch() -> Program:
    x = wp.array(np.arange(16, dtype=np.float32))
    y = wp.zeros_like(x)
    return Program(lambda: wp.launch(twice, 16, [x, y]), y.numpy)
