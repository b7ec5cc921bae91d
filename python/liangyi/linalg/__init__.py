"""Sparse matrices, and solvers for large linear systems."""

from liangyi.linalg.matrixfree_cg import LinearOperator, MatrixFreeBICGSTAB, MatrixFreeCG
from liangyi.linalg.sparse_builder import SparseMatrixBuilder
from liangyi.linalg.sparse_cg import SparseBICGSTAB, SparseCG
from liangyi.linalg.sparse_matrix import SparseMatrix
from liangyi.linalg.sparse_solver import SparseSolver

__all__ = [
    "LinearOperator", "MatrixFreeBICGSTAB", "MatrixFreeCG", "SparseBICGSTAB", "SparseCG",
    "SparseMatrix", "SparseMatrixBuilder", "SparseSolver",
]  # fmt: skip
