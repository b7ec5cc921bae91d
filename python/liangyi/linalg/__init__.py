"""Sparse matrices, and solvers for large linear systems."""

from typing import TYPE_CHECKING

from liangyi._base.numpy_habits import missing_from
from liangyi.linalg._block_matrix import BlockMatrix
from liangyi.linalg._jacobi import Jacobi
from liangyi.linalg._poisson import Poisson
from liangyi.linalg._report import ConvergenceError, SolveReport
from liangyi.linalg._solvers import bicgstab, cg, gmres
from liangyi.linalg.matrixfree_cg import LinearOperator, MatrixFreeBICGSTAB, MatrixFreeCG
from liangyi.linalg.sparse_builder import SparseMatrixBuilder
from liangyi.linalg.sparse_cg import SparseBICGSTAB, SparseCG
from liangyi.linalg.sparse_matrix import SparseMatrix
from liangyi.linalg.sparse_solver import SparseSolver

__all__ = [
    "BlockMatrix", "ConvergenceError", "Jacobi", "LinearOperator", "MatrixFreeBICGSTAB",
    "MatrixFreeCG", "Poisson", "SolveReport", "SparseBICGSTAB", "SparseCG", "SparseMatrix",
    "SparseMatrixBuilder", "SparseSolver", "bicgstab", "cg", "gmres",
]  # fmt: skip


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise missing_from(__name__, name)
