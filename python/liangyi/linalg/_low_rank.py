"""The gradient of a sparse matrix, which is dense but comes as a few outer products."""

from __future__ import annotations

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True)
class LowRank:
    """`left @ right.T`."""

    left: np.ndarray
    right: np.ndarray

    @staticmethod
    def outer(left: np.ndarray, right: np.ndarray) -> LowRank:
        """Each is a vector, or has one in each column."""
        return LowRank(left.reshape(len(left), -1), right.reshape(len(right), -1))

    def any(self) -> bool:
        return bool(self.left.any() and self.right.any())

    def __add__(self, other: LowRank) -> LowRank:
        return LowRank(np.hstack([self.left, other.left]), np.hstack([self.right, other.right]))

    def scaled(self, factor: float) -> LowRank:
        return LowRank(self.left * factor, self.right)

    def transposed(self) -> LowRank:
        return LowRank(self.right, self.left)

    def at(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->i", self.left[rows], self.right[columns])
