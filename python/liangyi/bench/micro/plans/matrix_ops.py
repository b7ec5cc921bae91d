"""Long chains of operations on small matrices."""

import functools

import numpy as np

import liangyi as ti
from liangyi.bench.micro.plan import Case, Plan
from liangyi.bench.micro.plans import shared
from liangyi.bench.micro.plans.shared import ELEMENTS

ROUNDS = 2048
_PERIOD = 13


# The operands are signed permutation matrices. Their products are such matrices again and the sums
# return to where they began, so every value is a small integer, and exact in either type.
def _add(a, b, c, d):
    b = b + a
    c = b - c
    a = d - a
    d = d - c
    return a, b, c, d


def _multiply(a, b, c, d):
    b = a @ b
    c = b @ c
    d = c @ d
    a = d @ a
    return a, b, c, d


def _multiply_and_add(a, b, c, d):
    a = a @ b + c
    a = a @ c + d
    a = a @ d + b
    a = a @ c + b
    return a, b, c, d


_ONE_ROUND = {"mat_add": _add, "mat_mul": _multiply, "mat_mma": _multiply_and_add}


@functools.cache
def _before_and_after(operation: str, size: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    orders = random.permuted(np.tile(np.arange(size), (_PERIOD, 4, 1)), axis=-1)
    before = np.eye(size, dtype=int)[orders] * random.choice([-1, 1], (_PERIOD, 4, size, 1))
    matrices = tuple(before.swapaxes(0, 1))
    for _ in range(ROUNDS):
        matrices = _ONE_ROUND[operation](*matrices)
    return before, np.stack(matrices, axis=1)


def prepare(matrix_op: str, block_mn: int, element_num: int, dtype: str) -> Case:
    number = shared.kernel_type(dtype)
    x, y = (ti.Matrix.field(block_mn, block_mn, number, (element_num, 4)) for _ in range(2))
    one_round = ti.func(_ONE_ROUND[matrix_op])

    @ti.kernel
    def chain(rounds: ti.i32):
        for i in range(element_num):
            a, b, c, d = x[i, 0], x[i, 1], x[i, 2], x[i, 3]
            for _ in range(rounds):
                a, b, c, d = one_round(a, b, c, d)
            y[i, 0], y[i, 1], y[i, 2], y[i, 3] = a, b, c, d

    before, after = (
        shared.repeated(period.astype(shared.numpy_type(dtype)), element_num)
        for period in _before_and_after(matrix_op, block_mn)
    )
    x.from_numpy(before)
    per_entry = {"mat_add": 1, "mat_mul": 2 * block_mn - 1, "mat_mma": 2 * block_mn}[matrix_op]
    return Case(
        functools.partial(chain, ROUNDS),
        lambda: y.to_numpy().reshape(after.shape),
        after,
        read=before.nbytes,
        written=after.nbytes,
        operations=element_num * ROUNDS * 4 * block_mn**2 * per_entry,
        dtype=dtype,
    )


PLAN = Plan(
    "matrix_ops",
    {
        "matrix_op": list(_ONE_ROUND),
        "block_mn": {f"block_mn{size}{size}": size for size in range(1, 5)},
        "element_num": ELEMENTS,
        "dtype": ("i32", "f32"),
    },
    prepare,
)
