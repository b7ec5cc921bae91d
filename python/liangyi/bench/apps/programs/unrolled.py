"""A kernel of many statements, to show how compile time grows."""

import numpy as np

import liangyi as ti
from liangyi.bench.apps.program import Program


def unrolled(statements: int) -> Program:
    x, y = (ti.field(ti.f32, 1024) for _ in range(2))

    @ti.kernel
    def long_body():
        for i in x:
            a = x[i]
            b = 1 - a
            for k in ti.static(range(statements // 2)):
                a = a * 0.5 + b * (0.25 + k * 1e-5)
                b = ti.abs(b - a) * 0.5 + x[i]
            y[i] = a

    x.from_numpy(np.linspace(0, 1, 1024, dtype=np.float32))
    return Program(long_body, y.to_numpy)
