"""Fields and ndarrays: how they are declared, laid out and exchanged with other libraries."""

from liangyi._values import factories
from liangyi.data import companions, field_pickling  # noqa: F401 (they register themselves)
from liangyi.data.arrays import (
    MatrixNdarray,
    Ndarray,
    ScalarNdarray,
    VectorNdarray,
    matrix_ndarray,
    ndarray,
    vector_ndarray,
)
from liangyi.data.declare import Layout, field, matrix_field, struct_field, vector_field
from liangyi.data.fields import Field, MatrixField, ScalarField, StructField
from liangyi.data.snode import FieldsBuilder, SNode, axes, root

__all__ = [
    "Field",
    "FieldsBuilder",
    "Layout",
    "MatrixField",
    "MatrixNdarray",
    "Ndarray",
    "SNode",
    "ScalarField",
    "ScalarNdarray",
    "StructField",
    "VectorNdarray",
    "axes",
    "field",
    "matrix_field",
    "ndarray",
    "root",
    "struct_field",
    "vector_field",
]


factories.vector_field = vector_field
factories.matrix_field = matrix_field
factories.struct_field = struct_field
factories.ndarray = ndarray
factories.vector_ndarray = vector_ndarray
factories.matrix_ndarray = matrix_ndarray
