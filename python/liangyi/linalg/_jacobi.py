"""The preconditioner that divides by the diagonal."""

import functools
from typing import Any

from liangyi import _language as ti
from liangyi._base.errors import TaichiTypeError
from liangyi.linalg._operands import SizeError


class Jacobi:
    """A preconditioner for an operator whose diagonal is known.

    `diagonal` is a field or an array, as the unknowns are, and is read at each use. Its elements
    are scalars or like theirs, or are the square blocks for unknowns that are vectors.
    """

    def __init__(self, diagonal: Any) -> None:
        self.diagonal = diagonal

    def __call__(self, r: Any, z: Any) -> None:
        is_field = isinstance(r, ti.Field)
        if isinstance(self.diagonal, ti.Field) != is_field:
            raise TaichiTypeError("the diagonal and x must both be fields, or both be arrays")
        if self.diagonal.shape != r.shape:
            raise SizeError(f"the diagonal has the shape {self.diagonal.shape}, but x {r.shape}")
        _divider(is_field)(self.diagonal, r, z)


@ti.func
def inverse_of_entries(diagonal):
    """A zero counts as 1."""
    return ti.cast(1, diagonal.element_type()) / ti.select(diagonal == 0, 1, diagonal)


@ti.func
def inverse_of_block(block):
    """A block that is nearly singular counts as its diagonal."""
    size = ti.static(block.n)
    diagonal = ti.Vector([block[k, k] for k in range(size)])
    # With ones on the diagonal, the determinant neither overflows nor depends on the units.
    units = ti.sqrt(abs(inverse_of_entries(diagonal)))
    scaled = block * units.outer_product(units)
    inverse = scaled.inverse()
    least = ti.static(1e-11 if block.element_type() is ti.f64 else 1e-5)
    if not (abs(inverse) * least < 1).all():
        inverse = ti.Matrix.identity(block.element_type(), size) * inverse_of_entries(scaled)
    return inverse * units.outer_product(units)


@functools.cache
def _divider(is_field: bool) -> Any:
    vector = ti.template() if is_field else ti.types.ndarray()

    @ti.kernel
    def divide_by_diagonal(diagonal: vector, r: vector, z: vector):
        for i in ti.grouped(r):
            if ti.static(len(diagonal[i].get_shape()) == 2 and len(r[i].get_shape()) == 1):
                z[i] = inverse_of_block(diagonal[i]) @ r[i]
            else:
                z[i] = inverse_of_entries(diagonal[i]) * r[i]

    return divide_by_diagonal
