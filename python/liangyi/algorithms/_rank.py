"""Maps keys of any type to signed integers that sort in the same order."""

import numpy as np

from liangyi import _language as ti


@ti.func
def rank_of(key, dtype: ti.template()):
    """An integer that compares as the key does. The two zeros are equal, and NaN is greatest.

    A float is judged by its bits, since a comparison may take a denormal for zero.
    """
    is_wide = ti.static(dtype.numpy.itemsize == 8)
    signed = ti.static(ti.i64 if is_wide else ti.i32)
    greatest = signed(ti.static(np.iinfo(signed.numpy).max))
    if ti.static(dtype.is_real):
        real = ti.static(ti.f64 if is_wide else ti.f32)
        bits = ti.bit_cast(ti.cast(key, real), signed)
        size = bits & greatest
        infinity = signed(ti.static(np.array(np.inf, real.numpy).view(signed.numpy).item()))
        return ti.select(size > infinity, greatest, ti.select(bits < 0, -size, size))
    elif ti.static(dtype.is_signed):
        return ti.cast(key, signed)
    else:
        return ti.cast(key, signed) ^ ~greatest
