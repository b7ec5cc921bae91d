"""Fields and ndarrays: how they are declared, laid out and exchanged with other libraries."""

from liangyi.data.arrays import MatrixNdarray, Ndarray, ScalarNdarray, VectorNdarray, ndarray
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
