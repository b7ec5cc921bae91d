"""Interpolation between the elements of a field or an array."""

import itertools
from typing import Any

from liangyi import _language as ti
from liangyi._base.errors import TaichiTypeError
from liangyi._base.primitives import resolve_dtype
from liangyi.geometry._points import as_value


@ti.func
def sample(
    values: ti.template(), position, cubic: ti.template() = False, wrap: ti.template() = False
):
    """Interpolates a field or an array, in which element `[i, j]` lies at the position (i, j).

    Args:
        values: Scalars, vectors or matrices, on any number of axes.
        position: A vector, or for one axis a number.
        cubic: Takes Catmull-Rom splines, whose slope is continuous, in place of straight lines.
        wrap: Whether the ends are joined; one answer, or one for each axis. Otherwise the value
            at an edge goes on beyond it.
    """
    return _sums(values, as_value(position), cubic, wrap, False)[0]


@ti.func
def sample_with_gradient(
    values: ti.template(), position, cubic: ti.template() = False, wrap: ti.template() = False
):
    """What `sample` gives, and its derivative by the position.

    That is a vector for scalars, a matrix with a row for each component for vectors, and a list
    with a matrix for each axis for matrices.
    """
    value, *slopes = _sums(values, as_value(position), cubic, wrap, True)
    if ti.static(len(value.get_shape()) == 0):
        return value, ti.Vector(slopes)
    elif ti.static(len(value.get_shape()) == 1):
        return value, ti.Matrix.cols(slopes)
    else:
        return value, slopes


@ti.func
def _sums(
    values: ti.template(),
    position,
    cubic: ti.template(),
    wrap: ti.template(),
    has_slopes: ti.template(),
):
    plan = ti.static(_plan(values, position, wrap))
    given = [position] if ti.static(not position.get_shape()) else [x for x in position]
    axes = [
        _axis(ti.cast(given[k], plan[0]) - first, values.shape[k], cubic, is_wrapped, first)
        for k, (first, is_wrapped) in enumerate(plan[1])
    ]
    return _contract(values, axes, [], has_slopes)


@ti.func
def _axis(x, extent, cubic: ti.template(), is_wrapped: ti.template(), first: ti.template()):
    """The indices that count on one axis, their weights, and the weights for the slope."""
    dtype = ti.static(x.element_type())
    last = ti.cast(extent - 1, ti.i32)
    inside, steepness = x, dtype(1)
    if ti.static(is_wrapped):
        inside = x % ti.cast(extent, dtype)
    else:  # A NaN stays one.
        inside = ti.select(x < 0, 0, ti.select(x > last, ti.cast(last, dtype), x))
        steepness = ti.cast((x >= 0) & (x <= last), dtype)
    highest = last if ti.static(is_wrapped) else ti.max(last - 1, 0)
    cell = ti.math.clamp(ti.floor(ti.max(inside, 0), ti.i32), 0, highest)
    t = inside - ti.cast(cell, dtype)
    near = [cell + step for step in (range(-1, 3) if ti.static(cubic) else range(2))]
    indices = [
        first + (i % (last + 1) if ti.static(is_wrapped) else ti.math.clamp(i, 0, last))
        for i in near
    ]
    if ti.static(cubic):
        s, half = 1 - t, dtype(0.5)
        weights = [
            -t * s * s * half,
            s + t * s * (2 - 3 * t) * half,
            t + t * s * (2 - 3 * s) * half,
            -t * t * s * half,
        ]
        slopes = [
            s * (3 * t - 1) * half,
            t * (9 * t - 10) * half,
            s * (10 - 9 * s) * half,
            t * (1 - 3 * s) * half,
        ]
        return indices, weights, [steepness * each for each in slopes]
    else:
        return indices, [1 - t, t], [-steepness, steepness]


@ti.func
def _contract(values: ti.template(), axes: ti.template(), index, has_slopes: ti.template()):
    """The value and then the slopes, over the axes that `index` has not reached."""
    if ti.static(len(index) == len(axes)):
        return [values[tuple(index)]]
    else:
        indices, weights, slopes = ti.static(axes[len(index)])
        inner = [_contract(values, axes, [*index, i], has_slopes) for i in indices]
        sums = [_weighted(weights, [each[k] for each in inner]) for k in range(len(inner[0]))]
        if ti.static(has_slopes):
            return [sums[0], _weighted(slopes, [each[0] for each in inner]), *sums[1:]]
        else:
            return sums


@ti.func
def _weighted(weights, terms):
    total = weights[0] * terms[0]
    for k in ti.static(range(1, len(terms))):
        total = total + weights[k] * terms[k]
    return total


def _plan(values: Any, position: Any, wrap: Any) -> tuple[Any, list[tuple[int, bool]]]:
    """The type of the weights, and each axis's lowest index and whether it wraps."""
    if not hasattr(values, "shape") or not hasattr(getattr(values, "dtype", None), "is_real"):
        raise TaichiTypeError("only a field or an array of scalars, vectors or matrices is sampled")
    rank = len(values.shape)
    if position.get_shape() != (rank,) and (rank, position.get_shape()) != (1, ()):
        raise TaichiTypeError(
            f"there are {rank} axes to sample, so a position needs {rank} numbers"
        )
    wraps = wrap if isinstance(wrap, list | tuple) else itertools.repeat(wrap, rank)
    if len(wraps := list(map(bool, wraps))) != rank:
        raise TaichiTypeError(f"wrap needs one answer or {rank}, not {len(wraps)}")
    first = values._storage.lowest_index if isinstance(values, ti.Field) else [0] * rank
    types = (values.dtype.numpy.char, position.element_type().numpy.char)
    real = ti.f64 if "d" in types else ti.f32 if "f" in types else resolve_dtype(float)
    return real, list(zip(first, wraps, strict=True))
