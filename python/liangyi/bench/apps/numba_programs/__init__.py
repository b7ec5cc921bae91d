"""The applications as a Numba user would write them: parallel, with fastmath, in float32.

Numba makes a float64 of any Python float, and of an integer beside a float32. Hence all the `f32`.
"""
