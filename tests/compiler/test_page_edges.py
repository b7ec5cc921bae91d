"""Inactive lanes read nothing outside an external array, even where the next byte would fault."""

import pytest

PROGRAM = """
    import ctypes, mmap
    import numpy as np
    import liangyi as ti

    ti.init(arch=ti.cpu, lanes={lanes})
    PAGE = mmap.PAGESIZE
    memory = mmap.mmap(-1, 4 * PAGE)
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    for page in (0, 3):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(start + page * PAGE), PAGE, 0) == 0

    @ti.kernel
    def neighbours(a: ti.types.ndarray(), out: ti.types.ndarray()):
        n = a.shape[0]
        for i, j in out:
            if i > 0:
                out[i, j] += a[i - 1, j]
            if i + 1 < n:
                out[i, j] += a[i + 1, j] + a[n - 1 - i, j]
            if i * i < n:
                out[i, j] += a[i * i, j]

    checked = 0
    for dtype, width in [("u1", 1), ("i4", 1), ("f4", 2), ("f4", 3), ("i4", 4), ("f8", 3)]:
        for n in (1, 5, 16, 37):
            size = n * width * np.dtype(dtype).itemsize
            for offset in (PAGE, 3 * PAGE - size):
                a = np.frombuffer(memory, dtype, n * width, offset).reshape(n, width)
                a[...] = np.arange(a.size).reshape(a.shape) % 50
                out, expected = np.zeros_like(a), np.zeros_like(a)
                neighbours(a, out)
                expected[1:] += a[:-1]
                expected[:-1] += a[1:] + a[:0:-1]
                squares = a[[i * i for i in range(n) if i * i < n]]
                expected[: len(squares)] += squares
                np.testing.assert_array_equal(out, expected)
                checked += 1
    print(checked)
"""


@pytest.mark.parametrize("lanes", [0, 4])
def test_arrays_that_touch_unmapped_pages(python, lanes):
    assert python(PROGRAM.format(lanes=lanes)).stdout.split()[-1] == "48"
