"""Applies a function over and over to a vector of 16."""

import functools
from collections.abc import Callable

import numpy as np

import liangyi as ti
from liangyi.bench.micro.plan import Case, Plan
from liangyi.bench.micro.plans import shared
from liangyi.bench.micro.plans.shared import ELEMENTS, PERIOD

WIDTH = 16
GAIN = 0.25

_AROUND_ZERO = np.linspace(-0.3, 0.3, PERIOD)
_POSITIVE = np.linspace(1.5, 2.5, PERIOD)
_ODD_EIGHTHS = (2 * np.arange(PERIOD) - PERIOD) / 8  # Never on a step of a rounding function.
_FUNCTIONS: dict[str, tuple[Callable[[np.ndarray], np.ndarray], np.ndarray]] = {
    "sin": (np.sin, _AROUND_ZERO),
    "cos": (np.cos, _AROUND_ZERO),
    "tan": (np.tan, _AROUND_ZERO),
    "asin": (np.arcsin, _AROUND_ZERO),
    "acos": (np.arccos, _AROUND_ZERO),
    "tanh": (np.tanh, _AROUND_ZERO),
    "sqrt": (np.sqrt, _POSITIVE),
    "rsqrt": (lambda x: x**-0.5, _POSITIVE),
    "exp": (np.exp, _AROUND_ZERO),
    "log": (np.log, _POSITIVE),
    "round": (np.round, _ODD_EIGHTHS),
    "floor": (np.floor, _ODD_EIGHTHS),
    "ceil": (np.ceil, _ODD_EIGHTHS),
    "abs": (np.abs, _AROUND_ZERO),
}


def prepare(math_op: str, dtype: str, element_num: int, thread_for_loop: int) -> Case:
    reference, period = _FUNCTIONS[math_op]
    period = period.astype(shared.numpy_type(dtype))
    real, function = shared.kernel_type(dtype), getattr(ti, math_op)
    x, y = (ti.Vector.field(WIDTH, real, element_num) for _ in range(2))

    # The multiply-add keeps values in the function's domain, and keeps abs(abs(v)) from folding.
    @ti.kernel
    def apply(gain: ti.f32, rounds: ti.i32):
        for i in x:
            start = x[i]
            v = start
            for _ in range(rounds):
                v = gain * function(v) + start
            y[i] = v

    expected = period.astype(float)
    for _ in range(thread_for_loop):
        expected = GAIN * reference(expected) + period

    values = shared.repeated(period, element_num * WIDTH).reshape(-1, WIDTH)
    x.from_numpy(values)
    return Case(
        functools.partial(apply, GAIN, thread_for_loop),
        y.to_numpy,
        shared.repeated(expected, values.size).reshape(values.shape),
        tolerance=1e-4 if dtype == "f32" else 1e-11,
        read=values.nbytes,
        written=values.nbytes,
        operations=3 * values.size * thread_for_loop,
        dtype=dtype,
    )


PLAN = Plan(
    "math_ops",
    {
        "math_op": list(_FUNCTIONS),
        "dtype": ("f32", "f64"),
        "element_num": ELEMENTS,
        "thread_for_loop": {f"threadloop{2**power}": 2**power for power in range(3, 9)},
    },
    prepare,
)
